"""Decide where a run's fits go, from what its learners declare and a timed fit of each kind.

docs/large-data.md has the table that this implements.
"""

import time
from collections import deque
from collections.abc import Sequence
from contextlib import closing
from threading import Event

from cvkernel.contract.job import Job
from cvkernel.data import containers
from cvkernel.data.rows import count_bytes
from cvkernel.engine.backends.allocation import Allocation, Budget, allocate
from cvkernel.engine.backends.local import Fits, Threads, is_thread_safe, run_here
from cvkernel.engine.backends.pickling import has_user_code
from cvkernel.engine.backends.rng_lock import generators_are_taken
from cvkernel.engine.backends.workers import Workers, count_warm_workers
from cvkernel.engine.batches import FitBatch
from cvkernel.engine.fitting import Fit
from cvkernel.limits import process_settings

_TINY_SECONDS = (0.004, 0.0015)
"""Quicker fits are mostly Python, and would only queue for the GIL. Above 1 MB, more is C."""
_START_SECONDS, _SEND_SECONDS, _TRIP_SECONDS = 2.0, 0.02, 0.002
"""What workers cost: to start them, to send them a job, and to have each fit made there."""
_SMALL_BYTES = 1 << 16
"""On data this small, no C call is long enough to keep the caller from hearing Ctrl-C."""
_UNTIMED_BYTES = (1 << 22, _SMALL_BYTES)
"""On more data, the user's code goes to workers untimed: in any run, or if that costs little."""
_LARGE_BYTES = 1 << 25
"""A fit on a matrix this large spends its time in compiled code."""
_MANY_ROUNDS = 4


