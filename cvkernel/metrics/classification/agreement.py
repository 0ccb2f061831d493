"""The confusion matrix, and the metrics of overall agreement that follow from it."""

import warnings
from typing import Any

import numpy as np

from cvkernel.data.columns import as_array
from cvkernel.data.labels import Labels
from cvkernel.data.options import require_choice
from cvkernel.kernels.jit import Array
from cvkernel.kernels.metrics import counts
from cvkernel.kernels.metrics.counts import ACTUAL, HITS, PREDICTED
from cvkernel.metrics.bridge import warn_undefined
from cvkernel.metrics.classification.overlap import RECALL, class_average
from cvkernel.metrics.classification.tally import Pair, as_codes, count_classes, read_pair, select


def accuracy_of(margins: Array) -> Array:
    """Return each segment's accuracy."""
    return class_average(margins, RECALL, "micro", np.nan)[0]


def balanced_accuracy_of(margins: Array) -> Array:
    """Return each segment's mean recall over the classes that it has."""
    return class_average(margins, RECALL, "macro", np.nan)[0]


def matthews_of(margins: Array, fill: float) -> Array:
    """Return each segment's Matthews correlation, or `fill` where one side is constant."""
    hits, actual, predicted = np.moveaxis(margins.astype(np.float64), 1, 0)
    total = predicted.sum(axis=1)
    covariance = hits.sum(axis=1) * total - (actual * predicted).sum(axis=1)
    spreads = [
        (side * (side.sum(axis=1)[:, None] - side)).sum(axis=1) for side in (actual, predicted)
    ]
    scale = np.sqrt(spreads[0] * spreads[1])
    return np.asarray(np.divide(covariance, scale, out=np.full(len(scale), fill), where=scale > 0))


def plain_kappa_of(margins: Array) -> Array:
    """Return each segment's unweighted kappa, which needs no table."""
    hits, actual, predicted = np.moveaxis(margins.astype(np.float64), 1, 0)
    total = predicted.sum(axis=1)
    by_chance = (actual * (total[:, None] - predicted)).sum(axis=1)
    with np.errstate(invalid="ignore", divide="ignore"):
        kappa: Array = 1 - (total - hits.sum(axis=1)) * total / by_chance
    return np.where(by_chance > 0, kappa, np.nan)


def kappa_of(table: Array, weights: str | None) -> Array:
    """Return each segment's Cohen's kappa, or NaN where chance alone gives no disagreement."""
    steps = np.arange(table.shape[1], dtype=np.float64)
    distance = np.abs(steps[:, None] - steps)
    cost = distance > 0 if weights is None else distance if weights == "linear" else distance**2
    actual, predicted = table.sum(axis=2, dtype=np.float64), table.sum(axis=1, dtype=np.float64)
    by_chance = ((actual @ cost) * predicted).sum(axis=1)
    with np.errstate(invalid="ignore", divide="ignore"):
        kappa: Array = 1 - (table * cost).sum(axis=(1, 2)) * actual.sum(axis=1) / by_chance
    return kappa


def _table(pair: Pair, labels: Any) -> Array:
    classes, table = count_classes(pair, margins=False)
    if labels is None:
        return table
    if not select(classes, labels, table, axes=(1,)).any():
        classes, unweighted = count_classes(pair._replace(weights=None), margins=False)
        if not select(classes, labels, unweighted, axes=(1,)).any():
            raise ValueError("None of the given labels is in y_true.")
    return select(classes, labels, table, axes=(1, 2))


def _margins(y_true: Any, y_pred: Any, sample_weight: Any) -> Array:
    pair = read_pair(y_true, y_pred, sample_weight)
    return count_classes(pair, margins=pair.matrices is None)[1]  # a table refuses matrices


