"""Which stored predictions may be used to fit a threshold or blend weights for each fold."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from cvkernel.data.rows import Rows
from cvkernel.folds.layouts import Blocks, Partition
from cvkernel.results.record import Sheet


def barred_positions(sheet: Sheet) -> Iterator[Rows]:
    """Yield, for each fold, the positions among the stored predictions that it must not learn from.

    A fold may learn from the rows that its model was trained on. So its own rows are barred in
    every repeat, and with time folds so are the gap and all that comes later.
    """
    plan, (rows, bounds) = sheet.plan, sheet.order
    folds = [slice(*ends) for ends in pairwise(bounds.tolist())]
    if not isinstance(plan.layout, Partition | Blocks):
        for train, _ in plan:
            barred = np.ones(plan.n_rows, bool)
            barred[train] = False
            yield np.flatnonzero(barred[rows])
    elif plan.n_repeats == 1:
        yield from folds
    else:
        positions = np.full((plan.n_repeats, plan.n_rows), -1)
        for line, (start, stop) in zip(positions, pairwise(sheet.repeat_bounds), strict=True):
            line[rows[start:stop]] = np.arange(start, stop)
        for fold in folds:
            found = positions[:, rows[fold]]
            yield found[found >= 0]
