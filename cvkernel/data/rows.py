"""Count and take rows by position, keeping the kind of container."""

import copy
import math
import sys
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from cvkernel.data import containers
from cvkernel.data.columns import require_length
from cvkernel.data.copies import copy_cells, copy_pandas_cells, copy_value, copying_subset
from cvkernel.kernels.gather import gather
from cvkernel.kernels.jit import Array

Rows = Array | slice
"""Row numbers, or a slice with a start and a stop for contiguous rows."""


def parts_of(data: Any) -> dict[Any, Any] | None:
    """Return the named or numbered inputs of a multi-input `data`, or None if it is one input."""
    if isinstance(data, Mapping):
        return dict(data)
    if isinstance(data, tuple) and data and all(map(_is_column_store, data)):
        return dict(enumerate(data))
    return None


def with_parts(data: Any, parts: dict[Any, Any]) -> Any:
    """Return `parts` in the form that `data` has: a dict or a tuple."""
    return parts if isinstance(data, Mapping) else tuple(parts.values())


def map_parts(function: Callable[[Any], Any], data: Any) -> Any:
    """Apply `function` to `data`, or to each of its named or numbered inputs."""
    if (parts := parts_of(data)) is None:
        return function(data)
    return with_parts(data, {key: map_parts(function, part) for key, part in parts.items()})


def _is_column_store(part: object) -> bool:
    return isinstance(part, list | Mapping) or len(getattr(part, "shape", ())) > 0


def count_rows(data: Any, name: str = "X") -> int:
    """Return the number of rows, refusing what has none to count."""
    if type(data) is np.ndarray and data.ndim:
        return len(data)
    if (parts := parts_of(data)) is not None:
        lengths = {f"{name}[{key!r}]": count_rows(part, name) for key, part in parts.items()}
        first, n_rows = next(iter(lengths.items()), (name, 0))
        for part, length in lengths.items():
            require_length(length, part, n_rows, first)
        return n_rows
    if shape := getattr(data, "shape", None):
        if isinstance(shape[0], int | np.integer):
            return int(shape[0])
    elif shape is None and hasattr(data, "__len__") and not isinstance(data, str | bytes | set):
        return len(data)
    raise TypeError(
        f"{name} must be an array, a table or a list with an entry per row, not "
        f"{type(data).__name__}. Load or collect it first."
    )


def as_indices(rows: Rows) -> Array:
    """Return rows as an array of row numbers."""
    return np.arange(rows.start, rows.stop) if isinstance(rows, slice) else rows


def take_rows(data: Any, rows: Rows) -> Any:
    """Return some rows of `data`, through which `data` itself can't be changed.

    A slice of an array, or of a Polars or Arrow table, is a read-only view where that is safe.
    Everything else is copied, with the lists and arrays that its cells hold.
    """
    if data is None:
        return None
    if isinstance(data, np.ndarray):
        return _array_rows(data, rows)
    if parts_of(data) is not None:
        return map_parts(lambda part: take_rows(part, rows), data)
    if containers.is_pandas(data):
        return copy_pandas_cells(_pandas_rows(data, rows))
    is_columnar = containers.is_polars(data) or containers.is_arrow(data)
    if is_columnar and isinstance(rows, slice) and _read_only_holds():
        return data[rows]
    indices = as_indices(rows)
    if containers.is_pandas_column(data):
        return copy.deepcopy(data.take(indices))
    if containers.is_arrow(data):
        return data.take(indices)
    if containers.is_sparse(data):
        return sliceable(data)[indices]
    if containers.is_dataset(data):
        return copying_subset(data, indices.tolist())
    if hasattr(data, "shape"):
        return data[indices.copy()]  # torch warns about read-only indices
    return copy_value([data[row] for row in indices.tolist()])


def copy_rows(data: Any) -> Any:
    """Return all rows of `data` as a copy that may be changed."""
    return take_rows(data, np.arange(count_rows(data)))


def _read_only_holds() -> bool:
    """Tell whether a read-only view is safe. torch wraps one in a tensor, and writes to it."""
    return "torch" not in sys.modules


def _array_rows(array: Array, rows: Rows) -> Array:
    is_plain = type(array) in (np.ndarray, np.memmap)  # a mask, for one, would stay writable
    if not isinstance(rows, slice):
        part = gather(array, rows) if is_plain else array[rows]
    elif is_plain and not array.dtype.hasobject and _may_view(array, rows):
        # Unlike a cleared flag, this can't be undone, which scikit-learn tries behind a DataFrame.
        return as_strided(array[rows], writeable=False)
    else:
        part = np.array(array[rows], subok=not is_plain)
    return copy_cells(part) if part.dtype.hasobject else part


def _may_view(array: Array, rows: slice) -> bool:
    # A whole file may be too large to copy, and the system itself guards one opened for reading.
    is_guarded_file = getattr(array, "mode", None) == "r" and rows.stop - rows.start == len(array)
    return is_guarded_file or _read_only_holds()


def _pandas_rows(table: Any, rows: Rows) -> Any:
    """Copy-on-write is no guard: it ends at `to_numpy`, whose flag scikit-learn sets again."""
    if isinstance(rows, slice):
        return table.iloc[rows].copy()
    part = table.take(rows)
    return part.copy() if len(rows) == len(table) else part  # all rows in order aren't copied


def take_columns(X: Any, columns: Array | None) -> Any:
    """Cut a precomputed kernel down to the columns of the training rows."""
    if columns is None:
        return X
    return X.iloc[:, columns] if containers.is_pandas(X) else X[:, columns]


def sliceable(data: Any, formats: Collection[str] = ("csr", "csc")) -> Any:
    """Convert to CSR, once, any sparse input in other `formats`: most have no rows to take."""

    def convert(part: Any) -> Any:
        return part.tocsr() if containers.is_sparse(part) and part.format not in formats else part

    return map_parts(convert, data)


def count_bytes(data: Any) -> int:
    """Estimate the memory that a copy of all rows would take."""
    if (parts := parts_of(data)) is not None:
        return sum(map(count_bytes, parts.values()))
    if containers.is_sparse(data):
        return int(data.nnz * (data.dtype.itemsize + 4))
    if containers.is_polars(data):
        return int(data.estimated_size())
    if hasattr(data, "nbytes"):
        return int(data.nbytes)
    return 8 * math.prod(data.shape if hasattr(data, "shape") else [len(data)])


def is_reordered(index: Any, other: Any) -> bool:
    """Tell whether two pandas indexes have the same labels in different orders."""
    if index is None or other is None or len(index) != len(other) or index.equals(other):
        return False
    return bool(index.isin(other).all() and other.isin(index).all())


def require_same_order(index: Any, other: Any, name: str, reference: str = "X") -> None:
    """Refuse a pandas input that has the labels of `index` in another order."""
    if is_reordered(index, containers.row_index(other)):
        advice = (
            f"Align them with {name}.loc[{reference}.index]"
            if index.is_unique
            else f"The labels repeat, so take {name} from the same table as {reference}"
        )
        raise ValueError(
            f"{reference} and {name} have the same index labels in a different order, and rows are "
            f"matched by position. {advice}, or pass {name}.to_numpy() if the positions are right."
        )
