"""Passes over `X`, a chunk at a time, that serve all folds of a linear model at once."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from functools import reduce
from itertools import accumulate
from typing import Any, TypeVar

import numpy as np

from cvkernel.data import containers
from cvkernel.data.rows import take_rows
from cvkernel.kernels.jit import Array
from cvkernel.kernels.labels import count_values
from cvkernel.kernels.limits import at_most
from cvkernel.kernels.moments import Moments, merge, moments_by_set
from cvkernel.kernels.split import rows_by_id
from cvkernel.kernels.threads import chunks, map_threads
from cvkernel_adapters.tables import as_frame

_BLOCK_CELLS = 1 << 16
"""A fold's rows of one chunk, which should stay in cache."""
_CHUNK_CELLS = 1 << 22
MOMENT_CELLS = 1 << 24
_Value = TypeVar("_Value")


def read_rows(X: Any, rows: slice) -> Array:
    """Return a run of rows as contiguous float64, without a copy where they are that already."""
    part = take_rows(X, rows)
    return np.ascontiguousarray(
        as_frame(part).to_numpy(np.float64) if containers.is_table(X) else part, np.float64
    )


@dataclass(frozen=True, eq=False)
class Stream:
    """`X` with the fold numbers of one repeat. Unscored rows form set `n_splits`."""

    X: Any
    ids: Array
    n_splits: int

    def _spans(self) -> list[list[slice]]:
        """Cut the rows into chunks, and deal those into a fixed number of runs."""
        width, n_sets = self.X.shape[1] + 1, self.n_splits + 1
        parts = chunks(len(self.ids), max(min(n_sets * _BLOCK_CELLS, _CHUNK_CELLS) // width, 256))
        n_runs = int(np.clip(MOMENT_CELLS // (n_sets * width**2), 1, 16))
        return [parts[run] for run in chunks(len(parts), -(-len(parts) // n_runs))]

    def _map(self, work: Callable[[list[slice]], _Value]) -> list[_Value]:
        spans = self._spans()
        with at_most(1, "blas") if len(spans) > 1 else nullcontext():
            return map_threads(work, spans)

    def _sets(self, rows: slice) -> tuple[Array, Array]:
        ids = self.ids[rows].astype(np.int32)
        return rows_by_id(np.where(ids < 0, self.n_splits, ids), self.n_splits + 1)

    def training_moments(
        self, targets: Callable[[slice], Array], weights: Array | None
    ) -> list[Moments]:
        """Return the moments of each fold's training rows, and then those of all rows."""

        def of_chunk(rows: slice) -> Moments:
            part = None if weights is None else weights[rows]
            return moments_by_set(read_rows(self.X, rows), targets(rows), part, *self._sets(rows))

        sets = reduce(merge, self._map(lambda span: reduce(merge, map(of_chunk, span))))
        each = [sets.pick(i) for i in range(self.n_splits + 1)]
        before, after = list(accumulate(each, merge)), list(accumulate(reversed(each), merge))[::-1]
        return [after[1], *map(merge, before, after[2:]), before[-1]]

    def products(self, models: dict[int, Array]) -> dict[int, Array]:
        """Apply each fold's models, rows of slopes that end in an intercept, to the fold's rows."""
        starts, filled = {}, np.zeros(self.n_splits, np.int64)
        for span in self._spans():
            starts[span[0].start] = filled
            ids = self.ids[span[0].start : span[-1].stop]
            filled = filled + count_values(ids, self.n_splits + 1, offset=-1)[1:]
        found = {fold: np.empty((len(matrix), filled[fold])) for fold, matrix in models.items()}

        def predict(span: list[slice]) -> None:
            done = starts[span[0].start].copy()
            for rows in span:
                X, (order, bounds) = read_rows(self.X, rows), self._sets(rows)
                for fold, matrix in models.items():
                    block = X.take(order[bounds[fold] : bounds[fold + 1]], axis=0)
                    out = found[fold][:, done[fold] : done[fold] + len(block)]
                    np.add(matrix[:, :-1] @ block.T, matrix[:, -1:], out=out)
                    done[fold] += len(block)

        if models:
            self._map(predict)
        return found
