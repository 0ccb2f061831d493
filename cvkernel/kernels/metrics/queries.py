"""Score the ranking within each query. A tie scores the mean over all orders of its rows."""

import numpy as np

from cvkernel.kernels.folds.split import rows_by_id
from cvkernel.kernels.jit import Array, as_kernel_input, kernel, plain_part
from cvkernel.kernels.threads import CHUNK_ROWS, map_chunks

NDCG, AVERAGE_PRECISION, RECIPROCAL_RANK = range(3)
_SHORT = 128
"""Longer queries are put in order beforehand, by NumPy's SIMD sort."""


@kernel
def _number_queries(
    queries: Array, rows: Array, bounds: Array, seen: Array, known: Array, out: Array
) -> Array:
    edges = np.zeros(len(bounds), np.intp)
    copies, firsts = known[0], known[1]
    total = 0
    for segment in range(len(bounds) - 1):
        positions = range(bounds[segment], bounds[segment + 1])
        for i in positions:
            out[i] = seen[rows[i]]
            seen[rows[i]] += 1
            copies[queries[i]] = max(copies[queries[i]], out[i] + 1)
        for i in positions:
            query = queries[i]
            if copies[query]:
                firsts[query] = total
                total += copies[query]
                copies[query] = 0
            out[i] += firsts[query]
            seen[rows[i]] = 0
        edges[segment + 1] = total
    return edges


def number_queries(queries: Array, rows: Array, bounds: Array) -> tuple[Array, Array]:
    """Number the queries, segment after segment, and return the segments' bounds among them.

    `rows` holds row numbers. A resample repeats them, and the second copy of each row then belongs
    to a second query, so that no row is ranked against itself.
    """
    seen = np.zeros(int(rows.max(initial=0)) + 1, np.int32)
    known = np.zeros((2, int(queries.max(initial=0)) + 1), np.int32)
    out = np.empty(len(queries), np.int32)
    queries, rows, bounds = map(as_kernel_input, (queries, rows, bounds))
    return out, _number_queries(queries, rows, bounds, seen, known, out)


@kernel
def _order_down(values: Array, order: Array) -> None:
    """Fill `order` with the positions of `values`, greatest first. Long `values` must rise."""
    if len(values) > _SHORT:
        for place in range(len(values)):
            order[place] = len(values) - 1 - place
        return
    # Counting the rows ahead of each vectorises, and a sort's branches would be mispredicted.
    order[:] = -1
    for position in range(len(values)):
        value, ahead = values[position], 0
        for other in range(len(values)):
            ahead += values[other] > value
        while order[ahead] >= 0:
            ahead += 1
        order[ahead] = position


@kernel
def _end_of_tie(scores: Array, order: Array, start: int) -> int:
    stop = start + 1
    while stop < len(order) and scores[order[stop]] == scores[order[start]]:
        stop += 1
    return stop


@kernel
def _gain(relevance: Array, scores: Array, order: Array, discounts: Array) -> float:
    total, start = 0.0, 0
    while start < len(order) and discounts[start] > 0:
        stop = _end_of_tie(scores, order, start)
        gain = discount = 0.0
        for place in range(start, stop):
            gain += relevance[order[place]]
            discount += discounts[place]
        total += gain * discount / (stop - start)
        start = stop
    return total


@kernel
def _by_hits(kind: int, relevance: Array, scores: Array, order: Array) -> float:
    """Return the average precision or the reciprocal rank (McSherry and Najork, 2008)."""
    total, found, start = 0.0, 0, 0
    while start < len(order):
        stop, hits = _end_of_tie(scores, order, start), 0
        for place in range(start, stop):
            hits += relevance[order[place]] > 0
        size = stop - start
        if hits and kind == RECIPROCAL_RANK:
            none_yet = 1.0
            for step in range(size - hits + 1):
                chance = hits / (size - step)
                total += none_yet * chance / (start + step + 1)
                none_yet *= 1 - chance
            return total
        if hits:
            others = (hits - 1) / max(size - 1, 1)
            for step in range(size):
                total += hits / size * (found + 1 + step * others) / (start + step + 1)
        found, start = found + hits, stop
    return total / max(found, 1)


@kernel
def _score_queries(
    kind: int,
    columns: tuple[Array, Array],
    weights: Array | None,
    members: tuple[Array, Array],
    bounds: Array,
    discounts: Array,
    out: Array,
) -> None:
    longest = len(discounts)
    room, places = np.empty((2, longest)), np.empty(longest, np.intp)
    for query in range(len(out)):
        size, mass = bounds[query + 1] - bounds[query], 0.0
        relevance, scores, order = room[0, :size], room[1, :size], places[:size]
        is_known = True
        for i in range(size):
            row = members[0][bounds[query] + i]
            relevance[i], scores[i] = columns[0][row], columns[1][row]
            mass += 1.0 if weights is None else weights[row]
            is_known &= scores[i] == scores[i]
        _order_down(scores, order)
        if kind == NDCG:
            gain = _gain(relevance, scores, order, discounts)
            for i in range(size):
                relevance[i] = members[1][bounds[query] + i]
            _order_down(relevance, order)
            ideal = _gain(relevance, relevance, order, discounts)
            score = min(gain / ideal, 1.0) if ideal > 0 else 0.0
        else:
            score = _by_hits(kind, relevance, scores, order)
        out[query, 0], out[query, 1] = score if is_known else np.nan, mass / max(size, 1)


def score_queries(
    kind: int, relevance: Array, scores: Array, weights: Array | None, queries: Array, k: int | None
) -> Array:
    """Return each query's score and the mean weight of its rows, as two columns.

    `queries` numbers them from 0, with none left out. NDCG counts the first `k` places, or all.
    """
    rows, bounds = rows_by_id(queries, int(queries.max()) + 1)
    discounts = 1 / np.log2(np.arange(np.diff(bounds).max()) + 2)
    discounts[len(discounts) if k is None else k :] = 0
    columns = as_kernel_input(relevance), as_kernel_input(scores)
    gains = columns[0][rows if kind == NDCG else rows[:0]]
    masses, out = plain_part(weights, slice(None)), np.empty((len(bounds) - 1, 2))

    def work(some: slice) -> None:
        edges = bounds[some.start : some.stop + 1]
        for query in np.flatnonzero(np.diff(edges) > _SHORT):
            own = slice(edges[query], edges[query + 1])
            rows[own] = rows[own][columns[1][rows[own]].argsort()]
            gains[own].sort()
        _score_queries(kind, columns, masses, (rows, gains), edges, discounts, out[some])

    map_chunks(work, len(out), max(CHUNK_ROWS // 8 * len(out) // len(queries), 1))
    return out
