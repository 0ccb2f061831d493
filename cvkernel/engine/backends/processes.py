"""Run a job's batches in worker processes, unless they might give another result there."""

import mmap
import os
import pickle
import random
import sys
import tempfile
import threading
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from types import CodeType
from typing import Any, NamedTuple

import numpy as np
from joblib.externals.loky.backend import resource_tracker

from cvkernel.contract.job import Job
from cvkernel.engine.backends.memmaps import reduce_mapped
from cvkernel.engine.backends.memory import workers_that_fit
from cvkernel.engine.backends.pickling import Packed, is_users, pack, unpack
from cvkernel.engine.backends.remote import Caller, Reply, Shipment, pack_job
from cvkernel.engine.backends.workers import Worker, can_start_workers, give_back, take_workers
from cvkernel.engine.batches import FitBatch
from cvkernel.limits import at_most, current_limit

_ALIGNMENT = 64
_GENERATORS = (random.Random, np.random.RandomState, np.random.Generator)
_POLL_SECONDS = 0.02


class WorkerDiedError(Exception):
    """A worker process ended in the middle of a call."""


class _Stored(NamedTuple):
    """A shipment in a file, which all workers map. The first of the `spans` is the pickle."""

    path: Path
    spans: list[slice]
    versions: dict[str, str]
    blas_threads: int


class Processes:
    """Up to `count` workers, and the job as they get it. One thread manages them, and any `run`s.

    `is_possible` turns False for good when the job proves unable to travel.
    """

    def __init__(self, job: Job, caller: Caller, first: FitBatch, threads: int, count: int):
        self._job, self._caller, self._first = job, caller, first
        self._threads, self._count = threads, count
        self._idle: list[Worker] = []
        self._busy: set[Worker] = set()
        self._shipped: tuple[Packed, _Stored] | None = None
        self._cleanup = ExitStack()
        self.is_possible = can_start_workers()

    def __len__(self) -> int:
        return len(self._idle) + len(self._busy)

    def adopt(self) -> None:
        """Take over the workers that earlier runs left."""
        self._idle += take_workers(self._count - len(self))

    def start(self, most: int) -> None:
        """Start up to `most` of the missing workers, and don't wait for them."""
        if len(self) < self._count and self._ship():
            count = workers_that_fit(self._job, min(most, self._count - len(self)))
            try:
                self._idle.extend(Worker() for _ in range(count))
            except OSError:
                self.is_possible = False
            self.is_possible &= len(self) > 0

    def take_ready(self) -> Worker | None:
        """Return an idle worker that has imported what the job needs, for a call of `run`."""
        for worker in list(self._idle):
            if not (shipped := self._ship()):
                break
            try:
                if worker.has_expired():  # while other fits of this run took their time
                    self._idle.remove(worker)
                elif worker.is_ready({__name__, *shipped[0].modules}):
                    self._busy.add(worker)
                    self._idle.remove(worker)
                    return worker
            except (EOFError, OSError):
                self._idle.remove(worker)
                self.is_possible = False
        return None

    def run(self, worker: Worker, batches: Sequence[FitBatch]) -> Reply | None:
        """Return the worker's reply, or None if the batches must run in this process."""
        assert self._shipped is not None
        (shipment, stored), reply = self._shipped, None
        try:
            request = pack(batches, shipment.known, reducer=_reduce_for_worker)
        except Exception:
            pass
        else:
            answer = self._call(worker, stored, request.data)
            with suppress(Exception):
                reply = unpack(answer, request.known)[0]
        self.is_possible &= reply is not None
        self._busy.discard(worker)
        self._idle.append(worker)
        return reply

    def close(self) -> None:
        """Stop the workers that are fitting, keep the others, and remove the job's file."""
        busy = set(self._busy)
        for worker in busy:
            worker.kill()
        give_back([worker for worker in self._idle if worker not in busy])
        self._cleanup.close()

    def replacement(self, cancelled: threading.Event) -> Worker | None:
        """Start a worker and wait until it is ready for a call of `run`, unless `cancelled`."""
        assert self._shipped is not None
        self._busy.add(worker := Worker())
        while not cancelled.wait(_POLL_SECONDS):
            if worker.is_ready({__name__, *self._shipped[0].modules}):
                return worker
        worker.kill()
        return None

    def _call(self, worker: Worker, stored: _Stored, request: bytes) -> bytes:
        try:
            return worker.call(_serve, stored, request, self._threads)
        except (EOFError, OSError) as error:
            self._busy.discard(worker)
            raise WorkerDiedError from error

    def _ship(self) -> tuple[Packed, _Stored] | None:
        if self._shipped is None and self.is_possible:
            try:
                packed, buffers = pack_job(self._job, self._caller, self._first, _reduce_for_worker)
                self._shipped = packed, self._store(packed, buffers)
            except Exception:  # it can't be pickled, or the disk is full
                self.is_possible = False
        return self._shipped if self.is_possible else None

    def _store(self, packed: Packed, buffers: Sequence[pickle.PickleBuffer]) -> _Stored:
        handle, name = tempfile.mkstemp(prefix="cvkernel-")
        resource_tracker.register(name, "file")  # which removes it even if this process is killed
        self._cleanup.callback(resource_tracker.maybe_unlink, name, "file")
        spans = []
        with os.fdopen(handle, "wb") as file:
            for part in (memoryview(packed.data), *(buffer.raw() for buffer in buffers)):
                start = file.seek(-file.tell() % _ALIGNMENT, os.SEEK_CUR)
                spans.append(slice(start, start + file.write(part)))
        return _Stored(Path(name), spans, _versions(packed.modules), current_limit("blas"))


def _reduce_for_worker(item: Any) -> Any:
    """Send a memmap by its file, and refuse what would behave differently in another process."""
    if isinstance(item, np.ndarray):
        reduced = reduce_mapped(item)
        if reduced is NotImplemented and isinstance(item, np.memmap):
            return np.asarray(item).__reduce_ex__(5)
        return reduced
    if isinstance(item, _GENERATORS):
        raise pickle.PicklingError("each worker would draw the same numbers from its copy")
    if isinstance(item, CodeType) and "hash" in item.co_names and item.co_name != "__hash__":
        raise pickle.PicklingError("each process has its own hashes of text")
    return NotImplemented


def _versions(modules: Iterable[str]) -> dict[str, str]:
    packages = {name.partition(".")[0] for name in modules}
    return {name: str(vars(sys.modules[name]).get("__version__")) for name in packages}


def _serve(stored: _Stored, request: bytes, threads: int) -> bytes:
    """In a worker, return the packed reply, or nothing if it can't be trusted."""
    before, reply = set(sys.modules), b""
    with suppress(Exception):
        if _versions(stored.versions) == stored.versions:  # or a library was upgraded meanwhile
            with stored.path.open("rb") as file:
                memory = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
            data, *buffers = (memory[span] for span in stored.spans)
            with at_most(stored.blas_threads, "blas"):
                reply = Shipment(bytes(data), buffers).serve(request, threads)
    # A fit that imports the user's module gets it from disk, without the caller's changes to it.
    imported = [name for name in sys.modules.keys() - before if is_users(name)]
    if not any(getattr(sys.modules[name], "__file__", None) for name in imported):
        return reply
    for name in imported:
        del sys.modules[name]
    return b""
