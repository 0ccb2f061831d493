"""Grow trees with scikit-learn's order of nodes, draws of columns and tests for a leaf."""

import math
from typing import Any, NamedTuple

import numpy as np

from cvkernel.kernels.jit import Array, kernel
from cvkernel.kernels.trees import entries, replay, search, simd
from cvkernel.kernels.trees.entries import Room
from cvkernel.kernels.trees.nodes import (
    CHECKED,
    EPSILON,
    EXACT,
    SQUARED_ERROR,
    Cut,
    Node,
    Rule,
    draw,
    impurity,
)
from cvkernel.kernels.trees.pointers import Pointer, at, helper, pointers
from cvkernel.kernels.trees.ranks import Ranks
from cvkernel.kernels.trees.replay import Order
from cvkernel.kernels.trees.simd import LANES, load, repeat, total, where

HELPERS_DIGEST = "19a4f4b9023e"
"""Numba's cache misses edits to the helpers' files. A test makes this change with them."""
NODE = np.dtype(
    [
        *[("left_child", np.intp), ("right_child", np.intp), ("feature", np.intp)],
        *[("threshold", float), ("impurity", float), ("n_node_samples", np.intp)],
        *[("weighted_n_node_samples", float), ("missing_go_to_left", np.uint8)],
    ],
    align=True,
)
"""A node as scikit-learn stores it."""
WAITING = np.dtype(
    [*((name, int) for name in ("start", "size", "depth", "parent", "known")), ("impurity", float)]
)
REPORT = np.dtype([(name, int) for name in ("size", "depth", "deepest", "smallest")])
"""A tree's nodes and depth, and the extremes among the nodes that were searched for a cut."""


class Batch(NamedTuple):
    """The `size` training rows of some trees, with a weight of each for each tree."""

    size: int
    rows: Pointer
    targets: Pointer
    weights: Pointer
    states: Pointer
    min_weights: Pointer
    values: Pointer


class Growth(NamedTuple):
    """Scratch space for one tree. `tally_up_to` rows, it pays to tally all listed cells at once."""

    rows: Pointer
    weights: Pointer
    targets: Pointer
    columns: Pointer
    n_columns: int
    state: Pointer
    totals: Pointer
    left: Pointer
    heap: Pointer
    heap_gains: Pointer
    tally_up_to: float
    is_sparse: bool


@helper
def _add_exactly(
    rule: Rule, node: Node, sums: Pointer, weight: float, start: int, count: int, sign: int
) -> tuple[float, float]:
    squares = weights = repeat(0.0)
    for k in range(rule.width):
        weights = amounts = repeat(0.0)
        for i in range(0, count, LANES):
            used = simd.first(count - i)
            own = where(used, load(node.weights, start + i), 0.0)
            targets = where(used, load(node.targets, start + i), 0.0)
            if rule.criterion == SQUARED_ERROR:
                amounts, squares = amounts + own * targets, squares + own * targets * targets
            else:
                amounts = amounts + where(targets == k, own, 0.0)
            weights = weights + own
        sums[k] += sign * total(amounts)
    return weight + sign * total(weights), total(squares)


@helper
def _add_up(
    rule: Rule, node: Node, sums: Pointer, weight: float, steps: Any
) -> tuple[float, float]:
    """Add some rows to `sums` and `weight` in order, or subtract them if the `steps` go back."""
    start, count, step = steps
    is_short = count < 2 * LANES or rule.width > 2 * LANES
    if rule.sums == EXACT and not is_short:
        return _add_exactly(rule, node, sums, weight, start + (1 - count) * (step < 0), count, step)
    first, second, squares = sums[0], sums[rule.width - 1], 0.0
    for j in range(count):
        own, target = step * node.weights[start + step * j], node.targets[start + step * j]
        weight += own
        if rule.width > 2:
            sums[int(target)] += own
        elif rule.criterion == SQUARED_ERROR:
            first, squares = first + own * target, squares + own * target * target
        else:
            first, second = first + own * (1 - target), second + own * target
    if rule.width <= 2:
        sums[rule.width - 1], sums[0] = second, first
    return weight, squares


@helper
def _children(rule: Rule, node: Node, left: Pointer, n_left: int, squares: float) -> Any:
    """Return the weight on the left, and both impurities. The sums come from the nearer end."""
    is_back = n_left > node.size - n_left
    for k in range(rule.width):
        left[k] = node.totals[k] if is_back else 0.0
    steps = (node.size - 1, node.size - n_left, -1) if is_back else (0, n_left, 1)
    weight, on_left = _add_up(rule, node, left, node.weight if is_back else 0.0, steps)[0], 0.0
    for i in range(n_left if rule.criterion == SQUARED_ERROR else 0):
        on_left += node.weights[i] * node.targets[i] * node.targets[i]
    first = impurity(rule.criterion, left, rule.width, weight, on_left)
    for k in range(rule.width):
        left[k] = node.totals[k] - left[k]
    second = impurity(rule.criterion, left, rule.width, node.weight - weight, squares - on_left)
    return weight, first, second


