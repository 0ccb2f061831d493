"""`refit` gives the model that a plain fit on all rows does, and changes nothing else."""

import gc
import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostRegressor
from lightgbm import LGBMRegressor
from sklearn.base import clone
from sklearn.datasets import make_classification, make_regression
from sklearn.decomposition import PCA
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.linear_model import (
    Lasso,
    LinearRegression,
    LogisticRegression,
    PoissonRegressor,
    Ridge,
)
from sklearn.model_selection import cross_val_predict
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR
from xgboost import XGBRegressor

import cvkernel as cvk

ALL, TARGETS = make_regression(260, 4, n_informative=4, noise=40, random_state=0)
X, Y, NEW = ALL[:200], TARGETS[:200], ALL[200:]
PLAN = cvk.make_folds(200, 5)
MEMBERS = {"ridge": Ridge(300), "neighbours": KNeighborsRegressor(3)}


def members(**keywords):
    return {name: cvk.evaluate(m, X, Y, cv=PLAN, **keywords) for name, m in MEMBERS.items()}


def plain(model):
    return clone(model).fit(X, Y).predict(NEW)


@pytest.mark.parametrize("cv", [PLAN, cvk.make_folds(200, 3, repeats=2), cvk.TimeSeriesSplit(3)])
@pytest.mark.parametrize(
    "model",
    [
        make_pipeline(StandardScaler(), Ridge()),
        RandomForestRegressor(5, random_state=0),
        KNeighborsRegressor(),
    ],
)
def test_one_model_on_all_rows(model, cv):
    result = cvk.evaluate(model, X, Y, cv=cv, X_test=NEW, final="average")
    before, refitted = result.predict(NEW), result.refit()
    for found in (refitted.predict(NEW), refitted.test_pred, refitted.final_model.predict(NEW)):
        np.testing.assert_allclose(found, plain(model))
    assert not np.allclose(before, plain(model))
    np.testing.assert_array_equal(result.predict(NEW), before)
    pd.testing.assert_frame_equal(refitted.scores, result.scores)
    assert refitted.info["options"]["final"] == "refit"
    assert "a refit on all rows" in str(refitted.summary())


@pytest.mark.parametrize(
    "model",
    [
        Ridge(),
        PoissonRegressor(),
        make_pipeline(StandardScaler(), PCA(2), Lasso()),
        RandomForestRegressor(3, random_state=0),
        KNeighborsRegressor(),
        SVR(),
        LGBMRegressor(n_estimators=3, verbose=-1),
    ],
)
def test_a_sliding_window_holds(model):
    times, y = np.random.default_rng(0).permutation(200), np.abs(Y)
    plan, recent = cvk.make_time_folds(times, 3, horizon=20, gap=5, window=60), times >= 140
    expected = clone(model).fit(X[recent], y[recent]).predict(NEW)
    for result in (
        cvk.evaluate(model, X, y, cv=plan),
        cvk.evaluate(model, X, y, cv=plan, final="last").refit(),
        cvk.search(model, [{}, {}], X, y, cv=plan).best,
    ):
        np.testing.assert_allclose(result.predict(NEW), expected, 1e-5)
        assert "the latest window's 60 rows" in str(result.summary())


def test_a_window_is_not_for_scikit_learns_names():
    cv = cvk.TimeSeriesSplit(3, max_train_size=40)
    result = cvk.evaluate(Ridge(), X, Y, cv=cv)
    np.testing.assert_allclose(result.final_model.coef_, Ridge().fit(X[160:], Y[160:]).coef_)
    grid = cvk.GridSearchCV(Ridge(), {"alpha": [1.0]}, cv=cv).fit(X, Y)
    np.testing.assert_allclose(grid.predict(NEW), plain(Ridge()))


def test_it_is_one_fit_and_only_once():
    sizes = []

    def fit(fold):
        sizes.append(len(fold.y))
        return Ridge().fit(fold.X, fold.y).predict

    result = cvk.evaluate(fit, X, Y, n_jobs=1)
    other = cvk.evaluate(Ridge(9), X, Y)
    refitted = result.refit(n_jobs=1).refit()
    cvk.blend({"a": refitted, "b": other}, method="mean").refit()
    assert sizes == [160] * 5 + [200]


def test_weights_extra_rows_and_parameters_per_row_reach_the_fit():
    weights, start = np.linspace(1, 3, 200), X[:, 0] * 50
    result = cvk.evaluate(Ridge(), X, Y, sample_weight=weights, extra_rows=(NEW, TARGETS[200:]))
    expected = Ridge().fit(ALL, TARGETS, sample_weight=np.r_[weights, np.ones(60)])
    np.testing.assert_allclose(result.refit().final_model.coef_, expected.coef_)

    def fit(fold):
        return Ridge().fit(fold.X, fold.y - fold.params["start"]).predict

    refitted = cvk.evaluate(fit, X, Y, fit_params={"start": start}).refit()
    np.testing.assert_allclose(refitted.predict(NEW), Ridge().fit(X, Y - start).predict(NEW))


