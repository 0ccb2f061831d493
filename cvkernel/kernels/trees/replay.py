"""Find a node's best cut in one column with every sum in scikit-learn's own order.

Where sums round, their order decides between cuts that tie, and each of scikit-learn's unstable
sorts starts from the order that the last one left. So this makes the very same permutations, but
without a jump that depends on the data. A key holds a row's code above its place in the node.
"""

import math
from typing import NamedTuple

from cvkernel.kernels.trees.nodes import (
    SQUARED_ERROR,
    Cut,
    Node,
    Rule,
    better,
    class_gain,
    draw_cut,
    midpoint,
    missing_code,
    read_codes,
)
from cvkernel.kernels.trees.pointers import BLOCK, Pointer, at, count_below, helper, pick
from cvkernel.kernels.trees.ranks import GAP, Ranks

_PLACE = 0xFFFFFFFF


class Order(NamedTuple):
    """Scratch space. The `keys` keep their order from one column to the next."""

    keys: Pointer
    spare: Pointer
    codes: Pointer
    stack: Pointer
    amounts: Pointer
    moved: Pointer
    left: Pointer
    right: Pointer


@helper
def _heapsort(keys: Pointer, size: int) -> None:
    for step in range(size // 2 + size - 1):
        root, end = size // 2 - 1 - step, size
        if root < 0:
            root, end = 0, size + root
            keys[0], keys[end] = keys[end], keys[0]
        while 2 * root + 1 < end:
            largest = root
            for child in range(2 * root + 1, min(2 * root + 3, end)):
                largest = pick(keys[largest] >> 32 < keys[child] >> 32, child, largest)
            if largest == root:
                break
            keys[root], keys[largest] = keys[largest], keys[root]
            root = largest


@helper
def _partition_three_ways(keys: Pointer, size: int) -> tuple[int, int]:
    """Dijkstra's partition about a median of three. Return the bounds of the equal keys."""
    key, middle, final = keys[0], keys[size >> 1], keys[size - 1]
    most = max(min(key, middle), min(max(key, middle), final)) | _PLACE
    least, less, i, greater = most - _PLACE, 0, 0, size
    for _ in range(size):
        front, back, is_greater = keys[i + 1], keys[greater - 1], key > most
        keys[i] = keys[less]
        keys[pick(is_greater, greater - 1, pick(key < least, less, i))] = key
        less, i, greater = less + (key < least), i + 1 - is_greater, greater - is_greater
        key = pick(is_greater, back, front)
    return less, greater


@helper
def _sort(order: Order, keys: Pointer, size: int) -> None:
    """Musser's introsort, with a stable sort for ranges of under `BLOCK` keys."""
    start, budget, top, spare = 0, 0, 0, order.spare
    while size >> (budget >> 1) > 1:
        budget += 2
    while True:
        part = at(keys, start)
        if size >= BLOCK and budget:
            less, greater = _partition_three_ways(part, size)
            waiting = at(order.stack, top)
            waiting[0], waiting[1], waiting[2] = start + greater, size - greater, budget - 1
            top, size, budget = top + 3 * (size - greater > 1), less, budget - 1
            continue
        if size >= BLOCK:
            _heapsort(part, size)
        elif size > 1:
            for i in range(BLOCK):
                spare[i] = pick(i < size, part[i] & ~_PLACE | i, 2**63 - 1)
                spare[BLOCK + i] = part[i]
            for i in range(size):
                part[count_below(spare, spare[i])] = spare[BLOCK + i]
        if not top:
            return
        top -= 3
        start, size, budget = order.stack[top], order.stack[top + 1], order.stack[top + 2]


@helper
def _partition(keys: Pointer, size: int, code: int, missing: int) -> int:
    """Swap each key that goes right with the last that is not yet placed, and count the others."""
    key, i, end = keys[0], 0, size
    for _ in range(size):
        front, back, stays = (
            keys[i + 1],
            keys[end - 1],
            (key >> 32 <= code) | (key >> 32 == missing),
        )
        keys[pick(stays, i, end - 1)] = key
        key, i, end = pick(stays, front, back), i + stays, end - 1 + stays
    return end


@helper
def _read_codes(table: Ranks, node: Node, order: Order, column: int) -> tuple[int, int]:
    """Return the range of a column's codes, and put them in the keys unless they are all one."""
    low, high = read_codes(table, node, order.codes, column)
    for i in range(node.size if low < high else 0):
        place = order.keys[i] & _PLACE
        order.keys[i] = order.codes[place] << 32 | place
    return low, high


@helper
def _scan(
    table: Ranks, rule: Rule, node: Node, order: Order, first: int, last: int, cut: Cut, best: Cut
) -> Cut:
    """Try the cuts with `first` to `last` rows on their left. Sums come from the nearer end."""
    keys, left, size, values, n_cuts = order.keys, order.left, node.size, table.values, 0
    for count in range(max(first, rule.min_leaf), min(last, size - rule.min_leaf) + 1):
        order.spare[n_cuts] = count
        is_tied = values[keys[count] >> 32] <= values[keys[count - 1] >> 32] + GAP
        n_cuts += rule.is_random | (not is_tied)
    has_classes = rule.criterion != SQUARED_ERROR
    wl, al, total, previous = 0.0, 0.0, node.totals[0], 0
    for k in range(rule.width):
        left[k] = 0.0
    for number in range(n_cuts):
        count, step, sign = order.spare[number], 1, 1.0
        if count - previous > size - count:
            wl, al, previous, step, sign = node.weight, total, size, -1, -1.0
            for k in range(rule.width):
                left[k] = node.totals[k]
        while previous != count:
            place = keys[previous + (step >> 1)] & _PLACE
            wl, al = wl + sign * node.weights[place], al + sign * order.amounts[place]
            if has_classes:
                left[int(node.targets[place])] += sign * node.weights[place]
            previous += step
        wr = node.weight - wl
        if has_classes:
            gain = class_gain(rule.criterion, left, node.totals, order.right, rule.width, wl, wr)
        else:
            gain = al * al / wl + (total - al) * (total - al) / wr
        if gain > best.gain and not (wl < node.min_weight or wr < node.min_weight):
            code = cut.code if rule.is_random else keys[count - 1] >> 32
            middle = midpoint(values[code], values[keys[count] >> 32])
            best = better(
                best, gain, cut.column, code, cut.threshold if rule.is_random else middle, cut.side
            )
    return best


@helper
def prepare(node: Node, order: Order) -> None:
    """Start from the order that the node's rows have."""
    for i in range(node.size):
        order.keys[i], order.amounts[i] = i, node.weights[i] * node.targets[i]


@helper
def search(
    table: Ranks, rule: Rule, node: Node, order: Order, state: Pointer, column: int, best: Cut
) -> tuple[bool, Cut]:
    """Return whether the column varies within the node, and the best cut so far."""
    keys, size = order.keys, node.size
    low, high = _read_codes(table, node, order, column)
    if low == high:
        return False, best
    varies = not table.values[high] <= table.values[low] + GAP
    has_missing = math.isnan(table.values[high])
    code, threshold, side, first, last = 0, 0.0, 0 if has_missing else -1, 1, size
    if rule.is_random and varies:
        code, threshold, side = draw_cut(table, state, order.codes, size, low, high)
        first = last = _partition(keys, size, code, missing_code(table, column, side))
    elif not rule.is_random:
        for i in range(size if has_missing else 0):
            while last > i and keys[last - 1] >> 32 == high:
                last -= 1
            if i < last and keys[i] >> 32 == high:
                keys[i], keys[last - 1] = keys[last - 1], keys[i]
        if high == low + 1 and size >= BLOCK and not has_missing:  # one step sorts two codes
            less, greater = _partition_three_ways(keys, size)
            first = last = less or greater
        else:
            _sort(order, keys, last)
    while varies:
        cut = Cut(0.0, 0.0, column, code, threshold, side)
        best = _scan(table, rule, node, order, first, last, cut, best)
        if side or rule.is_random:
            break
        for i in range(size):  # now with the missing values on the left
            order.spare[i] = keys[i + last if i + last < size else i + last - size]
        for i in range(size):
            keys[i] = order.spare[i]
        side, first, last = 1, size - last + 1, size
    return varies, best


@helper
def partition(table: Ranks, node: Node, order: Order, cut: Cut, is_done: bool) -> int:
    """Move the rows that go left to the front, unless the last search did, and count them."""
    keys, missing, n_left = order.keys, missing_code(table, cut.column, cut.side), 0
    _read_codes(table, node, order, cut.column)
    for i in range(node.size if is_done else 0):
        n_left += (keys[i] >> 32 <= cut.code) | (keys[i] >> 32 == missing)
    n_left = n_left if is_done else _partition(keys, node.size, cut.code, missing)
    for i in range(node.size):
        place = keys[i] & _PLACE
        order.spare[i], order.moved[i] = node.rows[place], node.weights[place]
        order.amounts[i] = node.targets[place]
    for i in range(node.size):
        node.rows[i], node.weights[i] = order.spare[i], order.moved[i]
        node.targets[i] = order.amounts[i]
    return n_left