@helper
def _split(
    table: Ranks, rule: Rule, node: Node, tree: Growth, room: Any, order: Any, known: int
) -> Any:
    """Draw columns, and part the rows by the best cut. `known` columns are constant further up.

    `columns` holds those, then the constants found here, the undrawn, and those that vary.
    """
    best, columns, slack, n_left = Cut(-math.inf, -math.inf, -1, 0, 0.0, -1), tree.columns, 0.0, 0
    if room is not None:
        sums = entries.prepare(table, rule, node, room, node.size <= tree.tally_up_to)
    if order is not None:
        replay.prepare(node, order)
    undrawn, constant, drawn, visited, column = tree.n_columns, known, 0, 0, -1
    while undrawn > constant and (visited < rule.max_features or undrawn == tree.n_columns):
        place = drawn + np.uint32(draw(tree.state)) % np.uint32(tree.n_columns - visited)
        visited += 1
        if place < known:
            drawn += 1
            continue
        place += constant - known
        column = columns[place] + 0
        if room is not None:
            varies, best = search.search(table, rule, node, room, sums, tree.state, column, best)
        if order is not None:
            varies, best = replay.search(table, rule, node, order, tree.state, column, best)
        undrawn -= varies
        other = undrawn if varies else constant
        columns[place], columns[other] = columns[other], column
        constant += not varies
    if room is not None:
        slack = sums.slack
        if sums.is_tallied:
            entries.clear_tallies(table, node, room, tree.n_columns)
        if best.column >= 0:
            n_left = entries.partition(table, node, room, best, tree.is_sparse)
    if order is not None and best.column >= 0:
        n_left = replay.partition(
            table, node, order, best, rule.is_random and column == best.column
        )
    return best, n_left, constant, slack


@helper
def _sift(tree: Growth, hole: int, size: int, number: int, gain: float) -> None:
    """Sink a hole to the bottom of the heap and raise a node from there, as C++ settles ties."""
    heap, gains = tree.heap, tree.heap_gains
    while 2 * hole + 1 < size:
        child = 2 * hole + 1
        child += child + 1 < size and not gains[child + 1] < gains[child]
        heap[hole], gains[hole] = heap[child], gains[child]
        hole = child
    while hole and gains[(hole - 1) >> 1] < gain:
        parent = (hole - 1) >> 1
        heap[hole], gains[hole] = heap[parent], gains[parent]
        hole = parent
    heap[hole], gains[hole] = number, gain


@helper
def _wait(job: Any, start: int, size: int, depth: int, parent: int, known: int, own: float) -> None:
    job.start, job.size, job.depth = start, size, depth
    job.parent, job.known, job.impurity = parent, known, own


