"""Cross-validation calls as people write them, each on a real table that takes seconds.

The models and settings of `SAMPLED` are those of 24 calls that were drawn at random from public
code. `SIMILAR` has ten more in the same spirit, which we wrote after the tuning.
"""

from dataclasses import dataclass

import numpy as np
from imblearn import combine, over_sampling, pipeline
from scipy.stats import loguniform, randint
from sklearn import ensemble, linear_model, metrics, preprocessing, svm, tree
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_extraction import text
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.model_selection import KFold, RepeatedStratifiedKFold, StratifiedKFold, TimeSeriesSplit
from sklearn.multioutput import MultiOutputClassifier
from sklearn.naive_bayes import MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline, make_union
from xgboost import XGBClassifier, XGBRegressor

from bench import sampled_tables as tables


@dataclass(frozen=True, eq=False)
class Call:
    """`function` is a name that both libraries have, and `data()` returns `X` and `y`."""

    name: str
    function: str
    model: object
    data: object
    keywords: dict


def score(name, model, data, **keywords):
    return Call(name, "cross_val_score", model, data, keywords)


def chances(name, model, data, cv):
    return Call(name, "cross_val_predict", model, data, {"cv": cv, "method": "predict_proba"})


def grid(name, model, data, values, **keywords):
    return Call(name, "GridSearchCV", model, data, keywords | {"param_grid": values})


def draws(name, model, data, values, **keywords):
    return Call(name, "RandomizedSearchCV", model, data, keywords | {"param_distributions": values})


def of(step, **values):
    return {f"{step}__{name}": each for name, each in values.items()}


def then(step, model):
    return Pipeline([("first", step), ("model", model)])


def by_kind(numbers, words):
    return make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")),
        (words, make_column_selector(dtype_exclude="number")),
    )


def odds(table):
    share = table.raw()[1].mean()
    return (1 - share) / share


def review_weights():
    texts, y = tables.reviews()
    limits = {"max_features": 10_000, "min_df": 5, "max_df": 0.7, "ngram_range": (1, 2)}
    return text.TfidfVectorizer(sublinear_tf=True, **limits).fit_transform(texts), y.to_numpy()


def recall_at(y, chance, cutoff):
    return metrics.recall_score(y, chance >= cutoff, zero_division=0)


