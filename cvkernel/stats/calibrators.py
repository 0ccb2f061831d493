"""Rising curves from a score to a probability: Platt's sigmoid, and isotonic regression.

The other folds' scores came from models that saw this fold's targets. So on noise, whether they
rise with the truth hints at whether this fold's do. A curve that could fall, or go flat, would turn
that hint into a gain. These always rise.
"""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import expit

from cvkernel.kernels.jit import Array, as_kernel_input
from cvkernel.kernels.metrics.calibration import logistic_sums
from cvkernel.metrics.classification.risks import newton

Method = Literal["sigmoid", "isotonic"]
Curve = tuple[Sequence[float], Sequence[float]]
"""Knots that straight lines join: scores, with a sigmoid's log odds or else probabilities."""

_TILT = 1e-7
"""How much of the score itself is mixed in, so that a flat stretch keeps the order of its rows."""
_END_ROWS = 5


def fit_curve(
    method: Method, scores: Array, hits: Array, weights: Array | None, copies: float
) -> Curve:
    """Fit the probability of a hit. Weights are positive, and each row comes in `copies`."""
    weights = np.ones(len(hits)) if weights is None else weights
    # A weight is a number of rows. Fractions are scaled up until either side's usual row is one.
    unit = min([1.0, *(weights[side].mean() for side in (hits, ~hits) if side.any())])
    weights, n_hits = weights / unit, np.count_nonzero(hits)
    # Platt's targets stop short of 0 and 1, so that classes that are apart give no certainty.
    miss, hit = 1 / (weights[~hits].sum() / copies + 2), 1 - 1 / (weights[hits].sum() / copies + 2)
    if not (finite := np.isfinite(scores)).all():  # from a model that never saw the class
        known = scores[finite] if finite.any() else np.zeros(1)
        scores = scores.clip(known.min(), known.max())
    if method == "isotonic":
        # Steps of plain 0s and 1s are exactly level, so rounding can't part a row from its step.
        centres, shares = _isotonic(scores, hits, weights, round(_END_ROWS * copies))
        return centres.tolist(), (miss + (hit - miss) * shares).tolist()
    targets = np.where(hits, hit, miss)
    share = float(np.average(targets, weights=weights))
    intercept = math.log(share / (1 - share))
    if n_hits in (0, len(hits)) or scores.min() == scores.max():
        return (0.0,), (intercept,)
    return _sigmoid(scores, targets, weights / copies, intercept)


def apply_curve(method: Method, curve: Curve, scores: Array) -> Array:
    """Return probabilities, strictly between 0 and 1."""
    heights = np.interp(scores, *curve)
    shares = expit(heights) if method == "sigmoid" else heights
    return np.asarray((1 - _TILT) * shares + _TILT * (0.5 + np.arctan(scores) / 4))


def _sigmoid(scores: Array, targets: Array, weights: Array, intercept: float) -> Curve:
    """Fit a line in log odds. It ends well past the scores, as nothing is known beyond them."""
    centre = float(np.average(scores, weights=weights))
    reach = 2.0 ** math.ceil(math.log2(1.5 * np.abs(scores - centre).max()))
    scaled = (scores - centre) / reach
    slope, intercept = _newton(scaled, targets, weights, np.array([1.0, intercept])).tolist()
    return (centre - reach, centre + reach), (intercept - slope, intercept + slope)


def _newton(scores: Array, targets: Array, weights: Array, point: Array) -> Array:
    """Minimise the log loss less the log of the slope.

    That barrier keeps the slope near its standard error where the scores say nothing, and fades as
    they say more (Chung et al., 2013, use it for variances).
    """
    arrays = as_kernel_input(scores), as_kernel_input(targets), as_kernel_input(weights)

    def measure(slope: float, intercept: float) -> tuple[float, Array, Array]:
        loss, gradient, hessian = logistic_sums(*arrays, slope, intercept)
        gradient[0] -= 1 / slope
        hessian[0, 0] += 1 / slope**2
        return loss - math.log(slope), gradient, hessian

    return newton(measure, point, lambda trial: bool(trial[0] > 0))


def _isotonic(scores: Array, hits: Array, weights: Array, end_rows: int) -> tuple[Array, Array]:
    """Join the centres of the isotonic steps, so that no knot is one row's score."""
    order = np.argsort(scores)
    scores, weights, totals = scores[order], weights[order], (hits * weights)[order]
    runs = np.flatnonzero(np.append(True, scores[1:] > scores[:-1]))
    mass = np.add.reduceat(weights, runs)
    steps = isotonic_regression(np.add.reduceat(totals, runs) / mass, weights=mass)
    starts = runs[steps.blocks[:-1]]
    # An end step of one class gets a knot at its inner edge too, and so stays level up to there.
    before = np.append(0, np.cumsum(weights))
    if len(starts) > 1:
        edges = [runs[before[runs] <= before[starts[1]] - end_rows][-1:]] * bool(steps.x[0] == 0)
        edges += [runs[before[runs] >= before[starts[-1]] + end_rows][:1]] * bool(steps.x[-1] == 1)
        starts = np.unique(np.concatenate([starts, *edges]))
    is_inside = np.minimum(before[starts], before[-1] - before[starts]) >= end_rows
    starts = starts[(starts == 0) | is_inside]
    mass = np.add.reduceat(weights, starts)
    centres, heights = (np.add.reduceat(part, starts) / mass for part in (scores * weights, totals))
    return np.maximum.accumulate(centres), np.maximum.accumulate(heights)
