"""Tell whether a column of text holds numbers, as it does when a file has a stray "?" in it."""

import re
from dataclasses import dataclass, field
from typing import Any, Literal

import narwhals as nw
import numpy as np
import pandas as pd

from cvkernel.data import containers
from cvkernel.data.kinds import column_at, column_kinds, pandas_kind
from cvkernel.data.rows import take_rows

Verdict = Literal["numbers", "dates", "codes", "unclear"]

_FEW_VALUES = 20
_STRAY_SHARE = 0.05
_GLANCE = 32
_MARKS = {"", "?", "-", "--", ".", "na", "n/a", "#n/a", "nan", "null", "none", "missing"}
_NUMBER = r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?"
_FORMATTED = r"[+-]?[$€£]? ?([0-9]{1,3}([ ,.'][0-9]{3})+|[0-9]+)([.,][0-9]+)? ?[%€]?"
_TEXT_TYPE = re.compile(r"(object|str|(large_)?string(_view)?)(\[.*)?")
_NUMERAL = re.compile(f"{_NUMBER}|{_FORMATTED}")


@dataclass(frozen=True)
class Reading:
    """What a text column holds, with the `strays` that are no numbers or dates.

    An "unclear" one has a `doubt`. A column that `parses` has only numbers and marks for missing.
    """

    verdict: Verdict
    strays: tuple[str, ...] = ()
    doubt: str = ""
    parses: bool = False


@dataclass(frozen=True)
class Readings:
    """A table's column `names`, and by position the reading of each that is not plainly text."""

    names: tuple[Any, ...] = ()
    columns: dict[int, Reading] = field(default_factory=dict)


def read_text_columns(X: Any) -> Readings:
    """Read the text columns of a table, a matrix or a list of rows. Categories are left alone."""
    return reread(X, Readings())


def reread(X: Any, whole: Readings) -> Readings:
    """Read some rows as the `whole` table was read, if they still have its columns."""
    is_matrix = isinstance(X, np.ndarray) and X.dtype.kind in "OUT" and X.ndim < 3
    table = pd.DataFrame(X) if is_matrix or isinstance(X, list | pd.Series) else X
    if not containers.is_table(table):
        return Readings()
    names, positions = containers.column_names(table), _text_positions(table)
    known = whole.columns if names == whole.names else None
    positions = positions if known is None else [i for i in positions if i in known]
    found = {}
    for i in _worth_reading(table, positions):
        # A step of a pipeline may have cleared up a column under its old name.
        is_settled = known and known[i].verdict != "unclear"
        found[i] = whole.columns[i] if is_settled else _read(column_at(table, i))
    return Readings(names, {i: reading for i, reading in found.items() if reading is not None})


def _text_positions(table: Any) -> list[int]:
    kinds = table.schema.types if containers.is_arrow(table) else table.dtypes
    names = ("" if containers.is_plain_number(kind) else str(kind).lower() for kind in kinds)
    return [i for i, name in enumerate(names) if _TEXT_TYPE.fullmatch(name)]


def _worth_reading(table: Any, positions: list[int]) -> list[int]:
    """Rule out ordinary text from a few rows, which follow no period that the table may have."""
    if not positions or not len(table):
        return []
    sample = take_rows(table, (np.arange(_GLANCE) * 0.618034 % 1 * len(table)).astype(int))

    def may_hold_numbers(cells: Any) -> bool:
        texts = [cell.strip() if isinstance(cell, str) else "0" for cell in cells[pd.notna(cells)]]
        words = [text for text in texts if text.lower() not in _MARKS]
        return len(words) < _GLANCE / 2 or any(map(_NUMERAL.fullmatch, set(words)))

    return [i for i in positions if may_hold_numbers(column_at(sample, i).to_numpy(object))]


def _read(column: "pd.Series[Any]") -> Reading | None:
    """Read one column of strings or mixed objects. Ordinary text gives None."""
    if pandas_kind(column) != "text":
        return None
    try:
        return _read_cells(*column.factorize())
    except (TypeError, UnicodeError):  # lists or arrays in the cells, or broken characters
        return None


