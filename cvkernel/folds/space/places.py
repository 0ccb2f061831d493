"""Where the rows are, and folds that keep near ones together."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from cvkernel.data.options import as_rng
from cvkernel.folds.balanced import size_folds
from cvkernel.folds.space import geometry
from cvkernel.kernels.folds.neighbours import near_each_fold
from cvkernel.kernels.jit import Array
from cvkernel.kernels.labels import first_rows, number_rows


@dataclass(frozen=True, eq=False)
class Places:
    """Each row's `coords`, spelt alike for the same place. Longitudes run from 0 to 360."""

    RULE: ClassVar[str] = (
        "Each block or cluster was held out whole, and no fold trained on a row within any buffer "
        "around a validation row."
    )

    coords: Array
    block: float | None
    buffer: float
    geographic: bool

    def __len__(self) -> int:
        return len(self.coords)

    def take(self, rows: Array) -> "Places":
        """Return the places of some rows."""
        return replace(self, coords=self.coords[rows])

    def fold_ids(self, most: int) -> Array:
        """Deal the squares into up to `most` folds of about equal rows, or else make clusters."""
        if self.block is None:
            codes, first = number_rows(self.coords)
            return np.asarray(geometry.clusters(self._points(first), min(most, len(first)))[codes])
        if self.geographic:
            squares = geometry.squares_on_sphere(self.coords[:, 0], self.coords[:, 1], self.block)
        else:
            squares = np.floor(self.coords / self.block)
        codes, first = number_rows(squares)
        # Sorted squares make the folds free of the rows' order, and give near ones near numbers.
        order, count = np.lexsort(squares[first].T), min(most, len(first))
        dealt, ids = size_folds(np.bincount(codes)[order], count, as_rng(0)), np.empty_like(order)
        ids[order] = first_rows(dealt, count).argsort().argsort()[dealt]
        return np.asarray(ids[codes])

    def pairs(self, ids: Array) -> Iterator[tuple[Array, Array]]:
        """Yield the training and the scored rows of each fold in `fold_ids`."""
        reach, points = self.buffer, self._points(np.arange(len(self)))
        if self.geographic:  # the chord under that arc
            reach = 2 * geometry.EARTH_KM * np.sin(min(reach / geometry.EARTH_KM, np.pi) / 2)
        own = (ids == fold for fold in range(ids.max() + 1))
        for fold, is_near in enumerate(near_each_fold(points, ids, reach) if reach else own):
            yield np.flatnonzero(~is_near), np.flatnonzero(ids == fold)

    def _points(self, rows: Array) -> Array:
        coords = self.coords.take(rows, axis=0)
        return geometry.on_sphere(*coords.T) if self.geographic else coords
