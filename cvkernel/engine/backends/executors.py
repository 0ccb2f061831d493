"""The backend of the user's choice: an executor, a Dask cluster, or a backend of joblib's."""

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
from cvkernel.engine.backends.allocation import Budget
from cvkernel.engine.backends.local import Fits
from cvkernel.engine.backends.pickling import Packed, pack, unpack
from cvkernel.engine.backends.remote import (
    CallerState,
    PackedJob,
    lost_fit,
    one_by_one,
    pack_job,
    run_on_worker,
    warn_again,
)
from cvkernel.engine.batches import FitBatch
from cvkernel.engine.fitting import Fit
from cvkernel.kernels.threads import WAKE_SECONDS, after_fork, is_inside_fit

_IN_FLIGHT = 256
_USUAL_WORKERS = 4
_process = [uuid.uuid4().hex]
after_fork(lambda: _process.append(uuid.uuid4().hex))
_runs: dict["_Key", "_Run"] = {}


class _Joblib(NamedTuple):
    """The backend that `joblib.parallel_config` has set, and the `n_jobs` to ask of it."""

    backend: Any
    n_jobs: int


def configured_backend(budget: Budget) -> Any:
    """Return the backend of a `joblib.parallel_config` around the call, or None.

    Our own workers stand in for loky. Inside a fit or a task of joblib's, none was the user's wish.
    """
    if budget.serial or is_inside_fit():
        return None
    from joblib.parallel import LokyBackend, get_active_backend  # slow to import

    backend, n_jobs = get_active_backend()
    if type(backend) is LokyBackend or backend.nesting_level:
        return None
    if _is_dask(getattr(backend, "client", None)) and not getattr(backend, "submit_kwargs", None):
        return backend.client  # joblib would scatter the data, which then dies with its worker
    return _Joblib(backend, (n_jobs or -1) if budget.n_jobs == "auto" else int(budget.n_jobs))


def _is_dask(executor: Any) -> bool:
    return hasattr(executor, "nthreads")


class External:
    """Runs a job's batches on an `executor`, with `threads` each."""

    is_remote = True

    def __init__(self, job: Job, executor: Any, threads: int):
        self._job, self._executor, self._threads = job, executor, threads
        self._submit: Callable[[Any, _Run], Iterator[tuple[int, bytes | None]]]
        if isinstance(executor, Executor):
            self._submit, count = _run_futures, getattr(executor, "_max_workers", None)
        elif isinstance(executor, _Joblib):
            self._submit, count = _run_joblib, executor.backend.effective_n_jobs(executor.n_jobs)
        elif _is_dask(executor):
            self._submit, count = _run_dask, sum(executor.nthreads().values())
        else:
            raise TypeError(
                "executor must be a concurrent.futures.Executor or a Dask Client, "
                f"not {type(executor).__name__}."
            )
        self.n_workers = int(count or _USUAL_WORKERS)

    def run(self, batches: Sequence[FitBatch], stage: Sequence[FitBatch]) -> Fits:
        """Yield the fits of some batches of a `stage`, in any order."""
        run = _Run(self._job, batches, self._threads)
        _runs[run.key] = run
        try:
            for position, answer in self._submit(self._executor, run):
                yield from run.read(position, answer)
        finally:
            del _runs[run.key]
        # Dask also blames the fits that only waited on a worker, so each is tried again by itself.
        for suspect in (suspects := one_by_one(run.lost)):
            if len(suspects) == 1:
                yield lost_fit(suspect)
            else:
                yield from self.run([suspect], stage)

    def close(self) -> None:
        """Leave the executor to the user."""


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
        self._caller, self._context = CallerState.here(), contextvars.copy_context()
        self._known: dict[int, list[Any]] = {}
        self._registry: dict[Any, Any] = {}
        self._answers: dict[int, list[Fit]] = {}

    @cached_property
    def _packed(self) -> tuple[Packed, list[Any]]:
        return pack_job(self._job, self._caller, self._batches)

    def packed_job(self) -> PackedJob:
        packed, buffers = self._packed
        return PackedJob(packed.data, [np.frombuffer(part.raw(), np.uint8) for part in buffers])

    def calls(self, job: Any) -> Iterator[tuple[Any, ...]]:
        """Yield a function and its arguments for each batch."""
        for position in range(len(self._batches)):
            request = _Lazy(partial(self._request, position))
            yield _work, tuple(self.key), position, job, request, self._threads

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
    key: tuple[str, str], position: int, job: PackedJob, request: bytes, threads: int
) -> tuple[int, bytes | None]:
    """Run a batch. In the caller's own process, use the originals and leave the fits there."""
    if key[0] != _process[-1]:
        return position, job.serve(request, threads)
    if (run := _runs.get(_Key(*key))) is not None:
        run.run_here(position)
    return position, None


def _run_futures(executor: Executor, run: _Run) -> Iterator[tuple[int, bytes | None]]:
    calls = run.calls(_Lazy(run.packed_job))
    pending: set[Future[Any]] = set()
    try:
        while True:
            pending |= {executor.submit(*call) for call in islice(calls, _IN_FLIGHT - len(pending))}
            if not pending:
                return
            done, pending = wait(pending, WAKE_SECONDS, FIRST_COMPLETED)
            while done:
                yield done.pop().result()
    finally:
        for future in pending:
            future.cancel()


def _run_joblib(chosen: _Joblib, run: _Run) -> Iterator[tuple[int, bytes | None]]:
    import joblib

    streams = getattr(chosen.backend, "supports_return_generator", False)
    parallel = joblib.Parallel(
        chosen.n_jobs, return_as="generator_unordered" if streams else "list"
    )
    calls = run.calls(_Lazy(run.packed_job))
    answers = parallel(joblib.delayed(function)(*arguments) for function, *arguments in calls)
    try:
        for answer in answers:  # noqa: UP028 (`yield from` would close it, with a warning)
            yield answer
    finally:
        with warnings.catch_warnings(action="ignore"):  # that some tasks were cancelled
            getattr(answers, "close", tuple)()


def _run_dask(client: Any, run: _Run) -> Iterator[tuple[int, bytes | None]]:
    from distributed import KilledWorker, as_completed

    # The data is a task's result, which each worker fetches once. Scattered data would die with
    # its worker, but the scheduler can run a task again.
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        data = client.submit(_itself, _Lazy(run.packed_job), key=f"cvkernel-data-{run.key.run}")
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
