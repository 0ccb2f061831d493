"""Say how columns of text are read, and how to convert those that would take a guess."""

# ruff: noqa: RUF001

import re
from typing import Any

import pandas as pd

from cvkernel.data import containers
from cvkernel.data.columns import first_cell
from cvkernel.data.kinds import column_at, column_kinds
from cvkernel.data.text.readings import Reading, Readings
from cvkernel.data.wording import listed

_MOST_COLUMNS = 10
_PLAIN_AMOUNT = r"([^\d.,]*)[.,]?\d(?:[\d\s.,'’_]*\d)?([^\d.,-]*)"
_DECIMAL_POINT = r"\.(?:\d\d?|\d{4,})(?!\d)|(?:,\d{3}|\d{4}|^\D*0)\.|,\d+,"


def describe(X: Any, readings: Readings) -> list[str]:
    """Say how each column of text with numbers or dates is read, and which columns are empty."""
    notes = []
    for i, reading in readings.columns.items():
        kind = "categories" if reading.verdict == "codes" else reading.verdict
        form = f" ({reading.format})" if reading.format.startswith("%") else ""
        strays = f", with {listed(reading.strays, 3)} as missing values" if reading.strays else ""
        notes.append(f"The text column {readings.names[i]!r} is read as {kind}{form}{strays}.")
    kinds = column_kinds(X) if containers.is_table(X) else ()
    if empty := [readings.names[i] for i, kind in enumerate(kinds) if kind == "empty"]:
        notes.append(f"X has no values in {listed(empty, 5)}.")
    return notes


def refuse_unclear(X: Any, readings: Readings) -> None:
    """Name a cell of each unclear column, with code for the table's library that settles it."""
    unclear = [(i, found) for i, found in readings.columns.items() if found.verdict == "unclear"]
    if not unclear:
        return
    table, is_polars = X if containers.is_table(X) else pd.DataFrame(X), containers.is_polars(X)
    lines = ["X has text that could be read in more than one way."]
    if not (is_polars or isinstance(X, pd.DataFrame)):
        lines[0] += f" Start from {'X.to_pandas()' if table is X else 'pd.DataFrame(X)'}."
    for i, reading in unclear[:_MOST_COLUMNS]:
        name, column = readings.names[i], column_at(table, i)
        texts = column.astype("string").str.strip()
        cell = first_cell(column, (texts == reading.cell).to_numpy(bool, na_value=False))
        code = f"pl.col({name!r})" if is_polars else f"X[{name!r}]"
        if reading.resembles == "dates":
            ways = _to_dates(code, reading, is_polars)
        else:
            code_of_text = f"{code}.astype(str)" if column.dtype == object else code
            ways = _to_numbers(code if is_polars else code_of_text, texts.dropna(), is_polars)
        category = ".cast(pl.Categorical)" if is_polars else '.astype("category")'
        lines += [f"{name!r} has {reading.doubt}, such as {cell}.", *ways]
        lines.append(f"  For categories: {code}{category}")
    if rest := [readings.names[i] for i, _ in unclear[_MOST_COLUMNS:]]:
        lines.append(f"So do {listed(rest, 20)}.")
    raise ValueError("\n".join(lines))


def _to_dates(code: str, reading: Reading, is_polars: bool) -> list[str]:
    """Only a format that is known to fit every date may pass over the strays."""
    if is_polars:
        call, lenient = f"{code}.str.strip_chars().str.to_datetime(", ", strict=False"
    else:
        call, lenient = f"pd.to_datetime({code}.str.strip(), ", ', errors="coerce"'
    lenient *= bool(reading.strays)
    known = [f"  For dates: {call}format={form!r}{lenient})" for form in reading.formats]
    return known or [f"  For dates, once all are in one format: {call}format=...)"]


def _to_numbers(code: str, texts: "pd.Series[str]", is_polars: bool) -> list[str]:
    """Give code for each decimal sign that the cells allow, if dropping the rest loses nothing."""
    cells = [cell for cell in texts.unique() if re.search(r"\d", cell) and cell[0] != "#"]
    amounts = [re.fullmatch(_PLAIN_AMOUNT, cell) for cell in cells]
    units = {re.sub(r"[-+−–()<>≤≥~=\s]", "", found[1] + found[2]) for found in amounts if found}
    has_point, has_comma = (
        any(re.search(_DECIMAL_POINT, cell.translate(swap)) for cell in cells)
        for swap in (str.maketrans("", ""), str.maketrans(".,", ",."))
    )
    if not all(amounts) or len(units) > 1 or (has_point and has_comma):
        return ["  For numbers: write all cells in one unit and notation, as in -1234.5."]
    is_open = not (has_point or has_comma) and re.search("[.,]", "".join(cells))
    ways = []
    for sign in ".," if is_open else "," if has_comma else ".":
        steps = [("[(−–]", "-")] if re.search("[(−–]", "".join(cells)) else []
        steps += [(f"^[^0-9]*$|^#.*|[^0-9{sign}-]", ""), *[(",", ".")] * (sign == ",")]
        if is_polars:
            calls = "".join(f".str.replace_all({old!r}, {new!r})" for old, new in steps)
            call = f"{code}{calls}.cast(pl.Float64, strict=False)"
        else:
            calls = "".join(f".str.replace({old!r}, {new!r}, regex=True)" for old, new in steps)
            call = f"pd.to_numeric({code}{calls})"
        ways.append(f"  For numbers{f' with the decimal sign {sign!r}' * bool(is_open)}: {call}")
    return ways
