"""Read a column of text as categories, numbers or dates, or find that it would take a guess.

A file loads with text in place of dates, and in place of numbers if one cell has a stray "?".
"""

# ruff: noqa: RUF001

import re
from dataclasses import dataclass, field
from typing import Any, Literal

import narwhals as nw
import numpy as np
import pandas as pd

from cvkernel.data import containers
from cvkernel.data.columns import refuse_cells
from cvkernel.data.kinds import column_at, column_kinds, pandas_kind
from cvkernel.data.rows import take_rows
from cvkernel.data.text.dates import (
    DATE,
    FULL_DATE,
    PERIOD,
    formats_of,
    has_clear_century,
    parse_dates,
)
from cvkernel.kernels.jit import Array

Verdict = Literal["numbers", "dates", "codes", "unclear"]

FEW_VALUES = 20
_STRAY_SHARE = 0.05
_GLANCE, _SAMPLE = 32, 500
_MOST_UNITS, _MOST_DATE_WORDS = 3, 40
_MARK = r"(?i:[-–—?.*/]*|#?n/?a|na[nt]|<na>|\\n|null|none|missing|#.*[!?]|0000-00-00[ 0:]*)"
_NUMBER = r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"
_CURRENCY = "[$¢-¥₠-₿฿￥]"
_AMOUNT = re.compile(
    rf"[-+−–(<>≤≥~=\s]*(?:[A-Z]{{0,3}}{_CURRENCY}|(?:USD|EUR|GBP|CHF|JPY|CNY|INR|Rs|kr)\.?"
    r"|[^\W\d_]{1,3}\.?\s(?=[\d\s]+[.,'’]\d))?[-+−(\s]*"
    r"(?:\d{1,3}(?:(?:,\d\d)*[\s,.'’٬_]\d{3})+|\d+|(?=[.,]\d))(?:[.,٫]\d+)?(?:[eE][+-]?\d+)?"
    r"(?P<unit>\D{0,8})"
)
_MEASURED = re.compile(rf"\d[.,٫](?!0(?!\d))\d|{_CURRENCY}|%")
_TEXT_TYPE = re.compile(r"(object|str|(large_)?string(_view)?)(\[.*)?")


@dataclass(frozen=True)
class Reading:
    """What a text column holds, with the `strays` that stand for missing values.

    Dates in text have one of `formats`. An "unclear" column `resembles` numbers or dates, and has
    a `doubt` about a `cell`. A column that `parses` has only numbers and marks for missing.
    """

    verdict: Verdict
    strays: tuple[str, ...] = ()
    parses: bool = False
    formats: tuple[str, ...] = ()
    resembles: Verdict = "numbers"
    doubt: str = ""
    cell: str = ""

    @property
    def format(self) -> str:
        """The format of dates in text, and otherwise nothing."""
        return "".join(self.formats[:1])


@dataclass(frozen=True)
class Readings:
    """A table's column `names`, and by position the reading of each that is not plainly text.

    The model itself reads the `raw` columns, as documents or as vectors.
    """

    names: tuple[Any, ...] = ()
    columns: dict[int, Reading] = field(default_factory=dict)
    raw: tuple[int, ...] = ()


def read_text_columns(X: Any) -> Readings:
    """Read the text columns of a table, a matrix or a list of rows. Categories are left alone."""
    return reread(X, Readings())


def reread(X: Any, whole: Readings) -> Readings:
    """Read some rows as the `whole` table was read, if they still have its columns."""
    is_matrix = isinstance(X, np.ndarray) and X.dtype.kind in "OUT" and X.ndim < 3
    table = pd.DataFrame(X) if is_matrix or isinstance(X, list | pd.Series) else X
    if not containers.is_table(table):
        return Readings()
    names, positions = containers.column_names(table), text_positions(table)
    known = whole.columns if names == whole.names else None
    positions = positions if known is None else [i for i in positions if i in known]
    if not positions or not len(table):
        return Readings(names)
    # These rows follow no period that the table may have.
    glance = take_rows(table, (np.arange(_GLANCE) * 0.618034 % 1 * len(table)).astype(int))
    found = {}
    for i in positions:
        if _may_hold_values(cells := column_at(glance, i)):
            # A step of a pipeline may have cleared up or changed a column under its old name.
            is_settled = known and _still_holds(known[i], cells)
            found[i] = whole.columns[i] if is_settled else _read(column_at(table, i))
    return Readings(names, {i: reading for i, reading in found.items() if reading is not None})


