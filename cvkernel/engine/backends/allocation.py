"""Share a run's cores among its fits.

A framework's thread count can change its result. So it follows from the core budget and the job
alone, and never from timing or from where a fit runs.
"""

import numbers
from collections.abc import Sequence
from typing import Any, NamedTuple

from cvkernel.contract.job import Job
from cvkernel.engine.backends.memory import fits_that_fit
from cvkernel.engine.batches import FitBatch
from cvkernel.kernels.threads import allowed_cores, machine_cores, usable_cores

_MOST_ROUNDS = 8
"""After more rounds than this, a short last one costs too little to be worth more memory."""


class Budget(NamedTuple):
    """The `cores` that `n_jobs` stands for. With `n_jobs=1`, fits run on the calling thread."""

    cores: int
    n_jobs: int | str

    @property
    def serial(self) -> bool:
        """Whether fits run one at a time."""
        return self.n_jobs == 1

    @property
    def is_whole_machine(self) -> bool:
        """Whether the system keeps any number of fits within the budget."""
        is_counted = isinstance(self.n_jobs, int) and self.n_jobs > 0
        return not is_counted and self.cores == machine_cores()


class Allocation(NamedTuple):
    """Batches run `width` at a time with `threads` each, and the last `peak` of them together."""

    width: int
    threads: int
    peak: int

    def at_once(self, n_unfinished: int) -> int:
        """Count the batches that may be running."""
        return self.peak if n_unfinished <= self.peak else self.width


def read_budget(n_jobs: Any, executor: Any = None) -> Budget:
    """Read "auto", a number of cores, or a negative number that counts back from all of them.

    An executor decides how many fits run at once, so the budget is then that of each fit.
    """
    if n_jobs == "auto":
        return Budget(usable_cores() if executor is None else 1, "auto")
    if isinstance(n_jobs, bool) or not isinstance(n_jobs, numbers.Integral) or n_jobs == 0:
        raise ValueError(f'n_jobs must be "auto" or a non-zero integer, but is {n_jobs!r}.')
    if (count := int(n_jobs)) < 0:
        return Budget(max(allowed_cores() + 1 + count, 1), count)
    return Budget(min(count, allowed_cores()) if executor is None else count, count)


def allocate(job: Job, batches: Sequence[FitBatch], budget: Budget) -> Allocation:
    """Give each batch a core, and the spare cores as threads, unless a model sets its own."""
    learners = {learner for batch in batches for learner in batch.learners.values()}
    fixed = min(max(learner.threads or 0 for learner in learners), budget.cores)
    if budget.serial or any(learner.exclusive for learner in learners):
        return Allocation(1, fixed or budget.cores, 1)
    width = fits_that_fit(job, min(len(batches), budget.cores // (fixed or 1)), now=False)
    threads = fixed or budget.cores // width
    # Five fits on two cores take two and a half rounds if the last three share them. Threads that
    # wait for each other by spinning would lose more than that gains.
    shares = budget.is_whole_machine and threads == 1 and len(batches) <= _MOST_ROUNDS * width
    peak = fits_that_fit(job, width + len(batches) % width * shares, now=True)
    return Allocation(min(width, peak), threads, peak)
