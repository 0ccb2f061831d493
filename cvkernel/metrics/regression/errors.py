"""Regression metrics, with scikit-learn's arguments. Sums are in float64.

`multioutput` is "uniform_average", "raw_values" for a score per column, or a weight per column.
"""

import math
from functools import partial
from typing import Any

import numpy as np

from cvkernel.data.columns import (
    as_numbers,
    as_weights,
    refuse_rows,
    require_finite,
    require_length,
    require_rows,
)
from cvkernel.data.options import require_choice, require_share
from cvkernel.kernels.jit import Array
from cvkernel.kernels.threads import single_segment
from cvkernel.metrics.bridge import warn_undefined
from cvkernel.metrics.regression import deviations
from cvkernel.metrics.regression.deviations import Deviation, Outputs

_AVERAGES = ("uniform_average", "raw_values")


def read_outputs(y_true: Any, y_pred: Any, sample_weight: Any) -> Outputs:
    """Check that the inputs are numbers, and match in shape."""
    truth, guess = as_numbers(y_true, "y_true"), as_numbers(y_pred, "y_pred")
    require_rows(len(truth), "y_true")
    require_length(len(guess), "y_pred", len(truth), "y_true")
    if truth.shape != guess.shape:
        raise ValueError(f"y_true has the shape {truth.shape}, but y_pred has {guess.shape}.")
    weights = as_weights(sample_weight, len(truth), "y_true")
    return Outputs(truth, guess, weights, single_segment(len(truth)))


def explain(scores: list[float], y_true: Any, y_pred: Any, *, logs: bool = False) -> None:
    """Name the value that made a score NaN or infinite. The kernels' one pass is the check."""
    if all(map(math.isfinite, scores)):
        return
    for name, values in (("y_true", y_true), ("y_pred", y_pred)):
        require_finite(values, name)
        if logs and (low := as_numbers(values, name) <= -1).any():
            refuse_rows(values, low, name, "too low", "A logarithmic error needs values above -1.")


def combine(scores: list[float], multioutput: Any) -> Any:
    """Combine the outputs' scores as `multioutput` says."""
    if isinstance(multioutput, str):
        require_choice(multioutput, "multioutput", _AVERAGES)
        return np.array(scores) if multioutput == "raw_values" else sum(scores) / len(scores)
    shares = as_numbers(multioutput, "multioutput")
    if len(scores) == 1 or shares.shape != (len(scores),):
        raise ValueError(
            f"multioutput needs several outputs and a weight for each, but there are "
            f"{len(scores)} outputs and {len(shares)} weights."
        )
    return float(np.average(scores, weights=shares))


def _error(
    deviation: Deviation, y_true: Any, y_pred: Any, sample_weight: Any, multioutput: Any
) -> Any:
    scores = deviation(read_outputs(y_true, y_pred, sample_weight))[0].tolist()
    logs = deviation in (deviations.squared_log, deviations.root_squared_log)
    explain(scores, y_true, y_pred, logs=logs)
    return combine(scores, multioutput)


def mean_absolute_error(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, multioutput: Any = "uniform_average"
) -> Any:
    """Return the mean absolute error.

    Examples
    --------
    >>> cvk.metrics.mean_absolute_error([1, 2, 3], [1, 2, 6])
    1.0
    """
    return _error(deviations.absolute, y_true, y_pred, sample_weight, multioutput)


def mean_squared_error(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, multioutput: Any = "uniform_average"
) -> Any:
    """Return the mean squared error.

    Examples
    --------
    >>> cvk.metrics.mean_squared_error([1, 2, 3], [1, 2, 6])
    3.0
    """
    return _error(deviations.squared, y_true, y_pred, sample_weight, multioutput)


def root_mean_squared_error(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, multioutput: Any = "uniform_average"
) -> Any:
    """Return the root of the mean squared error.

    Examples
    --------
    >>> cvk.metrics.root_mean_squared_error([0, 0], [2, -2])
    2.0
    """
    return _error(deviations.root_squared, y_true, y_pred, sample_weight, multioutput)


def mean_squared_log_error(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, multioutput: Any = "uniform_average"
) -> Any:
    """Return the mean squared error of log(1 + value).

    Examples
    --------
    >>> cvk.metrics.mean_squared_log_error([0], [1])
    0.480...
    """
    return _error(deviations.squared_log, y_true, y_pred, sample_weight, multioutput)


