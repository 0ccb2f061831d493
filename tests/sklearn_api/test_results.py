"""The drop-ins give scikit-learn's results, apart from the listed differences."""

import inspect
import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import scipy.stats
import sklearn
import sklearn.model_selection
from sklearn import metrics, model_selection
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.cluster import KMeans
from sklearn.compose import TransformedTargetRegressor
from sklearn.datasets import (
    load_diabetes,
    load_iris,
    make_classification,
    make_multilabel_classification,
)
from sklearn.decomposition import PCA
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.exceptions import FitFailedWarning
from sklearn.linear_model import (
    LinearRegression,
    LogisticRegression,
    Ridge,
    RidgeClassifier,
    SGDClassifier,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KernelDensity, KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import cvkernel as cvk
from cvkernel.metrics.names import BUILT_IN
from tests.rivals import needs_reference

pytestmark = pytest.mark.filterwarnings("ignore")
IRIS = load_iris(return_X_y=True)
DIABETES = load_diabetes(return_X_y=True)
BINARY = make_classification(200, 6, weights=[0.7], random_state=0)
MULTILABEL = make_multilabel_classification(120, 6, n_classes=3, random_state=0)
WEIGHTS = np.random.default_rng(0).random(200)
TREE = DecisionTreeClassifier(max_depth=3, random_state=0)


def assert_alike(ours, theirs):
    assert type(ours) is type(theirs)
    if isinstance(theirs, dict):
        assert list(ours) == list(theirs)
        for key in theirs:
            if not key.endswith("time") and key not in ("estimator", "params"):
                assert_alike(ours[key], theirs[key])
    elif isinstance(theirs, list | tuple):
        for left, right in zip(ours, theirs, strict=True):
            assert_alike(left, right)
    else:
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        if theirs.dtype.kind == "f":
            np.testing.assert_allclose(ours, theirs, rtol=1e-8, atol=1e-10)
        else:
            assert ours.tolist() == theirs.tolist()


def both(name, *args, **options):
    ours, theirs = (getattr(side, name)(*args, **options) for side in (cvk, model_selection))
    assert_alike(ours, theirs)
    return ours


@pytest.mark.parametrize(
    "name",
    [
        "cross_validate",
        "cross_val_score",
        "cross_val_predict",
        "GridSearchCV",
        "RandomizedSearchCV",
    ],
)
def test_same_arguments(name):
    ours, theirs = (
        inspect.signature(getattr(side, name)).parameters for side in (cvk, model_selection)
    )
    assert [(p.name, p.kind, repr(p.default)) for p in ours.values()] == [
        (p.name, p.kind, repr(p.default)) for p in theirs.values()
    ]


@pytest.mark.parametrize(
    ("model", "data"),
    [
        (LogisticRegression(), BINARY),
        (GaussianNB(), IRIS),
        (SVC(), BINARY),
        (Ridge(), DIABETES),
        (KNeighborsClassifier(), MULTILABEL),
    ],
    ids=["binary", "multiclass", "decision", "regression", "multilabel"],
)
def test_every_scorer_name(model, data):
    """Where scikit-learn has a score it is ours. We also score some cases where it gives NaN."""
    known = []
    for name in metrics.get_scorer_names():
        theirs = model_selection.cross_val_score(model, *data, scoring=name, cv=2)
        if np.isfinite(theirs).all():
            ours = cvk.cross_val_score(model, *data, scoring=name, cv=2, error_score="raise")
            np.testing.assert_allclose(ours, theirs, 1e-9, 1e-12, err_msg=name)
            known.append(name)
    assert len(BUILT_IN.keys() & known) >= 10


def several(model, X, y):
    return {"right": (model.predict(X) == y).mean(), "share": len(y) / 150}


CASES = {
    "defaults": (TREE, *IRIS, {}),
    "everything returned": (
        TREE,
        *BINARY,
        {"return_train_score": True, "return_indices": True, "scoring": ["f1", "roc_auc"]},
    ),
    "named scorers": (
        TREE,
        *BINARY,
        {"scoring": {"a": "recall", "b": metrics.make_scorer(metrics.fbeta_score, beta=2)}},
    ),
    "scorer of the model": (TREE, *IRIS, {"scoring": lambda model, X, y: 1 / model.get_n_leaves()}),
    "scorer that gives a dict": (TREE, *IRIS, {"scoring": several, "return_train_score": True}),
    "weights reach the fit only": (TREE, *BINARY, {"params": {"sample_weight": WEIGHTS}}),
    "pipeline parameters": (
        make_pipeline(StandardScaler(), TREE),
        *BINARY,
        {"params": {"decisiontreeclassifier__sample_weight": WEIGHTS}},
    ),
    "precomputed kernel": (
        SVC(kernel="precomputed"),
        IRIS[0] @ IRIS[0].T,
        IRIS[1],
        {"return_train_score": True},
    ),
    "sparse": (TREE, scipy.sparse.coo_array(IRIS[0]), IRIS[1], {}),
    "lists": (TREE, IRIS[0].tolist(), IRIS[1].tolist(), {}),
    "no y": (KernelDensity(), IRIS[0], None, {}),
    "no y, in a pipeline": (make_pipeline(PCA(2), KMeans(3, random_state=0)), IRIS[0], None, {}),
    "clusters against labels": (
        KMeans(3, random_state=0),
        *IRIS,
        {"scoring": "adjusted_rand_score"},
    ),
    "rows by position": (TREE, pd.DataFrame(IRIS[0]), pd.Series(IRIS[1], np.arange(150)[::-1]), {}),
    "target transform": (
        TransformedTargetRegressor(Ridge(), func=np.log, inverse_func=np.exp),
        *DIABETES,
        {},
    ),
    "own early stopping": (
        HistGradientBoostingClassifier(max_iter=15, early_stopping=True, random_state=0),
        *BINARY,
        {"cv": 2},
    ),
    "one row a fold": (
        Ridge(),
        DIABETES[0][:30],
        DIABETES[1][:30],
        {"cv": model_selection.LeaveOneOut(), "scoring": ["r2", "explained_variance"]},
    ),
    "group splitter": (
        TREE,
        *BINARY,
        {"cv": model_selection.GroupKFold(3), "groups": np.arange(200) % 7},
    ),
    "random splits": (TREE, *BINARY, {"cv": model_selection.ShuffleSplit(3, random_state=0)}),
    "overlapping rows": (TREE, *BINARY, {"cv": [(np.arange(200), np.arange(50))]}),
    "scorer that uses the index": (
        Ridge(),
        DIABETES[0],
        pd.Series(DIABETES[1]),
        {"scoring": metrics.make_scorer(lambda y, p: (y - p).abs().mul(y.index).mean())},
    ),
    "two jobs": (TREE, *BINARY, {"n_jobs": 2}),
    "some fits fail": (
        LogisticRegression(),
        IRIS[0][:100],
        IRIS[1][:100],
        {"cv": [(np.arange(40), [60]), (np.arange(80), [90])], "error_score": -1},
    ),
    "two outputs of classes": (
        TREE,
        IRIS[0],
        np.column_stack([IRIS[1], IRIS[1] % 2]),
        {"scoring": lambda m, X, y: (m.predict(X) == y).mean()},
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_cross_validate(case):
    model, X, y, options = CASES[case]
    both("cross_validate", model, X, y, **options)


def test_an_unset_seed_stays_unset():
    scores = []
    for side in (cvk, model_selection):
        np.random.seed(5)
        scores.append(side.cross_val_score(SGDClassifier(), *IRIS))
    assert_alike(*scores)


def test_fitted_estimators_come_back():
    found = cvk.cross_validate(
        make_pipeline(StandardScaler(), Ridge()),
        *DIABETES,
        return_estimator=True,
        return_indices=True,
    )
    for model, test, score in zip(
        found["estimator"], found["indices"]["test"], found["test_score"], strict=True
    ):
        assert model.score(DIABETES[0][test], DIABETES[1][test]) == pytest.approx(score)


def test_failures():
    folds = [(np.arange(40), [60]), (np.arange(80), [90])]
    with pytest.warns(FitFailedWarning, match="1 fits failed"):
        assert np.isnan(cvk.cross_val_score(LogisticRegression(), *IRIS, cv=folds)).tolist() == [
            True,
            False,
        ]
    with pytest.raises(ValueError, match="only one class"):
        cvk.cross_val_score(LogisticRegression(), *IRIS, cv=folds, error_score="raise")
    with pytest.raises(ValueError, match="All the 5 fits failed"):
        cvk.cross_val_score(Ridge(alpha=-1), *DIABETES)


@pytest.mark.parametrize(
    ("model", "data", "method"),
    [
        (TREE, (IRIS[0], np.array(["a", "b", "c"])[IRIS[1]]), "predict"),
        (GaussianNB(), IRIS, "predict_log_proba"),
        (RidgeClassifier(), BINARY, "decision_function"),
        (RandomForestClassifier(3, random_state=0), MULTILABEL, "predict_proba"),
        (LinearRegression(), (DIABETES[0], DIABETES[1][:, None]), "predict"),
        (KMeans(3, random_state=0), (IRIS[0],), "predict"),
    ],
)
def test_cross_val_predict(model, data, method):
    both(
        "cross_val_predict",
        model,
        *data,
        method=method,
        cv=cvk.KFold(4, shuffle=True, random_state=0),
    )


@pytest.mark.parametrize("method", ["predict_proba", "predict_log_proba"])
def test_cross_val_predict_when_a_fold_lacks_a_class(method):
    both("cross_val_predict", GaussianNB(), *IRIS, method=method, cv=cvk.KFold(3))


def test_cross_val_predict_needs_a_partition():
    with pytest.raises(ValueError, match="partitions"):
        cvk.cross_val_predict(TREE, *IRIS, cv=cvk.TimeSeriesSplit())


def test_metadata_routing():
    with sklearn.config_context(enable_metadata_routing=True):
        model = clone(TREE).set_fit_request(sample_weight=True)
        scorer = metrics.get_scorer("accuracy").set_score_request(sample_weight="other")
        params = {"sample_weight": WEIGHTS, "other": WEIGHTS**2, "groups": np.arange(200) % 7}
        both("cross_validate", model, *BINARY, cv=cvk.GroupKFold(3), scoring=scorer, params=params)
        both(
            "cross_validate",
            model,
            *BINARY,
            cv=cvk.GroupKFold(3),
            scoring={"a": scorer},
            params=params,
        )
        grids = [
            side.GridSearchCV(model, {"max_depth": [1, 3]}, cv=cvk.GroupKFold(3), scoring=scorer)
            for side in (cvk, model_selection)
        ]
        assert_alike(*(grid.fit(*BINARY, **params).cv_results_ for grid in grids))


def test_groups_are_kept_whole_with_a_number_of_folds():
    groups = np.arange(200) % 7
    indices = cvk.cross_validate(TREE, *BINARY, groups=groups, return_indices=True)["indices"]
    for train, test in zip(indices["train"], indices["test"], strict=True):
        assert set(groups[train]).isdisjoint(groups[test])


def test_columns_follow_the_classes_when_a_fold_lacks_one():
    X, y, folds = [[0], [1], [2]] * 2, [0, 1, 2, 1, 2, 3], [([0, 1, 2], [3, 4, 5])]
    assert cvk.cross_val_score(TREE, X, y, cv=folds, scoring="neg_log_loss")[0] < -30


def test_catboost_and_adapters():
    from catboost import CatBoostClassifier

    from tests.engine.adapters import MeanAdapter

    X = pd.DataFrame({"kind": np.where(BINARY[0][:, 0] > 0, "a", None), "size": BINARY[0][:, 1]})
    model, plan = (
        CatBoostClassifier(10, cat_features=[0], thread_count=1, random_seed=0),
        cvk.make_folds(200, 3),
    )
    expected = cvk.evaluate(model, X, BINARY[1], cv=plan)
    np.testing.assert_allclose(
        cvk.cross_val_score(model, X, BINARY[1], cv=plan), expected.scores["accuracy"]
    )
    proba = cvk.cross_val_predict(model, X, BINARY[1], cv=plan, method="predict_proba")
    np.testing.assert_allclose(proba, expected.oof_proba)
    grid = cvk.GridSearchCV(model, {"depth": [1, 2]}, cv=plan).fit(X, BINARY[1])
    assert grid.predict_proba(X).shape == (200, 2)
    assert 0 < grid.score(X, BINARY[1]) <= 1
    assert cvk.cross_val_predict(MeanAdapter(), [[0]] * 4, [1, 3, 5, 9], cv=2).tolist() == [
        7,
        7,
        2,
        2,
    ]
    grid = cvk.GridSearchCV(MeanAdapter(), {"shift": [5, 0]}).fit(*DIABETES)
    assert grid.predict(DIABETES[0][:1]) == pytest.approx(
        DIABETES[1].mean() + grid.best_params_["shift"]
    )


SEARCHES = {
    "neighbours": (KNeighborsClassifier(), {"n_neighbors": [1, 3, 5, 7]}, IRIS, {"cv": 10}),
    "several grids": (
        SVC(),
        [{"kernel": ["linear"], "C": [1, 10]}, {"gamma": [0.1, "scale"]}],
        IRIS,
        {"return_train_score": True},
    ),
    "several metrics": (
        TREE,
        {"max_depth": [1, 2, None]},
        BINARY,
        {"scoring": ["f1", "roc_auc"], "refit": "roc_auc"},
    ),
    "own choice": (TREE, {"max_depth": [1, 2]}, BINARY, {"refit": lambda results: 0}),
    "a candidate fails": (Ridge(), {"alpha": [-1, 0.1, 1]}, DIABETES, {}),
    "steps as parameters": (
        make_pipeline(PCA(), GaussianNB()),
        {"pca": [PCA(1), PCA(2), "passthrough"], "gaussiannb__var_smoothing": [1e-9, 1]},
        IRIS,
        {},
    ),
    "forest": (
        RandomForestClassifier(random_state=0),
        {"n_estimators": [2, 5, 3]},
        BINARY,
        {"n_jobs": 2},
    ),
}


@pytest.mark.parametrize("case", SEARCHES)
def test_grid_search(case):
    model, grid, (X, y), options = SEARCHES[case]
    ours, theirs = (
        side.GridSearchCV(model, grid, **options).fit(X, y) for side in (cvk, model_selection)
    )
    assert_alike(
        *({k: v for k, v in s.cv_results_.items() if k != "param_pca"} for s in (ours, theirs))
    )
    assert {n for n in vars(theirs) if n.endswith("_") and n[0] != "_"} <= set(vars(ours))
    assert (ours.best_params_, ours.best_index_, ours.n_splits_) == (
        theirs.best_params_,
        theirs.best_index_,
        theirs.n_splits_,
    )
    assert repr(ours.best_estimator_) == repr(theirs.best_estimator_)
    assert_alike(ours.predict(X), theirs.predict(X))
    assert ours.score(X, y) == pytest.approx(theirs.score(X, y))


@needs_reference
def test_randomized_search_with_weights():
    space = {"C": scipy.stats.loguniform(0.01, 10)}
    searches = [
        side.RandomizedSearchCV(LogisticRegression(), space, n_iter=4, random_state=1)
        for side in (cvk, model_selection)
    ]
    assert_alike(*(search.fit(*BINARY, sample_weight=WEIGHTS).cv_results_ for search in searches))


def test_a_search_is_an_estimator():
    ours, theirs = (
        side.GridSearchCV(Ridge(), {"alpha": [0.01, 1]}) for side in (cvk, model_selection)
    )
    assert_alike(*(model_selection.cross_val_score(search, *DIABETES) for search in (ours, theirs)))
    fitted = pickle.loads(pickle.dumps(clone(ours).fit(*DIABETES)))
    assert_alike(fitted.predict(DIABETES[0]), theirs.fit(*DIABETES).predict(DIABETES[0]))


def test_several_metrics_need_a_refit_choice():
    with pytest.raises(ValueError, match="refit must be one of"):
        cvk.GridSearchCV(TREE, {"max_depth": [1]}, scoring=["f1", "recall"]).fit(*BINARY)


class Odd(ClassifierMixin, BaseEstimator):
    """Calls some rows a class that y lacks, and gives scores that don't sum to one."""

    def fit(self, X, y):
        self.classes_ = np.unique(y)
        return self

    def predict(self, X):
        return np.digitize(X[:, 0], [0, 1.5])

    def predict_proba(self, X):
        return np.abs(X[:, :2])


@pytest.mark.parametrize("scoring", [None, "f1_macro", ["roc_auc", "accuracy"]])
def test_whatever_scikit_learn_can_score(scoring):
    ours, theirs = (
        library.cross_validate(Odd(), *BINARY, scoring=scoring, return_train_score=True)
        for library in (cvk, sklearn.model_selection)
    )
    for name in (name for name in theirs if not name.endswith("_time")):
        np.testing.assert_allclose(ours[name], theirs[name])
        assert np.isfinite(theirs[name]).all()


@pytest.mark.parametrize("loss", ["MultiRMSE", "RMSEWithUncertainty"])
def test_no_scoring_means_the_models_own_score(loss):
    from catboost import CatBoostRegressor

    X = BINARY[0]
    y = X[:, :2] * [100, 1] if loss == "MultiRMSE" else X[:, 0]
    model = CatBoostRegressor(5, loss_function=loss, verbose=0, allow_writing_files=False)
    np.testing.assert_allclose(
        *(library.cross_val_score(model, X, y, cv=2) for library in (cvk, sklearn.model_selection))
    )


def test_cross_val_predict_sorts_the_columns_of_a_model_that_does_not():
    from catboost import CatBoostClassifier

    model = CatBoostClassifier(3, verbose=0, allow_writing_files=False)
    X, y = BINARY[0], np.array(["10", "2"])[BINARY[1]]
    ours, theirs = (
        library.cross_val_predict(model, X, y, cv=2, method="predict_proba")
        for library in (cvk, sklearn.model_selection)
    )
    assert (ours.argmax(axis=1) == BINARY[1]).mean() > 0.6
    np.testing.assert_allclose(ours, theirs, atol=1e-6)
