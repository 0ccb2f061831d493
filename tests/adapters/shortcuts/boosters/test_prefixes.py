"""A booster that is cut to fewer rounds is the model that those rounds would have given."""

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostClassifier, CatBoostRegressor
from hypothesis import given, settings
from lightgbm import LGBMClassifier, LGBMRegressor
from xgboost import XGBClassifier, XGBRegressor

from tests.adapters.shortcuts.agreement import (
    all_fits,
    assert_no_leak,
    data_sets,
    make,
    shortcuts_used,
)

X, AMOUNTS = make("plain", n_rows=150)
TABLE = pd.DataFrame(X).add_prefix("x").assign(kind=np.digitize(X[:, 0], [-1, 0, 1]).astype(str))
GRADES = np.array(["low", "mid", "high"])[np.digitize(AMOUNTS, [-1, 1])]
REGRESSORS = [
    (
        LGBMRegressor(subsample=0.7, subsample_freq=1, colsample_bytree=0.6, min_child_samples=3),
        "n_estimators",
    ),
    (XGBRegressor(subsample=0.7, colsample_bynode=0.6), "n_estimators"),
    (CatBoostRegressor(learning_rate=0.2, depth=3), "iterations"),
]


def assert_same_models(model, grid, X, y, **options):
    """Compare all that a fold model shows of itself, and return the shortcuts that ran."""
    shared, plain = (all_fits(model, grid, X, y, flag, **options) for flag in (True, False))
    for ours, theirs in zip(shared, plain, strict=True):
        assert ours.history == {k: pytest.approx(v, 1e-14) for k, v in theirs.history.items()}
        if theirs.valid is not None:
            np.testing.assert_equal(ours.valid.arrays, theirs.valid.arrays)
        left, right = (fit.model.native for fit in (ours, theirs))
        left, right = (side[-1] if hasattr(side, "steps") else side for side in (left, right))
        left, right = (getattr(side, "model", side) for side in (left, right))
        assert vars(left).keys() == vars(right).keys()
        np.testing.assert_equal(left.get_params(), right.get_params())
        np.testing.assert_allclose(left.feature_importances_, right.feature_importances_, 1e-6)
        if hasattr(left, "booster_"):
            assert left.booster_.params == right.booster_.params
            assert left.booster_.dump_model() == right.booster_.dump_model()
        elif hasattr(left, "get_booster"):
            assert left.get_booster().get_dump() == right.get_booster().get_dump()
        else:
            assert left.get_all_params() == right.get_all_params()
            assert left.get_best_score()["learn"] == pytest.approx(right.get_best_score()["learn"])
    return {fit.shortcut for fit in shared}


@pytest.mark.parametrize(("model", "name"), REGRESSORS, ids=lambda value: type(value).__name__)
@settings(max_examples=max(settings().max_examples // 12, 1))
@given(data_sets)
def test_any_data_gives_the_plain_paths_predictions(model, name, data):
    assert shortcuts_used(model, {name: [2, 7, 4]}, *data, cv=2) == {"tree prefixes"}


@pytest.mark.parametrize(
    ("model", "name", "y"),
    [
        *((model, name, AMOUNTS) for model, name in REGRESSORS),
        (LGBMClassifier(class_weight="balanced", importance_type="gain"), "n_estimators", GRADES),
        (XGBClassifier(), "n_estimators", GRADES),
        (CatBoostClassifier(eta=0.3, depth=2), "n_estimators", GRADES),
        (CatBoostClassifier(eta=0.3, depth=2), "num_trees", GRADES == "low"),
    ],
)
def test_a_cut_model_is_the_shorter_model(model, name, y):
    options = {"cv": 2, "final": "refit", "sample_weight": np.abs(X[:, 1])}
    assert assert_same_models(model, {name: [9, 3]}, TABLE, y, **options) == {"tree prefixes"}


@pytest.mark.parametrize(("model", "name"), REGRESSORS, ids=lambda value: type(value).__name__)
def test_no_leak(model, name):
    assert assert_no_leak(model, {name: [2, 5]}, X, AMOUNTS) == {"tree prefixes"}


def test_catboost_changes_its_defaults_from_200_rounds():
    model = CatBoostRegressor(learning_rate=0.1, depth=2, loss_function="Poisson")
    grid, folds = {"iterations": [5, 199, 200, 210]}, [(np.arange(99), np.arange(99, 150))]
    used = assert_same_models(model, grid, TABLE, abs(AMOUNTS), cv=folds)
    assert used == {"tree prefixes"}


def test_lightgbm_rounds_that_add_no_tree():
    table = np.column_stack([X[:, 0], X[:, 1:] / 1e9])
    model = LGBMRegressor(colsample_bytree=0.25, min_split_gain=60, learning_rate=0.01)
    assert_same_models(model, {"n_estimators": [3, 6, 30]}, table, 5 * X[:, 0], cv=2)
    [longest, _] = all_fits(model, {"n_estimators": [30]}, table, 5 * X[:, 0], False, cv=2)
    assert 3 < longest.model.native.n_estimators_ < 30


class Subclass(LGBMRegressor):
    pass


@pytest.mark.parametrize(
    ("model", "name"),
    [
        (LGBMRegressor(boosting_type="dart"), "n_estimators"),
        (LGBMRegressor(num_iterations=3), "n_estimators"),
        (Subclass(), "n_estimators"),
        (XGBRegressor(booster="dart", rate_drop=0.3), "n_estimators"),
        (CatBoostRegressor(depth=2), "iterations"),
        (CatBoostRegressor(depth=2, learning_rate=0.5, eval_fraction=0.2), "iterations"),
        (CatBoostRegressor(depth=2, learning_rate=0.2, diffusion_temperature=100), "iterations"),
    ],
)
def test_inexact_prefixes_are_not_used(model, name):
    assert shortcuts_used(model, {name: [2, 9]}, X, AMOUNTS, cv=2) == {None}


def test_catboost_trees_that_cannot_be_cut_get_their_own_fits():
    model = CatBoostRegressor(2, learning_rate=0.3, depth=2, grow_policy="Depthwise")
    used = shortcuts_used(model, {"iterations": [2, 4]}, *make("plain"), cv=2)
    assert used == {"tree prefixes", None}
