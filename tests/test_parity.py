"""Every splitter and metric gives scikit-learn's answer, or refuses what it refuses."""

import inspect
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from tests.rivals import (
    CONTAINERS,
    IS_REFERENCE,
    LABELS,
    METRICS,
    SHAPES,
    SPLITTERS,
    Sample,
    assert_same,
    needs_reference,
)

pytestmark = [pytest.mark.filterwarnings("ignore"), pytest.mark.kernels]

CHANGED = (
    () if IS_REFERENCE else ("GroupKFold", "StratifiedGroupKFold", "brier_score_loss multiclass")
)
rivals = pytest.mark.parametrize(
    "rival", [r for r in METRICS + SPLITTERS if r.id not in CHANGED], ids=lambda rival: rival.id
)
samples = st.builds(
    Sample,
    n=st.integers(1, 12) | st.integers(13, 400),
    seed=st.integers(0, 10_000),
    shape=st.sampled_from(SHAPES),
    labels=st.sampled_from(LABELS),
    floats=st.sampled_from(["float64", "float64", "float32"]),
    container=st.sampled_from(CONTAINERS),
    weighted=st.booleans(),
)


def compare(rival, sample, options):
    ours, theirs = rival.calls(sample, options)
    try:
        expected = theirs()
    except (ValueError, TypeError, AttributeError, IndexError, ZeroDivisionError):
        # scikit-learn also refuses containers that we take, so the plain array decides.
        if sample.container != "numpy":
            return compare(rival, replace(sample, container="numpy"), options)
        with pytest.raises(ValueError):
            ours()
        return None
    if isinstance(expected, list) and rival.name != "train_test_split":
        assume(expected and all(len(train) and len(test) for train, test in expected))
    return assert_same(ours(), expected, 1e-12 if sample.floats == "float64" else 2e-4)


@rivals
@given(sample=samples, data=st.data())
def test_same_answer(rival, sample, data, monkeypatch):
    # scikit-learn widens float32 from Polars, and finds a variance in one weighted row's rounding.
    assume(sample.container != "polars" or sample.floats == "float64")
    assume(sample.n > 2 or not sample.weighted)
    if not IS_REFERENCE:
        sample = replace(sample, n=sample.n + 100, shape="plain", weighted=False)
    left_to_numpy = data.draw(st.sampled_from([0, 4000]))
    monkeypatch.setattr("cvkernel.kernels.folds.shuffle.SHORTEST", left_to_numpy)
    monkeypatch.setattr("cvkernel.kernels.labels.FEW_ROWS", left_to_numpy)
    assume("chosen" not in rival.variant or sample.labels != "bool")
    compare(
        rival, replace(sample, classes=rival.classes), data.draw(st.sampled_from(rival.options))
    )


@rivals
@pytest.mark.slow
def test_same_answer_on_threads(rival):
    slow = "Group" in rival.name or rival.variant in ("multilabel", "chosen labels", "ovo")
    n_rows = 70_000 if slow or rival.variant == "multiclass" else 600_000
    for weighted in {False, rival in METRICS and rival.weighs and IS_REFERENCE}:
        sample = Sample(n_rows, classes=rival.classes, weighted=weighted)
        ours, theirs = rival.calls(sample, rival.options[0])
        assert_same(ours(), theirs(), 1e-11)


@rivals
@needs_reference
def test_same_arguments(rival):
    ours, theirs = (inspect.signature(getattr(side, rival.name)).parameters for side in rival.sides)
    assert {name: p.kind for name, p in ours.items()} == {n: p.kind for n, p in theirs.items()}
    assert all(a == b for a, b in zip(ours, theirs, strict=True) if ours[a].kind < 3)
    for name, parameter in theirs.items():
        if parameter.default != "deprecated":
            np.testing.assert_equal(ours[name].default, parameter.default)
