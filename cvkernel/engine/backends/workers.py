"""The backend of worker processes, which are kept for some minutes and serve one run at a time.

Each is a loky pool of its own, so that a crash names its fit and harms no other. joblib's shared
pool would also hold whatever other libraries' tasks had imported or set there.
"""

import ctypes
import importlib
import mmap
import multiprocessing
import os
import signal
import sys
import tempfile
import threading
import time
import warnings
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection
from multiprocessing.util import Finalize
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cvkernel.contract.job import Job
from cvkernel.engine.backends.allocation import Allocation
from cvkernel.engine.backends.memory import workers_that_fit
from cvkernel.engine.backends.pickling import Packed, is_users, pack, unpack
from cvkernel.engine.backends.remote import (
    CallerState,
    PackedJob,
    lost_fit,
    one_by_one,
    pack_job,
    warn_again,
)
from cvkernel.engine.batches import FitBatch
from cvkernel.engine.fitting import Fit
from cvkernel.kernels.labels import codes_among
from cvkernel.kernels.threads import WAKE_SECONDS
from cvkernel.limits import at_most, current_limit

_IDLE_SECONDS, _UNLOAD_SECONDS = 300, 2
_ALIGNMENT = 64
_TASK_SECONDS, _MOST_PER_TASK = 0.2, 64
"""Quick batches are handed over several at a time."""
_idle: dict[int, list["_Worker"]] = {}
"""By the id of their parent, since a forked child must leave its parent's alone."""


class _JobFile(NamedTuple):
    """A packed job in a file, which all workers map. The first of the `spans` is the pickle."""

    path: Path
    spans: list[slice]
    versions: dict[str, str]
    blas_threads: int


class _Task(NamedTuple):
    """The `batches` that a worker was sent. Without any, it is loading the job."""

    worker: "_Worker"
    batches: Sequence[FitBatch] = ()
    known: Sequence[Any] = ()
    started: float = 0.0


