"""Say once why a call stands still, when kernels have taken two seconds to compile."""

import logging
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_PATIENCE_SECONDS = 2.0
_waited = 0.0
_said: set[str] = set()

compiles_ahead = ContextVar("cvkernel_compiles_ahead", default=False)


def is_asked_for() -> bool:
    """Tell whether the user chose to wait for every kernel, and so needs no telling."""
    return compiles_ahead.get() or os.environ.get("CVKERNEL_COMPILE") == "wait"


def say_once(message: str) -> None:
    """Log a warning, which goes to stderr unless the program has set up its own logging."""
    if message not in _said:
        _said.add(message)
        advice = "cvk.compile_kernels() does that ahead of time."
        logging.getLogger("cvkernel").warning("cvkernel: %s %s", message, advice)


@contextmanager
def explained() -> Iterator[None]:
    """Count a block as time spent waiting for kernels. Blocks may nest."""
    global _waited
    message = "compiling kernels for their first use on this machine."
    if message in _said or is_asked_for():
        yield
        return
    timer = threading.Timer(_PATIENCE_SECONDS - _waited, say_once, [message])
    before, started = _waited, time.thread_time()  # a busy machine is no fault of the kernels
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        _waited = before + time.thread_time() - started