def text_positions(table: Any) -> list[int]:
    """Find the columns whose type is for text or any objects, and not for categories."""
    kinds = table.schema.types if containers.is_arrow(table) else table.dtypes
    names = ("" if containers.is_plain_number(kind) else str(kind).lower() for kind in kinds)
    return [i for i, name in enumerate(names) if _TEXT_TYPE.fullmatch(name)]


def _may_hold_values(column: "pd.Series[Any]") -> bool:
    """Rule out ordinary text from a few of its cells."""
    cells = column.to_numpy(object)
    texts = [cell.strip() if isinstance(cell, str) else "0" for cell in cells[pd.notna(cells)]]
    marks = {text for text in set(texts) if re.fullmatch(_MARK, text)}
    words = [text for text in texts if text not in marks]
    return len(words) < _GLANCE / 2 or any(
        _AMOUNT.fullmatch(word) or DATE.fullmatch(word) for word in set(words)
    )


def _still_holds(reading: Reading, cells: "pd.Series[Any]") -> bool:
    if reading.verdict in ("codes", "unclear"):
        return reading.verdict == "codes"
    return not _parse_column(cells, reading.verdict, reading.format)[1].any()


def _read(column: "pd.Series[Any]") -> Reading | None:
    """Read one column of strings or mixed objects. Words give None."""
    if pandas_kind(column) != "text":
        return None
    try:
        reading = _read_cells(*column.factorize())
    except (TypeError, UnicodeError):  # lists or arrays in the cells, or broken characters
        return None
    is_doubtful = reading is not None and reading.verdict == "unclear"
    if is_doubtful and column.count() <= min(FEW_VALUES, _STRAY_SHARE * len(column)):
        return Reading("codes")  # too few values to learn from, however they are read
    return reading


def _read_cells(codes: Any, distinct: Any) -> Reading | None:
    counts = np.bincount(codes + 1)[1:]
    if pd.api.types.infer_dtype(distinct) == "string":
        return _read_strings(pd.Series(distinct, dtype="string"), counts)
    cells = np.asarray(distinct, object)
    is_text = np.array([isinstance(cell, str) for cell in cells])
    kind, words = pandas_kind(pd.Series(cells[~is_text])), pd.Series(cells[is_text], dtype="string")
    is_mark, is_stray = _strays(words.str.strip(), counts[is_text], counts.sum())
    # A spreadsheet gives each cell its own type, which settles what the column holds.
    if (kind == "numbers" or kind == "dates") and is_stray.all():
        return Reading(kind, tuple(words), parses=kind == "numbers" and bool(is_mark.all()))
    return _read_strings(pd.Series(list(map(str, cells)), dtype="string"), counts)


def _strays(texts: "pd.Series[str]", counts: Array, n_cells: int) -> tuple[Array, Array]:
    """Find the usual marks for a missing value, and those with any rare text that says no more."""
    is_mark = texts.str.fullmatch(_MARK).to_numpy(bool)
    is_word = ~is_mark & ~texts.str.contains("[0-9]").to_numpy(bool)
    is_word[is_word] = [not _says_a_value(text) for text in texts[is_word]]
    return is_mark, is_mark | (is_word & (counts[is_word].sum() <= _STRAY_SHARE * n_cells))


def _says_a_value(text: str) -> bool:
    """Tell text such as "<5" from text that may stand for a missing value."""
    return bool(re.search(r"\d|∞|(?i:^.?inf(?:inity)?$)", text)) and not re.fullmatch(_MARK, text)


def _read_strings(texts: "pd.Series[str]", counts: Array) -> Reading | None:
    """Judge the distinct `texts` of a column, each of which has a count of rows."""
    bare = texts.str.strip()
    is_mark, is_stray = _strays(bare, counts, counts.sum())
    if is_stray.all():
        return None
    ends, cells, strays = np.cumsum(counts[~is_stray]), bare[~is_stray], tuple(texts[is_stray])
    rows = np.linspace(0, ends[-1] - 1, min(ends[-1], _SAMPLE))
    sample = cells.iloc[np.searchsorted(ends, rows, "right")].tolist()
    if _are_mostly(DATE, sample) and (reading := _read_dates(cells, sample, strays)):
        return reading
    if not _are_mostly(_AMOUNT, sample):
        return None
    return _read_amounts(cells, strays, has_only_marks=bool((is_mark == is_stray).all()))


def _are_mostly(pattern: re.Pattern[str], sample: list[str]) -> bool:
    return 2 * sum(bool(pattern.fullmatch(cell)) for cell in sample) > len(sample)


