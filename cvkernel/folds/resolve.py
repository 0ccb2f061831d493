"""Turn whatever was passed as `cv` into a plan that fits the data."""

import numbers
import operator
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from cvkernel.data import containers
from cvkernel.data.columns import require_length
from cvkernel.data.labels import Labels
from cvkernel.data.options import as_rng, require_count
from cvkernel.data.rows import is_reordered
from cvkernel.data.targets import Target
from cvkernel.folds.layouts import Partition
from cvkernel.folds.make import plan_folds
from cvkernel.folds.pairs import layout_of_pairs, require_fold_limit
from cvkernel.folds.plan import FoldPlan
from cvkernel.folds.splitters.base import PartitionSplitter
from cvkernel.folds.time.timeline import ROW_ORDER, Timeline
from cvkernel.kernels.labels import first_rows, look_up


def is_fold_count(cv: object) -> bool:
    """Tell whether `cv` is a number of folds."""
    return isinstance(cv, numbers.Integral)


def plan_for(
    cv: Any, X: Any, y: Any, groups: Any, target: Target, members: Labels | None, seed: int
) -> FoldPlan:
    """Make `cv` shuffled folds that suit the target, or else read the folds that `cv` gives.

    `target` and `members` encode `y` and `groups`, which a splitter gets as the user gave them.
    """
    n_rows = len(target.truth)
    if not is_fold_count(cv):
        return matching_plan(cv, n_rows, X, y, groups)
    strata = target.truth if target.task == "multilabel" else target.labels
    return plan_folds(n_rows, require_count(cv, "cv", 2), strata, members, 1, as_rng(seed))


def matching_plan(cv: Any, n_rows: int, X: Any, y: Any, groups: Any) -> FoldPlan:
    """As `given_plan`, but refuse a plan that was made for the same rows in another order."""
    if isinstance(cv, FoldPlan) and is_reordered(cv.index, containers.row_index((X, y))):
        raise ValueError(
            "The plan was made from a column with the data's index labels in a different order, "
            "and rows are matched by position. Make it from the rows as they are now, or from "
            "the column's to_numpy() if the positions are right."
        )
    return given_plan(cv, n_rows, X, y, **({} if groups is None else {"groups": groups}))


def given_plan(
    cv: Any, n_rows: int, X: Any, y: Any, *, allow_overlap: bool = False, **split_args: Any
) -> FoldPlan:
    """Read a plan, a splitter or index pairs."""
    if isinstance(cv, FoldPlan):
        require_length(cv.n_rows, "the plan", n_rows, "The data")
        return _with_row_order(cv, cv) if cv.timeline is None else cv
    if isinstance(cv, PartitionSplitter):
        return cv.plan(X, y, **split_args)
    if isinstance(cv, type):
        raise TypeError(f"cv is the class {cv.__name__}. Pass an instance: {cv.__name__}().")
    if hasattr(cv, "split") and not isinstance(cv, str | bytes):
        _refuse_many_folds(cv, X, y, split_args)
        pairs, scheme = cv.split(X, y, **split_args), type(cv).__name__
    elif isinstance(cv, Iterable) and not isinstance(cv, str | bytes):
        require_fold_limit(operator.length_hint(cv))
        pairs, scheme = cv, "given"
    else:
        raise TypeError(
            "cv must be a number of folds, a FoldPlan, a splitter or (train, valid) pairs, "
            f"not {cv!r:.40}."
        )
    plan = FoldPlan(layout_of_pairs(pairs, n_rows, allow_overlap=allow_overlap), scheme)
    return _with_row_order(cv, plan)


def _with_row_order(cv: Any, plan: FoldPlan) -> FoldPlan:
    """Folds that go forward through the rows as they lie say that those are in time order."""
    is_series = any("TimeSeries" in kind.__name__ for kind in type(cv).__mro__)
    if isinstance(plan.layout, Partition) or not (is_series or plan.is_forward):
        return plan
    if (gap := min(int(valid.min() - train.max()) - 1 for train, valid in plan)) < 0:
        return plan
    return replace(plan, timeline=Timeline(np.arange(plan.n_rows), gap, ROW_ORDER))


def _refuse_many_folds(splitter: Any, X: Any, y: Any, split_args: dict[str, Any]) -> None:
    n_folds = 0
    with suppress(Exception):  # a splitter needn't count its folds, and `split` reports bad input
        n_folds = int(splitter.get_n_splits(X, y, **split_args))
    require_fold_limit(n_folds)


def with_groups(plan: FoldPlan, groups: Labels | None) -> FoldPlan:
    """Return the plan with `groups` attached, refusing one that splits a group."""
    if groups is None or groups is plan.groups:
        return plan
    if isinstance(plan.layout, Partition):
        leaders = first_rows(groups.codes, len(groups.classes))
        strays = (
            groups.codes[look_up(ids[leaders], groups.codes) != ids] for ids in plan.layout.ids
        )
    else:
        strays = (np.intersect1d(groups.codes[train], groups.codes[valid]) for train, valid in plan)
    for codes in strays:
        if len(codes):
            raise ValueError(
                f"cv splits the group {groups.classes[codes[:1]].tolist()[0]!r} between train and "
                "valid rows, which leaks. Pass a number of folds, or make_folds(groups=...)."
            )
    return replace(plan, groups=groups)
