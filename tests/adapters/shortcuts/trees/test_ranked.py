"""What the tree shortcut shares, leaves out and hands back, beside scikit-learn's own fits."""

import pickle
import runpy
import sys
import threading

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from imblearn.over_sampling import SMOTE
from imblearn.pipeline import make_pipeline
from scipy import stats
from sklearn import model_selection
from sklearn.base import clone, is_classifier
from sklearn.ensemble import (
    AdaBoostClassifier,
    AdaBoostRegressor,
    ExtraTreesRegressor,
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.exceptions import FitFailedWarning
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor, export_text

import cvkernel as cvk
from cvkernel.kernels.trees import grower, nodes
from cvkernel_adapters.shortcuts.matching import proof
from cvkernel_adapters.shortcuts.trees import forests, growing, samples
from tests.adapters.shortcuts.agreement import all_fits, assert_no_leak, make, shortcuts_used
from tests.adapters.shortcuts.trees.same_trees import RANKED, assert_same, needs_release

pytestmark = needs_release
X, AMOUNTS = make("plain", n_rows=240, width=6)
X[:, 3:] = X[:, 3:] > [0, 1, 1.5]
LABELS = (AMOUNTS > 0.5).astype(int)
MODELS = [
    RandomForestClassifier(5),
    RandomForestRegressor(5),
    ExtraTreesRegressor(5),
    DecisionTreeClassifier(class_weight="balanced"),
    GradientBoostingClassifier(n_estimators=5),
    GradientBoostingRegressor(n_estimators=5, subsample=0.8),
    AdaBoostClassifier(n_estimators=5),
    AdaBoostRegressor(n_estimators=5),
]
each_model = pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)


def targets(model):
    return LABELS if is_classifier(model) else AMOUNTS


def seeded(model):
    return clone(model).set_params(random_state=3)


@pytest.fixture
def grown(monkeypatch):
    """The kind of sums of each tree that the kernel grows on a fold, or None for a replay."""
    found, grow = [], grower.Grower.grow

    def counting(self, rows, targets, weights, states, min_weights, sums):
        found.extend([sums] * len(states) * (len(rows) not in (149, 150)))
        return grow(self, rows, targets, weights, states, min_weights, sums)

    monkeypatch.setattr(grower.Grower, "grow", counting)
    return found


@each_model
def test_a_seeded_grid_is_the_plain_paths(model):
    grid = {"n_estimators": [2, 5]} if hasattr(model, "n_estimators") else {}
    grid |= {"max_depth": [2, 9, 40]} if hasattr(model, "max_depth") else {}
    grid |= {"min_samples_split": [2, 3, 12]} if hasattr(model, "max_depth") else {}
    ours, real = (
        all_fits(seeded(model), grid, X, targets(model), flag, cv=2) for flag in (True, False)
    )
    assert {fit.shortcut for fit in ours} == {RANKED}
    for left, right in zip(ours, real, strict=True):
        for one in (left, right):
            vars(one.model.native).pop("_rng", None)  # a prefix's generator has gone further
            for tree in np.ravel(getattr(one.model.native, "estimators_", [])):
                tree.random_state = None if "Gradient" in repr(model) else tree.random_state
        assert_same(left.model.native, right.model.native, 1e-9 * ("Boost" in repr(model)))
        assert_same(*([*fit.valid.arrays.values()] for fit in (left, right)))


def test_a_limit_that_never_binds_and_a_smaller_forest_grow_no_trees(grown):
    grid = {"max_depth": [50, None], "n_estimators": [3, 8], "min_samples_split": [2, 4]}
    all_fits(RandomForestClassifier(min_samples_leaf=2), grid, X, LABELS, True, cv=2)
    assert len(grown) == 2 * 8


@each_model
@pytest.mark.parametrize("container", [np.asarray, scipy.sparse.csr_array])
def test_validation_rows_change_no_model(model, container):
    other = X.copy()
    other[::3] = np.random.default_rng(0).normal(size=(80, 6))  # no column is two-valued now
    y, ids = targets(model), np.arange(240) % 3
    for each in (model, seeded(model)):
        is_left = each is not model or "AdaBoost" in repr(model)
        is_left &= container is not np.asarray and not is_classifier(model)
        used = assert_no_leak(each, {}, container(X), y, container(other), 0)
        assert used == {None if is_left else RANKED}
    options = {"share_work": True, "cv": cvk.FoldPlan.from_ids(ids)}
    before, after = (all_fits(model, {}, container(rows), y, **options)[0] for rows in (X, other))
    assert_same(before.model.native, after.model.native)


