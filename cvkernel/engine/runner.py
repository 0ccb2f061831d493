"""Get the fits of a job: from the checkpoint if they are there, and otherwise by running them."""

import os
import warnings
from collections.abc import Generator, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from cvkernel.contract.job import Job
from cvkernel.contract.learner import Learner
from cvkernel.contract.shortcut import ShortcutWarning
from cvkernel.engine.batches import FitBatch, make_batches
from cvkernel.engine.checkpoint.store import Checkpoint
from cvkernel.engine.fitting import Fit
from cvkernel.engine.parallel.executors import check_executor, run_on_executor
from cvkernel.engine.parallel.scheduler import Budget, Scheduler, Wave, plan_waves
from cvkernel.engine.progress import Progress


class Runner:
    """Runs fits under one core budget, with one progress bar. Close it when done."""

    def __init__(
        self,
        job: Job,
        n_candidates: int,
        budget: Budget,
        *,
        executor: Any = None,
        share_work: bool = True,
        checkpoint: str | os.PathLike[str] | None = None,
        progress: Any = False,
    ):
        check_executor(executor)
        self._job, self._budget = job, budget
        self._executor, self._share_work = executor, share_work
        self._scheduler = Scheduler(job, budget.serial)
        self._checkpoint = None if checkpoint is None else Checkpoint(checkpoint, job)
        self.progress = Progress(progress, n_candidates * len(job.folds))

    def close(self) -> None:
        """End the progress bar."""
        self.progress.close()

    def fits(
        self, learners: Mapping[int, Learner], folds: Sequence[int]
    ) -> Generator[Fit, None, None]:
        """Yield each candidate's fit on each fold, in any order. A failed fit has its `error`."""
        job, store = self._job, self._checkpoint
        # The waves are laid out for the whole run, so that a resumed fit gets the same threads.
        waves = self._waves(make_batches(job, learners, folds, self._share_work))
        for wave in waves:
            batches = []
            for batch in wave.batches:
                missing = []
                for candidate, fold in batch.wanted:
                    fit = store and store.read(learners[candidate], candidate, fold)
                    if fit:
                        self.progress.advance()
                        yield fit
                    else:
                        missing.append((candidate, fold))
                if missing:
                    batches.append(
                        batch if store is None else replace(batch, wanted=tuple(missing))
                    )
            for fit in self._run(wave._replace(batches=batches)) if batches else ():
                if fit.shortcut_fault is not None:
                    warnings.warn(fit.shortcut_fault, ShortcutWarning, stacklevel=2)
                if store and fit.error is None:
                    store.write(learners[fit.candidate], fit)
                self.progress.advance()
                yield fit

    def _waves(self, batches: list[FitBatch]) -> list[Wave]:
        if self._executor is None:
            return plan_waves(self._job, batches, self._budget)
        return [Wave(batches, len(batches), self._budget.cores)]

    def _run(self, wave: Wave) -> Iterator[Fit]:
        if self._executor is None:
            return self._scheduler.run(wave)
        return run_on_executor(self._executor, self._job, wave.batches, wave.threads)
