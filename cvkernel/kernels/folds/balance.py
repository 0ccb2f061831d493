"""Assign units (groups, or multilabel rows) to folds so that every column is spread evenly.

`table[unit, column]` counts a unit's rows of one class or label. The cost of an assignment is the
standard deviation over folds of a column's share, summed over the columns.
"""

import numpy as np

from cvkernel.kernels.folds.assign import id_dtype
from cvkernel.kernels.jit import Array, as_kernel_input, kernel, summing_kernel


@summing_kernel
def _place(table: Array, order: Array, scales: Array, shares: Array, ids: Array) -> None:
    n_folds, n_columns = shares.shape
    pull = np.empty(n_columns)
    for position, unit in enumerate(order):
        for column in range(n_columns):
            pull[column] = table[unit, column] * scales[column]
        best, best_load = position, np.inf
        if position >= n_folds:  # the first units open one fold each, so none stays empty
            for fold in range(n_folds):
                load = 0.0
                for column in range(n_columns):
                    load += pull[column] * shares[fold, column]
                if load < best_load:
                    best, best_load = fold, load
        for column in range(n_columns):
            shares[best, column] += pull[column]
        ids[unit] = best


def place_greedily(table: Array, order: Array, n_folds: int) -> Array:
    """Put each unit in turn into the fold that holds the least of what the unit brings."""
    ids = np.empty(len(table), id_dtype(n_folds))
    _place(as_kernel_input(table), order, _scales(table), np.zeros((n_folds, table.shape[1])), ids)
    return ids


@kernel
def _add_shares(table: Array, ids: Array, scales: Array, shares: Array) -> None:
    for unit in range(len(table)):
        for column in range(table.shape[1]):
            shares[ids[unit], column] += table[unit, column] * scales[column]


def _scales(table: Array) -> Array:
    scales: Array = 1 / np.maximum(table.sum(axis=0, dtype=np.int64), 1)
    return scales


def _fold_shares(table: Array, ids: Array, n_folds: int) -> Array:
    shares = np.zeros((n_folds, table.shape[1]))
    _add_shares(as_kernel_input(table), ids, _scales(table), shares)
    return shares


def imbalance(table: Array, ids: Array, n_folds: int) -> float:
    """Return the cost of an assignment."""
    return float(_fold_shares(table, ids, n_folds).std(axis=0).sum())


@kernel
def _exchange(
    table: Array,
    scales: Array,
    gaps: Array,
    squares: Array,
    sizes: Array,
    draws: Array,
    ids: Array,
) -> int:
    """Try each draw's swap of two units, or move of one, and keep those that cost no more.

    `gaps` holds each fold's share less the mean, and `squares` each column's sum of their squares.
    """
    gains = 0
    for i in range(len(draws)):
        one, other, only_move = draws[i, 0], draws[i, 1], draws[i, 2] % 4 == 0
        source, target = ids[one], ids[other]
        if source == target or (only_move and sizes[source] == 1):
            continue
        change = 0.0
        for keep in (False, True):
            for column in range(table.shape[1]):
                moved = table[one, column] - (0 if only_move else table[other, column])
                if moved:
                    share = moved * scales[column]
                    lead = gaps[target, column] - gaps[source, column]
                    square = max(squares[column] + 2 * share * (lead + share), 0.0)
                    if keep:
                        squares[column] = square
                        gaps[source, column] -= share
                        gaps[target, column] += share
                    else:
                        change += np.sqrt(square) - np.sqrt(squares[column])
            if change > 1e-12:
                break
        else:
            gains += change < -1e-12
            ids[one] = target
            if only_move:
                sizes[source] -= 1
                sizes[target] += 1
            else:
                ids[other] = source
    return gains


def improve(table: Array, ids: Array, n_folds: int, rng: np.random.RandomState) -> None:
    """Lower the cost of `ids` in place by random swaps and moves. No fold becomes empty."""
    n_units, n_columns = table.shape
    gaps = _fold_shares(table, ids, n_folds)
    gaps -= gaps.mean(axis=0)
    state = _scales(table), gaps, (gaps**2).sum(axis=0), np.bincount(ids, minlength=n_folds)
    tries = min(40 * n_units**2, 20_000, 2_000_000 // n_columns + 100)
    for _ in range(10):
        draws = rng.randint(0, 4 * n_units, (tries, 3))
        draws[:, :2] //= 4
        if not _exchange(as_kernel_input(table), *state, draws, ids):
            return
