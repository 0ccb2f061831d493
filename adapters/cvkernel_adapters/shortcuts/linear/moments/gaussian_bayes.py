"""`GaussianNB`, from the means and variances of each class."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from cvkernel.kernels.jit import Array
from cvkernel.kernels.linear.moments import scaled_distances
from cvkernel_adapters.shortcuts.linear.moments.solver import (
    DOUBLE,
    Chain,
    Score,
    Solution,
    Solver,
    Statistics,
)
from cvkernel_adapters.shortcuts.matching.declaration import Takes, number, only

_LEAST_MASS = 1e-6
"""scikit-learn takes a class whose weights add up to almost nothing for empty."""


def _solve(models: Sequence[Any], fold: Statistics) -> Iterator[Solution | None]:
    masses, own, widest = fold.moments.mass, fold.moments.variances, fold.unweighted.variances.max()
    for model in models:
        variances = own + model.var_smoothing * widest
        # Rounding rules a tiny variance. In float32, scikit-learn's sums of squares drift too.
        is_sound = (
            fold.precision is DOUBLE and (variances > 1e-12 * fold.unweighted.variances).all()
        )
        learnt = {
            "theta_": fold.moments.means,
            "var_": variances,
            "epsilon_": model.var_smoothing * widest,
            "class_count_": masses,
            "class_prior_": masses / masses.sum(),
        }
        yield Solution(learnt) if is_sound and masses.min() > _LEAST_MASS else None


def _densities(chain: Chain) -> tuple[Array, Array, Array]:
    """Return each class's log height, and its means and variances before any scaler."""
    means, variances, priors = map(chain[-1].learnt.__getitem__, ("theta_", "var_", "class_prior_"))
    heights = np.log(priors) - np.log(variances).sum(axis=1) / 2
    for step in chain[:-1]:
        assert step.projection is not None
        shift, scales, _ = step.projection
        means, variances = means * scales + shift, variances * scales**2
    return heights, means, variances


def _scores(chains: Sequence[Chain]) -> Score:
    """Score rows by their log likelihood in each class, or by the log odds of the second of two."""
    heights, means, variances = map(np.concatenate, zip(*map(_densities, chains), strict=True))
    precisions, is_binary = 1 / variances, len(heights) == 2 * len(chains)

    def score(X: Array, rows: Array) -> Array:
        scores = heights[:, None] - scaled_distances(X, means, precisions) / 2
        return np.asarray(scores[1::2] - scores[::2] if is_binary else scores)

    return score


SOLVER = Solver(
    Takes(("sklearn.GaussianNB",), {"var_smoothing": number()}, only(priors=None)),
    _solve,
    _scores,
    by_class=True,
    diagonal=True,
    gains=lambda *_: True,
)