@pytest.mark.parametrize(
    "model", [RandomForestRegressor(2), GradientBoostingRegressor(n_estimators=3, max_depth=6)]
)
def test_an_unseeded_model_is_an_equally_likely_draw(model, grown):
    y, fold = AMOUNTS.round(1), [(np.arange(120), np.arange(120, 240))]

    def draw(seed, share_work):
        [fit] = all_fits(model, {}, X, y, share_work, cv=fold, seed=seed)
        trees = np.ravel(fit.model.native.estimators_)
        return fit.model.native.score(X[120:], y[120:]), sum(t.tree_.node_count for t in trees)

    ours = np.array([draw(seed, True) for seed in range(80)])
    real = np.array([draw(seed, False) for seed in range(80, 160)])
    assert set(grown) == {nodes.ROUNDED}
    assert (stats.ks_2samp(ours, real).pvalue > 0.002).all()
    assert draw(5, True) == tuple(ours[5])


@each_model
def test_numpys_seed_decides_under_scikit_learns_names(model, grown):
    grid = {"n_estimators": [2, 4]} if hasattr(model, "n_estimators") else {"max_features": [1, 2]}
    found = []
    for library in (cvk, model_selection):
        np.random.seed(0)
        search = library.GridSearchCV(model, grid, cv=2, return_train_score=True)
        results = search.fit(X, targets(model)).cv_results_
        scores = [results[f"mean_{part}_score"] for part in ("train", "test")]
        found.append([*np.ravel(scores), *search.predict(X), np.random.random()])
    assert grown
    np.testing.assert_allclose(*found, rtol=1e-12)


def test_a_fold_that_is_left_to_the_model_draws_in_its_turn(grown):
    labels = LABELS * (np.arange(240) < 60)  # so the first fold trains on one class
    found = []
    for library in (cvk, model_selection):
        np.random.seed(0)
        found.append(library.cross_val_predict(MODELS[0], X, labels, cv=model_selection.KFold(3)))
    assert len(grown) == 2 * 5
    np.testing.assert_array_equal(*found)


def test_after_a_scaler_and_a_sampler():
    model = make_pipeline(StandardScaler(), SMOTE(random_state=0), seeded(MODELS[0]))
    [used] = shortcuts_used(model, {}, X, LABELS, tolerance=0, cv=2)
    assert RANKED in used


def test_threads_change_nothing():
    model, fold = RandomForestRegressor(9), [(np.arange(200), np.arange(200, 240))]
    one, two = (all_fits(model, {}, X, AMOUNTS, True, cv=fold, n_jobs=n)[0] for n in (1, 2))
    assert_same(one.model.native, two.model.native)
    np.testing.assert_array_equal(one.valid.values, two.valid.values)


def test_the_refit_is_an_ordinary_forest():
    import shap

    model = RandomForestClassifier(20, oob_score=True, random_state=0)
    ours, real = (
        library.GridSearchCV(model, {"max_depth": [4]}, cv=2).fit(X, LABELS).best_estimator_
        for library in (cvk, model_selection)
    )
    ours = pickle.loads(pickle.dumps(ours))
    assert export_text(ours[0]) == export_text(real[0])
    assert_same(*(shap.TreeExplainer(each).shap_values(X[:5]) for each in (ours, real)))
    assert_same(ours.estimators_samples_, real.estimators_samples_)
    for each in (ours, real):
        each.set_params(warm_start=True, n_estimators=25).fit(X, LABELS)
    assert_same(ours, real)


def test_scores_alone_need_no_tree_objects(monkeypatch):
    model = seeded(MODELS[0])
    cvk.cross_val_score(model, X, LABELS)
    monkeypatch.setattr(growing.Nursery, "structures", None)
    ours, real = (each.cross_val_score(model, X, LABELS) for each in (cvk, model_selection))
    np.testing.assert_allclose(ours, real, rtol=1e-12)


def test_a_cancelled_forest_stops_between_batches(monkeypatch, grown):
    cancelled, grow = threading.Event(), forests._grow_batch
    monkeypatch.setattr(forests, "_grow_batch", lambda *given: cancelled.set() or grow(*given))
    sample = samples.Sample(samples.read_table(X), np.arange(240), LABELS, None, cancelled)
    candidate = forests.Candidate(RandomForestClassifier(100_000, random_state=0), False)
    assert list(forests.fit_forests([candidate], sample, [], False)) == []
    assert 0 < len(grown) < 50_000


