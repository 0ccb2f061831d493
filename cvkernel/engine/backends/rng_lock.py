"""Keep apart the fits that aren't safe on threads, since they share the global generators.

A fit may start a run of its own. On the same thread, that run takes a lock inside the fit's. On a
thread that the fit started, it looks like any other run, so no wait here may last for ever.
"""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from cvkernel.kernels.threads import after_fork

_PATIENCE_SECONDS = 10.0


class _RngLock:
    """`inner` is new for each fit that holds the lock, and `run` stands for that fit's run."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.inner: _RngLock | None = None
        self.run: object = None


_outermost = [_RngLock()]
_nested: ContextVar[_RngLock | None] = ContextVar("cvkernel_rng_lock", default=None)
after_fork(lambda: _outermost.append(_RngLock()))
after_fork(lambda: _nested.set(None))


def generators_are_taken() -> bool:
    """Tell whether another run's fit is using the global generators."""
    return (_nested.get() or _outermost[-1]).lock.locked()


@contextmanager
def global_generators(run: object) -> Iterator[None]:
    """Have the global generators to oneself. The fits of one `run` wait for each other."""
    rng = _nested.get() or _outermost[-1]
    holder = rng.inner
    while not rng.lock.acquire(timeout=_PATIENCE_SECONDS):
        if holder is not None and holder is rng.inner and rng.run is not run:
            warnings.warn(
                "This run goes ahead beside a long fit of another run, which may be waiting for "
                "it. If both draw from global random generators, their results may not repeat.",
                RuntimeWarning,
                stacklevel=1,
            )
            rng = holder
        holder = rng.inner
    rng.inner, rng.run = _RngLock(), run
    token = _nested.set(rng.inner)
    try:
        yield
    finally:
        rng.lock.release()
        _nested.reset(token)
