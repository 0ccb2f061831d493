"""Read `by=`: the labels that part a run's rows into slices or subjects."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cvkernel.data import containers
from cvkernel.data.columns import as_array, require_length
from cvkernel.data.labels import encode_labels
from cvkernel.data.rows import require_same_order
from cvkernel.kernels.jit import Array
from cvkernel.kernels.labels import first_rows
from cvkernel.record.run import Record

_MOST_KEYS = 16


@dataclass(frozen=True, eq=False)
class Keys:
    """The distinct labels in order, each row's position among them, and each label's first row."""

    labels: pd.Index
    codes: Array
    first: Array

    def name(self, row: int) -> str:
        """Quote a row's label."""
        return f"{self.labels[[self.codes[row]]].tolist()[0]!r:.60}"


def read_keys(record: Record, by: Any) -> Keys:
    """Read one key or several. Categories keep their order, and a missing label comes last."""
    columns = _columns(record, by)
    if not columns:
        raise ValueError("by is empty. Pass a label for each row, or the name of a column of X.")
    whole = "The table of subjects" if record.training.origin.get("aggregated") else "The data"
    for column in columns:
        require_length(len(column), "by", record.plan.n_rows, whole)
    codes, *others = map(_ranks, columns)
    for other in others:
        pairs = codes.astype(np.int64) * (int(other.max()) + 1) + other
        codes = encode_labels(pairs, "by").codes
    first = first_rows(codes, int(codes.max()) + 1)
    levels = [pd.Index(column.iloc[first], tupleize_cols=False) for column in columns]
    return Keys(pd.MultiIndex.from_arrays(levels) if others else levels[0], codes, first)


def _ranks(column: "pd.Series[Any]") -> Array:
    """Number the distinct labels in order."""
    if isinstance(column.dtype, pd.CategoricalDtype) or column.dtype.kind in "fmM":
        codes = column.factorize(sort=True)[0]
    elif (known := column.notna().to_numpy()).all():
        return encode_labels(column, "by", ordered=False).codes
    else:
        codes = np.full(len(column), -1)
        if known.any():
            codes[known] = encode_labels(column[known], "by", ordered=False).codes
    return np.where(codes < 0, codes.max() + 1, codes)


def _columns(record: Record, by: Any) -> "list[pd.Series[Any]]":
    if by is None or callable(by):
        raise TypeError(
            f"by must be a label for each row, or the name of a column of X, not {by!r:.40}."
        )
    if isinstance(by, Mapping):
        return [column.rename(name) for name, key in by.items() for column in _columns(record, key)]
    if pd.api.types.is_scalar(by) or (isinstance(by, tuple) and is_name(record, by)):
        return [_named(record, by)]
    if isinstance(by, list | tuple) and _lists_keys(record, by):
        return [column for key in by for column in _columns(record, key)]
    require_same_order(record.scored_rows.index, by, "by")
    if isinstance(by, pd.MultiIndex):
        return [_column(by.get_level_values(level), name) for level, name in enumerate(by.names)]
    if containers.is_table(by):
        names = containers.column_names(by)
        return [_column(_column_at(by, position), name) for position, name in enumerate(names)]
    name = getattr(by, "name", None)
    if containers.is_pandas_column(by) or containers.is_arrow(by):
        return [_column(by, name)]
    if containers.is_polars(by):
        return [_column(by, name or None)]
    array = as_array(by, "by")
    return [_column(values, name) for values in (array.T if array.ndim == 2 else [array])]


def _column_at(table: Any, position: int) -> Any:
    if containers.is_pandas(table):
        return table.iloc[:, position]
    return table.column(position) if containers.is_arrow(table) else table[:, position]


def _column(values: Any, name: Any) -> "pd.Series[Any]":
    """Read one key. NumPy would drop a time zone, the order of categories, and an ID's digits."""
    if containers.is_pandas_dictionary(values):
        values = getattr(values, "array", values).__arrow_array__()
    if containers.is_arrow(values):
        values = values.to_pandas(integer_object_nulls=True)
    elif containers.is_polars(values):
        values = _from_polars(values)
    column: pd.Series[Any] = pd.Series(values, copy=False).rename(name)
    # An index can hold neither of these.
    if isinstance(column.dtype, pd.SparseDtype):
        column = column.astype(column.dtype.subtype)
    return column.astype(np.float32) if column.dtype == np.float16 else column


def _from_polars(values: Any) -> Any:
    """Convert each distinct value once. Polars' own `to_pandas` needs PyArrow."""
    if values.dtype.base_type().__name__ == "Enum":
        codes = values.to_physical().cast(int).fill_null(-1).to_numpy()
        return pd.Categorical.from_codes(codes, values.dtype.categories.to_list())
    codes = encode_labels(values.rank("dense").fill_null(0).to_numpy(), "by").codes
    distinct = values.gather(first_rows(codes, int(codes.max()) + 1)).to_list()
    is_nullable = values.dtype.is_integer() and values.has_nulls()
    return pd.Series(pd.array(distinct) if is_nullable else distinct).array.take(codes)


def _lists_keys(record: Record, by: list[Any] | tuple[Any, ...]) -> bool:
    """Tell a list of keys from a list of labels, which may be of the wrong length."""
    n_rows = record.plan.n_rows
    if len(by) == n_rows:
        if all(isinstance(key, str) and is_name(record, key) for key in by) and (
            len(set(by)) == n_rows
        ):
            raise ValueError(
                "by could be a label for each row, or the names of columns of X. "
                "Pass np.array(by) for labels, or X[by] for the columns."
            )
        return False
    return len(by) <= _MOST_KEYS


def _column_names(record: Record) -> list[Any]:
    if containers.is_table(record.X):
        return list(containers.column_names(record.X))
    is_matrix = isinstance(record.X, np.ndarray) and record.X.ndim == 2
    return list(range(record.X.shape[1])) if is_matrix else []


def _level_names(record: Record) -> list[Any]:
    index = record.scored_rows.index
    return [] if index is None else list(index.names)


def is_name(record: Record, key: Any) -> bool:
    """Tell whether a key names a column of X, or a level of its index."""
    return pd.api.types.is_hashable(key) and key in {*_column_names(record), *_level_names(record)}


def _named(record: Record, name: Any) -> "pd.Series[Any]":
    """Find a column of X, or a level of its index."""
    X, columns, levels = record.X, _column_names(record), _level_names(record)
    if (count := columns.count(name) + levels.count(name)) > 1:
        raise ValueError(
            f"by is {name!r}, which names {count} columns or index levels of X. "
            "Pass the labels themselves."
        )
    if name in levels:
        return _column(record.scored_rows.index.get_level_values(name), name)
    if name in columns:
        position = columns.index(name)
        return _column(_column_at(X, position), name)
    if X is None:
        cause = "this result does not keep X"
    else:
        cause = f"the columns of X are {columns!r:.200}" if columns else "X has no named columns"
    raise ValueError(
        f"by is {name!r:.40}, but {cause}. Pass a label for each row, such as df[{name!r:.40}]."
    )