def test_a_precomputed_kernel_on_an_executor():
    result = cvk.evaluate(SVR(kernel="precomputed"), X @ X.T, Y)
    with ThreadPoolExecutor(1) as pool:
        found = result.refit(executor=pool).predict(NEW @ X.T)
    np.testing.assert_allclose(found, SVR(kernel="precomputed").fit(X @ X.T, Y).predict(NEW @ X.T))


FAST = {"learning_rate": 0.4, "random_state": 0}
BOOSTERS = {
    "LightGBM": (
        LGBMRegressor(n_estimators=300, early_stopping_rounds=3, verbose=-1, **FAST),
        lambda rounds: LGBMRegressor(n_estimators=rounds, verbose=-1, **FAST),
    ),
    "XGBoost": (
        XGBRegressor(n_estimators=300, early_stopping_rounds=3, max_depth=2, **FAST),
        lambda rounds: XGBRegressor(n_estimators=rounds, max_depth=2, **FAST),
    ),
    "CatBoost": (
        CatBoostRegressor(300, early_stopping_rounds=3, depth=2, verbose=0, **FAST),
        lambda rounds: CatBoostRegressor(
            rounds, depth=2, verbose=0, allow_writing_files=False, **FAST
        ),
    ),
    "histogram": (
        HistGradientBoostingRegressor(early_stopping=True, n_iter_no_change=3, **FAST),
        lambda rounds: HistGradientBoostingRegressor(max_iter=rounds, **FAST),
    ),
}


@pytest.mark.parametrize("name", BOOSTERS)
@pytest.mark.parametrize(("cv", "rule"), [(5, "auto"), (3, "auto"), (3, "scored_fold")])
def test_a_booster_keeps_the_median_rounds(name, cv, rule):
    model, with_rounds = BOOSTERS[name]
    model = make_pipeline(StandardScaler(), model) if cv == 5 else model
    result = cvk.evaluate(model, X, Y, cv=cv, early_stopping=rule)
    expected = with_rounds(int(np.median(result.best_iterations)))
    expected = make_pipeline(StandardScaler(), expected) if cv == 5 else expected
    np.testing.assert_allclose(result.refit().predict(NEW), expected.fit(X, Y).predict(NEW), 1e-5)


def test_rounds_survive_a_checkpoint_and_follow_the_last_time_fold(tmp_path):
    model, with_rounds = BOOSTERS["XGBoost"]
    options = {"cv": cvk.TimeSeriesSplit(3), "final": "last", "checkpoint": tmp_path}
    result = [cvk.evaluate(model, X, Y, **options) for _ in range(2)][1]
    expected = plain(with_rounds(result.best_iterations[-1]))
    np.testing.assert_allclose(result.refit().predict(NEW), expected, 1e-5)


def test_a_rule_against_refitting_holds():
    rule, model = cvk.EarlyStopping(refit=False), BOOSTERS["LightGBM"][0]
    found = cvk.evaluate(model, X, Y, early_stopping=rule).refit()
    expected = cvk.evaluate(model, X, Y, early_stopping=rule, final="refit")
    np.testing.assert_allclose(found.predict(NEW), expected.predict(NEW))


def test_the_calibration_and_the_threshold_stay(tmp_path):
    rows, labels = make_classification(300, 5, weights=[0.8], flip_y=0.2, random_state=0)
    model = LogisticRegression(C=0.01)
    result = cvk.evaluate(model, rows[:200], labels[:200], X_test=rows[200:])
    tuned = result.calibrate().tune_threshold("f1")
    margins = clone(model).fit(rows[:200], labels[:200]).decision_function(rows[200:])
    refitted = tuned.refit()
    proba = refitted.predict_proba(rows[200:])[:, 1]

    def line(scores, calibrated):
        return np.polyfit(scores, np.log(calibrated / (1 - calibrated)), 1)

    mean = result.test_proba[:, 1]
    curve = line(np.log(mean / (1 - mean)), tuned.test_proba[:, 1])
    np.testing.assert_allclose(line(margins, proba), curve, 1e-3)
    refitted.save(tmp_path / "run")
    loaded = cvk.load(tmp_path / "run", trust=True).refit()
    for found in (refitted.test_pred, refitted.export().predict(rows[200:])):
        np.testing.assert_array_equal(found, proba >= tuned.threshold)
    np.testing.assert_array_equal(loaded.predict(rows[200:]), proba >= tuned.threshold)


def test_a_blend_keeps_its_weights():
    blend = cvk.blend(members(X_test=NEW), weights=[1, 3])
    expected = sum(blend.weights[name] * plain(model) for name, model in MEMBERS.items())
    np.testing.assert_allclose(blend.refit().predict(NEW), expected)
    np.testing.assert_allclose(blend.refit().test_pred, expected)