class ThisMachine:
    """Runs a job's batches on the calling thread, on other threads or in worker processes."""

    forgone_seconds = 0.0
    """What workers would have saved earlier runs. It counts towards starting them."""

    def __init__(self, job: Job, budget: Budget, n_candidates: int):
        self._job, self._budget, self._n_candidates = job, budget, n_candidates
        self._n_bytes = count_bytes(job.X)
        self._workers = Workers(job)
        self._uses_workers: bool | None = None
        self._is_tiny: bool | None = None
        self.n_workers, self.is_remote = budget.cores, False

    def run(self, batches: Sequence[FitBatch], stage: Sequence[FitBatch]) -> Fits:
        """Yield the fits of some batches of a `stage`, in any order."""
        # The cores are shared out for the whole stage, so that a resumed fit gets the same.
        allocation = allocate(self._job, stage, self._budget)
        groups: dict[bool, deque[FitBatch]] = {}
        for batch in batches:
            groups.setdefault(self._stays(batch), deque()).append(batch)
        with process_settings(allocation.threads):
            for stays, waiting in groups.items():
                # That one kind of model is quick says nothing about the next.
                while not (stays or self._uses_workers) and (first := _take_first_kind(waiting)):
                    yield from self._run_group(first, allocation, stays)
                    self._uses_workers, self._is_tiny = self._uses_workers or None, None
                yield from self._run_group(waiting, allocation, stays)

    def close(self) -> None:
        """Let go of the workers."""
        self._workers.close()

    def _stays(self, batch: FitBatch) -> bool:
        """Tell whether a batch gains nothing from a process of its own."""
        learners, X = batch.learners.values(), self._job.X
        if self._job.one_at_a_time or any(learner.exclusive for learner in learners):
            return True
        if not is_thread_safe(batch):
            return False
        is_matrix = getattr(X, "ndim", 0) == 2 and not containers.is_pandas(X)
        if is_matrix and self._n_bytes > _LARGE_BYTES:
            return True
        parts = learners if batch.shortcut is None else [batch.shortcut]
        return not any(part.holds_gil for part in parts)

    def _run_group(self, waiting: deque[FitBatch], allocation: Allocation, stays: bool) -> Fits:
        has_choice = not stays and allocation.width > 1 and len(waiting) > 1
        with closing(Threads(self._job, waiting, allocation)) as threads:
            if self._uses_workers is None and not (stays or threads.is_safe):
                self._uses_workers = generators_are_taken() or None
            if self._uses_workers is None and has_choice:
                self._uses_workers, fits = self._decide(waiting, allocation.width, threads)
                yield from fits
            if self._uses_workers and not stays:
                with closing(self._workers.run(waiting, allocation)) as outcomes:
                    for outcome in outcomes:
                        if isinstance(outcome, FitBatch):
                            yield from self._run_here(deque([outcome]), threads)
                        else:
                            yield outcome
            started = time.perf_counter()
            yield from self._run_here(waiting, threads)
            if has_choice and not (self._uses_workers or self._is_tiny):
                ThisMachine.forgone_seconds += (time.perf_counter() - started) / 2

    def _run_here(self, waiting: deque[FitBatch], threads: Threads) -> Fits:
        """Use the calling thread for fits that are tiny or alone, and else the `threads`."""
        tiny, allocation = _TINY_SECONDS[self._n_bytes > 1e6], threads.allocation
        # A lone fit is faster on the caller, whose OpenMP pool is already there to use.
        is_alone = (allocation.width == 1 or len(waiting) == 1) and not threads.n_unfinished
        hears_ctrl_c = threads.interruptible or self._n_bytes < _SMALL_BYTES
        on_caller = self._budget.serial or (is_alone and hears_ctrl_c)
        if waiting and self._is_tiny is None and not on_caller:
            threads.start([waiting.popleft()])
            self._is_tiny = threads.finishes_within(tiny)
        if self._is_tiny:
            yield from threads.fits()
        while waiting and (on_caller or self._is_tiny):
            started = time.perf_counter()
            yield from run_here(self._job, waiting.popleft(), allocation.threads, Event())
            self._is_tiny = time.perf_counter() - started < 2 * tiny
        threads.start(waiting)
        yield from threads.fits()

    def _decide(
        self, waiting: deque[FitBatch], width: int, threads: Threads
    ) -> tuple[bool, list[Fit]]:
        """Tell whether to use workers, and return any fits that were timed for that."""
        if self._budget.n_jobs != "auto" or self._n_bytes > _LARGE_BYTES:
            return True, []
        if not threads.is_safe and has_user_code(waiting[0].learners):
            return self._decide_for_user_code(waiting, width, threads)
        is_short = self._count_batches(waiting) < _MANY_ROUNDS * width
        if threads.is_safe and is_short and self._start_seconds(width):
            return False, []  # threads gain something too, and would stand idle for the timing
        # The first batch is timed only until the answer is known. It ends here either way.
        limit, started = self._break_even(waiting, width, 0), time.perf_counter()
        threads.start([waiting.popleft()])
        has_finished = threads.finishes_within(limit)
        seconds = time.perf_counter() - started
        self._is_tiny = has_finished and seconds < _TINY_SECONDS[0]
        return not has_finished or seconds > limit, []

    def _decide_for_user_code(
        self, waiting: deque[FitBatch], width: int, threads: Threads
    ) -> tuple[bool, list[Fit]]:
        """All fits run in one place, so workers make the timed one again."""
        is_cheap = self._n_candidates > 1 or not self._start_seconds(width)
        if self._n_bytes >= _UNTIMED_BYTES[is_cheap]:
            return True, []
        limit, started = self._break_even(waiting, width, 1), time.perf_counter()
        fits = list(self._run_here(deque([waiting[0]]), threads))
        is_long = time.perf_counter() - started > limit
        if is_long and not any(fit.error for fit in fits) and self._workers.accept(waiting):
            return True, []
        waiting.popleft()
        return False, fits

    def _start_seconds(self, width: int) -> float:
        is_warm = count_warm_workers() >= width
        return 0.0 if is_warm else max(_START_SECONDS - ThisMachine.forgone_seconds, 0.0)

    def _count_batches(self, waiting: Sequence[FitBatch]) -> int:
        """Estimate the batches of the whole run, whose first stage this is."""
        n_fits = self._n_candidates * len(self._job.folds)
        return max(len(waiting), n_fits // len(waiting[0].wanted))

    def _break_even(self, waiting: Sequence[FitBatch], width: int, n_repeated: int) -> float:
        """Return the seconds per batch from which workers end the run sooner than one thread."""
        n_batches = self._count_batches(waiting)
        n_saved = n_batches - n_repeated + n_batches // -width
        cost = self._start_seconds(width) + _SEND_SECONDS
        return _TRIP_SECONDS + cost / n_saved if n_saved > 0 else float("inf")


def _take_first_kind(waiting: deque[FitBatch]) -> deque[FitBatch]:
    """Take the leading batches that have the same models' names, unless all have them."""
    kinds = ({learner.name for learner in batch.learners.values()} for batch in waiting)
    first = next(kinds)
    count = next((place for place, kind in enumerate(kinds, 1) if kind != first), 0)
    return deque(waiting.popleft() for _ in range(count))
