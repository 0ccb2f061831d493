"""Make the cross-validation inside an estimator keep apart what the run's own folds do."""

from dataclasses import replace
from typing import Any

import numpy as np

from cvkernel import FoldPlan
from cvkernel.contract.fold import TrainingFold
from cvkernel_adapters.scikit.settings import comes_from, components, is_scikit, settings_of, walk

_PASS_ALL_ROWS = (
    *("Pipeline", "FeatureUnion", "ColumnTransformer", "TransformedTargetRegressor"),
    *("Voting", "MultiOutput", "OneVsRest", "SelectFromModel", "FixedThreshold"),
)
"""The wrappers whose parts are fitted on the same rows as they are."""
_PREDICT_EVERY_ROW = ("Stacking", "TargetEncoder", "ClassifierChain", "RegressorChain")
"""These need each row scored once, which time folds don't do."""


def _on_all_rows(model: Any) -> list[Any]:
    return walk(
        model, lambda part: is_scikit(part) and type(part).__name__.startswith(_PASS_ALL_ROWS)
    )


def _splits_rows(part: Any) -> bool:
    cv = settings_of(part).get("cv", "none")
    if cv is None:
        return not (type(part).__name__.endswith("Chain") or comes_from(part, "mlxtend"))
    return int(cv) > 1 if isinstance(cv, int | np.integer) else not isinstance(cv, str)


def _predicts_every_row(part: Any) -> bool:
    is_listed = type(part).__name__.startswith(_PREDICT_EVERY_ROW)
    return is_listed or settings_of(part).get("ensemble") is False


def _can_take(part: Any, *, timed: bool) -> bool:
    """Tell whether we can replace an estimator's folds, or give its splitter the groups."""
    settings = settings_of(part)
    if "cv_object" not in getattr(part, "_parameter_constraints", {}).get("cv", ["cv_object"]):
        return False
    if comes_from(part, "imblearn"):  # whose cv is always a number of folds
        return False
    if settings.get("store_cv_results") or settings.get("alpha_per_target"):
        return False  # ridge's options for leave-one-out
    if hasattr(part.cv, "split"):
        return not timed and "Group" in type(part.cv).__name__
    if timed and _predicts_every_row(part):
        return False
    if part.cv is None:  # which means five folds only where scikit-learn's rules hold
        return "cv" in getattr(part, "_parameter_constraints", ()) or comes_from(part, "cvkernel")
    return isinstance(part.cv, int | np.integer)


def inherit(model: Any, fold: TrainingFold) -> None:
    """Give inner folds to the parts of an unfitted model, if shuffled ones would leak."""
    if fold.groups is None and fold.times is None and not fold.drops_rows:
        return
    for part in filter(_splits_rows, _on_all_rows(model)):
        if fold.times is not None and _can_take(part, timed=True):
            part.cv = fold.inner_folds(part.cv)
        elif (fold.groups is not None or fold.drops_rows) and _can_take(part, timed=False):
            part.cv = _untimed_folds(part, replace(fold, times=None))


def _untimed_folds(part: Any, fold: TrainingFold) -> Any:
    if not hasattr(part.cv, "split"):
        plan = fold.inner_folds(part.cv)
        if _predicts_every_row(part) and (plan.fold_ids < 0).any():
            return replace(fold, repeat=None).inner_folds(part.cv)
        return plan
    if fold.groups is None:
        return part.cv
    return FoldPlan.from_pairs(part.cv.split(fold.y, fold.y, fold.groups), len(fold.y))


def notes(model: Any, grouped: bool, timed: bool, *, has_rows: bool = True) -> list[str]:
    """Name the parts whose own folds will ignore the groups or the time order.

    That is all of them unless the model `has_rows` that can be traced to the user's.
    """
    if not (grouped or timed):
        return []
    reached = {id(part) for part in _on_all_rows(model) if has_rows}
    return [
        f"The inner folds of {type(part).__name__} ignore the {ignored}. These scores are still "
        "honest, but what it tunes may be off."
        for ignored, by_time in [("groups", False)] * grouped + [("time order", True)] * timed
        for part in filter(_splits_rows, components(model))
        if not (id(part) in reached and _can_take(part, timed=by_time))
        and not (by_time and "TimeSeries" in type(part.cv).__name__)
    ]
