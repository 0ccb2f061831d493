"""Logistic, Poisson, gamma and Tweedie fits in step give what scikit-learn's own fits give."""

import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn import model_selection
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import (
    GammaRegressor,
    LogisticRegression,
    PoissonRegressor,
    TweedieRegressor,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

import cvkernel as cvk
from tests.adapters.shortcuts.agreement import (
    all_fits,
    assert_no_leak,
    finest_output,
    make,
    shortcuts_used,
)

pytestmark = pytest.mark.kernels

IN_STEP = {"fits in step"}
X, SIGNAL = make("plain", n_rows=150, width=6)
BINARY = (SIGNAL > 0).astype(int)
WORDS = np.array(["low", "mid", "high"], object)[np.digitize(SIGNAL, [-1, 1])]
AMOUNTS = np.exp(SIGNAL / 4)
WEIGHTS = np.random.default_rng(0).integers(0, 4, len(X)) / 2
SPARSE = sparse.csr_matrix(X * (np.abs(X) > 0.6))
TABLE = pd.DataFrame(X, columns=list("abcdef")).assign(b=X[:, 1] > 0, c=X[:, 2].astype(int))
LOGISTIC = LogisticRegression()
MODELS = {
    "binary": (LOGISTIC, BINARY),
    "multinomial": (LOGISTIC, WORDS),
    "poisson": (PoissonRegressor(alpha=0.01), AMOUNTS.round()),
    "gamma": (GammaRegressor(alpha=0.01), AMOUNTS),
    "tweedie": (TweedieRegressor(power=1.5, alpha=0.01), AMOUNTS.round()),
    "normal": (TweedieRegressor(alpha=0.01), SIGNAL),
}
each_model = pytest.mark.parametrize(("model", "y"), MODELS.values(), ids=MODELS)


def scaled(model, **options):
    return make_pipeline(StandardScaler(**options), model)


def assert_same_attributes(model, X, y, tolerance=1e-8, **options):
    shared, plain = (all_fits(model, [{}], X, y, flag, cv=3, **options) for flag in (True, False))
    assert {fit.shortcut for fit in shared} == IN_STEP
    for fits in zip(shared, plain, strict=True):
        natives = [fit.model.native for fit in fits]
        parts = ([*native] if hasattr(native, "steps") else [native] for native in natives)
        for ours, theirs in zip(*parts, strict=True):
            assert vars(ours).keys() == vars(theirs).keys()
            for name, expected in vars(theirs).items():
                found = getattr(ours, name)
                assert type(found) is type(expected), name
                if np.asarray(expected).dtype.kind == "f":
                    assert np.shape(found) == np.shape(expected), name
                    assert np.asarray(found).dtype == np.asarray(expected).dtype, name
                    np.testing.assert_allclose(found, expected, tolerance, tolerance, err_msg=name)
                elif name != "_base_loss" and (name != "n_iter_" or tolerance <= 1e-8):
                    assert np.array_equal(found, expected), name


@each_model
@pytest.mark.parametrize("features", [X, SPARSE, TABLE], ids=["array", "sparse", "table"])
def test_models_have_the_attributes_of_a_plain_fit(model, y, features):
    assert_same_attributes(model, features, y)
    bare = clone(model).set_params(fit_intercept=False)
    pipeline = scaled(bare, with_mean=features is not SPARSE)
    assert_same_attributes(pipeline, features, y, sample_weight=WEIGHTS + (model is not LOGISTIC))


@each_model
def test_float32_stays_within_its_own_rounding(model, y):
    assert_same_attributes(model, SPARSE.astype(np.float32), y, 2e-3)
    assert_same_attributes(scaled(model), X.astype(np.float32), y, 2e-3)
    assert shortcuts_used(scaled(model), [{}], X.astype(np.float32) + 500, y, 2e-3, cv=3) == IN_STEP


@pytest.mark.parametrize("y", [BINARY, WORDS, BINARY > 0, BINARY * 2.0 - 1])
@pytest.mark.parametrize("weights", [None, WEIGHTS])
def test_candidates_may_differ_in_weights_penalty_and_scaling(y, weights):
    grid = {
        "standardscaler": [StandardScaler(), StandardScaler(with_std=False)],
        "logisticregression__C": [0.01, 10],
        "logisticregression__class_weight": [None, "balanced", {y[0]: 3.5}],
    }
    options = {"cv": 2, "sample_weight": weights, "scoring": ["accuracy", "neg_log_loss"]}
    assert shortcuts_used(scaled(LOGISTIC), grid, X + 3, y, **options) == IN_STEP


def test_a_regression_with_rows_of_no_weight_takes_the_plain_path():
    features = np.where(WEIGHTS[:, None] == 0, 9999, X)
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        options = {"cv": 2, "sample_weight": WEIGHTS}
        assert shortcuts_used(PoissonRegressor(), [{}], features, AMOUNTS, **options) == {None}


def test_candidates_may_differ_in_power_and_stop_rule():
    grid = {"power": [0, 1, 1.2, 2, 3], "tol": [1e-2, 1e-6]}
    assert shortcuts_used(TweedieRegressor(alpha=0.1), grid, X, AMOUNTS, cv=2) == IN_STEP


ROWS = np.arange(len(X))
PLANS = {
    "time": model_selection.TimeSeriesSplit(3, gap=5, max_train_size=70),
    "repeats": model_selection.RepeatedKFold(n_splits=17, n_repeats=2, random_state=0),
    "shuffled": model_selection.ShuffleSplit(2, train_size=0.4, test_size=0.3, random_state=0),
    "drawn twice": [(np.r_[ROWS[:90], ROWS[:30]], ROWS[90:]), (ROWS[60:], ROWS[:60])],
}


@pytest.mark.parametrize("cv", PLANS.values(), ids=PLANS)
def test_any_plan_and_the_refit(cv):
    assert shortcuts_used(scaled(LOGISTIC), [{}], X, BINARY, cv=cv, final="refit") == IN_STEP


@pytest.mark.parametrize(
    "features",
    [
        np.asfortranarray(X),
        (X * 3).astype(np.int16),
        X[:, ::2],
        pl.from_pandas(TABLE),
        pd.DataFrame(X),
        sparse.csc_array(SPARSE),
        SPARSE.astype(bool),
    ],
    ids=lambda features: type(features).__name__,
)
def test_other_containers(features):
    assert shortcuts_used(LOGISTIC, [{}], features, pd.Series(WORDS), cv=2) == IN_STEP


def test_a_memmap_is_read_in_place_or_left_alone(tmp_path):
    for order, expected in (("C", IN_STEP), ("F", {None})):
        np.save(tmp_path / f"{order}.npy", np.asarray(X, order=order))
        mapped = np.load(tmp_path / f"{order}.npy", mmap_mode="r")
        assert shortcuts_used(LOGISTIC, [{}], mapped, BINARY, cv=2) == expected


@pytest.mark.parametrize(
    ("step", "features"), [(MinMaxScaler(), TABLE), (TfidfTransformer(), abs(SPARSE))]
)
def test_a_prepared_fold(step, features):
    model, grid = make_pipeline(step, LOGISTIC), {"logisticregression__C": [0.1, 1]}
    used = shortcuts_used(model, grid, features, WORDS, cv=2, sample_weight=WEIGHTS, final="refit")
    assert [names.split(", ")[-1] for names in used] == ["fits in step"]


@each_model
def test_validation_rows_change_no_bit_of_a_fit(model, y):
    other = np.where(ROWS[:, None] % 3 == 0, X * 2 + 1, X)
    assert assert_no_leak(scaled(model), [{}], X, y, other, tolerance=0) == IN_STEP


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_matrix])
def test_threads_and_other_candidates_change_no_bit(container):
    features, signal = make("plain", n_rows=30_000, width=37)
    data = container(features), signal > 0
    alone = all_fits(LOGISTIC, {"C": [1]}, *data, True, cv=2, n_jobs=1)
    beside = all_fits(LOGISTIC, {"C": [1, 1e-4, 1e-2]}, *data, True, cv=2, n_jobs=2)
    plain = all_fits(LOGISTIC, {"C": [1]}, *data, False, cv=2)
    for fits in zip(alone, beside, plain, strict=False):
        first, second, expected = (fit.model.native.coef_ for fit in fits)
        assert fits[0].shortcut in IN_STEP
        assert np.array_equal(first, second)
        np.testing.assert_allclose(first, expected, rtol=1e-8)


