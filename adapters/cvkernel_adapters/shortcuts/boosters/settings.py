"""The settings of LightGBM, XGBoost and CatBoost that the shortcuts know, by what they change."""

from dataclasses import dataclass
from typing import Any

from cvkernel_adapters.shortcuts.matching.declaration import (
    Allowed,
    Takes,
    any_value,
    count,
    one_of,
    only,
    seed,
)


@dataclass(frozen=True)
class Known:
    """A framework's exact `classes`, and its allowed settings.

    Those for `trees` change neither the bins nor any earlier tree when the `rounds` grow. Those for
    `ensembles` leave the bins alone but may rescale earlier trees. The `rest` may change the bins.
    """

    classes: tuple[str, ...]
    rounds: dict[str, Allowed]
    trees: dict[str, Allowed]
    ensembles: dict[str, Allowed]
    rest: dict[str, Allowed]

    def takes(self, vary: dict[str, Allowed]) -> Takes:
        """Take models whose rounds and these settings vary. Any unknown setting must be unset."""
        return Takes(
            self.classes,
            self.rounds | vary,
            self.trees | self.rest | only(boosting_type="gbdt"),
            others=one_of(None),
            trials=[dict.fromkeys(self.rounds, size) for size in (2, 4)],
        )


def _is_named(value: Any) -> bool:
    """Allow no objective or metric of the user's own, which may keep state."""
    names = value if isinstance(value, list | tuple) else [value]
    return all(name is None or isinstance(name, str) for name in names)


LIGHTGBM = Known(
    ("lightgbm.LGBMClassifier", "lightgbm.LGBMRegressor"),
    {"n_estimators": count},
    dict.fromkeys(("min_child_samples", "min_data_in_leaf"), count)
    | any_value(
        "num_leaves max_depth learning_rate min_split_gain min_gain_to_split min_child_weight "
        "min_sum_hessian_in_leaf subsample bagging_fraction subsample_freq bagging_freq "
        "colsample_bytree feature_fraction colsample_bynode feature_fraction_bynode reg_alpha "
        "lambda_l1 reg_lambda lambda_l2 extra_trees path_smooth max_delta_step cat_smooth cat_l2 "
        "max_cat_threshold max_cat_to_onehot min_data_per_group scale_pos_weight is_unbalance "
        "alpha tweedie_variance_power"
    ),
    {"boosting_type": one_of("gbdt", "dart")} | any_value("drop_rate skip_drop max_drop"),
    {"objective": _is_named, "metric": _is_named, "random_state": seed}
    | any_value(
        "subsample_for_bin max_bin min_data_in_bin class_weight num_class n_jobs importance_type "
        "verbose verbosity force_col_wise force_row_wise deterministic monotone_constraints"
    ),
)
XGBOOST = Known(
    ("xgboost.XGBClassifier", "xgboost.XGBRegressor"),
    {"n_estimators": count},
    any_value(
        "max_depth max_leaves grow_policy learning_rate eta gamma min_child_weight max_delta_step "
        "subsample colsample_bytree colsample_bylevel colsample_bynode reg_alpha reg_lambda "
        "scale_pos_weight base_score max_cat_to_onehot max_cat_threshold"
    ),
    {},
    {"objective": _is_named, "eval_metric": _is_named, "random_state": seed}
    | {"booster": one_of(None, "gbtree"), "tree_method": one_of(None, "auto", "hist", "exact")}
    | {"device": one_of(None, "cpu")}
    | any_value(
        "max_bin missing enable_categorical num_class verbosity n_jobs importance_type "
        "monotone_constraints interaction_constraints"
    ),
)
CATBOOST = Known(
    ("catboost.CatBoostClassifier", "catboost.CatBoostRegressor"),
    dict.fromkeys(("iterations", "n_estimators", "num_boost_round", "num_trees"), count),
    any_value(
        "learning_rate eta depth max_depth l2_leaf_reg reg_lambda bootstrap_type subsample rsm "
        "colsample_bylevel bagging_temperature random_strength grow_policy min_data_in_leaf "
        "max_leaves max_ctr_complexity leaf_estimation_iterations"
    ),
    {},
    {"loss_function": _is_named, "random_seed": seed, "random_state": seed}
    | {"verbose": one_of(None, 0, False), "logging_level": one_of(None, "Silent")}
    | any_value(
        "border_count one_hot_max_size cat_features class_weights auto_class_weights "
        "scale_pos_weight silent allow_writing_files thread_count"
    ),
)
