"""Sum a loss over each segment of rows, in float64."""

from collections.abc import Callable

import numpy as np

from cvkernel.kernels.jit import Array, kernel, plain, plain_part, summing_kernel
from cvkernel.kernels.threads import CHUNK_ROWS, map_chunks, sum_segments

ABSOLUTE, SQUARED, RELATIVE, PINBALL, TRUTH, ERROR = range(6)
"""The losses. Each has one parameter: PINBALL's quantile, or a centre to subtract."""
TRUTH_SPREAD, ERROR_SPREAD = 6, 7
_TINY = float(np.finfo(np.float64).eps)


@kernel
def _loss(kind: int, true: float, predicted: float, parameter: float) -> float:
    error = true - predicted
    if kind == ABSOLUTE:
        return abs(error)
    if kind == SQUARED:
        return error * error
    if kind == RELATIVE:
        return abs(error) / (abs(true) if abs(true) > _TINY else _TINY)
    if kind == PINBALL:
        return error * (parameter if error >= 0 else parameter - 1)
    centred = (true if kind in (TRUTH, TRUTH_SPREAD) else error) - parameter
    return centred * centred if kind >= TRUTH_SPREAD else centred


@summing_kernel
def _sum_loss(
    kind: int, truth: Array, guess: Array, weights: Array | None, parameter: float
) -> tuple[float, float]:
    total = mass = 0.0
    for row in range(len(truth)):
        weight = 1.0 if weights is None else weights[row]
        total += weight * _loss(kind, np.float64(truth[row]), np.float64(guess[row]), parameter)
        mass += weight
    return total, mass


@kernel
def _sum_losses(
    kind: int,
    truth: Array,
    guess: Array,
    weights: Array | None,
    parameters: Array,
    bounds: Array,
    out: Array,
) -> None:
    for segment in range(len(out)):
        rows = slice(bounds[segment], bounds[segment + 1])
        part = None if weights is None else weights[rows]
        sums = _sum_loss(kind, truth[rows], guess[rows], part, parameters[segment])
        out[segment, 0], out[segment, 1] = sums


def sum_loss(
    kind: int,
    columns: Callable[[slice], tuple[Array, Array]],
    weights: Array | None,
    bounds: Array,
    parameter: float | Array = 0.0,
    size: int = CHUNK_ROWS,
) -> Array:
    """Return each segment's weighted sum of a loss, and its weight, as two columns.

    `columns(rows)` gives a chunk of the true and the predicted values. `parameter` is one number,
    or one per segment. A NaN or infinite value makes its segment's sum NaN or infinite.
    """
    parameters = np.empty(len(bounds) - 1)
    parameters[:] = parameter

    def work(rows: slice, segments: slice, local: Array) -> Array:
        truth, guess = columns(rows)
        out = np.empty((len(local) - 1, 2))
        part = plain_part(weights, rows)
        _sum_losses(kind, plain(truth), plain(guess), part, parameters[segments], local, out)
        return out

    return sum_segments(work, bounds, size)


def sum_rows(
    values: Callable[[slice], Array], weights: Array | None, bounds: Array, width: int = 1
) -> Array:
    """Return each segment's weighted sum of `values(rows)`, and its weight, as two columns.

    `width` is how many cells `values` reads per row, which sizes the chunks.
    """
    size = max(CHUNK_ROWS // (2 * width), 1024)
    return sum_loss(TRUTH, lambda rows: (values(rows),) * 2, weights, bounds, size=size)


@kernel
def _absolute_errors(truth: Array, guess: Array, out: Array) -> None:
    for row in range(len(out)):
        out[row] = abs(np.float64(truth[row]) - np.float64(guess[row]))


def absolute_errors(truth: Array, guess: Array) -> Array:
    """Return each row's absolute error."""
    out = np.empty(len(truth))
    map_chunks(
        lambda rows: _absolute_errors(plain(truth[rows]), plain(guess[rows]), out[rows]), len(out)
    )
    return out


@kernel
def _largest_error(truth: Array, guess: Array) -> int:
    # Without a sign, floats order as their bits do, with NaN on top. An integer max vectorises.
    largest = 0
    for row in range(len(truth)):
        error = np.float64(abs(np.float64(truth[row]) - np.float64(guess[row])))
        largest = max(largest, error.view(np.int64))  # type: ignore[call-overload]
    return largest


def largest_error(truth: Array, guess: Array) -> float:
    """Return the largest absolute error, or NaN if there is one."""
    bits = map_chunks(
        lambda rows: _largest_error(plain(truth[rows]), plain(guess[rows])), len(truth)
    )
    return float(np.int64(max(bits)).view(np.float64))


@summing_kernel
def _survey(values: Array) -> tuple[float, int]:
    total, negative = 0.0, 0
    for row in range(len(values)):
        total += np.float64(values[row])
        negative += values[row] < 0
    return total, negative


def survey(values: Array) -> tuple[float, int]:
    """Return the sum of the values, and how many are negative."""
    parts = map_chunks(lambda rows: _survey(plain(values[rows])), len(values))
    return sum(total for total, _ in parts), sum(negative for _, negative in parts)
