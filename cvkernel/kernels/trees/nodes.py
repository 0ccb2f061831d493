"""What both ways to find a cut share. Each formula rounds just as scikit-learn's does."""

import math
from typing import NamedTuple

import numpy as np

from cvkernel.kernels.trees.pointers import Pointer, at, helper, pick
from cvkernel.kernels.trees.ranks import Ranks
from cvkernel.kernels.trees.simd import (
    LANES,
    first,
    gather,
    least,
    load,
    most,
    repeat,
    store,
    where,
)

SQUARED_ERROR, GINI, ENTROPY = range(3)
EXACT, ROUNDED, CHECKED = range(3)
"""Sums are exact in any order; or they are not; or a choice that rounding could turn is refused."""
EPSILON, LARGEST = 2.0**-52, 2**31 - 1
_LN_2 = math.log(2.0)


class Rule(NamedTuple):
    """How a tree grows. `width` counts the classes, or is 1. No `max_leaves` is 0."""

    criterion: int
    width: int
    is_random: bool
    max_features: int
    min_leaf: int
    max_leaves: int
    min_decrease: float
    min_split: int
    max_depth: int
    sums: int


class Node(NamedTuple):
    """The `size` rows that are being split, from `start` among the tree's, with their sums."""

    start: int
    size: int
    rows: Pointer
    weights: Pointer
    targets: Pointer
    weight: float
    totals: Pointer
    min_weight: float


class Cut(NamedTuple):
    """The best cut so far. Codes up to `code` go left, and missing values if `side` is 1.

    `side` is -1 if the node has none. `runner_up` is right only where it is near the `gain`.
    """

    gain: float
    runner_up: float
    column: int
    code: int
    threshold: float
    side: int


@helper
def code_range(codes: Pointer, size: int) -> tuple[int, int]:
    """Return the least code and the greatest."""
    low = high = repeat(codes[0])
    for i in range(0, size, LANES):
        own = where(first(size - i), load(codes, i), codes[0])
        low, high = where(own < low, own, low), where(own > high, own, high)
    return least(low) + 0, most(high) + 0


@helper
def last_code(table: Ranks, codes: Pointer, size: int, bound: float) -> int:
    """Return the greatest of the codes whose values are not missing or over the bound."""
    found, rounded = repeat(np.int32(0)), np.float32(bound)
    for i in range(0, size, LANES):
        own = where(first(size - i), load(codes, i), codes[0])
        values = gather(table.values, own)
        own = where(values <= rounded if rounded <= bound else values < rounded, own, 0)
        found = where(own > found, own, found)
    return int(most(found)) + 0


@helper
def read_codes(table: Ranks, node: Node, codes: Pointer, column: int) -> tuple[int, int]:
    """Copy the node's codes in a dense column, and return their range."""
    source = at(table.codes, table.offsets[column])
    for i in range(0, node.size, LANES):
        store(codes, i, gather(source, load(node.rows, i)))
    return code_range(codes, node.size)


@helper
def better(best: Cut, gain: float, column: int, code: int, threshold: float, side: int) -> Cut:
    """Weigh another cut. The first of equals wins."""
    if gain > best.gain:
        return Cut(gain, best.gain, column, code, threshold, side)
    second = gain if gain > best.runner_up else best.runner_up
    return Cut(best.gain, second, best.column, best.code, best.threshold, best.side)


@helper
def midpoint(below: float, above: float) -> float:
    """Return the threshold between two values, of which the second may be missing."""
    return below / 2.0 + above / 2.0 if above == above else math.inf


@helper
def impurity(criterion: int, sums: Pointer, width: int, weight: float, squares: float) -> float:
    """Return a node's impurity from its classes' weights, or its sum and `squares` of targets."""
    if criterion == SQUARED_ERROR:
        mean = sums[0] / weight
        return float(squares / weight - mean * mean)
    total = 0.0
    for k in range(width):
        if criterion == GINI:
            total += sums[k] * sums[k]
        elif sums[k] > 0:
            total -= sums[k] / weight * (math.log(sums[k] / weight) / _LN_2)
    return 1.0 - total / (weight * weight) if criterion == GINI else total


@helper
def class_gain(
    criterion: int, left: Pointer, totals: Pointer, right: Pointer, width: int, wl: float, wr: float
) -> float:
    """Return a cut's gain, up to a constant, from the classes' weights on its left."""
    for k in range(width):
        right[k] = totals[k] - left[k]
    on_right = -wr * impurity(criterion, right, width, wr, 0.0)
    return on_right - wl * impurity(criterion, left, width, wl, 0.0)


@helper
def pair_gain(criterion: int, wl: float, al: float, wr: float, ar: float) -> float:
    """Do so from each side's weight, and its sum of targets or weight of one of two classes."""
    if criterion == SQUARED_ERROR:
        return al * al / wl + ar * ar / wr
    left, right = (wl - al) * (wl - al) + al * al, (wr - ar) * (wr - ar) + ar * ar
    return 0.0 - wr * (1.0 - right / (wr * wr)) - wl * (1.0 - left / (wl * wl))


@helper
def draw(state: Pointer) -> int:
    """Step Marsaglia's 32-bit xorshift generator, and return 31 bits."""
    word = (state[0] ^ state[0] << 13) & 0xFFFFFFFF
    word ^= word >> 17
    state[0] = (word ^ word << 5) & 0xFFFFFFFF
    return int(state[0] & 0x7FFFFFFF)


@helper
def draw_threshold(table: Ranks, state: Pointer, low: int, high: int) -> float:
    """Draw an extra tree's threshold between two codes."""
    start, stop = table.values[low] + 0.0, table.values[high] + 0.0
    threshold = (stop - start) * draw(state) / 0x7FFFFFFF + start
    return float(start if threshold == stop else threshold)


@helper
def draw_cut(
    table: Ranks, state: Pointer, codes: Pointer, size: int, low: int, high: int
) -> tuple[int, float, int]:
    """Draw an extra tree's cut among codes with this range. Return its code, threshold and side."""
    has_missing = math.isnan(table.values[high])
    high = last_code(table, codes, size, math.inf) if has_missing else high
    threshold, span = draw_threshold(table, state, low, high), high - low + 1
    if size <= 6 * LANES and span > 4:
        low, span = last_code(table, codes, size, threshold), 0
    while span > 1:
        low = pick(table.values[low + (span >> 1)] <= threshold, low + (span >> 1), low)
        span -= span >> 1
    return low, threshold, draw(state) & 1 if has_missing else -1


@helper
def missing_code(table: Ranks, column: int, side: int) -> int:
    """Return the code that goes left although it is the largest, or -1."""
    return table.firsts[column + 1] - 1 if side == 1 else -1
