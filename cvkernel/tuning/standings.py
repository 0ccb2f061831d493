"""The standings of a search: each candidate's scores so far, and the fits of those in front."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import takewhile
from typing import Any

import numpy as np

from cvkernel.contract.adapter import FitError
from cvkernel.contract.learner import Learner
from cvkernel.engine.failures import failure, is_pruning
from cvkernel.engine.fitting import Fit
from cvkernel.engine.prepare import Run
from cvkernel.engine.scores import ScoreTable
from cvkernel.kernels.jit import Array
from cvkernel.metrics.scorer import Scored, Scorer, count_pairs, joint_score, mean_known, tolerant
from cvkernel.record.scored_rows import NO_PAIRS
from cvkernel.tuning.prediction_store import PredictionStore

_KEPT_RUNNING = 8


class Standings:
    """Scores a candidate as soon as a stage's fits are in.

    A trial is one row of the table. It has several candidates if it tries several numbers of
    trees. The fits are kept for the `kept` best trials, and for a few that are still running.
    """

    def __init__(self, run: Run, kept: int):
        assert run.scored_rows is not None
        self._notes: dict[Learner, list[str]] = {}
        self.run = replace(run, learners={}, notes=self._notes)
        self.scored_rows, self.scorer, self._kept = run.scored_rows, run.scorers[0], kept
        self.scorer.require_direction("A search")
        self.basis = self.scored_rows.basis(self.scorer)
        if self.basis == "pairs" and not count_pairs(self.scored_rows.blank).any():
            raise ValueError(f"A search can't be judged by {self.scorer.name}: {NO_PAIRS}.")
        self._for_folds = tuple(map(self.scored_rows.for_folds, run.scorers))
        scoring = replace(self.run, scorers=self._for_folds)
        self.table = ScoreTable(scoring, on_error=_nan_if_refused, counts_empty=True)
        self.n_folds = len(run.job.plan)
        self.sign = 1 if self.scorer.greater_is_better else -1
        self.trials: list[list[int]] = []
        self.trial_of: list[int] = []
        self.params: list[dict[str, Any]] = []
        self.merits: list[float] = []
        """The first metric's estimate so far, with the sign that makes greater better."""
        self.done: list[int] = []
        self._unscored: list[int] = []
        self._first_standing: dict[int, tuple[float, ...]] = {}
        self._waiting: dict[int, list[Fit]] = defaultdict(list)
        self.shortcuts: dict[int, str] = {}
        self.errors: dict[int, Exception] = {}
        self.ruled_out: dict[int, str] = {}
        """The status of each candidate whose error is the verdict of a study, and no fault."""
        self.dropped: set[int] = set()
        self.best: list[int] = []
        """The best candidates that ran all folds, best first, and at most one of a trial."""
        self.fits: dict[int, list[Fit]] = {}
        self.predictions = PredictionStore()

    def enter(self, params: Mapping[str, Any], learner: Learner | None, notes: list[str]) -> int:
        """Add a candidate to the last of the `trials`, and return its number."""
        candidate = len(self.params)
        self.table.make_room(candidate + 1)
        if learner is not None:
            self.run.learners[candidate], self._notes[learner] = learner, notes
        self.trial_of.append(len(self.trials) - 1)
        self.merits.append(-math.inf)
        self.done.append(0)
        self._unscored.append(0)
        self.params.append(dict(params))
        self.trials[-1].append(candidate)
        return candidate

    def is_complete(self, candidate: int) -> bool:
        """Tell whether a candidate has run all folds."""
        return self.done[candidate] == self.n_folds and candidate not in self.errors

    def standing(self, candidate: int) -> tuple[float, ...]:
        """Return a key that sorts complete candidates first, then those that lasted longest.

        A mean that leaves out more folds comes later, since those may be the hard ones.
        """
        if candidate in self.errors:
            return (1,)
        return -self.done[candidate], self._unscored[candidate], -self.merits[candidate]

    def best_of(self, candidates: Iterable[int]) -> int:
        """Return the one that stands highest, or the first of those that tie."""
        return min(candidates, key=self.standing)

    def fold_merits(self, candidate: int) -> Array:
        """Return the first metric in each fold, so that greater is better."""
        merits: Array = self.sign * self.table.valid[self.scorer.name][candidate]
        return merits

    def score(self, candidate: int, scorer: Scorer, folds: Sequence[int] | None = None) -> float:
        """Estimate a metric on a run of folds, by default all that the candidate has run."""
        if folds is None:
            first = self.predictions.first_fold(candidate)
            folds = range(first, first + self.done[candidate])
        if (basis := self.scored_rows.basis(scorer)) in ("pooled", "pairs"):
            if len(folds) < self.n_folds:
                return joint_score(tolerant(scorer), self.scored(candidate, folds, scorer))
            whole = self.scored_rows.jointly(scorer, self.predictions.get(candidate))
            return joint_score(scorer, replace(whole, lenient=scorer.of_margins is not None))
        sizes = np.diff(self.scored_rows.order[1])[folds] if basis == "rows" else None
        return mean_known(self.table.valid[scorer.name][candidate, folds], sizes)

    def scored(self, candidate: int, folds: Sequence[int], scorer: Scorer | None = None) -> Scored:
        """Return a candidate's predictions for a run of folds, ready for `joint_score`."""
        scorer = scorer or self.scorer
        first, predictions = self.predictions.first_fold(candidate), self.predictions.get(candidate)
        bounds = self.scored_rows.order[1]
        start, stop = int(bounds[min(folds)]), int(bounds[max(folds) + 1])
        is_apart = scorer.compares_rows(self.scored_rows.target)
        edges = bounds[min(folds) : max(folds) + 2] - start if is_apart else None
        return replace(
            self.scored_rows.blank.take(slice(start, stop), edges),
            predictions=predictions.rows(slice(start - bounds[first], stop - bounds[first])),
            lenient=scorer.of_margins is not None,
        )

    def add(self, fit: Fit, stage: Sequence[int]) -> None:
        """Take a fit from `stage`, which is a run of folds."""
        candidate = fit.candidate
        if fit.shortcut is not None:
            self.shortcuts.setdefault(candidate, fit.shortcut)
        if fit.error is not None and is_pruning(fit.error):
            self.rule_out([candidate], "pruned", fit.error)
        elif fit.error is not None:
            self.fail(candidate, failure(self.run, fit))
        self._waiting[candidate].append(fit)
        if len(self._waiting[candidate]) == len(stage):
            self._score(candidate, self._waiting.pop(candidate))

    def cut_short(self, order: Sequence[int]) -> None:
        """Score each unfinished stage as far as it has come in the `order` of the folds."""
        for candidate in sorted(self._waiting):
            fits = {fit.fold: fit for fit in self._waiting.pop(candidate)}
            if folds := [*takewhile(fits.__contains__, order[self.done[candidate] :])]:
                self._score(candidate, [fits[fold] for fold in folds])

    def fail(self, candidate: int, error: Exception) -> None:
        """Note why a candidate can't go on."""
        if self.errors:  # a traceback holds on to the fold's data, so only one is kept
            (error.__cause__ or error).__traceback__ = None
        self.errors.setdefault(candidate, error)
        self.fits.pop(candidate, None)

    def rule_out(self, candidates: Sequence[int], status: str, reason: Exception) -> None:
        """Keep candidates from winning, even if they have run all folds."""
        for candidate in candidates:
            self.fail(candidate, reason)
            self.ruled_out.setdefault(candidate, status)
        if not set(self.best).isdisjoint(candidates):
            self._rank([*filter(self.is_complete, range(len(self.params)))])

    def drop(self, candidate: int) -> None:
        """Note that a candidate has lost the race."""
        self.dropped.add(candidate)
        self.fits.pop(candidate, None)

    def _score(self, candidate: int, fits: list[Fit]) -> None:
        folds = [fit.fold for fit in fits]
        [stage] = filter(None, (self.table.add(fit, folds) for fit in fits))
        if candidate in self.errors:
            return
        self.predictions.add(candidate, min(folds), stage.predictions)
        self.done[candidate] += len(fits)
        if self.basis != "pooled":
            self._unscored[candidate] += int(np.isnan(self.fold_merits(candidate)[folds]).sum())
        try:
            merit = self._merit(candidate)
        except ValueError as refusal:
            error = FitError(f"A metric refused the predictions: {refusal}")
            error.__cause__ = refusal
            self.fail(candidate, error)
        else:
            self.merits[candidate] = -math.inf if math.isnan(merit) else merit
            self.fits.setdefault(candidate, []).extend(fits)
            self._keep_leaders(candidate)

    def _merit(self, candidate: int) -> float:
        """Once all folds are in, raise what the candidate's own result would."""
        merit = self.sign * self.score(candidate, self.scorer)
        if not self.is_complete(candidate):
            return merit
        for scorer, for_folds in zip(self.run.scorers, self._for_folds, strict=True):
            if np.isnan(self.table.valid[scorer.name][candidate]).any():
                predictions = self.predictions.get(candidate)
                for_folds(self.scored_rows.scored(predictions))
                pooled = mean_known(scorer(self.scored_rows.pooled(predictions)))
                if scorer is self.scorer and math.isnan(merit):  # no fold has a score
                    if scorer.compares_rows(self.scored_rows.target):
                        raise ValueError(f"{NO_PAIRS}.")
                    merit = self.sign * pooled
        return merit

    def _keep_leaders(self, candidate: int) -> None:
        """Go by the first stage's standings, which the order of later fits can't change."""
        self._first_standing.setdefault(candidate, self._order(candidate))
        if self.is_complete(candidate):
            self._rank([*self.best, candidate])
        running = [c for c in self.fits if not self.is_complete(c)]
        running.sort(key=self._first_standing.__getitem__)
        wanted = {*self.best, *running[:_KEPT_RUNNING]}
        self.fits = {other: fits for other, fits in self.fits.items() if other in wanted}

    def _rank(self, complete: list[int]) -> None:
        by_trial: dict[int, int] = {}
        for candidate in sorted(complete, key=self._order):
            by_trial.setdefault(self.trial_of[candidate], candidate)
        self.best = list(by_trial.values())[: self._kept]

    def _order(self, candidate: int) -> tuple[float, ...]:
        return *self.standing(candidate), candidate


def _nan_if_refused(error: Exception) -> float:
    """A metric may refuse one fold and take the others, and a stage may have only that fold."""
    if not isinstance(error, ValueError):
        raise error
    return math.nan
