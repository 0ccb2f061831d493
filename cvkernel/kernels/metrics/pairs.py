"""Sums over two columns that need more than a loss and its square, in one pass."""

import numpy as np

from cvkernel.kernels.jit import Array, as_kernel_input, kernel, plain_part, summing_kernel
from cvkernel.kernels.threads import CHUNK_ROWS, LIGHT_ROWS, sum_segments

MAGNITUDES, SYMMETRIC, PRODUCTS = range(3)
"""The sums: of |x - y| and |x|; of |x - y| / (|x| + |y|); of x, y, x², y², xy and the weight."""


@summing_kernel
def _magnitudes(x: Array, y: Array, weights: Array | None, out: Array) -> None:
    errors = sizes = 0.0
    for row in range(len(x)):
        weight = 1.0 if weights is None else weights[row]
        errors += weight * abs(np.float64(x[row]) - np.float64(y[row]))
        sizes += weight * abs(np.float64(x[row]))
    out[0], out[-1] = errors, sizes


@summing_kernel
def _symmetric(x: Array, y: Array, weights: Array | None, out: Array) -> None:
    shares = mass = 0.0
    for row in range(len(x)):
        weight = 1.0 if weights is None else weights[row]
        a, b = np.float64(x[row]), np.float64(y[row])
        size = abs(a) + abs(b)
        shares += weight * (abs(a - b) / (1.0 if size == 0 else size))
        mass += weight
    out[0], out[-1] = shares, mass


@kernel
def _less(value: float, centre: float) -> float:
    return value - centre  # a kernel of its own, so that no sum is reordered across it


@summing_kernel
def _products(x: Array, y: Array, weights: Array | None, centres: Array, out: Array) -> None:
    x_centre, y_centre = centres[0], centres[1]
    xs = ys = xx = yy = xy = mass = 0.0
    for row in range(len(x)):
        weight = 1.0 if weights is None else weights[row]
        a, b = _less(np.float64(x[row]), x_centre), _less(np.float64(y[row]), y_centre)
        xs += weight * a
        ys += weight * b
        xx += weight * a * a
        yy += weight * b * b
        xy += weight * a * b
        mass += weight
    out[0], out[1], out[2], out[3], out[4], out[5] = xs, ys, xx, yy, xy, mass


@kernel
def _sum_pairs(
    kind: int, x: Array, y: Array, weights: Array | None, centres: Array, bounds: Array, out: Array
) -> None:
    for segment in range(len(out)):
        start, stop = bounds[segment], bounds[segment + 1]
        part = None if weights is None else weights[start:stop]
        if kind == MAGNITUDES:
            _magnitudes(x[start:stop], y[start:stop], part, out[segment])
        elif kind == SYMMETRIC:
            _symmetric(x[start:stop], y[start:stop], part, out[segment])
        else:
            _products(x[start:stop], y[start:stop], part, centres[segment], out[segment])


def sum_pairs(
    kind: int,
    x: Array,
    y: Array,
    weights: Array | None,
    bounds: Array,
    centres: Array | None = None,
) -> Array:
    """Return each segment's weighted sums, with what to divide them by last.

    PRODUCTS are of the values less their segment's two `centres`.
    """
    about = np.zeros((len(bounds) - 1, 2)) if centres is None else centres

    def work(rows: slice, segments: slice, local: Array) -> Array:
        out = np.zeros((len(local) - 1, 6 if kind == PRODUCTS else 2))
        columns = as_kernel_input(x[rows]), as_kernel_input(y[rows])
        _sum_pairs(kind, *columns, plain_part(weights, rows), about[segments], local, out)
        return out

    return sum_segments(work, bounds, LIGHT_ROWS if kind == MAGNITUDES else CHUNK_ROWS)
