"""Hand batches to the user's executor, or to their Dask cluster."""

import pickle
import uuid
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from itertools import cycle, islice
from typing import Any

import cloudpickle

from cvkernel.contract.job import Job
from cvkernel.engine.batches import FitBatch
from cvkernel.engine.fitting import Fit
from cvkernel.engine.parallel.rng_lock import run_on_worker

_IN_FLIGHT = 256


def check_executor(executor: Any) -> None:
    """Refuse anything but None, a `concurrent.futures.Executor` or a Dask `Client`."""
    if not (executor is None or isinstance(executor, Executor) or hasattr(executor, "nthreads")):
        raise TypeError(
            "executor must be a concurrent.futures.Executor or a Dask Client, "
            f"not {type(executor).__name__}."
        )


def run_on_executor(
    executor: Any, job: Job, batches: Sequence[FitBatch], threads: int
) -> Iterator[Fit]:
    """Run the batches, and yield their fits in any order."""
    run = _run_futures if isinstance(executor, Executor) else _run_dask
    for fits in run(executor, job, batches, threads):
        yield from fits


class _Parcel:
    """Crosses to another process by cloudpickle, which takes lambdas, and arrives unwrapped."""

    def __init__(self, content: Any):
        self.content = content

    def __reduce__(self) -> tuple[Any, ...]:
        return pickle.loads, (cloudpickle.dumps(self.content),)


def _unwrap(value: Any) -> Any:
    return value.content if isinstance(value, _Parcel) else value


def _run_parcel(job: Any, batch: Any, threads: int) -> _Parcel:
    return _Parcel(run_on_worker(_unwrap(job), _unwrap(batch), threads))


def _run_futures(
    executor: Executor, job: Job, batches: Sequence[FitBatch], threads: int
) -> Iterator[list[Fit]]:
    queue = iter(batches)
    pending: set[Future[Any]] = set()
    try:
        while True:
            for batch in islice(queue, _IN_FLIGHT - len(pending)):
                pending.add(executor.submit(_run_parcel, _Parcel(job), _Parcel(batch), threads))
            if not pending:
                return
            done, pending = wait(pending, return_when=FIRST_COMPLETED)
            while done:
                yield _unwrap(done.pop().result())
    finally:
        for future in pending:
            future.cancel()


def _run_dask(
    client: Any, job: Job, batches: Sequence[FitBatch], threads: int
) -> Iterator[list[Fit]]:
    from distributed import as_completed

    # The data is a batch's result, which each worker fetches once. Scattered data would die with
    # its worker, but the scheduler can run a batch again.
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        data = client.submit(_unwrap, _Parcel(job), key=f"cvkernel-data-{uuid.uuid4().hex}")
    # Left alone, Dask would queue every fit on the one worker that has the data.
    places = cycle(
        [worker for worker, count in client.nthreads().items() for _ in range(count)] or [None]
    )
    queue, pending = iter(batches), as_completed(loop=client.loop)

    def submit(count: int) -> None:
        for batch in islice(queue, count):
            place = next(places)
            near = {} if place is None else {"workers": [place], "allow_other_workers": True}
            key = f"cvkernel-fit-{uuid.uuid4().hex}"
            pending.add(client.submit(_run_parcel, data, _Parcel(batch), threads, key=key, **near))

    try:
        submit(_IN_FLIGHT)
        for future in pending:
            yield _unwrap(future.result())
            submit(1)
    finally:
        client.cancel([data])  # which also cancels the fits that depend on it
