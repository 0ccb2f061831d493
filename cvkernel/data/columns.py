"""Read targets, predictions and weights as NumPy arrays, and say where they are wrong."""

import math
from typing import Any, NoReturn

import numpy as np

from cvkernel.data import containers
from cvkernel.kernels.jit import Array
from cvkernel.kernels.metrics.losses import survey

MAX_ROWS = 2**31 - 1
"""Row numbers and codes are 32-bit inside the kernels."""


def as_array(values: Any, name: str) -> Array:
    """Return `values` as an array with one or two dimensions. A single column becomes 1-D."""
    if type(values) is np.ndarray:
        array = values
    elif containers.is_sparse(values):
        array = values.toarray()
    elif containers.is_tensor(values):
        array = containers.from_tensor(values)
    elif isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        refuse_rows(values, np.ma.getmaskarray(values), name, "masked")
    elif containers.is_table(values) and values.shape[1] == 1 and containers.is_pandas(values):
        array = np.asarray(containers.without_dictionaries(values.iloc[:, 0]))
    else:
        try:
            array = np.asarray(containers.without_dictionaries(values))
        except ValueError as error:
            raise ValueError(f"{name} has rows of different lengths.") from error
        if array.dtype.kind == "U" and isinstance(values, list | tuple):
            array = np.asarray(values, object)  # NumPy would turn 1 and NaN into text
    if array.ndim == 1:
        return array
    if array.ndim != 2 or array.shape[1] == 0:
        found = f"has the shape {array.shape}" if array.ndim else f"is {values!r:.40}"
        raise ValueError(f"{name} must be a column or a matrix with an entry per row, but {found}.")
    return array[:, 0] if array.shape[1] == 1 else array


def refuse_rows(values: Any, bad: Array, name: str, fault: str, advice: str = "") -> NoReturn:
    """Raise an error that counts the `bad` rows of `values` and points at the first."""
    rows = np.flatnonzero(bad.reshape(len(bad), -1).any(axis=1))
    count = f"1 {fault} value, at" if len(rows) == 1 else f"{len(rows):,} {fault} values, first at"
    advice = advice or "Drop those rows, or fill them."
    raise ValueError(f"{name} has {count} {_row_name(values, rows[0])}. {advice}")


def refuse_cells(values: Any, bad: Array, name: str, fault: str, advice: str) -> NoReturn:
    """As `refuse_rows`, where the message should show the first of the `bad` cells."""
    count = np.count_nonzero(bad)
    found = f"1 {fault} value:" if count == 1 else f"{count:,} {fault} values, first"
    raise ValueError(f"{name} has {found} {first_cell(values, bad)}. {advice}")


def first_cell(values: Any, bad: Array) -> str:
    """Show the first of the `bad` cells, and say where it is."""
    cell = as_array(values, "")[bad][:1].astype(object)[0]
    return f"{cell!r:.60} at {_row_name(values, np.nonzero(bad)[0][0])}"


def _row_name(values: Any, row: int) -> str:
    index = containers.row_index(values)
    return f"row {row}" + ("" if index is None else f" (index {index[[row]].tolist()[0]!r})")


def beyond_float32(array: Array) -> Array:
    """Mark the numbers that are infinite, or would be in single precision."""
    return np.asarray(np.abs(array) > np.finfo(np.float32).max)


def non_numbers(array: Array) -> Array:
    """Mark the cells that are not missing, and that spell no number."""

    def fails(cell: Any) -> bool:
        try:
            float(cell)
        except (TypeError, ValueError):
            return True
        return False

    return np.asarray(np.vectorize(fails, "?")(array.astype(object)) & ~missing_mask(array))


def missing_mask(array: Array) -> Array:
    """Mark None, NaN, NaT and NA."""
    import pandas as pd

    return np.asarray(pd.isna(array))


