"""Read what the folds should spread evenly: classes, a continuous target or a multilabel matrix."""

from typing import Any

import numpy as np

from cvkernel.data.columns import as_indicator, require_finite
from cvkernel.data.labels import Labels, encode_labels, read_labels
from cvkernel.kernels.jit import Array
from cvkernel.kernels.labels import integer_range


def read_strata(values: Any, name: str, n_splits: int) -> Labels | Array:
    """Return classes as `Labels`, a continuous target as a column, and labels as a 0/1 matrix.

    Whole numbers are amounts, such as prices, if there are over 20 distinct ones and most of them
    have fewer rows than there are folds.
    """
    column = read_labels(values, name)
    if isinstance(column, Labels):
        return column
    if column.ndim == 2:
        return as_indicator(values, name)
    if column.dtype.kind == "f" and integer_range(column) is None:
        require_finite(values, name)
        return column
    labels = encode_labels(column, name)
    is_amount = len(labels.classes) > 20 and np.median(labels.counts) < n_splits
    return column if is_amount else labels


def quantile_classes(values: Array, n_splits: int, most: int) -> Labels:
    """Cut a column into at most `most` runs of neighbouring values. Ties stay together."""
    run = n_splits * -(-len(values) // (most * n_splits))
    edges = np.unique(np.sort(values)[run::run])
    return encode_labels(np.searchsorted(edges, values, side="right"), "quantiles")
