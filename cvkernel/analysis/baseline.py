"""What a constant would score: the mark that any model has to beat."""

import math
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from cvkernel.data.predictions import Output, Predictions, likeliest
from cvkernel.kernels.jit import Array
from cvkernel.kernels.threads import chunks
from cvkernel.metrics.names import built_in_name
from cvkernel.metrics.regression.deviations import weighted_median
from cvkernel.metrics.scorer import Scorer, joint_score, mean_known, tolerant
from cvkernel.record.scored_rows import ScoredRows

_MOST_FOLDS = 200
_BLOCK_CELLS = 1 << 22
_SAMPLE_ROWS = 4096
_BEST_AT_MEAN_OR_MEDIAN = {"mae", "mse", "rmse", "r2", "explained_variance", "pinball"} | {
    f"neg_{name}_error" for name in ("mean_absolute", "mean_squared", "root_mean_squared")
}
_Statistic = Callable[[Array, Array | None], Array]


class Baseline:
    """Scores constant predictions on the folds of a run.

    Numbers and class shares come from each fold's training rows. A label is the same in all folds:
    where folds hold one class each, a training fold's rarer class would give its answer away.
    """

    def __init__(self, scored_rows: ScoredRows):
        self._rows, self._target = scored_rows, scored_rows.target

    def score(self, scorer: Scorer) -> float:
        """Score the best constant, with the folds combined as they are for a model."""
        scores = self._scores(scorer, list(self._constants(scorer)))
        best = scores[_best(scorer, scores)] if scores else math.nan
        # The R² of the rows' own mean is zero, but for rounding.
        return round(best, 12) + 0.0 if scorer.limits == (-math.inf, 1) else best

    def best(self, scorer: Scorer) -> Predictions | None:
        """Return the constant behind `score`, with an entry per fold, or None if there is none."""
        if not (constants := list(self._constants(scorer))):
            return None
        chosen = _best(scorer, self._scores(scorer, constants)) if len(constants) > 1 else 0
        return Predictions(**dict([constants[chosen]]))

    def _scores(self, scorer: Scorer, constants: list[tuple[Output, Array]]) -> list[float]:
        with warnings.catch_warnings(action="ignore"):
            return [self._score(tolerant(scorer), *constant) for constant in constants]

    def _constants(self, scorer: Scorer) -> Iterator[tuple[Output, Array]]:
        """Yield the constants to try, with an entry per fold."""
        if self._target.task == "custom" or scorer.ideal is not None:
            return  # no constant is known to make sense
        if self._target.task == "ranking" and scorer.needs:
            yield "values", np.zeros(len(self._rows.plan))
        elif self._target.task == "regression" and scorer.needs:
            yield "values", self._means
            yield "values", self._medians
            if built_in_name(scorer) not in _BEST_AT_MEAN_OR_MEDIAN:
                level = self._best_quantile(tolerant(scorer))
                yield "values", self._by_fold(lambda y, weights: _quantile(y, weights, level))
        elif str(built_in_name(scorer)).startswith("net_benefit"):  # treat none, or treat all
            for certain in np.eye(2):
                yield "proba", np.tile(certain, (len(self._rows.plan), 1))
        elif "proba" in scorer.needs:
            yield "proba", self._means
        elif "values" in scorer.needs:
            shares = self._means.mean(axis=0, keepdims=True)
            labels = likeliest(shares, self._target.classes is None, cut=0.5)
            labels = labels.repeat(len(self._means), axis=0)
            yield "values", labels
            if self._target.task == "binary":  # F1 and most costs prefer the rarer class
                yield "values", 1 - labels

    def _score(self, scorer: Scorer, output: Output, constants: Array) -> float:
        """Score a block of folds at a time, since a row per class can be far more than is free."""
        sizes, scores = np.diff(self._rows.order[1]), []
        if self._rows.basis(scorer) != "mean":
            predictions = Predictions(**{output: constants.repeat(sizes, axis=0)})
            return joint_score(scorer, self._rows.jointly(scorer, predictions))
        step = max(_BLOCK_CELLS // (int(sizes.max()) * constants[0].size), 1)
        for block in chunks(len(sizes), step):
            predictions = Predictions(**{output: constants[block].repeat(sizes[block], axis=0)})
            scores.append(scorer(self._rows.scored_folds(range(len(sizes))[block], predictions)))
        return mean_known(np.concatenate(scores))

    def _best_quantile(self, scorer: Scorer) -> float:
        """Find the percentile that suits the metric, as the 90th does a pinball loss for it."""
        blank, sign = self._rows.blank, 1 if scorer.greater_is_better else -1
        sample = blank.take(slice(None, None, -(-len(blank.truth) // _SAMPLE_ROWS)))

        def merit(level: float) -> float:
            constant = _quantile(sample.truth, None, level)
            values = np.broadcast_to(constant, sample.truth.shape).copy()
            score = sign * float(scorer(replace(sample, predictions=Predictions(values)))[0])
            return score if score == score else -math.inf

        levels = np.linspace(0, 1, 101)
        merits = np.array([merit(level) for level in levels])
        # Tied targets make a run of levels equally good, whose middle is safest in every fold.
        return float(np.median(levels[merits == merits.max()]))

    @cached_property
    def _means(self) -> Array:
        classes = self._target.classes
        if classes is None:
            return self._by_fold(lambda y, weights: np.average(y, axis=0, weights=weights))
        counts = self._by_fold(lambda y, weights: np.bincount(y, weights, len(classes)))
        return np.asarray(counts / counts.sum(axis=1, keepdims=True))

    @cached_property
    def _medians(self) -> Array:
        return self._by_fold(_median)

    def _by_fold(self, statistic: _Statistic) -> Array:
        """With very many folds the training rows are nearly all rows, which then serve each."""
        plan, truth, weights = self._rows.plan, self._target.truth, self._rows.weights

        def of(rows: Array | slice) -> Array:
            is_weighted = weights is not None and weights[rows].any()
            return statistic(
                truth[rows], weights[rows] if weights is not None and is_weighted else None
            )

        if len(plan) > _MOST_FOLDS or self._rows.is_assessment:
            return np.array([of(slice(None))] * len(plan))
        return np.array([of(train) for train, _ in plan])


def _best(scorer: Scorer, scores: list[float]) -> int:
    """Find the best of the constants' scores, but for one that the metric can't fault."""
    sign = 1 if scorer.greater_is_better else -1
    # Always calling the positive class has a perfect recall, which is no mark to beat.
    perfect = scorer.limits[scorer.greater_is_better]
    fair = [place for place, score in enumerate(scores) if score == score and score != perfect]
    return max(fair, key=lambda place: sign * scores[place], default=0)


def _median(truth: Array, weights: Array | None) -> Array:
    if weights is None:
        return np.asarray(np.median(truth.astype(np.float64), axis=0))
    return np.apply_along_axis(weighted_median, 0, truth.astype(np.float64), weights)


def _quantile(truth: Array, weights: Array | None, level: float) -> Array:
    def of_column(values: Array) -> float:
        order = values.argsort()
        mass = np.cumsum(np.ones(len(values)) if weights is None else weights[order])
        return float(values[order[np.searchsorted(mass, level * mass[-1])]])

    return np.apply_along_axis(of_column, 0, truth)
