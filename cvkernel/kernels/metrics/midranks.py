"""Rank values without an argsort.

Each row's number is packed under the leading bits of its value, so that NumPy's SIMD sort orders
them as plain integers. Only rows that share those bits are then compared in full.
"""

import numpy as np

from cvkernel.kernels.jit import Array, as_kernel_input, kernel, plain_part
from cvkernel.kernels.threads import segments_of

_FEW = 16


@kernel
def _pack(values: Array, row_bits: int, keys: Array) -> None:
    for row in range(len(keys)):
        bits = np.float64(np.float64(values[row]) + 0.0).view(np.int64)  # -0.0 becomes 0.0
        rising = bits ^ ((bits >> 63) & 0x7FFFFFFFFFFFFFFF)
        keys[row] = (rising >> row_bits << row_bits) | row


@kernel
def _settle(values: Array, rows: Array) -> None:
    """Sort a run of rows by their values."""
    for i in range(1, len(rows)):
        row, place = rows[i], i
        if values[row] < values[rows[i - 1]] and len(rows) > _FEW:
            rows[:] = rows[np.argsort(values[rows], kind="mergesort")]
            return
        while place and values[row] < values[rows[place - 1]]:
            rows[place] = rows[place - 1]
            place -= 1
        rows[place] = row


@kernel
def _write_ranks(
    values: Array, weights: Array | None, row_bits: int, keys: Array, out: Array
) -> None:
    mask, below, start = (1 << row_bits) - 1, 0.0, 0
    while start < len(keys):
        end = start + 1
        while end < len(keys) and keys[end] >> row_bits == keys[start] >> row_bits:
            end += 1
        for i in range(start, end):
            keys[i] &= mask
        if end - start > 1:
            _settle(values, keys[start:end])
        while start < end:
            stop, mass = start + 1, 0.0
            while stop < end and values[keys[stop]] == values[keys[start]]:
                stop += 1
            for i in range(start, stop):
                mass += 1.0 if weights is None else weights[keys[i]]
            for i in range(start, stop):
                out[keys[i]] = below + mass / 2
            below, start = below + mass, stop


def midranks(values: Array, weights: Array | None, bounds: Array) -> Array:
    """Return, within each segment, the weight below each value plus half of that at it.

    A segment with a NaN or infinite value is NaN throughout.
    """
    out = np.empty(len(values))
    for rows in segments_of(bounds):
        part = as_kernel_input(values[rows])
        if not np.isfinite(part).all():
            out[rows] = np.nan
            continue
        keys, row_bits = np.empty(len(part), np.int64), len(part).bit_length()
        _pack(part, row_bits, keys)
        keys.sort()
        _write_ranks(part, plain_part(weights, rows), row_bits, keys, out[rows])
    return out
