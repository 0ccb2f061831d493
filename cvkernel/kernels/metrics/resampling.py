"""Resamples of the rows. Each draw has its own seed, so threads and batches change no result."""

from itertools import pairwise

import numpy as np

from cvkernel.kernels.jit import Array, as_kernel_input, kernel, plain_part
from cvkernel.kernels.threads import map_chunks

_DRAW_ROWS = 1 << 20


@kernel
def _draw(seed: np.uint64, out_of_bag: bool, counts: Array) -> None:
    """Count how often each unit comes up in as many draws as there are units (SplitMix64)."""
    size, half = np.uint64(len(counts)), np.uint64(32)
    for unit in range(len(counts)):
        counts[unit] = 0
    state = seed
    for pair in range((len(counts) + 1) // 2):
        state += np.uint64(0x9E3779B97F4A7C15)
        word = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        word ^= word >> np.uint64(31)
        counts[((word >> half) * size) >> half] += 1
        counts[((word & np.uint64(0xFFFFFFFF)) * size) >> half] += 2 * pair + 1 < len(counts)
    if out_of_bag:
        for unit in range(len(counts)):
            counts[unit] = counts[unit] == 0


@kernel
def _repeat_rows(units: Array, counts: Array) -> Array:
    total = 0
    for row in range(len(units)):
        total += counts[np.uint64(units[row])]
    rows, filled = np.empty(total + 3, np.intp), 0
    for row in range(len(units)):
        count = counts[np.uint64(units[row])]
        # Three stores cover nearly every count without a branch.
        rows[filled] = rows[filled + 1] = rows[filled + 2] = row
        for extra in range(3, count):
            rows[filled + extra] = row
        filled += count
    return rows[:total]


def resampled_rows(
    units: Array, n_units: int, seeds: Array, out_of_bag: bool
) -> tuple[Array, Array]:
    """Return the rows of each seed's draw, one draw after another, and the bounds between them."""
    units, counts, draws = as_kernel_input(units), np.empty(n_units, np.uint8), []
    for seed in seeds:
        _draw(seed, out_of_bag, counts)
        draws.append(_repeat_rows(units, counts))
    return np.concatenate(draws), np.cumsum([0, *map(len, draws)])


@kernel
def _auc(
    units: tuple[Array, Array],
    weights: tuple[Array, Array] | None,
    ties: tuple[Array, Array],
    edges: tuple[Array, Array],
    counts: Array,
    below: Array,
) -> float:
    negative, positive = units
    total = below[0] = 0
    for i in range(len(negative)):
        total += counts[negative[i]] * (1 if weights is None else weights[0][i])
        below[i + 1] = total
    wins = pairs = 0.0
    for segment in range(len(edges[0]) - 1):
        first, last = below[edges[0][segment]], below[edges[0][segment + 1]]
        won = mass = total - total
        for i in range(np.uint64(edges[1][segment]), np.uint64(edges[1][segment + 1])):
            weight = counts[positive[i]] * (1 if weights is None else weights[1][i])
            won += weight * (below[ties[0][i]] + below[ties[1][i]] - 2 * first)
            mass += weight
        wins += won
        pairs += 2.0 * mass * (last - first)
    return wins / pairs


def resampled_aucs(
    labels: Array,
    scores: Array,
    weights: Array | None,
    bounds: Array,
    units: Array,
    n_units: int,
    seeds: Array,
    out_of_bag: bool,
) -> Array:
    """Return each seed's draw's AUC over the pairs within a segment. The rows are sorted once."""
    order = np.concatenate([a + np.argsort(scores[a:b]) for a, b in pairwise(bounds.tolist())])
    ordered = scores[order]
    is_new = np.append(True, ordered[1:] != ordered[:-1])
    is_new[bounds[:-1]] = True
    places = np.flatnonzero(labels[order] == 0), np.flatnonzero(labels[order] == 1)
    sides, ranks = (order[places[0]], order[places[1]]), np.cumsum(is_new)
    low, high = ranks[places[0]], ranks[places[1]]
    edges = places[0].searchsorted(bounds), places[1].searchsorted(bounds)
    ties = (
        low.searchsorted(high, "left").astype(np.uint32),
        low.searchsorted(high, "right").astype(np.uint32),
    )
    members = units[sides[0]].astype(np.uint32), units[sides[1]].astype(np.uint32)
    masses = None if weights is None else (weights[sides[0]], weights[sides[1]])

    def score(batch: slice) -> list[float]:
        counts = np.empty(n_units, np.uint8)
        below = np.empty(len(low) + 1, np.int64 if weights is None else np.float64)
        areas = []
        for seed in seeds[batch]:
            _draw(seed, out_of_bag, counts)
            areas.append(_auc(members, masses, ties, edges, counts, below))
        return areas

    return np.concatenate(map_chunks(score, len(seeds), max(_DRAW_ROWS // len(units), 1)))


@kernel
def _sorted_aucs(labels: Array, scores: Array, weights: Array | None, bounds: Array) -> Array:
    areas = np.empty(len(bounds) - 1)
    for segment in range(len(areas)):
        wins = negative = positive = negative_below = positive_below = 0.0
        last = bounds[segment + 1] - 1
        for row in range(bounds[segment], last + 1):
            weight = 1.0 if weights is None else weights[row]
            positive += weight * (labels[row] == 1)
            negative += weight * (labels[row] != 1)
            if row == last or scores[row + 1] != scores[row]:  # a run of tied scores ends
                wins += (positive - positive_below) * (negative + negative_below)
                negative_below, positive_below = negative, positive
        areas[segment] = wins / (2 * negative * positive)
    return areas


def sorted_aucs(labels: Array, scores: Array, weights: Array | None, bounds: Array) -> Array:
    """Return the AUC of each segment, within which the scores must not fall."""
    labels, scores, bounds = map(as_kernel_input, (labels, scores, bounds))
    return _sorted_aucs(labels, scores, plain_part(weights, slice(None)), bounds)
