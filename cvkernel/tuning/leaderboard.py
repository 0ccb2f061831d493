"""The standings of a search: each candidate's scores so far, and the fits of those in front."""

import math
from collections.abc import Sequence

import numpy as np

from cvkernel.engine.fitting import Fit
from cvkernel.engine.prepare import Run
from cvkernel.engine.scores import ScoreTable, Stage
from cvkernel.kernels.jit import Array
from cvkernel.metrics.scorer import mean_known
from cvkernel.tuning.prediction_store import PredictionStore


class Leaderboard:
    """Scores a candidate as soon as a stage's fits are in, and keeps the `kept` best ones' fits."""

    def __init__(self, run: Run, kept: int):
        self._run, self._kept = run, kept
        self._table, n_candidates = ScoreTable(run, counts_empty=True), len(run.learners)
        self.n_folds = len(run.job.plan)
        self.scores = {scorer.name: self._table.valid[scorer.name] for scorer in run.scorers}
        self.merits = np.full(n_candidates, -np.inf)
        """The first metric's mean so far, with the sign that makes greater better."""
        self.done = np.zeros(n_candidates, int)
        self.fit_times = self._table.fit_times
        self.shortcuts: list[str | None] = [None] * n_candidates
        self.failures: dict[int, Fit] = {}
        self.fits: dict[int, list[Fit]] = {}
        self.predictions = PredictionStore()

    @property
    def sign(self) -> int:
        """1 if the first metric is a gain, and -1 if it is a loss."""
        return 1 if self._run.scorers[0].greater_is_better else -1

    def fold_merits(self, candidates: Sequence[int], n_folds: int) -> Array:
        """Return some candidates' first metric in the first folds, so that greater is better."""
        scores: Array = self.scores[self._run.scorers[0].name][list(candidates), :n_folds]
        return self.sign * scores

    def add(self, fit: Fit, stage: Sequence[int]) -> None:
        """Take a fit from `stage`, which is a run of folds."""
        candidate = fit.candidate
        self.shortcuts[candidate] = self.shortcuts[candidate] or fit.shortcut
        if fit.error is not None:
            if self.failures:  # a traceback holds on to the fold's data, so only one is kept
                fit.error.__traceback__ = None
            self.failures.setdefault(candidate, fit)
        finished = self._table.add(fit, stage)
        if candidate in self.failures:
            self.retire(candidate)
        elif finished is not None:
            self._rank(candidate, finished)

    def retire(self, candidate: int) -> None:
        """Let go of the fits of a candidate that is out."""
        self.fits.pop(candidate, None)

    def _rank(self, candidate: int, stage: Stage) -> None:
        scored_rows, first = self._run.scored_rows, self._run.scorers[0]
        assert scored_rows is not None
        self.predictions.add(candidate, stage.predictions)
        self.done[candidate] += len(stage.fits)
        mean = mean_known(self.scores[first.name][candidate])
        if math.isnan(mean) and self.done[candidate] == len(
            scored_rows.plan
        ):  # such as R² of one row
            mean = mean_known(first(scored_rows.pooled(self.predictions.get(candidate))))
        self.merits[candidate] = -np.inf if math.isnan(mean) else self.sign * mean
        self.fits.setdefault(candidate, []).extend(stage.fits)
        if len(self.fits) > self._kept:
            self.retire(min(self.fits, key=lambda other: (self.merits[other], -other)))
