"""Cut the rows into cells, so that the training rows of each fold are some whole cells."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import accumulate
from typing import TypeVar

import numpy as np

from cvkernel.contract.job import ALL_ROWS
from cvkernel.kernels.folds.split import is_increasing, split_sets
from cvkernel.kernels.jit import Array
from cvkernel_adapters.shortcuts.matching.shared_rows import SharedRows

_MOST_CELLS = 32
"""Where folds overlap freely, each doubles the cells, so a pass serves only a few of them."""
_Sums = TypeVar("_Sums")


@dataclass(frozen=True, eq=False)
class Cells:
    """What one pass serves: a cell number per row, and the cells that each fold `uses`.

    In a partition, a fold lists instead the one cell that it leaves out, or none.
    """

    ids: Array
    count: int
    uses: dict[int, Sequence[int]]
    is_partition: bool = False

    def sets(self, rows: slice, classes: Array | None = None, n_classes: int = 1) -> Array:
        """Number some rows by cell, and then by class. Rows that no fold trains on get -1."""
        ids = self.ids[rows].astype(np.int32)
        if self.is_partition:
            ids[ids < 0] = self.count - 1
        return ids if classes is None else np.maximum(ids * n_classes + classes[rows], -1)

    def join(self, each: Sequence[_Sums], add: Callable[[_Sums, _Sums], _Sums]) -> dict[int, _Sums]:
        """Add up each fold's cells. Nothing is subtracted, so no other row can leave a trace."""
        if self.is_partition:
            before, after = list(accumulate(each, add)), list(accumulate(each[::-1], add))[::-1]
            without = [after[1], *map(add, before, after[2:])]
            return {fold: without[out[0]] if out else after[0] for fold, out in self.uses.items()}
        # Folds that grow, with time or along a learning curve, build on an earlier fold's sums.
        sums: dict[frozenset[int], _Sums] = {}
        for used in map(frozenset, self.uses.values()):
            known = max(filter(used.issuperset, sums), key=len, default=frozenset[int]())
            rest = [each[cell] for cell in sorted(used - known)]
            sums[used] = reduce(add, rest, sums[known]) if known else reduce(add, rest)
        return {fold: sums[frozenset(used)] for fold, used in self.uses.items()}


def least_cells(rows: SharedRows) -> int:
    """Count the cells that a pass needs room for."""
    job = rows.folds.job
    if rows.is_prepared:
        return 1
    return len(job.plan) // job.plan.n_repeats + 1 if job.is_partition else 2


def cut_into_cells(rows: SharedRows, room: int) -> Iterator[Cells]:
    """Yield the passes that serve the folds, with at most `room` cells each."""
    job, numbers = rows.folds.job, rows.folds.numbers
    if rows.is_prepared:
        yield Cells(np.zeros(rows.X.shape[0], np.int8), 1, {numbers[0]: [0]})
    elif job.is_partition:
        n_splits = least_cells(rows) - 1
        repeats: dict[int, dict[int, Sequence[int]]] = {}
        for fold in numbers:
            out = [] if fold == ALL_ROWS else [fold % n_splits]
            repeats.setdefault(max(fold, 0) // n_splits, {})[fold] = out
        all_ids = job.plan.fold_ids.reshape(job.plan.n_repeats, -1)
        for repeat, uses in repeats.items():
            yield Cells(all_ids[repeat], n_splits + 1, uses, is_partition=True)
    else:
        yield from _overlaps(rows, min(room, _MOST_CELLS))


def _overlaps(rows: SharedRows, room: int) -> Iterator[Cells]:
    """Split the cells by one fold after another. A fold that repeats a row is left out."""
    cells = nothing = Cells(np.full(rows.X.shape[0], -1, np.int8), 0, {})
    for fold in rows.folds.numbers:
        train = rows.split(fold)[0]
        if is_increasing(train) or np.bincount(train).max() == 1:
            if (finer := _split_by(cells, fold, train)).count > room:
                yield cells
                finer = _split_by(nothing, fold, train)
            cells = finer
    if cells.uses:
        yield cells


def _split_by(cells: Cells, fold: int, train: Array) -> Cells:
    """Give a new number to the part of each cell that a fold takes, unless it takes all of it."""
    ids, taken = split_sets(cells.ids, cells.count, train)
    new = {old: number for old, number in taken.items() if number != old}
    uses: dict[int, Sequence[int]] = {
        other: [*used, *(new[old] for old in used if old in new)]
        for other, used in cells.uses.items()
    }
    return Cells(ids, cells.count + len(new), uses | {fold: [*taken.values()]})