def root_mean_squared_log_error(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, multioutput: Any = "uniform_average"
) -> Any:
    """Return the root of the mean squared error of log(1 + value).

    Examples
    --------
    >>> cvk.metrics.root_mean_squared_log_error([0], [1])
    0.693...
    """
    return _error(deviations.root_squared_log, y_true, y_pred, sample_weight, multioutput)


def mean_absolute_percentage_error(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, multioutput: Any = "uniform_average"
) -> Any:
    """Return the mean absolute error as a share of the true value, where 1 is 100%.

    Examples
    --------
    >>> cvk.metrics.mean_absolute_percentage_error([100, 200], [150, 200])
    0.25
    """
    return _error(deviations.relative, y_true, y_pred, sample_weight, multioutput)


def median_absolute_error(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, multioutput: Any = "uniform_average"
) -> Any:
    """Return the median absolute error.

    Examples
    --------
    >>> cvk.metrics.median_absolute_error([0, 0, 0], [1, 2, 90])
    2.0
    """
    return _error(deviations.median, y_true, y_pred, sample_weight, multioutput)


def mean_pinball_loss(
    y_true: Any,
    y_pred: Any,
    *,
    sample_weight: Any = None,
    alpha: float = 0.5,
    multioutput: Any = "uniform_average",
) -> Any:
    """Return the loss that the quantile `alpha` minimises.

    Examples
    --------
    >>> cvk.metrics.mean_pinball_loss([10], [6], alpha=0.75)
    3.0
    """
    return _error(
        partial(deviations.pinball, alpha=require_share(alpha, "alpha", ends=True)),
        y_true,
        y_pred,
        sample_weight,
        multioutput,
    )


def max_error(y_true: Any, y_pred: Any) -> float:
    """Return the largest absolute error of a single output.

    Examples
    --------
    >>> cvk.metrics.max_error([1, 2, 3], [1, 2, 6])
    3.0
    """
    errors: Array = _error(deviations.largest, y_true, y_pred, None, "raw_values")
    if len(errors) > 1:
        raise ValueError(f"max_error takes one output, but y_true has {len(errors)}.")
    return float(errors[0])


def _explained(
    y_true: Any,
    y_pred: Any,
    sample_weight: Any,
    multioutput: Any,
    force_finite: bool,
    centred: bool,
) -> Any:
    outputs = read_outputs(y_true, y_pred, sample_weight)
    [residual], [total] = deviations.variances(outputs, centred=centred)
    explain(residual.tolist(), y_true, y_pred)
    if not centred and len(outputs.truth) < 2:
        warn_undefined("R² is undefined for a single row, so it is NaN.")
        return math.nan
    scores = deviations.explained(residual, total, force_finite=force_finite)
    if isinstance(multioutput, str) and multioutput == "variance_weighted":
        with np.errstate(invalid="ignore"):
            return float(np.average(scores, weights=total if total.any() else None))
    return combine(scores.tolist(), multioutput)


def r2_score(
    y_true: Any,
    y_pred: Any,
    *,
    sample_weight: Any = None,
    multioutput: Any = "uniform_average",
    force_finite: bool = True,
) -> Any:
    """Return 1 less the squared error as a share of the variance.

    `multioutput` may also be "variance_weighted". With `force_finite`, a constant truth gives 1 or
    0 in place of NaN or -inf.

    Examples
    --------
    >>> cvk.metrics.r2_score([0, 4], [1, 5])
    0.75
    """
    return _explained(y_true, y_pred, sample_weight, multioutput, force_finite, centred=False)


def explained_variance_score(
    y_true: Any,
    y_pred: Any,
    *,
    sample_weight: Any = None,
    multioutput: Any = "uniform_average",
    force_finite: bool = True,
) -> Any:
    """Return 1 less the error's variance as a share of the truth's. A constant bias is free.

    `multioutput` may also be "variance_weighted". With `force_finite`, a constant truth gives 1 or
    0 in place of NaN or -inf.

    Examples
    --------
    >>> cvk.metrics.explained_variance_score([0, 4], [1, 5])
    1.0
    """
    return _explained(y_true, y_pred, sample_weight, multioutput, force_finite, centred=True)
