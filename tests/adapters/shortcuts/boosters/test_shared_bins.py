"""Candidates that share a fold's bins get exactly the models of their own fits."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from catboost import CatBoostClassifier, CatBoostRegressor
from hypothesis import given, settings
from lightgbm import Dataset, LGBMClassifier, LGBMRegressor
from sklearn import model_selection
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBClassifier, XGBRegressor

import cvkernel as cvk
from cvkernel.contract.fold import StopRows
from cvkernel.contract.plugins import adapt
from cvkernel_adapters.shortcuts.boosters.datasets import bin_fold, fit_binned
from tests.adapters.shortcuts.agreement import assert_no_leak, data_sets, shortcuts_used
from tests.adapters.shortcuts.boosters.test_prefixes import (
    AMOUNTS,
    GRADES,
    TABLE,
    X,
    assert_same_models,
)

QUIET = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}
GRIDS = {
    "lightgbm": (
        (LGBMRegressor, LGBMClassifier),
        {"n_estimators": 5, "colsample_bytree": 0.6, "verbose": -1, "n_jobs": 1},
        {"num_leaves": [3, 7], "min_child_samples": [2, 12]},
    ),
    "xgboost": (
        (XGBRegressor, XGBClassifier),
        {"n_estimators": 4, "max_bin": 16, "n_jobs": 1},
        {"max_depth": [1, 4], "subsample": [0.6, 1.0]},
    ),
    "catboost": (
        (CatBoostRegressor, CatBoostClassifier),
        {"iterations": 4, "border_count": 16, **QUIET},
        {"depth": [1, 3], "l2_leaf_reg": [1, 9]},
    ),
}
frameworks = pytest.mark.parametrize("name", GRIDS)
RARE = np.column_stack([X, *(np.arange(150) % step == 0 for step in (7, 11, 29))])
RARE_AMOUNTS = AMOUNTS + RARE[:, 4:] @ [5, 9, 20]


def model_and_grid(name, classifies=False, **more):
    kinds, fixed, grid = GRIDS[name]
    return kinds[classifies](**fixed | more), grid


@frameworks
@settings(max_examples=max(settings().max_examples // 16, 1))
@given(data_sets)
def test_any_data_gives_the_plain_paths_predictions(name, data):
    assert shortcuts_used(*model_and_grid(name), *data, cv=2) == {"binned data"}


@frameworks
@pytest.mark.parametrize(
    ("data", "y", "options"),
    [
        (TABLE, GRADES, {"sample_weight": np.abs(X[:, 1]), "final": "refit"}),
        (TABLE, GRADES == "low", {"cv": cvk.make_time_folds(np.arange(150), 2)}),
        (np.where(X > 1, np.nan, X).astype(np.float32), AMOUNTS, {}),
        (RARE, RARE_AMOUNTS, {}),
        (scipy.sparse.csr_matrix(RARE), RARE_AMOUNTS, {}),
    ],
    ids=["weighted labels", "time", "float32", "rare columns", "sparse"],
)
def test_the_models_are_those_of_plain_fits(name, data, y, options):
    model, grid = model_and_grid(name, y.dtype.kind != "f")
    assert assert_same_models(model, grid, data, y, **{"cv": 2} | options) == {"binned data"}


@pytest.mark.parametrize(
    ("name", "more"),
    [
        ("lightgbm", {"class_weight": {"low": 5}}),
        ("lightgbm", {"boosting_type": "dart", "subsample_for_bin": 40, "min_data_in_leaf": 4}),
        ("xgboost", {"tree_method": "exact"}),
        ("catboost", {"class_weights": {"mid": 1, "low": 5, "high": 2}}),
        ("catboost", {"auto_class_weights": "Balanced", "grow_policy": "Depthwise"}),
    ],
)
def test_settings_that_the_candidates_have_in_common(name, more):
    model, grid = model_and_grid(name, True, **more)
    assert assert_same_models(model, grid, RARE, GRADES, cv=2) == {"binned data"}


def test_lightgbm_bins_once_unless_a_leaf_size_drops_a_column(monkeypatch):
    made, construct = set(), Dataset.construct
    monkeypatch.setattr(Dataset, "construct", lambda data: made.add(data) or construct(data))
    for data, per_fold in ((X, 1), (RARE, 2)):
        made.clear()
        cvk.search(*model_and_grid("lightgbm"), data, AMOUNTS, cv=2, n_jobs=1)
        assert len(made) == 2 * per_fold


@frameworks
def test_it_composes_with_prefixes_and_steps(name):
    model, grid = model_and_grid(name, learning_rate=0.3)
    grid = {
        **dict([*grid.items()][:1]),
        "iterations" if name == "catboost" else "n_estimators": [2, 5],
    }
    assert assert_same_models(model, grid, TABLE, AMOUNTS, cv=2) == {"binned data, tree prefixes"}
    pipeline = make_pipeline(StandardScaler(), model)
    grid = {f"{pipeline.steps[-1][0]}__{key}": values for key, values in grid.items()}
    [used] = assert_same_models(pipeline, grid, X, AMOUNTS, cv=2)
    assert used.endswith(", binned data, tree prefixes")


@frameworks
def test_no_leak(name):
    other = np.where(np.arange(150)[:, None] % 3 == 0, X * 9, X)
    assert assert_no_leak(*model_and_grid(name), X, AMOUNTS, other) == {"binned data"}


def test_spare_cores_go_to_several_candidates():
    model, grid = model_and_grid("lightgbm", n_jobs=None)
    folds = [(np.arange(99), np.arange(99, 150))]
    assert shortcuts_used(model, grid, RARE, RARE_AMOUNTS, cv=folds, n_jobs=2) == {"binned data"}


@frameworks
def test_scikit_learns_search(name):
    more = {"enable_categorical": True} if name == "xgboost" else {}
    model, grid = model_and_grid(name, True, **more)
    table = TABLE.astype({"kind": int if name == "catboost" else "category"})
    ours, theirs = (
        side.GridSearchCV(model, grid, cv=2, scoring="neg_log_loss").fit(table, AMOUNTS > 0)
        for side in (cvk, model_selection)
    )
    np.testing.assert_allclose(*(s.cv_results_["mean_test_score"] for s in (ours, theirs)), 1e-6)


@pytest.mark.parametrize(
    ("name", "grid"),
    [
        ("lightgbm", {"max_bin": [4, 30]}),
        ("lightgbm", {"random_state": [1, 2]}),
        ("xgboost", {"max_bin": [4, 30]}),
        ("catboost", {"border_count": [4, 30]}),
    ],
)
def test_other_bins_are_not_shared(name, grid):
    assert shortcuts_used(model_and_grid(name)[0], grid, X, AMOUNTS, cv=2) == {None}


@frameworks
def test_a_binned_fold_may_have_stop_rows(name):
    model, grid = model_and_grid(name, early_stopping_rounds=2, learning_rate=0.9)
    stop = StopRows(TABLE[99:], AMOUNTS[99:])
    fold = cvk.TrainingFold(TABLE[:99], AMOUNTS[:99], stop=stop, task="regression")
    binned = bin_fold(adapt(model).adapter, fold)
    for params in model_selection.ParameterGrid(grid):
        adapter = adapt(model).with_params(params).adapter
        ours, theirs = fit_binned(adapter, binned), adapter.fit_fold(fold)
        assert adapter.history(ours) == adapter.history(theirs) != {}
        assert adapter.best_iteration(ours) == adapter.best_iteration(theirs)
        pd.testing.assert_frame_equal(
            *(pd.DataFrame(adapter.predict_fitted(fitted, TABLE)) for fitted in (ours, theirs))
        )
