"""The built-in scorers for regression."""

import math
import numbers
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from cvkernel.data.options import require_share
from cvkernel.kernels.jit import Array
from cvkernel.metrics.regression import association, deviations
from cvkernel.metrics.scorer import WEIGHTLESS, Floor, Scored, Scorer, as_loss

CONSTANT = "the target does not vary"
ZEROS = "every target is 0"
TWEEDIE_NAMES = ("tweedie_deviance", "mean_tweedie_deviance", "neg_mean_tweedie_deviance")
_NOT_MEANS = ("rmse", "rmsle", "median_absolute_error", "max_error", "wape")


def over_outputs(deviation: deviations.Deviation, scored: Scored) -> Array:
    """Score each output, and average them."""
    values = scored.first_of("values")
    outputs = deviations.Outputs(scored.truth, values, scored.weights, scored.bounds)
    return np.asarray(deviation(outputs).sum(axis=1) / outputs.width)


def _explained(centred: bool, scored: Scored) -> Array:
    def share(outputs: deviations.Outputs) -> Array:
        residual, total = deviations.variances(outputs, centred=centred)
        shares = deviations.explained(residual, total, force_finite=True)
        single = np.diff(outputs.bounds)[:, None] < (1 if centred else 2)
        return np.where(single if scored.lenient else total == 0, np.nan, shares)

    return over_outputs(share, scored)


def _scorer(name: str, deviation: deviations.Deviation) -> Scorer:
    scorer = Scorer(
        name, partial(over_outputs, deviation), tasks=("regression",), undefined=WEIGHTLESS
    )
    return scorer if name in _NOT_MEANS else replace(scorer, scope="row")


def pinball_at(alpha: float) -> Scorer:
    """Return the loss that the quantile `alpha` minimises."""
    loss = partial(deviations.pinball, alpha=require_share(alpha, "the quantile", ends=True))
    return next(as_loss(_scorer("pinball", loss), None))


def checked_power(power: float) -> float:
    """Refuse a power that no Tweedie distribution has."""
    if not isinstance(power, numbers.Real) or not math.isfinite(power) or 0 < power < 1:
        raise ValueError(f"power must be 0 or less, or 1 or more, but is {power!r:.40}.")
    return float(power)


def tweedie_floor(power: float) -> Floor | None:
    """Return the limit on the targets of a Tweedie distribution."""
    return Floor(0, closed=power < 2) if power >= 1 else None


def _deviances(family: str, power: float) -> list[Scorer]:
    """Return a deviance by its short name, by scikit-learn's function name, and negated."""
    name = f"{family}_deviance"
    deviance = _scorer(name, partial(deviations.deviance, power=checked_power(power)))
    deviance = replace(deviance, undefined="a prediction is 0 or less", floor=tweedie_floor(power))
    loss, negated = as_loss(deviance, f"neg_mean_{name}")
    strict = replace(negated, by_segment=partial(_as_scikit_learn, negated))
    return [loss, replace(loss, name=f"mean_{name}"), strict]


def _as_scikit_learn(deviance: Scorer, scored: Scored) -> Array:
    """Raise where scikit-learn does, so that its `error_score` applies."""
    scores = deviance(scored)
    if scored.lenient and np.isnan(scores).any() and (scored.first_of("values") <= 0).any():
        raise ValueError(f"{deviance.name} needs strictly positive predictions.")
    return scores


def tweedie_at(name: str, power: float) -> Scorer:
    """Return the Tweedie deviance that has one of the `TWEEDIE_NAMES`."""
    return next(scorer for scorer in _deviances("tweedie", power) if scorer.name == name)


def plain() -> Iterator[Scorer]:
    """Yield the scorers whose names hold no number."""
    errors: list[tuple[str, str | None, deviations.Deviation]] = [
        ("mae", "neg_mean_absolute_error", deviations.absolute),
        ("mse", "neg_mean_squared_error", deviations.squared),
        ("rmse", "neg_root_mean_squared_error", deviations.root_squared),
        ("msle", "neg_mean_squared_log_error", deviations.squared_log),
        ("rmsle", "neg_root_mean_squared_log_error", deviations.root_squared_log),
        ("mape", "neg_mean_absolute_percentage_error", deviations.relative),
        ("median_absolute_error", "neg_median_absolute_error", deviations.median),
        ("max_error", "neg_max_error", deviations.largest),
        ("pinball", None, deviations.pinball),
        ("smape", None, deviations.smape),
    ]
    for name, opposite, deviation in errors:
        scorer = _scorer(name, deviation)
        if name in ("msle", "rmsle"):
            scorer = replace(scorer, undefined="a prediction is -1 or less", floor=Floor(-1))
        yield from as_loss(scorer, opposite)
    for name, centred in (("r2", False), ("explained_variance", True)):
        yield Scorer(
            name,
            partial(_explained, centred),
            tasks=("regression",),
            limits=(-math.inf, 1.0),
            undefined=f"{CONSTANT} within it",
        )
    yield from as_loss(replace(_scorer("wape", deviations.wape), undefined=ZEROS), None)
    yield from _deviances("poisson", 1)
    yield from _deviances("gamma", 2)
    for name, score in (("pearson", association.pearson), ("spearman", association.spearman)):
        yield replace(
            _scorer(name, score),
            limits=(-1.0, 1.0),
            undefined=f"{CONSTANT} within it",
            scope="pairs",
        )
