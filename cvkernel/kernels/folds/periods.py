"""Cut time into periods, and find the rows of each."""

from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from cvkernel.kernels.jit import Array, kernel
from cvkernel.kernels.threads import CHUNK_ROWS, chunks, map_threads

Spans = tuple[float, float, float, float]
"""The first and last time to train on, and the first and last to score."""


@kernel
def _choose_cuts(ordered: Array, cuts: Array) -> int:
    n_cuts, size = len(cuts), len(ordered) // (len(cuts) + 1)
    for cut in range(n_cuts):
        cuts[cut] = ordered[min(len(ordered) - (n_cuts - cut) * size, len(ordered) - 1)]
    n_distinct, previous = 1, ordered[0]
    for row in range(1, len(ordered)):
        ordered[np.uint64(n_distinct)] = time = ordered[np.uint64(row)]
        n_distinct += time != previous
        previous = time
    # Heavy ties can put several cuts on one time. Push them apart, and leave room at both ends.
    place, slack = 0, 1
    for cut in range(n_cuts if n_distinct > n_cuts else 0):
        while ordered[place] < cuts[cut]:
            place += 1
        slack = max(slack, place - cut)
        cuts[cut] = ordered[min(slack, n_distinct - n_cuts) + cut]
    return n_distinct


def period_starts(times: Array, n_cuts: int) -> tuple[Array, Array]:
    """Return the distinct times, and the `n_cuts` of them that cut the rows most evenly.

    The cuts mean nothing unless there are more distinct times than cuts.
    """
    ordered, cuts = times.copy(), np.empty(min(n_cuts, len(times)), times.dtype)
    ordered.sort()
    return ordered[: _choose_cuts(ordered, cuts)], cuts


@kernel
def _count_in(times: Array, spans: Spans) -> tuple[int, int]:
    oldest, newest, first, last = spans
    n_train = n_valid = 0
    for row in range(len(times)):
        n_train += (oldest <= times[row]) & (times[row] <= newest)
        n_valid += (first <= times[row]) & (times[row] <= last)
    return n_train, n_valid


@intrinsic  # type: ignore[untyped-decorator]
def _lowest_bit(typing_context: Any, word: Any) -> Any:
    """Return the position of the lowest bit that is set."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], cgutils.true_bit)

    return types.int64(types.uint64), generate


@kernel
def _write_between(times: Array, first: float, last: float, first_row: int, out: Array) -> None:
    filled = 0
    for start in range(0, len(times), 64):
        # A vectorised pass marks 64 rows in a word, so that only those marked cost a step.
        block, marks = times[start : start + 64], np.uint64(0)
        for row in range(len(block)):
            marks |= np.uint64((first <= block[row]) & (block[row] <= last)) << np.uint64(row)
        while marks and filled < len(out):
            out[np.uint64(filled)] = first_row + start + _lowest_bit(marks)
            marks &= marks - np.uint64(1)
            filled += 1


@kernel
def _write_in(times: Array, spans: Spans, first_row: int, train: Array, valid: Array) -> None:
    _write_between(times, spans[0], spans[1], first_row, train)
    _write_between(times, spans[2], spans[3], first_row, valid)


def split_by_time(times: Array, spans: Spans) -> tuple[Array, Array]:
    """Return the rows in each of the two spans, in order. `times` is already `plain`."""
    if len(times) <= CHUNK_ROWS:
        n_train, n_valid = _count_in(times, spans)
        train, valid = np.empty(n_train, np.intp), np.empty(n_valid, np.intp)
        _write_in(times, spans, 0, train, valid)
        return train, valid
    parts = chunks(len(times))
    ends = np.cumsum(map_threads(lambda rows: _count_in(times[rows], spans), parts), axis=0)
    train, valid = (np.empty(size, np.intp) for size in ends[-1])
    jobs = zip(parts, np.split(train, ends[:-1, 0]), np.split(valid, ends[:-1, 1]), strict=True)
    map_threads(lambda job: _write_in(times[job[0]], spans, job[0].start, *job[1:]), list(jobs))
    return train, valid
