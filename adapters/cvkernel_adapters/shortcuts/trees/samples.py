"""A ranked table, and the rows of it that one fit trains on."""

import threading
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_array
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import validate_data

from cvkernel.data import containers
from cvkernel.data.rows import take_rows
from cvkernel.kernels.jit import Array
from cvkernel.kernels.trees.ranks import GAP, Ranks, rank_dense, rank_sparse

_LARGEST, _SMALLEST = 1e50, 1e-50
"""Bounds on targets and weights, within which no product of sums overflows or vanishes."""


@dataclass(frozen=True, eq=False)
class Table:
    """`X` as it was given, its ranks, and the `attributes` in which a model notes its columns."""

    X: Any
    ranks: Ranks
    attributes: dict[str, Any]
    has_missing: bool
    has_close_values: bool


def read_table(X: Any) -> Table | None:
    """Rank `X`, or return None if scikit-learn would refuse it or might read it otherwise."""
    probe, is_sparse = BaseEstimator(), containers.is_sparse(X)
    is_plain = type(X) in (np.ndarray, np.memmap) and X.ndim == 2 and X.dtype.kind in "fiub"
    matrix = X if is_plain else as_floats(X, "csc")
    if matrix is None or not 0 < matrix.size + matrix.shape[1] * is_sparse < 2**31:
        return None
    if is_sparse and not matrix.has_canonical_format:
        return None
    try:
        validate_data(probe, X, skip_check_array=True)
    except TypeError:  # column names of mixed types
        return None
    ranks = rank_sparse(matrix) if is_sparse else rank_dense(matrix)
    values = ranks.values
    if np.isinf(values).any():
        return None
    is_close = values[1:] <= values[:-1] + GAP
    is_close[ranks.firsts[1:-1] - 1] = False
    return Table(X, ranks, vars(probe), bool(np.isnan(values).any()), bool(is_close.any()))


def as_floats(X: Any, layout: str = "csr") -> Any:
    """Return rows as scikit-learn's trees read them, or None if they would refuse them."""
    if type(X) is np.ndarray and X.ndim == 2 and X.dtype.kind in "fiub":
        with np.errstate(over="ignore"):
            X = X.astype(np.float32, order="C", copy=False)
        return None if np.isinf(X).any() else X
    finite = containers.is_sparse(X) or "allow-nan"
    try:
        return check_array(
            X, layout, accept_large_sparse=False, dtype=np.float32, ensure_all_finite=finite
        )
    except (TypeError, ValueError):
        return None


@dataclass(frozen=True, eq=False)
class Sample:
    """The `rows` of a table that a fit trains on, with their targets `y` and any weights."""

    table: Table
    rows: Array
    y: Array
    weights: Array | None = None
    cancelled: threading.Event = field(default_factory=threading.Event)

    @property
    def is_usable(self) -> bool:
        """Whether the kernel can take these targets and weights."""
        y, weights = self.y, self.weights
        if y.ndim != 1 or len(y) < 2 or (y.dtype.kind == "f" and not is_in_range(y)):
            return False
        return weights is None or are_usable_weights(weights)

    @cached_property
    def repeats(self) -> bool:
        """Whether a row is there more than once, as in a bootstrap's folds."""
        return bool(np.bincount(self.rows).max() > 1)

    @cached_property
    def labels(self) -> tuple[Array, Array]:
        """The classes, and each row's position among them as a float."""
        classes, codes = np.unique(self.y, return_inverse=True)
        return classes, codes.astype(float)

    @cached_property
    def has_labels(self) -> bool:
        """Whether scikit-learn takes the targets for classes."""
        return self.y.dtype.kind in "iub" or type_of_target(self.labels[0]) in (
            "binary",
            "multiclass",
        )

    @cached_property
    def floats(self) -> Any:
        """The rows as scikit-learn's trees read them."""
        X = as_floats(take_rows(self.table.X, self.rows))
        return X if containers.is_sparse(X) else np.ascontiguousarray(X)


def is_in_range(values: Array) -> bool:
    """Tell whether targets are of a size that the kernel can square and sum."""
    return float(np.abs(values).max()) < _LARGEST


def are_usable_weights(weights: Array) -> bool:
    """Tell whether some weights are positive, and none is negative or extreme."""
    used = weights[weights != 0]
    return bool(len(used) and used.min() > _SMALLEST and used.max() < _LARGEST)