def test_the_iteration_limit_warns_just_when_scikit_learn_does():
    cv = [(ROWS[:100], ROWS[100:])]
    needed = clone(LOGISTIC).fit(X[:100], BINARY[:100]).n_iter_[0]
    for limit in (1, needed, needed + 1):
        warned = []
        for flag in (True, False):
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always")
                (fit,) = all_fits(LOGISTIC, {"max_iter": [limit]}, X, BINARY, flag, cv=cv)
            assert (fit.shortcut in IN_STEP) == flag
            assert fit.model.native.n_iter_ == min(limit, needed)
            warned.append([warning.category for warning in caught].count(ConvergenceWarning))
        assert warned == [limit <= needed] * 2


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    st.sampled_from(["plain", "offset", "collinear", "constant", "tied", "outlying", "scaled"]),
    st.integers(0, 99),
    st.integers(1, 5),
    st.booleans(),
)
def test_awkward_features_cost_no_more_than_another_order_of_rows(kind, seed, size, is_scaled):
    features, signal = make(kind, seed, size=size)
    model, y = scaled(LOGISTIC) if is_scaled else LOGISTIC, signal > np.median(signal)
    train = np.arange(70)
    (fit,) = all_fits(model, [{}], features, y, True, cv=[(train, np.arange(70, 90))])
    orders = [train, *(np.random.default_rng(i).permutation(train) for i in range(3))]
    models = [fit.model.native, *(clone(model).fit(features[rows], y[rows]) for rows in orders)]
    ours, plain, *others = (finest_output(each, features) for each in models)
    assert np.abs(ours - plain).max() <= 1e-8 + 30 * np.abs(others - plain).max()


