"""Multiply some rows of `X` by a fit's coefficients, and by the derivatives of its loss.

The coefficients of dense rows have a row per output, and those of sparse rows a row per feature.
Either kind is padded with zeros to whole lanes, so a dense row may be read on into the next.

Two outputs at once take fewer loads than one after the other, and give the same bits.
"""

from typing import NamedTuple

import numpy as np

from cvkernel.kernels.jit import Array
from cvkernel.kernels.linear.simd import LANES, helper, load, prefetch, repeat, store, total, totals

TILE = 8
"""The most rows that are multiplied at once. Lists of rows are padded to a multiple of it."""
_FETCHED = 16
"""Bytes to fetch ahead per column of a tile, which comes to a cache line per step."""


class Dense(NamedTuple):
    """A C-ordered matrix. `in_place` is the same if it is of float64, and else has no rows."""

    values: Array
    in_place: Array


class Csr(NamedTuple):
    """A sparse matrix, with unsigned `indices` and `indptr`.

    For fits of one output, its fullest `columns` may be kept apart in `dense`, padded with zeros.
    """

    data: Array
    indices: Array
    indptr: Array
    columns: Array
    dense: Array


@helper
def fill_block(X: Array, start: int, stop: int, shifts: Array, which: int, block: Array) -> None:
    """Copy rows less `shifts[which]`. Subtracted first, a large offset costs no digits."""
    width = X.shape[1]
    if width < LANES:
        for j in range(width):
            for i in range(stop - start):
                block[i, j] = X[np.uintp(start + i), j] - shifts[which, j]
        return
    last = width - LANES  # these lanes may overlap the ones before
    for i in range(stop - start):
        for j in range(0, last, LANES):
            store(block, i, j, load(X, start + i, j) - load(shifts, which, j))
        store(block, i, last, load(X, start + i, last) - load(shifts, which, last))


