"""The targets and predictions of a custom task, held as arrays whose values are left alone."""

from typing import Any

import numpy as np
import pandas as pd

from cvkernel.data import containers
from cvkernel.data.copies import copy_cells
from cvkernel.data.kinds import column_at
from cvkernel.kernels.jit import Array


def as_entries(values: Any) -> Array:
    """Return a copy with an entry per row, of any shape. Rows of unequal lengths become objects."""
    if containers.is_sparse(values):
        return np.asarray(values.toarray())
    if containers.is_tensor(values):
        return np.array(containers.from_tensor(values))
    try:
        array = np.array(values)
    except ValueError:
        array = np.fromiter(values, object, len(values))
    return copy_cells(array) if array.dtype == object else array


def as_records(table: Any) -> Array:
    """Return a table as a structured array, in which each column keeps its type."""
    columns = [as_entries(column_at(table, position)) for position in range(table.shape[1])]
    return np.asarray(np.rec.fromarrays(columns))


def as_table(records: Array, names: tuple[Any, ...]) -> pd.DataFrame:
    """Undo `as_records`."""
    return pd.DataFrame(records).set_axis(list(names), axis=1)


def read_predictions(raw: Any, n_rows: int) -> Array:
    """Return what a model predicted. The parts of a tuple go side by side, along a last axis."""
    parts = [as_entries(part) for part in (raw if isinstance(raw, tuple) else [raw])]
    if any(part.shape != parts[0].shape or part.shape[:1] != (n_rows,) for part in parts):
        raise ValueError(
            f"the predictions have the shape {' and '.join(str(part.shape) for part in parts)}, "
            f"but must be an array with {n_rows:,} rows, or a tuple of such arrays of one shape."
        )
    return np.stack(parts, axis=-1) if isinstance(raw, tuple) else parts[0]


def require_averageable(predictions: Array, advice: str) -> None:
    """Refuse to average what may be labels, whose mean would mean nothing."""
    if predictions.dtype.kind != "f":
        raise ValueError(
            f"The predictions are of type {predictions.dtype}, and a custom task averages only "
            f"floats. {advice}"
        )


def are_same(left: Array, right: Array) -> bool:
    """Compare two arrays of any kind. Missing values are equal."""
    if (left.shape, left.dtype.names) != (right.shape, right.dtype.names):
        return False
    if left.dtype.names:
        return all(are_same(left[name], right[name]) for name in left.dtype.names)
    if left.dtype.hasobject or right.dtype.hasobject:
        return pd.Series(left.ravel(), dtype=object).equals(pd.Series(right.ravel(), dtype=object))
    return bool(((left == right) | ((left != left) & (right != right))).all())
