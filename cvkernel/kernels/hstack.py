"""Put dense and sparse blocks side by side."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cvkernel.kernels.jit import Array, as_kernel_input, kernel

_Rows = tuple[Array, Array, Array]
"""The values, the columns, and the next free place in each row."""


@kernel
def _place_dense(columns: Array, offset: int, out: _Rows) -> None:
    values, indices, cursors = out
    for row in range(columns.shape[1]):
        at = np.uint64(cursors[row])
        for column in range(len(columns)):
            if columns[column, row] != 0:
                values[at], indices[at] = columns[column, row], offset + column
                at += np.uint64(1)
        cursors[row] = at


@kernel
def _place_sparse(data: Array, columns: Array, bounds: Array, offset: int, out: _Rows) -> None:
    values, indices, cursors = out
    for row in range(len(cursors)):
        at = np.uint64(cursors[row])
        for cell in range(np.uint64(bounds[row]), np.uint64(bounds[row + 1])):
            values[at], indices[at] = data[cell], offset + columns[cell]
            at += np.uint64(1)
        cursors[row] = at


def stack_sparse(blocks: Sequence[Any]) -> tuple[Array, Array, Array]:
    """Return the float64 values, columns and row bounds of arrays and CSR matrices side by side.

    The arrays' zeros are left out. There must be fewer than 2**31 columns.
    """
    bounds = np.zeros(blocks[0].shape[0] + 1, np.int64)
    for block in blocks:
        is_dense = isinstance(block, np.ndarray)
        bounds[1:] += np.count_nonzero(block, axis=1) if is_dense else np.diff(block.indptr)
    np.cumsum(bounds, out=bounds)
    out = np.empty(bounds[-1]), np.empty(bounds[-1], np.int32), bounds[:-1].copy()
    offset = 0
    for block in blocks:
        if isinstance(block, np.ndarray):
            _place_dense(_doubles(block.T), offset, out)
        else:
            _place_sparse(*_parts(block), offset, out)
        offset += block.shape[1]
    return out[0], out[1], bounds


@kernel
def _spread(data: Array, columns: Array, bounds: Array, offset: int, out: Array) -> None:
    for row in range(len(out)):
        for cell in range(np.uint64(bounds[row]), np.uint64(bounds[row + 1])):
            out[row, np.uint64(offset + columns[cell])] += data[cell]


def stack_dense(blocks: Sequence[Any]) -> Array:
    """Return arrays and CSR matrices side by side, as one float64 array."""
    out, offset = np.zeros((blocks[0].shape[0], sum(block.shape[1] for block in blocks))), 0
    for block in blocks:
        if isinstance(block, np.ndarray):
            out[:, offset : offset + block.shape[1]] = block
        else:
            _spread(*_parts(block), offset, out)
        offset += block.shape[1]
    return out


def _parts(matrix: Any) -> tuple[Array, Array, Array]:
    return _doubles(matrix.data), as_kernel_input(matrix.indices), as_kernel_input(matrix.indptr)


def _doubles(values: Array) -> Array:
    return as_kernel_input(values.astype(np.float64, copy=False))
