"""The five ways in which a plan stores its folds. Index arrays are made on demand."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from cvkernel.data.records import field_values
from cvkernel.data.rows import Rows
from cvkernel.kernels.folds.assign import block_ids
from cvkernel.kernels.folds.periods import Spans, split_by_time
from cvkernel.kernels.folds.split import (
    is_increasing,
    row_range,
    rows_around,
    rows_by_id,
    split_indices,
)
from cvkernel.kernels.jit import Array, as_kernel_input


@dataclass(frozen=True, eq=False)
class Partition:
    """A fold number per repeat and row. Rows with -1 are always trained on, and never scored."""

    ids: Array
    n_splits: int

    @property
    def n_rows(self) -> int:
        return int(self.ids.shape[1])

    @property
    def n_folds(self) -> int:
        return len(self.ids) * self.n_splits

    @property
    def repeat_bounds(self) -> Array:
        return np.arange(len(self.ids) + 1) * self.n_splits

    def split(self, fold: int) -> tuple[Array, Rows]:
        repeat, number = divmod(fold, self.n_splits)
        return split_indices(self.ids[repeat], number)

    def scored(self) -> tuple[Array, Array]:
        orders, bounds = zip(*(rows_by_id(ids, self.n_splits) for ids in self.ids), strict=True)
        sizes = np.concatenate([[0], *map(np.diff, bounds)])
        return orders[0] if len(orders) == 1 else np.concatenate(orders), np.cumsum(sizes)


@dataclass(frozen=True, eq=False)
class Blocks:
    """Consecutive runs of rows, each scored in turn. Nothing is stored per row."""

    bounds: Array

    @property
    def n_rows(self) -> int:
        return int(self.bounds[-1])

    @property
    def n_folds(self) -> int:
        return len(self.bounds) - 1

    @property
    def repeat_bounds(self) -> Array:
        return np.array([0, self.n_folds])

    @property
    def ids(self) -> Array:
        return block_ids(self.bounds)[None]

    def split(self, fold: int) -> tuple[Array, Rows]:
        item = self.bounds.item
        start, stop = item(fold), item(fold + 1)
        return rows_around(start, stop, item(-1)), slice(start, stop)

    def scored(self) -> tuple[Array, Array]:
        return row_range((0, self.n_rows)), self.bounds


@dataclass(frozen=True, eq=False)
class InTime(ABC):
    """Folds that each train on one span of the `times`, and score a later one."""

    times: Array

    @property
    def n_rows(self) -> int:
        return len(self.times)

    @abstractmethod
    def _spans(self) -> list[Spans]:
        """Return each fold's spans with both ends included, all in the type of the times."""

    def _before(self, time: float) -> float:
        return time - 1 if self.times.dtype.kind == "i" else math.nextafter(time, -math.inf)

    @cached_property
    def _for_kernels(self) -> tuple[Array, list[Spans]]:
        return as_kernel_input(self.times), self._spans()

    def split(self, fold: int) -> tuple[Array, Rows]:
        times, spans = self._for_kernels
        return split_by_time(times, spans[fold])

    def scored(self) -> tuple[Array, Array]:
        times, spans = self._for_kernels
        # A span that ends before it starts has no rows, which spares listing the training ones.
        valids = [
            split_by_time(times, (first, before, first, last))[1]
            for _, before, first, last in spans
        ]
        return join_rows(valids)

    def __getstate__(self) -> dict[str, Any]:
        return field_values(self)  # the cache would be a second copy of the times


@dataclass(frozen=True, eq=False)
class Forward(InTime):
    """Periods of time that start at `cuts`, each scored by a fit on the times before it."""

    cuts: Array
    gap: float
    window: float | None

    @property
    def n_folds(self) -> int:
        return len(self.cuts)

    @property
    def repeat_bounds(self) -> Array:
        return np.array([0, self.n_folds])

    def _spans(self) -> list[Spans]:
        cuts, gap, window, spans = self.cuts.tolist(), self.gap, self.window, []
        is_whole = self.times.dtype.kind == "i"
        earliest, latest = (-(2**63), 2**63 - 1) if is_whole else (-math.inf, math.inf)
        for cut, last in zip(cuts, [*map(self._before, cuts[1:]), latest], strict=True):
            oldest = earliest if window is None else max(cut - gap - window, earliest)
            spans.append((oldest, self._before(cut - gap), cut, last))
        return spans


@dataclass(frozen=True, eq=False)
class Backtest(InTime):
    """Any periods in order. A fold's four `edges` bound its training and its scored times.

    A span holds its first edge and not its second. Periods that overlap are in different repeats.
    """

    edges: Array

    @property
    def n_folds(self) -> int:
        return len(self.edges)

    @property
    def repeat_bounds(self) -> Array:
        overlaps = np.flatnonzero(self.edges[1:, 2] < self.edges[:-1, 3])
        return np.array([0, *overlaps + 1, self.n_folds])

    def _spans(self) -> list[Spans]:
        return [(a, self._before(b), c, self._before(d)) for a, b, c, d in self.edges.tolist()]


@dataclass(frozen=True, eq=False)
class Pairs:
    """Any other folds, as joined index arrays. No training rows stands for all the other rows.

    A new repeat starts at each fold that scores a row again.
    """

    n_rows: int
    train_rows: Array
    train_bounds: Array
    valid_rows: Array
    valid_bounds: Array
    repeat_bounds: Array

    @property
    def n_folds(self) -> int:
        return len(self.valid_bounds) - 1

    def split(self, fold: int) -> tuple[Array, Rows]:
        train = self.train_rows[self.train_bounds[fold] : self.train_bounds[fold + 1]]
        valid = self.valid_rows[self.valid_bounds[fold] : self.valid_bounds[fold + 1]]
        if not len(train):
            train = np.delete(np.arange(self.n_rows), valid)
        return train.astype(np.intp), valid.astype(np.intp)

    def scored(self) -> tuple[Array, Array]:
        return self.valid_rows, self.valid_bounds


ById: TypeAlias = Partition | Blocks
"""The layouts that have `ids`, and in which a fold trains on all rows that it doesn't score."""
Layout: TypeAlias = ById | Forward | Backtest | Pairs


def join_rows(parts: list[Array]) -> tuple[Array, Array]:
    """Return the parts end to end, and the bounds between them."""
    return np.concatenate(parts), np.cumsum([0, *map(len, parts)])


def as_slice(rows: Rows) -> Rows:
    """Return `rows` as a slice if they are one ascending run, or else unchanged."""
    if isinstance(rows, slice) or rows[-1] - rows[0] != len(rows) - 1 or not is_increasing(rows):
        return rows
    return slice(int(rows[0]), int(rows[-1]) + 1)
