"""Turn fold numbers into row indices."""

import numpy as np

from cvkernel.kernels import labels
from cvkernel.kernels.jit import Array, as_kernel_input, kernel
from cvkernel.kernels.threads import CHUNK_ROWS, chunks, map_threads


@kernel
def _count_equal(ids: Array, fold: int) -> int:
    count = np.int32(0)
    for row in range(len(ids)):
        count = np.int32(count + (ids[row] == fold))
    return int(count)


@kernel
def _write_split(ids: Array, fold: int, first_row: int, train: Array, valid: Array) -> None:
    row = n_train = n_valid = 0
    while 24 * len(valid) < len(train) and n_valid < len(valid):
        # With many folds the valid rows are far apart, and the runs between them vectorise.
        start = row
        while ids[np.uint64(row)] != fold:
            row += 1
        _count_from(first_row + start, train[n_train : n_train + row - start])
        valid[n_valid] = first_row + row
        n_train, n_valid, row = n_train + row - start, n_valid + 1, row + 1
    while n_train < len(train) and n_valid < len(valid):
        # Store to both and advance one: on shuffled folds a branch would be mispredicted.
        train[np.uint64(n_train)] = valid[np.uint64(n_valid)] = first_row + row
        held_out = ids[np.uint64(row)] == fold
        n_valid += held_out
        n_train += not held_out
        row += 1
    rest = train[n_train:] if n_train < len(train) else valid[n_valid:]
    for i in range(len(rest)):
        rest[i] = first_row + row + i


def split_indices(ids: Array, fold: int) -> tuple[Array, Array]:
    """Return the rows whose id is not `fold`, and those whose id is, each in order."""
    if len(ids) <= labels.FEW_ROWS:
        held_out = ids == fold
        return (~held_out).nonzero()[0], held_out.nonzero()[0]
    ids = as_kernel_input(ids)
    if len(ids) <= CHUNK_ROWS // 2:
        size = _count_equal(ids, fold)
        train, valid = np.empty(len(ids) - size, np.intp), np.empty(size, np.intp)
        _write_split(ids, fold, 0, train, valid)
        return train, valid
    parts = chunks(len(ids), CHUNK_ROWS // 2)
    sizes = [_count_equal(ids[rows], fold) for rows in parts]
    train, valid = np.empty(len(ids) - sum(sizes), np.intp), np.empty(sum(sizes), np.intp)
    jobs, done = [], 0
    for rows, size in zip(parts, sizes, strict=True):
        trained = train[rows.start - done : rows.stop - done - size]
        jobs.append((ids[rows], fold, rows.start, trained, valid[done : done + size]))
        done += size
    map_threads(lambda job: _write_split(*job), jobs)
    return train, valid


def row_range(*spans: tuple[int, int]) -> Array:
    """Return the row numbers of each `(start, stop)` span in turn."""
    size = 0
    for start, stop in spans:
        size += stop - start
    out, jobs, done = np.empty(size, np.intp), [], 0
    for start, stop in spans:
        part = out[done : done + stop - start]
        done += stop - start
        if len(part) > CHUNK_ROWS:
            jobs += [(start + rows.start, part[rows]) for rows in chunks(len(part))]
        else:
            _count_from(start, part)
    if jobs:
        map_threads(lambda job: _count_from(*job), jobs)
    return out


def rows_around(start: int, stop: int, n_rows: int) -> Array:
    """Return the row numbers before `start`, and those from `stop` on."""
    if n_rows > CHUNK_ROWS:
        return row_range((0, start), (stop, n_rows))
    out = np.empty(n_rows - (stop - start), np.intp)
    _count_around(start, stop, out)
    return out


@kernel
def _count_around(start: int, stop: int, out: Array) -> None:
    for i in range(len(out)):
        out[i] = i if i < start else i + stop - start


@kernel
def _count_from(start: int, out: Array) -> None:
    for i in range(len(out)):
        out[i] = start + i


@kernel
def _counting_sort(ids: Array, cursors: Array, order: Array) -> None:
    for row in range(len(ids)):
        if ids[row] >= 0:
            code = np.uint64(ids[row])
            order[np.uint64(cursors[code])] = row
            cursors[code] += 1


def rows_by_id(ids: Array, n_ids: int) -> tuple[Array, Array]:
    """Return the rows with id 0, then those with id 1 and so on, and the bounds between them.

    Rows with id -1 are left out.
    """
    counts = labels.count_values(ids, n_ids + 1, offset=-1)
    counts[0] = 0
    bounds = np.cumsum(counts)
    order = np.empty(bounds[-1], np.intp)
    _counting_sort(as_kernel_input(ids), bounds[:-1].copy(), order)
    return order, bounds


@kernel
def _split_sets(ids: Array, n_ids: int, rows: Array, numbers: Array) -> None:
    taken, sizes = np.zeros(n_ids + 1, np.intp), np.zeros(n_ids + 1, np.intp)
    for row in range(len(ids)):
        sizes[np.uint64(ids[row] + 1)] += 1
    for i in range(len(rows)):
        taken[np.uint64(ids[np.uint64(rows[i])] + 1)] += 1
    for place in range(len(taken)):
        if taken[place]:
            is_split = place == 0 or taken[place] < sizes[place]
            numbers[place] = n_ids if is_split else place - 1
            n_ids += is_split
    for i in range(len(rows)):
        own = np.uint64(rows[i])
        ids[own] = numbers[np.uint64(ids[own] + 1)]


def split_sets(ids: Array, n_ids: int, rows: Array) -> tuple[Array, dict[int, int]]:
    """Give a new id to the part of each set that is in `rows`, unless that is all of it.

    The `rows` must be distinct. Those with id -1 are in no set, and always get a new id. Returns
    the ids, and for each old id among the rows the one that they now have.
    """
    ids, numbers = ids.copy(), np.full(n_ids + 1, -1)
    _split_sets(ids, n_ids, as_kernel_input(rows), numbers)
    return ids, {old: new for old, new in enumerate(numbers.tolist(), -1) if new >= 0}


@kernel
def _is_increasing(rows: Array) -> bool:
    falls = 0
    for i in range(len(rows) - 1):
        falls += rows[i + 1] <= rows[i]
    return falls == 0


def is_increasing(rows: Array) -> bool:
    """Tell whether each value is greater than the one before."""
    return _is_increasing(as_kernel_input(rows))