@pytest.mark.parametrize("seed", range(3))
def test_many_distinct_values_and_sorts_that_fall_back_on_a_heap(seed):
    rng = np.random.default_rng(seed)
    rising = np.arange(12_000.0)
    wide = np.column_stack([rising, np.abs(rising - 6000) // 2, rng.normal(size=12_000)])
    y = np.sin(rising / 50) + rng.normal(size=12_000)
    for each in (y, y.round()):
        model, fold = DecisionTreeRegressor(random_state=seed), [(np.arange(11_000), [11_500])]
        ours, real = (
            all_fits(model, {}, wide, each, flag, cv=fold, scoring="mse")[0]
            for flag in (True, False)
        )
        assert ours.shortcut == RANKED
        assert_same(ours.model.native, real.model.native)


@pytest.mark.parametrize(
    ("model", "table", "message"),
    [
        (RandomForestClassifier(2), X * [1e39, 1, 1, 1, 1, 1], "infinity"),
        (RandomForestClassifier(2, max_depth=0), X, "max_depth"),
        (RandomForestClassifier(2, bootstrap=False, max_samples=9), X, "max_sample"),
        (RandomForestClassifier(2, class_weight={7: 1}), X, "class_weight"),
        (RandomForestClassifier(2, n_jobs=0), X, "n_jobs"),
        (AdaBoostClassifier(), np.where(X > 2, np.nan, X), "NaN"),
    ],
)
@pytest.mark.filterwarnings("ignore:overflow")
def test_what_scikit_learn_refuses_gets_its_own_error(model, table, message):
    with pytest.raises(ValueError, match=message):
        cvk.cross_val_score(model, table, LABELS, error_score="raise")


MARKS = scipy.sparse.random(240, 300, 0.01, "csr", random_state=0)
RESAMPLED = [(np.random.default_rng(0).integers(0, 200, 200), np.arange(200, 240))]


@pytest.mark.parametrize(
    ("model", "table", "y", "cv"),
    [
        (
            AdaBoostRegressor(DecisionTreeClassifier(max_depth=3), n_estimators=3),
            X,
            50.0 * LABELS,
            2,
        ),
        (RandomForestClassifier(3), MARKS, LABELS, RESAMPLED),
        (RandomForestRegressor(3), X, AMOUNTS, RESAMPLED),
        (RandomForestClassifier(3), X, pd.Series(LABELS, dtype="Int64"), 2),
        (DecisionTreeClassifier(), X, pd.Series(LABELS, dtype="boolean"), 2),
    ],
    ids=["another kind of tree", "sparse repeats", "dense repeats", "Int64", "boolean"],
)
def test_odd_calls_give_scikit_learns_models(model, table, y, cv):
    ours, real = (
        each.cross_validate(seeded(model), table, y, cv=cv, return_estimator=True)["estimator"]
        for each in (cvk, model_selection)
    )
    assert_same(ours, real)


def test_scikit_learns_warnings_are_kept():
    halves = [(np.arange(120), np.arange(120, 240))]
    with pytest.warns(UserWarning, match="unique classes"):
        cvk.cross_val_score(MODELS[0], X, np.arange(240) % 100, cv=halves)
    with pytest.warns(UserWarning, match="Some inputs do not have OOB scores"):
        cvk.cross_val_score(RandomForestClassifier(2, oob_score=True), X, LABELS)


def test_refused_candidates_leave_the_others_their_shortcut(grown):
    grid = {"max_features": ["auto", 2], "min_samples_split": [1, 2]}
    with pytest.warns(UserWarning), pytest.warns(FitFailedWarning):
        found = cvk.GridSearchCV(seeded(MODELS[0]), grid, cv=2, refit=False).fit(X, LABELS)
    assert np.isfinite(found.cv_results_["mean_test_score"]).tolist() == [False] * 3 + [True]
    assert len(grown) == 2 * 5


def test_a_release_that_grows_other_trees_gets_ordinary_fits(monkeypatch):
    fit = DecisionTreeRegressor.fit
    monkeypatch.setattr(DecisionTreeRegressor, "fit", lambda own, X, y, w: fit(own, X, y + 1e-9, w))
    monkeypatch.setattr(growing, "_is_faithful", growing._is_faithful.__wrapped__)
    assert shortcuts_used(seeded(MODELS[0]), {}, X, LABELS, cv=2) == {None}


@pytest.mark.parametrize(
    ("module", "model"),
    [
        ("sklearn.tree._tree", MODELS[0]),
        ("sklearn.ensemble._forest", RandomForestClassifier(2, max_samples=0.5)),
        ("sklearn.ensemble._gb", MODELS[4]),
    ],
)
@pytest.mark.filterwarnings("ignore:.*found in sys.modules")
def test_a_private_module_that_is_gone_costs_only_the_shortcut(module, model, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    monkeypatch.setattr(proof, "_verdicts", {})
    for name in ("boosting", "forests", "growing", "ranked", "samples"):
        runpy.run_module(f"cvkernel_adapters.shortcuts.trees.{name}", alter_sys=True)
    assert shortcuts_used(seeded(model), {}, X, LABELS, cv=2) == {None}
