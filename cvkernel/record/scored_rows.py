"""The rows that a plan scores, with their targets and weights."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from cvkernel.data.predictions import Predictions
from cvkernel.data.targets import Target
from cvkernel.folds.plan import FoldPlan
from cvkernel.kernels.folds.split import row_range
from cvkernel.kernels.gather import gather
from cvkernel.kernels.jit import Array
from cvkernel.kernels.threads import segments_of
from cvkernel.metrics.scorer import Scored
from cvkernel.record.averaging import Average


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

    def scored(self, predictions: Predictions) -> Scored:
        """Pair predictions, which are in fold order, with their targets."""
        return replace(self.blank, predictions=predictions)

    def pooled(self, predictions: Predictions) -> Scored:
        """As `scored`, with each repeat as one segment."""
        return replace(self.blank, predictions=predictions, bounds=self.repeat_bounds)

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
