"""The engine's `Recipe`, which fits a finished run's model once more, on all rows."""

from collections.abc import Mapping
from contextlib import closing, suppress
from dataclasses import replace
from typing import Any

import numpy as np

from cvkernel.contract.fold import EarlyStopping
from cvkernel.contract.job import ALL_ROWS, Job
from cvkernel.contract.learner import Fitted
from cvkernel.data import containers
from cvkernel.data.predictions import Predictions
from cvkernel.data.rows import count_bytes, count_rows, map_parts, take_rows
from cvkernel.engine.backends.allocation import read_budget
from cvkernel.engine.checkpoint.hashing import hash_value
from cvkernel.engine.failures import failure
from cvkernel.engine.fitting import Fit
from cvkernel.engine.prepare import Run
from cvkernel.engine.runner import Runner
from cvkernel.record.models import FoldModel
from cvkernel.record.origin import Origin, origin_of

_SAMPLE_ROWS, _SAMPLE_BYTES = 256, 1 << 18


class FinishedRun:
    """Refers to the user's own model and data, and keeps enough to tell if they change."""

    def __init__(self, run: Run, stored: Predictions, fits: Mapping[int, Fit], origin: Origin):
        self.job, self.learner, self.stored = run.job, run.learners[0], stored
        self._run, self._params, self._samples = run, origin["params"], _samples(run.job)
        folds = [fits[fold] for fold in range(len(run.job.plan))]
        self._shares_work = any(fit.shortcut for fit in folds)
        self._rounds = [(fit.best_iteration, fit.model) for fit in folds if fit.best_iteration]
        self._made = fits.get(ALL_ROWS)

    def require_unchanged(self, whose: str) -> None:
        """Refuse a model or data that the user has changed in place since the run."""
        now = origin_of(self.learner, self.job, by_partners=False)["params"]
        now |= {name: value for name, value in self._params.items() if value == "<tuned>"}
        if now != self._params:
            raise ValueError(
                f"The model of {whose} has been changed since it was evaluated, so it can't be "
                "fitted again. Give each run a model of its own."
            )
        for name, sample in _samples(self.job).items():
            with suppress(TypeError):  # cells that can't be hashed
                if hash_value(sample) != hash_value(self._samples[name]):
                    raise ValueError(
                        f"The {name} of {whose} has been changed in place since it was evaluated, "
                        "so the model can't be fitted again. Evaluate again, or change a copy."
                    )

    def fit_all_rows(self, n_jobs: Any, executor: Any) -> tuple[FoldModel, Predictions | None]:
        """Return one model, with its predictions for any test rows."""
        fit = self._made or self._fit(n_jobs, executor)
        if fit.model is None:
            raise failure(self._run, fit)
        self._made = fit  # which a blend of this run may want too
        return fit.model, fit.test

    def _fit(self, n_jobs: Any, executor: Any) -> Fit:
        job = replace(self.job, final="refit", stopped=self._typical_fit())
        if isinstance(job.stopping, str):  # the partner rule would fit the folds again
            job = replace(job, stopping=EarlyStopping())
        shares, budget = self._shares_work and job.stopped is None, read_budget(n_jobs, executor)
        with closing(Runner(job, 1, budget, executor=executor, share_work=shares)) as runner:
            [fit] = runner.fits({0: self.learner}, [ALL_ROWS])
        return fit

    def _typical_fit(self) -> Fitted | None:
        """Return the fold's fit with the median rounds, if it still knows them.

        Of time folds, the last is the most like a fit on all rows.
        """
        wanted = isinstance(self.job.stopping, str) or self.job.stopping.refit
        if not (self._rounds and self.learner.can_refit and wanted):
            return None
        median = sorted(self._rounds, key=lambda pair: pair[0])[len(self._rounds) // 2]
        rounds, model = self._rounds[-1] if self.job.plan.is_forward else median
        with suppress(Exception):  # an adapter's refit need not leave what `best_iteration` reads
            if model is not None and self.learner.best_iteration(model.fitted) == rounds:
                return model.fitted
        return None


def _samples(job: Job) -> dict[str, Any]:
    """Copy evenly spaced rows of each input."""

    def sample(part: Any) -> Any:
        if part is None or containers.is_dataset(part):
            return None
        n_rows = count_rows(part)
        step = max(n_rows // _SAMPLE_ROWS, count_bytes(part) // _SAMPLE_BYTES) + 1
        return take_rows(part, np.arange(0, n_rows, step))

    named = {"X": job.X, "y": job.y, "weight column": job.weights, "X_test": job.X_test}
    named |= {f"fit parameter {name}": job.params[name] for name in job.row_params}
    return {name: map_parts(sample, data) for name, data in named.items()}