class Workers:
    """The workers of one run, and its job as they get it. Close it when done."""

    def __init__(self, job: Job):
        self._job = job
        self._packed: tuple[Packed, _JobFile] | None = None
        self._files = ExitStack()
        self._is_able = True
        self._ready: list[_Worker] = []
        self._tasks: dict[Future[Any], _Task] = {}
        self._seconds = _TASK_SECONDS
        self._shown: dict[Any, Any] = {}

    def accept(self, batches: Sequence[FitBatch]) -> bool:
        """Tell whether the job can be sent, and would give the same result there."""
        if self._packed is None and self._is_able:
            # The processes of Dask and of `multiprocessing.Pool` may have no children.
            self._is_able = False
            if not multiprocessing.current_process().daemon:
                with suppress(Exception):  # it can't be pickled, or the disk is full
                    self._packed, self._is_able = _write(self._job, batches, self._files), True
        return self._is_able

    def run(
        self, waiting: deque[FitBatch], allocation: Allocation
    ) -> Generator[Fit | FitBatch, None, None]:
        """Yield the fits, and any batch that must be tried in this process.

        If the job proves unfit for workers, the rest is left `waiting`.
        """
        if not self.accept(waiting):
            return
        # loky replaces a worker whose memory has grown, as it does by importing a framework.
        warnings.filterwarnings("ignore", "A worker stopped while")
        self._hire(min(allocation.peak, len(waiting)))
        suspects: deque[FitBatch] = deque()
        try:
            while (waiting and self._is_able) or suspects or self._running():
                yield from self._hand_out(waiting, suspects, allocation)
                for future in wait(self._tasks, WAKE_SECONDS, FIRST_COMPLETED).done:
                    task = self._tasks.pop(future)
                    outcomes = self._read(future, task, suspects)
                    if task.batches:  # before the caller takes its time over the fits
                        outcomes += self._hand_out(waiting, suspects, allocation)
                    yield from outcomes
        finally:
            for future in self._running():
                self._tasks.pop(future).worker.kill()

    def close(self) -> None:
        """Keep the workers for later runs, and remove the job's file."""
        workers = self._ready + [task.worker for task in self._tasks.values()]
        unloading = [worker.submit(_unload) for worker in workers]
        # On Windows, the user can't delete a file that a worker still maps.
        wait(unloading[: len(self._ready)], _UNLOAD_SECONDS)
        self._ready, self._tasks = [], {}
        _idle.setdefault(os.getpid(), [])[:0] = workers
        with suppress(OSError):  # a worker came first
            self._files.close()

    def _running(self) -> list[Future[Any]]:
        return [future for future, task in self._tasks.items() if task.batches]

    def _hire(self, count: int) -> None:
        """Take the workers that earlier runs left, and start as many more as there is room for."""
        missing, idle = count - len(self._ready) - len(self._tasks), _warm_workers()
        with suppress(IndexError):  # other threads take from the same list
            while missing > 0:
                self._load(idle.pop(0))
                missing -= 1
        for _ in range(workers_that_fit(self._job, missing) if missing > 0 else 0):
            with suppress(OSError):  # the system has no process or semaphore to spare
                self._load(_Worker())
        self._is_able = bool(self._ready or self._tasks)

    def _load(self, worker: "_Worker") -> None:
        assert self._packed is not None
        packed, file = self._packed
        self._tasks[worker.submit(_prepare, sorted(packed.modules), file)] = _Task(worker)

    def _hand_out(
        self, waiting: deque[FitBatch], suspects: deque[FitBatch], allocation: Allocation
    ) -> Iterator[Fit | FitBatch]:
        """Give the ready workers something to do, and yield what can't be sent."""
        assert self._packed is not None
        while suspects and not self._is_able:
            yield lost_fit(suspects.popleft())
        while self._is_able and self._ready and (waiting or suspects):
            n_running = len(self._running())
            if n_running >= allocation.at_once(n_running + len(waiting)):
                return
            size = min(_TASK_SECONDS / self._seconds, len(waiting) / allocation.width / 2)
            source, size = (suspects, 1) if suspects else (waiting, min(size, _MOST_PER_TASK))
            batches = [source.popleft() for _ in range(max(int(size), 1))]
            try:
                request = pack(batches, self._packed[0].known, for_workers=True)
            except Exception:
                yield from batches
                continue
            worker = self._ready.pop()
            future = worker.submit(_serve, self._packed[1], request.data, allocation.threads)
            self._tasks[future] = _Task(worker, batches, request.known, time.perf_counter())

    def _read(
        self, future: Future[Any], task: _Task, suspects: deque[FitBatch]
    ) -> list[Fit | FitBatch]:
        if task.batches and isinstance(future.exception(), BrokenExecutor):
            self._load(task.worker)
            if len(fits := one_by_one(task.batches)) == 1:
                return [lost_fit(fits[0])]
            suspects += fits  # each is tried by itself, and never in this process
            return []
        self._ready.append(task.worker)
        try:
            answer = future.result()
            if not task.batches:
                return []
            self._seconds = (time.perf_counter() - task.started) / len(task.batches)
            reply = unpack(answer, task.known)[0]
        except Exception:
            self._is_able = False
            return [*task.batches]
        warn_again(reply.warnings, self._shown)
        outcomes: list[Fit | FitBatch] = []
        for batch, made in zip(task.batches, reply.fits, strict=True):
            outcomes += [fit for fit in made if fit.error is None]
            # Only a failure that also happens here is the model's own.
            if failed := tuple((fit.candidate, fit.fold) for fit in made if fit.error):
                outcomes.append(FitBatch(batch.learners, failed))
        return outcomes


class _Worker:
    """A process that ends with its parent."""

    def __init__(self) -> None:
        self.origin, self.used = _origin(), time.monotonic()
        self._lifeline = multiprocessing.Pipe(duplex=False)
        self._pool = self._start()
        # A child of `multiprocessing` waits for its own children before loky would end them.
        self.kill = Finalize(None, self._kill, exitpriority=20)

    def _start(self) -> Any:
        from joblib.externals import loky  # slow to import

        return loky.ProcessPoolExecutor(
            1, timeout=_IDLE_SECONDS + 60, initializer=_set_up, initargs=self._lifeline[:1]
        )

    def submit(self, *call: Any) -> Future[Any]:
        """Have it make a call, in a new process if the last one has died."""
        self.used = time.monotonic()
        try:
            future: Future[Any] = self._pool.submit(*call)
        except BrokenExecutor:
            self._pool = self._start()
            future = self._pool.submit(*call)
        return future

    def _kill(self) -> None:
        """End the process and its children, in the middle of a fit if need be."""
        self._pool.shutdown(kill_workers=True)