def _read_amounts(
    cells: "pd.Series[str]", strays: tuple[str, ...], has_only_marks: bool
) -> Reading | None:
    is_number = cells.str.fullmatch(_NUMBER).to_numpy(bool)
    others = cells[~is_number].tolist()
    parses = has_only_marks and not others
    has_fractions = cells[is_number].str.contains(r"\.[0-9]*[1-9]|[eE]-").any()
    padded = cells[cells.str.match("0[0-9]")]
    if len(padded) > (_STRAY_SHARE * len(cells) if has_fractions else 0):
        return Reading("codes", parses=parses)
    # Whole numbers that only a mark has made text would otherwise have loaded as numbers.
    if not others and not len(padded) and (has_fractions or (strays and has_only_marks)):
        return Reading("numbers", strays, parses)
    amounts = list(filter(None, map(_AMOUNT.fullmatch, others)))
    if not has_fractions and not any(_MEASURED.search(amount[0]) for amount in amounts):
        has_many_units = len({amount["unit"] for amount in amounts}) > _MOST_UNITS
        if len(cells) <= FEW_VALUES or has_many_units or len(others) - len(amounts) > FEW_VALUES:
            return None if 2 * len(others) > len(cells) else Reading("codes", parses=parses)
    if others or len(padded):
        doubt, cell = "amounts that are not plain numbers", [*others, *padded][0]
    else:
        doubt, cell = f"{len(cells):,} whole numbers that could be amounts or codes", cells.iloc[0]
    return Reading("unclear", strays, parses, doubt=doubt, cell=cell)


def _read_dates(
    cells: "pd.Series[str]", sample: list[str], strays: tuple[str, ...]
) -> Reading | None:
    few, misfits = pd.Series(sample, dtype="string"), {}
    for form in formats_of(filter(DATE.fullmatch, sample[:: len(sample) // _GLANCE + 1])):
        if parse_dates(few, form).notna().mean() > 0.5:
            misfits[form] = cells[parse_dates(cells, form).isna()]
    # Formats that differ only in spelling, as they may for May, count once.
    by_order = {
        bool(re.search("%d.*%m", form)) + 2 * form.startswith("%y"): form
        for form in reversed(misfits)
        if misfits[form].empty
    }
    formats, cell = tuple(form for _, form in sorted(by_order.items())), cells.iloc[0]
    if len(formats) == 1 and has_clear_century(cells, formats[0]):
        return Reading("dates", strays, formats=formats)
    if formats:
        doubt = f"dates that don't say their {'order' if len(formats) > 1 else 'century'}"
    elif misfits:
        doubt, cell = "dates that fit no one format", min(misfits.values(), key=len).iloc[0]
    else:
        is_named = len(set(re.findall(r"[^\W\d_]+", " ".join(sample)))) <= _MOST_DATE_WORDS
        are_periods = len(cells) > FEW_VALUES and _are_mostly(PERIOD, sample)
        if not (is_named and (are_periods or _are_mostly(FULL_DATE, sample))):
            return None
        doubt = "dates or times in an unknown format"
    return Reading("unclear", strays, formats=formats, resembles="dates", doubt=doubt, cell=cell)


def read_values(column: "pd.Series[Any]", kind: str, form: str, name: str) -> "pd.Series[Any]":
    """Return text or mixed objects as numbers, or as dates in a format. Strays become missing.

    A value that is written in some other way is refused, since it would be lost.
    """
    values, is_misfit = _parse_column(column, kind, form)
    if is_misfit.any():
        wanted = "plain numbers" if kind == "numbers" else f"dates in the format {form or None!r}"
        advice = f"The model reads {wanted} there. Write it so, or convert the column to {kind}."
        refuse_cells(column, is_misfit, name, "unreadable", advice)
    return values


def _parse_column(column: "pd.Series[Any]", kind: str, form: str) -> tuple["pd.Series[Any]", Array]:
    """Return the values, and a mask of the text that says a value and gave none."""
    codes, distinct = column.factorize()
    cells = pd.Series([*distinct.tolist(), None], dtype=object)  # a missing value has the code -1
    is_text = np.array([isinstance(cell, str) for cell in cells])
    values: pd.Series[Any] = cells.mask(is_text)
    if kind == "numbers":
        values = pd.Series(list(map(_parse, cells)))
    elif form:
        values = parse_dates(cells.astype("string").fillna("").str.strip(), form)
        is_text[:-1] = True
    is_misfit = is_text & values.isna().to_numpy()
    is_misfit[is_misfit] = [_says_a_value(str(cell).strip()) for cell in cells[is_misfit]]
    return values.take(codes).set_axis(column.index), is_misfit[codes]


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
