"""Regression errors of one output column, for each segment of rows."""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from cvkernel.kernels import losses
from cvkernel.kernels.jit import Array
from cvkernel.kernels.threads import CHUNK_ROWS


class Column(NamedTuple):
    """One output's true and predicted values, with the weights and the segments' bounds."""

    truth: Array
    guess: Array
    weights: Array | None
    bounds: Array


Deviation = Callable[[Column], Array]


def output_columns(
    truth: Array, guess: Array, weights: Array | None, bounds: Array
) -> list[Column]:
    """Split one or several outputs into columns."""
    if truth.ndim == 1:
        return [Column(truth, guess, weights, bounds)]
    return [Column(*pair, weights, bounds) for pair in zip(truth.T, guess.T, strict=True)]


def mean_of(sums: Array) -> Array:
    """Divide each segment's sum by its weight."""
    with np.errstate(invalid="ignore"):
        means: Array = sums[:, 0] / sums[:, 1]
    return means


def mean_loss(kind: int, column: Column, parameter: float | Array = 0.0) -> Array:
    """Return the weighted mean of one of the kernel's losses."""
    truth, guess, weights, bounds = column
    return mean_of(
        losses.sum_loss(kind, lambda rows: (truth[rows], guess[rows]), weights, bounds, parameter)
    )


def absolute(column: Column) -> Array:
    """Return the mean absolute error."""
    return mean_loss(losses.ABSOLUTE, column)


def squared(column: Column) -> Array:
    """Return the mean squared error."""
    return mean_loss(losses.SQUARED, column)


def root_squared(column: Column) -> Array:
    """Return the root of the mean squared error."""
    return np.sqrt(squared(column))


def relative(column: Column) -> Array:
    """Return the mean absolute error as a share of the true value."""
    return mean_loss(losses.RELATIVE, column)


def pinball(column: Column, alpha: float = 0.5) -> Array:
    """Return the mean pinball loss for the quantile `alpha`."""
    return mean_loss(losses.PINBALL, column, alpha)


def squared_log(column: Column) -> Array:
    """Return the mean squared error of log(1 + value). NaN if a value is -1 or less."""

    def logs(rows: slice) -> tuple[Array, Array]:
        with np.errstate(invalid="ignore", divide="ignore"):
            true, predicted = (
                np.log1p(side[rows], dtype=np.float64) for side in column[:2] if side is not None
            )
        return true, predicted

    sums = losses.sum_loss(
        losses.SQUARED, logs, column.weights, column.bounds, size=CHUNK_ROWS // 8
    )
    return np.where(np.isinf(sums[:, 0]), np.nan, mean_of(sums))


def root_squared_log(column: Column) -> Array:
    """Return the root of `squared_log`."""
    return np.sqrt(squared_log(column))


def largest(column: Column) -> Array:
    """Return the largest absolute error, among the rows that have any weight."""
    maxima = []
    for start, stop in pairwise(column.bounds.tolist()):
        truth, guess = column.truth[start:stop], column.guess[start:stop]
        if column.weights is not None:
            kept = column.weights[start:stop] > 0
            truth, guess = truth[kept], guess[kept]
        maxima.append(losses.largest_error(truth, guess) if len(truth) else np.nan)
    return np.array(maxima)


def median(column: Column) -> Array:
    """Return the median absolute error."""
    errors = losses.absolute_errors(column.truth, column.guess)
    weights = column.weights
    return np.array(
        [
            _median(errors[start:stop])
            if weights is None
            else weighted_median(errors[start:stop], weights[start:stop])
            for start, stop in pairwise(column.bounds.tolist())
        ]
    )


def _median(values: Array) -> float:
    """Find the median in place. One pivot keeps NumPy on its SIMD path, unlike `numpy.median`."""
    middle = len(values) // 2
    values.partition(middle)
    if not np.isfinite(values[middle:].max()):
        return np.nan
    return float(
        values[middle] if len(values) % 2 else (values[:middle].max() + values[middle]) / 2
    )


def weighted_median(values: Array, weights: Array) -> float:
    """Return the value that halves the weight, or the mean of two that it falls between."""
    total, below = weights.sum(), 0.0
    if total == 0 or not np.isfinite(values.max()):
        return np.nan
    if len(values) > 1 << 14:  # sort only a bracket that a sample says holds the middle
        step = len(values) >> 12
        low, high = np.quantile(values[::step], [0.45, 0.55])
        under, inside = values < low, np.flatnonzero((values >= low) & (values <= high))
        lighter = float(np.dot(weights, under))
        if lighter < 0.4999 * total and lighter + weights[inside].sum() > 0.5001 * total:
            values, weights, below = values[inside], weights[inside], lighter
    order = values.argsort()
    reached = below + weights[order].cumsum()
    half = total / 2 if below else reached[-1] / 2
    first = reached.searchsorted(half)
    is_level = reached[first] - half <= np.finfo(np.float64).eps
    second = (
        min(reached.searchsorted(reached[first], "right"), len(order) - 1) if is_level else first
    )
    return float((values[order[first]] + values[order[second]]) / 2)


def variances(column: Column, *, centred: bool) -> tuple[Array, Array]:
    """Return the error's mean square, or its variance if `centred`, and the truth's variance."""
    # A mean taken about the first value is exact for a constant column, whose variance is then 0.
    first = column.truth[np.minimum(column.bounds[:-1], len(column.truth) - 1)].astype(np.float64)
    centre = first + mean_loss(losses.TRUTH, column, first)
    total = mean_loss(losses.TRUTH_SPREAD, column, centre)
    if not centred:
        return squared(column), total
    return mean_loss(losses.ERROR_SPREAD, column, mean_loss(losses.ERROR, column)), total


def explained(residual: Array, total: Array, *, force_finite: bool) -> Array:
    """Return 1 - residual / total. If `force_finite`, a constant truth gives 1 or 0."""
    with np.errstate(invalid="ignore", divide="ignore"):
        share: Array = 1 - residual / total
    return np.where(total == 0, residual == 0, share) if force_finite else share
