"""Each shortcut gives the ordinary path's predictions, and real fold models."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from catboost import CatBoostRegressor
from hypothesis import given, settings
from hypothesis import strategies as st
from lightgbm import LGBMRegressor
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.decomposition import PCA
from sklearn.ensemble import (
    ExtraTreesRegressor,
    GradientBoostingRegressor,
    HistGradientBoostingRegressor,
    RandomForestRegressor,
)
from sklearn.linear_model import Lasso, LinearRegression, Ridge, RidgeClassifier
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBRegressor

import cvkernel as cvk
from cvkernel.contract.plugins import adapt
from cvkernel.engine.evaluate import start
from cvkernel.tuning.candidates import read_candidates

pytestmark = pytest.mark.filterwarnings("ignore", "error:The shortcut")
KINDS = ("plain", "offset", "collinear", "constant", "tied", "outlying", "scaled")


def make(kind, seed=0, n_rows=90, width=4, size=3):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, width))
    y = X @ rng.normal(size=width) + rng.normal(size=n_rows)
    if kind == "offset":
        X[:, 0] += 10.0 ** (2 * size)
    elif kind == "collinear":
        X[:, 1] = X[:, 0] + X[:, 1] * 10.0 ** (-2 * size)
    elif kind == "constant":
        X[:, 0] = 0.1 * size
        X[1:, 1] = 0  # constant only in the fold that scores row 0
    elif kind == "tied":
        X = X.round()
    elif kind == "outlying":
        X[0] *= 10.0 ** (2 * size)
        y[1] *= 10.0 ** (2 * size)
    elif kind == "scaled":
        X *= 10.0 ** (size * np.linspace(-1, 1, width))
    return X, y


data_sets = st.builds(make, st.sampled_from(KINDS), st.integers(0, 999), size=st.integers(1, 5))


def all_fits(model, grid, X, y, share_work, **options):
    """Return every candidate's fits, which a search would not keep."""
    keywords = cvk.evaluate.__kwdefaults__ | {"n_jobs": 1, "share_work": share_work} | options
    candidates = [adapt(model).with_params(params) for params in read_candidates(grid)]
    adapters, run, open_runner = start(candidates, X, y, **keywords)
    fits = list(open_runner(run.job).fits(dict(enumerate(adapters)), run.job.folds))
    assert [fit.error for fit in fits if fit.error] == []
    return sorted(fits, key=lambda fit: (fit.candidate, fit.fold))


def shortcuts_used(model, grid, X, y, tolerance=1e-8, **options):
    """Assert that sharing changes no prediction, stored or by a fold model, and say what ran."""
    shared, ordinary = (all_fits(model, grid, X, y, flag, **options) for flag in (True, False))
    for ours, theirs in zip(shared, ordinary, strict=True):
        assert theirs.shortcut is None
        assert repr(ours.model.native) == repr(theirs.model.native) or "CatBoost" in repr(model)
        models = [fit.model.native for fit in (ours, theirs)]
        method = next(
            m for m in ("predict_proba", "decision_function", "predict") if hasattr(models[0], m)
        )
        pairs = [[getattr(fitted, method)(X[2:12]) for fitted in models]]
        if theirs.valid is not None:
            pairs += zip(ours.valid.arrays.values(), theirs.valid.arrays.values(), strict=True)
        scale = np.abs(pairs[0][1]).max()
        for left, right in pairs:
            np.testing.assert_allclose(left, right, rtol=tolerance, atol=tolerance * scale)
    return {fit.shortcut for fit in shared}


linear_models = st.builds(
    lambda kind, intercept, scaler: (
        make_pipeline(scaler, kind(fit_intercept=intercept))
        if scaler
        else kind(fit_intercept=intercept)
    ),
    st.sampled_from([Ridge, RidgeClassifier, LinearRegression]),
    st.booleans(),
    st.sampled_from(
        [
            None,
            None,
            StandardScaler(),
            StandardScaler(with_mean=False),
            StandardScaler(with_std=False),
        ]
    ),
)


