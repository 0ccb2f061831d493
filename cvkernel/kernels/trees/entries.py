"""Turn a node's rows into entries whose sums are exact, and part the rows by a cut.

So no result depends on the order of a sum, on how a column is stored, or on the rows that were
ranked but are not trained on. Weights and targets that would round are first moved to a grid, by
no more than their sum would round.
"""

import math
from typing import NamedTuple

from cvkernel.kernels.trees.nodes import (
    CHECKED,
    ENTROPY,
    EPSILON,
    EXACT,
    GINI,
    SQUARED_ERROR,
    Cut,
    Node,
    Rule,
    missing_code,
)
from cvkernel.kernels.trees.pointers import (
    Pointer,
    at,
    helper,
    pick,
)
from cvkernel.kernels.trees.ranks import Ranks
from cvkernel.kernels.trees.simd import (
    LANES,
    first,
    load,
    most,
    repeat,
    store,
    total,
    where,
)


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


class Column(NamedTuple):
    """A column's `size` entries from `base` on, their range of codes, and where missing ones go."""

    number: int
    base: int
    size: int
    low: int
    high: int
    side: int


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
def _find_cells(table: Ranks, node: Node, room: Room, column: int) -> int:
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
def sparse_entries(table: Ranks, node: Node, room: Room, sums: Sums, column: int) -> int:
    """Make entries of a sparse column's cells, and count them."""
    size = _find_cells(table, node, room, column)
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
def partition(table: Ranks, node: Node, room: Room, cut: Cut, is_sparse: bool) -> int:
    """Move the rows that go left to the front, in order, and count them."""
    sides, missing = room.classes, missing_code(table, cut.column, cut.side)
    if table.offsets[cut.column] < 0:
        usual = table.usual[cut.column] <= cut.code
        for i in range(node.size):
            sides[i] = usual
        for i in range(_find_cells(table, node, room, cut.column)):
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
