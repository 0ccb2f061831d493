"""Assign whole groups to folds exactly as scikit-learn's group splitters do."""

import numpy as np

from cvkernel.kernels.folds.assign import id_dtype
from cvkernel.kernels.jit import Array, as_kernel_input, kernel


@kernel
def _cross_count(groups: Array, codes: Array, table: Array) -> None:
    for row in range(len(groups)):
        table[np.uint64(groups[row]), np.uint64(codes[row])] += 1


def cross_count(groups: Array, n_groups: int, codes: Array, n_classes: int) -> Array:
    """Count the rows of each class in each group."""
    table = np.zeros((n_groups, n_classes), np.int32)
    _cross_count(as_kernel_input(groups), as_kernel_input(codes), table)
    return table


@kernel
def _fill_lightest(sizes: Array, order: Array, loads: Array, ids: Array) -> None:
    for group in order:
        lightest = 0
        for fold in range(len(loads)):
            if loads[fold] < loads[lightest]:
                lightest = fold
        loads[lightest] += sizes[group]
        ids[group] = lightest


def fill_lightest(sizes: Array, n_folds: int) -> Array:
    """Put each group, largest first, into the fold that has the fewest rows so far."""
    ids = np.empty(len(sizes), id_dtype(n_folds))
    order = np.argsort(sizes, kind="stable")[::-1]
    _fill_lightest(as_kernel_input(sizes), as_kernel_input(order), np.zeros(n_folds, np.int64), ids)
    return ids


@kernel
def _block_sum(values: Array, start: int, count: int) -> float:
    total, done = 0.0, 0
    if count >= 8:
        done = count - count % 8
        a, b, c, d, e, f, g, h = (0.0,) * 8
        for i in range(start, start + done, 8):
            a, b, c, d = a + values[i], b + values[i + 1], c + values[i + 2], d + values[i + 3]
            e, f, g, h = e + values[i + 4], f + values[i + 5], g + values[i + 6], h + values[i + 7]
        total = ((a + b) + (c + d)) + ((e + f) + (g + h))
    for i in range(start + done, start + count):
        total += values[i]
    return total


@kernel
def _pairwise_sum(values: Array, steps: Array, stack: Array) -> float:
    depth = 0
    for step in range(len(steps)):
        if steps[step, 1]:
            stack[depth] = _block_sum(values, steps[step, 0], steps[step, 1])
            depth += 1
        else:
            depth -= 1
            stack[depth - 1] += stack[depth]
    return float(stack[0])


def _sum_steps(start: int, count: int) -> list[tuple[int, int]]:
    """List NumPy's pairwise summation in postfix: (start, count) sums a block, (0, 0) adds two."""
    if count <= 128:
        return [(start, count)]
    half = count // 16 * 8
    return [*_sum_steps(start, half), *_sum_steps(start + half, count - half), (0, 0)]


@kernel
def _spread(held: Array, total: float, shares: Array, steps: Array, stack: Array) -> float:
    """Return the standard deviation over folds of one class's share."""
    for fold in range(len(held)):
        shares[fold] = held[fold] / total
    mean = _pairwise_sum(shares, steps, stack) / len(held)
    for fold in range(len(held)):
        shares[fold] = (shares[fold] - mean) * (shares[fold] - mean)
    return float(np.sqrt(_pairwise_sum(shares, steps, stack) / len(held)))


@kernel
def _fill_evenest(
    table: Array, order: Array, totals: Array, n_folds: int, steps: tuple[Array, Array], ids: Array
) -> None:
    n_classes = len(totals)
    held, loads = np.zeros((n_classes, n_folds)), np.zeros(n_folds)
    spreads, shares, stack = np.zeros(n_classes), np.zeros(n_folds), np.zeros(64)
    present = np.zeros(n_classes, np.int64)
    for group in order:
        n_present = 0
        for label in range(n_classes):
            present[n_present] = label
            n_present += table[group, label] != 0
        best, best_cost, best_load = 0, np.inf, np.inf
        for fold in range(n_folds + 1):
            target = best if fold == n_folds else fold  # the last round makes the choice final
            for label in present[:n_present]:
                held[label, target] += table[group, label]
                spreads[label] = _spread(held[label], totals[label], shares, steps[0], stack)
                if fold == n_folds:
                    loads[target] += table[group, label]
                else:
                    held[label, target] -= table[group, label]
            if fold < n_folds:
                cost = _pairwise_sum(spreads, steps[1], stack) / n_classes
                close = abs(cost - best_cost) <= 1e-8 + 1e-5 * best_cost
                if cost < best_cost or (close and loads[fold] < best_load):
                    best, best_cost, best_load = fold, cost, loads[fold]
        ids[group] = best


def fill_evenest(table: Array, n_folds: int) -> Array:
    """Put each group, most lopsided first, into the fold that keeps the classes most even.

    Rounding decides many ties here, so the sums are taken in the order that NumPy takes them.
    """
    n_groups, n_classes = table.shape
    order = np.argsort(-np.std(table, axis=1), kind="stable")
    if n_classes == 1:
        over_folds = _sum_steps(0, n_folds)
    else:  # NumPy adds the rows of a matrix one after another
        over_folds = [(0, min(n_folds, 7))]
        over_folds += [step for fold in range(7, n_folds) for step in ((fold, 1), (0, 0))]
    steps = np.array(over_folds), np.array(_sum_steps(0, n_classes))
    ids = np.empty(n_groups, id_dtype(n_folds))
    totals = table.sum(axis=0, dtype=np.float64)
    _fill_evenest(as_kernel_input(table), order, totals, n_folds, steps, ids)
    return ids
