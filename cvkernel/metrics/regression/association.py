"""How closely predictions follow the truth, as a value for each segment of rows and each output.

Predictions that never vary score 0. A truth that never varies has no score.
"""

import operator
from collections.abc import Callable
from functools import partial

import numpy as np

from cvkernel.kernels.jit import Array
from cvkernel.kernels.metrics.midranks import midranks
from cvkernel.kernels.metrics.pairs import PRODUCTS, sum_pairs
from cvkernel.kernels.threads import CHUNK_ROWS, map_threads, segments_of
from cvkernel.metrics.regression.deviations import Outputs


def _moments(x: Array, y: Array, weights: Array | None, bounds: Array) -> tuple[Array, Array]:
    """Return each segment's two variances, and its covariance.

    The sums are about a row that has weight, which is exact for a constant. If that row is far
    out, they are taken again about the means.
    """
    rows = bounds[:-1].copy()
    if weights is not None and not weights[rows].all():
        rows += [weights[part].argmax() for part in segments_of(bounds)]
    centres = np.column_stack([x[rows], y[rows]]).astype(np.float64)
    with np.errstate(invalid="ignore"):
        for _ in range(2):
            sums = sum_pairs(PRODUCTS, x, y, weights, bounds, centres)
            shifts, squares, products = np.split(sums[:, :-1] / sums[:, -1:], [2, 4], axis=1)
            if not (shifts**2 > 0.99 * squares).any():
                break
            centres += shifts
        return squares - shifts**2, products[:, 0] - shifts.prod(axis=1)


def _correlation(x: Array, y: Array, weights: Array | None, bounds: Array) -> Array:
    with np.errstate(invalid="ignore", divide="ignore"):
        variances, covariance = _moments(x, y, weights, bounds)
        of_x, of_y = np.sqrt(variances).T
        scores = np.where(of_y == 0, 0.0, np.clip(covariance / of_x / of_y, -1, 1))
    return np.where(of_x > 0, scores, np.nan)


def _both(outputs: Outputs, *calls: Callable[[], Array]) -> list[Array]:
    run = map_threads if len(outputs.truth) > CHUNK_ROWS // 8 else map
    return list(run(operator.call, calls))


def pearson(outputs: Outputs) -> Array:
    """Return the correlation of the values."""
    _, _, weights, bounds = outputs
    return np.column_stack([_correlation(x, y, weights, bounds) for x, y in outputs.columns()])


def spearman(outputs: Outputs) -> Array:
    """Return the correlation of the ranks."""
    _, _, weights, bounds = outputs

    def of_pair(pair: tuple[Array, Array]) -> Array:
        x, y = _both(outputs, *(partial(midranks, side, weights, bounds) for side in pair))
        return _correlation(x, y, weights, bounds)

    return np.column_stack([of_pair(pair) for pair in outputs.columns()])


def gini(outputs: Outputs) -> Array:
    """Return the truth's covariance with the predictions' ranks, over that with its own."""
    _, _, weights, bounds = outputs

    def with_ranks(truth: Array, ranked: Array) -> Array:
        if ranked is not truth or weights is not None:
            return _moments(truth, midranks(ranked, weights, bounds), weights, bounds)[1]
        ordered = truth.astype(np.float64)  # equal values may take their ranks in any order
        for rows in segments_of(bounds):
            ordered[rows].sort()
        return _moments(ordered, np.arange(len(truth), dtype=np.float64), None, bounds)[1]

    def of_pair(pair: tuple[Array, Array]) -> Array:
        best, own = _both(outputs, *(partial(with_ranks, pair[0], side) for side in pair))
        with np.errstate(invalid="ignore", divide="ignore"):
            return np.asarray(np.clip(own / best, -1, 1))

    return np.column_stack([of_pair(pair) for pair in outputs.columns()])
