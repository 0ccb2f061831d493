"""Add a node's entries up by rank, and scan the sums for the best cut.

`wl` and `wr` are the weights on the two sides of a cut, and `al` is the amount on its left.
"""

import math
from typing import Any

from cvkernel.kernels.trees.entries import Column, Room, Sums
from cvkernel.kernels.trees.nodes import (
    GINI,
    LARGEST,
    Cut,
    Node,
    Rule,
    better,
    class_gain,
    midpoint,
    pair_gain,
)
from cvkernel.kernels.trees.pointers import (
    BLOCK,
    at,
    count_below,
    count_bits,
    helper,
)
from cvkernel.kernels.trees.ranks import GAP, Ranks
from cvkernel.kernels.trees.simd import (
    LANES,
    first,
    load,
    most,
    repeat,
    store,
    where,
)

SLOTS_PER_ROW, _CACHED_SLOTS = 3, 1 << 15


@helper
def _assign_slots(room: Room, size: int, low: int, high: int, direct: int) -> int:
    """Number the entries' codes in order, with few numbers left out. Return the last number."""
    if high - low < direct:
        for i in range(size):
            room.slots[i] = room.codes[i] - low
        return high - low
    if size <= 3 * BLOCK:
        for i in range(BLOCK):
            room.codes[size + i] = LARGEST
        last = 0
        for i in range(size):
            slot = count_below(room.codes, room.codes[i])
            if size > BLOCK:
                slot += count_below(at(room.codes, BLOCK), room.codes[i])
            if size > 2 * BLOCK:
                slot += count_below(at(room.codes, 2 * BLOCK), room.codes[i])
            room.slots[i], last = slot, slot if slot > last else last
        return last
    # Each round marks six more bits of each code in a set, and counts the marks before its own.
    shift = 6
    while (high - low) >> shift > SLOTS_PER_ROW * size:
        shift += 6
    for i in range(size):
        room.slots[i] = (room.codes[i] - low) >> shift
    n_words = ((high - low) >> shift) + 1
    while shift:
        shift -= 6
        for i in range(size):
            room.words[room.slots[i]] |= 1 << ((room.codes[i] - low) >> shift & 63)
        marks = 0
        for word in range(n_words):
            room.before[word] = marks
            marks += count_bits(room.words[word])
        for i in range(size):
            word, bit = room.slots[i], (room.codes[i] - low) >> shift & 63
            room.slots[i] = room.before[word] + count_bits(room.words[word] & (1 << bit) - 1)
        for word in range(n_words):
            room.words[word] = 0
        n_words = marks
    return n_words - 1


@helper
def _screen_pair(rule: Rule, room: Room, sums: Sums, base: int, size: int, last: int) -> None:
    """Estimate the gain of a cut after each slot."""
    for i in range(size):
        slot = room.slots[i]
        room.bins[2 * slot] += room.weights[base + i]
        room.bins[2 * slot + 1] += room.amounts[base + i]
        room.slot_codes[slot] = room.codes[i]
    wl = al = 0.0
    for slot in range(last + 1):
        wl, al = wl + room.bins[2 * slot], al + room.bins[2 * slot + 1]
        room.bins[2 * slot] = room.bins[2 * slot + 1] = 0.0
        room.left_weights[slot], room.left_amounts[slot] = wl, al
    scale = (2 if rule.criterion == GINI else 1) / wl
    uncut = scale * al * (al - wl if rule.criterion == GINI else al)
    for slot in range(0, last, LANES):
        weights = load(room.left_weights, slot)
        lead = load(room.left_amounts, slot) * wl - al * weights
        store(room.gains, slot, uncut + scale * (lead * lead) / (weights * (wl - weights)))


@helper
def _x_log_x(room: Room, x: float) -> float:
    return float(room.x_log_x[int(x)] if room.has_logs else x * math.log2(x + 1e-300))


