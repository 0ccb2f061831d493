"""Rank each column of a table once, for all the trees that will be grown on it."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from cvkernel.kernels.jit import Array, as_kernel_input
from cvkernel.kernels.threads import chunks, map_threads

GAP = np.float32(1e-7)
"""scikit-learn makes no cut between two values as close as this."""
PLAIN, SPARSE, TWO_VALUED = range(3)
_DENSE_SHARE = 1 / 16
_BLOCK_CELLS = 1 << 16


class Ranks(NamedTuple):
    """A table in which each cell is a code: the position of its value in `values`.

    `values[firsts[j]:firsts[j + 1]]` are those of column j, in order, with any NaN last. A dense
    column's codes start at `codes[offsets[j]]`. A sparse one has offset -1, and lists its cells
    that differ from its `usual` code, in compressed form. Such cells are also listed by row, for
    the columns whose kind is not `PLAIN`.
    """

    values: Array
    firsts: Array
    kinds: Array
    usual: Array
    offsets: Array
    codes: Array
    column_starts: Array
    column_rows: Array
    column_codes: Array
    row_starts: Array
    row_columns: Array


def rank_dense(X: Array) -> Ranks:
    """Rank a matrix of numbers as float32. It must have fewer than 2**31 cells."""
    n_rows, width = X.shape
    codes = np.empty((width, n_rows), np.int32)
    blocks = chunks(width, -(-_BLOCK_CELLS // n_rows))
    found = map_threads(partial(_rank_block, X, codes), blocks)
    values, levels = map(np.concatenate, zip(*found, strict=True))
    firsts = np.append(0, levels.cumsum())
    for block in blocks:
        codes[block] += np.int32(firsts[block.start])
    kinds, usual = _two_valued(values, firsts) * TWO_VALUED, firsts[:-1].copy()
    listed = np.flatnonzero(kinds)
    unusual = np.empty((len(listed), n_rows), bool)
    for column, out in zip(listed, unusual, strict=True):
        if 2 * np.count_nonzero(np.not_equal(codes[column], int(usual[column]), out)) > n_rows:
            usual[column] += 1
            np.logical_not(out, out)
    row_starts = np.append(0, unusual.sum(axis=0).cumsum())
    row_columns = np.broadcast_to(listed.astype(np.int32), unusual.T.shape)[unusual.T]
    columns = values, firsts, kinds, usual, np.arange(width) * n_rows, codes.ravel()
    return _typed(*columns, np.zeros(width + 1), np.empty(0), np.empty(0), row_starts, row_columns)


def _rank_block(X: Array, codes: Array, block: slice) -> tuple[Array, Array]:
    """Sort value and row as one integer, which is several times as fast as `argsort`."""
    keys = _ordered_bits(X[:, block].T).astype(np.int64) << 32
    keys |= np.arange(len(X))
    keys.sort()
    bits = (keys >> 32).astype(np.int32)
    is_new = np.ones(bits.shape, bool)
    np.not_equal(bits[:, 1:], bits[:, :-1], is_new[:, 1:])
    keys &= 0xFFFFFFFF
    keys += np.arange(block.start, block.stop)[:, None] * len(X)
    codes.ravel()[keys.ravel()] = is_new.cumsum(dtype=np.int32) - 1
    return _flipped(bits[is_new]).view(np.float32), is_new.sum(axis=1)


def rank_sparse(X: Any) -> Ranks:
    """Rank a SciPy matrix that has no duplicate entries. Its fuller columns are stored densely."""
    X = X.astype(np.float32).tocsc()
    X.eliminate_zeros()
    X.sort_indices()
    (n_rows, width), sizes, every = X.shape, np.diff(X.indptr), np.arange(X.shape[1])
    column = np.repeat(every, sizes)
    bits = _ordered_bits(np.append(X.data, np.zeros(width, np.float32))).astype(np.int64) + 2**31
    keys, inverse = np.unique(np.append(column, every) << 32 | bits, return_inverse=True)
    values = _flipped(((keys & 0xFFFFFFFF) - 2**31).astype(np.int32)).view(np.float32)
    firsts = np.searchsorted(keys, np.arange(width + 1) << 32)
    cells, usual = inverse[: X.nnz], inverse[X.nnz :]
    is_dense = sizes >= _DENSE_SHARE * n_rows
    if n_rows * width * _DENSE_SHARE <= 4 * X.nnz:
        is_dense[:] = True
    offsets = np.where(is_dense, (is_dense.cumsum() - 1) * n_rows, -1)
    codes, stored = np.repeat(usual[is_dense].astype(np.int32), n_rows), is_dense[column]
    codes[offsets[column[stored]] + X.indices[stored]] = cells[stored]
    kinds = np.where(_two_valued(values, firsts), TWO_VALUED, SPARSE * (2 * sizes < n_rows))
    by_column = np.append(0, (sizes * ~is_dense).cumsum()), X.indices[~stored], cells[~stored]
    X.data *= kinds[column] != PLAIN
    X.eliminate_zeros()
    X = X.tocsr()
    return _typed(values, firsts, kinds, usual, offsets, codes, *by_column, X.indptr, X.indices)


def _ordered_bits(X: Array) -> Array:
    """Return integers that sort as the float32 values do, with one zero and one NaN."""
    with np.errstate(over="ignore"):
        values = X.astype(np.float32, order="C")
    values += 0
    values[np.isnan(values)] = np.nan
    return _flipped(values.view(np.int32))


def _flipped(bits: Array) -> Array:
    return np.asarray(bits ^ (bits >> 31 & 0x7FFFFFFF))


def _two_valued(values: Array, firsts: Array) -> Array:
    return np.asarray((np.diff(firsts) == 2) & (values[firsts[1:] - 1] > values[firsts[:-1]] + GAP))


def _typed(values: Array, *parts: Array) -> Ranks:
    """Give each part one type, so that one compiled kernel serves all tables."""
    kinds = [np.int64 if name == "offsets" else np.int32 for name in Ranks._fields[1:]]
    return Ranks(*map(as_kernel_input, (values, *map(np.asarray, parts, kinds))))
