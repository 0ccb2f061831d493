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
from cvkernel.data.kinds import pandas_kind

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
            if role == "empty":
                values = np.full(len(frame), np.nan)
            elif role == "number":
                values = _numbers(column)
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
    X: Any,
    forbidden: str = "",
    *,
    categorical: Collection[int] = (),
    raw: Collection[int] = (),
    reads_text: bool = False,
) -> Columns:
    """Give each column a role. Names lose any `forbidden` characters, and become distinct.

    A framework that `reads_text` itself needs no conversion of strings or integers without gaps.
    """
    frame = as_frame(X)
    names = safe_names(frame.columns, forbidden)
    is_unchanged = names == [str(name) for name in frame.columns]
    roles: list[Role] = []
    categories: list[list[str]] = []
    for i, (_, column) in enumerate(frame.items()):
        role = "raw" if i in raw else _role(column)
        if i in categorical and role not in ("raw", "ordered"):
            role = "category"
        levels = _levels(column, role)
        if role in ("category", "ordered", "raw"):
            is_spelt_alike = all(type(level) in (str, int) for level in levels)
            is_unchanged = is_unchanged and reads_text and is_spelt_alike and not column.hasnans
        else:
            is_unchanged = is_unchanged and containers.is_plain_number(column.dtype)
        roles.append(role)
        categories.append(list(dict.fromkeys(map(_text, levels))))
    return Columns(names, roles, categories, is_unchanged)


def safe_names(names: Iterable[Any], forbidden: str) -> list[str]:
    """Return column names as distinct texts, without the `forbidden` characters."""
    texts = [re.sub(f"[{re.escape(forbidden)}\n\r\t]", "_", str(name)) or "_" for name in names]
    return texts if len(set(texts)) == len(texts) else [f"{t}_{i}" for i, t in enumerate(texts)]


def _levels(column: "pd.Series[Any]", role: Role) -> list[Any]:
    """Return a column's categories in order. There is always one, which XGBoost needs."""
    if role not in ("category", "ordered"):
        return []
    if role == "ordered":
        return list(column.cat.categories.tolist()) or [MISSING]
    distinct = column.dropna().unique().tolist() or [MISSING]
    is_numeric = all(isinstance(value, int | float) for value in distinct)
    return sorted(distinct, key=None if is_numeric else _text)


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


def _text(value: Any) -> str:
    """Spell a category so that 1 and 1.0 agree: one gap turns a column of integers into floats."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _categorical(
    column: "pd.Series[Any]", known: list[str], ordered: bool, open_ended: bool
) -> Any:
    codes, distinct = column.factorize()
    texts = [*map(_text, distinct.tolist()), MISSING]  # the code of a gap is -1
    levels = pd.Index(dict.fromkeys([*known, *texts]) if open_ended else known, dtype=object)
    table = levels.get_indexer(pd.Index(texts, dtype=object))
    return pd.Categorical.from_codes(table[codes], levels, ordered and not open_ended)


def _numbers(column: "pd.Series[Any]") -> Any:
    """Return floats. Text that the training rows lacked is a gap, as a new category is."""
    if column.dtype.kind in "OU":
        column = pd.to_numeric(column.astype(object), errors="coerce")
    return column.to_numpy(np.float64, na_value=np.nan)


def _seconds(column: "pd.Series[Any]") -> Any:
    """Return dates and durations as seconds, with any text as a gap."""
    if pandas_kind(column) == "text":
        column = column.astype(object).mask(np.array([isinstance(cell, str) for cell in column]))
    if column.isna().all():
        return np.full(len(column), np.nan)
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.to_timestamp()
    if pd.api.types.infer_dtype(column) == "time":
        column = pd.to_timedelta(column.map(str, na_action="ignore"))
    if not pd.api.types.infer_dtype(column).startswith("timedelta"):
        column = pd.to_datetime(column, utc=True) - pd.Timestamp(0, tz="UTC")
    return pd.to_timedelta(column).dt.total_seconds().to_numpy(np.float64, na_value=np.nan)
