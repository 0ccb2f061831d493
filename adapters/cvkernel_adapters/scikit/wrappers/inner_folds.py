"""Make the cross-validation inside an estimator respect the run's groups and time order."""

from typing import Any

import numpy as np

from cvkernel import FoldPlan, make_folds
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


def _can_take(part: Any, *, timed: bool) -> bool:
    """Tell whether we can replace an estimator's folds, or give its splitter the groups."""
    name, settings = type(part).__name__, settings_of(part)
    if "cv_object" not in getattr(part, "_parameter_constraints", {}).get("cv", ["cv_object"]):
        return False
    if comes_from(part, "imblearn"):  # whose cv is always a number of folds
        return False
    if settings.get("store_cv_results") or settings.get("alpha_per_target"):
        return False  # ridge's options for leave-one-out
    if hasattr(part.cv, "split"):
        return not timed and "Group" in type(part.cv).__name__
    if timed and (name.startswith(_PREDICT_EVERY_ROW) or settings.get("ensemble") is False):
        return False
    if part.cv is None:  # which means five folds only where scikit-learn's rules hold
        return "cv" in getattr(part, "_parameter_constraints", ()) or comes_from(part, "cvkernel")
    return isinstance(part.cv, int | np.integer)


def inherit(model: Any, fold: TrainingFold) -> None:
    """Give the fold's groups or times to the parts of an unfitted model that split rows."""
    if fold.groups is None and fold.times is None:
        return
    for part in filter(_splits_rows, _on_all_rows(model)):
        if fold.times is not None and _can_take(part, timed=True):
            part.cv = fold.time_folds(part.cv or 5)
        elif fold.groups is not None and _can_take(part, timed=False):
            part.cv = _group_folds(part.cv, fold)


def _group_folds(cv: Any, fold: TrainingFold) -> FoldPlan:
    assert fold.groups is not None
    if hasattr(cv, "split"):
        return FoldPlan.from_pairs(cv.split(fold.y, fold.y, fold.groups), len(fold.y))
    count = min(cv or 5, len(set(fold.groups.tolist())))
    strata = None if fold.classes is None else fold.y
    return make_folds(len(fold.y), count, stratify=strata, groups=fold.groups, seed=fold.seed)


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
