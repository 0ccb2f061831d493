"""What a column of text is read as, and that the advice for a refused one keeps its values."""

# ruff: noqa: RUF001

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cvkernel.data.text.advice import refuse_unclear
from cvkernel.data.text.categories import respell, respell_by_shape, shapes_of
from cvkernel.data.text.readings import parse_numbers, read_text_columns, read_values
from tests.optional import pl

ROWS = np.arange(300)
DECIMALS, WHOLE = [f"{row}.25" for row in ROWS], [str(1000 + row) for row in ROWS]
DAYS = pd.Series(pd.date_range("2023-01-01", periods=300, freq="2D"))
TIMES = DAYS + pd.to_timedelta(ROWS * 277, "s")
EARLY = DAYS[DAYS.dt.day <= 12]
MONTHS = "janv. févr. mars avr. mai juin juil. août sept. oct. nov. déc.".split()  # noqa: SIM905
CELLS = {
    "numbers": [
        DECIMALS,
        [*DECIMALS, "?", " ", "N/A", "tbd", "#DIV/0!", "k.A.", " -1.5e3 ", "7"],
        [*["?"] * 900, *DECIMALS],
        [*ROWS.tolist(), "?"],
        [*WHOLE, "?"],
        ["1", "2", "3", "?"] * 50,
        ["1.5", "2.5"] * 50,
    ],
    "dates": [[*DAYS, "?"], [*DAYS.astype(str), "today", "0000-00-00"]],
    "codes": [
        ["1", "2", "3"] * 50,
        [*[None] * 300, "1.43", "45", "<0.2"],
        ["0", "1", "2", "3+"] * 50,
        [*"123" * 50, "X"],
        [*WHOLE, "01234"],
        [f"{row:03}.5" for row in ROWS],
        [*WHOLE, *(f"PC {row}" for row in range(30))],
    ],
    "unclear": [
        WHOLE,
        [*WHOLE, "X"],
        [f"{row}.0" for row in ROWS],
        ["1,5", "2,5"] * 50,
        ["5%", "10%"] * 50,
        [*DECIMALS, "1,234.5"],
        [*DECIMALS, "<0.2"],
        [*DECIMALS, "inf"],
        [*DECIMALS, *["too low"] * 60],
        *([form.format(row) for row in ROWS] for form in ("{} kg", "{}元", "₹1,23,{:03}", "١{}٫٥")),
        *(EARLY.dt.strftime(form) for form in ("%d/%m/%Y", "%m/%d/%Y %H:%M", "%d.%m.%Y")),
        *(DAYS.dt.strftime(form) for form in ("%d/%m/%y", "%d-%b-%y", "%b-%y", "%Y-W%W")),
        [f"{day.day} {MONTHS[day.month - 1]} {day.year}" for day in DAYS],
        [*DAYS.dt.strftime("%d/%m/%Y"), "2024-01-05"],
        [*DAYS.astype(str), "2023-02-30"],
        [f"5/28/{year}" for year in range(45, 99)],
        [*TIMES.astype(str), "2024-01-05 10:00:00+01:00"],
        [*DAYS, "13/01/2024"],
        (TIMES - DAYS[0]).astype(str),
    ],
    None: [
        *([form.format(row) for row in ROWS] for form in ("10.0.0.{}", "P-{}", "E{}.9", "Lot {}")),
        [f"{row} Turner St" for row in ROWS],
        [f"{row % 40}{'ABCDEF'[row % 6]}" for row in ROWS],
        [f"{row % 60 + 40}-{row % 50 + 40}-77" for row in ROWS],
        [f"INV-2024-{row}" for row in ROWS],
        ["36 months", "60 months"] * 50,
        ["1.0x", "2.0x"] * 50,
        ["<30", ">30", "NO"] * 50,
        ["Spring 2023", "Fall 2023"] * 50,
        ["Jan", "Feb", "Monday"] * 50,
        ["red", "green", "7"] * 50,
        ["?", "", None],
        [[1], [2], "3"],
    ],
}


@pytest.mark.parametrize(
    ("cells", "verdict"),
    [
        pytest.param(list(cells), verdict, id=f"{verdict}-{list(cells)[-1]}")
        for verdict, columns in CELLS.items()
        for cells in columns
    ],
)
def test_what_a_column_is_read_as(cells, verdict):
    reading = read_text_columns(pd.Series(cells)).columns.get(0)
    assert (reading and reading.verdict) == verdict


