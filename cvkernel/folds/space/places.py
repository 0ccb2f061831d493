"""Where the rows are, and folds that keep near ones together."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from cvkernel.data.options import as_rng
from cvkernel.folds.balanced import size_folds
from cvkernel.folds.space import geometry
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
        for fold, is_left_out in enumerate(self._surroundings(ids)):
            yield np.flatnonzero(~is_left_out), np.flatnonzero(ids == fold)

    def _surroundings(self, ids: Array) -> Iterator[Array]:
        """Mark, fold by fold, the rows that are in it or within the buffer of one that is."""
        from scipy.spatial import KDTree  # slow to import

        folds, reach = range(ids.max() + 1), self.buffer
        if not reach:
            yield from (ids == fold for fold in folds)
            return
        if self.geographic:  # the chord under that arc
            reach = 2 * geometry.EARTH_KM * np.sin(min(reach / geometry.EARTH_KM, np.pi) / 2)
        codes, first = number_rows(self.coords)
        points = self._points(first)
        order = KDTree(points, balanced_tree=False, compact_nodes=False).indices
        points, owners = points.take(order, axis=0), ids[first][order]
        for fold in folds:
            own, is_near = owners == fold, np.ones(len(points), bool)
            others, targets = points.compress(~own, axis=0), points.compress(own, axis=0)
            is_near[order[~own]] = geometry.are_near(others, targets, reach)
            yield is_near[codes]

    def _points(self, rows: Array) -> Array:
        coords = self.coords.take(rows, axis=0)
        return geometry.on_sphere(*coords.T) if self.geographic else coords
