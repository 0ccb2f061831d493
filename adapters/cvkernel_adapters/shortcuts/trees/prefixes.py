"""Answer a grid over the number of trees from one fit, of which each shorter model is a prefix."""

import copy
from collections.abc import Iterator, Sequence
from typing import Any

from cvkernel.contract.shortcut import Answer, FoldSet
from cvkernel.data.rows import count_rows
from cvkernel_adapters.scikit.histogram import TableModel
from cvkernel_adapters.shortcuts.matching.declaration import (
    QUIET,
    Declaration,
    Member,
    Takes,
    any_value,
    count,
    one_of,
    only,
)
from cvkernel_adapters.shortcuts.matching.rest import Prepared

NAME = "tree prefixes"
_PER_TREE = (
    *("estimators_", "estimator_weights_", "estimator_errors_", "_predictors"),
    *("train_score_", "oob_improvement_", "oob_scores_"),
)
_STOPS_BY_ITSELF = 10_000
"""Past this many rows, HistGradientBoosting stops early by default."""


def _run(members: Sequence[Member], folds: FoldSet) -> Iterator[Answer]:
    """Fit the largest member and cut it down."""
    sizes = [_size(member.models[0]) for member in members]
    largest = sizes.index(max(sizes))
    for fold in folds.numbers:
        fitted = members[largest].learner.fit(folds.training(fold))
        for member, size in enumerate(sizes):
            yield Answer(member, fold, fitted if member == largest else truncated(fitted, size))


def _size_name(model: Any) -> str:
    return "max_iter" if type(model).__name__.startswith("Hist") else "n_estimators"


def _size(model: Any) -> int:
    return int(getattr(model, _size_name(model)))


def truncated(fitted: Any, size: int) -> Any:
    """Return the model that a fit of `size` trees would have given."""
    if isinstance(fitted, TableModel):
        return TableModel(truncated(fitted.model, size), fitted.columns)
    model = copy.copy(fitted)
    state = vars(model)
    state |= {key: state[key][:size] for key in _PER_TREE if key in state}
    state[_size_name(model)] = size
    if "n_estimators_" in state:
        state["n_estimators_"] = size
    if "oob_scores_" in state:
        state["oob_score_"] = state["oob_scores_"][-1]
    return model


def _is_seeded(members: Sequence[Member], folds: FoldSet) -> bool:
    return members[0].learner.is_seeded or members[0].models[0].random_state is not None


def _never_stops(members: Sequence[Member], folds: FoldSet) -> bool:
    is_off = members[0].models[0].early_stopping is False
    X = folds.fold.X if isinstance(folds, Prepared) else folds.job.X
    return _is_seeded(members, folds) and (is_off or count_rows(X) <= _STOPS_BY_ITSELF)


def _takes(families: str, size: str, allowed: str, **limited: Any) -> tuple[Takes]:
    kinds = [f"sklearn.{f}{kind}" for f in families.split() for kind in ("Classifier", "Regressor")]
    limited |= QUIET | only(warm_start=False)
    trials = [{size: 2}, {size: 4}]
    return (Takes(kinds, {size: count}, any_value(allowed) | limited, trials=trials),)


_TREE = (
    "criterion max_depth min_samples_split min_samples_leaf min_weight_fraction_leaf max_features "
    "max_leaf_nodes min_impurity_decrease ccp_alpha monotonic_cst class_weight random_state "
)
_FORESTS = _takes(
    "RandomForest ExtraTrees",
    "n_estimators",
    _TREE + "bootstrap max_samples n_jobs",
    **only(oob_score=False),
)
_BOOSTED = _takes(
    "GradientBoosting",
    "n_estimators",
    _TREE + "loss learning_rate subsample alpha validation_fraction tol",
    **only(init=None, n_iter_no_change=None),
)
_BINNED = _takes(
    "HistGradientBoosting",
    "max_iter",
    _TREE + "loss quantile learning_rate l2_regularization max_bins categorical_features "
    "interaction_cst scoring validation_fraction n_iter_no_change tol",
    early_stopping=one_of("auto", False),
)

DECLARATIONS = (
    Declaration(NAME, _FORESTS, _run, suits=_is_seeded, least=2, calls_own_fit=True),
    Declaration(NAME, _BOOSTED, _run, suits=_is_seeded, least=2, calls_own_fit=True),
    Declaration(NAME, _BINNED, _run, suits=_never_stops, least=2, calls_own_fit=True),
)
