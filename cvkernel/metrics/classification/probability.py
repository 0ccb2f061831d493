"""Log loss, the Brier score and top-k accuracy."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from cvkernel.data.columns import as_indicator, as_weights, refuse_rows, require_finite
from cvkernel.data.labels import Labels, read_labels
from cvkernel.data.options import require_choice, require_count
from cvkernel.kernels.jit import Array
from cvkernel.kernels.metrics.losses import sum_rows
from cvkernel.kernels.metrics.probability import (
    classes_ahead,
    inspect_probabilities,
    log_likelihoods,
    squared_distances,
)
from cvkernel.kernels.threads import single_segment
from cvkernel.metrics.bridge import warn_undefined
from cvkernel.metrics.classification.classes import (
    column_codes,
    is_sorted,
    numbered,
    positive_number,
    read_scores,
)

RowValues = Callable[[Array, Array], Array]
"""Gives a number per row, from the rows' true classes and their matrix of scores."""


def row_log_loss(truth: Array, proba: Array) -> Array:
    """Return each row's log loss. A 0/1 matrix as `truth` marks each row's classes."""
    if truth.ndim == 1:
        return -log_likelihoods(truth, proba)
    tiny = np.finfo(proba.dtype).eps
    losses: Array = -(truth * np.log(np.clip(proba, tiny, 1 - tiny))).sum(axis=1)
    return losses


def row_brier(truth: Array, proba: Array) -> Array:
    """Return each row's squared error, summed over the classes."""
    if truth.ndim == 1:
        return squared_distances(truth, proba)
    return np.asarray(((truth - proba) ** 2).sum(axis=1))


def row_in_top(k: int) -> RowValues:
    """Mark the rows whose class is among the `k` with the highest scores."""
    return lambda truth, scores: classes_ahead(truth, scores) < k


def total_of(
    values: RowValues, truth: Array, scores: Array, weights: Array | None, bounds: Array
) -> Array:
    """Return each segment's weighted sum of `values`, and its weight, as two columns."""
    matrix = scores.reshape(len(scores), -1)
    return sum_rows(
        lambda rows: values(truth[rows], matrix[rows]), weights, bounds, matrix.shape[1]
    )


def _reduce(
    values: RowValues, truth: Array, scores: Array, sample_weight: Any, normalize: bool
) -> float:
    weights = as_weights(sample_weight, len(truth), "y_true")
    total, mass = total_of(values, truth, scores, weights, single_segment(len(truth)))[0].tolist()
    return float(total / mass if normalize else total)


def _read_proba(y_proba: Any, n_rows: int) -> Array:
    proba = read_scores(y_proba, "y_proba", n_rows)
    proba = proba if proba.dtype.char in "efd" else proba.astype(np.float64)
    outside, gap = inspect_probabilities(proba)
    if outside:
        require_finite(y_proba, "y_proba")
        advice = "Probabilities lie between 0 and 1."
        refuse_rows(y_proba, (proba < 0) | (proba > 1), "y_proba", "out-of-range", advice)
    if gap > np.finfo(proba.dtype).eps ** 0.5:
        warnings.warn("The rows of y_proba do not sum to one.", stacklevel=3)
    return proba


def _read_classes(truth: Array | Labels, y_true: Any, proba: Array, labels: Any) -> Array:
    if not isinstance(truth, Labels) and truth.ndim == 2:
        proba = np.column_stack([1 - proba, proba]) if proba.ndim == 1 else proba
        if truth.shape != proba.shape or proba.ndim == 1:
            raise ValueError(f"y_true has the shape {truth.shape}, but y_proba has {proba.shape}.")
        marks = as_indicator(y_true, "y_true")
        return marks.argmax(axis=1) if (marks.sum(axis=1) == 1).all() else marks
    if not is_sorted(labels):
        warnings.warn("The columns of y_proba are read in the labels' sorted order.", stacklevel=3)
    return column_codes(truth, y_true, labels, 2 if proba.ndim == 1 else proba.shape[1], "y_proba")


