"""Sum a loss over each segment of rows, in float64."""

from collections.abc import Callable
from typing import Any

import numpy as np

from cvkernel.kernels.jit import Array, as_kernel_input, kernel, plain_part, summing_kernel
from cvkernel.kernels.threads import CHUNK_ROWS, map_chunks, sum_segments

ABSOLUTE, RELATIVE, PINBALL, TRUTH, ERROR = range(5)
"""The losses. Each has one parameter: PINBALL's quantile, or a centre to subtract."""
_BLOCK_CELLS = 2048
_TINY = float(np.finfo(np.float64).eps)


@kernel
def _loss(kind: int, true: float, predicted: float, parameter: float) -> float:
    error = true - predicted
    if kind == ABSOLUTE:
        return abs(error)
    if kind == RELATIVE:
        return abs(error) / (abs(true) if abs(true) > _TINY else _TINY)
    if kind == PINBALL:
        return error * (parameter if error >= 0 else parameter - 1)
    return (true if kind == TRUTH else error) - parameter


@summing_kernel
def _sum_column(
    kind: int, truth: Array, guess: Array, weights: Array | None, parameter: float
) -> tuple[float, float, float]:
    total = squares = mass = 0.0
    for row in range(len(truth)):
        weight = 1.0 if weights is None else weights[row]
        loss = _loss(kind, np.float64(truth[row]), np.float64(guess[row]), parameter)
        total += weight * loss
        squares += weight * loss * loss
        mass += weight
    return total, squares, mass


@kernel
def _sum_columns(
    kind: int,
    truth: Array,
    guess: Array,
    weights: Array | None,
    parameters: Array,
    bounds: Array,
    out: Array,
) -> None:
    width = parameters.shape[1]
    # Several outputs are copied out a block at a time, so that their sums vectorise too.
    block = max(len(truth), 1) if width == 1 else max(_BLOCK_CELLS // width, 8)
    left, right = np.empty(block * (width > 1)), np.empty(block * (width > 1))
    for segment in range(len(out)):
        for start in range(bounds[segment], bounds[segment + 1], block):
            stop = min(start + block, bounds[segment + 1])
            part = None if weights is None else weights[start:stop]
            for column in range(width):
                parameter = parameters[segment, column]
                if width == 1:
                    sums = _sum_column(kind, truth[start:stop], guess[start:stop], part, parameter)
                else:
                    for row in range(stop - start):
                        cell = np.uint64((start + row) * width + column)
                        left[row], right[row] = truth[cell], guess[cell]
                    sums = _sum_column(
                        kind, left[: stop - start], right[: stop - start], part, parameter
                    )
                for which in range(3):
                    out[segment, column, which] += sums[which]


def sum_loss(
    kind: int,
    columns: Callable[[slice], tuple[Array, Array]],
    weights: Array | None,
    bounds: Array,
    parameter: float | Array = 0.0,
    *,
    width: int = 1,
    size: int = CHUNK_ROWS,
) -> Array:
    """Return the weighted sum of a loss, that of its square, and the weight, by segment and output.

    `columns(rows)` gives a chunk of the true and the predicted values, `width` to a row.
    `parameter` is one number, or one per segment and output. A NaN or infinite value makes its sums
    NaN or infinite.
    """
    parameters = np.empty((len(bounds) - 1, width))
    parameters[:] = parameter

    def work(rows: slice, segments: slice, local: Array) -> Array:
        truth, guess = columns(rows)
        out = np.zeros((len(local) - 1, width, 3))
        cells = as_kernel_input(truth).reshape(-1), as_kernel_input(guess).reshape(-1)
        _sum_columns(kind, *cells, plain_part(weights, rows), parameters[segments], local, out)
        return out

    return sum_segments(work, bounds, max(size // width, 256))


def sum_rows(
    values: Callable[[slice], Array], weights: Array | None, bounds: Array, width: int = 1
) -> Array:
    """Return each segment's weighted sum of `values(rows)`, and its weight, as two columns.

    `width` is how many cells `values` reads per row, which sizes the chunks.
    """
    size = CHUNK_ROWS // (2 * width)
    return sum_loss(TRUTH, lambda rows: (values(rows),) * 2, weights, bounds, size=size)[:, 0, ::2]


@kernel
def _absolute_errors(truth: Array, guess: Array, out: Array) -> None:
    for row in range(len(out)):
        out[row] = abs(np.float64(truth[row]) - np.float64(guess[row]))


def absolute_errors(truth: Array, guess: Array) -> Array:
    """Return each row's absolute error."""
    out = np.empty(len(truth))
    map_chunks(
        lambda rows: _absolute_errors(
            as_kernel_input(truth[rows]), as_kernel_input(guess[rows]), out[rows]
        ),
        len(out),
    )
    return out


@kernel
def _largest_error(truth: Array, guess: Array) -> int:
    # Without a sign, floats order as their bits do, with NaN on top. An integer max vectorises.
    largest: Any = 0
    for row in range(len(truth)):
        error = np.float64(abs(np.float64(truth[row]) - np.float64(guess[row])))
        largest = max(largest, error.view(np.int64))
    return int(largest)


def largest_error(truth: Array, guess: Array) -> float:
    """Return the largest absolute error, or NaN if there is one."""
    bits = map_chunks(
        lambda rows: _largest_error(as_kernel_input(truth[rows]), as_kernel_input(guess[rows])),
        len(truth),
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
    parts = map_chunks(lambda rows: _survey(as_kernel_input(values[rows])), len(values))
    return sum(total for total, _ in parts), sum(negative for _, negative in parts)
