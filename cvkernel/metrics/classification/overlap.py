"""Precision, recall, F-scores and Jaccard: each class's hits over a blend of its margins."""

import math
import numbers
import warnings
from typing import Any

import numpy as np

from cvkernel.data.options import require_choice
from cvkernel.kernels.jit import Array
from cvkernel.kernels.metrics import counts
from cvkernel.metrics.bridge import warn_undefined
from cvkernel.metrics.classification.tally import count_classes, read_pair, select

Terms = tuple[float, float, float]
PRECISION: Terms = (0.0, 0.0, 1.0)
RECALL: Terms = (0.0, 1.0, 0.0)
F1: Terms = (0.0, 1.0, 1.0)
JACCARD: Terms = (-1.0, 1.0, 1.0)
_AVERAGES = ("binary", "micro", "macro", "weighted", "samples", None)


def class_average(
    margins: Array, terms: Terms, average: str, fill: float, seen: Array | None = None
) -> tuple[Array, int]:
    """Return each segment's micro, macro or weighted average, and how many ratios were 0/0.

    Classes that are not `seen`, and NaN ratios, are left out.
    """
    if average == "micro":
        ratios, undefined = counts.overlap(margins.sum(axis=2, keepdims=True), terms, fill)
        return ratios[:, 0], undefined
    ratios, undefined = counts.overlap(margins, terms, fill)
    if seen is not None:
        ratios[~seen] = np.nan
    weights = margins[:, counts.ACTUAL] if average == "weighted" else None
    return nan_average(ratios, weights), undefined


def nan_average(values: Array, weights: Array | None) -> Array:
    """Average each row without its NaNs, and without weights where those left are all zero."""
    known = ~np.isnan(values)
    mass = known if weights is None else known * weights
    mass = np.where(mass.any(axis=1, keepdims=True), mass, known)
    with np.errstate(invalid="ignore"):
        means: Array = (np.where(known, values, 0) * mass).sum(axis=1) / mass.sum(axis=1)
    return means


def _score(
    terms: Terms,
    y_true: Any,
    y_pred: Any,
    labels: Any,
    pos_label: Any,
    average: str | None,
    sample_weight: Any,
    zero_division: Any,
) -> Any:
    if average != "binary":
        require_choice(average, "average", _AVERAGES)
        if pos_label not in (1, None):
            warnings.warn(f"pos_label is ignored with average={average!r}.", stacklevel=3)
    fill = _fill(zero_division)
    pair = read_pair(y_true, y_pred, sample_weight)
    matrices = pair.matrices
    if matrices is not None and labels is not None:
        columns = np.asarray(labels)
        if not np.isin(columns, np.arange(matrices[0].shape[1])).all():
            raise ValueError(f"labels must be column numbers below {matrices[0].shape[1]}.")
        matrices = matrices[0][:, columns], matrices[1][:, columns]
        pair, labels = pair._replace(truth=matrices[0], guess=matrices[1]), None
    score: Any
    if average == "samples":
        if matrices is None:
            raise ValueError('average="samples" needs multilabel matrices.')
        ratios, undefined = counts.overlap(counts.row_margins(*matrices), terms, fill)
        score = float(nan_average(ratios.T, pair.weights)[0])
    else:
        classes, margins = count_classes(pair, margins=True)
        if average == "binary":
            margins = _positive_margins(classes, margins, pos_label, matrices is not None)
        elif labels is not None:
            margins = select(classes, labels, margins, axes=(2,))
        if average == "binary" or average is None:
            ratios, undefined = counts.overlap(margins, terms, fill)
            score = ratios[0] if average is None else ratios.item()
        else:
            means, undefined = class_average(margins, terms, average, fill)
            score = means.item()
    if undefined and zero_division == "warn":
        warn_undefined(
            "A class has no true or no predicted rows, so 0/0 was scored as 0. "
            "Set zero_division to choose the value."
        )
    return score


def _fill(zero_division: Any) -> float:
    if zero_division == "warn":
        return 0.0
    if zero_division in (0, 1) or (isinstance(zero_division, float) and math.isnan(zero_division)):
        return float(zero_division)
    raise ValueError(f'zero_division must be "warn", 0, 1 or NaN, but is {zero_division!r}.')


