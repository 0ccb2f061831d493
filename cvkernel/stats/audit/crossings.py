"""What a plan puts on both sides of its folds, and what it leaves out of them."""

import numpy as np

from cvkernel.data.labels import Labels
from cvkernel.folds.layouts import ById
from cvkernel.folds.plan import FoldPlan
from cvkernel.kernels.jit import Array
from cvkernel.kernels.labels import count_values, first_rows

_MOST_FOLDS = 1000


def crossing_rows(codes: Array, n_codes: int, plan: FoldPlan) -> Array:
    """Return the rows that are scored by a model which was trained on a row with the same code."""
    crossing = np.zeros(plan.n_rows, bool)
    if isinstance(plan.layout, ById):
        leaders = first_rows(codes, n_codes)[codes]
        for ids in plan.layout.ids:
            split = np.zeros(n_codes, bool)
            split[codes[ids != ids[leaders]]] = True
            crossing |= split[codes] & (ids >= 0)
    else:
        for train, valid in plan:
            trained = np.zeros(n_codes, bool)
            trained[codes[train]] = True
            crossing[valid] |= trained[codes[valid]]
    return np.flatnonzero(crossing)


def scarce_classes(target: Labels | Array, plan: FoldPlan) -> tuple[Array, Array]:
    """Mark the classes, or the labels of a 0/1 matrix, that some fold never trains on or scores.

    The second mark is only for classes with few rows, in folds large enough to hold all classes.
    """

    def count(rows: Array | slice) -> Array:
        if isinstance(target, Labels):
            return count_values(target.codes[rows], len(target.classes))
        return np.asarray(target[rows].sum(axis=0))

    totals = count(slice(None))
    untrained, unscored = totals == 1, np.zeros(len(totals), bool)
    if len(plan) <= _MOST_FOLDS:
        untrained[:] = False
        for train, valid in plan:
            scored = count(valid)
            rest = len(train) + len(valid) == plan.n_rows
            untrained |= (totals - scored if rest else count(train)) == 0
            if len(valid) >= 2 * len(totals):
                unscored |= (scored == 0) & (totals * len(valid) < 3 * plan.n_rows)
    return untrained, unscored
