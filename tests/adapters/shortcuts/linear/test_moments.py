"""Models that are solved from moments or counts give the plain path's answers, and real models."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import model_selection
from sklearn.base import is_classifier
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis as LDA
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import ElasticNet, Lars, Lasso, LinearRegression, Ridge, RidgeClassifier
from sklearn.naive_bayes import BernoulliNB, ComplementNB, GaussianNB, MultinomialNB
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

import cvkernel as cvk
from tests.adapters.shortcuts.agreement import (
    all_fits,
    assert_no_leak,
    data_sets,
    make,
    shortcuts_used,
)
from tests.adapters.shortcuts.attributes import assert_same_attributes

pytestmark = pytest.mark.filterwarnings("ignore", "error:The shortcut")

MODELS = [
    (Ridge(), {"alpha": [1e-6, 30]}),
    (Ridge(fit_intercept=False), {}),
    (RidgeClassifier(), {"alpha": [1e-6, 30]}),
    (LinearRegression(), {}),
    (Lasso(), {"alpha": [0.01, 0.5]}),
    (Lasso(0.05, fit_intercept=False, positive=True), {}),
    (ElasticNet(0.05, selection="random"), {"l1_ratio": [0.2, 1.0]}),
    (PLSRegression(), {"n_components": [1, 3]}),
    (PLSRegression(scale=False), {}),
    (LDA(store_covariance=True), {}),
    (LDA(solver="lsqr"), {"shrinkage": [None, 0.3]}),
    (LDA(solver="eigen", shrinkage=0.1, n_components=1), {}),
    (GaussianNB(), {"var_smoothing": [1e-9, 0.1]}),
]
ONE_OF_EACH = [MODELS[place] for place in (0, 2, 4, 7, 9, 12)]
COUNT_MODELS = [MultinomialNB(), ComplementNB(norm=True), BernoulliNB(binarize=1, fit_prior=False)]
PLANS = {
    "three": lambda n: cvk.make_folds(n, 3),
    "repeats": lambda n: cvk.make_folds(n, 2, repeats=2),
    "partial": lambda n: cvk.FoldPlan.from_ids(np.arange(n) % 3 - 1),
    "time": lambda n: model_selection.TimeSeriesSplit(3, gap=2, test_size=n // 6),
    "window": lambda n: model_selection.TimeSeriesSplit(3, max_train_size=n // 2, test_size=n // 9),
    "shuffles": lambda n: model_selection.ShuffleSplit(7, test_size=0.4, random_state=0),
}


def name_of(value):
    return str(value) if hasattr(value, "fit") else ""


def labels(y, n_classes=3):
    return np.array(["a", "b", "c", "d"])[y.argsort().argsort() * n_classes // len(y)]


def target_for(model, y):
    return labels(y) if is_classifier(model) else y


def after(steps, model, grid):
    """Put a model and its grid at the end of a pipeline."""
    if not steps:
        return model, grid
    pipeline = make_pipeline(*steps, model)
    return pipeline, {f"{pipeline.steps[-1][0]}__{name}": values for name, values in grid.items()}


def weights_for(model, n_rows):
    if isinstance(model, LDA | PLSRegression):
        return None
    return np.random.default_rng(0).integers(0, 9, n_rows) / 8


def counts(n_rows=90):
    X, y = make("plain", n_rows=n_rows)
    return np.abs(X * 2).astype(int), labels(y)


@pytest.mark.kernels
@settings(max_examples=2 * settings().max_examples)
@given(
    data_sets,
    st.sampled_from(MODELS),
    st.sampled_from(
        [
            (),
            (),
            (StandardScaler(),),
            (StandardScaler(with_mean=False),),
            (StandardScaler(with_std=False),),
            (PCA(3),),
            (StandardScaler(), PCA(0.9, whiten=True)),
        ]
    ),
    st.booleans(),
    st.integers(1, 3),
    st.sampled_from([*PLANS, "loo"]),
)
def test_awkward_data_gives_the_plain_answer(data, case, steps, weighted, outputs, plan):
    (model, grid), (X, y) = case, (part[:20] for part in data) if plan == "loo" else data
    if isinstance(model, PLSRegression):
        steps = [step for step in steps if not isinstance(step, PCA)]
    if is_classifier(model):
        y = labels(y, outputs + 1)
    elif outputs > 1:
        y = np.column_stack([y, X[:, -1] * 3 - y])
    options = {
        "cv": cvk.LeaveOneOut() if plan == "loo" else PLANS[plan](len(y)),
        "sample_weight": weights_for(model, len(y)) if weighted else None,
    }
    shortcuts_used(*after(steps, model, grid), X, y, final="refit", **options)


@pytest.mark.parametrize(("model", "grid"), MODELS, ids=name_of)
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_fold_models_have_the_attributes_of_a_real_fit(model, grid, dtype):
    X, y = make("plain")
    X, y = pd.DataFrame((X + 2).astype(dtype), columns=list("abcd")), target_for(model, y)
    is_reduced = not isinstance(model, PLSRegression | GaussianNB)
    for steps in ([], [StandardScaler(), PCA(3)] if is_reduced else [StandardScaler()]):
        options = {"cv": 2, "sample_weight": weights_for(model, len(y))}
        used = assert_same_attributes(*after(steps, model, grid), X, y, **options)
        is_declined = isinstance(model, GaussianNB) and dtype == np.float32
        assert used == {None if is_declined else "shared moments"}


@pytest.mark.parametrize(("model", "grid"), [MODELS[place] for place in (1, 4, 7)], ids=name_of)
@pytest.mark.parametrize("n_targets", [1, 2])
def test_tables_of_targets(model, grid, n_targets):
    X, y = make("plain")
    y = np.column_stack([y, X[:, -1] * 3 - y])[:, :n_targets]
    assert assert_same_attributes(model, grid, X, y, cv=2) == {"shared moments"}


@pytest.mark.parametrize("plan", PLANS)
def test_every_kind_of_plan_is_shared(plan):
    X, y = make("plain")
    options = {"cv": PLANS[plan](len(y)), "final": "refit"}
    assert assert_same_attributes(PLSRegression(), {}, X, y, **options) == {"shared moments"}
    assert shortcuts_used(LDA(), {}, X, labels(y, 2), **options) == {"shared moments"}
    assert shortcuts_used(MultinomialNB(), {}, *counts(), **options) == {"shared counts"}


def test_a_fold_that_repeats_rows_is_fitted_plainly():
    folds = [(np.arange(60) // 2, np.arange(60, 75)), (np.arange(60), np.arange(75, 90))]
    assert shortcuts_used(Ridge(), {}, *make("plain"), cv=folds) == {None, "shared moments"}


@pytest.mark.parametrize(
    "wrap",
    [
        np.asfortranarray,
        lambda X: pd.DataFrame(X, index=np.linspace(0, 1, len(X))),
        pl.DataFrame,
        lambda X: X.astype(int),
    ],
)
def test_containers_of_several_chunks(wrap):
    X, y = make("tied", n_rows=70_000)
    model = make_pipeline(StandardScaler(), Ridge())
    assert shortcuts_used(model, {}, wrap(X), y, cv=2, n_jobs=2) == {"shared moments"}


@pytest.mark.parametrize(("model", "grid"), ONE_OF_EACH[:-1], ids=name_of)
def test_float32(model, grid):
    X, y = make("plain")
    X, y = X.astype(np.float32), target_for(model, y)
    assert shortcuts_used(model, grid, X, y, 1e-5, cv=2) == {"shared moments"}


@pytest.mark.parametrize(("model", "grid"), [*ONE_OF_EACH, (MultinomialNB(), {})], ids=name_of)
def test_a_fold_that_another_step_prepared(model, grid):
    X, y = make("plain")
    grid = grid or ({"tol": [1e-4, 1e-3]} if isinstance(model, LDA) else {"alpha": [1, 2]})
    used = shortcuts_used(*after([MinMaxScaler()], model, grid), X, target_for(model, y), cv=2)
    assert used in ({"shared steps, shared moments"}, {"shared steps, shared counts"})


@pytest.mark.parametrize(("model", "grid"), ONE_OF_EACH, ids=name_of)
def test_no_validation_row_reaches_a_fit(model, grid):
    X, y = make("plain")
    other = np.where(np.arange(len(X))[:, None] % 3, X, X * 2 + 1)
    model, grid = after([StandardScaler()], model, grid)
    assert assert_no_leak(model, grid, X, target_for(model, y), other) == {"shared moments"}


@pytest.mark.parametrize(("model", "grid"), [MODELS[4], MODELS[7], MODELS[10]], ids=name_of)
def test_searches_agree_with_scikit_learn(model, grid):
    X, y = make("plain")
    y, cv = target_for(model, y), model_selection.KFold(3)
    metric = "neg_log_loss" if is_classifier(model) else "r2"
    ours, theirs = (
        search(model, grid, cv=cv, scoring=metric).fit(X, y).cv_results_["mean_test_score"]
        for search in (cvk.GridSearchCV, model_selection.GridSearchCV)
    )
    np.testing.assert_allclose(ours, theirs, 1e-9)
    found = cvk.search(model, grid, X, y, cv=cv, scoring=metric)
    assert abs(found.best_score) == pytest.approx(abs(theirs.max()), 1e-9)


@pytest.mark.parametrize("model", [Ridge(), RidgeClassifier(), LinearRegression()], ids=str)
def test_leave_one_out_is_in_closed_form(model):
    X, y = make("plain", n_rows=30)
    used = shortcuts_used(model, {}, X, target_for(model, y), cv=cvk.LeaveOneOut())
    assert used == {"closed-form leave-one-out"}


@pytest.mark.parametrize(
    "model", [LinearRegression(), LinearRegression(fit_intercept=False), Ridge()]
)
def test_leave_one_out_models_hold_nothing_of_their_own_row(model):
    X, y = make("plain", n_rows=30)
    options = {"cv": cvk.LeaveOneOut(), "sample_weight": 1 + np.arange(30) % 3}
    assert assert_same_attributes(model, {}, X + 1, y, **options) == {"closed-form leave-one-out"}


def test_a_descent_that_is_cut_short_warns_and_stops_at_the_same_step():
    X, y = make("collinear", size=1)
    model = Lasso(1e-4, max_iter=3)
    with pytest.warns(ConvergenceWarning):
        assert cvk.evaluate(model, X, y).shortcut == "shared moments"
    assert assert_same_attributes(model, {}, X, y, cv=2) == {"shared moments"}


def test_redundant_and_empty_columns_are_dropped_by_lda():
    X, y = make("plain")
    X = np.column_stack([X, X[:, 0] - X[:, 1], np.zeros(len(X))])
    assert assert_same_attributes(LDA(), {}, X, labels(y), cv=2) == {"shared moments"}


def test_pls_goes_on_after_the_targets_are_explained():
    X, y = make("plain", n_rows=20_000, width=16)
    used = shortcuts_used(PLSRegression(), {"n_components": [10, 16]}, X, y, cv=2)
    assert used == {"shared moments"}


@pytest.mark.kernels
def test_float32_whose_sums_drift_takes_the_plain_path():
    X, y = make("plain", n_rows=100_000)
    assert cvk.evaluate(Ridge(), np.float32(X + 2), y, cv=2).shortcut == "shared moments"
    assert cvk.evaluate(Ridge(), np.float32(X.round() * 0.3 + 1.1), y, cv=2).shortcut is None


class OwnRidge(Ridge):
    pass


@pytest.mark.parametrize(
    ("model", "X"),
    [
        (OwnRidge(), make("plain")[0]),
        (Ridge(positive=True), make("plain")[0]),
        (Ridge(solver="lsqr"), make("plain")[0]),
        (Ridge(), make("offset", size=5)[0]),
        (Ridge(), make("offset", size=2)[0].astype(np.float32)),
        (LinearRegression(), make("collinear")[0]),
        (Lasso(tol=0), make("plain")[0]),
        (PLSRegression(4), make("collinear", size=5)[0]),
        (make_pipeline(PCA(2, svd_solver="randomized"), Ridge()), make("plain")[0]),
        (make_pipeline(PCA(), Lasso()), make("collinear", size=5)[0]),
        (LDA(solver="lsqr", shrinkage="auto"), make("plain")[0]),
    ],
)
def test_what_is_not_sure_takes_the_plain_path(model, X):
    assert cvk.evaluate(model, X, target_for(model, make("plain")[1])).shortcut is None


@pytest.mark.parametrize("model", [RidgeClassifier(), LDA(), GaussianNB(), BernoulliNB()], ids=str)
def test_a_fold_that_lacks_a_class_is_fitted_plainly(model):
    X, y = counts()
    y[:9:3] = "d"
    used = shortcuts_used(model, {}, X, y, cv=cvk.FoldPlan.from_ids(np.arange(len(y)) % 3))
    assert None in used
    assert len(used) == 2


@pytest.mark.parametrize(
    ("model", "value", "message"),
    [
        (Lasso(), np.nan, "NaN"),
        (GaussianNB(), np.inf, "infinity"),
        (BernoulliNB(), np.nan, "NaN"),
        (MultinomialNB(), -1, "Negative"),
        (PLSRegression(5), 0, "upper bound"),
        (make_pipeline(PCA(5), Ridge()), 0, "n_components"),
        (LDA(n_components=3), 0, "n_components"),
    ],
)
def test_bad_input_gets_the_model_s_own_error(model, value, message):
    X, y = make("plain")
    X = np.abs(X)
    X[7, 1] = value
    with pytest.raises(Exception, match=message):
        cvk.evaluate(model, X, target_for(model, y))


@pytest.mark.kernels
@pytest.mark.parametrize("model", COUNT_MODELS, ids=str)
@pytest.mark.parametrize("wrap", [np.float32, scipy.sparse.csr_matrix, scipy.sparse.csc_array])
def test_naive_bayes_on_counts(model, wrap):
    X, y = counts()
    grid, options = {"alpha": [0.01, 2]}, {"cv": 2, "sample_weight": weights_for(model, len(y))}
    assert shortcuts_used(model, grid, wrap(X), y, 1e-6, **options) == {"shared counts"}
    assert assert_same_attributes(model, grid, wrap(X), y, **options) == {"shared counts"}


def test_no_validation_row_is_counted():
    X, y = counts()
    other = np.where(np.arange(len(X))[:, None] % 3, X, X + 1)
    assert assert_no_leak(MultinomialNB(), {}, X, y, other) == {"shared counts"}


@pytest.mark.parametrize(("n_rows", "width"), [(90, 4), (90, 12), (1100, 60)])
def test_pca_sizes_before_any_model(n_rows, width):
    X, y = make("plain", n_rows=n_rows, width=width)
    model = make_pipeline(StandardScaler(), PCA(whiten=True), Lars(n_nonzero_coefs=2))
    grid = {"pca__n_components": [1, 3, width - 1]}
    assert shortcuts_used(model, grid, X, y, cv=2) == {"shared steps, PCA prefixes"}
    assert_same_attributes(Pipeline(model.steps[1:]), grid, X, y, cv=2, final="refit")


def test_threads_change_nothing():
    X, y = make("plain", n_rows=6000, width=100)
    one, two = (all_fits(Ridge(), {}, X, y, True, cv=2, n_jobs=n) for n in (1, 2))
    for left, right in zip(one, two, strict=True):
        assert left.shortcut == "shared moments"
        assert np.array_equal(left.valid.values, right.valid.values)
