"""Find a node's best cut in one column without a sort, in the way that suits its size."""

import math
from typing import Any

import numpy as np

from cvkernel.kernels.trees import histogram
from cvkernel.kernels.trees.entries import Column, Room, Sums, sparse_entries
from cvkernel.kernels.trees.nodes import (
    CHECKED,
    LARGEST,
    Cut,
    Node,
    Rule,
    better,
    class_gain,
    code_range,
    draw_cut,
    draw_threshold,
    last_code,
    midpoint,
    pair_gain,
    read_codes,
)
from cvkernel.kernels.trees.pointers import (
    Pointer,
    at,
    helper,
)
from cvkernel.kernels.trees.ranks import GAP, PLAIN, TWO_VALUED, Ranks
from cvkernel.kernels.trees.simd import (
    LANES,
    first,
    least,
    load,
    most,
    repeat,
    store,
    total,
    where,
)

_FEW = 32


@helper
def _is_allowed(rule: Rule, node: Node, wl: Any, wr: Any, count: Any) -> Any:
    has_rows = (count >= rule.min_leaf) & (count <= node.size - rule.min_leaf)
    return has_rows & (wl >= node.min_weight) & (wr >= node.min_weight)


@helper
def _one_cut(
    rule: Rule, node: Node, room: Room, sums: Sums, base: int, size: int, code: int
) -> float:
    """Return the gain of one cut."""
    weights = amounts = counts = repeat(0.0)
    for i in range(0, size, LANES):
        is_left = first(size - i) & (load(room.codes, i) <= code)
        weights = where(is_left, weights + load(room.weights, base + i), weights)
        amounts = where(is_left, amounts + load(room.amounts, base + i), amounts)
        counts = where(is_left, counts + load(room.counts, base + i), counts)
    wl = total(weights)
    if not _is_allowed(rule, node, wl, sums.weight - wl, total(counts)):
        return -math.inf
    if not sums.width:
        al = total(amounts)
        return pair_gain(rule.criterion, wl, al, sums.weight - wl, sums.amount - al)
    for k in range(sums.width):
        weights = repeat(0.0)
        for i in range(0, size, LANES):
            is_left = first(size - i) & (load(room.codes, i) <= code)
            is_left = is_left & (load(room.classes, base + i) == k)
            weights = where(is_left, weights + load(room.weights, base + i), weights)
        room.left[k] = total(weights)
    return class_gain(
        rule.criterion, room.left, room.totals, room.right, sums.width, wl, sums.weight - wl
    )


@helper
def _try_each_entry(
    table: Ranks, rule: Rule, node: Node, room: Room, sums: Sums, column: Column, best: Cut
) -> Cut:
    """For a few entries, work out the gain of a cut after each by comparing it with all."""
    base, size, top = column.base, column.size, repeat(-math.inf)
    for i in range(0, size, LANES):
        own, wl = load(room.codes, i), repeat(0.0)
        al = count = wl
        for other in range(size):
            is_left = own >= room.codes[other]
            wl = where(is_left, wl + room.weights[base + other], wl)
            al = where(is_left, al + room.amounts[base + other], al)
            count = where(is_left, count + room.counts[base + other], count)
        gains = pair_gain(rule.criterion, wl, al, sums.weight - wl, sums.amount - al)
        is_cut = first(size - i) & _is_allowed(rule, node, wl, sums.weight - wl, count)
        gains = where(is_cut, gains, -math.inf)
        store(room.gains, i, gains)
        top = where(gains > top, gains, top)
    gain = most(top)
    while gain > best.gain - (sums.slack if rule.sums == CHECKED else 0.0):
        codes = afters = repeat(np.int32(LARGEST))
        for i in range(0, size, LANES):
            own = load(room.codes, i)
            codes = where((load(room.gains, i) == gain) & (own < codes), own, codes)
        code, top = least(codes), repeat(-math.inf)
        for i in range(0, size, LANES):
            own = load(room.codes, i)
            afters = where(first(size - i) & (own > code) & (own < afters), own, afters)
            gains = where(own == code, -math.inf, load(room.gains, i))
            store(room.gains, i, gains)
            top = where(gains > top, gains, top)
        below, above = table.values[code], table.values[least(afters)]
        if not above <= below + GAP:
            best = better(best, gain, column.number, code + 0, midpoint(below, above), column.side)
        gain = most(top)
    return best


@helper
def search(
    table: Ranks,
    rule: Rule,
    node: Node,
    room: Room,
    sums: Sums,
    state: Pointer,
    column: int,
    best: Cut,
) -> tuple[bool, Cut]:
    """Return whether the column varies within the node, and the best cut so far."""
    values, size, base = table.values, node.size, 0
    if sums.is_tallied and table.kinds[column] != PLAIN:
        tally, low = at(room.tallies, 4 * column), table.firsts[column] + 0
        if not tally[2] or (tally[2] == size and table.kinds[column] == TWO_VALUED):
            return False, best
        if table.kinds[column] == TWO_VALUED and not sums.width:
            wl, al, threshold = tally[0], tally[1], midpoint(values[low], values[low + 1])
            if table.usual[column] == low:
                wl, al = sums.weight - wl, sums.amount - al
            if rule.is_random:
                threshold = draw_threshold(table, state, low, low + 1)
            if _is_allowed(rule, node, wl, sums.weight - wl, tally[2]):
                gain = pair_gain(rule.criterion, wl, al, sums.weight - wl, sums.amount - al)
                best = better(best, gain, column, low, threshold, -1)
            return True, best
    if table.offsets[column] < 0:
        size, base = sparse_entries(table, node, room, sums, column), room.spare
        low, high = code_range(room.codes, size)
    else:
        low, high = read_codes(table, node, room.codes, column)
    if low == high or values[high] <= values[low] + GAP:
        return False, best

    # With missing values, all cuts are tried with them on the right and then on the left.
    has_missing = math.isnan(values[high])
    code, threshold, side = low, midpoint(values[low], values[high]), 0 if has_missing else -1
    if rule.is_random:
        code, threshold, side = draw_cut(table, state, room.codes, size, low, high)
    while True:
        if side == 1:
            present = last_code(table, room.codes, size, math.inf)
            for i in range(0, size, LANES):
                own = load(room.codes, i)
                store(room.codes, i, where(own == high, low, own))
            high = present
        entries = Column(column, base, size, low, high, side)
        if rule.is_random or (high == low + 1 and side < 1):
            gain = _one_cut(rule, node, room, sums, base, size, code)
            best = better(best, gain, column, code, threshold, side)
        elif size <= _FEW and not sums.width:
            best = _try_each_entry(table, rule, node, room, sums, entries, best)
        else:
            best = histogram.scan(table, rule, node, room, sums, entries, best)
        if side or rule.is_random:
            return True, best
        side = 1
