"""`PLSRegression`: NIPALS on the cross-products. One run gives every number of components."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from cvkernel.kernels.jit import Array
from cvkernel_adapters.shortcuts.linear.moments.solver import (
    Solution,
    Solver,
    Statistics,
    is_narrow,
)
from cvkernel_adapters.shortcuts.matching.declaration import Takes, count, flag, number

_LEAST_VARIANCE = 1e-20
"""scikit-learn adds eps to its divisors, and takes targets below ten times that for constant."""


class _Component(NamedTuple):
    x_weights: Array
    x_loadings: Array
    x_rotations: Array
    y_loadings: Array
    n_iter: int


def _components(products: Array, fold: Statistics, model: Any) -> Iterator[_Component]:
    """Yield components for as long as what is left of X and Y stands clear of the rounding."""
    width, left = fold.width, products.copy()
    xy, yy = left[:width, width:], left[width:, width:]
    floors = products.diagonal() / fold.precision.condition
    y_floors = np.maximum(floors[width:], _LEAST_VARIANCE * fold.n_rows)
    earlier = rotations = loadings = np.empty((0, width))
    while (yy.diagonal() > y_floors).all():
        mix, before = np.eye(len(yy))[0], np.full(width, 100.0)
        for n_iter in range(1, model.max_iter):  # noqa: B007
            weights = xy @ mix
            # The weights are orthogonal in theory. Once X has explained all it can, rounding rules.
            for _ in range(2):
                weights -= earlier @ weights @ earlier
            if not (norm := np.linalg.norm(weights)) > 0:
                return
            weights /= norm
            mix = weights @ xy
            if len(yy) == 1 or np.square(weights - before).sum() < model.tol:
                break
            before = weights
        else:
            return
        weights *= np.sign(weights[np.abs(weights).argmax()])
        pull = weights @ left[:width]
        square = pull[:width] @ weights
        if not square > max(weights**2 @ floors[:width], _LEAST_VARIANCE * fold.n_rows):
            return
        loading = pull / square
        left -= np.outer(pull, loading)
        rotation = weights - loadings @ weights @ rotations
        yield _Component(weights, loading[:width], rotation, loading[width:], n_iter)
        earlier, rotations = np.vstack([earlier, weights]), np.vstack([rotations, rotation])
        loadings = np.vstack([loadings, loading[:width]])


def _row_scores(
    fold: Statistics, spreads: Array, rotations: Array, y_loadings: Array
) -> tuple[Array, Array]:
    """Return the training rows' scores. Those of Y are of what the earlier components left."""
    if fold.apply is None:
        return rotations[:0], rotations[:0]
    overlaps, width = y_loadings.T @ y_loadings, fold.width
    of_x = np.pad(rotations.T, ((0, 0), (0, len(y_loadings))))
    of_y = np.pad(y_loadings.T, ((0, 0), (width, 0))) - np.tril(overlaps, -1) @ of_x
    slopes = np.vstack([of_x, of_y / overlaps.diagonal()[:, None]]) / spreads
    scores = fold.apply(slopes, -slopes @ fold.moments.means)
    return scores[: len(of_x)].T, scores[len(of_x) :].T


def _solve(models: Sequence[Any], fold: Statistics) -> Iterator[Solution | None]:
    (_, means, products), width = fold.moments, fold.width
    spreads = np.sqrt(products.diagonal() / max(fold.n_rows - 1, 1))
    spreads = np.where((spreads > 0) & models[0].scale, spreads, 1)
    components = _components(products / spreads / spreads[:, None], fold, models[0])
    found = list(islice(components, min(max(model.n_components for model in models), width)))
    if not found or not all(component.y_loadings.any() for component in found):
        yield from [None] * len(models)
        return
    *columns, n_iters = zip(*found, strict=True)
    weights, loadings, rotations, y_loadings = map(np.column_stack, columns)
    x_scores, y_scores = _row_scores(fold, spreads, rotations, y_loadings)
    for size in (model.n_components for model in models):
        if size > len(found):
            yield None
            continue
        own = y_loadings[:, :size]
        slopes = own @ rotations[:, :size].T * spreads[width:, None] / spreads[:width]
        learnt = {
            "coef_": slopes,
            "intercept_": means[width:],
            "x_weights_": weights[:, :size],
            "x_loadings_": loadings[:, :size],
            "x_rotations_": rotations[:, :size],
            "y_weights_": own,
            "y_loadings_": own,
            "y_rotations_": np.linalg.pinv(own, 1e-8).T,
            "n_iter_": list(n_iters[:size]),
            "_n_features_out": size,
            "_x_mean": means[:width],
            "_y_mean": means[width:],
            "_x_std": spreads[:width],
            "_y_std": spreads[width:],
        }
        learnt |= dict.fromkeys(("x_scores_", "_x_scores"), x_scores[:, :size])
        learnt |= dict.fromkeys(("y_scores_", "_y_scores"), y_scores[:, :size])
        yield Solution(learnt, None, slopes, means[width:] - slopes @ means[:width])


SOLVER = Solver(
    Takes(
        ("sklearn.PLSRegression",),
        {"n_components": count},
        {
            "scale": flag,
            "copy": flag,
            "max_iter": lambda steps: count(steps) and steps >= 100,
            "tol": number(1e-16),
        },
        trials=({"n_components": 1}, {"n_components": 3}),
    ),
    _solve,
    takes_weights=False,
    gains=is_narrow,
)