@pytest.mark.parametrize(
    ("times", "form"),
    [
        *((DAYS, form) for form in ("%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", " %d.%m.%Y")),
        *((DAYS, form) for form in ("%d %b %Y", "%A, %B %d, %Y", "%m/%d/%y", "%Y年%m月%d日")),
        *((TIMES, form) for form in ("%Y-%m-%dT%H:%M:%SZ", "%Y-%m-%d %H:%M:%S UTC")),
        *((TIMES, form) for form in ("%m/%d/%Y %I:%M:%S %p", "%d-%m-%Y %H:%M:%S.%f +0000")),
        *((DAYS[DAYS.dt.day == 1], form) for form in ("%Y-%m", "%m/%Y", "%B %Y")),
        (TIMES - DAYS + pd.Timestamp("1900"), "%H:%M:%S"),
        (pd.Series(pd.date_range("2024-05-01", periods=9)), "%d %B %Y"),
    ],
)
def test_dates_with_one_reading_come_back_from_text(times, form):
    texts = pd.concat([times.dt.strftime(form), pd.Series(["n/a"], [-1])])
    reading = read_text_columns(texts).columns[0]
    assert (reading.verdict, reading.strays) == ("dates", ("n/a",))
    assert read_values(texts, "dates", reading.format, "X").tolist() == [*times, pd.NaT]


def test_offsets_that_change_with_the_season_are_one_clock():
    zoned = DAYS.dt.tz_localize("Europe/Paris")
    texts = zoned.astype(str)
    found = read_values(texts, "dates", read_text_columns(texts).columns[0].format, "X")
    assert found.tolist() == zoned.dt.tz_convert(None).tolist()


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False) | st.none(), min_size=1))
def test_numbers_come_back_from_text_to_the_last_bit(values):
    texts = pd.Series(["?" if value is None else repr(value) for value in values])
    np.testing.assert_array_equal(parse_numbers(texts), np.array(values, float))


def follow_advice(X):
    """Run each line of code in the refusal, and return the columns that come of it by purpose."""
    with pytest.raises(ValueError, match="more than one way") as caught:
        refuse_unclear(X, read_text_columns(X))
    names = {"X": X, "pd": pd, "pl": pl}
    if start := re.search(r"Start from (.*)\.", str(caught.value)):
        names["X"] = eval(start[1], names)
    found = {}
    for purpose, code in re.findall(r"For (\w+)[^:]*: ((?:pd|pl|X)\b.*)", str(caught.value)):
        column = eval(code, names)
        column = X.select(column).to_series().to_pandas() if hasattr(X, "with_columns") else column
        found.setdefault(purpose, []).append(column)
    assert found["categories"][0].dtype == "category"
    return found


tables = pytest.mark.parametrize(
    "wrap",
    [
        pd.DataFrame,
        lambda c: pl.DataFrame(c),
        pa.table,
        lambda c: np.array([*c.values()], object).T,
    ],
)
AMOUNTS = (ROWS - 20) * 37.25


@tables
@pytest.mark.parametrize(
    "spell",
    [
        lambda v: f"{v:.2f}".replace(".", ","),
        lambda v: f"{v:,.2f} €".translate(str.maketrans(",.", ".,")),
        lambda v: f"{v:_.2f}".translate(str.maketrans("_.-", "\u202f,−")),
        lambda v: f"CHF {v:_.2f}".replace("_", "'"),
        lambda v: f"${v:,.2f}" if v >= 0 else f"(${-v:,.2f})",
        lambda v: f"{v}%",
    ],
)
def test_the_advice_for_amounts_keeps_them(wrap, spell):
    [found] = follow_advice(wrap({"v": [*map(spell, AMOUNTS), "-", "#DIV/0!"]}))["numbers"]
    np.testing.assert_array_equal(found, [*AMOUNTS, np.nan, np.nan])


@pytest.mark.parametrize(
    "cells", [["1.5k", "2.5M"], ["1.5", "2,5"], ["1.5-", "2.5"], ["Rs. 1.5", "Rs. 2"]]
)
def test_no_code_is_given_that_would_change_an_amount(cells):
    assert "numbers" not in follow_advice(pd.DataFrame({"v": cells * 9}))


@tables
def test_the_advice_offers_each_possible_reading(wrap):
    point, comma = follow_advice(wrap({"v": ["1,250", "750"] * 9}))["numbers"]
    assert (point[0], comma[0]) == (1250, 1.25)
    found = follow_advice(wrap({"v": [*EARLY.dt.strftime("%d/%m/%Y"), "?"]}))["dates"]
    assert [column.tolist() == [*EARLY, pd.NaT] for column in found] == [False, True]


def test_a_refusal_names_the_cell_at_fault():
    X = pd.DataFrame({"day": DAYS.astype(str), "dose": DECIMALS}).set_axis(ROWS + 1)
    X.iloc[57, 0], X.iloc[9, 1] = "2023-02-30", " <0.2"
    with pytest.raises(
        ValueError, match=r"(?s)'2023-02-30' at row 57 \(index 58.*' <0.2' at row 9"
    ):
        refuse_unclear(X, read_text_columns(X))


def test_case_and_spaces_tell_apart_only_categories_that_they_told_apart_before():
    known, new = ["New York", "ab", "AB"], ["newyork", " NEW  YORK", "ab", "AB", "Ab", "Paris"]
    assert respell(new, known) == ["New York", "New York", "ab", "AB", "Ab", "Paris"]


texts = st.lists(st.text("aAbB éÉ-", max_size=4), unique=True)


@given(texts, texts)
def test_shapes_respell_as_the_categories_do(known, new):
    assert respell_by_shape(new + known, shapes_of(known)) == respell(new + known, known)
