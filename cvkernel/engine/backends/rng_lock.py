"""Keep apart the fits that aren't safe on threads, since they share global generators.

A fit may start a run of its own. On the same thread, that run takes the fit's `inner` lock. On a
thread that the fit started, it looks like any other run, so no wait here may last for ever.
"""

import threading
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from cvkernel.engine.batches import FitBatch
from cvkernel.kernels.threads import after_fork

_PATIENCE_SECONDS = 2.0
_IDLE_SHARE = 0.1


class _Lock:
    """`inner` is for the runs nested in the holder's fit, and `cancelled` is its run's event."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.inner: _Lock | None = None
        self.cancelled: threading.Event | None = None


_outermost = [_Lock()]
_nested: ContextVar[_Lock | None] = ContextVar("cvkernel_rng_lock", default=None)
after_fork(lambda: _outermost.append(_Lock()))
after_fork(lambda: _nested.set(None))


def is_thread_safe(batch: FitBatch) -> bool:
    """Tell whether all of a batch's adapters declare that they can fit beside others."""
    return all(learner.thread_safe for learner in batch.learners.values())


class Claim:
    """A run's use of the lock, which does nothing unless `needed`.

    `cancelled` stands for the run. Without it, all claims count as those of one run.
    """

    def __init__(self, cancelled: threading.Event | None = None, *, needed: bool):
        self._cancelled, self._needed = cancelled, needed
        self._lock = _nested.get() or _outermost[-1]
        self._since: tuple[float, float] | None = None
        self._has_warned = False

    def acquire(self, seconds: float = 0) -> bool:
        """Take the lock if it comes free in time. `held` must follow, on any thread."""
        if self._needed:
            if not self._lock.lock.acquire(timeout=seconds):
                return False
            self._lock.inner, self._lock.cancelled, self._since = _Lock(), self._cancelled, None
        return True

    @contextmanager
    def held(self) -> Iterator[None]:
        """Run a block with the acquired lock, and release it."""
        if not self._needed:
            yield
            return
        lock = self._lock
        token = _nested.set(lock.inner)
        try:
            yield
        finally:
            lock.lock.release()
            _nested.reset(token)

    def keep_waiting(self) -> None:
        """Note that there is nothing to do but wait, and end a wait that would never end."""
        holder, inner = self._lock.cancelled, self._lock.inner
        if holder is self._cancelled or inner is None:
            return
        now = time.perf_counter(), time.process_time()
        self._since = self._since or now
        if (waited := now[0] - self._since[0]) < _PATIENCE_SECONDS:
            return
        is_idle, self._since = now[1] - self._since[1] < _IDLE_SHARE * waited, now
        if is_idle:  # so the holder may well be waiting for this run
            self._lock = inner
            _warn(
                "This run goes ahead beside an idle fit of another run, which may be waiting for "
                "it. If both draw from global random generators, their results may not repeat."
            )
        elif holder is not None and holder.is_set() and not self._has_warned:
            self._has_warned = True
            _warn("Waiting for a fit of an interrupted run, which is still in compiled code.")


def _warn(message: str) -> None:
    warnings.warn(message, RuntimeWarning, stacklevel=2)
