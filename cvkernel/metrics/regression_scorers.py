"""The built-in scorers for regression."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from cvkernel.data.options import require_share
from cvkernel.kernels.jit import Array
from cvkernel.metrics import deviations
from cvkernel.metrics.scorer import WEIGHTLESS, Floor, Scored, Scorer, as_loss


def _over_outputs(deviation: deviations.Deviation, scored: Scored) -> Array:
    values = scored.first_of("values")
    outputs = deviations.Outputs(scored.truth, values, scored.weights, scored.bounds)
    return np.asarray(deviation(outputs).sum(axis=1) / outputs.width)


def _explained(centred: bool, scored: Scored) -> Array:
    def share(outputs: deviations.Outputs) -> Array:
        residual, total = deviations.variances(outputs, centred=centred)
        shares = deviations.explained(residual, total, force_finite=True)
        single = np.diff(outputs.bounds)[:, None] < (1 if centred else 2)
        return np.where(single if scored.lenient else total == 0, np.nan, shares)

    return _over_outputs(share, scored)


def _scorer(name: str, deviation: deviations.Deviation) -> Scorer:
    return Scorer(
        name, partial(_over_outputs, deviation), tasks=("regression",), undefined=WEIGHTLESS
    )


def pinball_at(alpha: float) -> Scorer:
    """Return the loss that the quantile `alpha` minimises."""
    loss = partial(deviations.pinball, alpha=require_share(alpha, "the quantile", ends=True))
    return next(as_loss(_scorer("pinball", loss), None))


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
            undefined="the target does not vary within it",
        )
