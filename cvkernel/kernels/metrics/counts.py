"""Count pairs of true and predicted classes in each segment of rows.

A *table* has the shape (segments, true class, predicted class). *Margins* have the shape
(segments, 3, classes): each class's hits, true rows and predicted rows. Counts are int64, or
float64 with weights.
"""

import numpy as np

from cvkernel.kernels.jit import Array, as_kernel_input, kernel, plain_part, summing_kernel
from cvkernel.kernels.threads import CHUNK_ROWS, sum_segments

HITS, ACTUAL, PREDICTED = range(3)
_BLOCK = 4096


@kernel
def _count_binary(truth: Array, guess: Array, bounds: Array, table: Array) -> bool:
    for segment in range(len(table)):
        # In blocks, so that other labels are noticed early.
        for start in range(bounds[segment], bounds[segment + 1], _BLOCK):
            stop = min(start + _BLOCK, bounds[segment + 1])
            true, predicted = truth[start:stop], guess[start:stop]
            actual = called = both = others = np.int32(0)
            for row in range(len(true)):
                is_one, said_one = true[row] == 1, predicted[row] == 1
                actual = np.int32(actual + is_one)
                called = np.int32(called + said_one)
                both = np.int32(both + (is_one & said_one))
                strange = ((true[row] != 0) ^ is_one) | ((predicted[row] != 0) ^ said_one)
                others = np.int32(others | strange)
            if others:
                return False
            table[segment, 0, 0] += len(true) - actual - called + both
            table[segment, 0, 1] += called - both
            table[segment, 1, 0] += actual - both
            table[segment, 1, 1] += both
    return True


def binary_table(truth: Array, guess: Array, bounds: Array) -> Array | None:
    """Count labels 0 and 1 in one vectorised pass. Returns None if there is any other value."""
    failed = []

    def count(rows: slice, _: slice, local: Array) -> Array:
        table = np.zeros((len(local) - 1, 2, 2), np.int64)
        if not _count_binary(
            as_kernel_input(truth[rows]), as_kernel_input(guess[rows]), local, table
        ):
            failed.append(rows)
        return table

    table = sum_segments(count, bounds)
    return None if failed else table


@kernel
def _count_pairs(
    truth: Array, guess: Array, weights: Array | None, bounds: Array, offset: int, table: Array
) -> None:
    for segment in range(len(table)):
        cells = table[segment]
        for row in range(np.uint64(bounds[segment]), np.uint64(bounds[segment + 1])):
            true = np.uint64(np.int64(truth[row]) - offset)
            predicted = np.uint64(np.int64(guess[row]) - offset)
            cells[true, predicted] += 1 if weights is None else weights[row]


@kernel
def _count_margins(
    truth: Array, guess: Array, weights: Array | None, bounds: Array, offset: int, margins: Array
) -> None:
    for segment in range(len(margins)):
        cells = margins[segment]
        for row in range(np.uint64(bounds[segment]), np.uint64(bounds[segment + 1])):
            true = np.uint64(np.int64(truth[row]) - offset)
            predicted = np.uint64(np.int64(guess[row]) - offset)
            weight = 1 if weights is None else weights[row]
            cells[HITS, true] += weight * (true == predicted)
            cells[ACTUAL, true] += weight
            cells[PREDICTED, predicted] += weight


def count_pairs(
    truth: Array,
    guess: Array,
    weights: Array | None,
    bounds: Array,
    span: range,
    *,
    margins: bool = False,
) -> Array:
    """Return the table, or the margins, of two arrays whose values are all in `span`."""
    size = len(span)
    if margins and size * size * (len(bounds) - 1) <= 4096:
        return table_margins(count_pairs(truth, guess, weights, bounds, span))
    if span == range(2) and weights is None and not margins:
        table = binary_table(truth, guess, bounds)
        if table is not None:
            return table
    count, shape = (_count_margins, (3, size)) if margins else (_count_pairs, (size, size))

    def work(rows: slice, _: slice, local: Array) -> Array:
        out = np.zeros((len(local) - 1, *shape), np.int64 if weights is None else np.float64)
        parts = (
            as_kernel_input(truth[rows]),
            as_kernel_input(guess[rows]),
            plain_part(weights, rows),
        )
        count(*parts, local, span.start, out)
        return out

    return sum_segments(work, bounds, max(CHUNK_ROWS, 4 * shape[0] * shape[1]))


