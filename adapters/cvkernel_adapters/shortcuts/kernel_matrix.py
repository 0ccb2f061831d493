"""An SVM's kernel between two sets of rows, by BLAS."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from cvkernel.kernels.jit import Array
from cvkernel.kernels.threads import chunks
from cvkernel_adapters.shortcuts.dense import on_threads

_BLOCK_ROWS = 128
_LOWEST_EXPONENT = -700.0
"""Below this, `exp` is slow. libsvm holds the values in float32, where they are zero anyway."""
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
        return cls(model.kernel, gamma * (model.kernel == "rbf"))

    def is_sound(self, X: Array) -> bool:
        """Tell whether the rows are finite, and short enough for the values to be accurate."""
        longest = float(squared_norms(X).max())
        if self.kind == "rbf":
            return self.gamma * longest < _WORST_EXPONENT
        base = self.gamma * longest + self.coef0 if self.degree else longest
        return bool(max(self.degree, 1) * np.log10(1 + base) < _LARGEST_LOG)

    def against(self, columns: Array) -> Callable[[Array, Array], Array]:
        """Return a function that fills an array with the values between some rows and these."""
        if self.kind != "rbf":
            right = np.ascontiguousarray(columns.T * (self.gamma if self.degree else 1))
            return lambda X, out: self._raise(np.matmul(X, right, out=out))
        # With two more columns on each side, one product gives the whole exponent.
        norms = squared_norms(columns)
        right = self.gamma * np.vstack([2 * columns.T, -norms, np.full(len(norms), -1.0)])
        longest = norms.max(initial=0)

        def fill(X: Array, out: Array) -> Array:
            own = squared_norms(X)
            np.matmul(np.column_stack([X, np.ones(len(X)), own]), right, out=out)
            if -2 * self.gamma * (own.max() + longest) < _LOWEST_EXPONENT:
                np.maximum(out, _LOWEST_EXPONENT, out=out)
            return np.asarray(np.exp(out, out=out))

        return fill

    def _raise(self, products: Array) -> Array:
        if self.degree:
            base = products + self.coef0
            products[:] = base
            for _ in range(self.degree - 1):
                products *= base
        return products

    def matrix(self, X: Array) -> Array:
        """Return the values between all pairs of rows."""
        out, fill = np.empty((len(X), len(X))), self.against(X)
        on_threads(lambda rows: fill(X[rows], out[rows]), chunks(len(X), _BLOCK_ROWS))
        if self.kind == "rbf":
            np.fill_diagonal(out, 1)
        return out

    def map_blocks(self, work: Callable[[Array], Array], X: Array, columns: Array) -> Array:
        """Apply `work` to the values between `X` and `columns`, a block of rows at a time."""
        fill = self.against(columns)

        def of_block(rows: slice) -> Array:
            return work(fill(X[rows], np.empty((rows.stop - rows.start, len(columns)))))

        return np.concatenate(on_threads(of_block, chunks(len(X), _BLOCK_ROWS)))
