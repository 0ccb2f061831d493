"""Read the features, and each fold's rows, for fits in step."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cvkernel.contract.job import ALL_ROWS
from cvkernel.data import containers
from cvkernel.data.rows import Rows
from cvkernel.kernels.jit import Array
from cvkernel.kernels.linear.matrix import Matrix
from cvkernel.kernels.threads import map_chunks
from cvkernel_adapters.boosters.tables import as_frame
from cvkernel_adapters.shortcuts.matching.dense import precision
from cvkernel_adapters.shortcuts.matching.shared_rows import SharedRows

_COPIED_CELLS = 1 << 16


def is_readable(X: Any) -> bool:
    """Tell whether `X` is a matrix of numbers that is in memory, or can be read where it lies."""
    if (dtype := precision(X)) is None or 0 in X.shape:
        return False
    if containers.is_table(X):
        kinds = set(map(type, containers.column_names(X)))
        return kinds == {int} or (
            kinds == {str} and len(set(containers.column_names(X))) == X.shape[1]
        )
    base = X
    while isinstance(base, np.ndarray) and not isinstance(base, np.memmap):
        base = base.base
    return not isinstance(base, np.memmap) or (X.flags.c_contiguous and X.dtype == dtype)


def as_matrix(X: Any) -> Matrix:
    """Return a readable `X` by rows and as floats, with no copy if it is so already."""
    dtype = precision(X)
    if containers.is_sparse(X):
        return Matrix(X.tocsr().astype(dtype, copy=False))
    values = as_frame(X).to_numpy(dtype) if containers.is_table(X) else np.asarray(X)
    if values.flags.c_contiguous and values.dtype == dtype:
        return Matrix(values)
    by_rows = np.empty(values.shape, dtype)
    size = max(_COPIED_CELLS // values.shape[1], 8)  # a transposition is quick only within cache
    map_chunks(lambda rows: np.copyto(by_rows[rows], values[rows]), len(values), size)
    return Matrix(by_rows)


def feature_names(X: Any) -> Array | None:
    """Return the names that an estimator fitted on a readable `X` would note."""
    names = containers.column_names(X) if containers.is_table(X) else (0,)
    return np.array(names, object) if isinstance(names[0], str) else None


@dataclass(frozen=True, eq=False)
class FoldRows:
    """A fold's rows: how often it trains on each, and those of the same matrix that it scores.

    `sizes` and `masses` hold the number and the weight of its training rows, by class if there are
    classes. `mean` is the weighted mean of a regression's targets, and `lowest` their least.
    """

    number: int
    counts: Array
    valid: Rows | None
    sizes: Array
    masses: Array
    mean: float = 0.0
    lowest: float = 0.0


def fold_rows(data: SharedRows, y: Array, number: int) -> FoldRows | None:
    """Sum up a fold, or return None if it lacks a class or has weights that a fit might refuse."""
    job, n_rows = data.folds.job, len(y)
    train: Rows
    if data.is_prepared or (number == ALL_ROWS and job.window is None):
        counts, valid, train = np.ones(n_rows, np.uint8), None, slice(None)
    else:
        train, valid = job.split(number)
        tally = np.bincount(train, minlength=n_rows)
        counts = tally.astype(np.uint8)
        if tally.max() > 255:
            return None
    weights = None if data.weights is None else data.weights[train]
    if weights is not None and not (weights.min() >= 0 and 0 < weights.sum() < np.inf):
        return None
    if data.target.classes is None:
        if weights is not None and not weights.all():
            return None  # a plain fit may overflow on a row of no weight, and gets NaN for it
        own = y[train]
        mass = len(own) if weights is None else weights.sum(dtype=np.float64)
        mean = float(np.average(own, weights=weights))
        return FoldRows(
            number, counts, valid, np.array([len(own)]), np.array([mass]), mean, own.min()
        )
    codes, n_classes = data.target.truth[train], len(data.target.classes)
    sizes = np.bincount(codes, minlength=n_classes)
    masses = sizes if weights is None else np.bincount(codes, weights, n_classes)
    return (
        FoldRows(number, counts, valid, sizes, masses) if n_classes > 1 and masses.all() else None
    )
