"""ROC and precision-recall curves, and their areas."""

import math
import warnings
from functools import partial
from typing import Any

import numpy as np

from cvkernel.data.columns import as_indicator, as_weights, require_finite
from cvkernel.data.labels import Labels, read_labels
from cvkernel.data.options import require_choice, require_share
from cvkernel.kernels.jit import Array
from cvkernel.kernels.metrics.probability import inspect_probabilities
from cvkernel.kernels.metrics.ranking import Ranked, Sweep, rank_scores, sweep
from cvkernel.metrics.bridge import warn_undefined
from cvkernel.metrics.classification import areas
from cvkernel.metrics.classification.classes import (
    column_codes,
    is_sorted,
    numbered,
    positive_number,
    read_scores,
)

_AVERAGES = ("macro", "micro", "weighted", "samples", None)


def _read(
    y_true: Any, y_score: Any, sample_weight: Any
) -> tuple[Array | Labels, Array, Array | None]:
    truth = read_labels(y_true, "y_true")
    scores = read_scores(y_score, "y_score", len(truth))
    weights = as_weights(sample_weight, len(truth), "y_true")
    if scores.ndim == 2 or weights is not None:
        require_finite(y_score, "y_score")
    if not isinstance(truth, Labels) and truth.ndim == 2:
        truth = as_indicator(y_true, "y_true")
        if truth.shape != scores.shape:
            raise ValueError(f"y_true has the shape {truth.shape}, but y_score has {scores.shape}.")
    return truth, scores, weights


def _rank(
    labels: Array, positive: int, scores: Array, weights: Array | None, y_score: Any
) -> Ranked:
    """Rank one column of scores, and check it by its ends."""
    if scores.ndim != 1:
        raise ValueError(
            f"y_score must have one score per row, but has the shape {scores.shape}. "
            "Pass the positive class's column, such as proba[:, 1]."
        )
    ranked = rank_scores(labels, positive, scores, weights)
    for side in (ranked.negative, ranked.positive):
        if len(side) and not (math.isfinite(side[0]) and math.isfinite(side[-1])):
            require_finite(y_score, "y_score")
    return ranked


def roc_auc_score(
    y_true: Any,
    y_score: Any,
    *,
    average: str | None = "macro",
    sample_weight: Any = None,
    max_fpr: float | None = None,
    multi_class: str = "raise",
    labels: Any = None,
) -> Any:
    """Return the area under the ROC curve, exactly: a tied pair counts a half.

    Parameters
    ----------
    y_true
        A class per row, or a 0/1 matrix with a column per label.
    y_score
        A score per row for the greater of two classes, or else a column per class or label.
    average
        "macro", "weighted", "micro", "samples", or None for an area per column.
    max_fpr
        Take the standardised area up to this false positive rate.
    multi_class
        "ovr" (each class against the rest) or "ovo" (each pair), for over two classes.
    labels
        All classes, sorted, if `y_true` lacks some.

    Examples
    --------
    >>> cvk.metrics.roc_auc_score([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
    0.75
    """
    if average != "macro" or multi_class != "raise":
        require_choice(average, "average", _AVERAGES)
        require_choice(multi_class, "multi_class", ("raise", "ovr", "ovo"))
    if max_fpr is not None and max_fpr != 1:
        max_fpr = require_share(max_fpr, "max_fpr")
    truth, scores, weights = _read(y_true, y_score, sample_weight)
    score: Any
    if not isinstance(truth, Labels) and truth.ndim == 2:
        area = partial(areas.roc_area, max_fpr=max_fpr)
        score = areas.against_rest(area, truth, scores, weights, average)
    elif scores.ndim == 2 and scores.shape[1] > 2:
        _check_multiclass(scores, average, weights, max_fpr, multi_class, labels)
        codes = column_codes(truth, y_true, labels, scores.shape[1], "y_score")
        if multi_class == "ovo":
            score = areas.one_against_one(codes, scores, average == "weighted")
        else:
            score = areas.against_rest(areas.roc_area, codes, scores, weights, average)
    else:
        codes, classes, first = numbered(truth, y_true)
        if len(classes) > 2:
            raise ValueError(
                f"y_true has {len(classes):,} classes, so y_score needs a column for each, and "
                'multi_class must be "ovr" or "ovo".'
            )
        score = areas.roc_area(_rank(codes, first + 1, scores, weights, y_score), max_fpr)
    if math.isnan(score if isinstance(score, float) else score.sum()):
        warn_undefined("ROC AUC is undefined where only one class is present, so it is NaN.")
    return score


def _check_multiclass(
    scores: Array,
    average: str | None,
    weights: Array | None,
    max_fpr: float | None,
    multi_class: str,
    labels: Any,
) -> None:
    require_choice(multi_class, "With over two classes, multi_class", ("ovr", "ovo"))
    allowed = (
        ("macro", "weighted", "micro", None) if multi_class == "ovr" else ("macro", "weighted")
    )
    require_choice(average, f"With multi_class={multi_class!r}, average", allowed)
    if max_fpr not in (None, 1):
        raise ValueError("max_fpr needs two classes, or a multilabel target.")
    if weights is not None and multi_class == "ovo":
        raise ValueError('multi_class="ovo" takes no sample_weight. Use "ovr".')
    if not is_sorted(labels):
        raise ValueError("labels must be distinct and sorted, as the columns of y_score are.")
    if inspect_probabilities(scores)[1] > 1e-5 + 1e-8:
        raise ValueError("With over two classes, each row of y_score must sum to 1.")


