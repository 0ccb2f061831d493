"""Read an array or a table of numbers as scikit-learn would, and share out the work on it."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any, TypeVar

import numpy as np

from cvkernel.data import containers
from cvkernel.data.rows import Rows, take_rows
from cvkernel.kernels.jit import Array
from cvkernel.kernels.limits import at_most
from cvkernel.kernels.threads import map_threads
from cvkernel_adapters.tables import as_frame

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


def read_rows(X: Any, rows: Rows | None = None) -> Array:
    """Return some or all rows as contiguous float64, with no copy where they are that already."""
    part = X if rows is None else take_rows(X, rows)
    return np.ascontiguousarray(
        as_frame(part).to_numpy(np.float64) if containers.is_table(X) else part, np.float64
    )


def on_threads(work: Callable[[_Item], _Value], items: Sequence[_Item]) -> list[_Value]:
    """Share out work that calls BLAS."""
    with at_most(1, "blas") if len(items) > 1 else nullcontext():
        return map_threads(work, items)