class FirstPerson(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        return self

    def transform(self, X):
        return np.c_[[each.lower().startswith(("i ", "we ", "my ")) for each in X]] * 1.0


Forest, Logistic = ensemble.RandomForestClassifier, linear_model.LogisticRegression
SEED, SHUFFLED = {"random_state": 42}, {"shuffle": True, "random_state": 42}
FIVE, SCALER = StratifiedKFold(5, **SHUFFLED), preprocessing.StandardScaler()
ONE_HOT = preprocessing.OneHotEncoder(handle_unknown="ignore")
IMPUTED = by_kind(
    make_pipeline(SimpleImputer(), SCALER),
    make_pipeline(SimpleImputer(strategy="most_frequent"), ONE_HOT),
)
SMALL_NODES = {"min_samples_split": 5, "min_samples_leaf": 2, **SEED}
SLOW_BOOSTING = {"learning_rate": 0.05, "subsample": 0.8}
ALL_CORES = {"n_jobs": -1, **SEED}
WORDS = make_pipeline(text.CountVectorizer(tokenizer=str.split), text.TfidfTransformer())

_TREES = [
    score(
        "Forest after SMOTE and Tomek links",
        pipeline.make_pipeline(
            combine.SMOTETomek(**SEED),
            Forest(
                300,
                max_depth=12,
                min_samples_split=11,
                min_samples_leaf=5,
                max_features=None,
                **SEED,
            ),
        ),
        tables.JOBS(1000).scaled,
        cv=FIVE,
        scoring="f1_weighted",
    ),
    score(
        "Forest after SMOTE",
        pipeline.make_pipeline(over_sampling.SMOTE(**SEED), Forest(**ALL_CORES)),
        tables.CHURN(2000).numbers,
        cv=FIVE,
        scoring="f1_weighted",
    ),
    grid(
        "Forest grid, five folds",
        Forest(**SEED),
        tables.JUICE.numbers,
        {"n_estimators": [50, 100], "max_depth": [5, None], "min_samples_split": [2, 10]},
        scoring="accuracy",
    ),
    grid(
        "Forest grid, three folds",
        Forest(**SEED),
        tables.CREDIT(800).numbers,
        {"n_estimators": [50, 100], "max_depth": [3, 5, 8], "min_samples_split": [2, 5]},
        cv=3,
    ),
    draws(
        "Forest, scaled, random search",
        then(SCALER, Forest(n_jobs=1, **SEED)),
        tables.TUMOURS.numbers,
        of("model", max_depth=[3, 4, 5, 6, 8, None], min_samples_leaf=[1, 2, 3, 5, 8])
        | of("model", n_estimators=[60, 80, 100, 120, 160], max_features=["sqrt", "log2", None]),
        cv=3,
        scoring="roc_auc",
        **SEED,
    ),
    grid(
        "Tree, grid of size limits",
        tree.DecisionTreeClassifier(random_state=123),
        tables.JUICE.numbers,
        {
            "min_weight_fraction_leaf": [0.1, 0.2, 0.3, 0.4, 0.5],
            "max_depth": range(1, 12, 2),
            "max_leaf_nodes": [None, 20, 40, 60, 80],
        },
        cv=10,
    ),
    draws(
        "Tree, unseeded, random search",
        tree.DecisionTreeClassifier(),
        tables.CARAVAN.scaled,
        {"max_depth": [None, 10, 20], "min_samples_split": [2, 5]},
        cv=3,
        scoring="f1_macro",
    ),
    grid(
        "AdaBoost for each label, unseeded, text grid",
        then(
            make_union(WORDS, FirstPerson()), MultiOutputClassifier(ensemble.AdaBoostClassifier())
        ),
        tables.tagged_reviews,
        of("first__pipeline__tfidftransformer", use_idf=[True, False])
        | of(
            "first__pipeline__countvectorizer",
            ngram_range=[(1, 1), (1, 2)],
            max_df=[0.75, 1.0],
            max_features=[None, 5000],
        ),
    ),
    Call(
        "AdaBoost over time, four metrics",
        "cross_validate",
        ensemble.AdaBoostRegressor(n_estimators=100, learning_rate=1, **SEED),
        tables.RIDERS.numbers,
        {
            "cv": TimeSeriesSplit(7, test_size=32, gap=15),
            "scoring": [
                "r2",
                *(f"neg_{e}_error" for e in ("mean_squared", "root_mean_squared", "mean_absolute")),
            ],
        },
    ),
    score(
        "Vote of a forest and two boosters",
        ensemble.VotingClassifier(
            [
                (
                    "forest",
                    Forest(500, max_depth=15, class_weight="balanced", n_jobs=-1, **SMALL_NODES),
                ),
                (
                    "boosting",
                    ensemble.GradientBoostingClassifier(
                        n_estimators=300, max_depth=7, **SLOW_BOOSTING, **SMALL_NODES
                    ),
                ),
                (
                    "xgboost",
                    XGBClassifier(
                        n_estimators=400,
                        max_depth=8,
                        min_child_weight=3,
                        gamma=0.1,
                        colsample_bytree=0.8,
                        eval_metric="logloss",
                        **SLOW_BOOSTING,
                        **ALL_CORES,
                    ),
                ),
            ],
            voting="soft",
            n_jobs=-1,
        ),
        tables.CREDIT(500).scaled,
        cv=FIVE,
        scoring="roc_auc",
    ),
]
_LINEAR = [
    chances("Logistic on dummies", Logistic(max_iter=2000), tables.CRASHES.dummies, FIVE),
    chances(
        "Logistic, scaled, wide",
        then(SCALER, Logistic()),
        tables.GRANTS(2000).numbers,
        KFold(5, **SHUFFLED),
    ),
    score(
        "Logistic, wide",
        Logistic(max_iter=1000),
        tables.GRANTS(3000).scaled,
        cv=StratifiedKFold(4, **SHUFFLED),
        scoring="accuracy",
    ),
    score(
        "Logistic, imputed and encoded, five classes",
        then(IMPUTED, Logistic(max_iter=1000, **SEED)),
        tables.DIAMONDS(20_000).raw,
        cv=KFold(5, **SHUFFLED),
        scoring="accuracy",
    ),
    score(
        "Logistic by Newton-CG, 32 classes",
        Logistic(C=np.inf, solver="newton-cg"),
        tables.LEAVES.scaled,
    ),
    chances("Naive Bayes on TF-IDF", MultinomialNB(alpha=0.1), review_weights, 5),
]
_SVMS = [
    score(
        "LinearSVC, unseeded, after TF-IDF",
        then(
            text.TfidfVectorizer(max_features=15_000, ngram_range=(1, 2)),
            svm.LinearSVC(C=0.07, tol=1e-3),
        ),
        tables.reviews,
        cv=3,
        scoring="f1",
    ),
    grid(
        "NuSVR grid",
        svm.NuSVR(gamma=1e-4),
        tables.CONCRETE.numbers,
        {"nu": np.arange(0.2, 0.9, 0.1), "C": np.arange(10, 30, 5)},
        cv=3,
    ),
    grid(
        "SVC, grid of kernels",
        then(SCALER, svm.SVC(**SEED)),
        tables.DIGITS.numbers,
        of("model", C=[0.1, 1, 10], kernel=["linear", "rbf"]),
        scoring="accuracy",
    ),
]
_XGBOOST = [
    grid(
        "XGBoost, encoded, grid of six settings",
        then(
            by_kind(SCALER, ONE_HOT),
            XGBClassifier(scale_pos_weight=odds(tables.CHURN(500)), **SEED),
        ),
        tables.CHURN(500).raw,
        of("model", n_estimators=[50, 100], max_depth=[2, 4], learning_rate=[0.01, 0.1])
        | of(
            "model",
            **{
                name: [0.4, 0.6] for name in ("colsample_bytree", "colsample_bylevel", "reg_lambda")
            },
        ),
    ),
    grid(
        "XGBoost, grid of five settings",
        XGBClassifier(**SEED),
        tables.SPAM.numbers,
        {"n_estimators": [50, 200], "learning_rate": [0.01, 0.3], "max_depth": [3, 7]}
        | {"subsample": [0.6, 1.0], "colsample_bytree": [0.6, 1.0]},
        cv=3,
        scoring="accuracy",
    ),
    draws(
        "XGBoost, random search of nine settings",
        XGBClassifier(random_state=8),
        tables.CREDIT(1300).numbers,
        {
            "n_estimators": [100, 250],
            "learning_rate": [1e-4, 1e-3, 0.01, 0.1],
            "max_depth": range(3, 10),
            "min_child_weight": range(1, 11),
            "scale_pos_weight": range(1, 11),
            "subsample": np.arange(1, 11) / 10,
            "colsample_bytree": np.arange(3, 11) / 10,
            "gamma": [0, 0.1, 0.2, 0.3, 0.4, 0.5, *range(1, 6)],
            "eval_metric": ["aucpr", "map"],
        },
        cv=10,
        scoring=metrics.make_scorer(metrics.f1_score),
        return_train_score=True,
        **SEED,
    ),
    score(
        "XGBoost regressor",
        XGBRegressor(
            n_estimators=300,
            learning_rate=0.055,
            max_depth=7,
            min_child_weight=5,
            subsample=0.8,
            colsample_bytree=0.8,
            reg_alpha=1e-4,
            reg_lambda=1e-4,
            **ALL_CORES,
        ),
        tables.CONCRETE.numbers,
        cv=KFold(10, **SHUFFLED),
        scoring="neg_mean_absolute_error",
    ),
    score(
        "XGBoost, the user's own scorer",
        XGBClassifier(
            n_estimators=550,
            learning_rate=0.105,
            max_depth=6,
            min_child_weight=5,
            subsample=0.75,
            colsample_bytree=0.75,
            gamma=2.5,
            reg_alpha=2.5,
            reg_lambda=2.5,
            scale_pos_weight=odds(tables.LOANS),
            eval_metric="logloss",
            **ALL_CORES,
        ),
        tables.LOANS.numbers,
        cv=3,
        scoring=metrics.make_scorer(recall_at, response_method="predict_proba", cutoff=0.5),
    ),
]
SAMPLED = _TREES + _LINEAR + _SVMS + _XGBOOST

SIMILAR = [
    score(
        "Balanced forest, imputed and encoded",
        then(IMPUTED, Forest(200, class_weight="balanced", **ALL_CORES)),
        tables.CREDIT.raw,
        cv=FIVE,
        scoring="roc_auc",
    ),
    draws(
        "Regression forest, random search",
        ensemble.RandomForestRegressor(**SEED),
        tables.CONCRETE.numbers,
        {
            "n_estimators": randint(30, 120),
            "max_depth": [5, 10, None],
            "min_samples_leaf": randint(1, 5),
        },
        n_iter=5,
        cv=3,
        scoring="neg_root_mean_squared_error",
        **SEED,
    ),
    grid(
        "Tree, both criteria",
        tree.DecisionTreeClassifier(**SEED),
        tables.UNIONS.dummies,
        {"criterion": ["gini", "entropy"], "max_depth": range(2, 12), "min_samples_leaf": [1, 10]},
        scoring="f1",
    ),
    grid(
        "Gradient boosting grid",
        ensemble.GradientBoostingRegressor(**SEED),
        tables.HOTELS(3000).numbers,
        {"n_estimators": [50, 100], "learning_rate": [0.05, 0.1], "max_depth": [3, 5]},
        cv=3,
    ),
    grid(
        "Logistic by liblinear, L1 and L2",
        then(SCALER, Logistic(solver="liblinear", **SEED)),
        tables.CELLS.numbers,
        of("model", C=[0.01, 0.1, 1, 10], l1_ratio=[0, 1]),
        scoring="roc_auc",
    ),
    score(
        "Logistic after a filter, repeated folds",
        make_pipeline(
            preprocessing.MinMaxScaler(),
            SelectKBest(k=20),
            Logistic(class_weight="balanced", max_iter=1000),
        ),
        tables.CARAVAN.numbers,
        cv=RepeatedStratifiedKFold(n_splits=10, n_repeats=3, **SEED),
        scoring="roc_auc",
    ),
    draws(
        "SVC with probabilities, random search",
        then(SCALER, svm.SVC(probability=True, **SEED)),
        tables.CELLS(1000).numbers,
        of("model", C=loguniform(0.1, 100), gamma=loguniform(1e-3, 0.1)),
        cv=3,
        scoring="roc_auc",
        **SEED,
    ),
    grid(
        "Neighbours after PCA",
        Pipeline([("scale", SCALER), ("pca", PCA(20, **SEED)), ("model", KNeighborsClassifier())]),
        tables.DIGITS.numbers,
        of("model", n_neighbors=range(1, 16, 2), weights=["uniform", "distance"]),
    ),
    grid(
        "Lasso, encoded",
        then(IMPUTED, linear_model.Lasso(max_iter=5000)),
        tables.AMES.raw,
        of("model", alpha=[100, 300, 1000]),
        scoring="neg_mean_absolute_error",
    ),
    grid(
        "XGBoost regressor grid",
        XGBRegressor(**SEED),
        tables.HOTELS.numbers,
        {"n_estimators": [100, 200], "max_depth": [3, 6], "learning_rate": [0.05, 0.1]},
        cv=3,
    ),
]
