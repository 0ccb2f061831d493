"""Metrics of amounts and counts: deviances, percentage errors of totals, and correlations."""

import math
from typing import Any

import numpy as np

from cvkernel.data.columns import as_numbers, refuse_rows
from cvkernel.data.labels import Labels, is_numeric, read_labels
from cvkernel.kernels.labels import integer_range
from cvkernel.metrics.bridge import warn_undefined
from cvkernel.metrics.classification.curves import roc_auc_score
from cvkernel.metrics.regression import association, deviations
from cvkernel.metrics.regression.deviations import Deviation
from cvkernel.metrics.regression.errors import combine, explain, read_outputs
from cvkernel.metrics.regression.scorers import CONSTANT, ZEROS, checked_power, tweedie_floor
from cvkernel.metrics.scorer import Floor


def mean_tweedie_deviance(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, power: float = 0
) -> float:
    """Return the mean deviance of a single output whose variance is its mean to the `power`.

    That is 0 for the squared error, 1 for counts, 2 for gamma, and between 1 and 2 for amounts
    with many zeros. Unless it is 0, predictions must be above 0.

    Examples
    --------
    >>> round(cvk.metrics.mean_tweedie_deviance([0, 4], [1, 4], power=1.5), 9)
    2.0
    """
    power, outputs = checked_power(power), read_outputs(y_true, y_pred, sample_weight)
    if outputs.width > 1:
        raise ValueError(f"A deviance takes one output, but y_true has {outputs.width}.")
    score: float = deviations.deviance(outputs, power).item()
    explain([score], y_true, y_pred)
    if power and math.isnan(score):
        sides = ("y_true", y_true, tweedie_floor(power)), ("y_pred", y_pred, Floor(0))
        for name, values, floor in sides:
            if floor is not None and (low := floor.bars(as_numbers(values, name))).any():
                advice = f"A deviance of power {power:g} needs values {floor}."
                refuse_rows(values, low, name, "too low", advice)
    return score


def mean_poisson_deviance(y_true: Any, y_pred: Any, *, sample_weight: Any = None) -> float:
    """Return the mean deviance for counts: `mean_tweedie_deviance` with a power of 1.

    Examples
    --------
    >>> cvk.metrics.mean_poisson_deviance([0, 3], [1, 3])
    1.0
    """
    return mean_tweedie_deviance(y_true, y_pred, sample_weight=sample_weight, power=1)


def mean_gamma_deviance(y_true: Any, y_pred: Any, *, sample_weight: Any = None) -> float:
    """Return the mean deviance for positive amounts: `mean_tweedie_deviance` with a power of 2.

    Examples
    --------
    >>> cvk.metrics.mean_gamma_deviance([2], [1])
    0.613...
    """
    return mean_tweedie_deviance(y_true, y_pred, sample_weight=sample_weight, power=2)


def _score(
    score: Deviation, y_true: Any, y_pred: Any, sample_weight: Any, multioutput: Any, undefined: str
) -> Any:
    """Check and score two inputs. A score that is NaN for no fault of theirs gets a warning."""
    scores = score(read_outputs(y_true, y_pred, sample_weight))[0].tolist()
    explain(scores, y_true, y_pred)
    if np.isnan(scores).any():
        warn_undefined(f"The score is NaN, since {undefined}.")
    return combine(scores, multioutput)


def wape(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, multioutput: Any = "uniform_average"
) -> Any:
    """Return the sum of the absolute errors over that of the absolute true values. 1 is 100%.

    Examples
    --------
    >>> cvk.metrics.wape([0, 40], [5, 35])
    0.25
    """
    return _score(deviations.wape, y_true, y_pred, sample_weight, multioutput, ZEROS)


def smape(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, multioutput: Any = "uniform_average"
) -> Any:
    """Return the mean of 2 |error| / (|true| + |predicted|), from 0 to 2. Two zeros count as 0.

    Examples
    --------
    >>> cvk.metrics.smape([0, 30], [0, 10])
    0.5
    """
    overflow = "the values overflow"
    return _score(deviations.smape, y_true, y_pred, sample_weight, multioutput, overflow)


def pearson(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, multioutput: Any = "uniform_average"
) -> Any:
    """Return the correlation. It is 0 if `y_pred` is constant, and NaN if `y_true` is.

    Examples
    --------
    >>> round(cvk.metrics.pearson([1, 2, 3], [1, 3, 2]), 9)
    0.5
    """
    return _score(association.pearson, y_true, y_pred, sample_weight, multioutput, CONSTANT)


def spearman(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, multioutput: Any = "uniform_average"
) -> Any:
    """Return `pearson` of the ranks. Ties share their mean rank, and a weight counts as copies.

    Examples
    --------
    >>> round(cvk.metrics.spearman([1, 2, 3], [1, 10, 1000]), 9)
    1.0
    """
    return _score(association.spearman, y_true, y_pred, sample_weight, multioutput, CONSTANT)


def gini(y_true: Any, y_score: Any, *, sample_weight: Any = None) -> float:
    """Return the normalised Gini coefficient: how well `y_score` orders the rows, from -1 to 1.

    `y_true` holds amounts, or two classes. For those it is 2 AUC - 1, and `y_score` is for the
    greater class.

    Examples
    --------
    >>> cvk.metrics.gini([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
    0.5
    """
    truth = read_labels(y_true, "y_true")
    span = None if isinstance(truth, Labels) else integer_range(truth)
    if isinstance(truth, Labels) and is_numeric(truth.classes):
        y_true = truth.classes[truth.codes]
    elif isinstance(truth, Labels) or (span and span[1] - span[0] == 1 and truth.ndim == 1):
        return float(2 * roc_auc_score(y_true, y_score, sample_weight=sample_weight) - 1)
    average = "uniform_average"
    return float(_score(association.gini, y_true, y_score, sample_weight, average, CONSTANT))
