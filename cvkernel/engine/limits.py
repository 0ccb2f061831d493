"""Keep each fit within its threads, and fits that aren't safe on threads apart."""

import os
import sys
import threading
import traceback
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from contextvars import ContextVar
from functools import lru_cache
from typing import Any

from threadpoolctl import ThreadpoolController

from cvkernel.engine.fitting import Fit
from cvkernel.engine.job import Job
from cvkernel.engine.sharing import Task, run_task
from cvkernel.kernels.threads import core_budget

_has_turn: ContextVar[bool] = ContextVar("cvkernel_has_turn", default=False)


@lru_cache(maxsize=1)
def _libraries(_n_modules: int) -> list[Any]:
    """Find the BLAS and OpenMP libraries. That takes milliseconds, so only after an import."""
    return list(ThreadpoolController().lib_controllers)


@contextmanager
def at_most(threads: int, api: str, *, folder: str = "") -> Iterator[None]:
    """Lower, but never raise, the threads of the "blas" or "openmp" libraries under `folder`."""
    with ExitStack() as undo:
        for library in _libraries(len(sys.modules)):
            if library.user_api == api and folder in library.filepath:
                before = library.num_threads or threads
                _set_threads(library, min(before, threads))
                if before > threads:
                    undo.callback(_set_threads, library, before)
        yield


def _set_threads(library: Any, threads: int) -> None:
    # From threadpoolctl 3.8, the first thread to limit OpenBLAS is the only one that can. We let go
    # of that right, since frameworks set limits of their own from inside our lanes.
    release = getattr(library, "clear_controlling_thread", lambda force: None)
    release(force=True)
    if library.num_threads != threads:
        library.set_num_threads(threads)
        release(force=True)


class _Process:
    """What all threads share: the BLAS limit, the warning filters and the global generators."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.turn, self._lock = threading.Lock(), threading.Lock()
        self._users, self._undo = 0, ExitStack()

    @contextmanager
    def settings(self, threads: int) -> Iterator[None]:
        """Let the first of several overlapping runs set the limit, and the last restore it."""
        with self._lock:
            if not self._users:
                # Frameworks use catch_warnings, which corrupts the filters when threads overlap.
                self._undo.enter_context(warnings.catch_warnings())
                self._undo.enter_context(at_most(threads, "blas"))
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users = max(self._users - 1, 0)
                if not self._users:
                    self._undo.close()


_process = _Process()
process_settings = _process.settings
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_process.reset)


@contextmanager
def thread_settings(threads: int) -> Iterator[None]:
    """Limit OpenMP and the kernels on this thread."""
    with at_most(threads, "openmp"), core_budget(threads):
        yield


def is_thread_safe(task: Task) -> bool:
    """Tell whether all of a task's adapters declare that they can fit beside others."""
    return all(getattr(adapter, "thread_safe", False) for adapter in task.adapters.values())


@contextmanager
def _own_turn() -> Iterator[None]:
    with _process.turn:
        token = _has_turn.set(True)
        try:
            yield
        finally:
            _has_turn.reset(token)


def run_in_turn(job: Job, task: Task, threads: int, cancelled: threading.Event) -> Iterator[Fit]:
    """Run a task, taking turns with any other unsafe one. A run nested in a fit has the turn."""
    fits = run_task(job, task, threads, cancelled)
    # scikit-learn's names with one job leave the caller's own threads to the caller, as it does.
    free = is_thread_safe(task) or _has_turn.get() or job.one_at_a_time
    while True:
        with nullcontext() if free else _own_turn():
            fit = next(fits, None)
        if fit is None:
            return
        yield fit


def run_on_worker(job: Job, task: Task, threads: int) -> list[Fit]:
    """Run a task on another process's or an executor's thread."""
    with process_settings(threads), thread_settings(threads):
        fits = list(run_in_turn(job, task, threads, threading.Event()))
    for fit in fits:
        if fit.error is not None:  # a traceback doesn't survive pickling, but a note does
            fit.error.add_note("".join(traceback.format_tb(fit.error.__traceback__)))
    return fits
