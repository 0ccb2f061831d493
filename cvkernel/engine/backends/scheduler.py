"""Run batches on the caller's thread if they are tiny or alone, and otherwise over the cores."""

import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import closing

from cvkernel.contract.job import Job
from cvkernel.data.rows import count_bytes
from cvkernel.engine.backends.allocation import Allocation, Budget, read_budget
from cvkernel.engine.backends.dispatcher import Dispatcher
from cvkernel.engine.backends.placement import Placement, place
from cvkernel.engine.backends.rng_lock import Claim, is_thread_safe
from cvkernel.engine.batches import FitBatch, run_batch
from cvkernel.engine.fitting import Fit
from cvkernel.limits import process_settings, thread_settings

__all__ = ["Budget", "Scheduler", "read_budget"]

_TINY_SECONDS = (0.004, 0.0015)
"""Quicker fits are mostly Python, and would only queue for the GIL. Above 1 MB, more is C."""
_SMALL_BYTES = 1 << 16
"""On data this small, no C call is long enough to keep the caller from hearing Ctrl-C."""


class Scheduler:
    """Runs a job's batches, and remembers whether they are too quick to be worth another thread."""

    def __init__(self, job: Job, serial: bool):
        self._job, self._serial = job, serial
        n_bytes = count_bytes(job.X)
        self._is_small, self._tiny_seconds = n_bytes < _SMALL_BYTES, _TINY_SECONDS[n_bytes > 1e6]
        self._is_tiny = False

    def run(self, batches: Sequence[FitBatch], allocation: Allocation) -> Iterator[Fit]:
        """Yield the batches' fits, in any order."""
        groups: dict[bool, deque[FitBatch]] = {}
        for batch in batches:
            # With one job, scikit-learn's names take no lock, just as its own functions don't.
            is_safe = self._job.one_at_a_time or is_thread_safe(batch)
            groups.setdefault(is_safe, deque()).append(batch)
        with process_settings(allocation.threads):
            for is_safe, waiting in groups.items():
                placement = place(self._job, waiting, is_safe)
                while waiting:
                    yield from self._run_some(waiting, allocation, placement)

    def _run_some(
        self, waiting: deque[FitBatch], allocation: Allocation, placement: Placement
    ) -> Iterator[Fit]:
        job, threads, cancelled = self._job, allocation.threads, threading.Event()
        claim = Claim(cancelled, needed=not placement.is_safe)
        # A lone fit is faster on the caller, whose OpenMP pool is already there to use.
        is_alone = allocation.width == 1 or len(waiting) == 1
        stays = self._serial or (is_alone and (placement.interruptible or self._is_small))
        if (stays or self._is_tiny) and claim.acquire():
            with claim.held(), thread_settings(threads):
                while waiting and (stays or self._is_tiny):
                    started = time.perf_counter()
                    yield from run_batch(job, waiting.popleft(), threads, cancelled)
                    self._is_tiny = time.perf_counter() - started < 2 * self._tiny_seconds
            return
        with closing(Dispatcher(job, waiting, allocation, placement, claim, cancelled)) as spread:
            yield from spread.run(self._tiny_seconds, first_on_caller=self._is_small)
        self._is_tiny = spread.is_tiny
