"""Which stored predictions may be used to fit a threshold or blend weights for each fold."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice, pairwise
from typing import Any, TypeVar

import numpy as np

from cvkernel.data.rows import Rows
from cvkernel.folds.layouts import ById
from cvkernel.kernels.jit import Array
from cvkernel.kernels.threads import map_threads, segments_of
from cvkernel.record.scored_rows import ScoredRows

_THREADED_ROWS = 1 << 15
_Fitted = TypeVar("_Fitted")


def fit_each_fold(
    scored_rows: ScoredRows, fit: Callable[..., _Fitted], *others: Iterable[Any], threads: bool
) -> list[_Fitted]:
    """Call `fit` with each fold's barred positions and `others`, on `threads` if worth it."""
    run = map_threads if threads and scored_rows.order[1][-1] > _THREADED_ROWS else map
    barred, found = zip(_barred_positions(scored_rows), *others, strict=True), list[_Fitted]()
    while batch := list(islice(barred, 16)):
        found += run(lambda own: fit(*own), batch)
    return found


def positions_by_repeat(scored_rows: ScoredRows) -> Array:
    """Find each row among the stored predictions of each repeat: -1 where it was not held out."""
    plan, rows = scored_rows.plan, scored_rows.order[0]
    positions = np.full((plan.n_repeats, plan.n_rows), -1)
    for line, (start, stop) in zip(positions, pairwise(scored_rows.repeat_bounds), strict=True):
        line[rows[start:stop]] = np.arange(start, stop)
    return positions


def _barred_positions(scored_rows: ScoredRows) -> Iterator[Rows]:
    """Yield, for each fold, the positions among the stored predictions that it must not learn from.

    A fold may learn from the rows that its model was trained on. So its own rows are barred in
    every repeat, and with time folds so are the gap and all that comes later.
    """
    plan, (rows, bounds) = scored_rows.plan, scored_rows.order
    folds = segments_of(bounds)
    if not isinstance(plan.layout, ById):
        for train, _ in plan:
            barred = np.ones(plan.n_rows, bool)
            barred[train] = False
            yield np.flatnonzero(barred[rows])
    elif plan.n_repeats == 1:
        yield from folds
    else:
        positions = positions_by_repeat(scored_rows)
        for fold in folds:
            found = positions[:, rows[fold]]
            yield found[found >= 0]
