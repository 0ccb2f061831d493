"""The partner rule: one fit follows two curves, and no fold's rounds depend on its own targets."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from catboost import CatBoostClassifier, CatBoostRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import cvkernel as cvk
from cvkernel.contract.fold import StopRows
from cvkernel.contract.plugins import adapt
from cvkernel_adapters.boosters import catboost_stopping
from tests.adapters.boosters.test_boosters import X, Y, boosters, classifier, stop_by_hand

pytestmark = pytest.mark.filterwarnings("ignore:.*eval_set", "ignore:.*dart mode")
ROWS = np.arange(300)
WEIGHTS = 1 + np.sin(ROWS) ** 2
KINDS = np.where(ROWS > 280, "new", (X[:, 2] * 2).round().astype(str).astype(object) + "x")
TABLE = pd.DataFrame(X).add_prefix("x").assign(kind=KINDS, pair=np.where(ROWS > 250, "c", "ab"))
STOP = xgboost.callback.EarlyStopping(rounds=4, metric_name="auc", min_delta=0.003, save_best=True)


def case(name, patience, is_joint=True, fit_params=None, rounds=40, **settings):
    model = classifier(name, rounds, patience, **settings)
    return pytest.param(model, fit_params or {}, is_joint, id=f"{name} {patience} {[*settings]}")


@pytest.mark.parametrize(
    ("model", "fit_params", "is_joint"),
    [
        *(case(name, 3) for name in ("catboost", "lightgbm", "xgboost")),
        *(case(name, 30, rounds=9) for name in ("catboost", "lightgbm", "xgboost")),
        case("catboost", 4, eval_metric="Accuracy"),
        case("catboost", None, od_type="Iter", eval_metric="AUC", boosting_type="Ordered"),
        case("catboost", None, fit_params={"early_stopping_rounds": 2}),
        pytest.param(CatBoostClassifier(60, depth=2, od_wait=2), {}, True, id="its own rate"),
        case("catboost", None, False, od_pval=0.1, od_type="IncToDec"),
        case("catboost", 3, False, counter_calc_method="Full"),
        case("catboost", 3, False, best_model_min_trees=15),
        case("lightgbm", 4, metric=["auc", "binary_logloss"], subsample=0.6, subsample_freq=1),
        case("lightgbm", 4, metric=["auc", "l2"], first_metric_only=True),
        case(
            "lightgbm", None, fit_params={"callbacks": [lightgbm.early_stopping(3, min_delta=0.01)]}
        ),
        case("lightgbm", 3, False, {"callbacks": [lightgbm.log_evaluation(0)]}),
        case("lightgbm", 3, False, rounds=5, boosting_type="dart"),
        case("xgboost", None, callbacks=[STOP], eval_metric=["auc", "logloss"], subsample=0.6),
        case("xgboost", 2, False, callbacks=[STOP], eval_metric="auc"),
    ],
)
@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["", "weighted"])
def test_one_fit_finds_what_a_fit_per_set_would(model, fit_params, is_joint, weights):
    def rows(part):
        return TABLE[part], Y[part], None if weights is None else weights[part]

    learner = adapt(model).given(fit_params)
    fold = cvk.TrainingFold(
        *rows(slice(150)), classes=np.arange(2), task="binary", params=fit_params
    )
    assert_as_a_fit_per_set(learner, fold, rows, is_joint)


def assert_as_a_fit_per_set(learner, fold, rows, is_joint):
    found = learner.fit_each_stop(replace(fold, stop=StopRows(*rows(slice(150, 300)), (50, 100))))
    assert (found[0].model is found[1].model) == is_joint
    for ours, part in zip(found, (slice(150, 200), slice(200, 300)), strict=True):
        alone = learner.fit(replace(fold, stop=StopRows(*rows(part))))
        assert learner.best_iteration(ours) == learner.best_iteration(alone)
        assert learner.history(ours) == learner.history(alone)
    np.testing.assert_array_equal(
        *(learner.predict(learner.refit(fold, stopped), TABLE) for stopped in (ours, alone))
    )


@boosters
def test_one_fit_may_go_on_from_a_model(name):
    start = classifier(name, 3).fit(X[:150], Y[:150])
    params = {"xgb_model" if name == "xgboost" else "init_model": start}
    learner = adapt(classifier(name, 30, 3)).given(params)
    fold = cvk.TrainingFold(X[:150], Y[:150], classes=np.arange(2), task="binary", params=params)
    ours = learner.fit_each_stop(replace(fold, stop=StopRows(X[150:], Y[150:], None, (50, 100))))[0]
    alone = learner.fit(replace(fold, stop=StopRows(X[150:200], Y[150:200])))
    assert learner.best_iteration(ours) == learner.best_iteration(alone) > 3
    assert learner.history(ours) == learner.history(alone)


@pytest.mark.parametrize(
    ("model", "y", "is_joint"),
    [
        (CatBoostRegressor(40, depth=2, od_wait=9), X[:, 0] + Y, True),
        (CatBoostRegressor(40, depth=2, od_wait=9, eta=0.2, loss_function="MAE"), X[:, 0], True),
        (CatBoostRegressor(40, depth=2, od_wait=9), np.sin(ROWS**2), True),
        (classifier("catboost", 40, 9, rsm=0.5, auto_class_weights="Balanced"), Y, True),
        (classifier("catboost", 40, 9, boosting_type="Ordered", eval_metric="AUC"), Y, True),
        (classifier("catboost", 23, 30, grow_policy="Lossguide"), Y + (X[:, 0] > 0), True),
        (classifier("catboost", 40, 9, langevin=True), Y, False),
        (classifier("catboost", 40, 9, monotone_constraints={0: 1}), Y, False),
    ],
)
def test_catboost_follows_in_legs_only_where_they_give_the_same_trees(
    model, y, is_joint, monkeypatch
):
    monkeypatch.setattr(catboost_stopping, "_leg_rounds", lambda n_bytes, has_legs: 5)
    learner, classes = adapt(model), np.unique(y) if y.dtype.kind == "i" else None
    fold = cvk.TrainingFold(TABLE[:150], y[:150], WEIGHTS[:150], classes=classes)
    assert_as_a_fit_per_set(learner, fold, lambda part: (TABLE[part], y[part], None), is_joint)


@boosters
def test_the_rule_is_the_plain_loop(name):
    ids = ROWS % 5
    plan = cvk.FoldPlan.from_ids(ids)
    result = cvk.evaluate(classifier(name, 40, 3), X, Y, cv=plan, final="refit", X_test=X)
    found = []
    for fold, partner in enumerate([1, 0, 3, 2, 0]):
        outside, stop = (ids != fold) & (ids != partner), ids == partner
        rows = cvk.TrainingFold(X[outside], Y[outside], stop=StopRows(X[stop], Y[stop]))
        found.append(stop_by_hand(name, classifier(name, 40, 3), rows))
        model = classifier(name, found[-1]).fit(X[ids != fold], Y[ids != fold])
        expected = model.predict_proba(X[ids == fold])
        np.testing.assert_allclose(result.oof_proba[ids == fold], expected, 1e-6)
    assert result.best_iterations == found
    last = classifier(name, int(np.median(found))).fit(X, Y)
    np.testing.assert_allclose(result.test_proba, last.predict_proba(X), 1e-6)


@pytest.mark.parametrize(
    ("name", "way"),
    [
        *((name, "alone") for name in ("catboost", "lightgbm", "xgboost")),
        ("catboost", "weights"),
        ("xgboost", "pipeline"),
        *(("lightgbm", way) for way in ("groups", "repeats", "checkpoint", "executor")),
    ],
)
def test_a_folds_targets_change_only_other_folds(name, way, tmp_path):
    model, groups = classifier(name, 30, 3), ROWS // 5 if way == "groups" else None
    model = make_pipeline(StandardScaler(), model) if way == "pipeline" else model
    plan = cvk.make_folds(300, 4, groups=groups, repeats=2 if way == "repeats" else 1)
    flipped = np.where(np.isin(ROWS, plan[0][1]), 1 - Y, Y)
    with ThreadPoolExecutor(2) as pool:
        before, after = (
            cvk.evaluate(
                model,
                X,
                y,
                cv=plan,
                groups=groups,
                sample_weight=WEIGHTS if way == "weights" else None,
                checkpoint=tmp_path / label if way == "checkpoint" else None,
                executor=pool if way == "executor" else None,
            )
            for label, y in (("before", Y), ("after", flipped))
        )
    np.testing.assert_array_equal(*(run.models[0].predict_proba(X) for run in (before, after)))
    assert after.best_iterations[1] < before.best_iterations[1]
