"""The normal equations, and their solution where it is sure to match scikit-learn's."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from cvkernel.kernels.jit import Array
from cvkernel.limits import at_most
from cvkernel_adapters.shortcuts.linear.moments.solver import Precision, Statistics

_ROWS_PER_THREAD = 500


class NormalEquations(NamedTuple):
    """X'X, X'Y and the diagonal of Y'Y, about the means if the model has an intercept."""

    gram: Array
    right: Array
    squares: Array
    means: Array

    def intercepts(self, slopes: Array) -> Array:
        """Return the intercept for each row of slopes."""
        width = len(self.gram)
        return np.asarray(self.means[width:] - slopes @ self.means[:width])


def normal_equations(fold: Statistics, fit_intercept: bool) -> NormalEquations:
    """Return a fold's weighted equations."""
    (mass, means, products), width = fold.moments, fold.width
    if not fit_intercept:
        means, products = np.zeros_like(means), products + mass * np.outer(means, means)
    squares = products.diagonal()[width:]
    return NormalEquations(products[:width, :width], products[:width, width:], squares, means)


def solve_if_sound(system: Array, right: Array, precision: Precision) -> Array | None:
    """Solve a positive definite system by Cholesky, unless it is badly conditioned."""
    if not (system.diagonal() > 0).all():
        return None
    roots = np.sqrt(system.diagonal())[:, None]
    unit = system / roots / roots.T
    norm = np.abs(unit).sum(axis=0).max()
    # SciPy has a BLAS of its own, whose threads would spin for milliseconds against NumPy's.
    with at_most(1 + len(system) // _ROWS_PER_THREAD, "blas", folder="scipy.libs"):
        factor, failed = lapack.dpotrf(unit)
        if failed or not lapack.dpocon(factor, norm)[0] * precision.condition > 1:
            return None
        return np.asarray(lapack.dpotrs(factor, right / roots)[0] / roots)
