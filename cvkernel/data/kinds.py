"""Tell what the columns of a table hold."""

import datetime
from typing import Any, Literal

import narwhals as nw
import numpy as np
import pandas as pd

from cvkernel.data import containers

Kind = Literal["numbers", "text", "dates", "empty"]


def column_at(table: Any, position: int) -> "pd.Series[Any]":
    """Return one column of any table as a pandas Series."""
    if containers.is_pandas(table):
        column: pd.Series[Any] = table.iloc[:, position]
        return column
    own = table.to_series(position) if containers.is_polars(table) else table[position]
    values = np.asarray(containers.without_dictionaries(own))
    return pd.Series(values if values.ndim == 1 else list(values), copy=False)


def as_pandas(table: Any) -> pd.DataFrame:
    """Return any table as a new pandas DataFrame, which may share its columns."""
    if isinstance(table, pd.DataFrame):
        return table.copy(deep=False)
    frame = pd.DataFrame({i: column_at(table, i) for i in range(table.shape[1])}, copy=False)
    frame.columns = pd.Index(containers.column_names(table))
    return frame


def column_kinds(table: Any) -> tuple[Kind, ...]:
    """Tell what each column of a table holds."""
    if containers.is_pandas(table):
        # Looking at a column costs more than at one row, which settles most of them.
        first = table.iloc[0].tolist() if len(table) else [None] * table.shape[1]
        return tuple(
            _plain_kind(dtype, value) or pandas_kind(table.iloc[:, position])
            for position, (dtype, value) in enumerate(zip(table.dtypes, first, strict=True))
        )

    def kind(column: Any) -> Kind:
        if column.null_count() == len(column):
            return "empty"
        if column.dtype.is_numeric() or column.dtype == nw.Boolean:
            return "numbers"
        return "dates" if column.dtype.is_temporal() else "text"

    return tuple(map(kind, nw.from_native(table, eager_only=True).iter_columns()))


def _plain_kind(dtype: Any, first: Any) -> Kind | None:
    if isinstance(first, str) and isinstance(dtype, pd.StringDtype):
        return "text"
    is_number = isinstance(first, int | float | np.number | np.bool_) and first == first
    return "numbers" if is_number and containers.is_plain_number(dtype) else None


def pandas_kind(column: Any) -> Kind:
    """Tell what a pandas column holds, whatever its dtype calls it."""
    if not len(column) or (pd.isna(column.array[0]) is True and column.isna().all()):
        return "empty"
    values = column.cat.categories if isinstance(column.dtype, pd.CategoricalDtype) else column
    if values.dtype.kind in "biuf":
        return "numbers"
    found = pd.api.types.infer_dtype(values)
    if found in ("integer", "floating", "mixed-integer-float", "boolean", "decimal"):
        return "numbers"
    return "dates" if found.startswith(("date", "time", "period")) else "text"


def clock_of(table: Any, position: int) -> str:
    """Tell what a column of the kind "dates" counts from. No two of these can be compared."""
    if containers.is_pandas(table):
        column = table.iloc[:, position]
        value = column.iloc[column.notna().argmax()]
    else:
        value = nw.from_native(table, eager_only=True)[:, position].drop_nulls().item(0)
    if isinstance(value, datetime.timedelta | np.timedelta64):
        return "durations"
    if isinstance(value, datetime.time):
        return "times of day"
    return f"dates {'with' if getattr(value, 'tzinfo', None) else 'without'} a time zone"