@helper
def _screen_classes(rule: Rule, room: Room, sums: Sums, base: int, size: int, last: int) -> None:
    """Do so for any classes. Each one's running sums are left in `class_bins`."""
    for i in range(size):
        slot = room.slots[i]
        room.class_bins[room.classes[base + i] * (last + 1) + slot] += room.weights[base + i]
        room.slot_codes[slot] = room.codes[i]
    on_left, on_right, room.left_weights[last] = room.left_amounts, room.gains, sums.weight
    for slot in range(last):
        room.left_weights[slot] = on_left[slot] = on_right[slot] = 0.0
    for k in range(sums.width):
        bins, left, total = at(room.class_bins, k * (last + 1)), 0.0, room.totals[k]
        for slot in range(last):
            left = bins[slot] = left + bins[slot]
            room.left_weights[slot] += left
            if rule.criterion == GINI:
                on_left[slot] += left * left
                on_right[slot] += (total - left) * (total - left)
            else:
                on_left[slot] += _x_log_x(room, left) + _x_log_x(room, total - left)
    for slot in range(last):
        wl, wr = room.left_weights[slot], sums.weight - room.left_weights[slot]
        if rule.criterion == GINI:
            room.gains[slot] = (on_left[slot] * wr + on_right[slot] * wl) / (wl * wr) - sums.weight
        else:
            room.gains[slot] = on_left[slot] - _x_log_x(room, wl) - _x_log_x(room, wr)


@helper
def _allowed_slots(
    rule: Rule, node: Node, room: Room, base: int, size: int, last: int
) -> tuple[int, int]:
    """Return the range of slots after which a cut leaves enough rows and weight on both sides."""
    start, stop = 0, last
    if rule.min_leaf > 1:
        for i in range(size):
            room.count_bins[room.slots[i]] += room.counts[base + i]
        n_left, n_right = room.count_bins[0] + 0, room.count_bins[last] + 0
        while n_left < rule.min_leaf:
            start, n_left = start + 1, n_left + room.count_bins[start + 1]
        while n_right < rule.min_leaf:
            stop, n_right = stop - 1, n_right + room.count_bins[stop - 1]
        for slot in range(last + 1):
            room.count_bins[slot] = 0.0
    while start < stop and room.left_weights[start] < node.min_weight:
        start += 1
    while start < stop and room.left_weights[last] - room.left_weights[stop - 1] < node.min_weight:
        stop -= 1
    return start, stop


@helper
def _settle(
    table: Ranks,
    rule: Rule,
    room: Room,
    sums: Sums,
    allowed: Any,
    last: int,
    column: Column,
    best: Cut,
) -> Cut:
    """Work out exactly the gains whose estimates are near the best."""
    start, stop = allowed
    while True:
        tops = repeat(-math.inf)
        for slot in range(start, stop, LANES):
            gains = where(first(stop - slot), load(room.gains, slot), -math.inf)
            tops = where(gains > tops, gains, tops)
        top = most(tops)
        if not top > best.gain - sums.slack:
            return best
        for slot in range(start, stop):
            if room.gains[slot] < top - sums.slack:
                continue
            room.gains[slot], wl, after = -math.inf, room.left_weights[slot], slot + 1
            if slot and wl == room.left_weights[slot - 1]:  # an empty slot
                continue
            while room.left_weights[after] == wl:
                after += 1
            code = room.slot_codes[slot] + 0
            below, above = table.values[code], table.values[room.slot_codes[after]]
            if above <= below + GAP:
                continue
            wr, al = sums.weight - wl, room.left_amounts[slot]
            if sums.width:
                for k in range(sums.width):
                    room.left[k] = room.class_bins[k * (last + 1) + slot]
                gain = class_gain(
                    rule.criterion, room.left, room.totals, room.right, sums.width, wl, wr
                )
            else:
                gain = pair_gain(rule.criterion, wl, al, wr, sums.amount - al)
            best = better(best, gain, column.number, code, midpoint(below, above), column.side)


@helper
def scan(
    table: Ranks, rule: Rule, node: Node, room: Room, sums: Sums, column: Column, best: Cut
) -> Cut:
    """Try every cut among a column's entries."""
    base, size = column.base, column.size
    direct = size + 4 if sums.width else min(SLOTS_PER_ROW * size, size + _CACHED_SLOTS)
    last = _assign_slots(room, size, column.low, column.high, direct)
    if sums.width:
        _screen_classes(rule, room, sums, base, size, last)
    else:
        _screen_pair(rule, room, sums, base, size, last)
    allowed = _allowed_slots(rule, node, room, base, size, last)
    best = _settle(table, rule, room, sums, allowed, last, column, best)
    for i in range(sums.width * (last + 1)):
        room.class_bins[i] = 0.0
    return best
