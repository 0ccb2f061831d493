"""Turn labels into small integer codes, and count them."""

import numpy as np

from cvkernel.kernels.jit import Array, as_kernel_input, kernel
from cvkernel.kernels.threads import CHUNK_ROWS, map_chunks

FEW_ROWS = 10_000
"""Up to here NumPy is within microseconds of a kernel, and has nothing to compile."""


@kernel
def _extremes(values: Array) -> tuple[float, float, bool]:
    low = high = values[0]
    fractions = 0
    for row in range(len(values)):
        value = values[row]
        low = value if value < low else low
        high = value if value > high else high
        if isinstance(value, (np.float32, np.float64)):
            fractions += np.floor(value) != value
    return low, high, fractions == 0


def integer_range(values: Array) -> tuple[int, int] | None:
    """Return the least and greatest value, or None unless all are whole and below 2**53."""
    if len(values) <= CHUNK_ROWS:
        low, high, integral = _extremes(as_kernel_input(values))
    else:
        lows, highs, checks = zip(
            *map_chunks(lambda rows: _extremes(as_kernel_input(values[rows])), len(values)),
            strict=True,
        )
        low, high, integral = min(lows), max(highs), all(checks)
    return (int(low), int(high)) if integral and -(2**53) < low <= high < 2**53 else None


@kernel
def _count(values: Array, offset: int, counts: Array) -> None:
    # Several lanes, so that runs of one value don't wait on one counter.
    lane_mask = np.uint64(len(counts) - 1)
    for row in range(len(values)):
        counts[np.uint64(row) & lane_mask, np.uint64(np.int64(values[row]) - offset)] += 1


def count_values(values: Array, size: int, offset: int = 0) -> Array:
    """Count each of the whole numbers `offset` to `offset + size - 1`, which cover `values`."""
    if len(values) <= FEW_ROWS:
        return np.bincount(values.astype(np.intp) - offset, minlength=size)

    def count(rows: slice) -> Array:
        counts = np.zeros((8 if size <= 64 else 1, size), np.int64)
        _count(as_kernel_input(values[rows]), offset, counts)
        return counts

    parts = map_chunks(count, len(values), max(CHUNK_ROWS, 8 * size))
    total: Array = np.concatenate(parts).sum(axis=0)
    return total


@kernel
def _look_up(values: Array, offset: int, table: Array, out: Array) -> None:
    for row in range(len(values)):
        out[row] = table[np.uint64(np.int64(values[row]) - offset)]


def look_up(table: Array, values: Array, offset: int = 0) -> Array:
    """Return `table[values - offset]` for a numeric table that covers `values`."""
    if len(values) <= FEW_ROWS:
        return table.take(values.astype(np.intp) - offset)
    out = np.empty(len(values), table.dtype)
    entries = as_kernel_input(table)
    target = out.view(entries.dtype)
    map_chunks(
        lambda rows: _look_up(as_kernel_input(values[rows]), offset, entries, target[rows]),
        len(out),
    )
    return out


@kernel
def _first_rows(codes: Array, first: Array) -> None:
    missing = len(first)
    for row in range(len(codes)):
        if row < first[codes[row]]:
            first[codes[row]] = row
            missing -= 1
            if missing == 0:
                return


def first_rows(codes: Array, n_codes: int) -> Array:
    """Find the first row of each code. A code that never appears gets `len(codes)`."""
    first = np.full(n_codes, len(codes))
    _first_rows(as_kernel_input(codes), first)
    return first


@kernel
def _mark_present(codes: Array, rows: Array, present: Array) -> None:
    missing = len(present)
    for row in rows:
        if not present[codes[row]]:
            present[codes[row]] = True
            missing -= 1
            if missing == 0:
                return


def codes_among(codes: Array, n_codes: int, rows: Array) -> Array:
    """Return the codes that some `rows` have. The search ends as soon as it has met them all."""
    present = np.zeros(n_codes, bool)
    _mark_present(as_kernel_input(codes), as_kernel_input(rows), present)
    return present.nonzero()[0]


@kernel
def _number_rows(words: Array, slots: Array, codes: Array, first: Array) -> int:
    mask = np.uint64(len(slots) - 1)
    distinct = 0
    for row in range(len(words)):
        state = np.uint64(0)
        for column in range(words.shape[1]):
            state = (state + np.uint64(words[row, column])) * np.uint64(0x9E3779B97F4A7C15)
            state ^= state >> np.uint64(29)
        slot = (state * np.uint64(0xBF58476D1CE4E5B9)) >> np.uint64(32) & mask
        while slots[slot]:
            other = first[slots[slot] - 1]
            differences = 0
            for column in range(words.shape[1]):
                differences += words[row, column] != words[other, column]
            if differences == 0:
                break
            slot = (slot + np.uint64(1)) & mask
        else:
            first[distinct] = row
            distinct += 1
            slots[slot] = distinct
        codes[row] = slots[slot] - 1
    return distinct


def number_rows(values: Array) -> tuple[Array, Array]:
    """Give rows with the same bytes the same number, in order of appearance.

    Returns the numbers and the first row of each. `values` holds no Python objects.
    """
    n_rows = len(values)
    raw = np.ascontiguousarray(values).reshape(n_rows, -1).view(np.uint8)
    words = raw.view(np.uint32) if raw.shape[1] % 4 == 0 else raw
    codes, first = np.empty(n_rows, np.int32), np.empty(n_rows, np.int32)
    slots = np.zeros(1 << (2 * n_rows).bit_length(), np.int32)
    return codes, first[: _number_rows(as_kernel_input(words), slots, codes, first)]
