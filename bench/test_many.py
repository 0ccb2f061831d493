"""`evaluate_many` against a loop of scikit-learn's `cross_validate`."""

from functools import partial

import numpy as np
from sklearn import ensemble, linear_model, model_selection
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import cvkernel as cvk
from bench.everyday import SCALER, generated, steps
from bench.harness import DEFAULT, OURS, PARALLEL, Race, racing
from bench.test_everyday import FOLDS, warm_workers
from bench.test_other_runs import encoded, houses

CLASSIFIERS = [
    GaussianNB(),
    linear_model.LogisticRegression(),
    KNeighborsClassifier(),
    DecisionTreeClassifier(max_depth=8, random_state=0),
    SVC(),
    MLPClassifier((32,), max_iter=30, random_state=0),
    ensemble.AdaBoostClassifier(n_estimators=20, random_state=0),
    ensemble.RandomForestClassifier(30, random_state=0),
]
REGRESSORS = [
    linear_model.Ridge(10),
    linear_model.Lasso(0.001),
    DecisionTreeRegressor(max_depth=8, random_state=0),
    ensemble.ExtraTreesRegressor(20, random_state=0),
    ensemble.HistGradientBoostingRegressor(max_iter=50),
]
ONE_HOT = OneHotEncoder(handle_unknown="ignore", sparse_output=False)


def in_one_call(models, X, y, metric):
    results = cvk.evaluate_many(dict(enumerate(models)), X, y, cv=FOLDS, scoring=metric)
    return [result.scores[metric].mean() for result in results.values()]


def in_a_loop(n_jobs, models, X, y, metric):
    run = partial(model_selection.cross_validate, X=X, y=y, cv=FOLDS, scoring=metric, n_jobs=n_jobs)
    return [run(model)["test_score"].mean() for model in models]


def calls(models, data, metric):
    warm_workers()
    inputs = models, *data(), metric
    return {
        OURS: partial(in_one_call, *inputs),
        DEFAULT: partial(in_a_loop, None, *inputs),
        PARALLEL: partial(in_a_loop, -1, *inputs),
    }


def race(work, *inputs):
    same = partial(np.testing.assert_allclose, rtol=2e-3)
    return Race(work, partial(calls, *inputs), (DEFAULT, PARALLEL), {"fastest": 1}, same, 1.5)


test_many = racing(
    race(
        "Eight classifiers: 3,000 × 50",
        [steps(SCALER, model) for model in CLASSIFIERS],
        generated(3000),
        "roc_auc",
    ),
    race(
        "Five regressors after one encoder: 2,930 houses",
        [encoded(ONE_HOT, model) for model in REGRESSORS],
        houses,
        "r2",
    ),
)
