"""Make a table fit for a booster: text as categories, dates as numbers, and safe column names.

Categories and the origins of dates are learnt from the training rows alone.
"""

import datetime
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from cvkernel.data import containers
from cvkernel.data.containers import column_names
from cvkernel.data.kinds import as_pandas, pandas_kind
from cvkernel.data.rows import take_rows
from cvkernel.data.text.advice import refuse_unclear
from cvkernel.data.text.categories import respell, respell_by_shape, spell
from cvkernel.data.text.readings import Readings, parse_numbers, read_values

Role = Literal["number", "date", "category", "ordered", "empty", "raw"]
MISSING = "<missing>"
_ROLES: dict[str, Role] = {
    "numbers": "number",
    "dates": "date",
    "text": "category",
    "codes": "category",
    "empty": "empty",
}


class Declared(NamedTuple):
    """The positions that the user declared as categories, and those to be passed on `raw`."""

    categorical: Sequence[int] = ()
    raw: Sequence[int] = ()


@dataclass(frozen=True)
class Columns:
    """Each column's name and role, with the categories of those that have any.

    Dates are counted in seconds from their column's entry in `origins`, or else from 1970. Those
    in text have the column's entry in `formats`. Without `formats`, as release 0.2 saved them, text
    that can't be read is a missing value. If it `respells`, case and spaces tell no new category
    from a known one, and an export may have `shapes` in place of the `categories`.
    """

    names: list[str]
    roles: list[Role]
    categories: list[list[str]]
    changes_nothing: bool
    origins: list[float] | None = None
    formats: list[str] | None = None
    respells: bool = False
    shapes: list[dict[str, str]] | None = None

    @property
    def categorical(self) -> list[int]:
        """The positions of the categorical columns."""
        return [i for i, role in enumerate(self.roles) if role in ("category", "ordered")]

    def apply(self, X: Any, *, open_ended: bool = False) -> pd.DataFrame:
        """Convert a table. New categories and missing ones are categories only if `open_ended`."""
        frame = as_frame(X)
        plain = list(map(containers.is_plain_number, frame.dtypes))
        given, frame.columns = frame.columns, pd.Index(self.names)
        for i, role in enumerate(self.roles):
            if role == "raw" or (role == "number" and plain[i]):
                continue
            column = frame.iloc[:, i]
            if self.formats and role in ("number", "date") and column.dtype.kind in "OU":
                name = f"The column {given[i]!r}"
                column = read_values(column, f"{role}s", self.formats[i], name)
            values: Any
            if role == "empty":
                values = np.full(len(frame), np.nan)
            elif role == "number":
                values = _numbers(column)
            elif role == "date":
                values = _seconds(column) - (self.origins[i] if self.origins else 0)
            else:
                values = self._categorical(column, i, open_ended)
            frame.isetitem(i, values)
        return frame

    def _categorical(self, column: "pd.Series[Any]", position: int, open_ended: bool) -> Any:
        distinct: Any
        if isinstance(column.dtype, pd.CategoricalDtype):
            codes, distinct = column.cat.codes.to_numpy(), column.cat.categories
        else:
            codes, distinct = column.factorize()
        texts, known = list(map(spell, distinct.tolist())), self.categories[position]
        if self.shapes:
            texts = respell_by_shape(texts, self.shapes[position])
        elif self.respells:
            texts = respell(texts, known)
        texts.append(MISSING)  # the code of a missing value is -1
        levels = pd.Index(dict.fromkeys([*known, *texts]) if open_ended else known, dtype=object)
        table = levels.get_indexer(pd.Index(texts, dtype=object))
        dtype = pd.CategoricalDtype(levels, self.roles[position] == "ordered" and not open_ended)
        narrow = table.astype(np.min_scalar_type(-len(levels) - 1))
        return pd.Categorical.from_codes(narrow.take(codes), dtype=dtype, validate=False)


def is_plain(X: Any) -> bool:
    """Tell whether `X` is a numeric array or a sparse matrix, which boosters take as it is."""
    return containers.is_sparse(X) or (isinstance(X, np.ndarray) and X.dtype.kind in "biuf")


def as_frame(X: Any) -> pd.DataFrame:
    """Return any table, matrix or list of rows as a new pandas DataFrame."""
    return as_pandas(X) if containers.is_table(X) else pd.DataFrame(X).infer_objects()


def positions(X: Any, wanted: Iterable[Any] | None, setting: str) -> list[int]:
    """Find columns that a setting gives by name or by position."""
    if wanted is None:
        return []
    names = list(column_names(X if containers.is_table(X) else as_frame(_first_row(X))))
    found = []
    for column in wanted:
        if isinstance(column, int | np.integer) and 0 <= column < len(names):
            found.append(int(column))
        elif column in names:
            found.append(names.index(column))
        else:
            raise ValueError(f"{setting} has {column!r}, which is no column of X.")
    return found


def _first_row(X: Any) -> Any:
    row = take_rows(X, np.arange(1))
    return row.toarray() if containers.is_sparse(row) else row


def decide(X: Any, readings: Readings, declared: Declared, parses: bool) -> Readings:
    """Keep the readings that the user left open, and refuse those that would be a guess.

    A model that `parses` text itself gets as numbers whatever it can parse.
    """
    found = {
        i: replace(reading, verdict="numbers") if parses and reading.parses else reading
        for i, reading in readings.columns.items()
        if i not in declared.categorical and i not in declared.raw
    }
    refuse_unclear(X, readings := replace(readings, columns=found, raw=tuple(declared.raw)))
    return readings


