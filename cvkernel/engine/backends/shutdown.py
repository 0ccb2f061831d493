"""End Python cleanly while an abandoned fit is still in compiled code.

Most such fits just end with the process. CatBoost calls into Python in each round, and crashes an
interpreter that is shutting down.
"""

import atexit
import gc
import io
import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from weakref import WeakSet

from cvkernel.kernels.threads import join_all

_abandoned: WeakSet[threading.Thread] = WeakSet()
_postponed: set[Callable[[], None]] = set()


def abandon(threads: list[threading.Thread]) -> None:
    """Note threads whose fits may still be running when Python ends."""
    _abandoned.update(threads)
    # On Windows, this exit handler of CatBoost's frees what its fits use.
    free = getattr(sys.modules.get("catboost._catboost"), "run_atexit_finalizers", None)
    if threads and free and sys.platform == "win32":
        atexit.unregister(free)
        _postponed.add(free)


class _AfterExitHandlers:
    """Python lets go of the exit handlers' arguments when all have run, before it shuts down."""

    def __del__(self) -> None:
        frames = sys._current_frames()
        fits = [
            thread
            for thread in filter(threading.Thread.is_alive, _abandoned)
            if (frame := frames.get(thread.ident or 0))
            and frame.f_globals.get("__name__", "").startswith("catboost.")
        ]
        if fits and not isinstance(getattr(sys, "last_value", None), KeyboardInterrupt):
            print("Waiting for CatBoost to finish a fit. Ctrl-C exits now.", file=sys.stderr)
            with suppress(KeyboardInterrupt):
                join_all(fits)
                fits.clear()
        if fits:
            _exit_as_interrupted()
        for free in _postponed:
            free()


def _exit_as_interrupted() -> None:
    for item in gc.get_objects():
        if issubclass(type(item), io.IOBase):
            with suppress(Exception):
                item.flush()
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    os.kill(os.getpid(), signal.SIGINT)  # on Windows, any gentler exit unloads CatBoost mid-fit


atexit.register(id, _AfterExitHandlers())
