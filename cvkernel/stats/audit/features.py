"""Read any `X` as plain columns, and number its identical rows."""

import re
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from cvkernel.data import containers
from cvkernel.data.containers import column_names
from cvkernel.data.kinds import as_pandas, column_at, pandas_kind
from cvkernel.data.rows import count_rows, parts_of
from cvkernel.data.text.readings import read_text_columns, read_values
from cvkernel.kernels.hashing import hash_rows
from cvkernel.kernels.jit import Array
from cvkernel.kernels.labels import number_rows

_MOST_SPARSE_COLUMNS = 256
_DATE = re.compile(r"\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[-/.]\d\d?[-/.](\d{4}|\d\d)\b")
_TIME_NAME = re.compile(r"(?i:^time$|(^|[\W_])(date|datetime|timestamp)$)|[a-z]Date$")


class Feature(NamedTuple):
    """A column as numbers: its values, its times, or a code per distinct text. NaN is missing."""

    name: Any
    kind: Literal["numbers", "dates", "text"]
    values: Array

    @property
    def is_time(self) -> bool:
        """Whether it holds dates, or numbers under a name that can only mean a point in time."""
        named = _TIME_NAME.search(str(self.name)) is not None
        return self.kind == "dates" or (self.kind == "numbers" and named)


def readable(X: Any) -> Any:
    """Return `X` as arrays, sparse matrices and tables, in a dict if it has several inputs."""
    if (parts := parts_of(X)) is not None:
        return {key: readable(part) for key, part in parts.items()}
    if containers.is_dataset(X):
        raise TypeError("The audit reads the values of X. Pass the Dataset's arrays or table.")
    if containers.is_sparse(X):
        return X.tocsr()
    if containers.is_table(X):
        return _without_strays(X)
    if containers.is_tensor(X):
        return containers.from_tensor(X)
    if containers.is_pandas(X):
        return _without_strays(X.to_frame())
    try:
        array = np.asarray(X, object if isinstance(X, list | tuple) else None)
    except ValueError:  # arrays that differ only past their first axis
        array = np.fromiter(X, object, len(X))
    if array.dtype.kind in "biuf":
        return array
    return _without_strays(pd.DataFrame(array.reshape(len(array), -1)).infer_objects())


def _without_strays(table: Any) -> Any:
    """Read text that holds numbers or dates as the boosters do."""
    for position, reading in read_text_columns(table).columns.items():
        if reading.verdict in ("numbers", "dates"):
            table, column = as_pandas(table), column_at(table, position)
            table.isetitem(position, read_values(column, reading.verdict, reading.format, "X"))
    return table


def count_features(X: Any) -> int:
    """Count the columns that `features` gives, at most."""
    if isinstance(X, dict):
        return sum(map(count_features, X.values()))
    width = X.shape[1] if len(X.shape) == 2 else 1
    return int(min(width, _MOST_SPARSE_COLUMNS) if containers.is_sparse(X) else width)


def features(X: Any, only: Any = None) -> Iterator[Feature]:
    """Yield the columns of a `readable` X, or `only` the one with that name.

    Images and sequences have none, and a wide sparse matrix gives its fullest.
    """
    if isinstance(X, dict):
        for key, part in X.items():
            if only is None or only[0] == key:
                found = features(part, only and only[1])
                yield from (feature._replace(name=(key, feature.name)) for feature in found)
    elif containers.is_table(X):
        for position, name in enumerate(column_names(X)):
            if only is None or only == name:
                yield _feature(name, column_at(X, position))
    elif containers.is_sparse(X):
        filled = np.bincount(X.indices, minlength=X.shape[1])
        chosen = np.sort(np.argsort(-filled, kind="stable")[:_MOST_SPARSE_COLUMNS]).tolist()
        chosen = chosen if only is None else [only]
        by_column = X[:, chosen].tocsc()
        for position, name in enumerate(chosen):
            yield Feature(name, "numbers", by_column[:, [position]].toarray()[:, 0])
    elif X.ndim <= 2:
        matrix = X.reshape(len(X), -1)
        for name in range(matrix.shape[1]) if only is None else [only]:
            yield Feature(name, "numbers", np.ascontiguousarray(matrix[:, name]))


def _factorize(column: "pd.Series[Any]") -> tuple[Array, Any]:
    """Return a code per row, which is -1 for a missing value, and the distinct values."""
    try:
        return column.factorize()
    except (TypeError, NotImplementedError):  # lists or arrays in the cells
        whole = [repr(cell.tolist() if hasattr(cell, "tolist") else cell) for cell in column]
        return pd.factorize(np.array(whole, object))


def _feature(name: Any, column: "pd.Series[Any]") -> Feature:
    if containers.is_plain_number(column.dtype):
        return Feature(name, "numbers", column.to_numpy())
    codes, distinct = _factorize(column)
    levels = pd.Series(np.asarray(distinct) if column.dtype == "category" else distinct)
    kind = pandas_kind(levels)
    if kind == "numbers":
        # Ranks keep large whole numbers apart, where floats would round them together.
        numbers = levels.astype(float)
        places = numbers if numbers.is_unique else levels.rank()
    elif kind == "dates":
        places = levels.rank(method="dense")
    elif len(levels) and all(isinstance(v, str) and _DATE.match(v) for v in levels.iloc[:20]):
        kind, places = "dates", _parse_dates(levels.astype(str)).rank(method="dense")
    else:
        kind, places = "text", pd.Series(np.arange(len(levels)))
    return Feature(name, kind, np.append(places.to_numpy(float), np.nan)[codes])


def _parse_dates(texts: "pd.Series[Any]") -> "pd.Series[Any]":
    """Read ISO times, or else just the days: day first if any first number is over 12."""
    times = pd.to_datetime(texts, errors="coerce", format="ISO8601", utc=True)
    if times.notna().mean() > 0.5:
        return times
    codes, days = pd.factorize(texts.str.extract(r"^([\d/.-]*)")[0])
    day_first = bool(days.str.match(r"(1[3-9]|[23]\d)\D").any())
    return pd.Series(
        pd.to_datetime(days, errors="coerce", format="mixed", dayfirst=day_first)[codes]
    )


def identical_rows(X: Any) -> tuple[Array, Array]:
    """Give the identical rows of a `readable` X one number. Returns those, and their first rows.

    Rows are told apart by a 64-bit hash.
    """
    return number_rows(_row_hashes(X, np.zeros(count_rows(X), np.uint64)))


def _row_hashes(X: Any, hashes: Array) -> Array:
    if isinstance(X, dict):
        for part in X.values():
            _row_hashes(part, hashes)
    elif containers.is_sparse(X):
        ordered = X.astype(np.float64)
        ordered.sum_duplicates()
        ordered.eliminate_zeros()
        cells = hash_rows(ordered.data[:, None], hash_rows(ordered.indices[:, None], None))
        totals = np.append(np.uint64(0), np.cumsum(cells))
        hash_rows(np.diff(totals[ordered.indptr])[:, None], hashes)
    elif containers.is_table(X):
        for position in range(X.shape[1]):
            column = column_at(X, position)
            values = (
                column.to_numpy()
                if containers.is_plain_number(column.dtype)
                else _factorize(column)[0]
            )
            hash_rows(values[:, None], hashes)
    else:
        hash_rows(X.reshape(len(X), -1), hashes)
    return hashes