def learn_columns(
    X: Any,
    forbidden: str,
    declared: Declared,
    readings: Readings,
    *,
    reads_text: bool,
    centres_dates: bool,
    respells: bool,
) -> Columns:
    """Give each column a role. Names lose any `forbidden` characters, and become distinct.

    A framework that `reads_text` itself needs no conversion of strings or integers if none is
    missing. One that works in float32 needs dates near zero, or it can't tell minutes apart.
    """
    frame = as_frame(X)
    names = safe_names(frame.columns, forbidden)
    is_unchanged = names == [str(name) for name in frame.columns]
    roles: list[Role] = []
    categories, origins, formats = [], [], []
    for i, (_, column) in enumerate(frame.items()):
        reading = readings.columns.get(i)
        role = "raw" if i in declared.raw else _ROLES[reading.verdict] if reading else _role(column)
        if i in declared.categorical and role not in ("raw", "ordered"):
            role = "category"
        levels = _levels(column, role)
        if respells and column.dtype != "category" and (bare := _without_padding(levels)):
            levels, is_unchanged = bare, False
        if role in ("category", "ordered", "raw"):
            is_spelt_alike = all(type(level) in (str, int) for level in levels)
            is_unchanged = is_unchanged and reads_text and is_spelt_alike and not column.hasnans
        elif not (reads_text and reading and reading.parses and not reading.strays):
            is_unchanged = is_unchanged and containers.is_plain_number(column.dtype)
        roles.append(role)
        categories.append(list(dict.fromkeys(map(spell, levels))))
        formats.append(reading.format if reading else "")
        origins.append(_origin(column, formats[-1]) if role == "date" and centres_dates else 0.0)
    centres = origins if any(origins) else None
    return Columns(names, roles, categories, is_unchanged, centres, formats, respells)


def has_safe_names(X: Any, forbidden: str) -> bool:
    """Tell whether a framework takes the column names. It replaces spaces by itself."""
    names = [str(name) for name in column_names(X)] if containers.is_table(X) else []
    return safe_names(names, forbidden.strip()) == names


def safe_names(names: Iterable[Any], forbidden: str) -> list[str]:
    """Return column names as distinct texts, without the `forbidden` characters."""
    texts = [re.sub(f"[{re.escape(forbidden)}\n\r\t]", "_", str(name)) or "_" for name in names]
    return texts if len(set(texts)) == len(texts) else [f"{t}_{i}" for i, t in enumerate(texts)]


def _levels(column: "pd.Series[Any]", role: Role) -> list[Any]:
    """Return a column's categories in order. There is always one, which XGBoost needs."""
    if role not in ("category", "ordered"):
        return []
    if isinstance(column.dtype, pd.CategoricalDtype):  # whose order can decide between two splits
        return list(column.cat.categories.tolist()) or [MISSING]
    distinct = pd.Series(column.unique()).dropna().tolist() or [MISSING]
    is_numeric = all(isinstance(value, int | float) for value in distinct)
    return sorted(distinct, key=None if is_numeric else spell)


def _without_padding(levels: list[Any]) -> list[str]:
    """Return the categories as one each, if some differ only by the spaces around them."""
    bare = {spell(level).strip() for level in levels}
    is_clear = len(bare) < len(levels) and len({"".join(t.split()).lower() for t in bare}) == len(
        bare
    )
    return sorted(bare) if is_clear else []


def _role(column: "pd.Series[Any]") -> Role:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return "ordered" if column.dtype.ordered else "category"
    kind = pandas_kind(column)
    is_text_elsewhere = kind == "empty" and column.dtype.kind in "OU"
    return "category" if is_text_elsewhere else _ROLES[kind]


def _numbers(column: "pd.Series[Any]") -> Any:
    """Return floats. Text that is no number is a missing value, as a new category is."""
    if column.dtype.kind in "OU":
        return parse_numbers(column)
    return column.to_numpy(np.float64, na_value=np.nan)


def _origin(column: "pd.Series[Any]", form: str) -> float:
    """Return the median, off the whole seconds so that no date equals a `missing` such as 0."""
    seconds = _seconds(read_values(column, "dates", form, repr(column.name)) if form else column)
    known = seconds[~np.isnan(seconds)]
    return float(np.floor(np.median(known))) + 0.5 if len(known) else 0.0


def _seconds(column: "pd.Series[Any]") -> Any:
    """Return dates and durations as seconds, with any text as a missing value."""
    if isinstance(column.dtype, pd.DatetimeTZDtype):
        column = column.dt.tz_convert(None)
    if column.dtype.kind not in "mM":
        codes, distinct = column.factorize()
        return np.array([*map(_cell_seconds, distinct.tolist()), np.nan])[codes]
    # Nanoseconds end in the year 2262, so each column keeps its own unit.
    cells: Any = column.array
    values = np.asarray(
        cells.__arrow_array__() if isinstance(column.dtype, pd.ArrowDtype) else cells
    )
    return (values - np.zeros((), values.dtype)) / np.timedelta64(1, "s")


def _cell_seconds(cell: Any) -> float:
    if isinstance(cell, pd.Period):
        cell = np.datetime64(cell.asfreq("us", "start").ordinal, "us")
    if isinstance(cell, datetime.time):
        return 3600 * cell.hour + 60 * cell.minute + cell.second + cell.microsecond / 1e6
    if isinstance(cell, datetime.timedelta | np.timedelta64):
        return pd.Timedelta(cell).total_seconds()
    is_date = isinstance(cell, datetime.date | np.datetime64)
    return pd.Timestamp(cell).timestamp() if is_date else np.nan
