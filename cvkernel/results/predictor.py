"""What predicts new rows: fold models, or other predictors that are blended or thresholded."""

import operator
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from cvkernel.data import containers
from cvkernel.data.containers import column_names
from cvkernel.data.predictions import Output, Predictions, likeliest
from cvkernel.data.rows import count_rows
from cvkernel.data.schema import Schema, conform
from cvkernel.data.targets import Target
from cvkernel.kernels.jit import Array
from cvkernel.kernels.threads import map_chunks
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
                member.predict(member._own_columns(X), target)
                if isinstance(member, Predictor)
                else member.predict(X, rows, target, self.outputs)
                for member in self.members
            ),
            target,
        )

    def _own_columns(self, X: Any) -> Any:
        """Leave out the columns of a table that are there for a blend's other members."""
        if self.schema is None or self.schema.columns is None or not containers.is_table(X):
            return X
        own = set(self.schema.columns)
        names = column_names(X)
        if containers.is_pandas(X):
            return X.iloc[:, [position for position, name in enumerate(names) if name in own]]
        return X.select([name for name in names if name in own])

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


def blended_output(target: Target) -> Output:
    """Tell which output a blend averages."""
    return "values" if target.task == "regression" else "proba"


def from_mean(mean: Array, target: Target) -> Predictions:
    """Turn blended values or probabilities, which this may change, into predictions."""
    if target.task == "regression":
        return Predictions(mean)
    np.minimum(mean, 1, out=mean)  # the weights' sum may round to just over one
    return Predictions(likeliest(mean, target.classes is None, cut=0.5), mean)


def mix(
    parts: list[Predictions], weights: Array, knots: Array | None, target: Target
) -> Predictions:
    """Blend values, probabilities, or the ranks of scores among `knots`."""

    def mean(arrays: Iterable[Array]) -> Array:
        weighted = (np.multiply(a, w, dtype=float) for a, w in zip(arrays, weights, strict=True))
        return np.asarray(reduce(operator.iadd, weighted))

    if knots is None:
        return from_mean(mean(part.arrays[blended_output(target)] for part in parts), target)
    decision = mean(map(_ranks, knots, parts))
    # Ranks say nothing of where the classes part, so the members vote, and ranks break a tie.
    votes = mean(part.arrays["values"] for part in parts) + 1e-9 * (decision - 0.5)
    return Predictions(likeliest(votes, False, cut=0.5), None, decision)


def _ranks(knots: Array, part: Predictions) -> Array:
    """Place scores from 0 to 1 among sorted `knots`. Tied knots share their middle rank."""
    distinct, first, counts = np.unique(knots, return_index=True, return_counts=True)
    places, scores = (first + counts / 2) / len(knots), positive_scores(part, 1)
    return np.concatenate(
        map_chunks(lambda rows: np.interp(scores[rows], distinct, places), len(scores))
    )
