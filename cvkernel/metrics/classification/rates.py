"""The share of each of two classes that is called rightly."""

from typing import Any

from cvkernel.kernels.metrics.counts import ACTUAL, HITS
from cvkernel.metrics.bridge import warn_undefined
from cvkernel.metrics.classification.tally import count_classes, read_pair


def _rate(is_positive: bool, y_true: Any, y_pred: Any, pos_label: Any, sample_weight: Any) -> float:
    pair = read_pair(y_true, y_pred, sample_weight)
    classes, [margins] = count_classes(pair, margins=True)
    labels = classes.tolist()
    if pair.matrices is not None or len(labels) > 2:
        raise ValueError("This metric is for two classes. Use recall_score with average=None.")
    if len(labels) == 2 and pos_label not in labels:
        raise ValueError(f"pos_label={pos_label!r} is not one of the labels, {labels}.")
    for label, hits, rows in zip(labels, margins[HITS], margins[ACTUAL], strict=True):
        if (label == pos_label) == is_positive and rows:
            return float(hits / rows)
    warn_undefined(f"No row is {'positive' if is_positive else 'negative'}, so the score is NaN.")
    return float("nan")


def sensitivity(
    y_true: Any, y_pred: Any, *, pos_label: Any = 1, sample_weight: Any = None
) -> float:
    """Return the share of the positive rows that are called positive, which is their recall.

    Examples
    --------
    >>> cvk.metrics.sensitivity([0, 1, 1, 0], [0, 1, 0, 0])
    0.5
    """
    return _rate(True, y_true, y_pred, pos_label, sample_weight)


def specificity(
    y_true: Any, y_pred: Any, *, pos_label: Any = 1, sample_weight: Any = None
) -> float:
    """Return the share of the negative rows that are called negative.

    Examples
    --------
    >>> cvk.metrics.specificity([0, 1, 1, 0], [0, 1, 0, 0])
    1.0
    """
    return _rate(False, y_true, y_pred, pos_label, sample_weight)
