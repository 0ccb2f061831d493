"""Spread batches over the cores: on threads, in processes, or one at a time.

A framework's thread count can change its result. So the threads of each batch follow from the core
budget and the job alone, and timing only decides where a batch runs.
"""

import numbers
import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from typing import Any, NamedTuple

from cvkernel.contract.job import Job
from cvkernel.data.rows import count_bytes
from cvkernel.engine.batches import FitBatch
from cvkernel.engine.fitting import Fit
from cvkernel.engine.parallel.memory import fits_that_fit
from cvkernel.engine.parallel.processes import run_in_processes, workers
from cvkernel.engine.parallel.rng_lock import is_thread_safe, run_in_turn
from cvkernel.engine.parallel.threads import Lanes
from cvkernel.kernels.limits import process_settings, thread_settings
from cvkernel.kernels.threads import usable_cores

_TINY_SECONDS = {"small data": 0.004, "other": 0.0015}
"""Quicker fits are mostly Python, and would only queue for the GIL. More data means more C."""
_SLOW_SECONDS = 0.1
_SMALL_BYTES = 1 << 16
"""On data this small, no C call is long enough to keep the caller from hearing Ctrl-C."""


class Budget(NamedTuple):
    """The cores of a run. If `serial`, fits run one at a time on the caller's thread."""

    cores: int
    serial: bool = False


class Wave(NamedTuple):
    """Batches that run `width` at a time, with `threads` each."""

    batches: Sequence[FitBatch]
    width: int
    threads: int


def read_budget(n_jobs: Any, executor: Any = None) -> Budget:
    """Read "auto", a number of cores, or a negative number that counts back from all of them.

    An executor decides how many fits run at once, so the budget is then that of each fit.
    """
    if n_jobs == "auto":
        return Budget(usable_cores() if executor is None else 1)
    if isinstance(n_jobs, bool) or not isinstance(n_jobs, numbers.Integral) or n_jobs == 0:
        raise ValueError(f'n_jobs must be "auto" or a non-zero integer, but is {n_jobs!r}.')
    cores = int(n_jobs) if int(n_jobs) > 0 else max(usable_cores() + 1 + int(n_jobs), 1)
    return Budget(min(cores, usable_cores()) if executor is None else cores, serial=n_jobs == 1)


def plan_waves(job: Job, batches: Sequence[FitBatch], budget: Budget) -> list[Wave]:
    """Share out the cores. The batches left over after the full rounds get the idle cores too."""
    learners = [learner for batch in batches for learner in batch.learners.values()]
    fixed = min(max(learner.threads or 0 for learner in learners), budget.cores)
    if budget.serial:
        return [Wave(batches, 1, fixed or budget.cores)]
    if fixed:
        return [Wave(batches, budget.cores // fixed, fixed)]
    width = fits_that_fit(job, min(len(batches), budget.cores), now=False)
    if any(learner.exclusive for learner in learners):
        width = 1
    spare = len(batches) % width
    # A wave ends with its slowest batch, so a second one must be a real part of the run.
    if not spare or len(batches) > 8 * width or budget.cores // spare == budget.cores // width:
        return [Wave(batches, width, budget.cores // width)]
    return [
        Wave(batches[:-spare], width, budget.cores // width),
        Wave(batches[-spare:], spare, budget.cores // spare),
    ]


class Scheduler:
    """Runs waves, and remembers whether their fits are too quick to be worth another thread."""

    def __init__(self, job: Job, serial: bool):
        self._job, self._serial = job, serial
        self._is_small = count_bytes(job.X) < _SMALL_BYTES
        self._tiny_seconds = _TINY_SECONDS["small data" if self._is_small else "other"]
        self._is_tiny = False

    def run(self, wave: Wave) -> Iterator[Fit]:
        """Yield a wave's fits, in any order."""
        waiting = deque(wave.batches)
        # A lone fit is faster on the caller, whose OpenMP pool is already there to use.
        learners = (learner for batch in waiting for learner in batch.learners.values())
        stays = self._serial or (wave.width == 1 and all(a.interruptible for a in learners))
        with process_settings(wave.threads):
            while waiting:
                if stays or self._is_tiny:
                    yield from self._on_caller(waiting, wave, stays)
                else:
                    yield from self._on_lanes(waiting, wave)

    def _on_caller(self, waiting: deque[FitBatch], wave: Wave, stays: bool) -> Iterator[Fit]:
        with thread_settings(wave.threads):
            while waiting and (stays or self._is_tiny):
                started = time.perf_counter()
                yield from run_in_turn(
                    self._job, waiting.popleft(), wave.threads, threading.Event()
                )
                self._is_tiny = time.perf_counter() - started < 2 * self._tiny_seconds

    def _on_lanes(self, waiting: deque[FitBatch], wave: Wave) -> Iterator[Fit]:
        """Time the first batch, and bring in the other cores unless it is tiny."""
        job, first = self._job, waiting.popleft()
        width = fits_that_fit(job, min(wave.width, len(waiting) + 1), now=True)
        with closing(Lanes(job, wave.threads)) as lanes:
            if self._is_small and is_thread_safe(first):
                # Handing over to a thread would cost more than a tiny fit, so the caller does it.
                with (
                    lanes.joining_after(self._tiny_seconds, waiting, width - 1) as is_slow,
                    thread_settings(wave.threads),
                ):
                    yield from run_in_turn(job, first, wave.threads, threading.Event())
                self._is_tiny = not is_slow.is_set()
            else:
                lanes.start([first])
                yield from lanes.results(self._tiny_seconds)
                self._is_tiny = not lanes.running
            if not self._is_tiny:
                yield from _widen(job, lanes, waiting, wave._replace(width=width))


def _draw_from(waiting: deque[FitBatch]) -> Iterator[FitBatch]:
    """Yield batches until none is left. Other threads draw from the same queue."""
    with suppress(IndexError):
        while True:
            yield waiting.popleft()


def _widen(job: Job, lanes: Lanes, waiting: deque[FitBatch], wave: Wave) -> Iterator[Fit]:
    """Keep the lanes full. Fits that can't share a process move to others, once that pays."""
    on_threads = all(map(is_thread_safe, waiting))
    may_move = wave.width > 1 and not on_threads
    started, n_batches, gain = time.perf_counter(), len(waiting) + 1, 1 - 1 / wave.width
    while waiting or lanes.running:
        for _ in range(min(len(waiting), (wave.width if on_threads else 1) - lanes.running)):
            lanes.start(_draw_from(waiting) if on_threads else [waiting.popleft()])
        yield from lanes.results(0.05)
        each = (time.perf_counter() - started) / (n_batches - len(waiting))
        if may_move and each * len(waiting) * gain > workers.start_up_seconds():
            may_move = False
            yield from run_in_processes(job, lanes, waiting, wave.width, wave.threads)
    if may_move and (elapsed := time.perf_counter() - started) > n_batches * _SLOW_SECONDS:
        workers.pay(elapsed * gain)