def test_a_fold_that_lacks_a_class_is_fitted_plainly():
    y = np.where(ROWS == 0, 2, BINARY)
    cv = cvk.FoldPlan.from_ids(ROWS % 3)
    assert shortcuts_used(LOGISTIC, [{}], X, y, cv=cv) == {*IN_STEP, None}


@pytest.mark.parametrize(
    "model",
    [
        LogisticRegression(solver="newton-cg"),
        type("Own", (LogisticRegression,), {})(),
        TweedieRegressor(power=0, link="log"),
        TweedieRegressor(power=1, link="identity", alpha=100),
    ],
)
def test_other_solvers_and_links_are_fitted_plainly(model):
    y = BINARY if hasattr(model, "C") else AMOUNTS
    assert shortcuts_used(model, [{}], X, y, cv=2) == {None}


@pytest.mark.parametrize(
    ("model", "features", "y", "message"),
    [
        (LOGISTIC, np.where(X[3, 2] == X, np.nan, X), BINARY, "NaN"),
        (scaled(LOGISTIC), np.where(X[3, 2] == X, np.inf, X), BINARY, "infinity"),
        (scaled(LOGISTIC), SPARSE, BINARY, "center sparse"),
        (LogisticRegression(C=0), X, BINARY, "'C' parameter"),
        (LogisticRegression(class_weight={7: 2}), X, BINARY, "class_weight"),
        (PoissonRegressor(), X, SIGNAL + 1, "valid range"),
        (GammaRegressor(), X, AMOUNTS.round(), "valid range"),
    ],
)
def test_bad_input_gets_the_error_of_a_plain_fit(model, features, y, message):
    with pytest.raises(Exception, match=message):
        cvk.evaluate(model, features, y, cv=3)


def test_the_public_functions_match_scikit_learn():
    cv, grid = model_selection.KFold(3), {"logisticregression__C": [0.01, 1]}
    options = {"cv": cv, "scoring": "neg_log_loss"}
    peer = model_selection.GridSearchCV(scaled(LOGISTIC), grid, **options).fit(TABLE, WORDS)
    own = cvk.GridSearchCV(scaled(LOGISTIC), grid, **options).fit(TABLE, WORDS)
    found = cvk.search(scaled(LOGISTIC), grid, TABLE, WORDS, **options)
    assert [own.best_score_, found.best_score] == pytest.approx([peer.best_score_] * 2, rel=1e-8)
    np.testing.assert_allclose(own.predict_proba(TABLE), peer.predict_proba(TABLE), atol=1e-8)
    assert own.best_estimator_[-1].random_state is None


def test_wide_float32_rows_are_left_to_blas():
    features = np.random.default_rng(0).normal(size=(30, 3001)).astype(np.float32)
    assert shortcuts_used(LOGISTIC, [{}], features, BINARY[:30], cv=2) == {None}
