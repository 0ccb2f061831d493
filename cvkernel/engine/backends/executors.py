"""Hand batches to the user's executor, or to their Dask cluster."""

import contextvars
import uuid
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from functools import cached_property, partial
from itertools import cycle, islice
from typing import Any, NamedTuple

import numpy as np

from cvkernel.contract.job import Job
from cvkernel.engine.backends.pickling import Packed, pack, unpack
from cvkernel.engine.backends.remote import (
    Caller,
    Shipment,
    lost_fit,
    one_by_one,
    pack_job,
    run_on_worker,
    warn_again,
)
from cvkernel.engine.batches import FitBatch
from cvkernel.engine.fitting import Fit
from cvkernel.kernels.threads import after_fork

_IN_FLIGHT = 256
_USUAL_WORKERS = 4
_process = [uuid.uuid4().hex]
after_fork(lambda: _process.append(uuid.uuid4().hex))
_runs: dict["_Key", "_Run"] = {}


def check_executor(executor: Any) -> None:
    """Refuse anything but None, a `concurrent.futures.Executor` or a Dask `Client`."""
    if not (executor is None or isinstance(executor, Executor) or hasattr(executor, "nthreads")):
        raise TypeError(
            "executor must be a concurrent.futures.Executor or a Dask Client, "
            f"not {type(executor).__name__}."
        )


def count_workers(executor: Any) -> int:
    """Count the fits that an executor runs at once, or guess if it doesn't say."""
    check_executor(executor)
    if isinstance(executor, Executor):
        return int(getattr(executor, "_max_workers", _USUAL_WORKERS))
    return sum(executor.nthreads().values()) or _USUAL_WORKERS


def run_on_executor(
    executor: Any, job: Job, batches: Sequence[FitBatch], threads: int
) -> Iterator[Fit]:
    """Run the batches, and yield their fits in any order."""
    run = _Run(job, batches, threads)
    submit_all = _run_futures if isinstance(executor, Executor) else _run_dask
    _runs[run.key] = run
    try:
        for position, answer in submit_all(executor, run):
            yield from run.read(position, answer)
    finally:
        del _runs[run.key]
    # Dask also blames the fits that only waited on a worker, so each is tried again by itself.
    for suspect in (suspects := one_by_one(run.lost)):
        if len(suspects) == 1:
            yield lost_fit(suspect)
        else:
            yield from run_on_executor(executor, job, [suspect], threads)


class _Key(NamedTuple):
    process: str
    run: str


class _Lazy:
    """Is made only if the executor pickles it, and then arrives in place of this."""

    def __init__(self, make: Callable[[], Any]):
        self._make = make

    def __reduce__(self) -> tuple[Any, ...]:
        try:
            return _itself, (self._make(),)
        except Exception as error:
            raise TypeError(
                f"The executor needs the model, the data and the scorers pickled: {error}. That "
                "includes the variables that your own functions and classes use. Create such an "
                "object inside the fit, or leave out the executor."
            ) from error


def _itself(value: Any) -> Any:
    return value


class _Run:
    """The caller's side of a run on an executor."""

    def __init__(self, job: Job, batches: Sequence[FitBatch], threads: int):
        self.key = _Key(_process[-1], uuid.uuid4().hex)
        self._job, self._batches, self._threads = job, batches, threads
        self.lost: list[FitBatch] = []
        self._caller, self._context = Caller.here(), contextvars.copy_context()
        self._known: dict[int, list[Any]] = {}
        self._registry: dict[Any, Any] = {}
        self._answers: dict[int, list[Fit]] = {}

    @cached_property
    def _packed(self) -> tuple[Packed, list[Any]]:
        return pack_job(self._job, self._caller, self._batches[0])

    def shipment(self) -> Shipment:
        packed, buffers = self._packed
        return Shipment(packed.data, [np.frombuffer(part.raw(), np.uint8) for part in buffers])

    def calls(self, shipment: Any) -> Iterator[tuple[Any, ...]]:
        """Yield a function and its arguments for each batch."""
        for position in range(len(self._batches)):
            request = _Lazy(partial(self._request, position))
            yield _work, tuple(self.key), position, shipment, request, self._threads

    def lose(self, position: int) -> None:
        """Note a batch whose worker died."""
        self.lost.append(self._batches[position])

    def run_here(self, position: int) -> None:
        arguments = self._job, self._batches[position], self._threads, self._caller.settings
        self._answers[position] = self._context.copy().run(run_on_worker, *arguments)

    def read(self, position: int, answer: bytes | None) -> list[Fit]:
        known = self._known.pop(position, [])
        if answer is None:
            return self._answers.pop(position)
        ([fits], raised), _ = unpack(answer, known)
        warn_again(raised, self._registry)
        return list(fits)

    def _request(self, position: int) -> bytes:
        data, self._known[position], _ = pack([self._batches[position]], self._packed[0].known)
        return data


def _work(
    key: tuple[str, str], position: int, shipment: Shipment, request: bytes, threads: int
) -> tuple[int, bytes | None]:
    """Run a batch. In the caller's own process, use the originals and leave the fits there."""
    if key[0] != _process[-1]:
        return position, shipment.serve(request, threads)
    if (run := _runs.get(_Key(*key))) is not None:
        run.run_here(position)
    return position, None


def _run_futures(executor: Executor, run: _Run) -> Iterator[tuple[int, bytes | None]]:
    calls = run.calls(_Lazy(run.shipment))
    pending: set[Future[Any]] = set()
    try:
        while True:
            pending |= {executor.submit(*call) for call in islice(calls, _IN_FLIGHT - len(pending))}
            if not pending:
                return
            done, pending = wait(pending, return_when=FIRST_COMPLETED)
            while done:
                yield done.pop().result()
    finally:
        for future in pending:
            future.cancel()


def _run_dask(client: Any, run: _Run) -> Iterator[tuple[int, bytes | None]]:
    from distributed import KilledWorker, as_completed

    # The data is a task's result, which each worker fetches once. Scattered data would die with
    # its worker, but the scheduler can run a task again.
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        data = client.submit(_itself, _Lazy(run.shipment), key=f"cvkernel-data-{run.key.run}")
    # Left alone, Dask would queue every fit on the one worker that has the data.
    places = cycle(
        [worker for worker, count in client.nthreads().items() for _ in range(count)] or [None]
    )
    calls, pending = run.calls(data), as_completed(loop=client.loop)
    positions: dict[str, int] = {}

    def submit(count: int) -> None:
        for call in islice(calls, count):
            place = next(places)
            near = {} if place is None else {"workers": [place], "allow_other_workers": True}
            key = f"cvkernel-fit-{uuid.uuid4().hex}"
            positions[key] = len(positions)
            pending.add(client.submit(*call, key=key, **near))

    try:
        submit(_IN_FLIGHT)
        for future in pending:
            try:
                yield future.result()
            except KilledWorker:
                run.lose(positions[future.key])
            submit(1)
    finally:
        client.cancel([data])  # which also cancels the fits that depend on it
