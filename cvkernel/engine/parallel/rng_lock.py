"""Keep apart the fits that aren't safe on threads, since they share global generators."""

import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar

from cvkernel.contract.job import Job
from cvkernel.engine.batches import FitBatch, run_batch
from cvkernel.engine.fitting import Fit
from cvkernel.kernels.limits import process_settings, thread_settings
from cvkernel.kernels.threads import after_fork

_has_turn: ContextVar[bool] = ContextVar("cvkernel_has_turn", default=False)
_turn = [threading.Lock()]
after_fork(lambda: _turn.append(threading.Lock()))


def is_thread_safe(batch: FitBatch) -> bool:
    """Tell whether all of a batch's adapters declare that they can fit beside others."""
    return all(learner.thread_safe for learner in batch.learners.values())


@contextmanager
def _own_turn() -> Iterator[None]:
    with _turn[-1]:
        token = _has_turn.set(True)
        try:
            yield
        finally:
            _has_turn.reset(token)


def run_in_turn(
    job: Job, batch: FitBatch, threads: int, cancelled: threading.Event
) -> Iterator[Fit]:
    """Run a batch, taking turns with any other unsafe one. A run nested in a fit has the turn."""
    fits = run_batch(job, batch, threads, cancelled)
    # scikit-learn's names with one job leave the caller's own threads to the caller, as it does.
    free = is_thread_safe(batch) or _has_turn.get() or job.one_at_a_time
    while True:
        with nullcontext() if free else _own_turn():
            fit = next(fits, None)
        if fit is None:
            return
        yield fit


def run_on_worker(job: Job, batch: FitBatch, threads: int) -> list[Fit]:
    """Run a batch on another process's or an executor's thread."""
    with process_settings(threads), thread_settings(threads):
        fits = list(run_in_turn(job, batch, threads, threading.Event()))
    for fit in fits:
        if fit.error is not None:  # a traceback doesn't survive pickling, but a note does
            fit.error.add_note("".join(traceback.format_tb(fit.error.__traceback__)))
    return fits
