"""How alike the targets of chosen pairs of rows are, against pairs drawn at random.

One measure serves classes and amounts, and needs no model: if rows that share a value, or that are
next to each other, have the same target, then that value or that order gives the target away.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cvkernel.kernels.jit import Array

_FEWEST_PAIRS = 20
_SIGMAS = 4


@dataclass(frozen=True, eq=False)
class Outcome:
    """The targets of some rows in random order: class codes, or a matrix of amounts."""

    values: Array

    @cached_property
    def _scale(self) -> Array:
        spread = self.values.var(axis=0)
        return np.asarray(np.divide(1, spread, out=np.zeros(len(spread)), where=spread > 0))

    def distances(self, left: Array, right: Array) -> Array:
        """Return 0 or 1 for pairs of classes, and the squared standardised gap for amounts."""
        if left.ndim == 1:
            return np.asarray(left != right)
        squares = np.square(left - right)
        return np.asarray(
            squares[:, 0] * self._scale[0] if len(squares.T) == 1 else squares @ self._scale
        )

    @cached_property
    def _by_chance(self) -> tuple[float, float]:
        """The mean and the spread of the distance between two rows drawn at random."""
        if self.values.ndim == 1:
            shares = np.bincount(self.values) / len(self.values)
            mean = 1 - float(shares @ shares)
            return mean, math.sqrt(mean * max(1 - mean, 0))
        found = self.distances(self.values, np.roll(self.values, 1, axis=0))
        return 2.0 * np.count_nonzero(self._scale), float(found.std())

    def similarity(self, left: Array, right: Array) -> float:
        """Return 1 if the paired targets are equal, and 0 unless they are closer than by chance.

        For rows that share a value, this is the share of the target's variance that it explains.
        """
        mean, spread = self._by_chance
        if len(left) < _FEWEST_PAIRS:
            return 0.0
        gain = mean - float(self.distances(left, right).mean())
        return gain / mean if gain > _SIGMAS * spread / math.sqrt(len(left)) else 0.0

    def along(self, order: Array, linked: Array | slice = slice(None)) -> float:
        """Return the similarity of each row in `order` and the next, where the two are `linked`."""
        ordered = self.values.take(order, axis=0)
        return self.similarity(ordered[:-1][linked], ordered[1:][linked])