def require_finite(values: Any, name: str) -> None:
    """Refuse missing and infinite numbers."""
    array = as_numbers(values, name)
    if array.dtype.kind == "f" and not np.isfinite(array).all():
        if np.isnan(array).any():
            refuse_rows(values, np.isnan(array), name, "missing")
        refuse_rows(values, np.isinf(array), name, "infinite")


def as_numbers(values: Any, name: str) -> Array:
    """Return `values` as a numeric array. NaN and infinity are left for the caller's own pass."""
    array = as_array(values, name)
    if array.dtype.kind in "biuf":
        return array
    if array.dtype.kind == "O":
        if (missing := missing_mask(array)).any():
            refuse_rows(values, missing, name, "missing")
        wrong = np.vectorize(lambda v: isinstance(v, str | bytes) or not hasattr(v, "__float__"))
        if not array.size or not (bad := wrong(array)).any():
            return array.astype(np.float64)
    elif not array.size or array.dtype.kind not in "SUT":
        raise ValueError(f"{name} must hold real numbers, not {array.dtype}. Convert it first.")
    else:
        bad = np.ones(array.shape, bool)
    # One such cell makes a whole column load as text, and the others are not at fault.
    bad = worst if (worst := non_numbers(array)).any() else bad
    raise ValueError(
        f"{name} must hold real numbers, but has {first_cell(values, bad)}. Convert it first."
    )


def require_rows(n_rows: int, name: str) -> None:
    """Refuse an empty input, and one past the limit."""
    if n_rows == 0:
        raise ValueError(f"{name} has no rows.")
    if n_rows > MAX_ROWS:
        raise ValueError(f"{name} has {n_rows:,} rows, and the limit is {MAX_ROWS:,}. Sample it.")


def require_columns(X: Any) -> None:
    """Refuse a table or a matrix with no columns."""
    if tuple(getattr(X, "shape", ()))[1:] == (0,):
        raise ValueError("X has no columns. If it comes from a file, check the file's separator.")


def require_length(length: int, name: str, n_rows: int, reference: str) -> None:
    """Refuse two inputs whose lengths differ."""
    if length != n_rows:
        raise ValueError(
            f"{reference} has {n_rows:,} rows but {name} has {length:,}: their lengths must match."
        )


def as_weights(
    values: Any, n_rows: int, reference: str, name: str = "sample_weight"
) -> Array | None:
    """Return weights as float64, refusing missing, infinite and negative weights."""
    if values is None:
        return None
    array = as_numbers(values, name)
    if array.ndim != 1:
        raise ValueError(f"{name} must have one weight per row, but has the shape {array.shape}.")
    require_length(len(array), name, n_rows, reference)
    total, negative = survey(array)
    if not math.isfinite(total):
        require_finite(values, name)
        raise ValueError(f"The sum of {name} overflows. Scale the weights down.")
    if negative:
        refuse_rows(values, array < 0, name, "negative", "Weights must be zero or more.")
    if total == 0:
        raise ValueError(f"{name} is zero for every row. Give some rows a positive weight.")
    return array.astype(np.float64, copy=False)


def as_indicator(values: Any, name: str) -> Array:
    """Return a multilabel matrix as bytes, refusing any value but 0 and 1."""
    array = as_array(values, name)
    if array.dtype.kind in "OSU" and np.isin(text := array.astype(str), ("0", "1")).all():
        array = text == "1"  # as the nominal columns of an ARFF file load
    elif array.dtype.kind not in "biuf":
        array = as_numbers(values, name)
    if array.dtype.kind == "b":
        return np.ascontiguousarray(array).view(np.uint8)
    ones = array == 1
    if np.count_nonzero(ones) != np.count_nonzero(array):
        require_finite(values, name)
        advice = "A matrix of labels holds only 0 and 1, with a column per label."
        refuse_rows(values, ~ones & (array != 0), name, "other", advice)
    return np.ascontiguousarray(ones).view(np.uint8)
