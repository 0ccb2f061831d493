"""scikit-learn's `TimeSeriesSplit`."""

from collections.abc import Iterator
from typing import Any

from cvkernel.data.options import require_count
from cvkernel.folds.splitters.base import Splitter
from cvkernel.kernels.folds.split import row_range
from cvkernel.kernels.jit import Array


class TimeSeriesSplit(Splitter):
    """Score consecutive runs of rows, each by a fit on earlier rows. Sizes count rows.

    Examples
    --------
    >>> [(a.tolist(), b.tolist()) for a, b in cvk.TimeSeriesSplit(2).split(range(3))]
    [([0], [1]), ([0, 1], [2])]
    """

    def __init__(
        self,
        n_splits: int = 5,
        *,
        max_train_size: int | None = None,
        test_size: int | None = None,
        gap: int = 0,
    ):
        self.n_splits = require_count(n_splits, "n_splits", 2)
        self.max_train_size = max_train_size
        self.test_size = test_size
        self.gap = gap

    def _pairs(self, n_rows: int, y: Any, groups: Any) -> Iterator[tuple[Array, Array]]:
        gap = require_count(self.gap, "gap", 0)
        reach = require_count(self.max_train_size or n_rows, "max_train_size", 1)
        size = n_rows // (self.n_splits + 1)
        if self.test_size is not None:
            size = require_count(self.test_size, "test_size", 1)
        first = n_rows - self.n_splits * size
        if size == 0 or first <= gap:
            raise ValueError(
                f"{n_rows:,} rows are too few for {self.n_splits} folds of {max(size, 1):,} rows "
                f"after a gap of {gap} and a row to train on."
            )
        rows = row_range((0, n_rows))
        for start in range(first, n_rows, size):
            yield rows[max(start - gap - reach, 0) : start - gap], rows[start : start + size]
