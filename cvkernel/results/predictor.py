"""What predicts new rows: fold models, or other predictors that are blended or thresholded."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cvkernel.data.predictions import Output, Predictions, likeliest
from cvkernel.data.rows import count_rows
from cvkernel.data.schema import Schema, conform
from cvkernel.data.targets import Target
from cvkernel.kernels.jit import Array
from cvkernel.results.averaging import Average
from cvkernel.results.models import FoldModel


@dataclass(frozen=True, eq=False)
class Predictor:
    """The mean of its `members`.

    A blend has `weights`, and `knots` if it averages ranks: each member's score at evenly spaced
    quantiles. With a `threshold`, the positive class is called from that score upwards.
    """

    members: tuple["FoldModel | Predictor", ...]
    outputs: tuple[Output, ...] = ()
    schema: Schema | None = None
    weights: Array | None = None
    knots: Array | None = None
    threshold: float | None = None

    def predict(self, X: Any, target: Target) -> Predictions:
        """Predict all rows of `X`."""
        if self.schema is not None:
            X = conform(X, self.schema, "X")
        rows = slice(0, count_rows(X))
        return self.combine(
            (
                member.predict(X, target)
                if isinstance(member, Predictor)
                else member.predict(X, rows, target, self.outputs)
                for member in self.members
            ),
            target,
        )

    def combine(self, parts: Iterable[Predictions], target: Target) -> Predictions:
        """Turn the members' predictions into this predictor's."""
        if self.weights is not None:
            combined = mix(list(parts), self.weights, self.knots, target)
        elif len(self.members) <= 1:
            combined = next(iter(parts))
        else:
            average = None
            for part in parts:
                average = average or Average(target, len(part.arrays["values"]))
                average.add(part)
            assert average is not None
            combined = average.mean()
        return (
            combined if self.threshold is None else at_threshold(combined, self.threshold, target)
        )


def positive_scores(predictions: Predictions, positive: int) -> Array:
    """Return each row's score for one of two classes."""
    if predictions.proba is not None:
        return predictions.proba[:, positive]
    if predictions.decision is None:
        raise ValueError("This needs probabilities or decision values, but there are only labels.")
    return predictions.decision if positive else -predictions.decision


def at_threshold(predictions: Predictions, threshold: float | Array, target: Target) -> Predictions:
    """Call the positive class where its score is at least `threshold`."""
    called = positive_scores(predictions, target.positive) >= np.asarray(threshold, np.float64)
    return replace(predictions, values=(called == target.positive).view(np.uint8))


def mix(
    parts: list[Predictions], weights: Array, knots: Array | None, target: Target
) -> Predictions:
    """Blend values, probabilities, or the ranks of scores among `knots`."""
    if knots is not None:
        ranks = [
            (np.searchsorted(grid, scores, "left") + np.searchsorted(grid, scores, "right"))
            / (2 * len(grid))
            for grid, scores in zip(
                knots, (positive_scores(part, 1) for part in parts), strict=True
            )
        ]
        votes = np.tensordot(weights, [part.arrays["values"] for part in parts], 1)
        decision = np.tensordot(weights, ranks, 1)
        return Predictions(
            np.asarray(votes + 1e-9 * (decision - 0.5) > 0.5).view(np.uint8), None, decision
        )
    output: Output = "values" if target.task == "regression" else "proba"
    mean = np.asarray(sum(w * part.arrays[output] for w, part in zip(weights, parts, strict=True)))
    if output == "values":
        return Predictions(mean)
    return Predictions(likeliest(mean, target.classes is None, cut=0.5), mean.clip(0, 1))
