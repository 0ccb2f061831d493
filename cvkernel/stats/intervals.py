"""Confidence intervals for a cross-validated score."""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import special

from cvkernel.kernels.jit import Array


class Interval(NamedTuple):
    """A score with its confidence interval.

    Examples
    --------
    >>> cvk.Interval(0.8, 0.7, 0.9, 0.04, "corrected_t").high
    0.9
    """

    estimate: float
    low: float
    high: float
    std_error: float
    method: str

    def within(self, low: float, high: float) -> "Interval":
        """Cut the interval to a metric's range."""
        return self._replace(low=max(self.low, low), high=min(self.high, high))


class NoIntervalError(ValueError):
    """No interval is valid here, for the reason `why`."""

    def __init__(self, why: str):
        super().__init__(f"There is no valid interval: {why}.")
        self.why = why


class Design(NamedTuple):
    """What the corrected t interval needs to know of a plan.

    `valid_per_train` compares a fold's valid rows with its training rows. The mean's variance is at
    least `least_share` of the folds'. `most_freedom` caps the degrees of freedom.
    """

    valid_per_train: float
    least_share: float
    most_freedom: int

    def freedom(self, n_scores: int) -> int:
        """Return the degrees of freedom of `n_scores` fold scores."""
        return max(min(n_scores - 1, self.most_freedom), 1)


def corrected_error(scores: Array, valid_per_train: float) -> float:
    """Return the standard error of the mean of fold scores whose training rows overlap.

    Nadeau and Bengio (2003) add the ratio of valid to training rows to the usual 1/k.
    """
    return math.sqrt(scores.var(ddof=1) * (1 / len(scores) + valid_per_train))


def corrected_t(scores: Array, design: Design, hidden: float, level: float) -> Interval:
    """Return the corrected t interval around the mean of the fold scores.

    The variance is never less than the design's least share of what the folds show, plus what is
    `hidden` from them.
    """
    least = math.sqrt(scores.var(ddof=1) * design.least_share + hidden)
    mean, error = float(scores.mean()), max(corrected_error(scores, design.valid_per_train), least)
    reach = float(special.stdtrit(design.freedom(len(scores)), (1 + level) / 2)) * error
    return Interval(mean, mean - reach, mean + reach, error, "corrected_t")


def bootstrap_t(estimate: float, draws: Array, n_units: int, level: float) -> Interval:
    """Return a t interval whose standard error comes from resamples of `n_units` units."""
    known = draws[np.isfinite(draws)]
    if n_units < 2:
        raise NoIntervalError("the bootstrap needs two groups, and two rows of each class")
    if len(known) < len(draws) / 2 or not math.isfinite(estimate):
        raise NoIntervalError("most resamples have no score")
    # A resample's variance is (n - 1) / n of a new sample's, which matters with few groups.
    error = math.sqrt(known.var(ddof=1) * n_units / (n_units - 1))
    reach = float(special.stdtrit(n_units - 1, (1 + level) / 2)) * error
    return Interval(estimate, estimate - reach, estimate + reach, error, "bootstrap")


def allow_for_skew(found: Interval) -> Interval:
    """Widen the interval of a share to include the same one on the log-odds scale.

    A share that is near 0 or 1 by luck also has a small spread, which the plain interval trusts.
    """
    mean = found.estimate
    if not 0 < mean < 1:
        return found
    reach = (found.high - mean) / (mean * (1 - mean))
    low, high = special.expit(special.logit(mean) + np.array([-reach, reach])).tolist()
    return found._replace(low=min(found.low, low), high=max(found.high, high))


def two_sided_p(t: float, freedom: float) -> float:
    """Return the two-sided p-value of a t statistic."""
    return float(2 * special.stdtr(freedom, -abs(t)))


def holm(p_values: Array) -> Array:
    """Adjust p-values so that the chance of any false finding stays at the level (Holm, 1979)."""
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)


def influence_auc(
    labels: Array, scores: Array, bounds: Array, groups: Array | None, level: float
) -> Interval:
    """Return the influence-curve interval of the mean fold AUC.

    The method is that of LeDell, Petersen and van der Laan (2015), with a tied pair counting a
    half. The rows of a group act as one observation.
    """
    share = float(np.mean(labels == 1))
    n_units = len(labels) if groups is None else len(np.unique(groups))
    areas, variances = [], []
    for start, stop in pairwise(bounds.tolist()):
        order = start + np.argsort(scores[start:stop])
        values, is_positive = scores[order], labels[order] == 1
        positive, negative = values[is_positive], values[~is_positive]
        influence = np.empty(len(values))
        beaten = _share_below(negative, positive)
        areas.append(beaten.mean())
        influence[is_positive] = (beaten - areas[-1]) / share
        influence[~is_positive] = (1 - _share_below(positive, negative) - areas[-1]) / (1 - share)
        if groups is not None:
            members = np.unique(groups[order], return_inverse=True)[1]
            influence = np.bincount(members, influence) * n_units / len(labels)
        variances.append(np.mean(influence**2))
    mean, error = float(np.mean(areas)), math.sqrt(np.mean(variances) / n_units)
    reach = float(special.ndtri((1 + level) / 2)) * error
    return Interval(mean, mean - reach, mean + reach, error, "influence")


def _share_below(reference: Array, values: Array) -> Array:
    below = reference.searchsorted(values, "left") + reference.searchsorted(values, "right")
    return below / (2 * len(reference))
