"""Gather the statistics of each training fold."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from typing import Any

import numpy as np

from cvkernel.data import containers
from cvkernel.data.rows import Rows, take_rows
from cvkernel.kernels.jit import Array
from cvkernel.kernels.linear.moments import Moments, drifts_in_float32, merge
from cvkernel.kernels.threads import chunks
from cvkernel_adapters.shortcuts.linear.moments.cells import Cells, cut_into_cells
from cvkernel_adapters.shortcuts.linear.moments.solver import (
    DOUBLE,
    SINGLE,
    Solver,
    Statistics,
    apply_slopes,
)
from cvkernel_adapters.shortcuts.linear.moments.streaming import (
    CHUNK_VALUES,
    MOST_SUMS,
    Request,
    row_chunks,
    stream_moments,
    stream_scores,
)
from cvkernel_adapters.shortcuts.matching.declaration import Member
from cvkernel_adapters.shortcuts.matching.dense import float_type, read_rows
from cvkernel_adapters.shortcuts.matching.shared_rows import SharedRows

_MOST_CLASSES = 1000


def fits_task(member: Member, rows: SharedRows) -> bool:
    """Tell whether a regressor has values to predict, or a classifier one of several classes."""
    classes = rows.target.classes
    if member.learner.task == "regression":
        return rows.target.task == "regression"
    return classes is not None and 2 <= len(classes) <= _MOST_CLASSES


def has_every_class(rows: SharedRows, fold: int) -> bool:
    """Tell whether a fold trains on all the classes, if there are any."""
    if rows.target.classes is None or rows.is_prepared:
        return True
    seen = rows.folds.job.scored_rows(fold)[0]
    return seen is not None and len(seen) == len(rows.target.classes)


@dataclass(frozen=True, eq=False)
class Source:
    """Dense rows, and the solver that says which of their moments are wanted."""

    rows: SharedRows
    solver: Solver

    @cached_property
    def X(self) -> Any:
        """The features. A small table is converted once, for all passes."""
        X = self.rows.X
        is_small = containers.is_table(X) and X.shape[0] * X.shape[1] <= CHUNK_VALUES
        return read_rows(X) if is_small else X

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        """The type that scikit-learn would compute in."""
        return np.dtype(float_type(self.rows.X))

    @cached_property
    def n_outputs(self) -> int:
        """The scores per row: one per target or class, or just one for two classes."""
        truth, classes = self.rows.target.truth, self.rows.target.classes
        if classes is None:
            return int(truth[0].size)
        return 1 if len(classes) == 2 else len(classes)

    @property
    def room(self) -> int:
        """How many cells' moments may be held at once."""
        width = self.rows.X.shape[1] + (0 if self.solver.by_class else self.n_outputs)
        return int(MOST_SUMS // (self._n_groups * width ** (1 if self.solver.diagonal else 2)))

    @property
    def _n_groups(self) -> int:
        classes = self.rows.target.classes
        return len(classes) if self.solver.by_class and classes is not None else 1

    def drifts(self) -> bool:
        """Tell whether scikit-learn's float32 means would be off by more than chance.

        A column of few distinct values rounds the same way again and again, in any order of rows.
        """
        if self.dtype != np.float32:
            return False
        blocks = (read_rows(self.X, rows) for rows in row_chunks(self.X, 1))
        return drifts_in_float32(blocks, self.X.shape[1])

    def targets(self, rows: Rows) -> Array:
        """Return the values to regress on: the targets, 1 and -1 for each class, or nothing."""
        truth, classes = self.rows.target.truth[rows], self.rows.target.classes
        if self.solver.by_class:
            return np.empty((len(truth), 0))
        if classes is None:
            return truth.reshape(len(truth), -1).astype(np.float64, copy=False)
        return np.where(truth[:, None] == np.arange(len(classes))[-self.n_outputs :], 1.0, -1.0)

    def passes(self) -> Iterator[dict[int, Statistics]]:
        """Yield the statistics of the folds that each pass serves, but for any unusual fold."""
        for cells in cut_into_cells(self.rows, self.room):
            if not self.rows.folds.cancelled.is_set():
                yield self.statistics(cells)

    def statistics(self, cells: Cells) -> dict[int, Statistics]:
        """Pass over the rows once, or twice if they have weights."""
        job, weights, found = self.rows.folds.job, self.rows.weights, {}
        weighted = self._moments(cells, weights)
        unweighted = weighted if weights is None else self._moments(cells, None)
        for fold, moments in weighted.items():
            pooled = unweighted[fold]
            if self.solver.by_class:
                pooled = reduce(merge, map(pooled.pick, range(self._n_groups)))
            is_seen = job.keeps(fold) or job.model_scorers
            statistics = Statistics(
                moments,
                pooled,
                self.X.shape[1],
                SINGLE if self.dtype == np.float32 else DOUBLE,
                partial(self._apply, fold) if is_seen else None,
                partial(self._read, fold),
            )
            if statistics.is_tame() and (self.solver.by_class or has_every_class(self.rows, fold)):
                found[fold] = statistics
        return found

    def _moments(self, cells: Cells, weights: Array | None) -> dict[int, Moments]:
        solver, n_groups = self.solver, self._n_groups
        classes = self.rows.target.truth if solver.by_class else None
        sets, n_sets = (
            partial(cells.sets, classes=classes, n_classes=n_groups),
            cells.count * n_groups,
        )
        found = stream_moments(
            self.X, self.targets, weights, sets, n_sets, diagonal=solver.diagonal
        )
        places = chunks(n_sets, n_groups) if solver.by_class else range(n_sets)
        return cells.join([found.pick(place) for place in places], merge)

    def _read(self, fold: int) -> tuple[Array, Array, Array | None]:
        train = self.rows.split(fold)[0]
        return read_rows(self.X, train), self.targets(train), take_rows(self.rows.weights, train)

    def _apply(self, fold: int, slopes: Array, intercepts: Array) -> Array:
        def score(X: Array, rows: Array) -> Array:
            return apply_slopes(slopes, intercepts[:, None], np.hstack([X, self.targets(rows)]))

        request = Request(self.rows.split(fold)[0], len(slopes), score)
        return stream_scores(self.X, {fold: request})[fold]
