"""Run batches in joblib's worker processes, which share large arrays through memory maps."""

import pickle
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import cloudpickle
import numpy as np
from joblib import Parallel, delayed
from joblib.externals.loky.process_executor import TerminatedWorkerError

from cvkernel.contract.adapter import FitError
from cvkernel.contract.job import Job
from cvkernel.engine.batches import FitBatch
from cvkernel.engine.fitting import Fit
from cvkernel.engine.parallel.rng_lock import run_on_worker
from cvkernel.engine.parallel.threads import Lanes
from cvkernel.kernels.jit import Array

_COLD_SECONDS, _WARM_SECONDS, _IDLE_SECONDS = 1.5, 0.1, 240


class _Workers:
    """Guesses what it costs to bring in the workers, which joblib then keeps for some minutes.

    What recent runs lost by doing without them counts towards that cost, so that a series of
    short runs starts them too.
    """

    def __init__(self) -> None:
        self._paid, self._when = 0.0, 0.0

    def start_up_seconds(self) -> float:
        if time.monotonic() - self._when > _IDLE_SECONDS:
            self._paid = 0.0
        return max(_COLD_SECONDS - self._paid, _WARM_SECONDS)

    def pay(self, seconds: float) -> None:
        self._paid, self._when = self._paid + seconds, time.monotonic()


workers = _Workers()


class _Cargo(NamedTuple):
    """A pickled job with its arrays apart, as plain bytes that joblib shares between the workers.

    joblib itself would reopen the file behind any view of a memmap, and gets transposed, reversed
    and copy-on-write views wrong. So only an `X` that it is sure to get right goes by file name.
    """

    payload: bytes
    buffers: list[Array]
    memmap: Array | None

    @classmethod
    def of(cls, job: Job) -> "_Cargo":
        by_name, buffers = _is_plain_memmap(job.X), list[pickle.PickleBuffer]()
        X = None if by_name else np.asarray(job.X) if isinstance(job.X, np.memmap) else job.X
        payload = cloudpickle.dumps(replace(job, X=X), 5, buffers.append)
        arrays = [np.frombuffer(buffer.raw(), np.uint8) for buffer in buffers]
        return cls(payload, arrays, job.X if by_name else None)

    def job(self) -> Job:
        job: Job = pickle.loads(self.payload, buffers=self.buffers)
        return job if self.memmap is None else replace(job, X=self.memmap)


def _is_plain_memmap(X: Any) -> bool:
    if not isinstance(X, np.memmap) or X.mode in (None, "c") or min(X.strides) <= 0:
        return False
    whole = X
    while isinstance(whole.base, np.memmap):
        whole = whole.base
    return bool(X.strides[0] >= X.strides[-1]) == whole.flags.c_contiguous


def _run(cargo: _Cargo, position: int, batch: FitBatch, threads: int) -> tuple[int, list[Fit]]:
    return position, run_on_worker(cargo.job(), batch, threads)


def run_in_processes(
    job: Job, lanes: Lanes, waiting: deque[FitBatch], width: int, threads: int
) -> Iterator[Fit]:
    """Take over the `waiting` batches, and leave there those that can't travel."""
    left = dict(enumerate(waiting))
    batches = list(left.items())
    pool = Parallel(width, backend="loky", return_as="generator_unordered", batch_size="auto")
    try:
        cargo = _Cargo.of(job)
        with pool:
            # The lane is still on its last batch, so the first round leaves it a core.
            for batch in (batches[: width - 1], batches[width - 1 :]):
                calls = (delayed(_run)(cargo, *entry, threads) for entry in batch)
                for position, fits in pool(calls):
                    del left[position]
                    yield from fits
                yield from lanes.rest()
        workers.pay(_COLD_SECONDS)
    except TerminatedWorkerError as error:
        folds = sorted({fold for batch in list(left.values())[:width] for _, fold in batch.wanted})
        raise FitError(
            f"A worker process died in one of the folds {folds}, by a crash or for lack of memory. "
            "Pass n_jobs=1 to run one fit at a time."
        ) from error
    except Exception:
        # A fit's own error comes back as a value, so a model or its result couldn't be pickled.
        yield from lanes.rest()
    waiting.clear()
    waiting.extend(left.values())
