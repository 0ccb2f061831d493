"""Candidates that differ only in an ignored setting share one fit, and keep their own settings."""

import numpy as np
import pytest
import scipy.sparse
from lightgbm import LGBMRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR

import cvkernel as cvk
from tests.adapters.shortcuts.agreement import make, shortcuts_used

pytestmark = pytest.mark.filterwarnings("ignore", "error:The shortcut")
X, Y = make("plain", n_rows=150)
KERNELS = {"kernel": ["linear", "rbf", "sigmoid", "poly"], "gamma": [0.1, 1], "degree": [2, 3]}


@pytest.mark.parametrize("data", [X, scipy.sparse.csr_matrix(X)], ids=["dense", "sparse"])
def test_an_svm_is_fitted_once_for_each_kernel_that_differs(data, monkeypatch):
    assert shortcuts_used(SVR(C=0.1), KERNELS, data, Y, cv=2) == {"ignored settings", None}
    fits, fit = [], SVR.fit
    monkeypatch.setattr(SVR, "fit", lambda self, X, y: fits.append(self.kernel) or fit(self, X, y))
    cvk.search(SVR(C=0.1), KERNELS, data, Y, cv=2, n_jobs=1)
    assert [fits.count(kernel) for kernel in KERNELS["kernel"]] == [2, 4, 4, 8]


@pytest.mark.usefixtures("at_any_size")
def test_twins_within_another_shortcut():
    model = make_pipeline(StandardScaler(), SVC())
    grid = {f"svc__{name}": values for name, values in KERNELS.items()}
    used = shortcuts_used(model, grid, X, Y > 0, 1e-6, cv=2)
    assert "shared steps, shared kernel matrix, ignored settings" in used
    model = make_pipeline(StandardScaler(), LogisticRegression())
    grid = {"logisticregression__C": [0.1, 1], "logisticregression__penalty": ["l2", None]}
    used = shortcuts_used(model, grid, X, Y > 0, cv=2)
    assert used == {"fits in step", "fits in step, ignored settings"}


@pytest.mark.parametrize(
    ("settings", "grid", "is_ignored"),
    [
        ({}, {"subsample": [0.5, 1.0]}, True),
        ({"subsample_freq": 1}, {"subsample": [0.5, 1.0]}, False),
        ({"bagging_freq": 1}, {"subsample": [0.5, 1.0]}, False),
        ({"max_depth": 3}, {"num_leaves": [8, 31]}, True),
        ({"max_depth": 3}, {"num_leaves": [7, 31]}, False),
        ({}, {"num_leaves": [8, 31]}, False),
    ],
)
def test_lightgbm(settings, grid, is_ignored):
    model = LGBMRegressor(n_estimators=5, min_child_samples=2, verbose=-1, **settings)
    expected = "tree prefixes, ignored settings" if is_ignored else None
    assert shortcuts_used(model, grid, X, Y, 0, cv=2) == {expected}


def test_a_bad_value_of_an_ignored_setting_is_still_refused():
    found = cvk.search(SVR(kernel="linear"), {"gamma": [1, 2, -1]}, X, Y, cv=2)
    assert np.sum(found.table["status"] == "failed") == 1
