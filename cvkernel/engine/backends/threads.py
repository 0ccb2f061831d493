"""Run tasks on other threads, while the caller stays free to hear Ctrl-C."""

import contextvars
import ctypes
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from queue import Empty, Full, Queue
from typing import Any

from cvkernel.engine.backends.shutdown import abandoned

_BEAT_SECONDS = 0.2
_POLITE_SECONDS, _GRACE_SECONDS = 0.3, 1.2
_END = object()


class Threads:
    """Daemon threads, so that a fit that can't be interrupted never holds up the caller's exit.

    They `put` values, which the caller reads from `results` until one of them calls `end`.
    """

    def __init__(self, cancelled: threading.Event):
        self._cancelled = cancelled
        self._values: Queue[Any] = Queue(maxsize=32)
        self._running: dict[threading.Thread, bool] = {}

    def start(self, task: Callable[[], object], *, stops_itself: bool) -> None:
        """Run `task` in this thread's context. It `stops_itself` if it watches `cancelled`."""
        thread = threading.Thread(
            target=contextvars.copy_context().run, args=(self._work, task), daemon=True
        )
        self._running[thread] = stops_itself
        thread.start()

    def put(self, value: Any) -> None:
        """Hand over a value, or an exception to raise. It is dropped if the run is cancelled."""
        while not self._cancelled.is_set():
            with suppress(Full):
                self._values.put(value, timeout=_BEAT_SECONDS)
                break

    def end(self) -> None:
        """Say that no more values will come."""
        self.put(_END)

    def results(self) -> Iterator[Any]:
        """Yield the values as they come."""
        while True:
            try:
                value = self._values.get(timeout=_BEAT_SECONDS)  # Windows needs it for Ctrl-C
            except Empty:
                continue
            if value is _END:
                return
            if isinstance(value, BaseException):
                raise value
            yield value

    def close(self) -> None:
        """Once the run is cancelled, interrupt the tasks that go on, and wait briefly for them."""
        abandoned.update(list(self._running))
        _join(list(self._running), _POLITE_SECONDS)
        for thread, stops_itself in dict(self._running).items():
            if not stops_itself:  # raised at its next line of Python, as Ctrl-C would be
                ctypes.pythonapi.PyThreadState_SetAsyncExc(
                    ctypes.c_ulong(thread.ident or 0), ctypes.py_object(SystemExit)
                )
        _join(list(self._running), _GRACE_SECONDS)

    def _work(self, task: Callable[[], object]) -> None:
        try:
            task()
        except BaseException as error:
            self.put(error)
        finally:
            del self._running[threading.current_thread()]


def _join(threads: list[threading.Thread], seconds: float) -> None:
    deadline = time.perf_counter() + seconds
    for thread in filter(threading.Thread.is_alive, threads):
        thread.join(max(deadline - time.perf_counter(), 0))
