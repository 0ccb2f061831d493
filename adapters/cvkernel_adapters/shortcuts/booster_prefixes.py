"""Tree prefixes for LightGBM, XGBoost and CatBoost."""

import copy
import sys
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from operator import attrgetter
from typing import Any

from cvkernel.contract.shortcut import FoldSet
from cvkernel_adapters.shortcuts.declaration import (
    Allowed,
    Declaration,
    Member,
    Takes,
    anything,
    count,
    one_of,
)
from cvkernel_adapters.shortcuts.prefixes import NAME, answer_prefixes

_SHORT_RUN = 200
"""Below this many rounds, CatBoost picks cheaper defaults."""
_CATBOOST_ROUNDS = ("iterations", "n_estimators", "num_boost_round", "num_trees")


def _cut_lightgbm(fitted: Any, size: int) -> Any:
    model = copy.copy(fitted.model)
    model.n_estimators = size
    text = model.booster_.model_to_string(num_iteration=size)
    model._Booster = sys.modules["lightgbm"].Booster(model_str=text)
    return replace(fitted, model=model)


def _cut_xgboost(fitted: Any, size: int) -> Any:
    model = copy.copy(fitted.model)
    model.n_estimators = size
    model._Booster = model.get_booster()[:size]
    return replace(fitted, model=model)


def _cut_catboost(fitted: Any, size: int) -> Any:
    model = fitted.model.copy()
    model.shrink(min(size, model.tree_count_))
    return replace(fitted, model=model)


def _catboost_rounds(model: Any) -> int:
    params = model.get_params()
    return int(next((params[name] for name in _CATBOOST_ROUNDS if name in params), 1000))


def _catboost_is_pinned(members: Sequence[Member], folds: FoldSet) -> bool:
    """A prefix is exact only if no default moves with the number of rounds."""
    params = members[0].models[0].get_params().keys()
    is_short = {_catboost_rounds(member.models[0]) < _SHORT_RUN for member in members}
    return bool({"learning_rate", "eta"} & params) and (
        len(is_short) == 1 or {"max_ctr_complexity", "leaf_estimation_iterations"} <= params
    )


def _any(names: str) -> dict[str, Allowed]:
    return dict.fromkeys(names.split(), anything)


def _is_named(objective: Any) -> bool:
    return objective is None or isinstance(objective, str)


_LIGHTGBM = Takes(
    ("lightgbm.LGBMClassifier", "lightgbm.LGBMRegressor"),
    {"n_estimators": count},
    {"objective": _is_named}
    | _any(
        "num_leaves max_depth learning_rate subsample_for_bin class_weight min_split_gain "
        "min_child_weight min_child_samples subsample subsample_freq colsample_bytree reg_alpha "
        "reg_lambda random_state n_jobs importance_type verbose verbosity max_bin extra_trees "
        "force_col_wise force_row_wise deterministic scale_pos_weight is_unbalance alpha "
        "monotone_constraints"
    ),
)
_XGBOOST = Takes(
    ("xgboost.XGBClassifier", "xgboost.XGBRegressor"),
    {"n_estimators": count},
    {"objective": _is_named, "booster": one_of(None, "gbtree")}
    | _any(
        "max_depth max_leaves max_bin grow_policy learning_rate verbosity tree_method n_jobs gamma "
        "min_child_weight max_delta_step subsample colsample_bytree colsample_bylevel "
        "colsample_bynode reg_alpha reg_lambda scale_pos_weight base_score random_state missing "
        "monotone_constraints interaction_constraints importance_type enable_categorical"
    ),
)
_CATBOOST = Takes(
    ("catboost.CatBoostClassifier", "catboost.CatBoostRegressor"),
    dict.fromkeys(_CATBOOST_ROUNDS, count),
    {"loss_function": _is_named}
    | _any(
        "learning_rate eta depth max_depth l2_leaf_reg border_count random_seed random_state "
        "verbose silent logging_level allow_writing_files thread_count cat_features class_weights "
        "auto_class_weights bootstrap_type subsample rsm random_strength one_hot_max_size "
        "max_ctr_complexity leaf_estimation_iterations"
    ),
)
_from_estimators = partial(answer_prefixes, attrgetter("n_estimators"))

DECLARATIONS = (
    Declaration(NAME, (_LIGHTGBM,), partial(_from_estimators, _cut_lightgbm, None), least=2),
    Declaration(NAME, (_XGBOOST,), partial(_from_estimators, _cut_xgboost, None), least=2),
    Declaration(
        NAME,
        (_CATBOOST,),
        partial(answer_prefixes, _catboost_rounds, _cut_catboost, None),
        suits=_catboost_is_pinned,
        least=2,
    ),
)
