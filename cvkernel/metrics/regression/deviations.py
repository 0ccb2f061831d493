"""Regression errors, as a value for each segment of rows and each output."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from cvkernel.kernels.jit import Array
from cvkernel.kernels.metrics import losses, pairs
from cvkernel.kernels.metrics.deviance import log_gaps, sum_deviances
from cvkernel.kernels.threads import CHUNK_ROWS, LIGHT_ROWS, map_threads, segments_of


class Outputs(NamedTuple):
    """True and predicted values of one or several outputs, with weights and segment bounds."""

    truth: Array
    guess: Array
    weights: Array | None
    bounds: Array

    @property
    def width(self) -> int:
        """The number of outputs."""
        return 1 if self.truth.ndim == 1 else self.truth.shape[1]

    def columns(self) -> list[tuple[Array, Array]]:
        """Return each output's true and predicted values."""
        return list(
            zip(*(side.reshape(len(side), -1).T for side in (self.truth, self.guess)), strict=True)
        )


Deviation = Callable[[Outputs], Array]


def mean_of(sums: Array, which: int = 0) -> Array:
    """Divide one of the sums by the weight, which comes last."""
    with np.errstate(invalid="ignore"):
        means: Array = sums[..., which] / sums[..., -1]
    return means


def _sums(kind: int, outputs: Outputs, parameter: float | Array = 0.0) -> Array:
    truth, guess, weights, bounds = outputs
    if truth.ndim == 2 and truth.strides[0] < truth.strides[1]:  # a table's columns lie apart
        centres = np.broadcast_to(parameter, (len(bounds) - 1, outputs.width))
        parts = enumerate(outputs.columns())
        return np.hstack(
            [
                _sums(kind, Outputs(a, b, weights, bounds), centres[:, i, None])
                for i, (a, b) in parts
            ]
        )
    return losses.sum_loss(
        kind,
        lambda rows: (truth[rows], guess[rows]),
        weights,
        bounds,
        parameter,
        width=outputs.width,
        size=LIGHT_ROWS if outputs.width == 1 else CHUNK_ROWS,
    )


def absolute(outputs: Outputs) -> Array:
    """Return the mean absolute error."""
    return mean_of(_sums(losses.ABSOLUTE, outputs))


def squared(outputs: Outputs) -> Array:
    """Return the mean squared error."""
    return mean_of(_sums(losses.ERROR, outputs), 1)


def root_squared(outputs: Outputs) -> Array:
    """Return the root of the mean squared error."""
    return np.sqrt(squared(outputs))


def relative(outputs: Outputs) -> Array:
    """Return the mean absolute error as a share of the true value."""
    return mean_of(_sums(losses.RELATIVE, outputs))


def pinball(outputs: Outputs, alpha: float = 0.5) -> Array:
    """Return the mean pinball loss for the quantile `alpha`."""
    return mean_of(_sums(losses.PINBALL, outputs, alpha))


def _ratio(kind: int, outputs: Outputs) -> Array:
    _, _, weights, bounds = outputs
    sums = [pairs.sum_pairs(kind, x, y, weights, bounds) for x, y in outputs.columns()]
    with np.errstate(divide="ignore"):
        ratios = mean_of(np.stack(sums, axis=1))
    return np.where(np.isinf(ratios), np.nan, ratios)


def wape(outputs: Outputs) -> Array:
    """Return the absolute errors' sum as a share of the absolute true values'."""
    return _ratio(pairs.MAGNITUDES, outputs)


def smape(outputs: Outputs) -> Array:
    """Return the mean absolute error as a share of the true and predicted values' mean size."""
    return 2 * _ratio(pairs.SYMMETRIC, outputs)


def deviance(outputs: Outputs, power: float) -> Array:
    """Return the mean Tweedie deviance. NaN if a value is outside the range for `power`."""
    if power == 0:
        return squared(outputs)
    _, _, weights, bounds = outputs
    sums = [sum_deviances(power, x, y, weights, bounds) for x, y in outputs.columns()]
    return mean_of(np.stack(sums, axis=1))


def squared_log(outputs: Outputs) -> Array:
    """Return the mean squared error of log(1 + value). NaN if a value is -1 or less."""
    truth, guess, weights, bounds = outputs

    def gaps(rows: slice) -> tuple[Array, Array]:
        return (log_gaps(truth[rows], guess[rows]),) * 2

    size = CHUNK_ROWS // 8
    return mean_of(
        losses.sum_loss(losses.TRUTH, gaps, weights, bounds, width=outputs.width, size=size), 1
    )


def root_squared_log(outputs: Outputs) -> Array:
    """Return the root of `squared_log`."""
    return np.sqrt(squared_log(outputs))


def _by_segment(
    statistic: Callable[[Array, Array, Array | None], float], outputs: Outputs
) -> Array:
    segments, weights = segments_of(outputs.bounds), outputs.weights
    parts = [
        (truth[rows], guess[rows], None if weights is None else weights[rows])
        for rows in segments
        for truth, guess in outputs.columns()
    ]
    run = map_threads if outputs.truth.size > CHUNK_ROWS else map
    return np.reshape(list(run(lambda part: statistic(*part), parts)), (len(segments), -1))


def largest(outputs: Outputs) -> Array:
    """Return the largest absolute error, among the rows that have any weight."""

    def of_rows(truth: Array, guess: Array, weights: Array | None) -> float:
        if weights is not None:
            truth, guess = truth[weights > 0], guess[weights > 0]
        return losses.largest_error(truth, guess) if len(truth) else np.nan

    return _by_segment(of_rows, outputs)


def median(outputs: Outputs) -> Array:
    """Return the median absolute error."""

    def of_rows(truth: Array, guess: Array, weights: Array | None) -> float:
        errors = losses.absolute_errors(truth, guess)
        return _median(errors) if weights is None else weighted_median(errors, weights)

    return _by_segment(of_rows, outputs)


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


def variances(outputs: Outputs, *, centred: bool) -> tuple[Array, Array]:
    """Return the error's mean square, or its variance if `centred`, and the truth's variance."""
    truth, guess = (
        side[outputs.bounds[:-1]].reshape(-1, outputs.width).astype(np.float64)
        for side in (outputs.truth, outputs.guess)
    )
    total = _variance(losses.TRUTH, outputs, truth)
    with np.errstate(invalid="ignore"):
        residual = _variance(losses.ERROR, outputs, truth - guess) if centred else squared(outputs)
    return residual, total


def _variance(kind: int, outputs: Outputs, first: Array) -> Array:
    """Sum about the first value, which is exact for a constant. If that is far out, sum again."""
    with np.errstate(invalid="ignore"):
        sums = _sums(kind, outputs, first)
        shift, squares = mean_of(sums), mean_of(sums, 1)
        if (shift**2 > 0.95 * squares).any():
            return mean_of(_sums(kind, outputs, first + shift), 1)
        return np.asarray(squares - shift**2)


def explained(residual: Array, total: Array, *, force_finite: bool) -> Array:
    """Return 1 - residual / total. If `force_finite`, a constant truth gives 1 or 0."""
    with np.errstate(invalid="ignore", divide="ignore"):
        share: Array = 1 - residual / total
    return np.where(total == 0, residual == 0, share) if force_finite else share
