"""Whether predicted risks of an event can be believed, and whether acting on them does good."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from cvkernel.data.options import require_share
from cvkernel.kernels.jit import Array, as_kernel_input
from cvkernel.kernels.metrics.calibration import logistic_sums
from cvkernel.kernels.metrics.losses import sum_rows
from cvkernel.metrics.regression.deviations import mean_of
from cvkernel.metrics.scorer import WEIGHTLESS, Scored, Scorer, each_segment

_MOST_STEPS = 100
_OF_RISKS = Scorer("", None, ("proba",), ("binary",), undefined=WEIGHTLESS, needs_positive=True)


def net_benefit_at(threshold: float) -> Scorer:
    """Return the gain from treating at a risk of `threshold` or more (Vickers and Elkin, 2006)."""
    harm = require_share(threshold, "the threshold") / (1 - threshold)

    def by_segment(scored: Scored) -> Array:
        event = scored.target.positive
        is_treated = scored.first_of("proba")[:, event] >= np.float64(threshold)
        gains = np.where(scored.truth == event, 1, -harm) * is_treated
        return mean_of(sum_rows(gains.__getitem__, scored.weights, scored.bounds))

    return replace(_OF_RISKS, by_segment=by_segment, limits=(-harm, 1.0), scope="row")


def calibrations() -> Iterator[Scorer]:
    """Yield the logistic regressions of the outcome on the predicted log odds (Cox, 1958)."""
    undefined = "a class is missing, or a probability of 0 or 1 is wrong"
    fitted = replace(_OF_RISKS, undefined=undefined, takes_log=True)
    intercepts, slopes = (each_segment(partial(_fit, fit)) for fit in (_intercept, _slope))
    yield replace(fitted, name="calibration_intercept", by_segment=intercepts, ideal=0.0)
    yield replace(
        fitted,
        name="calibration_slope",
        by_segment=slopes,
        ideal=1.0,
        undefined=f"the classes' probabilities don't overlap, {undefined}",
        needs_positive=False,
    )


def _fit(fit: Callable[[Array, Array, Array], float], part: Scored) -> float:
    """A probability of 0 or 1 adds nothing to the likelihood if right, and leaves none if wrong."""
    event = part.target.positive
    with np.errstate(divide="ignore"):  # both columns, since one may have been rounded to 1
        logs = np.log(part.first_of("proba"), dtype=np.float64)
    log_odds, hits = logs[:, event] - logs[:, 1 - event], part.truth == event
    weights = np.ones(len(hits)) if part.weights is None else part.weights
    counts = (weights > 0) & (log_odds != np.where(hits, np.inf, -np.inf))
    log_odds, hits, weights = log_odds[counts], hits[counts], weights[counts]
    if hits.all() or not hits.any() or not np.isfinite(log_odds).all():
        return math.nan
    return fit(*map(as_kernel_input, (log_odds, hits.astype(np.float64), weights / weights.mean())))


def _slope(log_odds: Array, outcomes: Array, weights: Array) -> float:
    yes, no = log_odds[outcomes == 1], log_odds[outcomes == 0]
    if yes.min() >= no.max() or no.min() >= yes.max():  # the likelihood has no peak
        return math.nan
    spread = log_odds.std()
    scaled = as_kernel_input((log_odds - log_odds.mean()) / spread)
    return float(newton(partial(logistic_sums, scaled, outcomes, weights), np.zeros(2))[0] / spread)


def _intercept(log_odds: Array, outcomes: Array, weights: Array) -> float:
    """Hold the slope at 1, which gives calibration in the large."""

    def measure(intercept: float) -> tuple[float, Array, Array]:
        loss, gradient, hessian = logistic_sums(log_odds, outcomes, weights, 1.0, intercept)
        return loss, gradient[1:], hessian[1:, 1:]

    return float(newton(measure, np.zeros(1))[0])


def newton(
    measure: Callable[..., tuple[float, Array, Array]],
    point: Array,
    is_allowed: Callable[[Array], bool] = lambda _: True,
) -> Array:
    """Minimise a convex loss. `measure(*point)` gives it with its gradient and Hessian."""
    loss, gradient, hessian = measure(*point)
    for _ in range(_MOST_STEPS):
        step = np.linalg.solve(hessian + 1e-12 * np.eye(len(point)), gradient)
        if step @ gradient < 1e-10 * (1 + abs(loss)):
            return np.asarray(point - step) if is_allowed(point - step) else point
        while not is_allowed(point - step) or (trial := measure(*point - step))[0] > loss:
            step /= 2
        point, (loss, gradient, hessian) = point - step, trial
    return point
