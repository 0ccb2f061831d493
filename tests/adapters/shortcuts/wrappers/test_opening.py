"""An opened wrapper ends as scikit-learn's own `fit` leaves it."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import loguniform
from sklearn import ensemble, model_selection, multiclass, multioutput
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.feature_selection import RFE, RFECV, SelectFromModel, SequentialFeatureSelector
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Lasso, LinearRegression, LogisticRegression, PoissonRegressor
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

import cvkernel as cvk
from cvkernel.contract.shortcut import ShortcutWarning
from cvkernel_adapters.shortcuts.linear import glm_inputs
from cvkernel_adapters.shortcuts.linear.moments import driver
from cvkernel_adapters.shortcuts.wrappers import svm_members
from tests.adapters.leaks import sees_scored_targets
from tests.adapters.shortcuts.agreement import assert_no_leak, make, shortcuts_used
from tests.adapters.shortcuts.wrappers.fitted import assert_same_fit

NUMBERS, SIGNAL = make("plain", n_rows=120, width=5)
X = pd.DataFrame(NUMBERS, columns=list("abcde"))
TARGETS = {
    "binary": np.where(SIGNAL > 0, "yes", "no"),
    "classes": np.digitize(SIGNAL, [-0.7, 0.7]) * 3,
    "labels": np.column_stack([SIGNAL > 0, SIGNAL + NUMBERS[:, 0] > 0]).astype(int),
    "amounts": np.exp(SIGNAL / 4),
    "pairs": np.exp(np.column_stack([SIGNAL, NUMBERS[:, 0]]) / 4),
}
FOLDS = model_selection.KFold(2)
STEP, SEARCH, KERNEL = "fits in step", "inner search", "shared kernel matrix"

LOGISTIC, POISSON = LogisticRegression(random_state=0), PoissonRegressor(alpha=0.1)
SCALED, SVM = make_pipeline(StandardScaler(), LOGISTIC), SVC(random_state=0)
MEMBERS = [("scaled", SCALED), ("none", "drop"), ("near", KNeighborsClassifier())]
GRID = GridSearchCV(SCALED, {"logisticregression__C": [0.01, 1]}, cv=3, return_train_score=True)
DRAWS = RandomizedSearchCV(POISSON, {"alpha": loguniform(0.01, 9)}, n_iter=3, random_state=0)
WRAPPERS = {
    "grid": (GRID, "binary", SEARCH),
    "draws": (DRAWS, "amounts", SEARCH),
    "RFE": (RFE(LOGISTIC), "classes", STEP),
    "RFE of a pipeline": (
        RFE(SCALED, importance_getter="named_steps.logisticregression.coef_"),
        "binary",
        STEP,
    ),
    "RFECV": (RFECV(LOGISTIC, cv=3), "binary", SEARCH),
    "forward step": (
        make_pipeline(SequentialFeatureSelector(LinearRegression()), LinearRegression()),
        "amounts",
        SEARCH,
    ),
    "lasso's own threshold": (
        make_pipeline(SelectFromModel(Lasso(0.001)), LinearRegression()),
        "amounts",
        "shared moments",
    ),
    "stack": (ensemble.StackingClassifier(MEMBERS, LOGISTIC, passthrough=True), "binary", STEP),
    "stack of amounts": (ensemble.StackingRegressor([("a", POISSON)]), "amounts", STEP),
    "vote": (ensemble.VotingClassifier(MEMBERS, voting="soft"), "classes", STEP),
    "vote of a search": (ensemble.VotingRegressor([("a", DRAWS)]), "amounts", SEARCH),
    "calibrated": (CalibratedClassifierCV(make_pipeline(StandardScaler(), SVM)), "binary", KERNEL),
    "calibrated once": (CalibratedClassifierCV(SVM, ensemble=False), "classes", KERNEL),
    "one against the rest": (multiclass.OneVsRestClassifier(SCALED), "labels", STEP),
    "one against one": (multiclass.OneVsOneClassifier(SVM), "classes", KERNEL),
    "codes": (multiclass.OutputCodeClassifier(LOGISTIC, random_state=0), "classes", STEP),
    "outputs": (multioutput.MultiOutputClassifier(LOGISTIC), "labels", STEP),
    "amounts": (multioutput.MultiOutputRegressor(POISSON), "pairs", STEP),
    "chain": (multioutput.ClassifierChain(LOGISTIC, random_state=0), "labels", STEP),
    "chain of amounts": (multioutput.RegressorChain(POISSON, random_state=0), "pairs", STEP),
    "threshold": (model_selection.FixedThresholdClassifier(LOGISTIC), "binary", STEP),
    "tuned threshold": (
        model_selection.TunedThresholdClassifierCV(LOGISTIC, random_state=0),
        "binary",
        STEP,
    ),
}
each_wrapper = pytest.mark.parametrize(("model", "y", "name"), WRAPPERS.values(), ids=WRAPPERS)


@pytest.fixture(autouse=True)
def _small_data_suits(at_any_size, monkeypatch):
    monkeypatch.setattr(driver, "_LEAST_FOR_ONE_FIT", 0)
    monkeypatch.setattr(svm_members, "_LEAST_ROWS", 0)
    with threadpool_limits(1):  # or the plain fits would spin on a busy machine
        yield


def plain_fits(model, y, **params):
    for train, _ in FOLDS.split(X):
        own = {name: value[train] for name, value in params.items()}
        yield clone(model).fit(X.iloc[train], y[train], **own)


@each_wrapper
def test_the_fitted_wrapper_is_scikit_learns(model, y, name):
    result = cvk.evaluate(model, X, TARGETS[y], cv=FOLDS, n_jobs=1)
    assert name in result.shortcut
    found = cvk.cross_validate(model, X, TARGETS[y], cv=FOLDS, return_estimator=True)
    for ours, theirs in zip(found["estimator"], plain_fits(model, TARGETS[y]), strict=True):
        assert_same_fit(ours, theirs)
        assert b"cvkernel" not in pickle.dumps(ours)


def test_the_comparison_can_fail():
    stack = WRAPPERS["stack"][0]
    other = clone(stack).set_params(scaled__logisticregression__C=1.001).fit(X, TARGETS["binary"])
    other.set_params(scaled__logisticregression__C=1.0).estimators_[0][-1].C = 1.0
    with pytest.raises(AssertionError, match="coef_"):
        assert_same_fit(other, clone(stack).fit(X, TARGETS["binary"]))


@pytest.mark.parametrize("key", ["grid", "RFECV", "forward step", "stack", "calibrated"])
def test_no_wrapper_sees_the_scored_rows(key):
    model, y, name = WRAPPERS[key]
    assert not sees_scored_targets(model, NUMBERS, TARGETS[y], n_jobs=1)
    if key != "RFECV" and key != "forward step":  # another fold's model is sure to change
        moved = NUMBERS + (np.arange(len(X)) % 3 == 0)[:, None]
        assert all(name in used for used in assert_no_leak(model, {}, NUMBERS, TARGETS[y], moved))


def test_candidates_of_a_search_are_opened_unless_sharing_is_off():
    model = make_pipeline(StandardScaler(), RFE(LogisticRegression()))
    grid = {"rfe__n_features_to_select": [2, 3]}
    assert shortcuts_used(model, grid, X, TARGETS["binary"], cv=2) == {f"shared steps, {STEP}"}


@pytest.mark.parametrize("key", ["stack of amounts", "calibrated once", "outputs", "draws"])
def test_weights_reach_the_members(key):
    model, y, _ = WRAPPERS[key]
    params = {"sample_weight": 1 + np.arange(len(X)) % 4.0}
    found = cvk.cross_validate(model, X, TARGETS[y], cv=FOLDS, params=params, return_estimator=True)
    plain = plain_fits(model, TARGETS[y], **params)
    for ours, theirs in zip(found["estimator"], plain, strict=True):
        assert_same_fit(ours, theirs)


def test_weights_reach_a_pipeline_in_a_wrapper():
    model, weights = ensemble.VotingClassifier(MEMBERS[:1], voting="soft"), 1 + np.arange(120) % 4
    used = shortcuts_used(model, {}, X, TARGETS["binary"], cv=2, sample_weight=weights)
    assert used == {STEP}


@pytest.mark.parametrize("key", ["grid", "RFECV", "stack"])
def test_inner_folds_keep_the_groups(key):
    model, y, name = WRAPPERS[key]
    assert shortcuts_used(model, {}, X, TARGETS[y], cv=2, groups=np.arange(120) % 20) == {name}


@pytest.mark.parametrize(
    "wrap",
    [
        lambda members: ensemble.StackingClassifier(members, cv=2),
        lambda members: RandomizedSearchCV(members[1][1], {"max_depth": range(1, 9)}, n_iter=3),
        lambda members: RFECV(members[1][1], cv=model_selection.KFold(2, shuffle=True)),
        lambda members: make_pipeline(
            SequentialFeatureSelector(members[1][1], cv=model_selection.ShuffleSplit(2)), LOGISTIC
        ),
    ],
)
def test_the_global_generator_decides_as_in_scikit_learn(wrap):
    model = wrap([("svm", SVC()), ("forest", ensemble.RandomForestClassifier(2))])
    found = []
    for library in (cvk, model_selection):
        np.random.seed(0)
        fits = library.cross_validate(model, X, TARGETS["binary"], cv=FOLDS, return_estimator=True)
        found.append([*fits["estimator"], np.random.random()])
    assert_same_fit(*found)


def test_members_go_to_the_wrappers_own_workers():
    model = clone(WRAPPERS["calibrated"][0]).set_params(n_jobs=2)
    found = cvk.cross_validate(model, X, TARGETS["binary"], cv=FOLDS, return_estimator=True)
    assert_same_fit(found["estimator"], list(plain_fits(model, TARGETS["binary"])))


@pytest.mark.parametrize("y", ["binary", "classes"])
@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly", "sigmoid"])
def test_a_calibrated_svm_decides_by_blas(monkeypatch, kernel, y):
    model = CalibratedClassifierCV(SVC(kernel=kernel, random_state=0), cv=2)
    assert shortcuts_used(model, {}, X, TARGETS[y], 1e-6, cv=2) == {KERNEL}
    sizes, decide = [], SVC._decision_function
    monkeypatch.setattr(
        SVC, "_decision_function", lambda m, X: sizes.append(len(X)) or decide(m, X)
    )
    cvk.evaluate(model, X, TARGETS[y], cv=2, n_jobs=1)
    assert 0 < max(sizes) < 10


def test_an_svm_that_decides_otherwise_is_left_to_it(monkeypatch):
    decide = SVC._decision_function
    monkeypatch.setattr(SVC, "_decision_function", lambda model, X: decide(model, X) ** 3)
    shortcuts_used(WRAPPERS["calibrated"][0], {}, X, TARGETS["binary"], 1e-6, cv=2)


def doubled_in_place(X):
    X *= 2
    return X


@pytest.mark.parametrize(
    "step", [StandardScaler(copy=False), FunctionTransformer(doubled_in_place)]
)
def test_the_next_member_sees_what_one_writes_to_the_rows(step):
    members = [("writes", make_pipeline(step, LOGISTIC)), ("reads", LOGISTIC)]
    model, y = ensemble.VotingClassifier(members), TARGETS["binary"]
    ours, theirs = (
        library.cross_validate(model, NUMBERS + 1, y, cv=FOLDS, return_estimator=True)["estimator"]
        for library in (cvk, model_selection)
    )
    assert_same_fit(ours, theirs)


class OwnVote(ensemble.VotingClassifier):
    pass


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "model",
    [
        OwnVote(MEMBERS),
        clone(GRID).set_params(verbose=1),
        ensemble.VotingClassifier([("net", MLPClassifier(2, max_iter=2))]),
    ],
)
def test_what_gains_nothing_or_might_notice_is_left_alone(model):
    assert cvk.evaluate(model, X, TARGETS["binary"], cv=2, n_jobs=1).shortcut is None


def test_a_frozen_member_stays_as_it_is():
    model = CalibratedClassifierCV(FrozenEstimator(clone(SVM).fit(X, TARGETS["binary"])))
    found = cvk.cross_validate(model, X, TARGETS["binary"], cv=FOLDS, return_estimator=True)
    assert_same_fit(found["estimator"], list(plain_fits(model, TARGETS["binary"])))


def test_a_members_own_error_is_raised():
    with pytest.raises(ValueError, match="'C' parameter"):
        cvk.cross_val_score(
            RFE(LogisticRegression(C=-1)), X, TARGETS["binary"], error_score="raise"
        )


def test_a_shortcuts_fault_warns_and_changes_nothing(monkeypatch):
    monkeypatch.setattr(glm_inputs, "as_matrix", replace)
    with pytest.warns(ShortcutWarning, match="LogisticRegression inside a wrapper"):
        found = cvk.cross_validate(
            RFE(LOGISTIC), X, TARGETS["binary"], cv=FOLDS, return_estimator=True
        )
    assert_same_fit(found["estimator"], list(plain_fits(RFE(LOGISTIC), TARGETS["binary"])))