@helper
def one_score(
    block: Array, rows: Array, n: int, slopes: Array, k: int, scores: Array, out: int
) -> None:
    """Put the products of `n` rows with `slopes[k]`, plus its last entry, in `scores[out]`."""
    intercept = slopes[k, -1]
    for tile in range(n // TILE):
        i = tile * TILE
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
        store(scores, out, i, totals(a, b, c, d) + intercept)
        store(scores, out, i + LANES, totals(e, f, g, h) + intercept)


@helper
def two_scores(
    block: Array, rows: Array, n: int, slopes: Array, pair: tuple[int, int], scores: Array, out: int
) -> None:
    """Do that for a `pair` of rows of `slopes`, into `scores[out]` and the next."""
    intercepts = slopes[pair[0], -1], slopes[pair[1], -1]
    for tile in range(n // LANES):
        i = tile * LANES
        a = b = c = d = e = f = g = h = repeat(0.0)
        for j in range(0, block.shape[1], LANES):
            first, second = load(slopes, pair[0], j), load(slopes, pair[1], j)
            p, q = load(block, rows[i], j), load(block, rows[i + 1], j)
            r, s = load(block, rows[i + 2], j), load(block, rows[i + 3], j)
            a, b, c, d = a + first * p, b + first * q, c + first * r, d + first * s
            e, f, g, h = e + second * p, f + second * q, g + second * r, h + second * s
        store(scores, out, i, totals(a, b, c, d) + intercepts[0])
        store(scores, out + 1, i, totals(e, f, g, h) + intercepts[1])


@helper
def _four(values: Array, i: int) -> tuple[float, float, float, float]:
    return values[i], values[i + 1], values[i + 2], values[i + 3]


@helper
def _sum(scores: Array, out: int, n: int) -> float:
    lanes = repeat(0.0)
    for i in range(0, n, LANES):
        lanes += load(scores, out, i)
    return float(total(lanes))


@helper
def one_gradient(
    block: Array,
    rows: Array,
    n: int,
    sums: Array,
    k: int,
    scores: Array,
    out: int,
    upcoming: tuple[Array, int],
) -> int:
    """Add `n` rows, each times its factor in `scores[out]`, to `sums[k]`, and the factors last.

    Meanwhile fetch the `upcoming` array from a byte on, and return how far that got.
    """
    factors, (X, ahead) = scores[out], upcoming
    sums[k, -1] += _sum(scores, out, n)
    for tile in range(n // TILE):
        i = tile * TILE
        (p, q, r, s), (t, u, v, w) = _four(rows, i), _four(rows, i + 4)
        (a, b, c, d), (e, f, g, h) = _four(factors, i), _four(factors, i + 4)
        for j in range(0, block.shape[1], LANES):
            prefetch(X, ahead + _FETCHED * j)
            lanes = load(sums, k, j) + a * load(block, p, j) + b * load(block, q, j)
            lanes = lanes + c * load(block, r, j) + d * load(block, s, j) + e * load(block, t, j)
            lanes = lanes + f * load(block, u, j) + g * load(block, v, j) + h * load(block, w, j)
            store(sums, k, j, lanes)
        ahead += _FETCHED * block.shape[1]
    return ahead


@helper
def two_gradients(
    block: Array, rows: Array, n: int, sums: Array, pair: tuple[int, int], scores: Array, out: int
) -> None:
    """Do that for a `pair` of rows of `sums`, with the factors in `scores[out]` and the next."""
    first, second = scores[out], scores[out + 1]
    sums[pair[0], -1] += _sum(scores, out, n)
    sums[pair[1], -1] += _sum(scores, out + 1, n)
    for tile in range(n // LANES):
        i = tile * LANES
        (a, b, c, d), (e, f, g, h) = _four(first, i), _four(second, i)
        t, u, v, w = _four(rows, i)
        for j in range(0, block.shape[1], LANES):
            p, q, r, s = load(block, t, j), load(block, u, j), load(block, v, j), load(block, w, j)
            store(sums, pair[0], j, load(sums, pair[0], j) + a * p + b * q + c * r + d * s)
            store(sums, pair[1], j, load(sums, pair[1], j) + e * p + f * q + g * r + h * s)


@helper
def _entries(indptr: Array, row: int) -> tuple[np.uintp, np.uintp]:
    return np.uintp(indptr[np.uintp(row)]), np.uintp(indptr[np.uintp(row + 1)])


@helper
def add_sparse_score(X: Csr, start: int, rows: Array, n: int, slopes: Array, scores: Array) -> None:
    """Add to `scores` the products of `n` rows, counted from `start`, with a column of slopes."""
    data, indices, indptr = X[:3]
    one = np.uintp(1)
    for i in range(n):
        entry, stop = _entries(indptr, start + rows[i])
        even, odd = scores[i], 0.0
        while entry + one < stop:
            even += data[entry] * slopes[indices[entry]]
            odd += data[entry + one] * slopes[indices[entry + one]]
            entry += one + one
        if entry < stop:
            even += data[entry] * slopes[indices[entry]]
        scores[i] = even + odd


@helper
def sparse_gradient(X: Csr, start: int, rows: Array, n: int, sums: Array, factors: Array) -> None:
    """Add `n` rows, counted from `start` and each times its factor, to a column of `sums`."""
    data, indices, indptr = X[:3]
    for i in range(n):
        (entry, stop), factor = _entries(indptr, start + rows[i]), factors[i]
        prefetch(X.dense, (start + n + i) * X.dense.strides[0])
        while entry < stop:
            sums[indices[entry]] += data[entry] * factor
            entry += np.uintp(1)


@helper
def sparse_scores(
    X: Csr, start: int, rows: Array, n: int, slopes: Array, scores: Array, spare: Array
) -> None:
    """Put in `scores` the products of such rows with the slopes of several outputs."""
    data, indices, indptr = X[:3]
    for i in range(n):
        first, stop = _entries(indptr, start + rows[i])
        for k in range(0, slopes.shape[1], LANES):
            lanes = load(slopes, len(slopes) - 1, k)
            for entry in range(first, stop):
                lanes += data[entry] * load(slopes, indices[entry], k)
            store(spare, 0, k, lanes)
        for k in range(len(scores)):
            scores[k, i] = spare[0, k]


@helper
def sparse_gradients(
    X: Csr, start: int, rows: Array, n: int, sums: Array, scores: Array, spare: Array
) -> None:
    """Add such rows, each times its column of `scores`, to the `sums` of several outputs."""
    data, indices, indptr = X[:3]
    last = len(sums) - 1
    for i in range(n):
        first, stop = _entries(indptr, start + rows[i])
        for k in range(len(scores)):
            spare[0, k] = scores[k, i]
        for k in range(0, sums.shape[1], LANES):
            lanes = load(spare, 0, k)
            store(sums, last, k, load(sums, last, k) + lanes)
            for entry in range(first, stop):
                store(sums, indices[entry], k, load(sums, indices[entry], k) + data[entry] * lanes)
