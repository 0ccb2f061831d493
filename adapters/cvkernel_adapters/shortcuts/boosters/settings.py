"""The settings of LightGBM, XGBoost and CatBoost with which more rounds change no earlier tree."""

from dataclasses import replace
from typing import Any

from cvkernel_adapters.shortcuts.matching.declaration import (
    Allowed,
    Takes,
    any_value,
    count,
    number,
    one_of,
    only,
    seed,
)


def _takes(classes: str, rounds: str, free: str, **limited: Allowed) -> Takes:
    """Take a framework's two models, with rounds that vary. Any unknown setting must be unset."""
    return Takes(
        (f"{classes}Classifier", f"{classes}Regressor"),
        dict.fromkeys(rounds.split(), count),
        any_value(free) | limited,
        others=one_of(None),
        trials=[dict.fromkeys(rounds.split(), size) for size in (2, 4)],
    )


def _is_named(value: Any) -> bool:
    """Allow no objective or metric of the user's own, which may keep state."""
    names = value if isinstance(value, list | tuple) else [value]
    return all(name is None or isinstance(name, str) for name in names)


def _ignored_by_lightgbm(model: Any) -> list[str]:
    """Rows are sampled only with a frequency, and a tree's depth may limit its leaves already."""
    samples = model.subsample_freq or getattr(model, "bagging_freq", None)
    is_full = count(model.max_depth) and count(model.num_leaves)
    is_full = is_full and model.num_leaves >= 2 ** int(model.max_depth)
    is_valid = number(1e-9, 1)(model.subsample)
    return ["subsample"] * (is_valid and not samples) + ["num_leaves"] * bool(is_full)


LIGHTGBM = _takes(
    "lightgbm.LGBM",
    "n_estimators",
    "num_leaves max_depth learning_rate min_split_gain min_gain_to_split min_child_weight "
    "min_sum_hessian_in_leaf subsample bagging_fraction subsample_freq bagging_freq "
    "colsample_bytree feature_fraction colsample_bynode feature_fraction_bynode reg_alpha "
    "lambda_l1 reg_lambda lambda_l2 extra_trees path_smooth max_delta_step cat_smooth cat_l2 "
    "max_cat_threshold max_cat_to_onehot min_data_per_group scale_pos_weight is_unbalance "
    "alpha tweedie_variance_power min_child_samples min_data_in_leaf subsample_for_bin max_bin "
    "min_data_in_bin class_weight num_class n_jobs importance_type verbose verbosity "
    "force_col_wise force_row_wise deterministic monotone_constraints",
    objective=_is_named,
    metric=_is_named,
    **dict.fromkeys(("random_state", "seed"), seed),
    **only(boosting_type="gbdt"),
)
LIGHTGBM = replace(LIGHTGBM, ignores=_ignored_by_lightgbm)
XGBOOST = _takes(
    "xgboost.XGB",
    "n_estimators",
    "max_depth max_leaves grow_policy learning_rate eta gamma min_child_weight max_delta_step "
    "subsample colsample_bytree colsample_bylevel colsample_bynode reg_alpha reg_lambda alpha "
    "lambda scale_pos_weight base_score max_cat_to_onehot max_cat_threshold max_bin missing "
    "enable_categorical num_class verbosity n_jobs nthread importance_type monotone_constraints "
    "interaction_constraints use_label_encoder silent",
    objective=_is_named,
    eval_metric=_is_named,
    **dict.fromkeys(("random_state", "seed"), seed),
    booster=one_of(None, "gbtree"),
    tree_method=one_of(None, "auto", "hist", "exact"),
    device=one_of(None, "cpu"),
)
CATBOOST = _takes(
    "catboost.CatBoost",
    "iterations n_estimators num_boost_round num_trees",
    "learning_rate eta depth max_depth l2_leaf_reg reg_lambda bootstrap_type subsample rsm "
    "colsample_bylevel bagging_temperature random_strength grow_policy min_data_in_leaf "
    "max_leaves max_ctr_complexity leaf_estimation_iterations border_count one_hot_max_size "
    "cat_features class_weights auto_class_weights scale_pos_weight silent allow_writing_files "
    "thread_count",
    loss_function=_is_named,
    **dict.fromkeys(("random_state", "random_seed"), seed),
    verbose=one_of(None, 0, False),
    logging_level=one_of(None, "Silent"),
)
