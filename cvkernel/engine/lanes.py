"""Threads that take tasks from one queue, while the caller stays free to hear Ctrl-C."""

import contextvars
import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from queue import Empty, Queue

from cvkernel.engine.fitting import Fit
from cvkernel.engine.job import Job
from cvkernel.engine.limits import run_in_turn, thread_settings
from cvkernel.engine.sharing import Task

_GRACE_SECONDS = 2.0


class Lanes:
    """Daemon threads, so that a fit that can't be interrupted never holds up the caller's exit."""

    def __init__(self, job: Job, tasks: Iterable[Task], threads: int):
        self._job, self._threads = job, threads
        self._waiting = deque(tasks)
        self._done: Queue[Fit | BaseException | None] = Queue(maxsize=16)
        self._cancelled = threading.Event()
        self._lanes: list[threading.Thread] = []
        self.running = self.finished = 0

    @property
    def waiting(self) -> int:
        """The number of tasks that no lane has taken yet."""
        return len(self._waiting)

    def open(self, count: int) -> None:
        """Start more lanes."""
        for _ in range(min(count, self.waiting)):
            lane = threading.Thread(
                target=contextvars.copy_context().run, args=(self._work,), daemon=True
            )
            self._lanes.append(lane)
            self.running += 1
            lane.start()

    def withdraw(self) -> list[Task]:
        """Take back the tasks that are still waiting."""
        tasks = []
        with suppress(IndexError):
            while True:
                tasks.append(self._waiting.popleft())
        return tasks

    def results(self, seconds: float | None = None) -> Iterator[Fit]:
        """Yield fits as they finish, until all lanes end or for at most `seconds`."""
        deadline = None if seconds is None else time.perf_counter() + seconds
        while self.running:
            left = 0.2 if deadline is None else deadline - time.perf_counter()
            try:
                item = self._done.get(timeout=max(left, 0))
            except Empty:
                item = False
            if isinstance(item, BaseException):
                raise item
            if isinstance(item, Fit):
                yield item
            self.running -= item is None
            if left <= 0 and item is False:
                return

    def close(self) -> None:
        """Give up what is still running, and wait briefly for it to notice."""
        self._cancelled.set()
        self._waiting.clear()
        deadline = time.perf_counter() + _GRACE_SECONDS
        while self.running and (left := deadline - time.perf_counter()) > 0:
            with suppress(Empty):
                self.running -= self._done.get(timeout=left) is None

    def _work(self) -> None:
        try:
            with thread_settings(self._threads):
                while (task := self._take()) is not None:
                    for fit in run_in_turn(self._job, task, self._threads, self._cancelled):
                        if self._cancelled.is_set():
                            return
                        self._done.put(fit)
                    self.finished += 1
        except BaseException as error:
            self._done.put(error)
        finally:
            self._done.put(None)

    def _take(self) -> Task | None:
        try:
            return self._waiting.popleft()
        except IndexError:
            return None
