"""Arbitrary input to the public functions gives an answer or a clear refusal, and nothing else.

With bounds checks on, a kernel that strays raises IndexError, which fails these tests.
"""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from sklearn import metrics as theirs

import cvkernel as cvk
from cvkernel.metrics.names import BUILT_IN
from tests.engine.adapters import Recorder
from tests.rivals import METRICS, SPLITTERS, SplitterRival

pytestmark = [pytest.mark.kernels, pytest.mark.filterwarnings("ignore")]

CELLS = st.sampled_from(
    [
        0,
        1,
        1,
        0,
        2,
        -1,
        0.5,
        0.25,
        255,
        2**62,
        -(2**63),
        1e308,
        np.nan,
        np.inf,
        None,
        "a",
        "",
        True,
        b"x",
        pd.NA,
        (1,),
    ]
)
DTYPES = st.sampled_from(["i1", "u1", "i8", "u8", "f4", "f8", "?", "U1", "M8[s]", "c8"])


@st.composite
def inputs(draw, count):
    """Mostly inputs of one length, so that the checks of their content are reached."""
    n_rows = draw(st.integers(0, 9))
    shapes = st.sampled_from(
        [(n_rows,)] * 8
        + [(n_rows, 1), (n_rows, 2), (n_rows, 3), (n_rows, 0), (n_rows + 1,), (n_rows, 2, 2), ()]
    )
    tame = arrays.arrays(
        "i8", shapes, elements=st.integers(0, 2), fill=st.nothing()
    ) | arrays.arrays("f8", shapes, elements=st.sampled_from([0, 0.5, 1]), fill=st.nothing())
    cells = st.lists(CELLS, min_size=n_rows, max_size=n_rows)
    wild = arrays.arrays(DTYPES, shapes) | cells | cells.map(pd.Series) | CELLS
    return [draw(tame if draw(st.integers(0, 3)) else wild) for _ in range(count)]


def attempt(call):
    try:
        return call()
    except (ValueError, TypeError) as error:
        assert "numba" not in type(error).__module__
        assert str(error)
        return None


@pytest.mark.parametrize(
    "rival",
    [rival for rival in METRICS if rival.variant in ("", "ovr", "ovo", "multiclass")],
    ids=lambda rival: rival.id,
)
@given(inputs(3), st.booleans(), st.data())
def test_metrics(rival, values, weighted, data):
    options = data.draw(st.sampled_from(rival.options)) | (
        {"sample_weight": values[2]} if weighted and rival.weighs else {}
    )
    ours = attempt(lambda: getattr(cvk.metrics, rival.name)(*values[:2], **options))
    if ours is not None and all(
        isinstance(v, np.ndarray)
        and v.dtype in ("i8", "f8")
        and (abs(v.astype(float)) < 9).all()
        and (v * 2 % 1 == 0).all()
        for v in values
    ):
        expected = attempt(lambda: getattr(theirs, rival.name)(*values[:2], **options))
        if expected is not None:
            np.testing.assert_allclose(
                *(
                    np.hstack(side) if isinstance(side, tuple) else side
                    for side in (ours, expected)
                ),
                1e-9,
                1e-9,
            )


def assert_sound(pairs, n_rows):
    for train, valid in pairs or ():
        assert set(train).isdisjoint(valid)
        assert 0 < len(valid) < n_rows
        assert {*train, *valid} <= set(range(n_rows))


@pytest.mark.parametrize(
    "rival",
    [r for r in SPLITTERS if isinstance(r, SplitterRival) and not r.variant],
    ids=lambda rival: rival.id,
)
@given(inputs(3), st.integers(-1, 4))
def test_splitters(rival, values, n_splits):
    options = (
        {"n_splits": n_splits}
        if "n_splits" in rival.options[0]
        else {"test_fold": values[1]}
        if rival.name == "PredefinedSplit"
        else {}
    )
    pairs = attempt(lambda: list(getattr(cvk, rival.name)(**options).split(*values)))
    assert_sound(pairs, pairs and len(values[0]))


@given(inputs(2), st.integers(0, 9), st.integers(1, 4), st.integers(0, 3))
def test_plans(values, n_rows, n_splits, variant):
    options = {
        name: value
        for bit, name, value in zip((1, 2), ("stratify", "groups"), values, strict=True)
        if variant & bit
    }
    for make in (
        lambda: cvk.make_folds(len(values[0]) if variant else n_rows, n_splits, **options),
        lambda: cvk.make_time_folds(values[0], n_splits, gap=variant),
        lambda: cvk.FoldPlan.from_ids(values[0]),
        lambda: cvk.FoldPlan.from_pairs([values], n_rows),
    ):
        if (plan := attempt(make)) is not None:
            assert_sound(plan, plan.n_rows)


@given(inputs(4), st.sampled_from([None, *BUILT_IN]), st.integers(0, 3))
def test_runs(values, scoring, variant):
    y, predictions, *rest = values
    options = {
        name: value
        for bit, name, value in zip((1, 2), ("sample_weight", "groups"), rest, strict=True)
        if variant & bit
    }
    for run in (
        lambda: cvk.from_predictions(
            y, predictions, cvk.make_folds(len(y), 2), scoring=scoring, **options
        ),
        lambda: cvk.evaluate(
            Recorder(), np.zeros(len(y)), y, cv=2, scoring=scoring, n_jobs=1, **options
        ),
    ):
        try:
            result = attempt(run)
        except cvk.FitError as error:  # the mean of huge targets overflows
            assert "infinity" in str(error)
        else:
            assert result is None or (len(result.oof) == len(y) and result.summary())
