"""What turns a model's probabilities or decision values into calibrated probabilities."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cvkernel.data.predictions import Predictions, likeliest
from cvkernel.data.rows import Rows
from cvkernel.data.targets import Target
from cvkernel.kernels.jit import Array
from cvkernel.stats.calibrators import Curve, Method, apply_curve

_TAIL = 16.0
"""Log odds beyond this grow only slowly, or naive Bayes's few extremes would decide the curve."""


class Evidence(NamedTuple):
    """One class's decision values, or its probabilities with those of the `rest`."""

    own: Array
    rest: Array | None

    def take(self, rows: Rows) -> "Evidence":
        """Return some of the rows."""
        return Evidence(self.own[rows], None if self.rest is None else self.rest[rows])

    def floors(self) -> tuple[float, ...]:
        """Return what stands for a probability of 0 on each side: a little less than the least."""
        if self.rest is None:
            return ()
        least = (np.min(side, where=side > 0, initial=1) for side in (self.own, self.rest))
        return tuple(2.0 ** max(math.floor(math.log2(each)) - 1, -1074) for each in least)

    def scores(self, floors: Sequence[float]) -> Array:
        """Return the decision values, or the log odds."""
        if self.rest is None:
            return self.own
        odds = np.log(np.maximum(self.own, floors[0])) - np.log(np.maximum(self.rest, floors[1]))
        if (far := np.abs(odds) > _TAIL).any():
            odds[far] = np.copysign(_TAIL + np.log1p(np.abs(odds[far]) - _TAIL), odds[far])
        return np.asarray(odds)


def evidence_of(predictions: Predictions, target: Target) -> list[Evidence]:
    """Return the evidence for each class or label. Of two classes, the second stands for both."""
    if predictions.proba is None:
        decision = predictions.arrays["decision"]
        return [Evidence(own, None) for own in np.atleast_2d(decision.T).astype(float, order="C")]
    shares = predictions.proba.T.astype(float, order="C")
    if target.task == "binary":
        return [Evidence(shares[1], shares[0])]
    if target.task == "multilabel":
        return list(map(Evidence, shares, 1 - shares))
    # Beside a probability near 1, a subtraction would lose the others.
    is_large = shares > 0.75
    small = np.where(is_large, 0, shares).sum(axis=0)
    return list(map(Evidence, shares, np.where(is_large, small, 1 - shares)))


@dataclass(frozen=True, eq=False)
class Calibrator:
    """A curve and the `floors` for each `Evidence`. Unless it `relabels`, the labels stay."""

    method: Method
    curves: tuple[Curve, ...]
    floors: tuple[Sequence[float], ...]
    relabels: bool = True

    def apply(self, predictions: Predictions, target: Target) -> Predictions:
        """Return the calibrated probabilities, with the likeliest labels."""
        parts = zip(evidence_of(predictions, target), self.curves, self.floors, strict=True)
        columns = [apply_curve(self.method, curve, e.scores(floors)) for e, curve, floors in parts]
        proba = np.column_stack([1 - columns[0], *columns] if target.task == "binary" else columns)
        if target.task == "multiclass":
            proba /= proba.sum(axis=1, keepdims=True)
        if not self.relabels:
            return Predictions(predictions.values, proba)
        return Predictions(likeliest(proba, target.task == "multilabel", cut=0.5), proba)
