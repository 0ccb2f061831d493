"""Make new predictions from stored ones: at a threshold, or as a weighted mix."""

import operator
from collections.abc import Iterable
from dataclasses import replace
from functools import reduce

import numpy as np

from cvkernel.data.predictions import Output, Predictions, likeliest
from cvkernel.data.targets import Target
from cvkernel.kernels.jit import Array
from cvkernel.kernels.threads import map_chunks

_RUNS = 256
_ROWS_PER_RUN = 5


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
    return "proba" if target.has_classes else "values"


def as_features(predictions: Predictions, task: str) -> Array:
    """Return the columns that a stack takes from a member. Two classes need only one."""
    scores = predictions.arrays.get("proba", predictions.decision)
    if scores is None or task == "custom":
        scores = predictions.arrays["values"]
    elif task == "binary":
        scores = positive_scores(predictions, 1)
    return scores.reshape(len(scores), -1).astype(float)


def from_mean(mean: Array, target: Target) -> Predictions:
    """Turn blended values or probabilities, which this may change, into predictions."""
    if not target.has_classes:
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
    decision = mean(map(_ranks, knots, (ranked_scores(part, target) for part in parts)))
    if not target.has_classes:
        return Predictions(decision)
    # Ranks say nothing of where the classes part, so the members vote, and ranks break a tie.
    votes = mean(part.arrays["values"] for part in parts) + 1e-9 * (decision - 0.5)
    # For the lesser class the sign is turned, and its ranks must also run from 0 to 1.
    return Predictions(likeliest(votes, False, cut=0.5), None, decision - (1 - target.scored_class))


def ranked_scores(predictions: Predictions, target: Target) -> Array:
    """Return the scores whose ranks a blend averages."""
    return positive_scores(predictions, 1) if target.has_classes else predictions.arrays["values"]


def _ranks(knots: Array, scores: Array) -> Array:
    """Place scores from 0 to 1. `knots` are sorted scores, or a `rank_curve`."""
    known, places = _midranks(knots)[:2] if knots.ndim == 1 else knots
    return np.concatenate(
        map_chunks(lambda rows: np.interp(scores[rows], known, places), len(scores))
    )


def _midranks(ordered: Array) -> tuple[Array, Array, Array]:
    """Return the distinct ones of sorted scores, their middle ranks from 0 to 1, and counts."""
    distinct, first, counts = np.unique(ordered, return_index=True, return_counts=True)
    return distinct, (first + counts / 2) / len(ordered), counts


def rank_curve(ordered: Array, copies: float) -> Array:
    """Sum up sorted scores as two rows: the mean score and the mean rank of each run of them.

    Each row has `copies` of the scores, and a run is several rows long, so no knot is one row's.
    Runs are shortest at the ends, where the threshold for a rare class lies. One more knot on each
    side keeps new extremes in order.
    """
    least = round(_ROWS_PER_RUN * copies)
    _, places, counts = _midranks(ordered)
    finite = ordered[np.isfinite(ordered)]
    ordered = ordered.clip(finite[0], finite[-1]) if len(finite) else np.zeros(len(ordered))
    shares = np.sin(np.linspace(0, np.pi / 2, _RUNS, endpoint=False)) ** 2
    starts = least * np.unique((shares * (len(ordered) // least)).astype(np.intp))
    sizes = np.diff(starts, append=len(ordered))
    scores, ranks = (
        (np.add.reduceat(each, starts) / sizes).clip(each[starts], each[starts + sizes - 1])
        for each in (ordered, places.repeat(counts))
    )
    span = scores[-1] - scores[0] or 1.0
    return np.array([[scores[0] - span, *scores, scores[-1] + span], [0, *ranks, 1]])
