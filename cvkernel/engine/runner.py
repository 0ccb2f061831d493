"""Get the fits of a job: from the checkpoint if they are there, and otherwise by running them."""

import os
import warnings
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from typing import Any, Protocol

from cvkernel.contract.job import Job
from cvkernel.contract.learner import Learner
from cvkernel.contract.shortcut import ADVICE, FoldSet, ShortcutWarning
from cvkernel.engine.backends.allocation import Budget
from cvkernel.engine.backends.executors import External, configured_backend
from cvkernel.engine.backends.placement import ThisMachine
from cvkernel.engine.batches import FitBatch, make_batches
from cvkernel.engine.checkpoint.store import Checkpoint
from cvkernel.engine.fitting import Fit
from cvkernel.engine.progress import Progress


class Backend(Protocol):
    """Where a job's fits run: `n_workers` at once, which share no cores if it `is_remote`."""

    n_workers: int
    is_remote: bool

    def run(
        self, batches: Sequence[FitBatch], stage: Sequence[FitBatch]
    ) -> Generator[Fit, None, None]:
        """Yield the fits of some batches of a `stage`, in any order."""

    def close(self) -> None:
        """Let go of what the run held."""


_SLOW_SECONDS = 10


class Runner:
    """Runs fits under one core budget, with one progress bar. Close it when done.

    The fits in `made`, by candidate and fold, are not made again.
    """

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
        self._job = job = replace(job, share_work=share_work)
        self.made: Mapping[tuple[int, int], Fit] = {}
        self.backend: Backend
        if executor is not None:
            self.backend = External(job, executor, budget.cores)
        elif (configured := configured_backend(budget)) is not None:
            self.backend = External(job, configured, 1)
        else:
            self.backend = ThisMachine(job, budget, n_candidates)
        self._checkpoint = None if checkpoint is None else Checkpoint(checkpoint, job)
        self._seconds = 0.0
        self.progress = Progress(progress, n_candidates * len(job.folds))

    def close(self) -> None:
        """End the progress bar, and let go of the workers."""
        self.progress.close()
        self.backend.close()

    def advice(self, learner: Learner) -> list[str]:
        """Return a line for the summary, if the fits were slow and a small change would help."""
        job, change = self._job, None
        if job.share_work and self._seconds >= _SLOW_SECONDS:
            with suppress(Exception):  # advice is not worth a finished run
                change = learner.quicker_settings(FoldSet(job, job.folds))
        return [f"{ADVICE}{change}. That may change the scores."] if change else []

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
        job = self._job
        batches = [b for own in sets for b in make_batches(job, own, folds, job.share_work)]
        missing: list[FitBatch] = []
        for fit in self._resumed(learners, batches, missing):
            self.progress.advance()
            yield fit
        if not missing:
            return
        declined: dict[tuple[int, int], str | None] = {}
        with closing(self.backend.run(missing, batches)) as fits:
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
        declined = [batch for batch in batches if batch.wanted[0] in faults]
        with closing(self.backend.run(declined, batches)) as fits:
            for fit in fits:
                if fit.error is not None:  # the model is at fault, and the shortcut met it first
                    excused.add(faults[fit.candidate, fit.fold])
                yield self._finished(learners, fit)
        for fault in set(faults.values()) - excused:
            warnings.warn(str(fault), ShortcutWarning, stacklevel=2)

    def _finished(self, learners: Mapping[int, Learner], fit: Fit) -> Fit:
        self._seconds += fit.fit_time
        if self._checkpoint and fit.error is None:
            self._checkpoint.write(learners[fit.candidate], fit)
        self.progress.advance()
        return fit

    def _resumed(
        self, learners: Mapping[int, Learner], batches: list[FitBatch], missing: list[FitBatch]
    ) -> Iterator[Fit]:
        """Yield the fits that are made or in the checkpoint, and add the rest to `missing`."""
        if self._checkpoint is None and not self.made:
            missing += batches
            return
        if saved := self._checkpoint:
            saved.admit(learners.values())
        for batch in batches:
            wanted = []
            for candidate, fold in batch.wanted:
                if (candidate, fold) in self.made:
                    yield replace(self.made[candidate, fold])
                elif saved and (fit := saved.read(learners[candidate], candidate, fold)):
                    yield fit
                else:
                    wanted.append((candidate, fold))
            if wanted:
                missing.append(replace(batch, wanted=tuple(wanted)))
