"""Make a table fit for a booster: text as categories, dates as numbers, and safe column names.

All of it is learnt from the training rows alone.
"""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any, Literal

import narwhals as nw
import numpy as np
import pandas as pd

from cvkernel.data import containers
from cvkernel.data.schema import pandas_kind

Role = Literal["number", "date", "category", "ordered", "empty", "raw"]
MISSING = "<missing>"


@dataclass(frozen=True)
class Columns:
    """Each column's name and role, with the sorted categories of those that have any."""

    names: list[str]
    roles: list[Role]
    categories: list[list[str]]
    changes_nothing: bool

    @property
    def categorical(self) -> list[int]:
        """The positions of the categorical columns."""
        return [i for i, role in enumerate(self.roles) if role in ("category", "ordered")]

    def apply(self, X: Any, *, open_ended: bool = False) -> pd.DataFrame:
        """Convert a table. Gaps and new categories are missing or, if `open_ended`, categories."""
        frame = as_frame(X)
        plain = list(map(containers.is_plain_number, frame.dtypes))
        frame = frame.set_axis(self.names, axis=1)
        for i, role in enumerate(self.roles):
            if role == "raw" or (role == "number" and plain[i]):
                continue
            column = frame.iloc[:, i]
            values: Any
            if role == "empty" or (role == "date" and column.isna().all()):
                values = np.full(len(frame), np.nan)
            elif role == "number":
                values = (
                    column.astype(object).where(column.notna(), np.nan).to_numpy(np.float64)
                    if column.dtype.kind == "O"
                    else column.to_numpy(np.float64, na_value=np.nan)
                )
            elif role == "date":
                values = _seconds(column)
            else:
                values = _categorical(column, self.categories[i], role == "ordered", open_ended)
            frame.isetitem(i, values)
        return frame


def is_plain(X: Any) -> bool:
    """Tell whether `X` is a numeric array or a sparse matrix, which boosters take as it is."""
    return containers.is_sparse(X) or (isinstance(X, np.ndarray) and X.dtype.kind in "biuf")


def as_frame(X: Any) -> pd.DataFrame:
    """Return any table, matrix or list of rows as a pandas DataFrame."""
    if isinstance(X, pd.DataFrame):
        return X
    if containers.is_table(X):
        columns = nw.from_native(X, eager_only=True).iter_columns()
        return pd.DataFrame({column.name: column.to_numpy() for column in columns}, copy=False)
    return pd.DataFrame(X).infer_objects()


def positions(X: Any, wanted: Iterable[Any] | None, setting: str) -> list[int]:
    """Find columns that a setting gives by name or by position."""
    names = list(as_frame(X[:1]).columns)
    found = []
    for column in () if wanted is None else wanted:
        if isinstance(column, int | np.integer) and 0 <= column < len(names):
            found.append(int(column))
        elif column in names:
            found.append(names.index(column))
        else:
            raise ValueError(f"{setting} has {column!r}, which is no column of X.")
    return found


def learn_columns(
    X: Any, forbidden: str = "", *, categorical: Collection[int] = (), raw: Collection[int] = ()
) -> Columns:
    """Give each column a role. Names lose any `forbidden` characters, and become distinct."""
    frame = as_frame(X)
    roles: list[Role] = []
    categories: list[list[str]] = []
    for i, dtype in enumerate(frame.dtypes):
        column, role, levels = frame.iloc[:, i], _role(frame.iloc[:, i]), []
        if i in raw or i in categorical:
            role = "raw" if i in raw else "ordered" if role == "ordered" else "category"
        if role == "ordered":
            levels = _texts(dtype.categories)
        elif role == "category":
            distinct = column.dropna().unique().tolist()
            is_numeric = all(isinstance(value, int | float) for value in distinct)
            levels = _texts(sorted(distinct)) if is_numeric else sorted(_texts(distinct))
        roles.append(role)
        categories.append(list(dict.fromkeys(levels)))
    names = [
        re.sub(f"[{re.escape(forbidden)}\n\r\t]", "_", str(name)) or "_" for name in frame.columns
    ]
    if len(set(names)) < len(names):
        names = [f"{name}_{i}" for i, name in enumerate(names)]
    is_numeric = all(map(containers.is_plain_number, frame.dtypes))
    keeps_names = names == [str(name) for name in frame.columns]
    return Columns(names, roles, categories, is_numeric and keeps_names and not categorical)


def _role(column: "pd.Series[Any]") -> Role:
    kind = pandas_kind(column)
    if isinstance(column.dtype, pd.CategoricalDtype):
        return "ordered" if column.dtype.ordered else "category"
    if kind == "empty" and column.dtype.kind in "OU":  # text that only other folds have
        return "category"
    roles: dict[str, Role] = {
        "numbers": "number",
        "dates": "date",
        "text": "category",
        "empty": "empty",
    }
    return roles[kind]


def _texts(values: Iterable[Any]) -> list[str]:
    """Spell categories so that 1 and 1.0 agree: one gap turns a column of integers into floats."""
    return [str(int(v)) if isinstance(v, float) and v.is_integer() else str(v) for v in values]


def _categorical(
    column: "pd.Series[Any]", known: list[str], ordered: bool, open_ended: bool
) -> Any:
    codes, distinct = column.factorize()
    texts = [*_texts(distinct.tolist()), MISSING]  # the code of a gap is -1
    levels = pd.Index(dict.fromkeys([*known, *texts]) if open_ended else known, dtype=object)
    table = levels.get_indexer(pd.Index(texts, dtype=object))
    return pd.Categorical.from_codes(table[codes], levels, ordered and not open_ended)


def _seconds(column: "pd.Series[Any]") -> Any:
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.to_timestamp()
    if pd.api.types.infer_dtype(column) == "time":
        column = pd.to_timedelta(column.map(str, na_action="ignore"))
    if not pd.api.types.infer_dtype(column).startswith("timedelta"):
        column = pd.to_datetime(column, utc=True) - pd.Timestamp(0, tz="UTC")
    return pd.to_timedelta(column).dt.total_seconds().to_numpy(np.float64, na_value=np.nan)
