"""Give each row a fold: in blocks, shuffled, or evenly within each class."""

import numpy as np

from cvkernel.kernels.folds.shuffle import shuffle_segments, unshuffle
from cvkernel.kernels.jit import Array, as_kernel_input, kernel
from cvkernel.kernels.labels import first_rows


def id_dtype(n_folds: int) -> type[np.signedinteger]:
    """Return the narrowest type that holds the fold numbers and -1."""
    return np.int8 if n_folds < 2**7 else np.int16 if n_folds < 2**15 else np.int32


def block_bounds(n_rows: int, n_folds: int) -> Array:
    """Cut the rows into blocks that differ by at most one row, the longer ones first."""
    size, longer = divmod(n_rows, n_folds)
    folds = np.arange(n_folds + 1)
    return folds * size + np.minimum(folds, longer)


@kernel
def _fill_blocks(bounds: Array, ids: Array) -> None:
    for fold in range(len(bounds) - 1):
        block = ids[bounds[fold] : bounds[fold + 1]]
        for row in range(len(block)):
            block[row] = fold


def block_ids(bounds: Array) -> Array:
    """Return each row's block number."""
    ids = np.empty(bounds[-1], id_dtype(len(bounds) - 1))
    _fill_blocks(as_kernel_input(bounds), ids)
    return ids


def shuffled_ids(n_rows: int, n_folds: int, rng: np.random.RandomState) -> Array:
    """Return the fold of each row when `rng.permutation(n_rows)` is cut into blocks."""
    ids = block_ids(block_bounds(n_rows, n_folds))
    unshuffle(ids, rng)
    return ids


@kernel
def _stack_decks(bounds: Array, n_folds: int, decks: Array) -> None:
    """Write each class's fold numbers in order, dealing the folds round-robin across classes."""
    for label in range(len(bounds) - 1):
        start = bounds[label]
        each, extra = divmod(bounds[label + 1] - start, n_folds)
        turn = start % n_folds
        for fold in range(n_folds):
            cards = decks[start : start + each + ((fold - turn) % n_folds < extra)]
            for card in range(len(cards)):
                cards[card] = fold
            start += len(cards)


@kernel
def _deal(codes: Array, cursors: Array, decks: Array, ids: Array) -> None:
    for row in range(len(codes)):
        code = np.uint64(codes[row])
        ids[row] = decks[np.uint64(cursors[code])]
        cursors[code] += 1


def stratified_ids(
    codes: Array, counts: Array, n_folds: int, rng: np.random.RandomState | None
) -> Array:
    """Spread each class evenly over the folds. `counts` holds the number of rows of each code.

    Classes take their turn in order of first appearance, which is what scikit-learn does.
    """
    order = np.argsort(first_rows(codes, len(counts)), kind="stable")
    bounds = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts[order], out=bounds[1:])
    decks = np.empty(len(codes), id_dtype(n_folds))
    _stack_decks(bounds, n_folds, decks)
    if rng is not None:
        shuffle_segments(decks, bounds, rng)
    cursors = np.empty(len(counts), np.int64)
    cursors[order] = bounds[:-1]
    ids = np.empty_like(decks)
    _deal(as_kernel_input(codes), cursors, decks, ids)
    return ids
