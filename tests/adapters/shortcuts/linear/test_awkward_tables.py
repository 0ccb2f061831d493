"""Linear models on dummies, on columns of any scale, and on more columns than rows."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import (
    LinearRegression,
    LogisticRegression,
    PoissonRegressor,
    Ridge,
    RidgeClassifier,
    RidgeCV,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import cvkernel as cvk
from cvkernel.kernels.linear.matrix import Matrix
from tests.adapters.shortcuts.agreement import (
    KINDS,
    all_fits,
    assert_no_leak,
    make,
    shortcuts_used,
)
from tests.adapters.shortcuts.attributes import assert_same_attributes

pytestmark = pytest.mark.filterwarnings("ignore", "error:The shortcut")
MOMENTS, ALPHAS = {"shared moments"}, [0.01, 1, 100]
CUTS_AT_TOL = LinearRegression(fit_intercept=False).fit(np.diag([1, 1e-8]), [1, 1]).rank_ == 1
COLLINEAR = MOMENTS if CUTS_AT_TOL else {None}


def dummies(seed=0, n_rows=150, levels=(3, 5), scale=1.0):
    """Every level has a column, and the last level of all is in the first row alone."""
    rng = np.random.default_rng(seed)
    codes = [rng.integers(0, count, n_rows) for count in levels]
    codes[-1][0] = levels[-1]
    hot = [np.eye(column.max() + 1)[column] for column in codes]
    X = np.column_stack([rng.normal(2, 1, (n_rows, 3)), *hot])
    y = X @ rng.normal(size=X.shape[1]) + rng.normal(size=n_rows)
    X[:, 0] *= scale
    return X, y


@given(st.integers(0, 999), st.sampled_from([1, 1e3, 1e8]), st.booleans(), st.booleans())
def test_least_squares_on_collinear_dummies(seed, scale, has_intercept, is_weighted):
    X, y = dummies(seed, scale=scale)
    weights = np.random.default_rng(seed).uniform(0.5, 2, len(y)) if is_weighted else None
    model = LinearRegression(fit_intercept=has_intercept)
    used = shortcuts_used(model, [{}], X, y, cv=3, sample_weight=weights)
    assert used == COLLINEAR


def test_the_collinear_solution_is_the_one_of_least_norm():
    X, y = dummies()
    used = assert_same_attributes(LinearRegression(), [{}], X, np.c_[y, -y], cv=3)
    assert used == COLLINEAR


def wide(kind="plain", seed=0, size=1):
    return make(kind, seed, n_rows=24, width=70, size=size)


@given(
    st.builds(wide, st.sampled_from(KINDS), st.integers(0, 999), st.integers(1, 4)),
    st.sampled_from([3, cvk.LeaveOneOut()]),
    st.booleans(),
    st.booleans(),
    st.booleans(),
)
def test_wide_ridge_on_any_data(data, cv, is_scaled, has_intercept, is_weighted):
    weights = np.linspace(0.5, 2, 24) if is_weighted else None
    steps = [*[StandardScaler()] * is_scaled, Ridge(fit_intercept=has_intercept)]
    model = make_pipeline(*steps) if is_scaled else steps[0]
    grid = {"ridge__alpha" if is_scaled else "alpha": ALPHAS[::2]}
    shortcuts_used(model, grid, *data, cv=cv, sample_weight=weights, scoring="mae")


@pytest.mark.parametrize(
    ("cv", "name"), [(3, "shared moments"), (cvk.LeaveOneOut(), "closed-form leave-one-out")]
)
@pytest.mark.parametrize("task", ["one target", "two targets", "two classes", "three classes"])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_wide_ridge_makes_real_models(cv, name, task, dtype):
    X, y = wide()
    codes = np.arange(len(y)) % (2 + task.startswith("three"))
    y = {"one target": y, "two targets": np.c_[y, y**2]}.get(task, codes)
    model = RidgeClassifier() if "classes" in task else Ridge()
    options = {"cv": cv, "final": "refit", "scoring": "accuracy" if "classes" in task else "mae"}
    assert assert_same_attributes(model, {"alpha": ALPHAS}, X.astype(dtype), y, **options) == {name}


def test_wide_leave_one_out_equals_scikit_learns_own_closed_form():
    X, y = wide()
    fits = all_fits(Ridge(), {"alpha": ALPHAS}, X, y, True, cv=cvk.LeaveOneOut(), scoring="mae")
    errors = np.reshape([fit.valid.values for fit in fits], (3, -1)) - y
    expected = RidgeCV(ALPHAS, store_cv_results=True).fit(X, y).cv_results_
    np.testing.assert_allclose(errors.T**2, expected)


def test_no_validation_row_reaches_a_wide_ridge():
    X, y = wide()
    other = np.where(np.arange(len(X))[:, None] % 3, X, X * 2 + 1)
    assert assert_no_leak(make_pipeline(StandardScaler(), Ridge()), [{}], X, y, other) == MOMENTS


@pytest.mark.kernels
@pytest.mark.parametrize("n_classes", [0, 2, 5])
@pytest.mark.parametrize("form", ["as given", "scaled before", "scaled in the fold", "float32"])
def test_fits_in_step_skip_each_columns_usual_value(n_classes, form):
    X, y = dummies(n_rows=400, levels=(60, 90))
    X = {"scaled before": (X - X.mean(0)) / 2, "float32": X.astype(np.float32)}.get(form, X)
    assert Matrix(X).less_modes is not None
    model = LogisticRegression(C=0.1) if n_classes else PoissonRegressor(alpha=0.3)
    model = make_pipeline(StandardScaler(), model) if form == "scaled in the fold" else model
    y = y.argsort().argsort() * (n_classes or 7) // len(y)
    tolerance = 2e-3 if form == "float32" else 1e-7
    assert shortcuts_used(model, [{}], X, y, tolerance, cv=3) == {"fits in step"}


@pytest.mark.parametrize(
    "settings",
    [
        {"penalty": "l2"},
        {"penalty": None, "C": 0.01},
        {"l1_ratio": 0},
        {"solver": np.str_("lbfgs"), "fit_intercept": np.True_},
        {"n_jobs": -1, "verbose": False, "warm_start": True, "intercept_scaling": 2.0},
    ],
    ids=str,
)
def test_other_spellings_of_a_logistic_regression(settings):
    X, y = make("plain")
    used = assert_same_attributes(LogisticRegression(**settings), [{}], X, y > 0, cv=3)
    assert used == {"fits in step"}
