"""Find a node's best cut in one column without a sort: add its rows up by rank, and scan the sums.

The sums are exact, so no result depends on their order, on how a column is stored, or on the rows
that were ranked but are not trained on. Weights and targets that would round are first moved to a
grid, by no more than their sum would round.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from cvkernel.kernels.trees.nodes import (
    CHECKED,
    ENTROPY,
    EPSILON,
    EXACT,
    GINI,
    LARGEST,
    SQUARED_ERROR,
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
    missing_code,
    pair_gain,
    read_codes,
)
from cvkernel.kernels.trees.pointers import (
    BLOCK,
    Pointer,
    at,
    count_below,
    count_bits,
    helper,
    pick,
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
SLOTS_PER_ROW = 3


class Room(NamedTuple):
    """Scratch space. The bins, `words` and `tallies` are all zeros between uses.

    An entry is a row of the node, or from `spare` on, a sparse column's cell or all its usual
    cells of one class. It has a weight, an amount, a class and a count of rows.
    """

    codes: Pointer
    slots: Pointer
    weights: Pointer
    amounts: Pointer
    classes: Pointer
    counts: Pointer
    spare: int
    words: Pointer
    before: Pointer
    bins: Pointer
    class_bins: Pointer
    count_bins: Pointer
    slot_codes: Pointer
    left_weights: Pointer
    left_amounts: Pointer
    gains: Pointer
    totals: Pointer
    left: Pointer
    right: Pointer
    tallies: Pointer
    positions: Pointer
    x_log_x: Pointer
    has_logs: bool


class Sums(NamedTuple):
    """A node's total `weight`, and its `amount` or, if `width` is over 0, that many classes.

    The amount is the sum of targets, or the weight of one of two classes. Gains that are within
    `slack` of each other may be in another order when they are worked out exactly.
    """

    weight: float
    amount: float
    width: int
    slack: float
    is_tallied: bool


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
            is_left = (
                first(size - i)
                & (load(room.codes, i) <= code)
                & (load(room.classes, base + i) == k)
            )
            weights = where(is_left, weights + load(room.weights, base + i), weights)
        room.left[k] = total(weights)
    return class_gain(
        rule.criterion, room.left, room.totals, room.right, sums.width, wl, sums.weight - wl
    )


@helper
def _is_allowed(rule: Rule, node: Node, wl: Any, wr: Any, count: Any) -> Any:
    has_rows = (count >= rule.min_leaf) & (count <= node.size - rule.min_leaf)
    return has_rows & (wl >= node.min_weight) & (wr >= node.min_weight)


@helper
def _try_each_entry(
    table: Ranks,
    rule: Rule,
    node: Node,
    room: Room,
    sums: Sums,
    base: int,
    size: int,
    cut: Cut,
    best: Cut,
) -> Cut:
    """For a few entries, work out the gain of a cut after each by comparing it with all."""
    top = repeat(-math.inf)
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
            best = better(best, gain, cut.column, code + 0, midpoint(below, above), cut.side)
        gain = most(top)
    return best


@helper
def prepare(table: Ranks, rule: Rule, node: Node, room: Room, is_tallied: bool) -> Sums:
    """Make an entry of each row, with a number for each class that the node has."""
    width, second, largest = 0, 0, 1.0
    if rule.criterion == SQUARED_ERROR:
        sizes = repeat(0.0)
        for i in range(0, node.size, LANES):
            own = where(first(node.size - i), load(node.targets, i), 0.0)
            sizes = where(own * own > sizes, own * own, sizes)
        largest = math.sqrt(most(sizes))
    else:
        for k in range(rule.width):
            room.before[k], room.totals[width] = width, node.totals[k] * (rule.sums == EXACT)
            width, second = width + (node.totals[k] > 0), pick(node.totals[k] > 0, k, second)
        width = 0 if width <= 2 and rule.criterion == GINI else width
    # To add and subtract a large number rounds to a grid, on which all sums are exact.
    large = 0.0 if rule.sums == EXACT else 4 * node.weight
    unit, larger = (large + 2 * EPSILON * large) - large, large * largest
    weights = amounts = repeat(0.0)
    for i in range(0, node.size, LANES):
        own, targets = (load(node.weights, i) + large) - large, load(node.targets, i)
        own = where(own > unit, own, unit)
        if rule.criterion == SQUARED_ERROR:
            shares = (own * targets + larger) - larger
        else:
            shares = where(targets == second, own, 0.0)
        store(room.weights, i, own)
        store(room.amounts, i, shares)
        weights = weights + where(first(node.size - i), own, 0.0)
        amounts = amounts + where(first(node.size - i), shares, 0.0)
    weight, amount = total(weights), total(amounts)
    for i in range(node.size if width else 0):
        room.classes[i] = room.before[int(node.targets[i])]
        if rule.sums != EXACT:
            room.totals[room.classes[i]] += room.weights[i]
    for i in range(node.size if is_tallied else 0):
        mine, share = room.weights[i], room.amounts[i]
        for cell in range(table.row_starts[node.rows[i]], table.row_starts[node.rows[i] + 1]):
            tally = at(room.tallies, 4 * table.row_columns[cell])
            tally[0], tally[1], tally[2] = tally[0] + mine, tally[1] + share, tally[2] + 1
    slack = 64 * EPSILON * weight * largest * largest * (node.size if rule.sums == CHECKED else 1)
    slack *= 64 * width if rule.criterion == ENTROPY else 1
    return Sums(weight, amount, width, slack, is_tallied)


@helper
def clear_tallies(table: Ranks, node: Node, room: Room, n_columns: int) -> None:
    """Zero what `prepare` tallied, in the quicker way."""
    if n_columns < 64 * node.size:
        for i in range(4 * n_columns):
            room.tallies[i] = 0.0
        return
    for i in range(node.size):
        for cell in range(table.row_starts[node.rows[i]], table.row_starts[node.rows[i] + 1]):
            tally = at(room.tallies, 4 * table.row_columns[cell])
            tally[0] = tally[1] = tally[2] = 0.0


@helper
def find_cells(table: Ranks, node: Node, room: Room, column: int) -> int:
    """Put a sparse column's unusual cells in `codes`, their places in `slots`, and count them."""
    start, stop, found = table.column_starts[column], table.column_starts[column + 1], 0
    if stop - start < 32 * node.size:
        for cell in range(start, stop):
            place = room.positions[table.column_rows[cell]] - node.start
            room.slots[found], room.codes[found] = place, table.column_codes[cell]
            found += (place >= 0) & (place < node.size)
        return found
    for place in range(node.size):
        cell, span = start + 0, stop - start
        while span > 1:
            ahead = cell + (span >> 1)
            cell = pick(table.column_rows[ahead] <= node.rows[place], ahead, cell)
            span -= span >> 1
        room.slots[found], room.codes[found] = place, table.column_codes[cell]
        found += table.column_rows[cell] == node.rows[place]
    return found