def test_a_stack_keeps_its_second_level():
    stacked = cvk.stack(members(X_test=NEW), LinearRegression())
    held_out = [cross_val_predict(model, X, Y, cv=PLAN) for model in MEMBERS.values()]
    top = LinearRegression().fit(np.column_stack(held_out), Y)
    expected = top.predict(np.column_stack([*map(plain, MEMBERS.values())]))
    np.testing.assert_allclose(stacked.refit().export().predict(NEW), expected)
    np.testing.assert_allclose(stacked.refit().test_pred, expected)
    assert ["all rows" in str(each.summary()) for each in (stacked, stacked.refit())] == [0, 1]
    outer = cvk.blend({"stack": stacked, "ridge": members()["ridge"]}, method="mean").refit()
    np.testing.assert_allclose(outer.predict(NEW), (expected + plain(MEMBERS["ridge"])) / 2)


def test_a_search_its_blend_and_a_nested_one():
    grid = {"alpha": [1.0, 10.0, 1000.0, 2000.0]}
    found = cvk.search(Ridge(), grid, X, Y, final="average")
    np.testing.assert_allclose(found.best.refit().predict(NEW), plain(Ridge(**found.best_params)))
    both = (plain(Ridge(1.0)) + plain(Ridge(10.0))) / 2
    np.testing.assert_allclose(found.blend().refit().predict(NEW), both)
    nested = cvk.evaluate(cvk.TunedModel(Ridge(), grid), X, Y).refit()
    np.testing.assert_allclose(nested.predict(NEW), plain(Ridge(**nested.final_model.best_params)))


def test_results_without_their_data_say_so(tmp_path):
    result = members()["ridge"]
    result.save(tmp_path / "run")
    loaded = cvk.load(tmp_path / "run", trust=True)
    for lacking, cause in (
        (loaded, "was loaded"),
        (pickle.loads(pickle.dumps(result)), "unpickled"),
        (cvk.blend({"a": result, "b": loaded}, method="mean"), "a member was loaded"),
        (cvk.evaluate(Ridge(), X, Y, keep_models=False), "keep_models=False"),
        (cvk.from_predictions(Y, Y, PLAN), "predictions alone"),
        (cvk.assess(result, NEW, TARGETS[200:]), "the one that was assessed"),
    ):
        with pytest.raises(ValueError, match=cause):
            lacking.refit()


@pytest.mark.parametrize("name", ["X", "y", "X_test", "fit_weight"])
def test_what_was_changed_in_place_is_refused(name):
    given = {"X": X, "y": pd.Series(Y), "X_test": NEW, "fit_weight": np.linspace(1, 2, 200)}
    given = {key: value.copy() for key, value in given.items()}
    result = cvk.evaluate(Ridge(), **given)
    given[name][7] = 99
    with pytest.raises(ValueError, match="has been changed"):
        result.refit()


def test_a_later_change_to_the_model_is_not_fitted():
    result = cvk.evaluate(model := Ridge(), X, Y)
    model.alpha = 500
    np.testing.assert_allclose(result.refit().predict(NEW), plain(Ridge()))
    result = cvk.evaluate(pipeline := make_pipeline(StandardScaler(), Ridge()), X, Y)
    expected, pipeline[-1].alpha = plain(pipeline), 500
    np.testing.assert_allclose(result.refit().predict(NEW), expected)


def test_an_export_and_a_nested_blend_let_go_of_the_rows():
    rows = X.copy()
    seen, export = weakref.ref(rows), cvk.evaluate(Ridge(), rows, Y).refit().export()
    del rows
    gc.collect()
    assert seen() is None and export.predict(NEW).shape == (60,)
    nested = cvk.evaluate(cvk.TunedModel(Ridge(), {"alpha": [1, 2, 3]}, blend=True), X, Y, cv=2)
    assert nested.models[0].record.predictor.recipes() == [None, None]


def test_a_failure_names_the_refit():
    def fit(fold):
        assert len(fold.y) < 200, "too many"
        return Ridge().fit(fold.X, fold.y).predict

    with pytest.raises(cvk.FitError, match=r"the refit on all rows.*too many"):
        cvk.evaluate(fit, X, Y).refit()


def test_each_seed_is_refitted_for_its_own_rounds():
    forests = [RandomForestRegressor(3, random_state=seed) for seed in (4, 5, 6)]
    result = cvk.evaluate(forests[0], X, Y, n_seeds=3, X_test=NEW)
    expected = np.mean([*map(plain, forests)], axis=0)
    for found in (result.refit().export().predict(NEW), result.refit().test_pred):
        np.testing.assert_allclose(found, expected)
    model, with_rounds = (clone(BOOSTERS["XGBoost"][0]), BOOSTERS["XGBoost"][1])
    result = cvk.evaluate(model.set_params(subsample=0.5), X, Y, n_seeds=2)
    median = result.models[np.argsort(result.best_iterations, kind="stable")[2]]
    seeds = [
        with_rounds(each.n_estimators).set_params(subsample=0.5, random_state=seed)
        for seed, each in enumerate(median)
    ]
    np.testing.assert_allclose(result.refit().predict(NEW), np.mean([*map(plain, seeds)], 0), 1e-4)
