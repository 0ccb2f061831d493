"""Metrics beyond plain parity: odd types, bad input, and scoring all folds at once."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse
import sklearn.metrics
from hypothesis import given
from hypothesis import strategies as st
from sklearn.exceptions import UndefinedMetricWarning

import cvkernel as cvk
from cvkernel import metrics
from cvkernel.kernels.threads import LIGHT_ROWS

pytestmark = pytest.mark.kernels
Y, GUESS = np.array([0, 1, 1, 0, 1, 1]), np.array([0, 1, 0, 1, 1, 1])


@pytest.mark.parametrize("dtype", ["?", "i1", "u8", ">i4", "f2", ">f8", "g", "O"])
def test_any_numeric_dtype(dtype):
    truth, guess = Y.astype(dtype), GUESS.astype(dtype)
    assert metrics.f1_score(truth, guess) == 0.75
    assert metrics.accuracy_score(truth, GUESS) == metrics.accuracy_score(Y, guess) == 4 / 6
    assert metrics.roc_auc_score(truth, guess) == 0.625
    assert metrics.mean_absolute_error(truth, guess, sample_weight=guess) == 0.25


@pytest.mark.parametrize(
    "wrap",
    [
        pa.array,
        lambda v: pa.chunked_array([v]),
        pd.DataFrame,
        lambda v: pd.array(v, "boolean"),
        lambda v: pd.Series(v, dtype="int64[pyarrow]"),
        tuple,
    ],
)
def test_other_containers(wrap):
    assert metrics.f1_score(wrap(Y), wrap(GUESS)) == 0.75
    assert metrics.mean_absolute_error(wrap(Y), wrap(GUESS)) == 2 / 6


def test_sparse_multilabel():
    truth, guess = np.column_stack([Y, GUESS]), np.column_stack([GUESS, GUESS])
    assert metrics.f1_score(
        *map(scipy.sparse.csr_array, (truth, guess)), average=None
    ).tolist() == [0.75, 1]


def test_narrow_types_do_not_overflow():
    low, high = np.zeros(100_000, np.uint8), np.full(100_000, 255, np.uint8)
    assert metrics.mean_absolute_error(low, high) == 255
    assert metrics.mean_squared_error(np.int8([-128]), np.int8([127])) == 255**2
    tenth = np.full(3_000_000, 0.1, np.float32)
    assert metrics.mean_absolute_error(tenth, tenth * 0) == pytest.approx(
        float(tenth[0]), rel=1e-12
    )
    assert metrics.roc_auc_score([0, 1], np.array([2**62, 2**62 + 1])) == 1


def test_variance_with_a_large_offset_or_a_wild_first_row():
    rng = np.random.default_rng(0)
    for truth in (1e9 + rng.normal(size=5000), np.append(1e6, rng.normal(size=5000))):
        guess = truth + rng.normal(size=len(truth))
        for name in ("r2_score", "explained_variance_score"):
            assert getattr(metrics, name)(truth, guess) == pytest.approx(
                getattr(sklearn.metrics, name)(truth, guess), abs=1e-12
            )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: metrics.f1_score([0, 1], [0]), "2 rows but y_pred has 1"),
        (lambda: metrics.f1_score([], []), "no rows"),
        (lambda: metrics.f1_score([0, 1], [0.2, 0.7]), "continuous"),
        (lambda: metrics.accuracy_score([0, 1], [0.2, 0.7]), "continuous"),
        (lambda: metrics.f1_score([0, 1], ["0", "1"]), "text and numbers"),
        (lambda: metrics.f1_score(["a", np.nan], ["a", "a"]), "missing"),
        (
            lambda: metrics.f1_score(pd.Series([1, None], ["p", "q"], "Int64"), [1, 1]),
            "row 1 .index 'q'",
        ),
        (lambda: metrics.f1_score([0, 1, 2], [0, 1, 2]), "multiclass"),
        (lambda: metrics.f1_score(["a", "b"], ["a", "b"]), "pos_label=1"),
        (lambda: metrics.f1_score(Y, GUESS, average="mean"), "average must be"),
        (lambda: metrics.f1_score(Y, GUESS, sample_weight=-Y), "negative"),
        (
            lambda: metrics.f1_score([[0, 2], [1, 0]], [[0, 1], [1, 0]], average="macro"),
            "only 0 and 1",
        ),
        (lambda: metrics.confusion_matrix([0, np.inf], [0, 1]), "infinite"),
        (
            lambda: metrics.confusion_matrix(np.arange(40_000), np.arange(40_000)),
            "limited to 30,000",
        ),
        (lambda: metrics.roc_auc_score([0, 1, 1], [0, np.nan, 1]), "missing"),
        (lambda: metrics.roc_auc_score([0, 1], [-np.inf, 1]), "infinite"),
        (lambda: metrics.roc_auc_score([0, 1], [[0.5, 0.5]] * 2), r"proba\[:, 1\]"),
        (lambda: metrics.log_loss([0, 1], [0.5, 1.5]), "between 0 and 1"),
        (lambda: metrics.log_loss([0, 1, 2], [[0.5, 0.5]] * 3), "for 2 classes"),
        (lambda: metrics.mean_absolute_error([1, np.nan], [1, 1], sample_weight=[1, 0]), "missing"),
        (lambda: metrics.max_error([1, 2], [np.nan, 2]), "missing"),
        (lambda: metrics.median_absolute_error([1, 2, 3], [1, 2, np.inf]), "infinite"),
        (lambda: metrics.r2_score([1, np.nan], [1, 2]), "missing"),
        (lambda: metrics.mean_absolute_error(["1"], [1]), "real numbers"),
        (lambda: metrics.mean_squared_log_error([1, -1], [1, 1]), "above -1"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_undefined_scores_warn_as_scikit_learns_do():
    with pytest.warns(UndefinedMetricWarning):
        assert np.isnan(metrics.roc_auc_score([1, 1], [0.2, 0.3]))
    with pytest.warns(UndefinedMetricWarning):
        assert metrics.precision_score([0, 1], [0, 0]) == 0


def by_hand(function, truth, guess, plan, weights, /, **options):
    return [
        function(
            truth[valid],
            guess[valid],
            sample_weight=None if weights is None else weights[valid],
            **options,
        )
        for _, valid in plan
    ]


def check_all_folds(seed, n_rows, n_splits, weighted):
    rng, theirs = np.random.default_rng(seed), sklearn.metrics
    y, score = np.arange(n_rows) % 2, rng.random(n_rows).round(2)
    weights = rng.random(n_rows) if weighted else None
    plan = cvk.make_folds(n_rows, n_splits, stratify=y, seed=seed)
    classes, guess = rng.integers(0, 4, (2, n_rows))
    values = rng.normal(size=(2, n_rows, 3))
    for name, function, truth, given_, wanted, options in [
        ("roc_auc", theirs.roc_auc_score, y, score, score, {}),
        ("brier", theirs.brier_score_loss, y, score, score, {}),
        ("f1", theirs.f1_score, y, score, score > 0.5, {}),
        ("f1_macro", theirs.f1_score, classes, guess, guess, {"average": "macro"}),
        ("cohen_kappa", theirs.cohen_kappa_score, classes, guess, guess, {}),
        (
            "quadratic_kappa",
            theirs.cohen_kappa_score,
            classes,
            guess,
            guess,
            {"weights": "quadratic", "labels": range(4)},
        ),
        ("rmse", theirs.root_mean_squared_error, *values, values[1], {}),
        ("r2", theirs.r2_score, *values, values[1], {}),
    ]:
        result = cvk.from_predictions(truth, given_, plan, scoring=name, sample_weight=weights)
        np.testing.assert_allclose(
            result.scores[name],
            by_hand(function, truth, wanted, plan, weights, **options),
            1e-9,
            1e-12,
        )
        assert result.pooled[name] == pytest.approx(
            function(truth, wanted, sample_weight=weights, **options), abs=1e-12, rel=1e-9
        )


@pytest.mark.filterwarnings("ignore")
@given(st.integers(0, 999), st.integers(40, 200), st.integers(2, 4), st.booleans())
def test_all_folds_in_one_pass(seed, n_rows, n_splits, weighted):
    check_all_folds(seed, n_rows, n_splits, weighted)


def test_folds_that_straddle_chunks():
    check_all_folds(0, LIGHT_ROWS + 99, 3, weighted=True)
