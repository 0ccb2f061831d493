"""Run kernels over fixed chunks on a thread pool.

Numba's own threading layers abort under concurrent calls or after a fork, so kernels release the
GIL and run here. Chunks never depend on the thread count and are reduced in order, so neither
does any result.
"""

import math
import os
import sys
import threading
import time
from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, partial
from itertools import pairwise, starmap
from typing import Any, TypeVar

import numpy as np

from cvkernel.kernels.jit import Array

CHUNK_ROWS = 1 << 19
"""Rows per chunk, and so the size up to which a kernel stays on the calling thread."""
LIGHT_ROWS = 2 * CHUNK_ROWS
"""The same for a sum at the speed of memory, which is over before another thread has woken."""
WAKE_SECONDS = 0.2
"""On Windows, Ctrl-C is not heard until a wait is over."""

_Item = TypeVar("_Item")
_Value = TypeVar("_Value")
_budget: ContextVar[int | None] = ContextVar("cvkernel_threads", default=None)


@cache
def machine_cores() -> int:
    """Count the cores of the machine, within any limit on the process or its container."""
    import joblib  # slow to import, and small inputs never ask

    return int(joblib.cpu_count())


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(machine_cores(), thread_name_prefix="cvkernel-kernel")


def after_fork(renew: Callable[[], object]) -> None:
    """Call `renew` in each forked child, which has none of its parent's other threads."""
    if hasattr(os, "register_at_fork"):  # Windows has no fork
        os.register_at_fork(after_in_child=renew)


after_fork(_pool.cache_clear)


def join_all(threads: Sequence[threading.Thread], seconds: float = math.inf) -> None:
    """Wait for threads to end, but no longer than this in all."""
    deadline = time.monotonic() + seconds
    for thread in threads:
        while thread.is_alive() and (left := deadline - time.monotonic()) > 0:
            thread.join(min(left, WAKE_SECONDS))


def is_inside_fit() -> bool:
    """Tell whether this call has a share of some run's cores."""
    return _budget.get() is not None


def allowed_cores() -> int:
    """Count the cores that this call may ask for: the process's, or the enclosing fit's share."""
    return _budget.get() or machine_cores()


def usable_cores() -> int:
    """Count the cores to use unasked: the enclosing fit's share, or all within OMP_NUM_THREADS."""
    if share := _budget.get():
        return share
    limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    cores = machine_cores()
    return min(int(limit) or cores, cores) if limit.isdecimal() and not _set_by_dask() else cores


def _set_by_dask() -> bool:
    """A `LocalCluster` puts its workers' variables in the process that starts it, for good."""
    if "distributed" not in sys.modules or sys.modules["multiprocessing"].parent_process():
        return False
    variables = sys.modules["dask"].config.get("distributed.nanny.pre-spawn-environ", {})
    is_set = [os.environ.get(name) == str(value) for name, value in variables.items()]
    return "OMP_NUM_THREADS" in variables and all(is_set)


@contextmanager
def core_budget(cores: int) -> Iterator[None]:
    """Limit the kernels, and any nested run, to `cores` threads within the block."""
    token = _budget.set(cores)
    try:
        yield
    finally:
        _budget.reset(token)


def map_threads(work: Callable[[_Item], _Value], items: Sequence[_Item]) -> list[_Value]:
    """Apply `work` to each item on the pool, and return the values in order."""
    if len(items) < 2 or usable_cores() == 1:
        return [work(item) for item in items]
    values: list[Any] = [None] * len(items)
    # Only the queue holds the work, so that a helper that never starts keeps no array alive.
    queue = iter([(position, partial(work, item)) for position, item in enumerate(items)])

    def drain() -> None:
        try:
            with core_budget(1):
                for position, call in queue:
                    values[position] = call()
        finally:
            deque(queue, maxlen=0)  # after an error or Ctrl-C, leave the other threads nothing

    helpers = [_pool().submit(drain) for _ in range(min(len(items), usable_cores()) - 1)]
    try:
        drain()  # the caller works too, so a busy pool can delay nothing
    finally:
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    return values


def chunks(n_rows: int, size: int = CHUNK_ROWS) -> list[slice]:
    """Cut `n_rows` into consecutive slices of `size` rows."""
    return [slice(start, min(start + size, n_rows)) for start in range(0, n_rows, size)]


def map_chunks(
    work: Callable[[slice], _Value], n_rows: int, size: int = CHUNK_ROWS
) -> list[_Value]:
    """Apply `work` to each chunk of rows, and return the values in order."""
    if n_rows <= size:
        return [work(slice(0, n_rows))]
    return map_threads(work, chunks(n_rows, size))


def single_segment(n_rows: int) -> Array:
    """Return the bounds of one segment that holds all rows."""
    return np.array((0, n_rows))


def segments_of(bounds: Array) -> list[slice]:
    """Return each segment `bounds[i]:bounds[i + 1]` as a slice."""
    return list(starmap(slice, pairwise(bounds.tolist())))


def sum_segments(
    work: Callable[[slice, slice, Array], Array], bounds: Array, size: int = CHUNK_ROWS
) -> Array:
    """Total an additive statistic for each segment `bounds[i]:bounds[i + 1]`, in one pass.

    `work(rows, segments, local_bounds)` gets one chunk of rows, the segments that it touches and
    their bounds within it. It returns a new array with an entry for each of those segments.
    """
    n_rows = int(bounds[-1])
    if n_rows <= size:
        return work(slice(None), slice(None), bounds)
    edges = bounds.tolist()

    def run(rows: slice) -> tuple[slice, Array]:
        first, last = bisect_right(edges, rows.start) - 1, bisect_left(edges, rows.stop)
        local = bounds[first : last + 1] - rows.start
        local[0], local[-1] = 0, rows.stop - rows.start
        return slice(first, last), work(rows, slice(first, last), local)

    parts = map_chunks(run, n_rows, size)
    total = np.zeros((len(bounds) - 1, *parts[0][1].shape[1:]), parts[0][1].dtype)
    for segments, part in parts:
        total[segments] += part
    return total
