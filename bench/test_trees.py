"""Trees, forests and boosting, through both of our interfaces, against scikit-learn and Intel's."""

from functools import cache, partial

import numpy as np
import pandas as pd
import pytest
from sklearn import datasets, ensemble, model_selection, tree
from sklearn.base import clone
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline

from bench.everyday import Work, churn_as_numbers, read, reviews
from bench.harness import DEFAULT, NAMES, OURS, PARALLEL, Race, racing
from bench.test_everyday import FOLDS, calls, own_call

INTEL = "scikit-learn-intelex"


def numbers(source, target):
    X, y = read(source, target)
    return X.select_dtypes("number").fillna(0), y if y.dtype.kind in "if" else pd.factorize(y)[0]


def dummies(source, target):
    X = read(source, target)[0]
    return pd.get_dummies(X, dtype=float), numbers(source, target)[1]


def churn():
    X, y = churn_as_numbers()
    return X.fillna(0), y


def log_prices():
    X, price = numbers("modeldata/ames", "Sale_Price")
    return X, np.log(price)


@cache
def made(n_rows):
    return datasets.make_classification(n_rows, 30, n_informative=15, random_state=0)


def forest(n_trees=100):
    return ensemble.RandomForestClassifier(n_trees, random_state=0)


tumours = partial(datasets.load_breast_cancer, return_X_y=True)
digits = partial(datasets.load_digits, return_X_y=True)
cells, credit = (
    partial(numbers, "modeldata/cells", "class"),
    partial(numbers, "modeldata/credit_data", "Status"),
)
houses, diamonds = (
    partial(dummies, "modeldata/ames", "Sale_Price"),
    partial(dummies, "ggplot2/diamonds", "price"),
)
Regression = ensemble.RandomForestRegressor
SIZES = {"n_estimators": [25, 50], "max_depth": [5, 10, None], "min_samples_leaf": [1, 5]}
DEPTHS = {"max_depth": [4, 8, 12, None], "min_samples_leaf": [1, 20]}

FORESTS = [
    Work("forest: tumours, 569 × 30", forest(), tumours, "roc_auc", 3),
    Work("forest: cells, 2,019 × 56", forest(), cells, "roc_auc", 3),
    Work("forest: digits, ten classes", forest(), digits, "accuracy", 3),
    Work("forest: churn, one-hot", forest(), churn, "roc_auc", 3),
    Work("forest: 100,000 × 30", forest(4), partial(made, 100_000), "roc_auc", 3),
]
OTHERS = [
    Work("forest grid: credit", forest(), credit, "roc_auc", 8, SIZES),
    Work("regression forest: houses, one-hot", Regression(20, random_state=0), houses, "r2", 4),
    Work("regression forest, unseeded: log prices", Regression(40), log_prices, "r2", 4),
    Work(
        "regression forest, seeded: log prices",
        Regression(20, random_state=0),
        log_prices,
        "r2",
        1.5,
    ),
    Work(
        "extra trees: digits", ensemble.ExtraTreesClassifier(random_state=0), digits, "accuracy", 3
    ),
    Work(
        "tree grid: diamonds", tree.DecisionTreeRegressor(random_state=0), diamonds, "r2", 3, DEPTHS
    ),
    Work(
        "TF-IDF, forest: reviews",
        make_pipeline(TfidfVectorizer(min_df=3), forest(50)),
        reviews,
        "accuracy",
        3,
    ),
    Work(
        "gradient boosting, unseeded: cells",
        ensemble.GradientBoostingClassifier(),
        cells,
        "roc_auc",
        10,
    ),
    Work("AdaBoost, unseeded: cells", ensemble.AdaBoostClassifier(), cells, "roc_auc", 4),
]


def race(work):
    is_seeded = "unseeded" not in work.name
    same = partial(np.testing.assert_allclose, rtol=1e-9 if is_seeded else 1e-2)
    sides, goals = (NAMES, DEFAULT, PARALLEL), {"fastest": work.goal}
    return Race(work.name, partial(calls, work), sides, goals, same)


def beside_intel(work):
    """Intel's forests use every core by themselves, and grow other trees."""
    kind = pytest.importorskip("sklearnex.ensemble").RandomForestClassifier
    (X, y), model = work.data(), kind(**clone(work.model).get_params() | {"n_jobs": -1})
    score = partial(model_selection.cross_val_score, model, X, y, cv=FOLDS, scoring=work.metric)
    return {OURS: partial(own_call, work, X, y), INTEL: lambda: score().mean()}


def intel_race(work):
    same = partial(np.testing.assert_allclose, rtol=2e-2)
    return Race(f"Intel's {work.name}", partial(beside_intel, work), (INTEL,), {INTEL: 2}, same)


test_trees = racing(*map(race, FORESTS + OTHERS))
test_intel = racing(*map(intel_race, FORESTS))
