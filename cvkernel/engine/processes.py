"""Run tasks in joblib's worker processes, which share large arrays through memory maps."""

import time
from collections import deque
from collections.abc import Iterator

from joblib import Parallel, delayed
from joblib.externals.loky.process_executor import TerminatedWorkerError

from cvkernel.engine.contract import FitError
from cvkernel.engine.fitting import Fit
from cvkernel.engine.job import Job
from cvkernel.engine.lanes import Lanes
from cvkernel.engine.limits import run_on_worker
from cvkernel.engine.sharing import Task

_IDLE_SECONDS = 240
_last_used = [-float("inf")]


def start_up_seconds() -> float:
    """Guess what it costs to bring in the workers, which joblib keeps for some minutes."""
    return 0.1 if time.monotonic() - _last_used[0] < _IDLE_SECONDS else 1.5


def _run(job: Job, position: int, task: Task, threads: int) -> tuple[int, list[Fit]]:
    return position, run_on_worker(job, task, threads)


def run_in_processes(
    job: Job, lanes: Lanes, waiting: deque[Task], width: int, threads: int
) -> Iterator[Fit]:
    """Take over the `waiting` tasks, and leave there those that can't travel."""
    left = dict(enumerate(waiting))
    tasks = list(left.items())
    pool = Parallel(width, backend="loky", return_as="generator_unordered", batch_size="auto")
    try:
        with pool:
            # The lane is still on its last task, so the first round leaves it a core.
            for batch in (tasks[: width - 1], tasks[width - 1 :]):
                calls = (delayed(_run)(job, *entry, threads) for entry in batch)
                for position, fits in pool(calls):
                    del left[position]
                    yield from fits
                yield from lanes.rest()
        _last_used[0] = time.monotonic()
    except TerminatedWorkerError as error:
        folds = sorted({fold for task in list(left.values())[:width] for _, fold in task.wanted})
        raise FitError(
            f"A worker process died in one of the folds {folds}, by a crash or for lack of memory. "
            "Pass n_jobs=1 to run one fit at a time."
        ) from error
    except Exception:
        # A fit's own error comes back as a value, so a model or its result couldn't be pickled.
        yield from lanes.rest()
    waiting.clear()
    waiting.extend(left.values())
