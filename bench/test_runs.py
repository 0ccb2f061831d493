"""Whole runs with real models, through each of the calls that users make."""

from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial

import joblib
import numpy as np
import pandas as pd
from catboost import CatBoostClassifier
from joblib.externals.loky import ProcessPoolExecutor
from lightgbm import LGBMClassifier
from sklearn import model_selection
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

import cvkernel as cvk
from bench.harness import DEFAULT, OURS, PARALLEL, Race, racing

THREE = ["accuracy", "f1", "roc_auc"]
MSE = "neg_mean_squared_error"


@cache
def classes(n_rows, width, **options):
    return make_classification(n_rows, width, n_redundant=0, random_state=0, **options)


@cache
def values():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((10**6, 50))
    return X, X @ rng.standard_normal(50) + rng.standard_normal(10**6)


def close(tolerance):
    return partial(np.testing.assert_allclose, rtol=tolerance)


def folds(side, n_splits):
    return side.KFold(n_splits, shuffle=True, random_state=0)


def one_model(model, data, n_splits, scoring, through):
    """Race `evaluate` or `cross_validate` against scikit-learn's `cross_validate`."""

    def drop_in(side, n_jobs=None):
        found = side.cross_validate(
            model, *data(), cv=folds(side, n_splits), scoring=scoring, n_jobs=n_jobs
        )
        return np.array([found[f"test_{name}"] for name in scoring]).T

    def evaluate():
        return cvk.evaluate(
            model, *data(), cv=folds(cvk, n_splits), scoring=scoring
        ).scores.to_numpy()

    return lambda: {
        OURS: evaluate if through == "evaluate" else partial(drop_in, cvk),
        DEFAULT: partial(drop_in, model_selection),
        PARALLEL: partial(drop_in, model_selection, -1),
    }


def one_grid(model, grid, data, n_splits, scoring, through):
    """Race `search` or `GridSearchCV` against scikit-learn's `GridSearchCV`, with no refit."""

    def drop_in(side, n_jobs=None):
        search = side.GridSearchCV(
            model, grid, cv=folds(side, n_splits), scoring=scoring, n_jobs=n_jobs, refit=False
        )
        return search.fit(*data()).cv_results_["mean_test_score"]

    def search():
        found = cvk.search(model, grid, *data(), cv=folds(cvk, n_splits), scoring=scoring)
        return found.table[f"mean_{scoring}"].to_numpy()

    return lambda: {
        OURS: search if through == "search" else partial(drop_in, cvk, -1),
        DEFAULT: partial(drop_in, model_selection),
        PARALLEL: partial(drop_in, model_selection, -1),
    }


def catboost_loop(n_rows, rounds, n_splits):
    def setup():
        X, y = classes(n_rows, 20, n_informative=8)
        X = pd.DataFrame(X).assign(kind=np.char.add("k", (X[:, 0] * 3).astype(int).astype(str)))
        settings = {"iterations": rounds, "verbose": 0, "allow_writing_files": False}

        def loop():
            scores = []
            for train, valid in folds(model_selection, n_splits).split(X):
                model = CatBoostClassifier(cat_features=["kind"], **settings).fit(
                    X.iloc[train], y[train]
                )
                scores.append(roc_auc_score(y[valid], model.predict_proba(X.iloc[valid])[:, 1]))
            return scores

        def evaluate():
            result = cvk.evaluate(
                CatBoostClassifier(**settings), X, y, cv=folds(cvk, n_splits), scoring="roc_auc"
            )
            return result.scores["roc_auc"].to_numpy()

        return {OURS: evaluate, "a plain loop": loop}

    return setup


def raced():
    grid = {
        "max_depth": [2, 3, 4, 6, 8, 11, 15, None],
        "min_samples_leaf": [1, 3, 10, 30, 100, 300],
    }
    data, tree = classes(5000, 20, n_informative=8), DecisionTreeClassifier()

    def search(race):
        return cvk.search(tree, grid, *data, cv=10, scoring="roc_auc", race=race).best_score

    return {OURS: partial(search, True), "the full search": partial(search, False)}


