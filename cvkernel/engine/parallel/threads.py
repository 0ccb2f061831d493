"""Run batches on other threads, while the caller stays free to hear Ctrl-C."""

import contextvars
import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from queue import Empty, Full, Queue

from cvkernel.contract.job import Job
from cvkernel.engine.batches import FitBatch
from cvkernel.engine.fitting import Fit
from cvkernel.engine.parallel.rng_lock import run_in_turn
from cvkernel.kernels.limits import thread_settings

_GRACE_SECONDS = 2.0
_BEAT_SECONDS = 0.2


class Lanes:
    """Daemon threads, so that a fit that can't be interrupted never holds up the caller's exit."""

    def __init__(self, job: Job, threads: int):
        self._job, self._threads = job, threads
        self._done: Queue[Fit | BaseException | None] = Queue(maxsize=16)
        self._cancelled = threading.Event()
        self._lanes: list[threading.Thread] = []
        self.running = 0

    def start(self, batches: Iterable[FitBatch]) -> None:
        """Start a lane, which does `batches` in turn."""
        lane = threading.Thread(
            target=contextvars.copy_context().run, args=(self._work, batches), daemon=True
        )
        self._lanes = [*filter(threading.Thread.is_alive, self._lanes), lane]
        self.running += 1
        lane.start()

    @contextmanager
    def joining_after(
        self, seconds: float, waiting: deque[FitBatch], count: int
    ) -> Iterator[threading.Event]:
        """Start `count` waiting batches, and set the event, if the block outlasts `seconds`."""
        has_joined = threading.Event()

        def join_in() -> None:
            has_joined.set()
            for _ in range(min(count, len(waiting))):
                self.start([waiting.popleft()])

        timer = threading.Timer(seconds, contextvars.copy_context().run, [join_in])
        timer.start()
        try:
            yield has_joined
        finally:
            timer.cancel()
            timer.join()

    def results(self, seconds: float) -> Iterator[Fit]:
        """Yield fits as they come, until a lane ends or none has come for `seconds`."""
        with suppress(Empty):
            while (item := self._done.get(timeout=seconds)) is not None:
                if isinstance(item, BaseException):
                    raise item
                yield item
            self.running -= 1

    def rest(self) -> Iterator[Fit]:
        """Yield fits until all lanes have ended."""
        while self.running:
            yield from self.results(_BEAT_SECONDS)

    def close(self) -> None:
        """Give up what is still running, and wait briefly for it to notice."""
        self._cancelled.set()
        deadline = time.perf_counter() + _GRACE_SECONDS
        for lane in self._lanes if self.running else ():
            lane.join(max(deadline - time.perf_counter(), 0))

    def _work(self, batches: Iterable[FitBatch]) -> None:
        try:
            with thread_settings(self._threads):
                for batch in batches:
                    for fit in run_in_turn(self._job, batch, self._threads, self._cancelled):
                        if not self._hand_over(fit):
                            return
                    if self._cancelled.is_set():
                        return
        except BaseException as error:
            self._hand_over(error)
        else:
            self._hand_over(None)

    def _hand_over(self, item: Fit | BaseException | None) -> bool:
        while not self._cancelled.is_set():
            with suppress(Full):
                self._done.put(item, timeout=_BEAT_SECONDS)
                return True
        return False