@pytest.mark.kernels
@settings(max_examples=3 * settings().max_examples)
@given(
    data_sets,
    linear_models,
    st.booleans(),
    st.integers(1, 3),
    st.sampled_from(["three", "repeats", "loo", "partial"]),
)
def test_linear_models(data, model, weighted, outputs, plan):
    X, y = (part[:30] for part in data) if plan == "loo" else data
    last = model[-1] if isinstance(model, Pipeline) else model
    if isinstance(last, RidgeClassifier):
        y = np.array(["a", "b", "c", "d"])[y.argsort().argsort() * (outputs + 1) // len(y)]
    elif outputs > 1:
        y = np.column_stack([y, X[:, -1] * 3 - y])
    name = "alpha" if last is model else f"{model.steps[-1][0]}__alpha"
    plans = {
        "three": cvk.make_folds(len(y), 3),
        "repeats": cvk.make_folds(len(y), 2, repeats=2),
        "loo": cvk.LeaveOneOut(),
        "partial": cvk.FoldPlan.from_ids(np.arange(len(y)) % 3 - 1),
    }
    weights = np.random.default_rng(0).random(len(y)).round(1) if weighted else None
    grid = {name: [1e-6, 30]} if hasattr(last, "alpha") else {}
    shortcuts_used(model, grid, X, y, cv=plans[plan], sample_weight=weights, final="refit")


@pytest.mark.parametrize(
    "wrap", [np.asarray, np.asfortranarray, pd.DataFrame, pl.DataFrame, lambda X: X.astype(int)]
)
@pytest.mark.parametrize(
    "model", [Ridge(), LinearRegression(), make_pipeline(StandardScaler(), Ridge())], ids=str
)
def test_linear_models_share_on_ordinary_data(model, wrap):
    X, y = make("tied", n_rows=70_000)
    assert shortcuts_used(model, {}, wrap(X), y, cv=3) == {"shared moments"}


def test_fitted_attributes_are_those_of_a_real_fit():
    X, y = make("offset", size=1)
    for model in (Ridge(0.5), LinearRegression(), make_pipeline(StandardScaler(), Ridge())):
        result = cvk.evaluate(model, X, y)
        train, _ = result.plan[2]
        fitted = result.models[2], clone(model).fit(X[train], y[train])
        for ours, theirs in zip(
            *(m if isinstance(m, Pipeline) else [m] for m in fitted), strict=True
        ):
            assert vars(ours).keys() == vars(theirs).keys()
            for name in (
                name
                for name in vars(theirs)
                if name.endswith("_") and name not in ("solver_", "n_iter_")
            ):
                assert np.shape(vars(ours)[name]) == np.shape(vars(theirs)[name])
                np.testing.assert_allclose(vars(ours)[name], vars(theirs)[name], 1e-9)


def test_leave_one_out_is_in_closed_form():
    assert shortcuts_used(Ridge(), {}, *make("plain"), cv=cvk.LeaveOneOut()) == {
        "closed-form leave-one-out"
    }


class OwnRidge(Ridge):
    pass


@pytest.mark.parametrize(
    ("model", "X"),
    [
        (OwnRidge(), make("plain")[0]),
        (Ridge(positive=True), make("plain")[0]),
        (Ridge(solver="lsqr"), make("plain")[0]),
        (Ridge(), make("plain")[0].astype(np.float32)),
        (Ridge(), make("offset", size=5)[0]),
        (LinearRegression(), make("collinear")[0]),
    ],
)
def test_what_is_not_sure_takes_the_ordinary_path(model, X):
    assert cvk.evaluate(model, X, make("plain")[1]).shortcut is None


def test_no_scored_row_reaches_a_shared_fit():
    X, y = make("plain")
    plan = cvk.make_folds(len(y), 3)
    valid = plan[0][1]
    other_X, other_y = X.copy(), y.copy()
    other_X[valid], other_y[valid] = 5, -5
    model = make_pipeline(StandardScaler(), Ridge())
    before, after = (cvk.evaluate(model, *data, cv=plan) for data in ((X, y), (other_X, other_y)))
    assert after.shortcut == "shared moments"
    assert np.array_equal(before.models[0].predict(X), after.models[0].predict(X))
    assert not np.allclose(before.models[1].predict(X), after.models[1].predict(X))


@settings(max_examples=settings().max_examples // 2)
@given(
    data_sets,
    st.booleans(),
    st.sampled_from(["uniform", "distance"]),
    st.sampled_from(["auto", "brute", "ball_tree"]),
    st.booleans(),
)
def test_neighbours(data, is_classifier, weights, algorithm, narrow):
    X, y = data
    model = (KNeighborsClassifier if is_classifier else KNeighborsRegressor)(
        weights=weights, algorithm=algorithm
    )
    y = np.digitize(y, np.quantile(y, [0.3, 0.7])) if is_classifier else y
    X = X.astype(np.float32) if narrow else X
    used = shortcuts_used(
        model, {"n_neighbors": [1, 2, 5, 9, 40]}, X, y, 1e-5 if narrow else 1e-8, cv=3
    )
    assert used == {"one neighbour query", None}


def test_neighbours_by_brute_force_on_threads():
    rng = np.random.default_rng(0)
    X, y = rng.integers(0, 3, (7000, 20)).astype(float), rng.integers(0, 3, 7000)
    folds = [(np.arange(3000), np.arange(3000, 7000))]
    assert shortcuts_used(KNeighborsClassifier(), {"n_neighbors": [1, 4]}, X, y, cv=folds) == {
        "one neighbour query"
    }


ENSEMBLES = [
    (RandomForestRegressor(), "n_estimators"),
    (ExtraTreesRegressor(bootstrap=True), "n_estimators"),
    (GradientBoostingRegressor(subsample=0.7), "n_estimators"),
    (HistGradientBoostingRegressor(max_features=0.5, min_samples_leaf=3), "max_iter"),
    (
        LGBMRegressor(subsample=0.7, subsample_freq=1, colsample_bytree=0.6, min_child_samples=3),
        "n_estimators",
    ),
    (XGBRegressor(subsample=0.7), "n_estimators"),
    (CatBoostRegressor(learning_rate=0.2, depth=3, iterations=1), "iterations"),
]


@pytest.mark.parametrize(("model", "name"), ENSEMBLES, ids=lambda value: type(value).__name__)
@settings(max_examples=max(settings().max_examples // 8, 1))
@given(data_sets)
def test_tree_prefixes(model, name, data):
    assert shortcuts_used(model, {name: [2, 7, 4]}, *data, cv=2) == {"tree prefixes"}


def test_catboost_changes_its_defaults_for_long_runs():
    X, y = make("tied")
    X = pd.DataFrame(X.astype(int)).astype({0: "category", 1: "category"})
    model = CatBoostRegressor(
        learning_rate=0.1, depth=2, iterations=1, loss_function="Poisson", cat_features=[0, 1]
    )
    assert shortcuts_used(model, {"iterations": [5, 199, 200, 210]}, X, abs(y), cv=2) == {
        "tree prefixes"
    }


@pytest.mark.parametrize(
    ("model", "name"),
    [
        (LGBMRegressor(boosting_type="dart"), "n_estimators"),
        (XGBRegressor(booster="dart", rate_drop=0.3), "n_estimators"),
        (CatBoostRegressor(depth=2), "iterations"),
        (GradientBoostingRegressor(n_iter_no_change=1), "n_estimators"),
    ],
)
def test_inexact_prefixes_are_not_used(model, name):
    assert shortcuts_used(model, {name: [2, 5]}, *make("plain"), cv=2) == {None}


FITS = []


class Doubler(TransformerMixin, BaseEstimator):
    """Writes to its input, as a step with copy=False does."""

    def fit(self, X, y=None):
        FITS.append(len(X))
        return self

    def transform(self, X):
        return np.multiply(X, 2, out=X if X.flags.writeable else None)


@given(data_sets, st.sampled_from([1, 2]))
@settings(max_examples=max(settings().max_examples // 4, 1))
def test_shared_steps(data, n_jobs):
    model = make_pipeline(StandardScaler(), PCA(), Lasso(copy_X=False))
    grid = {"pca__n_components": [1, 3], "lasso__alpha": [0.01, 1]}
    assert shortcuts_used(model, grid, *data, cv=3, n_jobs=n_jobs) == {"shared steps"}


def test_a_common_step_is_fitted_once_per_fold():
    model = make_pipeline(Doubler(), KNeighborsRegressor())
    grid = {"kneighborsregressor__n_neighbors": [1, 3, 5], "kneighborsregressor__p": [1, 2]}
    FITS.clear()
    shared = cvk.search(model, grid, *make("plain"), cv=3)
    assert len(FITS) == 3
    ordinary = cvk.search(model, grid, *make("plain"), cv=3, share_work=False, n_jobs=1)
    assert len(FITS) == 3 + 18
    np.testing.assert_allclose(shared.table["mean_mae"], ordinary.table["mean_mae"])
