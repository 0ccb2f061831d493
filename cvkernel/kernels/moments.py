"""Means and centred cross-products of sets of rows, which merge without losing precision."""

from typing import NamedTuple

import numpy as np

from cvkernel.kernels.jit import Array, as_kernel_input, kernel


class Moments(NamedTuple):
    """The total weight, the means and the centred cross-products. Leading axes index the sets."""

    mass: Array
    means: Array
    products: Array

    def pick(self, index: int | slice) -> "Moments":
        """Return one or some of the sets."""
        return Moments(*(part[index] for part in self))


def merge(left: Moments, right: Moments) -> Moments:
    """Join disjoint sets by Chan's formula. Nothing is subtracted, so an offset costs nothing."""
    mass = left.mass + right.mass
    share = (right.mass / np.where(mass > 0, mass, 1))[..., None]
    gap = right.means - left.means
    spread = (gap * share * left.mass[..., None])[..., :, None] * gap[..., None, :]
    return Moments(mass, left.means + share * gap, left.products + right.products + spread)


@kernel
def _centre(
    X: Array, Y: Array, weights: Array | None, rows: Array, block: Array, means: Array
) -> float:
    width, mass = X.shape[1], 0.0
    # Sums are taken about the first row, which makes a constant column exactly zero.
    first_x, first_y = X[rows[0]], Y[rows[0]]
    for i in range(len(rows)):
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
    X: Array, Y: Array, weights: Array | None, order: Array, bounds: Array
) -> Moments:
    """Return the moments of `X` and `Y` side by side, for each `order[bounds[i]:bounds[i + 1]]`."""
    n_sets, width = len(bounds) - 1, X.shape[1] + Y.shape[1]
    found = Moments(np.zeros(n_sets), np.zeros((n_sets, width)), np.zeros((n_sets, width, width)))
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
        np.matmul(block.T, block, out=found.products[i])
    return found
