"""Get the fits of a job: from the checkpoint if they are there, and otherwise by running them."""

import os
import warnings
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

from cvkernel.contract.job import Job
from cvkernel.contract.learner import Learner
from cvkernel.contract.shortcut import ShortcutWarning
from cvkernel.engine.backends.allocation import Budget, allocate
from cvkernel.engine.backends.executors import check_executor, run_on_executor
from cvkernel.engine.backends.scheduler import Scheduler
from cvkernel.engine.batches import FitBatch, make_batches
from cvkernel.engine.checkpoint.store import Checkpoint
from cvkernel.engine.fitting import Fit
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
        self,
        learners: Mapping[int, Learner],
        folds: Sequence[int],
        parts: Sequence[Sequence[int]] | None = None,
    ) -> Generator[Fit, None, None]:
        """Yield each candidate's fit on each fold, in any order. A failed fit has its `error`.

        With `parts`, only the candidates of one part share work.
        """
        sets = [{c: learners[c] for c in part} for part in parts] if parts else [learners]
        batches = [b for own in sets for b in make_batches(self._job, own, folds, self._share_work)]
        missing: list[FitBatch] = []
        for fit in self._resumed(learners, batches, missing):
            self.progress.advance()
            yield fit
        if not missing:
            return
        declined: dict[tuple[int, int], str | None] = {}
        with closing(self._run(missing, batches)) as fits:
            for fit in fits:
                if fit.declined:
                    declined[fit.candidate, fit.fold] = fit.shortcut_fault
                else:
                    yield self._finished(learners, fit)
        if declined:
            yield from self._fit_plainly(learners, folds, declined)

    def _fit_plainly(
        self,
        learners: Mapping[int, Learner],
        folds: Sequence[int],
        faults: Mapping[tuple[int, int], str | None],
    ) -> Iterator[Fit]:
        """Make the fits that shortcuts left, just as a run without them would."""
        batches, excused = make_batches(self._job, learners, folds, False), set[str | None]([None])
        with closing(self._run([b for b in batches if b.wanted[0] in faults], batches)) as fits:
            for fit in fits:
                if fit.error is not None:  # the model is at fault, and the shortcut met it first
                    excused.add(faults[fit.candidate, fit.fold])
                yield self._finished(learners, fit)
        for fault in set(faults.values()) - excused:
            warnings.warn(str(fault), ShortcutWarning, stacklevel=2)

    def _finished(self, learners: Mapping[int, Learner], fit: Fit) -> Fit:
        if self._checkpoint and fit.error is None:
            self._checkpoint.write(learners[fit.candidate], fit)
        self.progress.advance()
        return fit

    def _resumed(
        self, learners: Mapping[int, Learner], batches: list[FitBatch], missing: list[FitBatch]
    ) -> Iterator[Fit]:
        """Yield the fits that the checkpoint has, and add the rest to `missing`."""
        if self._checkpoint is None:
            missing += batches
            return
        self._checkpoint.admit(learners.values())
        for batch in batches:
            wanted = []
            for candidate, fold in batch.wanted:
                if fit := self._checkpoint.read(learners[candidate], candidate, fold):
                    yield fit
                else:
                    wanted.append((candidate, fold))
            if wanted:
                missing.append(replace(batch, wanted=tuple(wanted)))

    def _run(self, missing: list[FitBatch], batches: list[FitBatch]) -> Generator[Fit, None, None]:
        if self._executor is not None:
            yield from run_on_executor(self._executor, self._job, missing, self._budget.cores)
        else:  # the cores are shared out for all batches, so that a resumed fit gets the same
            yield from self._scheduler.run(missing, allocate(self._job, batches, self._budget))
