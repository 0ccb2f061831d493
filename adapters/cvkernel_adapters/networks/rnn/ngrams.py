"""Number the short runs of tokens that end at each place of a sequence."""

from collections.abc import Sequence

import numpy as np

from cvkernel.kernels.jit import Array

PADDING, UNKNOWN = 0, 1
SIZES = (1, 2, 4, 8)
"""The tokens in an n-gram. Each size is twice the last, so an n-gram is a pair of shorter ones."""
_LEAST_COUNT = 5
_MOST_PER_SIZE = 10_000
_SHRINKAGE = 1.0

Tables = Sequence[Sequence[int]]
"""For each size above one, the sorted keys of the n-grams that have a number of their own."""


def mark_ends(tokens: Array, counts: Array) -> tuple[Array, Array]:
    """End each of the joined rows with padding, so that n-grams tell which tokens come last."""
    return np.insert(tokens, np.cumsum(counts), PADDING), counts + 1


def learn_tables(tokens: Array, counts: Array) -> Tables:
    """Return the commonest n-grams of the joined rows, which have `counts` tokens each."""
    tables, numbers, places = [], tokens, places_in_rows(counts)
    for half in SIZES[:-1]:
        keys = _pair_keys(numbers, places, half)
        found, times = np.unique(keys, return_counts=True)
        commonest = np.argsort(-times, kind="stable")[:_MOST_PER_SIZE]
        tables.append(np.sort(found[commonest[times[commonest] >= _LEAST_COUNT]]).tolist())
        numbers = _look_up(keys, tables[-1])
    return tables


def number_ngrams(tokens: Array, counts: Array, tables: Tables, vocabulary_size: int) -> Array:
    """Return a row for each token, with the numbers of the n-grams that end in it."""
    numbered = np.empty((len(tokens), len(SIZES)), np.int32)
    numbered[:, 0] = numbers = tokens
    places, first = places_in_rows(counts), vocabulary_size
    for column, (half, table) in enumerate(zip(SIZES[:-1], tables, strict=True), 1):
        numbers = _look_up(_pair_keys(numbers, places, half), table)
        numbered[:, column] = first + numbers - UNKNOWN
        first += len(table) + 1
    return numbered


def count_ngrams(tables: Tables) -> int:
    """Return how many numbers come after the vocabulary's. Each size has one for the unknown."""
    return sum(len(table) + 1 for table in tables)


def weigh_ngrams(numbered: Array, n_numbers: int, n_rows: int) -> Array:
    """Return a weight for each n-gram, from 0 for an unseen one to nearly 1 for a common one.

    Rare n-grams let a network memorise rows. This shrinks them as ridge regression would on rows of
    unit length: the longer the rows, the more often an n-gram must occur to count.
    """
    times = np.bincount(numbered.ravel(), minlength=n_numbers)
    half_weight_at = _SHRINKAGE * len(numbered) / n_rows
    return (times / (times + half_weight_at)).astype(np.float32)


def places_in_rows(counts: Array) -> Array:
    """Return the place of each of the joined rows' tokens, counted from the start of its row."""
    return np.asarray(np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts))


def _pair_keys(numbers: Array, places: Array, half: int) -> Array:
    """Pair each n-gram with the one before it. Padding stands before a row, to mark its start."""
    before = np.where(places < half, PADDING, np.roll(numbers, half))
    return np.asarray(before.astype(np.int64) << 32 | numbers)


def _look_up(keys: Array, table: Sequence[int]) -> Array:
    known = np.array([*table, -1], np.int64)
    found = np.searchsorted(known[:-1], keys)
    return np.where(known[found] == keys, found + UNKNOWN + 1, UNKNOWN)
