"""scikit-learn's wrappers around models that have a shortcut, raced as the everyday runs are."""

from functools import partial

import numpy as np
from sklearn import ensemble, feature_selection
from sklearn.calibration import CalibratedClassifierCV
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV
from sklearn.multioutput import MultiOutputClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import SVC

import cvkernel as cvk
from bench.everyday import AUC, LOGISTIC, SCALER, Work, read, reviews, steps
from bench.harness import DEFAULT, OURS, PARALLEL, Race, racing
from bench.test_everyday import race, warm_workers


def cells():
    X, quality = read("modeldata/cells", "class")
    return X.select_dtypes("number"), (quality == "PS").astype(int)


def houses():
    X, price = read("modeldata/ames", "Sale_Price")
    return X.select_dtypes("number").astype(float), np.log(price)


def tagged_reviews():
    texts, stars = (part[:500] for part in reviews())
    return texts, np.column_stack([stars == "great", texts.str.contains("coffee")]).astype(int)


LINEAR, KERNEL = steps(SCALER, LOGISTIC), steps(SCALER, SVC())
FOREST = ensemble.RandomForestClassifier(30, random_state=0)
BOOSTED = ensemble.GradientBoostingClassifier(n_estimators=20, random_state=0)
MEMBERS = [("linear", LINEAR), ("forest", FOREST), ("bayes", GaussianNB())]
STUMPS = MultiOutputClassifier(ensemble.AdaBoostClassifier(random_state=0))
ELIMINATION = {"estimator": LOGISTIC, "step": 2}
FORWARD = {"estimator": LinearRegression(), "n_features_to_select": 6}

WRAPPERS = [
    Work(
        "Nested logistic grid: cells",
        GridSearchCV(LINEAR, {"model__C": np.logspace(-3, 2, 8)}),
        cells,
        AUC,
        8,
    ),
    Work(
        "Nested SVC grid: cells",
        GridSearchCV(KERNEL, {"model__C": [0.3, 3, 30], "model__gamma": [0.003, 0.02]}),
        cells,
        AUC,
        2.5,
    ),
    Work("RFECV: cells", steps(SCALER, feature_selection.RFECV(**ELIMINATION)), cells, AUC, 4),
    Work(
        "Forward selection: houses",
        steps(feature_selection.SequentialFeatureSelector(**FORWARD), LinearRegression()),
        houses,
        "r2",
        30,
    ),
    Work("A stack with a forest: cells", ensemble.StackingClassifier(MEMBERS), cells, AUC, 4),
    Work("A calibrated SVC: cells", CalibratedClassifierCV(KERNEL), cells, AUC, 2),
    Work(
        "A vote of two ensembles: cells",
        ensemble.VotingClassifier([("forest", FOREST), ("boosted", BOOSTED)], voting="soft"),
        cells,
        AUC,
        2,
    ),
    Work(
        "AdaBoost for each label: reviews",
        steps(TfidfVectorizer(), STUMPS),
        tagged_reviews,
        "accuracy",
        2,
    ),
]


def selections(name, settings, data):
    warm_workers()
    X, y = data()

    def support(library, n_jobs):
        return getattr(library, name)(**settings, n_jobs=n_jobs).fit(X, y).support_

    return {
        OURS: partial(support, cvk, None),
        DEFAULT: partial(support, feature_selection, None),
        PARALLEL: partial(support, feature_selection, -1),
    }


def scaled_cells():
    X, y = cells()
    return (X - X.mean()) / X.std(), y


def alone(name, settings, data, goal):
    setup = partial(selections, name, settings, data)
    return Race(f"{name} by itself", setup, (DEFAULT, PARALLEL), {"fastest": goal})


test_wrappers = racing(
    *map(race, WRAPPERS),
    alone("RFECV", ELIMINATION, scaled_cells, 2),
    alone("SequentialFeatureSelector", FORWARD, houses, 30),
)
