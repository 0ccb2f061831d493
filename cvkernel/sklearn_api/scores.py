"""Run a call, and collect each candidate's scores and times as scikit-learn reports them."""

import warnings
from collections import Counter, defaultdict
from collections.abc import Mapping
from contextlib import closing
from typing import Any

import numpy as np
from sklearn.exceptions import FitFailedWarning

from cvkernel.data.predictions import Predictions, concatenate
from cvkernel.engine.fitting import Fit
from cvkernel.engine.runner import Runner
from cvkernel.kernels.jit import Array
from cvkernel.record.scored_rows import ScoredRows
from cvkernel.sklearn_api.call import Call
from cvkernel.sklearn_api.scorers import failed_score


class Scores:
    """Arrays with a row per candidate and a column per fold. Failed fits get `error_score`."""

    def __init__(self, call: Call, runner: Runner, error_score: Any):
        job = call.job
        self._call, self._error_score = call, error_score
        self._shape = (len(call.learners), len(job.plan))
        weights = job.score_params.get("sample_weight")
        self._sheet = (
            None if job.target is None else ScoredRows(job.plan, job.target, weights, lenient=True)
        )
        self.test: dict[str, Array] = {}
        self.train: dict[str, Array] = {}
        self.fit_times, self.score_times = np.zeros(self._shape), np.zeros(self._shape)
        self.models: list[Any] = [None] * len(job.plan)
        self.has_dicts = False
        """Whether a scorer named its own metrics."""
        self._errors: Counter[str] = Counter()
        waiting: dict[int, list[Fit]] = defaultdict(list)
        with closing(runner.fits(call.learners, range(len(job.plan)))) as fits:
            for fit in fits:
                self._note(fit)
                waiting[fit.candidate].append(fit)
                if len(waiting[fit.candidate]) == len(job.plan):
                    done = [fit for fit in waiting.pop(fit.candidate) if fit.error is None]
                    self._score(sorted(done, key=lambda fit: fit.fold))
        self._report()

    def _note(self, fit: Fit) -> None:
        place = fit.candidate, fit.fold
        self.fit_times[place], self.score_times[place] = fit.fit_time, fit.predict_time
        if fit.error is not None:
            if self._error_score == "raise":
                raise fit.error
            self._errors[f"{type(fit.error).__name__}: {fit.error}"] += 1
            fit.error.__traceback__ = None
        elif fit.model is not None:
            self.models[fit.fold] = self._call.job.view(fit.model)

    def _score(self, fits: list[Fit]) -> None:
        if not fits:
            return
        candidate, folds = fits[0].candidate, [fit.fold for fit in fits]
        scored = None
        for scorer in self._call.scorers:
            if scorer.model_scorer is not None or self._sheet is None:
                for fit in fits:
                    self._put(
                        self.test, scorer.name, (candidate, fit.fold), fit.model_scores[scorer.name]
                    )
                continue
            scored = scored or self._sheet.scored_folds(
                folds, concatenate([f.valid or Predictions() for f in fits])
            )
            try:
                found = scorer(scored)
            except Exception:  # find the folds that are at fault
                found = np.array([self._try(scorer, part) for part in scored.segments()])
            self._table(self.test, scorer.name)[candidate, folds] = found
        for fit in fits:
            for name, score in fit.train_scores.items():
                self._put(self.train, name, (candidate, fit.fold), score)

    def _try(self, scorer: Any, part: Any) -> float:
        try:
            return float(scorer(part).item())
        except Exception as error:
            return failed_score(error, self._error_score)

    def _table(self, side: dict[str, Array], name: str) -> Array:
        if name not in side:
            side[name] = np.full(
                self._shape, np.nan if self._error_score == "raise" else self._error_score, float
            )
        return side[name]

    def _put(self, side: dict[str, Array], name: str, place: tuple[int, int], score: Any) -> None:
        self.has_dicts |= isinstance(score, Mapping)
        for key, value in score.items() if isinstance(score, Mapping) else [(name, score)]:
            if isinstance(value, str):  # scikit-learn's scorer of several metrics reports by text
                value = failed_score(ValueError(value), self._error_score)
            if np.size(value) != 1 or np.asarray(value).dtype.kind not in "biuf":
                raise ValueError(f"scoring must return a number, but {key!r} gave {value!r:.40}.")
            self._table(side, key)[place] = np.asarray(value).item()

    def _report(self) -> None:
        failed, total = self._errors.total(), self.fit_times.size
        causes = "\n".join(f"{count} × {error}" for error, count in self._errors.most_common(10))
        if failed == total:
            raise ValueError(f"All the {total} fits failed:\n{causes}")
        if failed:
            message = (
                f"{failed} fits failed out of {total}, and score {self._error_score}:\n{causes}"
            )
            warnings.warn(message, FitFailedWarning, stacklevel=4)
