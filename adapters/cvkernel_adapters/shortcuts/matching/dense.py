"""Read an array or a table of numbers as scikit-learn would, and share out the work on it."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any, TypeVar

import numpy as np
from scipy.special import expit, softmax

from cvkernel.data import containers
from cvkernel.data.rows import Rows, take_rows
from cvkernel.kernels.jit import Array
from cvkernel.kernels.threads import map_threads
from cvkernel.limits import at_most
from cvkernel_adapters.boosters.tables import as_frame

_Item = TypeVar("_Item")
_Value = TypeVar("_Value")


def float_type(X: Any) -> np.dtype[Any] | None:
    """Return the type that scikit-learn computes in, or None if `X` is no plain dense matrix."""
    if containers.is_table(X):
        dtypes = set(as_frame(X if containers.is_pandas(X) else X[:1]).dtypes)
    elif type(X) in (np.ndarray, np.memmap) and X.ndim == 2 and X.shape[1]:
        dtypes = {X.dtype}
    else:
        return None
    if not dtypes or not all(map(containers.is_plain_number, dtypes)):
        return None
    common = np.result_type(*dtypes)
    if common.kind != "f":
        return np.dtype(np.float64)
    return common if common in (np.float32, np.float64) else None


def precision(X: Any) -> np.dtype[Any] | None:
    """Do the same for a matrix that may be sparse."""
    is_sparse = containers.is_sparse(X) and X.ndim == 2
    return float_type(np.empty((0, 1), X.dtype) if is_sparse else X)


def read_rows(X: Any, rows: Rows | None = None) -> Array:
    """Return some or all rows as contiguous float64, with no copy where they are that already."""
    part = X if rows is None else take_rows(X, rows)
    return np.ascontiguousarray(
        as_frame(part).to_numpy(np.float64) if containers.is_table(X) else part, np.float64
    )


def probabilities(decision: Array) -> Array:
    """Turn a linear classifier's decision values into a probability for each class."""
    if decision.ndim == 2:
        return np.asarray(softmax(np.ascontiguousarray(decision), axis=1))
    proba = np.empty((len(decision), 2), decision.dtype)
    np.subtract(1, expit(decision, out=proba[:, 1]), out=proba[:, 0])
    return proba


def on_threads(work: Callable[[_Item], _Value], items: Sequence[_Item]) -> list[_Value]:
    """Share out work that calls BLAS."""
    with at_most(1, "blas") if len(items) > 1 else nullcontext():
        return map_threads(work, items)