@helper
def _grow(
    table: Ranks,
    rule: Rule,
    tree: Growth,
    scratch: Any,
    room: Any,
    order: Any,
    min_weight: float,
    nodes: Array,
    values: Pointer,
    report: Any,
) -> bool:
    """Grow the root that waits in `scratch`. Return False if `CHECKED` sums leave a doubt."""
    top, floor, heap_size, splits_left, whole, margin = 1, 0, 0, rule.max_leaves - 1, 0.0, 0.0
    while top > floor:
        top, number = top - 1, report.size
        job, made = scratch[top], nodes[number]
        start, size, depth, own = job.start, job.size, job.depth, job.impurity
        for k in range(rule.width):
            tree.totals[k] = 0.0
        parts = at(tree.rows, start), at(tree.weights, start), at(tree.targets, start)
        node = Node(start, size, parts[0], parts[1], parts[2], 0.0, tree.totals, min_weight)
        weight, squares = _add_up(rule, node, tree.totals, 0.0, (0, size, 1))
        node = Node(start, size, parts[0], parts[1], parts[2], weight, tree.totals, min_weight)
        if not number:
            whole, own = weight, impurity(rule.criterion, tree.totals, rule.width, weight, squares)
        elif nodes[job.parent].left_child < 0:
            nodes[job.parent].left_child = number
        else:
            nodes[job.parent].right_child = number
        for k in range(rule.width):
            values[number * rule.width + k] = tree.totals[k] / weight
        made.left_child = made.right_child = -1
        made.feature, made.threshold, made.missing_go_to_left = -2, -2.0, 0
        made.impurity, made.n_node_samples, made.weighted_n_node_samples = own, size, weight
        report.size, report.depth, decrease = number + 1, max(report.depth, depth), 0.0

        may_split = depth < rule.max_depth and size >= rule.min_split
        may_split &= not weight < 2 * min_weight
        if may_split and rule.sums == CHECKED and own <= EPSILON + margin / weight:
            return False
        if may_split and not own <= EPSILON:
            report.deepest, report.smallest = max(report.deepest, depth), min(report.smallest, size)
            cut, n_left, known, slack = _split(table, rule, node, tree, room, order, job.known)
            margin = max(margin, slack)
            if n_left:
                wl, left, right = _children(rule, node, tree.left, n_left, squares)
                decrease = (
                    weight / whole * (own - (weight - wl) / weight * right - wl / weight * left)
                )
                if rule.sums == CHECKED and (
                    cut.gain - cut.runner_up <= slack
                    or abs(decrease + EPSILON - rule.min_decrease) <= 2 * margin / whole
                ):
                    return False
            if not n_left or decrease + EPSILON < rule.min_decrease:
                decrease = 0.0
            else:
                made.feature, made.threshold = cut.column, cut.threshold
                made.missing_go_to_left = cut.side if cut.side >= 0 else n_left > size - n_left
                free, known = (2 * number + 1, 0) if rule.max_leaves else (top, known)
                _wait(scratch[free], start + n_left, size - n_left, depth + 1, number, known, right)
                _wait(scratch[free + 1], start, n_left, depth + 1, number, known, left)
                top += 0 if rule.max_leaves else 2

        if rule.max_leaves:  # the children wait until their parent's cut is the best one left
            _sift(tree, heap_size, heap_size, number, decrease)
            heap_size += 1
            while top == floor and heap_size:
                number, heap_size = tree.heap[0] + 0, heap_size - 1
                _sift(tree, 0, heap_size, tree.heap[heap_size] + 0, tree.heap_gains[heap_size])
                if nodes[number].feature >= 0 and splits_left:
                    floor, top, splits_left = 2 * number + 1, 2 * number + 3, splits_left - 1
                else:
                    nodes[number].feature, nodes[number].threshold = -2, -2.0
    return True


@helper
def _grow_each(
    table: Ranks,
    rule: Rule,
    tree: Growth,
    room: Any,
    order: Any,
    batch: Batch,
    waiting: Array,
    nodes: Array,
    reports: Array,
) -> bool:
    used = 0
    for number in range(len(reports)):
        size, weights = 0, at(batch.weights, number * batch.size)
        for i in range(batch.size):
            tree.rows[size], tree.weights[size] = batch.rows[i], weights[i]
            tree.targets[size] = batch.targets[i]
            if room is not None:  # noqa: SIM102  Numba drops this branch as it compiles
                if tree.is_sparse:
                    room.positions[batch.rows[i]] = size if weights[i] else -1
            size += weights[i] != 0
        for column in range(tree.n_columns):
            tree.columns[column] = column
        tree.state[0] = max(batch.states[number], 1)
        _wait(waiting[0], 0, size, 0, -1, 0, 0.0)
        report, values = reports[number], at(batch.values, used * rule.width)
        report.size, report.depth, report.deepest, report.smallest = 0, 0, -1, 2**62
        if not _grow(
            table,
            rule,
            tree,
            waiting,
            room,
            order,
            batch.min_weights[number],
            nodes[used:],
            values,
            report,
        ):
            return False
        used += report.size
    return True


@kernel
def grow_by_histograms(
    table: Ranks,
    rule: Rule,
    tree: Growth,
    room: Room,
    batch: Batch,
    waiting: Array,
    nodes: Array,
    reports: Array,
) -> bool:
    """Grow a batch's trees, one after another in `nodes`, unless one is in doubt."""
    return _grow_each(
        pointers(table),
        rule,
        pointers(tree),
        pointers(room),
        None,
        pointers(batch),
        waiting,
        nodes,
        reports,
    )


@kernel
def grow_by_replay(
    table: Ranks,
    rule: Rule,
    tree: Growth,
    order: Order,
    batch: Batch,
    waiting: Array,
    nodes: Array,
    reports: Array,
) -> bool:
    """Do so with every sum in scikit-learn's order, on dense columns."""
    return _grow_each(
        pointers(table),
        rule,
        pointers(tree),
        None,
        pointers(order),
        pointers(batch),
        waiting,
        nodes,
        reports,
    )
