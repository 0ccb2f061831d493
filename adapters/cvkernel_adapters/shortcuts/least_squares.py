"""Ridge and least-squares solutions from moments. None means that it can't match scikit-learn's."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from cvkernel.kernels.jit import Array
from cvkernel.kernels.moments import Moments

_WORST_CONDITION = 1e6
"""Of the system with a unit diagonal. Both solutions then keep ten digits."""
_WORST_RAW_CONDITION = 1e4
"""Of centred X, for least squares: scikit-learn drops singular values below 1e-6 of the largest."""
_WORST_OFFSET = 2e7
"""A column's mean over its spread, times the root of the rows: scikit-learn's mean gets noisy."""
_WORST_LEVERAGE = 0.99


class Scaling(NamedTuple):
    """What a StandardScaler learns, and the shift and the divisor that it then applies."""

    rows: float
    means: Array
    variances: Array
    shift: Array
    scales: Array


class Solution(NamedTuple):
    """A row of `coefficients` per output, on the scaled columns, and the system behind them."""

    coefficients: Array
    intercepts: Array
    system: Array


def scaling_of(moments: Moments, width: int, with_mean: bool, with_std: bool) -> Scaling:
    """Return the scaling of unweighted rows. A constant column is divided by 1."""
    means, variances = moments.means[:width], moments.products.diagonal()[:width] / moments.mass
    scales = np.where(variances > 0, np.sqrt(variances), 1) if with_std else np.ones(width)
    return Scaling(float(moments.mass), means, variances, means * with_mean, scales)


def is_tame(moments: Moments, width: int, n_rows: int) -> bool:
    """Tell whether the values are finite, and no column is a faint signal on a large offset."""
    if not (moments.mass > 0 and np.isfinite(moments.products).all()):
        return False
    spreads = np.sqrt(moments.products.diagonal()[:width] / moments.mass)
    limits = np.where(spreads > 0, spreads * _WORST_OFFSET / np.sqrt(n_rows), 1e6)
    return bool((np.abs(moments.means[:width]) <= limits).all())


def solve(
    moments: Moments, width: int, scaling: Scaling | None, alpha: float | None, fit_intercept: bool
) -> Solution | None:
    """Solve for a ridge penalty `alpha`, or by least squares if that is None."""
    means, products = moments.means.copy(), moments.products
    if scaling is not None:
        divisors = np.append(scaling.scales, np.ones(len(means) - width))
        means[:width] -= scaling.shift
        means, products = means / divisors, products / divisors / divisors[:, None]
    if not fit_intercept:
        means, products = np.zeros_like(means), products + moments.mass * np.outer(means, means)
    system = products[:width, :width] + (alpha or 0) * np.eye(width)
    if alpha is None:
        extremes = np.linalg.eigvalsh(system)[[0, -1]]
        if not extremes[0] * _WORST_RAW_CONDITION**2 > extremes[1]:
            return None
    coefficients = solve_if_sound(system, products[:width, width:])
    if coefficients is None:
        return None
    return Solution(coefficients.T, means[width:] - means[:width] @ coefficients, system)


def solve_if_sound(system: Array, right: Array) -> Array | None:
    """Solve a positive definite system by Cholesky, unless it is badly conditioned."""
    roots = np.sqrt(system.diagonal())[:, None]
    if not (roots > 0).all():
        return None
    unit = system / roots / roots.T
    factor, failed = lapack.dpotrf(unit)
    if (
        failed
        or not lapack.dpocon(factor, np.abs(unit).sum(axis=0).max())[0] * _WORST_CONDITION > 1
    ):
        return None
    return np.asarray(lapack.dpotrs(factor, right / roots)[0] / roots)


def leave_one_out(
    X: Array, Y: Array, weights: Array | None, moments: Moments, full: Solution, fit_intercept: bool
) -> tuple[Array, Array, Array]:
    """Remove each row in turn from the solution on all rows (Sherman and Morrison).

    Returns each row's coefficients, its intercepts, and whether they can be trusted.
    """
    centre = moments.means[: X.shape[1]] * fit_intercept
    centred, masses = X - centre, np.ones(len(X)) if weights is None else weights
    pulls = centred @ np.linalg.inv(full.system)
    own = fit_intercept / moments.mass
    leverages = masses * (own + np.einsum("ij,ij->i", pulls, centred))
    sound = leverages < _WORST_LEVERAGE
    errors = (Y - X @ full.coefficients.T - full.intercepts) * (
        masses / np.where(sound, 1 - leverages, 1)
    )[:, None]
    coefficients = full.coefficients - errors[:, :, None] * pulls[:, None, :]
    # Taking out a wild target would cancel away the digits of what remains.
    sound &= (
        errors**2 / np.where(masses > 0, masses, 1)[:, None]
        <= 1e8 * np.median(errors**2, axis=0) / masses.mean()
    ).all(axis=1)
    return coefficients, full.intercepts - errors * (own - pulls @ centre)[:, None], sound