def confusion_matrix(
    y_true: Any,
    y_pred: Any,
    *,
    labels: Any = None,
    sample_weight: Any = None,
    normalize: str | None = None,
) -> Array:
    """Count the rows of each true class (down) and predicted class (across).

    `labels` chooses and orders the classes. `normalize` divides by the "true" totals, the "pred"
    totals, or "all".

    Examples
    --------
    >>> cvk.metrics.confusion_matrix(["a", "b", "b"], ["a", "a", "b"]).tolist()
    [[1, 0], [1, 1]]
    """
    if normalize is not None:
        require_choice(normalize, "normalize", ("true", "pred", "all", None))
    table: Array = _table(read_pair(y_true, y_pred, sample_weight), labels)[0]
    if normalize is not None:
        totals = table.sum(axis={"true": 1, "pred": 0, "all": None}[normalize], keepdims=True)
        table = np.divide(table, totals, out=np.zeros(table.shape), where=totals != 0)
    elif sample_weight is not None and as_array(sample_weight, "sample_weight").dtype.kind in "biu":
        table = table.astype(np.int64)
    if len(table) == 1:
        warnings.warn("There is one label only. Pass labels= for the full matrix.", stacklevel=2)
    return table


def accuracy_score(
    y_true: Any, y_pred: Any, *, normalize: bool = True, sample_weight: Any = None
) -> float:
    """Return the share of rows predicted exactly, or their number with `normalize=False`.

    Examples
    --------
    >>> cvk.metrics.accuracy_score([0, 1, 2, 2], [0, 1, 2, 1])
    0.75
    """
    pair = read_pair(y_true, y_pred, sample_weight)
    truth, guess = pair.truth, pair.guess
    if pair.matrices is not None:
        truth = exact_rows(*pair.matrices)
        guess = np.ones_like(truth)
    elif (
        isinstance(truth, Labels)
        or isinstance(guess, Labels)
        or "f" in (truth.dtype.kind, guess.dtype.kind)
    ):
        truth, guess, _, _ = as_codes(pair, 1 << 16)
    hits, total = counts.count_matches(truth, guess, pair.weights).tolist()
    return float(hits / total if normalize else hits)


def exact_rows(truth: Array, guess: Array) -> Array:
    """Mark the rows of two 0/1 matrices that agree in every label."""
    margins = counts.row_margins(truth, guess)[:, :, 0]
    exact: Array = 2 * margins[:, HITS] == margins[:, ACTUAL] + margins[:, PREDICTED]
    return exact


def balanced_accuracy_score(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, adjusted: bool = False
) -> float:
    """Return the mean recall over the classes in `y_true`. `adjusted` moves chance to 0.

    Examples
    --------
    >>> cvk.metrics.balanced_accuracy_score([0, 0, 0, 1], [0, 0, 0, 0])
    0.5
    """
    margins = _margins(y_true, y_pred, sample_weight)
    n_classes = np.count_nonzero(margins[0, ACTUAL])
    if n_classes < margins.shape[2]:
        warnings.warn("y_pred has classes that y_true lacks.", stacklevel=2)
    score = balanced_accuracy_of(margins)[0]
    if adjusted:
        with np.errstate(invalid="ignore", divide="ignore"):
            score = (score - 1 / n_classes) / (1 - 1 / n_classes)
    return float(score)


def matthews_corrcoef(y_true: Any, y_pred: Any, *, sample_weight: Any = None) -> float:
    """Return the correlation between true and predicted classes, or 0 if either is constant.

    Examples
    --------
    >>> cvk.metrics.matthews_corrcoef([0, 0, 1, 1], [1, 1, 0, 0])
    -1.0
    """
    return float(matthews_of(_margins(y_true, y_pred, sample_weight), 0.0)[0])


def cohen_kappa_score(
    y1: Any,
    y2: Any,
    *,
    labels: Any = None,
    weights: str | None = None,
    sample_weight: Any = None,
    replace_undefined_by: float = np.nan,
) -> float:
    """Return the agreement beyond chance. `weights` is None, "linear" or "quadratic".

    Examples
    --------
    >>> cvk.metrics.cohen_kappa_score([0, 0, 1, 1], [0, 1, 1, 1])
    0.5
    """
    require_choice(weights, "weights", ("linear", "quadratic", None))
    kappa = float(kappa_of(_table(read_pair(y1, y2, sample_weight), labels), weights)[0])
    if np.isnan(kappa):
        warn_undefined("Cohen's kappa is undefined, since y1 and y2 share one label or none.")
        return replace_undefined_by
    return kappa
