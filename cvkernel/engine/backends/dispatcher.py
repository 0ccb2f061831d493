"""Keep a run's cores busy: start each batch on a ready worker process, or else on a thread."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from cvkernel.contract.job import Job
from cvkernel.engine.backends.allocation import Allocation
from cvkernel.engine.backends.library_settings import applied
from cvkernel.engine.backends.memory import fits_that_fit
from cvkernel.engine.backends.placement import Placement
from cvkernel.engine.backends.processes import Processes, WorkerDiedError
from cvkernel.engine.backends.remote import Caller, lost_fit, one_by_one, warn_again
from cvkernel.engine.backends.rng_lock import Claim
from cvkernel.engine.backends.threads import Threads
from cvkernel.engine.backends.workers import Worker
from cvkernel.engine.batches import FitBatch, run_batch
from cvkernel.engine.fitting import Fit
from cvkernel.limits import thread_settings

_BEAT_SECONDS = 0.02
_PATIENCE_SECONDS = 0.15
"""How long cores may stand idle before worker processes are started to use them."""
_BUSY_SHARE = 0.8
"""Threads that compute for less of their time than this are queueing for the GIL."""
_TASK_SECONDS, _MOST_PER_TASK = 0.25, 16
"""Quick batches are handed over several at a time."""


class Dispatcher:
    """Runs `waiting` batches. The decisions are made on a thread of its own. Close it when done."""

    def __init__(
        self,
        job: Job,
        waiting: deque[FitBatch],
        allocation: Allocation,
        placement: Placement,
        claim: Claim,
        cancelled: threading.Event,
    ):
        self._job, self._waiting, self._placement = job, waiting, placement
        self._claim, self._cancelled, self._threads = claim, cancelled, allocation.threads
        self._peak = fits_that_fit(job, allocation.peak, now=True)
        self._width = min(allocation.width, self._peak)
        self._caller, self._pool = Caller.here(), Threads(cancelled)
        n_workers = max(self._width, self._peak - 1)
        self._processes = Processes(job, self._caller, waiting[0], self._threads, n_workers)
        self._processes.is_possible &= placement.may_move
        self._handed_back: deque[FitBatch] = deque()
        self._here: set[object] = set()
        self._away: set[object] = set()
        self._changed = threading.Event()
        self._batch_seconds = _TASK_SECONDS
        self.is_tiny = False

    def run(self, tiny_seconds: float, *, first_on_caller: bool) -> Iterator[Fit]:
        """Yield the fits. If the first batch takes under `tiny_seconds`, leave the rest waiting."""
        first = [self._waiting.popleft()] if first_on_caller and self._claim.acquire() else []
        self._here.update(first)
        self._pool.start(partial(self._dispatch, tiny_seconds, bool(first)), stops_itself=True)
        for batch in first:
            yield from self._run_here([batch])
            self._finish(self._here, batch)
        registry: dict[object, object] = {}
        for value in self._pool.results():
            if isinstance(value, Fit):
                yield value
            else:
                warn_again(value, registry)

    def close(self) -> None:
        """Give up whatever is still running."""
        self._cancelled.set()
        self._changed.set()
        self._pool.close()

    def _dispatch(self, tiny_seconds: float, has_begun: bool) -> None:
        try:
            if not has_begun and self._claim.acquire():
                self._start(self._here, self._fit_here, [self._waiting.popleft()])
            self.is_tiny = self._changed.wait(tiny_seconds) or self._changed.is_set()
            if not self.is_tiny:
                self._keep_busy()
        finally:
            self._processes.close()
        self._pool.end()

    def _keep_busy(self) -> None:
        processes, usage = self._processes, _Usage()
        if processes.is_possible and (self._width > 1 or not self._here):
            processes.adopt()
        has_asked, prefers_workers = False, self._placement.holds_gil or len(processes) > 0
        while not self._cancelled.is_set():
            self._changed.clear()
            if not (self._here or self._away or self._waiting or self._handed_back):
                return
            usage.update()
            is_gil_bound = prefers_workers or usage.share < _BUSY_SHARE
            while self._start_next(self._most_here(usage, prefers_workers or has_asked)):
                pass
            usage.n_threads = min(len(self._here), self._width)
            has_idle_cores = not self._here or (is_gil_bound and self._width > 1)
            is_due = self._waiting and has_idle_cores and usage.seconds > _PATIENCE_SECONDS
            if is_due and processes.is_possible and not has_asked:
                # A first run starts only as many as can load on the idle cores.
                processes.start(self._peak if len(processes) else max(self._width - 1, 1))
                has_asked = True
            if not (self._here or self._away) and (self._handed_back or not processes.is_possible):
                self._claim.keep_waiting()
            self._changed.wait(_BEAT_SECONDS)

    def _most_here(self, usage: "_Usage", prefers_workers: bool) -> int:
        """Count the fits that this process takes. One that has begun can't move to a worker."""
        if not self._processes.is_possible:
            return self._peak
        if prefers_workers:
            return 1
        return self._peak if usage.seconds > _BEAT_SECONDS and usage.share >= _BUSY_SHARE else 2

    def _start_next(self, most_here: int) -> bool:
        n_running, n_waiting = len(self._here) + len(self._away), len(self._waiting)
        is_last_round = n_running + n_waiting + len(self._handed_back) <= self._peak
        if n_running >= (self._peak if is_last_round else self._width):
            return False
        size = min(_TASK_SECONDS / self._batch_seconds, n_waiting / self._width / 2, _MOST_PER_TASK)

        def take() -> list[FitBatch]:
            return [self._waiting.popleft() for _ in range(max(int(size), 1))]

        has_room = len(self._here) < most_here
        if self._handed_back and has_room and self._claim.acquire():
            self._start(self._here, self._fit_here, [self._handed_back.popleft()])
        elif n_waiting and (worker := self._processes.take_ready()):
            self._start(self._away, partial(self._fit_away, worker), take())
        elif n_waiting and has_room and self._claim.acquire():
            self._start(self._here, self._fit_here, take())
        else:
            return False
        return True

    def _start(
        self, place: set[object], fit: Callable[[list[FitBatch]], None], batches: list[FitBatch]
    ) -> None:
        def task() -> None:
            started = time.perf_counter()
            fit(batches)
            self._batch_seconds = (time.perf_counter() - started) / len(batches)
            self._finish(place, task)

        place.add(task)
        self._pool.start(task, stops_itself=place is self._away or self._placement.interruptible)

    def _finish(self, place: set[object], task: object) -> None:
        place.remove(task)
        self._changed.set()

    def _run_here(self, batches: Sequence[FitBatch]) -> Iterator[Fit]:
        with self._claim.held(), thread_settings(self._threads):
            for batch in batches:
                yield from run_batch(self._job, batch, self._threads, self._cancelled)

    def _fit_here(self, batches: list[FitBatch]) -> None:
        with applied(self._caller.settings):
            for fit in self._run_here(batches):
                if self._cancelled.is_set():
                    return
                self._pool.put(fit)

    def _fit_away(self, worker: Worker, batches: list[FitBatch]) -> None:
        try:
            reply = self._processes.run(worker, batches)
        except WorkerDiedError:
            self._find_the_killer(one_by_one(batches))
            return
        if reply is None:
            self._handed_back.extend(batches)
            return
        self._pool.put(reply.warnings)
        for batch, fits in zip(batches, reply.fits, strict=True):
            # Only a failure that also happens here is the model's own.
            if failed := tuple((fit.candidate, fit.fold) for fit in fits if fit.error):
                self._handed_back.append(FitBatch(batch.learners, failed))
            for fit in fits:
                if fit.error is None:
                    self._pool.put(fit)

    def _find_the_killer(self, suspects: list[FitBatch]) -> None:
        """Fail the fit that killed a worker. Of several, try half at a time, and never here."""
        if len(suspects) == 1:
            self._pool.put(lost_fit(suspects[0]))
            return
        for half in (suspects[: len(suspects) // 2], suspects[len(suspects) // 2 :]):
            if not self._cancelled.is_set() and (
                new := self._processes.replacement(self._cancelled)
            ):
                self._fit_away(new, half)


class _Usage:
    """The `share` of their time that this process's `n_threads` fits have spent computing."""

    def __init__(self) -> None:
        self._started = self._updated = time.perf_counter()
        self._cpu_before, self._thread_seconds = time.process_time(), 0.0
        self.n_threads, self.seconds, self.share = 0, 0.0, 1.0

    def update(self) -> None:
        now = time.perf_counter()
        self._thread_seconds += self.n_threads * (now - self._updated)
        self._updated, self.seconds = now, now - self._started
        if self._thread_seconds:
            self.share = (time.process_time() - self._cpu_before) / self._thread_seconds
