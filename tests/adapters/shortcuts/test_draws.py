"""Under scikit-learn's names with one job, a shortcut draws what scikit-learn's own fits would."""

import numpy as np
import pytest
from sklearn import model_selection
from sklearn.linear_model import Lasso
from sklearn.svm import SVC, SVR

import cvkernel as cvk


@pytest.mark.parametrize(
    ("model", "grid", "width"),
    [
        (Lasso(), {"alpha": [0.01, 0.1]}, 5),
        (Lasso(selection="random", tol=0.1), {"alpha": [0.01, 0.1]}, 5),
        (Lasso(selection="random", tol=0.1), {"alpha": [0.01, 0.1]}, 100),
        (SVC(kernel="linear"), {"gamma": [0.1, 1.0]}, 5),
        (SVR(), {"degree": [2, 3]}, 5),
    ],
)
def test_the_scores_and_the_next_random_number_are_scikit_learns(model, grid, width):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, width)) + rng.normal(size=(300, 1))
    y, found = (X[:, 0] + rng.normal(size=300) > 0) * 1.0, []
    for library in (cvk, model_selection):
        np.random.seed(0)
        results = library.GridSearchCV(model, grid, cv=4).fit(X, y).cv_results_
        found.append([*results["mean_test_score"], np.random.random()])
    np.testing.assert_allclose(*found, rtol=1e-9)
