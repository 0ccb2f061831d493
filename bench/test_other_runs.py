"""Ten runs beside the everyday ones, with other models and tables, from 500 rows to 5 million."""

from functools import cache

import numpy as np
from sklearn import compose, datasets, ensemble, linear_model, preprocessing
from sklearn.feature_extraction.text import HashingVectorizer, TfidfVectorizer
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

from bench.everyday import SCALER, Work, digits, generated, read, reviews, steps
from bench.harness import racing
from bench.test_everyday import race


def tumours():
    return datasets.load_breast_cancer(return_X_y=True, as_frame=True)


def houses():
    X, price = read("modeldata/ames", "Sale_Price")
    return X, np.log(price)


def wages():
    X, wage = read("AER/CPS1988", "wage")
    return X, np.log(wage)


def spectra():
    return datasets.make_regression(500, 2000, n_informative=30, noise=20, random_state=0)


def five_classes():
    return datasets.make_classification(50_000, 30, n_informative=12, n_classes=5, random_state=0)


@cache
def clicks():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((5_000_000, 20), np.float32)
    return X, np.where(X @ rng.normal(size=20) + rng.logistic(size=len(X)) > 4, "click", "none")


def encoded(encoder, model):
    text = compose.make_column_selector(dtype_exclude="number")
    return steps(compose.make_column_transformer((encoder, text), remainder=SCALER), model)


CODES = preprocessing.OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
TARGETS = preprocessing.TargetEncoder(target_type="continuous", shuffle=False)
HASHED = steps(HashingVectorizer(n_features=2**16), linear_model.SGDClassifier(random_state=0))
NETWORK = steps(SCALER, MLPClassifier((32,), max_iter=30, random_state=0))

OTHERS = [
    Work(
        "Tree, four depths: 569 tumours",
        DecisionTreeClassifier(random_state=0),
        tumours,
        "f1",
        1,
        {"max_depth": [1, 2, 4, 8]},
    ),
    Work("Elastic net: 500 × 2,000", linear_model.ElasticNet(l1_ratio=0.9), spectra, "r2", 1),
    Work("Neighbours: digits", steps(SCALER, KNeighborsClassifier()), digits, "accuracy", 1),
    Work(
        "Codes and extra trees: 2,930 houses",
        encoded(CODES, ensemble.ExtraTreesRegressor(20, random_state=0)),
        houses,
        "r2",
        1,
    ),
    Work("Hashing and SGD: reviews", HASHED, reviews, "accuracy", 1),
    Work(
        "TF-IDF and LinearSVC, three C: reviews",
        steps(TfidfVectorizer(), LinearSVC(random_state=0)),
        reviews,
        "accuracy",
        1,
        {"model__C": [0.1, 1, 10]},
    ),
    Work("MLP: 5,000 × 50", NETWORK, generated(5000), "roc_auc", 1),
    Work(
        "Target encoding and Huber: 28,000 wages",
        encoded(TARGETS, linear_model.HuberRegressor()),
        wages,
        "r2",
        1,
    ),
    Work(
        "Logistic, five classes: 50,000 × 30",
        linear_model.LogisticRegression(),
        five_classes,
        "neg_log_loss",
        1,
    ),
    Work(
        "Logistic: 5 million × 20, float32, text labels",
        linear_model.LogisticRegression(),
        clicks,
        "roc_auc",
        1,
    ),
]

test_other_runs = racing(*map(race, OTHERS))
