"""The order in which rows are trained on. The ordinary and the stacked path both follow it."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from cvkernel.kernels.jit import Array

_BATCHES_PER_POOL = 50


@dataclass(frozen=True)
class Batching:
    """How many epochs to train for, on batches of what size, and whether to shuffle."""

    epochs: int
    size: int
    shuffle: bool = True

    def steps(self, n_rows: int) -> int:
        """Return the number of batches in an epoch."""
        return -(-n_rows // self.size)

    def orders(self, n_rows: int, seed: int) -> Iterator[Array]:
        """Yield each epoch's order of the rows."""
        rng = np.random.default_rng(seed)
        for _ in range(self.epochs):
            yield rng.permutation(n_rows) if self.shuffle else np.arange(n_rows)

    def cut(self, order: Array) -> list[Array]:
        """Cut rows into batches."""
        return [order[start : start + self.size] for start in range(0, len(order), self.size)]

    def cut_by_length(self, order: Array, lengths: Array) -> list[Array]:
        """Cut shuffled rows into batches of like length.

        Rows are sorted within pools, not overall, so that a row has new neighbours in each epoch.
        """
        pools = np.arange(len(order)) // (_BATCHES_PER_POOL * self.size)
        batches = self.cut(order[np.lexsort((lengths[order], pools))])
        rng = np.random.default_rng(order[:8])
        return [batches[place] for place in rng.permutation(len(batches))]

    def cut_by_kind(self, kinds: Array) -> list[Array]:
        """Cut all rows into batches that each hold one kind of row."""
        order = np.argsort(kinds, kind="stable")
        runs = np.split(order, np.flatnonzero(np.diff(kinds[order])) + 1)
        return [batch for run in runs for batch in self.cut(run)]
