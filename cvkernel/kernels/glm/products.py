"""Multiply some rows of `X` by a fit's coefficients, and by the derivatives of its loss.

Dense rows are first copied to a `block` that stays in cache, with a column of ones for the
intercept. Their coefficients have a row per output. Those of sparse rows have a row per feature,
and the intercepts last. Either kind is padded with zeros to whole lanes.
"""

from typing import NamedTuple

import numpy as np

from cvkernel.kernels.glm.lanes import LANES, helper, load, prefetch, repeat, store, totals
from cvkernel.kernels.jit import Array

TILE = 8
"""The rows that are multiplied at once. Lists of rows are padded to a multiple of it."""
_CACHE_LINE = 64


class Csr(NamedTuple):
    """A sparse matrix, with unsigned `indices` and `indptr`."""

    data: Array
    indices: Array
    indptr: Array


@helper
def fill_block(X: Array, start: int, stop: int, shifts: Array, which: int, block: Array) -> None:
    """Copy rows less `shifts[which]`. Subtracted first, a large offset costs no digits."""
    width = X.shape[1]
    whole = width - width % LANES
    for i in range(stop - start):
        for j in range(0, whole, LANES):
            store(block, i, j, load(X, start + i, j) - load(shifts, which, j))
    for j in range(whole, width):
        for i in range(stop - start):
            block[i, j] = X[np.uintp(start + i), np.uintp(j)] - shifts[which, j]


@helper
def dense_scores(
    block: Array, rows: Array, n: int, slopes: Array, k: int, scores: Array, out: int
) -> None:
    """Put the products of `n` rows with `slopes[k]` in `scores[out]`."""
    for i in range(0, n, TILE):
        a = b = c = d = e = f = g = h = repeat(0.0)
        for j in range(0, block.shape[1], LANES):
            slope = load(slopes, k, j)
            a += slope * load(block, rows[i], j)
            b += slope * load(block, rows[i + 1], j)
            c += slope * load(block, rows[i + 2], j)
            d += slope * load(block, rows[i + 3], j)
            e += slope * load(block, rows[i + 4], j)
            f += slope * load(block, rows[i + 5], j)
            g += slope * load(block, rows[i + 6], j)
            h += slope * load(block, rows[i + 7], j)
        store(scores, out, i, totals(a, b, c, d))
        store(scores, out, i + LANES, totals(e, f, g, h))


@helper
def dense_gradient(
    block: Array,
    rows: Array,
    n: int,
    sums: Array,
    k: int,
    scores: Array,
    out: int,
    X: Array,
    ahead: int,
) -> int:
    """Add `n` rows, each times its entry in `scores[out]`, to `sums[k]`.

    Meanwhile fetch `X` from byte `ahead` on, and return how far that got.
    """
    for i in range(0, n, TILE):
        p, q, r, s = rows[i], rows[i + 1], rows[i + 2], rows[i + 3]
        t, u, v, w = rows[i + 4], rows[i + 5], rows[i + 6], rows[i + 7]
        a, b, c, d = scores[out, i], scores[out, i + 1], scores[out, i + 2], scores[out, i + 3]
        e, f, g, h = scores[out, i + 4], scores[out, i + 5], scores[out, i + 6], scores[out, i + 7]
        for j in range(0, block.shape[1], LANES):
            prefetch(X, ahead)
            ahead += _CACHE_LINE
            first = load(sums, k, j) + a * load(block, p, j) + b * load(block, q, j)
            first = first + c * load(block, r, j) + d * load(block, s, j)
            second = e * load(block, t, j) + f * load(block, u, j)
            second = second + g * load(block, v, j) + h * load(block, w, j)
            store(sums, k, j, first + second)
    return ahead


@helper
def sparse_scores(
    X: Csr, start: int, rows: Array, n: int, slopes: Array, scores: Array, spare: Array
) -> None:
    """Put the products of `n` rows, counted from `start`, with the coefficients in `scores`."""
    data, indices, indptr = X
    last, width = len(slopes) - 1, slopes.shape[1]
    flat = slopes.reshape(-1)
    for i in range(n):
        row = np.uintp(start + rows[i])
        first, stop = indptr[row], indptr[row + np.uintp(1)]
        if width == 1:
            score = flat[last]
            for entry in range(first, stop):
                score += data[entry] * flat[indices[entry]]
            scores[0, i] = score
            continue
        for k in range(0, width, LANES):
            lanes = load(slopes, last, k)
            for entry in range(first, stop):
                lanes += data[entry] * load(slopes, indices[entry], k)
            store(spare, 0, k, lanes)
        for k in range(len(scores)):
            scores[k, i] = spare[0, k]


@helper
def sparse_gradient(
    X: Csr, start: int, rows: Array, n: int, sums: Array, scores: Array, spare: Array
) -> None:
    """Add `n` rows, counted from `start` and each times its column of `scores`, to `sums`."""
    data, indices, indptr = X
    last, width = len(sums) - 1, sums.shape[1]
    flat = sums.reshape(-1)
    for i in range(n):
        row = np.uintp(start + rows[i])
        first, stop = indptr[row], indptr[row + np.uintp(1)]
        if width == 1:
            slope = scores[0, i]
            flat[last] += slope
            for entry in range(first, stop):
                flat[indices[entry]] += data[entry] * slope
            continue
        for k in range(len(scores)):
            spare[0, k] = scores[k, i]
        for k in range(0, width, LANES):
            lanes = load(spare, 0, k)
            store(sums, last, k, load(sums, last, k) + lanes)
            for entry in range(first, stop):
                store(sums, indices[entry], k, load(sums, indices[entry], k) + data[entry] * lanes)