SMALL = partial(classes, 291, 3, weights=(0.7,))
BOTH = (DEFAULT, PARALLEL)
test_one_model = racing(
    *(
        Race(
            f"Small tree, ten folds, three metrics: `{call}`",
            one_model(DecisionTreeClassifier(random_state=0), SMALL, 10, THREE, call),
            (DEFAULT,),
            {DEFAULT: 3.5},
        )
        for call in ("evaluate", "cross_validate")
    ),
    Race(
        "Logistic regression, 1M × 50, five folds, three metrics",
        one_model(LogisticRegression(), partial(classes, 10**6, 50), 5, THREE, "evaluate"),
        BOTH,
        {DEFAULT: 2.5, "fastest": 1.25},
        close(1e-4),
    ),
    *(
        Race(
            f"CatBoost, 2,000 rows, {n_splits} folds",
            catboost_loop(2000, 200, n_splits),
            ("a plain loop",),
            {"fastest": 1.4},
            close(0.01),
        )
        for n_splits in (5, 10)
    ),
    Race(
        "CatBoost, 100,000 rows, 5 folds",
        catboost_loop(100_000, 50, 5),
        ("a plain loop",),
        {"fastest": 1},
        close(0.01),
    ),
)
test_ridge = racing(
    *(
        Race(
            f"Ridge, 1M × 50, ten folds: `{call}`",
            one_model(Ridge(), values, 10, [MSE], call),
            BOTH,
            {"fastest": 10},
            close(1e-8),
        )
        for call in ("evaluate", "cross_validate")
    ),
    *(
        Race(
            f"The same over 20 alphas: `{call}`",
            one_grid(Ridge(), {"alpha": np.logspace(-2, 5, 20)}, values, 10, MSE, call),
            (PARALLEL,),
            {"fastest": 100},
            close(1e-8),
            seconds=0,
        )
        for call in ("search", "GridSearchCV")
    ),
)
GRIDS = [
    (
        "16 `n_neighbors`, 10,000 × 20",
        KNeighborsClassifier(),
        {"n_neighbors": range(1, 32, 2)},
        10_000,
        5,
    ),
    (
        "Eight forest sizes to 200, 1,500 × 20",
        RandomForestClassifier(random_state=0),
        {"n_estimators": range(25, 201, 25)},
        1500,
        3.5,
    ),
]
test_grids = racing(
    *(
        Race(
            f"{work}: `{call}`",
            one_grid(model, grid, partial(classes, n_rows, 20), 5, "accuracy", call),
            BOTH,
            {"fastest": goal},
        )
        for work, model, grid, n_rows, goal in GRIDS
        for call in ("search", "GridSearchCV")
    ),
    Race(
        "Racing 48 trees over ten folds",
        raced,
        ("the full search",),
        {"fastest": 2.5},
        close(0.005),  # a race may pick another winner, which is about as good
    ),
)


FIXED = ("one core", "a thread per core", "a process per core", "one fit on all cores")


def settings_of_n_jobs(model, data):
    def evaluate(**options):
        return cvk.evaluate(model, *data(), **options).pooled["accuracy"]

    def setup():
        cores = joblib.cpu_count()
        options = [
            {"n_jobs": 1},
            {"executor": ThreadPoolExecutor(cores)},
            {"executor": ProcessPoolExecutor(cores)},
            {"executor": ThreadPoolExecutor(1), "n_jobs": cores},
        ]
        return {OURS: evaluate} | {
            name: partial(evaluate, **own) for name, own in zip(FIXED, options, strict=True)
        }

    return setup


test_auto = racing(
    *(
        Race(
            f'`n_jobs="auto"`: {work}',
            settings_of_n_jobs(model, data),
            FIXED,
            {"fastest": 0.9},
            close(0.05),
            # Long enough for the worker processes to have started.
            seconds=5 if work in ("forest", "LinearSVC") else 1.5,
        )
        for work, model, data in [
            ("small tree", DecisionTreeClassifier(), SMALL),
            ("logistic regression", LogisticRegression(), partial(classes, 200_000, 50)),
            ("forest", RandomForestClassifier(40, n_jobs=-1), partial(classes, 3000, 20)),
            ("LinearSVC", LinearSVC(), partial(classes, 100_000, 50)),
            ("LightGBM", LGBMClassifier(), partial(classes, 20_000, 20)),
        ]
    )
)
