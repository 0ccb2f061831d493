"""Answer a grid over `n_neighbors` from one neighbour query per fold."""

import copy
from collections.abc import Iterator, Sequence

import numpy as np

from cvkernel.contract.shortcut import Answer, FoldSet
from cvkernel.data.predictions import Output
from cvkernel.data.rows import take_rows
from cvkernel.kernels.jit import Array
from cvkernel_adapters.shortcuts.matching.declaration import (
    Declaration,
    Member,
    Takes,
    anything,
    count,
    one_of,
    only,
)

_SPARE = 4
"""Neighbours asked for beyond the largest count, to see where a tie ends."""


def _suits(members: Sequence[Member], folds: FoldSet) -> bool:
    return folds.job.target is not None and folds.job.target.task != "multilabel"


def _answer(members: Sequence[Member], folds: FoldSet) -> Iterator[Answer]:
    for number in folds.numbers:
        fold, X = folds.training(number), folds.scored_inputs(number)
        # With half the rows as neighbours, scikit-learn switches to another algorithm.
        counts = {
            m: a.models[0].n_neighbors
            for m, a in enumerate(members)
            if a.models[0].n_neighbors < len(fold.y) // 2
        }
        if X is None or not counts:
            continue
        fitted, targets = members[next(iter(counts))].learner.fit(fold), fold.encode(fold.y)
        distances, rows = fitted.kneighbors(X, min(max(counts.values()) + _SPARE, len(targets)))
        near = targets[rows]
        is_brute = fitted._fit_method == "brute"
        slack = 1e-4 if np.float32 in (distances.dtype, fitted._fit_X.dtype) else 1e-9
        # Distances by matrix product are rounded at the size of the rows, not of the distance.
        noise = slack * (distances.max() if is_brute else distances[:, 1:])
        is_level = np.diff(distances, axis=1) <= noise
        has_twins = fitted.weights == "distance" and distances.min() <= slack**0.5 * distances.max()
        output: Output = "values" if fold.classes is None else "proba"
        for member, k in counts.items():
            model = copy.copy(fitted)
            model.n_neighbors = k
            again = _unsure(is_level, near, k)
            if is_brute and (has_twins or again.any()):
                # Its rounding, and so its ties, depend on which other rows are asked about.
                yield Answer(member, number, model)
                continue
            found = _vote(near[:, :k], distances[:, :k], model.weights, fold.classes)
            if again.any():
                answers = members[member].learner.predict(
                    model, take_rows(X, np.flatnonzero(again))
                )
                found[again] = answers.reshape(found[again].shape)
            yield Answer(member, number, model, {output: found})


def _vote(near: Array, distances: Array, weighting: str, classes: Array | None) -> Array:
    if weighting == "uniform":
        if classes is None:
            return np.asarray(near.mean(axis=1))
        weights = np.ones(distances.shape)
    else:  # neighbours at distance zero share all of the weight
        exact = distances == 0
        weights = np.divide(
            1, distances, out=exact.astype(distances.dtype), where=~exact.any(axis=1)[:, None]
        )
    if classes is None:
        shaped = weights.reshape(weights.shape + (1,) * (near.ndim - 2))
        return np.asarray((near * shaped).sum(axis=1) / shaped.sum(axis=1), np.float64)
    cells = near + len(classes) * np.arange(len(near))[:, None]
    votes = np.bincount(cells.ravel(), weights.ravel(), len(near) * len(classes)).reshape(
        len(near), -1
    )
    return np.asarray(votes / votes.sum(axis=1, keepdims=True))


def _unsure(is_level: Array, near: Array, count: int) -> Array:
    """Mark the rows where a tie spans the `count`-th neighbour, and its breaking could matter."""
    unsure: Array = is_level[:, count - 1].copy()
    level, targets = is_level[unsure], near[unsure]
    if len(level):
        runs = np.column_stack([np.zeros(len(level), int), np.cumsum(~level, axis=1)])
        in_tie = runs == runs[:, [count]]
        differs = (targets != targets[:, [count]]).reshape(*in_tie.shape, -1).any(axis=2)
        unsure[unsure.copy()] = in_tie[:, -1] | (in_tie & differs).any(axis=1)
    return unsure


_NEIGHBOURS = Takes(
    ("sklearn.KNeighborsClassifier", "sklearn.KNeighborsRegressor"),
    {"n_neighbors": count},
    {
        "weights": one_of("uniform", "distance"),
        "metric": lambda metric: isinstance(metric, str) and metric != "precomputed",
    }
    | dict.fromkeys(("algorithm", "leaf_size", "p", "n_jobs"), anything)
    | only(metric_params=None),
)
DECLARATIONS = (Declaration("one neighbour query", (_NEIGHBOURS,), _answer, suits=_suits, least=2),)