@helper
def _sparse_entries(table: Ranks, node: Node, room: Room, sums: Sums, column: int) -> int:
    size = find_cells(table, node, room, column)
    if not size:
        room.codes[0] = table.usual[column]
        return 1
    weight, amount, count = sums.weight, sums.amount, node.size - size
    for k in range(sums.width):
        room.left[k] = room.totals[k]
    for i in range(size):
        place, entry = room.slots[i], room.spare + i
        room.weights[entry], room.amounts[entry] = room.weights[place], room.amounts[place]
        room.classes[entry], room.counts[entry] = room.classes[place], 1
        weight, amount = weight - room.weights[place], amount - room.amounts[place]
        if sums.width:
            room.left[room.classes[place]] -= room.weights[place]
    for k in range(0 if not count else sums.width if sums.width else 1):
        entry = room.spare + size
        room.weights[entry], room.amounts[entry] = room.left[k] if sums.width else weight, amount
        room.classes[entry], room.counts[entry] = k, 0 if k else count
        room.codes[size] = table.usual[column]
        size += 1
    return size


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
        size, base = _sparse_entries(table, node, room, sums, column), room.spare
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
        cut = Cut(0.0, 0.0, column, code, threshold, side)
        if rule.is_random or (high == low + 1 and side < 1):
            best = better(
                best,
                _one_cut(rule, node, room, sums, base, size, code),
                column,
                code,
                threshold,
                side,
            )
        elif size <= _FEW and not sums.width:
            best = _try_each_entry(table, rule, node, room, sums, base, size, cut, best)
        else:
            last = _assign_slots(
                room, size, low, high, size + 4 if sums.width else SLOTS_PER_ROW * size
            )
            if sums.width:
                _screen_classes(rule, room, sums, base, size, last)
            else:
                _screen_pair(rule, room, sums, base, size, last)
            start, stop = _allowed_slots(rule, node, room, base, size, last)
            best = _settle(table, rule, room, sums, start, stop, last, cut, best)
            for i in range(sums.width * (last + 1)):
                room.class_bins[i] = 0.0
        if side or rule.is_random:
            return True, best
        side = 1


@helper
def _settle(
    table: Ranks,
    rule: Rule,
    room: Room,
    sums: Sums,
    start: int,
    stop: int,
    last: int,
    cut: Cut,
    best: Cut,
) -> Cut:
    """Work out exactly the gains whose estimates are near the best."""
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
            best = better(best, gain, cut.column, code, midpoint(below, above), cut.side)


@helper
def partition(table: Ranks, node: Node, room: Room, cut: Cut, is_sparse: bool) -> int:
    """Move the rows that go left to the front, in order, and count them."""
    sides, missing = room.classes, missing_code(table, cut.column, cut.side)
    if table.offsets[cut.column] < 0:
        usual = table.usual[cut.column] <= cut.code
        for i in range(node.size):
            sides[i] = usual
        for i in range(find_cells(table, node, room, cut.column)):
            sides[room.slots[i]] = room.codes[i] <= cut.code
    else:
        codes = at(table.codes, table.offsets[cut.column])
        for i in range(node.size):
            sides[i] = (codes[node.rows[i]] <= cut.code) | (codes[node.rows[i]] == missing)
    kept = 0
    for i in range(node.size):
        row, weight, target = node.rows[i], node.weights[i], node.targets[i]
        node.rows[kept], node.weights[kept], node.targets[kept] = row, weight, target
        room.slots[i - kept], room.weights[i - kept], room.amounts[i - kept] = row, weight, target
        kept += sides[i]
    for i in range(node.size - kept):
        node.rows[kept + i], node.weights[kept + i] = room.slots[i], room.weights[i]
        node.targets[kept + i] = room.amounts[i]
    for i in range(node.size if is_sparse else 0):
        room.positions[node.rows[i]] = node.start + i
    return kept
