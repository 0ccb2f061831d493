"""Each shortcut gives the ordinary path's predictions, and real fold models."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.ensemble import (
    ExtraTreesRegressor,
    GradientBoostingRegressor,
    HistGradientBoostingRegressor,
    RandomForestRegressor,
)
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import Lars
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import RobustScaler

import cvkernel as cvk
from tests.adapters.shortcuts.agreement import data_sets, make, shortcuts_used

pytestmark = pytest.mark.filterwarnings("ignore", "error:The shortcut")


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
    (RandomForestRegressor(criterion="absolute_error"), "n_estimators"),
    (ExtraTreesRegressor(bootstrap=True, monotonic_cst=[1, 0, 0, 0]), "n_estimators"),
    (HistGradientBoostingRegressor(max_features=0.5, min_samples_leaf=3), "max_iter"),
]


@pytest.mark.parametrize(("model", "name"), ENSEMBLES, ids=lambda value: type(value).__name__)
@settings(max_examples=max(settings().max_examples // 8, 1))
@given(data_sets)
def test_tree_prefixes(model, name, data):
    assert shortcuts_used(model, {name: [2, 7, 4]}, *data, cv=2) == {"tree prefixes"}


@pytest.mark.parametrize(
    ("model", "name"),
    [
        (RandomForestRegressor(criterion="absolute_error", oob_score=True), "n_estimators"),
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
    model = make_pipeline(RobustScaler(), Nystroem(random_state=0), Lars(copy_X=False))
    grid = {"nystroem__n_components": [1, 3], "lars__n_nonzero_coefs": [1, 2]}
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