def _read_cells(codes: Any, distinct: Any) -> Reading | None:
    counts = np.bincount(codes + 1)[1:]
    if pd.api.types.infer_dtype(distinct) == "string":
        return _read_strings(pd.Series(distinct, dtype="string"), counts)
    cells = np.asarray(distinct, object)
    is_text = np.array([isinstance(cell, str) for cell in cells])
    kind, words = pandas_kind(pd.Series(cells[~is_text])), pd.Series(cells[is_text], dtype="string")
    # A spreadsheet gives each cell its own type, which settles what the column holds.
    if (kind == "numbers" or kind == "dates") and _are_strays(words, counts[is_text], counts.sum()):
        return Reading(kind, tuple(words), parses=kind == "numbers" and _is_mark(words).all())
    return _read_strings(pd.Series(list(map(str, cells)), dtype="string"), counts)


def _read_strings(texts: "pd.Series[Any]", counts: Any) -> Reading | None:
    """Judge the distinct `texts` of a column, each of which has a count of rows."""
    bare = texts.str.strip()
    is_number = bare.str.fullmatch(f"({_NUMBER})").to_numpy(bool)
    rest, rest_counts, numbers = bare[~is_number], counts[~is_number], bare[is_number]
    is_formatted, is_mark = rest.str.fullmatch(_FORMATTED).to_numpy(bool), _is_mark(rest)
    is_word = ~is_formatted & ~is_mark
    if rest_counts[is_word].sum() >= counts[is_number].sum() + rest_counts[is_formatted].sum():
        return None
    parses = bool(is_mark.all())
    has_fractions = numbers.str.contains(r"\.[0-9]*[1-9]|[eE]-").any()
    is_padded = numbers.str.match("0[0-9]").to_numpy(bool)
    if (
        len(numbers) + is_formatted.sum() <= _FEW_VALUES
        or is_padded.sum() > (_STRAY_SHARE * len(numbers) if has_fractions else 0)
        or (not has_fractions and is_word.sum() > _FEW_VALUES)
    ):
        return Reading("codes", parses=parses)
    if is_formatted.any():
        doubt = f"numbers written like {rest[is_formatted].iloc[0]!r}"
    elif is_padded.any():
        doubt = f"decimals, and leading zeros as in {numbers[is_padded].iloc[0]!r}"
    elif not has_fractions:
        doubt = f"{len(numbers):,} different whole numbers"
    elif not _are_strays(rest, rest_counts, counts.sum()):
        doubt = f"decimals, and text such as {rest[is_word].iloc[0]!r}"
    else:
        return Reading("numbers", tuple(texts[~is_number]), parses=parses)
    return Reading("unclear", doubt=doubt, parses=parses)


def _is_mark(texts: "pd.Series[Any]") -> Any:
    return texts.str.strip().str.lower().isin(_MARKS).to_numpy(bool)


def _are_strays(texts: "pd.Series[Any]", counts: Any, n_cells: int) -> bool:
    """Tell whether these stand for missing values. Text with a digit, such as "<5", says more."""
    is_word = ~_is_mark(texts)
    is_rare = counts[is_word].sum() <= _STRAY_SHARE * n_cells
    return bool(is_rare and not texts[is_word].str.contains("[0-9]|(?i:^.?inf(?:inity)?$)").any())


def parse_numbers(column: "pd.Series[Any]") -> Any:
    """Return a column of text or mixed objects as floats, with NaN for what is no number."""
    codes, distinct = column.factorize()
    return np.array([*map(_parse, distinct.tolist()), np.nan])[codes]


def _parse(cell: Any) -> float:
    try:
        return float(cell)  # which gives the nearest float, where pandas may be off by one bit
    except (TypeError, ValueError):
        return np.nan


def spell_numbers(table: Any, positions: tuple[int, ...]) -> Any:
    """Write these columns as text where they hold numbers, as a file without strays loads them."""
    kinds = column_kinds(table) if positions else ()
    chosen = [position for position in positions if kinds[position] == "numbers"]
    if not chosen:
        return table
    if not containers.is_pandas(table):
        frame = nw.from_native(table, eager_only=True)
        return frame.with_columns(nw.nth(*chosen).cast(nw.Float64).cast(nw.String)).to_native()
    table = table.copy(deep=False)
    for position in chosen:
        table.isetitem(position, column_at(table, position).map(str, na_action="ignore"))
    return table
