"""An SVM's kernel between two sets of rows, by BLAS."""

from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from cvkernel.kernels.jit import Array
from cvkernel.kernels.threads import chunks
from cvkernel_adapters.shortcuts.matching.dense import on_threads

_TILE_ROWS = 200
_WORST_EXPONENT = 1e5
"""A distance is a difference of squared norms, which beyond this keeps too few digits."""
_LARGEST_LOG = 30.0


def squared_norms(X: Array) -> Array:
    """Return the squared length of each row."""
    return np.asarray(np.einsum("ij,ij->i", X, X))


class Kernel(NamedTuple):
    """The settings that decide a kernel matrix. Those that its kind ignores are zero."""

    kind: str
    gamma: float = 0.0
    degree: int = 0
    coef0: float = 0.0

    @classmethod
    def of(cls, model: Any, gamma: float) -> "Kernel":
        """Return a model's kernel, with the `gamma` that it has on one training fold."""
        if model.kernel == "poly":
            return cls("poly", gamma, int(model.degree), float(model.coef0))
        if model.kernel == "sigmoid":
            return cls("sigmoid", gamma, 0, float(model.coef0))
        return cls(model.kernel, gamma * (model.kernel == "rbf"))

    def is_sound(self, X: Array) -> bool:
        """Tell whether the rows are finite, and short enough for the values to be accurate."""
        longest = float(squared_norms(X).max())
        if self.kind == "rbf":
            return self.gamma * longest < _WORST_EXPONENT
        base = (self.gamma or 1) * longest + abs(self.coef0)
        return bool(max(self.degree, 1) * np.log10(1 + base) < _LARGEST_LOG)

    def _sides(self, X: Array) -> tuple[Array, Array]:
        """Return rows as left and as right factors, whose product `_finish` makes the values."""
        if self.kind != "rbf":
            return X, X * (self.gamma or 1)
        # With two more columns on each side, one product gives the whole exponent.
        norms, ones = squared_norms(X), np.ones(len(X))
        return np.c_[X, ones, norms], self.gamma * np.c_[2 * X, -norms, -ones]

    def _finish(self, products: Array) -> Array:
        if self.kind == "rbf":
            return np.asarray(np.exp(products, out=products))
        if self.kind == "linear":
            return products
        products += self.coef0
        if self.kind == "sigmoid":
            return np.asarray(np.tanh(products, out=products))
        return reduce(np.multiply, [products] * self.degree)

    def matrix(self, X: Array) -> Array:
        """Return the values between all pairs of rows, each computed once."""
        out, (left, right) = np.empty((len(X), len(X))), self._sides(X)
        parts = chunks(len(X), _TILE_ROWS)

        def fill(position: int) -> None:
            rows = parts[position]
            for columns in parts[position:]:
                tile = self._finish(left[rows] @ right[columns].T)
                out[columns, rows], out[rows, columns] = tile.T, tile

        on_threads(fill, range(len(parts)))
        if self.kind == "rbf":
            np.fill_diagonal(out, 1)
        return out

    def map_blocks(self, work: Callable[[Array], Array], X: Array, columns: Array) -> Array:
        """Apply `work` to the values between `X` and `columns`, a block of rows at a time."""
        left, right = self._sides(X)[0], self._sides(columns)[1]

        def of_block(rows: slice) -> Array:
            return work(self._finish(left[rows] @ right.T))

        return np.concatenate(on_threads(of_block, chunks(len(X), _TILE_ROWS)))