def average_precision_score(
    y_true: Any,
    y_score: Any,
    *,
    average: str | None = "macro",
    pos_label: Any = 1,
    sample_weight: Any = None,
) -> Any:
    """Return the mean of the precision at each positive row's score.

    Examples
    --------
    >>> cvk.metrics.average_precision_score([0, 1, 0, 1], [0.1, 0.3, 0.4, 0.35])
    0.583...
    """
    require_choice(average, "average", _AVERAGES)
    truth, scores, weights = _read(y_true, y_score, sample_weight)

    def area(ranked: Ranked) -> float:
        if not len(ranked.positive):
            warnings.warn("No row is positive, so the average precision is 0.", stacklevel=3)
        return areas.precision_area(ranked, 0.0)

    if isinstance(truth, Labels) or truth.ndim == 1:
        codes, classes, first = numbered(truth, y_true)
        if len(classes) <= 2:
            if len(classes) == 2 and pos_label not in classes:
                raise ValueError(f"pos_label={pos_label!r} is not one of the labels, {classes}.")
            positive = positive_number(classes, first, pos_label)
            return area(_rank(codes, positive, scores, weights, y_score))
        if scores.shape[1:] != (len(classes),):
            raise ValueError(f"y_score needs a column for each of the {len(classes):,} classes.")
        truth = codes
    if pos_label != 1:
        raise ValueError("pos_label applies to two classes only.")
    return areas.against_rest(area, truth, scores, weights, average)


def _sweep(y_true: Any, y_score: Any, pos_label: Any, sample_weight: Any) -> Sweep:
    truth, scores, weights = _read(y_true, y_score, sample_weight)
    if not isinstance(truth, Labels) and truth.ndim == 2:
        raise ValueError("A curve needs one label per row, not a multilabel matrix.")
    codes, classes, first = numbered(truth, y_true)
    if pos_label is None:
        if not (set(classes) <= {0, 1} or set(classes) <= {-1, 1}):
            raise ValueError(f"y_true has the labels {classes[:10]}. Pass pos_label to choose one.")
        pos_label = 1
    return sweep(_rank(codes, positive_number(classes, first, pos_label), scores, weights, y_score))


def _keep(curve: Sweep, inner: Array) -> Sweep:
    """Keep the end points, and the inner points that are marked."""
    kept = np.flatnonzero(np.concatenate([[True], inner, [True]]))
    return Sweep(*(column.take(kept) for column in curve))


def _after(first: float, values: Array, divisor: Any = 1.0) -> Array:
    """Return `first`, then `values / divisor`, with no temporary array."""
    out = np.empty(len(values) + 1)
    out[0] = first
    np.divide(values, divisor, out=out[1:], dtype=np.float64)
    return out


def roc_curve(
    y_true: Any,
    y_score: Any,
    *,
    pos_label: Any = None,
    sample_weight: Any = None,
    drop_intermediate: bool = True,
) -> tuple[Array, Array, Array]:
    """Return the false and true positive rates at each threshold, and the thresholds.

    Examples
    --------
    >>> fpr, tpr, thresholds = cvk.metrics.roc_curve([0, 1], [0.2, 0.9])
    >>> fpr.tolist(), tpr.tolist(), thresholds.tolist()
    ([0.0, 0.0, 1.0], [0.0, 1.0, 1.0], [inf, 0.9, 0.2])
    """
    curve = _sweep(y_true, y_score, pos_label, sample_weight)
    if drop_intermediate and len(curve.thresholds) > 2:
        false, true = np.diff(curve.false_positives), np.diff(curve.true_positives)
        curve = _keep(curve, (false[1:] != false[:-1]) | (true[1:] != true[:-1]))
    rates = []
    for side, counts in (("negative", curve.false_positives), ("positive", curve.true_positives)):
        if counts[-1] == 0:
            warn_undefined(f"No row is {side}, so one of the rates is NaN.")
        rates.append(
            _after(0, counts, counts[-1]) if counts[-1] else _after(np.nan, counts, np.nan)
        )
    return rates[0], rates[1], _after(np.inf, curve.thresholds)


def precision_recall_curve(
    y_true: Any,
    y_score: Any,
    *,
    pos_label: Any = None,
    sample_weight: Any = None,
    drop_intermediate: bool = False,
) -> tuple[Array, Array, Array]:
    """Return the precision and recall at each threshold, then (1, 0), and the rising thresholds.

    Examples
    --------
    >>> precision, recall, thresholds = cvk.metrics.precision_recall_curve([0, 1], [0.2, 0.9])
    >>> precision.tolist(), recall.tolist(), thresholds.tolist()
    ([0.5, 1.0, 1.0], [1.0, 1.0, 0.0], [0.2, 0.9])
    """
    curve = _sweep(y_true, y_score, pos_label, sample_weight)
    if drop_intermediate and len(curve.thresholds) > 2:
        rises = np.diff(curve.true_positives) != 0
        curve = _keep(curve, rises[1:] | rises[:-1])
    thresholds, false, true = curve
    if true[-1] == 0:
        warnings.warn("No row is positive, so recall is 1 at every threshold.", stacklevel=2)
    recall = _after(0, true, true[-1]) if true[-1] else _after(0, np.ones(len(true)))
    return _after(1, true, true + false)[::-1], recall[::-1], thresholds[::-1]
