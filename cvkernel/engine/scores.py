"""The table of scores behind `evaluate`, `search` and scikit-learn's names."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, NoReturn

import numpy as np

from cvkernel.data.predictions import Predictions, concatenate
from cvkernel.engine.fitting import Fit
from cvkernel.engine.prepare import Run
from cvkernel.kernels.jit import Array
from cvkernel.metrics.scorer import Scored, Scorer


class Stage(NamedTuple):
    """One candidate's fits that succeeded on some folds, in order, with their predictions."""

    fits: list[Fit]
    predictions: Predictions


def _raise(error: Exception) -> NoReturn:
    raise error


class ScoreTable:
    """Arrays with a row per candidate and a column per fold, filled as fits come in any order.

    A fit that is missing or failed scores `missing`, and `on_error` stands in for a metric that
    raises. With `counts_empty`, a counting metric's 0/0 is 0, so that predicting no positives
    costs something.
    """

    def __init__(
        self,
        run: Run,
        *,
        missing: float = np.nan,
        on_error: Callable[[Exception], float] = _raise,
        counts_empty: bool = False,
    ):
        self._run, self._on_error, self._counts_empty = run, on_error, counts_empty
        self._waiting: dict[int, list[Fit]] = defaultdict(list)
        shape = (len(run.learners), len(run.job.plan))
        self._missing = missing
        self.valid: dict[str, Array] = defaultdict(self._blank)
        self.train: dict[str, Array] = defaultdict(self._blank)
        self.fit_times, self.predict_times = np.zeros(shape), np.zeros(shape)
        self.has_dicts = False
        """Whether a scorer named its own metrics."""

    def _blank(self) -> Array:
        return np.full(self.fit_times.shape, self._missing, float)

    def make_room(self, n_candidates: int) -> None:
        """Grow to hold at least this many candidates."""
        if n_candidates <= len(self.fit_times):
            return
        more = ((0, max(n_candidates - len(self.fit_times), len(self.fit_times))), (0, 0))
        self.fit_times = np.pad(self.fit_times, more)
        self.predict_times = np.pad(self.predict_times, more)
        for side in (self.valid, self.train):
            for name, scores in side.items():
                side[name] = np.pad(scores, more, constant_values=self._missing)

    def add(self, fit: Fit, folds: Sequence[int]) -> Stage | None:
        """Take a fit. Once its candidate has one for each of `folds`, score and return them."""
        place = fit.candidate, fit.fold
        self.fit_times[place], self.predict_times[place] = fit.fit_time, fit.predict_time
        self._waiting[fit.candidate].append(fit)
        if len(self._waiting[fit.candidate]) < len(folds):
            return None
        fits = [fit for fit in self._waiting.pop(fit.candidate) if fit.error is None]
        fits.sort(key=lambda fit: fit.fold)
        predicted = {fit.fold: fit.valid for fit in fits if fit.valid is not None}
        predictions = concatenate([*predicted.values()] or [Predictions()])
        if predicted and self._run.scored_rows is not None:
            scored = self._run.scored_rows.scored_folds([*predicted], predictions)
            counted = replace(scored, lenient=True) if self._counts_empty else scored
            for scorer in self._run.scorers:
                scores = self._score(scorer, counted if scorer.of_margins else scored)
                if scorer.model_scorer is None:
                    self.valid[scorer.name][fit.candidate, [*predicted]] = scores
        for done in fits:
            self._put(self.valid, done, done.model_scores)
            self._put(self.train, done, done.train_scores)
        return Stage(fits, predictions)

    def _score(self, scorer: Scorer, scored: Scored) -> Array:
        try:
            return scorer(scored)
        except Exception as error:
            if len(scored.bounds) == 2 or self._on_error is _raise:
                return np.array([self._on_error(error)])
            return np.concatenate([self._score(scorer, part) for part in scored.segments()])

    def _put(self, side: dict[str, Array], fit: Fit, scores: Mapping[str, Any]) -> None:
        for name, score in scores.items():
            self.has_dicts |= isinstance(score, Mapping)
            for key, value in score.items() if isinstance(score, Mapping) else [(name, score)]:
                if isinstance(value, str):  # how scikit-learn's scorer of several metrics fails
                    value = self._on_error(ValueError(value))
                if np.size(value) != 1 or np.asarray(value).dtype.kind not in "biuf":
                    raise ValueError(
                        f"scoring must return a number, but {key!r} gave {value!r:.40}."
                    )
                side[key][fit.candidate, fit.fold] = np.asarray(value).item()
