"""CV+ on plain arrays: the intervals of Barber et al. (2021), and sets by the same ranks.

A score says how badly a target fits a model's prediction. A candidate target is ruled out if too
few held-out rows score as badly, each under its own fold's model.

Each fold gives a p-value, which is valid if its model never saw its rows. The rule is a cut on a
weighted mean of these, and twice such a mean is a p-value too, however the folds depend on one
another. So it also holds for repeats, for uneven folds, and with groups in place of rows.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from cvkernel.kernels.jit import Array
from cvkernel.kernels.metrics.selection import upper_quantiles
from cvkernel.kernels.threads import segments_of

_TIE = 1e-8
"""Class scores this close are equal. Votes such as 3/5 often tie, whatever their rounding."""


@dataclass(frozen=True, eq=False)
class HeldOut:
    """The held-out rows' `scores`, sorted within each fold `bounds[k]:bounds[k + 1]`.

    `totals[i]` is the weight of the first `i`. A candidate stays if more weight than `spare` scores
    as badly as it does.
    """

    scores: Array
    bounds: Array
    totals: Array
    spare: float


def spare_weight(n_units: int, n_repeats: int, level: float) -> float:
    """Return the weight that may lie beyond a bound, which is negative with too few units.

    `n_units` counts the scored rows or groups of all repeats. The new one joins each repeat.
    """
    # Without the last factor, 0.55 × 100 would round to over 55 and take the next rank.
    return n_units - level * (n_units + n_repeats) * (1 - 1e-13)


def held_out(scores: Array, bounds: Array, weights: Array, spare: float) -> HeldOut:
    """Sort each fold's scores, with their weights."""
    order = np.concatenate([fold.start + scores[fold].argsort() for fold in segments_of(bounds)])
    return HeldOut(scores[order], bounds, np.concatenate([[0], weights[order].cumsum()]), spare)


def interval_ends(residuals: HeldOut, predictions: Array) -> tuple[Array, Array]:
    """Return the low and high ends, from absolute residuals and a prediction column per fold."""
    runs = residuals.scores, residuals.bounds, residuals.totals, residuals.spare
    return -upper_quantiles(-predictions, *runs), upper_quantiles(predictions, *runs)


def plausible(known: HeldOut, scores_by_fold: Iterable[Array]) -> Array:
    """Tell which candidates stay, from their scores under each fold's model in turn."""

    def weight_as_bad(fold: slice, scores: Array) -> Array:
        first = fold.start + np.searchsorted(known.scores[fold], scores - _TIE)
        return np.asarray(known.totals[fold.stop] - known.totals[first])

    folds = zip(segments_of(known.bounds), scores_by_fold, strict=True)
    return np.asarray(sum(weight_as_bad(*pair) for pair in folds) > known.spare)