def count_warm_workers() -> int:
    """Count the workers that a run could use at once."""
    return len(_warm_workers())


def _warm_workers() -> list[_Worker]:
    idle = _idle.setdefault(os.getpid(), [])
    origin = _origin() if idle else None
    for worker in list(idle):
        if worker.origin != origin or time.monotonic() - worker.used > _IDLE_SECONDS:
            with suppress(ValueError):  # another thread came first
                idle.remove(worker)
                worker.kill()
    return idle


def _origin() -> tuple[Any, ...]:
    """Return what a new process inherits. Libraries read it on import, so it can't be updated."""
    return dict(os.environ), Path.cwd(), list(sys.path), list(sys.argv)


def _versions(modules: Iterable[str]) -> dict[str, str]:
    packages = {name.partition(".")[0] for name in modules}
    return {name: str(vars(sys.modules[name]).get("__version__")) for name in packages}


def _write(job: Job, batches: Sequence[FitBatch], files: ExitStack) -> tuple[Packed, _JobFile]:
    packed, buffers = pack_job(job, CallerState.here(), batches, for_workers=True)
    spans = []
    with ExitStack() as undo:
        # Windows can't delete a mapped file, but it removes this kind when all have let go of it.
        file = undo.enter_context(tempfile.NamedTemporaryFile(prefix="cvkernel-"))
        for part in (memoryview(packed.data), *(buffer.raw() for buffer in buffers)):
            start = file.seek(-file.tell() % _ALIGNMENT, os.SEEK_CUR)
            spans.append(slice(start, start + file.write(part)))
        file.flush()
        files.push(undo.pop_all())
    path = Path(file.name)
    return packed, _JobFile(path, spans, _versions(packed.modules), current_limit("blas"))


# The rest runs in a worker.

_loaded: dict[Path, PackedJob] = {}


def _set_up(lifeline: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the caller's to act on
    threading.Thread(target=_end_with_parent, args=(lifeline,), daemon=True).start()
    codes_among(np.zeros(1, np.uint8), 1, np.arange(1))  # Numba's first call would delay a fit


def _end_with_parent(lifeline: Connection) -> None:
    with suppress(EOFError, OSError):  # nothing is ever sent
        lifeline.recv_bytes()
    _unload()
    os._exit(1)


def _prepare(modules: Iterable[str], file: _JobFile) -> None:
    for name in modules:
        with suppress(ImportError):  # a library may make up modules
            importlib.import_module(name)
    _open(file)


def _open(file: _JobFile) -> PackedJob:
    if file.path not in _loaded:
        with open(file.path, "rb", opener=_open_shared) as stream:
            memory = memoryview(mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_COPY))
        data, *buffers = (memory[span] for span in file.spans)
        _loaded[file.path] = PackedJob(bytes(data), buffers)
    return _loaded[file.path]


def _open_shared(path: str, flags: int) -> int:
    """Open a file to read it, while others may write or delete it."""
    if sys.platform == "win32":
        import msvcrt

        read, share_all, existing = 1 << 31, 7, 3
        handle = ctypes.windll.kernel32.CreateFileW(path, read, share_all, None, existing, 0, None)
        return msvcrt.open_osfhandle(handle, flags)
    return os.open(path, flags)


def _unload() -> None:
    while _loaded:
        path = _loaded.popitem()[0]
        with suppress(OSError):
            path.unlink()


def _serve(file: _JobFile, request: bytes, threads: int) -> bytes:
    """Return the packed reply, or raise if it might differ from what the caller would get."""
    before = set(sys.modules)
    try:
        with at_most(file.blas_threads, "blas"):
            reply = _open(file).serve(request, threads)
    finally:
        print(end="", flush=True)  # what a fit has printed would be lost with a killed worker
        imported = [name for name in sys.modules.keys() - before if is_users(name)]
        if is_from_disk := any(getattr(sys.modules[name], "__file__", None) for name in imported):
            for name in imported:
                del sys.modules[name]
    if is_from_disk:
        raise ImportError("a fit imported the user's module, without the caller's changes to it")
    if _versions(file.versions.keys() & sys.modules.keys()).items() - file.versions.items():
        raise ImportError("a library was upgraded after one of the processes had imported it")
    return reply
