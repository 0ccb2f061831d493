"""Searches that a specialised class also does: one path of penalties, or of components.

Such a peer gives scores for each setting, and no out-of-fold predictions. `test_trees.py` has
scikit-learn-intelex.
"""

from functools import partial

import numpy as np
from ikpls.fast_cross_validation.numpy import PLS
from sklearn import linear_model
from sklearn.cross_decomposition import PLSRegression
from sklearn.datasets import make_classification, make_regression
from sklearn.model_selection import LeaveOneOut

import cvkernel as cvk
from bench.everyday import AUC, SCALER, Work, diamonds, generated, steps
from bench.harness import OURS, Race, racing
from bench.test_everyday import FOLDS, race

MSE = "neg_mean_squared_error"
ALPHAS, TEN_C, SIZES = np.logspace(-4, 0, 12), np.logspace(-4, 2, 10), range(1, 13)


def scaled_diamonds():
    X, y = diamonds()
    return SCALER.fit_transform(X), y.to_numpy()


def spectra():
    return make_regression(64, 6829, n_informative=50, noise=10, random_state=0)


def ours(model, grid, cv, scoring, X, y):
    return cvk.GridSearchCV(model, grid, cv=cv, scoring=scoring, n_jobs=-1).fit(X, y).best_score_


def logistic_path(n_jobs, X, y):
    settings = {"l1_ratios": (0,), "use_legacy_attributes": False, "max_iter": 1000}
    path = linear_model.LogisticRegressionCV(
        Cs=TEN_C, cv=FOLDS, scoring=AUC, n_jobs=n_jobs, **settings
    )
    return path.fit(X, y).scores_.mean(axis=0).max()


def lasso_path(n_jobs, X, y):
    path = linear_model.LassoCV(alphas=ALPHAS, cv=FOLDS, n_jobs=n_jobs).fit(X, y)
    return -path.mse_path_.mean(axis=1).min()


def ridge_path(alphas, _, X, y):
    return linear_model.RidgeCV(alphas).fit(X, y).best_score_


def pls_path(n_jobs, X, y):
    def errors(truth, predicted):
        return ((predicted - truth) ** 2).mean(axis=(1, 2))

    fold_ids = np.empty(len(y), int)
    for fold, (_, valid) in enumerate(FOLDS.split(X)):
        fold_ids[valid] = fold
    found = PLS(algorithm=2).cross_validate(
        X, y, max(SIZES), fold_ids, errors, n_jobs=n_jobs, verbose=0
    )
    return -np.mean(list(found.values()), axis=0).min()


def against(work, peer, path, model, grid, data, cv=FOLDS, scoring=MSE):
    def setup():
        inputs = data()
        return {
            OURS: partial(ours, model, grid, cv, scoring, *inputs),
            peer: partial(path, 1, *inputs),
            f"{peer}, n_jobs=-1": partial(path, -1, *inputs),
        }

    same = partial(np.testing.assert_allclose, rtol=2e-3)
    return Race(work, setup, (peer, f"{peer}, n_jobs=-1"), same=same, seconds=1)


def leave_one_out(work, alphas, data):
    path, grid = partial(ridge_path, alphas), {"alpha": alphas}
    return against(work, "RidgeCV", path, linear_model.Ridge(), grid, data, LeaveOneOut())


test_specialists = racing(
    against(
        "Logistic, ten C: 100,000 × 50",
        "LogisticRegressionCV",
        logistic_path,
        linear_model.LogisticRegression(max_iter=1000),
        {"C": TEN_C},
        generated(100_000),
        scoring=AUC,
    ),
    against(
        "Lasso, 12 alphas: diamonds",
        "LassoCV",
        lasso_path,
        linear_model.Lasso(),
        {"alpha": ALPHAS},
        scaled_diamonds,
    ),
    against(
        "PLS, 12 sizes: diamonds",
        "ikpls",
        pls_path,
        PLSRegression(),
        {"n_components": SIZES},
        scaled_diamonds,
    ),
    leave_one_out("Leave-one-out ridge, ten alphas: 64 × 6,829", np.logspace(0, 5, 10), spectra),
    leave_one_out(
        "Leave-one-out ridge, ten alphas: 2,000 × 50",
        np.logspace(-2, 3, 10),
        partial(make_regression, 2000, 50, noise=10, random_state=0),
    ),
    race(
        Work(
            "Ridge, 12 alphas: 200 × 5,000",
            steps(SCALER, linear_model.RidgeClassifier()),
            partial(make_classification, 200, 5000, n_informative=40, random_state=0),
            AUC,
            10,
            {"model__alpha": np.logspace(0, 5, 12)},
        )
    ),
)