@kernel
def _add_margins(table: Array, margins: Array) -> None:
    for segment in range(len(table)):
        for true in range(table.shape[1]):
            margins[segment, HITS, true] = table[segment, true, true]
            for predicted in range(table.shape[2]):
                margins[segment, ACTUAL, true] += table[segment, true, predicted]
                margins[segment, PREDICTED, predicted] += table[segment, true, predicted]


def table_margins(table: Array) -> Array:
    """Reduce a table to its margins."""
    margins = np.zeros((len(table), 3, table.shape[1]), table.dtype)
    _add_margins(table, margins)
    return margins


@kernel
def _count_columns(
    truth: Array, guess: Array, weights: Array | None, bounds: Array, margins: Array
) -> None:
    for segment in range(len(margins)):
        cells = margins[segment]
        for row in range(bounds[segment], bounds[segment + 1]):
            weight = 1 if weights is None else weights[row]
            for label in range(truth.shape[1]):
                true, predicted = np.int64(truth[row, label]), np.int64(guess[row, label])
                cells[HITS, label] += weight * (true & predicted)
                cells[ACTUAL, label] += weight * true
                cells[PREDICTED, label] += weight * predicted


def column_margins(truth: Array, guess: Array, weights: Array | None, bounds: Array) -> Array:
    """Return the margins of two 0/1 matrices, with each column as a class."""

    def work(rows: slice, _: slice, local: Array) -> Array:
        dtype = np.int64 if weights is None else np.float64
        out = np.zeros((len(local) - 1, 3, truth.shape[1]), dtype)
        parts = (
            as_kernel_input(truth[rows]),
            as_kernel_input(guess[rows]),
            plain_part(weights, rows),
        )
        _count_columns(*parts, local, out)
        return out

    return sum_segments(work, bounds, CHUNK_ROWS // 4)


@kernel
def _count_rows(truth: Array, guess: Array, margins: Array) -> None:
    for row in range(len(truth)):
        hits = actual = predicted = np.int64(0)
        for label in range(truth.shape[1]):
            hits += np.int64(truth[row, label] & guess[row, label])
            actual += np.int64(truth[row, label])
            predicted += np.int64(guess[row, label])
        margins[row, HITS, 0] = hits
        margins[row, ACTUAL, 0] = actual
        margins[row, PREDICTED, 0] = predicted


def row_margins(truth: Array, guess: Array) -> Array:
    """Return the margins of two 0/1 matrices, with each row as a segment of one class."""
    margins = np.empty((len(truth), 3, 1), np.int64)
    _count_rows(as_kernel_input(truth), as_kernel_input(guess), margins)
    return margins


@summing_kernel
def _count_matches(truth: Array, guess: Array, weights: Array | None) -> tuple[float, float]:
    hits = total = 0 if weights is None else 0.0
    for row in range(len(truth)):
        weight = 1 if weights is None else weights[row]
        hits += weight * (truth[row] == guess[row])
        total += weight
    return hits, total


def count_matches(truth: Array, guess: Array, weights: Array | None) -> Array:
    """Return the weight of the rows where two arrays are equal, and the weight of all rows."""

    def work(rows: slice, _: slice, __: Array) -> Array:
        parts = (
            as_kernel_input(truth[rows]),
            as_kernel_input(guess[rows]),
            plain_part(weights, rows),
        )
        return np.array([_count_matches(*parts)])

    totals: Array = sum_segments(work, np.array((0, len(truth))))[0]
    return totals


@kernel
def _overlap(margins: Array, terms: tuple[float, float, float], fill: float, out: Array) -> int:
    of_hits, of_actual, of_predicted = terms
    undefined = 0
    for segment in range(len(margins)):
        for label in range(margins.shape[2]):
            hits = margins[segment, HITS, label]
            whole = of_actual * margins[segment, ACTUAL, label] + of_hits * hits
            whole += of_predicted * margins[segment, PREDICTED, label]
            undefined += whole == 0
            scale = of_hits + of_actual + of_predicted
            out[segment, label] = scale * hits / whole if whole != 0 else fill
    return undefined


def overlap(margins: Array, terms: tuple[float, float, float], fill: float) -> tuple[Array, int]:
    """Divide each class's hits by a blend of its hits, true rows and predicted rows.

    Precision, recall, F-beta and Jaccard differ only in `terms`, the blend's three factors.
    Returns the ratios, with `fill` in place of 0/0, and the number filled.
    """
    out = np.empty((len(margins), margins.shape[2]))
    return out, _overlap(np.ascontiguousarray(margins), terms, fill, out)
