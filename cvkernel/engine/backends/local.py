"""The two backends in this process: the calling thread, and other threads."""

import contextvars
import ctypes
import threading
from collections import deque
from collections.abc import Generator, Iterable, Sequence
from contextlib import closing, nullcontext, suppress
from queue import Empty, Full, Queue

from cvkernel.contract.job import Job
from cvkernel.engine.backends.allocation import Allocation
from cvkernel.engine.backends.library_settings import applied, read_settings
from cvkernel.engine.backends.rng_lock import global_generators
from cvkernel.engine.backends.shutdown import abandon
from cvkernel.engine.batches import FitBatch, run_batch
from cvkernel.engine.fitting import Fit
from cvkernel.kernels.threads import WAKE_SECONDS, join_all
from cvkernel.limits import thread_settings

_POLITE_SECONDS, _GRACE_SECONDS = 0.3, 1.2
_MOST_UNREAD = 80
"""Fits that the caller has yet to take. Those of one fold's batch all have room."""

Fits = Generator[Fit, None, None]


def is_thread_safe(batch: FitBatch) -> bool:
    """Tell whether all of a batch's learners declare that they can fit beside others."""
    return all(learner.thread_safe for learner in batch.learners.values())


def run_here(job: Job, batch: FitBatch, threads: int, run: threading.Event | None) -> Fits:
    """Run a batch on this thread. The event stands for its `run`, and is set to cancel that."""
    # With one job, scikit-learn's names take no lock, just as its own functions don't.
    is_safe = job.one_at_a_time or is_thread_safe(batch)
    with nullcontext() if is_safe else global_generators(run), thread_settings(threads):
        yield from run_batch(job, batch, threads, run or threading.Event())


class Threads:
    """Can run these `batches` on daemon threads, so that the caller hears Ctrl-C. Close it.

    A fit that can't be interrupted then holds up neither the caller nor its exit.
    """

    def __init__(self, job: Job, batches: Iterable[FitBatch], allocation: Allocation):
        learners = {learner for batch in batches for learner in batch.learners.values()}
        self.is_safe = all(learner.thread_safe for learner in learners)
        self.interruptible = all(learner.interruptible for learner in learners)
        self.allocation = allocation if self.is_safe else allocation._replace(width=1, peak=1)
        self._job = job
        self._waiting: deque[FitBatch] = deque()
        self._values: Queue[Fit | BaseException | None] = Queue(_MOST_UNREAD)
        self._threads: set[threading.Thread] = set()
        self._lock, self._cancelled = threading.Lock(), threading.Event()
        self._has_finished_one = threading.Event()
        self._n_running = self.n_unfinished = 0

    def start(self, batches: Sequence[FitBatch]) -> None:
        """Begin with some of the batches."""
        if batches:
            self._context = contextvars.copy_context()
            self._settings = read_settings(per_thread=True)
            self.n_unfinished += len(batches)
            self._waiting += batches
            self._fill()

    def finishes_within(self, seconds: float) -> bool:
        """Wait for the first batch, but no longer than this."""
        return self._has_finished_one.wait(seconds)

    def fits(self) -> Fits:
        """Yield the fits of all batches that were started, as they come."""
        while self.n_unfinished:
            try:
                value = self._values.get(timeout=WAKE_SECONDS)
            except Empty:
                continue
            if value is None:
                self.n_unfinished -= 1
            elif isinstance(value, BaseException):
                raise value
            else:
                yield value

    def close(self) -> None:
        """Interrupt the fits that go on, and wait briefly for them."""
        with self._lock:
            self._cancelled.set()
            threads = list(self._threads) if self.n_unfinished else []
        abandon(threads)
        join_all(threads, _POLITE_SECONDS)
        for thread in [] if self.interruptible else filter(threading.Thread.is_alive, threads):
            ctypes.pythonapi.PyThreadState_SetAsyncExc(  # raised at its next line of Python
                ctypes.c_ulong(thread.ident or 0), ctypes.py_object(SystemExit)
            )
        join_all(threads, _GRACE_SECONDS)

    def _take(self) -> FitBatch | None:
        room = self.allocation.at_once(self._n_running + len(self._waiting))
        if not self._waiting or self._n_running >= room or self._cancelled.is_set():
            return None
        self._n_running += 1
        return self._waiting.popleft()

    def _fill(self) -> None:
        with self._lock:
            while batch := self._take():
                run = self._context.copy().run
                thread = threading.Thread(target=run, args=(self._work, batch), daemon=True)
                self._threads.add(thread)
                thread.start()

    def _work(self, batch: FitBatch | None) -> None:
        threads = self.allocation.threads
        try:
            with applied(self._settings):
                while batch is not None:
                    with closing(run_here(self._job, batch, threads, self._cancelled)) as fits:
                        for fit in fits:
                            if not self._put(fit):
                                return
                    self._has_finished_one.set()
                    self._put(None)
                    with self._lock:
                        self._n_running -= 1
                        batch = self._take()
                    self._fill()
        except BaseException as error:
            self._put(error)

    def _put(self, value: Fit | BaseException | None) -> bool:
        while not self._cancelled.is_set():
            if self._values.full():  # so the batch can't finish while the caller only waits
                self._has_finished_one.set()
            with suppress(Full):
                self._values.put(value, timeout=WAKE_SECONDS)
                return True
        return False
