"""The rows that a plan scores, with their targets and weights."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from cvkernel.data.predictions import Predictions
from cvkernel.data.targets import Target
from cvkernel.folds.layouts import ById
from cvkernel.folds.plan import FoldPlan
from cvkernel.kernels.folds.split import row_range
from cvkernel.kernels.gather import gather
from cvkernel.kernels.jit import Array
from cvkernel.kernels.threads import segments_of, single_segment
from cvkernel.metrics.names import built_in_name
from cvkernel.metrics.scorer import Scored, Scorer, count_classes, tolerant
from cvkernel.record.averaging import Average

Basis = Literal["mean", "pooled", "pairs", "rows"]
"""How folds make one score: their mean, all rows at once, or a mean weighted by pairs or rows."""
_FEW_ROWS = 10
_FEW_OF_A_CLASS = 3
_UNEVEN = 4
NO_PAIRS = (
    "the folds hold no rows that it can compare, and pooling rows that different models scored "
    "would bias it. Use stratified folds of several rows each, with every class in each"
)


@dataclass(frozen=True, eq=False)
class ScoredRows:
    """The rows that a plan scores, fold after fold. All candidates of a search share one."""

    plan: FoldPlan
    target: Target
    weights: Array | None = None
    index: Any = None
    lenient: bool = False

    @cached_property
    def order(self) -> tuple[Array, Array]:
        """The scored row numbers, and the bounds of the folds among them."""
        return self.plan.layout.scored()

    @cached_property
    def blank(self) -> Scored:
        """The targets and weights of the scored rows, with no predictions yet."""
        rows, bounds = self.order
        return Scored(
            self.target.take(rows),
            None if self.weights is None else gather(self.weights, rows),
            Predictions(),
            bounds,
            self.lenient,
            rows,
        )

    @property
    def repeat_bounds(self) -> Array:
        """The bounds of the repeats among the scored rows."""
        return self.order[1][self.plan.repeat_bounds]

    @cached_property
    def mask(self) -> Array:
        """Which rows are scored at all."""
        mask = np.zeros(self.plan.n_rows, bool)
        mask[self.order[0]] = True
        return mask

    @property
    def is_assessment(self) -> bool:
        """Whether one fold scores all rows and trains on none, as `assess` has it."""
        return len(self.plan) == 1 and isinstance(self.plan.layout, ById) and bool(self.mask.all())

    @cached_property
    def fold_lack(self) -> str:
        """What the usual fold lacks for a metric that is not a mean over rows, if anything."""
        return self._lack(self.order[1])

    def _lack(self, bounds: Array) -> str:
        blank, sizes = replace(self.blank, bounds=bounds), np.diff(bounds)
        if np.median(sizes) < _FEW_ROWS:
            return "are too small"
        if self.target.has_classes:
            classes = self.target.classes
            is_short = classes is not None and np.median(sizes) < _FEW_OF_A_CLASS * len(classes)
            if is_short or np.median(count_classes(blank).min(axis=1)) < _FEW_OF_A_CLASS:
                return "have too few of some class"
        elif self.target.task == "regression":
            truth, starts = blank.truth, bounds[:-1]
            spans = np.maximum.reduceat(truth, starts) * 1.0 - np.minimum.reduceat(truth, starts)
            # A fold may be one subject. Over time, pooling would credit the model with a trend.
            low, high = np.percentile(truth[:: len(truth) // 4096 + 1], [25, 75], axis=0)
            if np.mean(spans <= high - low) > 0.5 and (
                np.mean(spans == 0) > 0.5 or not self.plan.is_forward
            ):
                return "vary too little in their target"
        return ""

    @cached_property
    def has_uneven_folds(self) -> bool:
        """Whether the folds differ too much in size to count alike."""
        sizes = np.diff(self.order[1])
        return bool(sizes.max() > _UNEVEN * sizes.min())

    def basis(self, scorer: Scorer) -> Basis:
        """Tell how the folds must be combined to estimate a metric. The predictions have no say."""
        if scorer.by_segment is None:
            return "rows" if self.has_uneven_folds else "mean"
        if scorer.ideal is not None and len(self.plan) > 1:
            return "pooled"  # a fitted slope is too steep in all but large folds
        # A weight counts only against those of its own fold, so a fold of one row loses it.
        needs_rows = scorer.scope != "row" or self.weights is not None
        if self.has_uneven_folds or (len(self.plan) > 1 and needs_rows and self.fold_lack):
            return "pairs" if scorer.compares_rows(self.target) else "pooled"
        return "mean"

    def inflates(self, scorer: Scorer) -> bool:
        """Tell whether a random order would score well above a constant, in folds this small."""
        return built_in_name(scorer) == "average_precision" and bool(self.fold_lack)

    def for_folds(self, scorer: Scorer) -> Scorer:
        """Let a user's function fail on single folds, where its pooled score is the estimate."""
        return (
            tolerant(scorer) if not scorer.built_in and self.basis(scorer) == "pooled" else scorer
        )

    def scored(self, predictions: Predictions) -> Scored:
        """Pair predictions, which are in fold order, with their targets."""
        return replace(self.blank, predictions=predictions)

    def pooled(self, predictions: Predictions) -> Scored:
        """As `scored`, with each repeat as one segment."""
        return replace(self.blank, predictions=predictions, bounds=self._pools)

    @cached_property
    def _pools(self) -> Array:
        """The repeats, unless each scores only a few of the rows, as in leave-two-out."""
        bounds = self.repeat_bounds
        if len(bounds) > 2 and np.diff(bounds).min() < self.mask.sum() and self._lack(bounds):
            return single_segment(int(bounds[-1]))
        return bounds

    def jointly(self, scorer: Scorer, predictions: Predictions) -> Scored:
        """Prepare for `joint_score`. Only rows that one model scored may be put in order."""
        return (self.scored if scorer.compares_rows(self.target) else self.pooled)(predictions)

    def scored_folds(self, folds: Sequence[int], predictions: Predictions) -> Scored:
        """As `scored`, for the predictions of some of the folds, in increasing order."""
        if len(folds) == len(self.plan):
            return self.scored(predictions)
        bounds, chosen = self.order[1], np.asarray(folds)
        starts, stops = bounds[chosen], bounds[chosen + 1]
        rows = row_range(*zip(starts.tolist(), stops.tolist(), strict=True))
        return replace(
            self.blank.take(rows, np.cumsum([0, *stops - starts])), predictions=predictions
        )

    def in_row_order(self, predictions: Predictions) -> Predictions:
        """Put predictions in the input's row order, averaging repeats. Unscored rows hold junk."""
        rows = self.order[0]
        if self.plan.n_repeats == 1:

            def scatter(array: Array) -> Array:
                out = np.zeros((self.plan.n_rows, *array.shape[1:]), array.dtype)
                out[rows] = array
                return out

            return predictions.map(scatter)
        if self.target.task == "custom":  # whose labels have no mean
            arrays = predictions.arrays.items()
            predictions = Predictions(**{key: a for key, a in arrays if a.dtype.kind == "f"})
        average = Average(self.target, self.plan.n_rows)
        for repeat in segments_of(self.repeat_bounds):
            average.add(predictions.rows(repeat), rows[repeat])
        return average.mean()


def without_rows(target: Target) -> Target:
    """Return what it takes to predict and decode a target, with nothing of any row."""
    return replace(target, truth=target.truth[:0].copy(), queries=None)
