"""Means and centred cross-products of sets of rows, which merge without losing precision."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from cvkernel.kernels.jit import Array, as_kernel_input, kernel, summing_kernel
from cvkernel.kernels.linear.simd import prefetch

_ROWS_AHEAD = 8
_LINE_BYTES, _FETCHED_BYTES = 64, 1024


class Moments(NamedTuple):
    """The total weight, the means and the centred cross-products. Leading axes index the sets.

    The products are a matrix, or just its diagonal.
    """

    mass: Array
    means: Array
    products: Array

    @property
    def is_diagonal(self) -> bool:
        """Whether each column has only its product with itself."""
        return self.products.ndim == self.means.ndim

    @property
    def variances(self) -> Array:
        """The variance of each column."""
        squares = self.products if self.is_diagonal else self.products.diagonal(0, -2, -1)
        return np.asarray(squares / self.mass[..., None])

    def pick(self, index: int | slice) -> "Moments":
        """Return one or some of the sets."""
        return Moments(*(part[index] for part in self))


def merge(left: Moments, right: Moments) -> Moments:
    """Join disjoint sets by Chan's formula. Nothing is subtracted, so an offset costs nothing."""
    with np.errstate(invalid="ignore", over="ignore"):  # the caller looks for what isn't finite
        mass = left.mass + right.mass
        share = (right.mass / np.where(mass > 0, mass, 1))[..., None]
        gap = right.means - left.means
        pull = gap * share * left.mass[..., None]
        spread = pull * gap if left.is_diagonal else pull[..., :, None] * gap[..., None, :]
        return Moments(mass, left.means + share * gap, left.products + right.products + spread)


@kernel
def _centre(
    X: Array, Y: Array, weights: Array | None, rows: Array, block: Array, means: Array
) -> float:
    width, mass = X.shape[1], 0.0
    # Sums are taken about the first row, which makes a constant column exactly zero.
    first_x, first_y = X[rows[0]], Y[rows[0]]
    for i in range(len(rows)):
        # A set's rows lie apart, where the processor can't foresee them.
        ahead = rows[min(i + _ROWS_AHEAD, len(rows) - 1)] * X.strides[0]
        for offset in range(0, min(X.strides[0], _FETCHED_BYTES), _LINE_BYTES):
            prefetch(X, ahead + offset)
        weight = 1.0 if weights is None else weights[rows[i]]
        mass += weight
        x, y, line = X[rows[i]], Y[rows[i]], block[i]
        for column in range(width):
            line[column] = x[column] - first_x[column]
        for column in range(len(y)):
            line[width + column] = y[column] - first_y[column]
        for column in range(len(line)):
            means[column] += weight * line[column]
    for column in range(len(means)):
        means[column] = means[column] / mass if mass > 0 else 0.0
    for i in range(len(rows)):
        root, line = 1.0 if weights is None else np.sqrt(weights[rows[i]]), block[i]
        for column in range(len(line)):
            line[column] = root * (line[column] - means[column])
    for column in range(len(means)):
        means[column] += first_x[column] if column < width else first_y[column - width]
    return mass


def moments_by_set(
    X: Array,
    Y: Array,
    weights: Array | None,
    order: Array,
    bounds: Array,
    *,
    diagonal: bool = False,
) -> Moments:
    """Return the moments of `X` and `Y` side by side, for each `order[bounds[i]:bounds[i + 1]]`."""
    n_sets, width = len(bounds) - 1, X.shape[1] + Y.shape[1]
    products = np.zeros((n_sets, width) if diagonal else (n_sets, width, width))
    found = Moments(np.zeros(n_sets), np.zeros((n_sets, width)), products)
    inputs = (
        as_kernel_input(X),
        as_kernel_input(Y),
        None if weights is None else as_kernel_input(weights),
    )
    sizes = np.diff(bounds)
    buffer = np.empty((sizes.max(), width))
    for i in np.flatnonzero(sizes).tolist():
        block = buffer[: sizes[i]]
        found.mass[i] = _centre(*inputs, order[bounds[i] : bounds[i + 1]], block, found.means[i])
        with np.errstate(invalid="ignore", over="ignore"):
            products[i] = np.einsum("ij,ij->j", block, block) if diagonal else block.T @ block
    return found


@summing_kernel
def _scaled_distances(X: Array, means: Array, precisions: Array, out: Array) -> None:
    for row in range(len(X)):
        x = X[row]
        for centre in range(len(means)):
            mean, precision, total = means[centre], precisions[centre], 0.0
            for column in range(len(x)):
                total += (x[column] - mean[column]) ** 2 * precision[column]
            out[centre, row] = total


def scaled_distances(X: Array, means: Array, precisions: Array) -> Array:
    """Return the squared distance from each mean to each row, with a weight per mean and column."""
    out = np.empty((len(means), len(X)))
    _scaled_distances(as_kernel_input(X), as_kernel_input(means), as_kernel_input(precisions), out)
    return out


@kernel
def _add_rows(
    values: Array,
    columns: Array | None,
    starts: Array,
    sets: Array,
    weights: Array,
    threshold: float,
    sums: Array,
) -> float:
    lowest, is_cut = np.inf, not np.isnan(threshold)
    for row in range(len(sets)):
        if sets[row] >= 0:
            line, weight, own = sums[sets[row]], weights[row], values[starts[row] : starts[row + 1]]
            line[-1] += weight
            for i in range(len(own)):
                value = float(own[i])
                lowest = min(lowest, value)
                if is_cut:
                    value = (value > threshold) + 0 * value  # which keeps NaN and infinity visible
                line[i if columns is None else columns[starts[row] + i]] += weight * value
    return lowest


def add_rows_by_set(
    X: Any, sets: Array, weights: Array, threshold: float | None, sums: Array
) -> float:
    """Add each weighted row of an array or CSR matrix, and then its weight, to its set's `sums`.

    With a `threshold`, a value counts as 1 above it, and else as 0. Returns the lowest value.
    """
    if isinstance(X, np.ndarray):
        values, columns, starts = X.ravel(), None, np.arange(len(X) + 1) * X.shape[1]
    else:
        values, columns, starts = X.data, as_kernel_input(X.indices), X.indptr.astype(np.intp)
    cut = np.nan if threshold is None else float(threshold)
    by_row = as_kernel_input(sets.astype(np.int32)), as_kernel_input(weights)
    return _add_rows(as_kernel_input(values), columns, starts, *by_row, cut, sums)


@kernel
def _add_both_ways(X: Array, singles: Array, doubles: Array, sizes: Array) -> None:
    for row in range(len(X)):
        x = X[row]
        for column in range(len(x)):
            singles[column] += np.float32(x[column])
            doubles[column] += x[column]
            sizes[column] += abs(x[column])


def drifts_in_float32(blocks: Iterable[Array], width: int) -> bool:
    """Tell whether a column's running sum in float32 ever strays further than chance explains."""
    singles, doubles, sizes = np.zeros(width, np.float32), np.zeros(width), np.zeros(width)
    n_rows = 0
    for block in blocks:
        _add_both_ways(as_kernel_input(block), singles, doubles, sizes)
        n_rows += len(block)
        limits = 0.7 * 2.0**-23 * np.sqrt(n_rows) * sizes  # six standard deviations
        if not (np.isfinite(sizes).all() and (np.abs(singles - doubles) <= limits).all()):
            return True
    return False
