"""The four ways in which a plan stores its folds. Index arrays are made on demand."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from cvkernel.data.rows import Rows
from cvkernel.kernels.assign import block_ids
from cvkernel.kernels.jit import Array
from cvkernel.kernels.split import is_increasing, row_range, rows_around, rows_by_id, split_indices


@dataclass(frozen=True, eq=False)
class Partition:
    """A fold number per repeat and row. Rows with -1 are always trained on, and never scored."""

    ids: Array
    n_splits: int

    @property
    def n_rows(self) -> int:
        return int(self.ids.shape[1])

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
    def repeat_bounds(self) -> Array:
        return np.array([0, len(self.bounds) - 1])

    @property
    def ids(self) -> Array:
        return block_ids(self.bounds)[None]

    def split(self, fold: int) -> tuple[Array, Rows]:
        start, stop = self.bounds[fold : fold + 2].tolist()
        return rows_around(start, stop, self.n_rows), slice(start, stop)

    def scored(self) -> tuple[Array, Array]:
        return row_range((0, self.n_rows)), self.bounds


@dataclass(frozen=True, eq=False)
class Forward:
    """Periods of time that start at `cuts`, each scored by a fit on the times before it."""

    times: Array
    cuts: Array
    gap: float
    window: float | None

    @property
    def n_rows(self) -> int:
        return len(self.times)

    @property
    def repeat_bounds(self) -> Array:
        return np.array([0, len(self.cuts)])

    def trains(self, fold: int) -> Array:
        end = self.cuts[fold].item() - self.gap
        mask: Array = self.times < end
        return mask if self.window is None else mask & (self.times >= end - self.window)

    def valid(self, fold: int) -> Array:
        mask = self.times >= self.cuts[fold]
        if fold + 1 < len(self.cuts):
            mask &= self.times < self.cuts[fold + 1]
        return np.asarray(mask.nonzero()[0])

    def split(self, fold: int) -> tuple[Array, Rows]:
        return self.trains(fold).nonzero()[0], self.valid(fold)

    def scored(self) -> tuple[Array, Array]:
        return join_rows([self.valid(fold) for fold in range(len(self.cuts))])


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
Layout: TypeAlias = ById | Forward | Pairs


def join_rows(parts: list[Array]) -> tuple[Array, Array]:
    """Return the parts end to end, and the bounds between them."""
    return np.concatenate(parts), np.cumsum([0, *map(len, parts)])


def as_slice(rows: Rows) -> Rows:
    """Return `rows` as a slice if they are one ascending run, or else unchanged."""
    if isinstance(rows, slice) or rows[-1] - rows[0] != len(rows) - 1 or not is_increasing(rows):
        return rows
    return slice(int(rows[0]), int(rows[-1]) + 1)