def _positive_margins(classes: Array, margins: Array, pos_label: Any, multilabel: bool) -> Array:
    names = classes.tolist()
    if multilabel or len(names) > 2:
        raise ValueError(
            f"The target is {'multilabel' if multilabel else 'multiclass'}, but average is "
            '"binary". Choose "macro", "micro", "weighted" or None.'
        )
    if pos_label in names:
        position = names.index(pos_label)
        return margins[:, :, position : position + 1]
    if len(names) == 2:
        raise ValueError(f"pos_label={pos_label!r} is not one of the labels, {names}.")
    return np.zeros_like(margins)


def precision_score(
    y_true: Any,
    y_pred: Any,
    *,
    labels: Any = None,
    pos_label: Any = 1,
    average: str | None = "binary",
    sample_weight: Any = None,
    zero_division: Any = "warn",
) -> Any:
    """Return the share of a class's predicted rows that are right. Arguments as for `f1_score`.

    Examples
    --------
    >>> cvk.metrics.precision_score([0, 1, 1, 0], [1, 1, 0, 0])
    0.5
    """
    return _score(
        PRECISION, y_true, y_pred, labels, pos_label, average, sample_weight, zero_division
    )


def recall_score(
    y_true: Any,
    y_pred: Any,
    *,
    labels: Any = None,
    pos_label: Any = 1,
    average: str | None = "binary",
    sample_weight: Any = None,
    zero_division: Any = "warn",
) -> Any:
    """Return the share of a class's rows that were found. Arguments as for `f1_score`.

    Examples
    --------
    >>> cvk.metrics.recall_score([0, 1, 1, 0], [1, 1, 1, 0])
    1.0
    """
    return _score(RECALL, y_true, y_pred, labels, pos_label, average, sample_weight, zero_division)


def f1_score(
    y_true: Any,
    y_pred: Any,
    *,
    labels: Any = None,
    pos_label: Any = 1,
    average: str | None = "binary",
    sample_weight: Any = None,
    zero_division: Any = "warn",
) -> Any:
    """Return the harmonic mean of precision and recall.

    Parameters
    ----------
    y_true, y_pred
        A label per row, or 0/1 matrices with a column per label.
    labels
        The classes to score, in order, unless `average` is "binary".
    pos_label
        The class to score when `average` is "binary".
    average
        "binary", "micro" (pool the counts), "macro" (mean over classes), "weighted" (by each
        class's rows), "samples" (mean over multilabel rows), or None for a score per class.
    zero_division
        The score for 0/0: 0, 1, NaN (left out of averages), or "warn" for 0 with a warning.

    Examples
    --------
    >>> cvk.metrics.f1_score([0, 1, 1, 0], [1, 1, 1, 0])
    0.8
    """
    return _score(F1, y_true, y_pred, labels, pos_label, average, sample_weight, zero_division)


def fbeta_score(
    y_true: Any,
    y_pred: Any,
    *,
    beta: float,
    labels: Any = None,
    pos_label: Any = 1,
    average: str | None = "binary",
    sample_weight: Any = None,
    zero_division: Any = "warn",
) -> Any:
    """Return the F-score in which recall counts `beta` times as much as precision.

    Examples
    --------
    >>> cvk.metrics.fbeta_score([0, 1, 1, 0], [1, 1, 0, 0], beta=2)
    0.5
    """
    if not isinstance(beta, numbers.Real) or not float(beta) >= 0:
        raise ValueError(f"beta must be zero or more, but is {beta!r}.")
    terms = RECALL if math.isinf(beta) else (0.0, float(beta) ** 2, 1.0)
    return _score(terms, y_true, y_pred, labels, pos_label, average, sample_weight, zero_division)


def jaccard_score(
    y_true: Any,
    y_pred: Any,
    *,
    labels: Any = None,
    pos_label: Any = 1,
    average: str | None = "binary",
    sample_weight: Any = None,
    zero_division: Any = "warn",
) -> Any:
    """Return a class's hits over the rows that have it or predict it. Arguments as for `f1_score`.

    Examples
    --------
    >>> cvk.metrics.jaccard_score([0, 1, 0, 0], [1, 1, 0, 0])
    0.5
    """
    return _score(JACCARD, y_true, y_pred, labels, pos_label, average, sample_weight, zero_division)