def log_loss(
    y_true: Any,
    y_proba: Any = None,
    *,
    normalize: bool = True,
    sample_weight: Any = None,
    labels: Any = None,
    y_pred: Any = None,
) -> float:
    """Return the mean negative log of the probability given to each row's class.

    `y_proba` has a column per sorted class, or is the probability of the greater of two. `labels`
    lists all classes if `y_true` lacks some. `y_pred` is scikit-learn's older name for `y_proba`.

    Examples
    --------
    >>> cvk.metrics.log_loss(["no", "yes"], [0.5, 0.5])
    0.693...
    """
    if (y_proba is None) == (y_pred is None):
        raise ValueError("Pass the probabilities once, as y_proba.")
    truth = read_labels(y_true, "y_true")
    proba = _read_proba(y_pred if y_proba is None else y_proba, len(truth))
    codes = _read_classes(truth, y_true, proba, labels)
    return _reduce(row_log_loss, codes, proba, sample_weight, normalize)


def brier_score_loss(
    y_true: Any,
    y_proba: Any,
    *,
    sample_weight: Any = None,
    pos_label: Any = None,
    labels: Any = None,
    scale_by_half: bool | str = "auto",
) -> float:
    """Return the mean squared error of the probabilities, halved by default for two classes.

    Examples
    --------
    >>> cvk.metrics.brier_score_loss([0, 1], [0.5, 0.5])
    0.25
    """
    require_choice(scale_by_half, "scale_by_half", ("auto", True, False))
    truth = read_labels(y_true, "y_true")
    proba = _read_proba(y_proba, len(truth))
    values: RowValues = row_brier
    if proba.ndim == 2 or (not isinstance(truth, Labels) and truth.ndim == 2):
        codes = _read_classes(truth, y_true, proba, labels)
    else:
        codes, classes, first = numbered(truth, y_true)
        if len(classes) > 2:
            raise ValueError(f"y_proba needs a column for each of the {len(classes):,} classes.")
        if pos_label is None:
            if isinstance(classes[0], str | bytes):
                raise ValueError(f"y_true has the labels {classes}. Pass pos_label to choose one.")
            pos_label = 1 if classes in ([0], [-1]) else classes[-1]
        positive = positive_number(classes, first, pos_label)

        def values(rows: Array, shares: Array) -> Array:
            return row_brier(rows == positive, shares)

    halve = proba.shape[1:] <= (2,) if scale_by_half == "auto" else scale_by_half
    return _reduce(values, codes, proba, sample_weight, True) / (2 if halve else 1)


def top_k_accuracy_score(
    y_true: Any,
    y_score: Any,
    *,
    k: int = 2,
    normalize: bool = True,
    sample_weight: Any = None,
    labels: Any = None,
) -> float:
    """Return the share of rows whose class is among the `k` with the highest scores.

    Examples
    --------
    >>> scores = [[0.5, 0.3, 0.2], [0.5, 0.3, 0.2], [0.5, 0.3, 0.2]]
    >>> cvk.metrics.top_k_accuracy_score([0, 1, 2], scores, normalize=False)
    2.0
    """
    k = require_count(k, "k", 1)
    truth = read_labels(y_true, "y_true")
    scores = read_scores(y_score, "y_score", len(truth))
    require_finite(y_score, "y_score")
    if not is_sorted(labels):
        raise ValueError("labels must be distinct and sorted, as the columns of y_score are.")
    if np.ndim(y_true) == 2 and np.shape(y_true)[1] > 1:
        raise ValueError("Top-k accuracy needs one label per row, not a multilabel matrix.")
    if scores.ndim == 1:  # the other class gets the score at which the two are level
        level = 0.5 if scores.min() >= 0 and scores.max() <= 1 else 0
        scores = np.column_stack([scores <= level, scores > level])
    codes = column_codes(truth, y_true, labels, scores.shape[1], "y_score")
    if k >= scores.shape[1]:
        warn_undefined(f"k={k} covers all {scores.shape[1]} classes, so every row counts as right.")
    return _reduce(row_in_top(k), codes, scores, sample_weight, normalize)
