"""Worker processes, which are kept for some minutes and serve one thread of one run at a time.

They are started as joblib starts its own, but joblib's pool would hang after a fork, and would hold
whatever other libraries' tasks had imported or set there.
"""

import importlib
import multiprocessing
import os
import signal
import sys
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np
from joblib.externals.loky.backend import get_context

from cvkernel.kernels.labels import codes_among
from cvkernel.kernels.threads import after_fork

_IDLE_SECONDS = 300
_idle: list["Worker"] = []


class Worker:
    """A process that calls the functions that it is sent."""

    def __init__(self) -> None:
        self.origin, self._used = _origin(), time.monotonic()
        self._modules: set[str] = set()
        self._n_unanswered = 0
        self._connection, other_end = multiprocessing.Pipe()
        with other_end:
            self._process = get_context("loky").Process(
                target=_serve, args=(other_end,), daemon=True
            )
            self._process.start()

    def is_ready(self, modules: Collection[str]) -> bool:
        """Tell whether it has started and imported `modules`, and if not, have it do so."""
        if missing := set(modules) - self._modules:
            self._modules |= missing
            self._connection.send((_import_all, (sorted(missing),)))
            self._n_unanswered += 1
        while self._n_unanswered and self._connection.poll():
            self._connection.recv_bytes()
            self._n_unanswered -= 1
        return not self._n_unanswered

    def call(self, function: Callable[..., bytes], *arguments: Any) -> bytes:
        """Return what `function` gives there. Raises EOFError or OSError if the process dies."""
        self._connection.send((function, arguments))
        reply = self._connection.recv_bytes()
        self._used = time.monotonic()
        return reply

    def has_expired(self) -> bool:
        """Tell whether it has ended, or soon will for lack of work."""
        return time.monotonic() - self._used > _IDLE_SECONDS or not self._process.is_alive()

    def kill(self) -> None:
        """End the process, in the middle of a fit if need be."""
        self._process.terminate()

    def disown(self) -> None:
        """In a forked child, leave the process to the parent, even when the child exits."""
        self._connection.close()
        multiprocessing.process._children.discard(self._process)  # type: ignore[attr-defined]


def can_start_workers() -> bool:
    """Tell whether this process may have children. Those of Dask and `Pool` may not."""
    return not multiprocessing.current_process().daemon


def take_workers(count: int) -> list[Worker]:
    """Take up to `count` of the idle workers, the longest kept first."""
    taken: list[Worker] = []
    origin = _origin() if _idle else None
    with suppress(IndexError):  # other threads take from the same list
        while len(taken) < count:
            if (worker := _idle.pop(0)).origin == origin and not worker.has_expired():
                taken.append(worker)
            else:
                worker.kill()
    return taken


def give_back(workers: list[Worker]) -> None:
    """Keep some workers for later runs."""
    _idle[:0] = workers


def _origin() -> tuple[Any, ...]:
    """Return what a new process inherits. Libraries read it on import, so it can't be updated."""
    return dict(os.environ), Path.cwd(), list(sys.path), list(sys.argv)


def _forget_workers() -> None:
    while _idle:
        _idle.pop().disown()


after_fork(_forget_workers)


def _import_all(modules: list[str]) -> bytes:
    for name in modules:
        with suppress(Exception):  # unpickling meets it again, and hands the fit back
            importlib.import_module(name)
    return b""


def _serve(connection: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the caller's to act on
    multiprocessing.current_process().daemon = False  # a fit may start processes of its own
    codes_among(np.zeros(1, np.uint8), 1, np.arange(1))  # Numba's first call would delay a fit
    with suppress(EOFError, OSError):
        while connection.poll(_IDLE_SECONDS + 60):
            function, arguments = connection.recv()
            connection.send_bytes(function(*arguments))
