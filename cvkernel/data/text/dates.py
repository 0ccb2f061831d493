"""Find the formats that dates in text may have. pandas parses them."""

import re
from collections.abc import Iterable

import pandas as pd

ISO = "ISO8601"
_WORD = r"[^\W\d_]{3,}"
_GAP = r"(?:[\s,./-]+(?:de |of )?|(?:st|nd|rd|th|er),? (?:of )?)"
_YEAR = r"(?:1[5-9]|2[01])\d\d"
_CLOCK = r"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?:\s?[AaPp][Mm])?"
_DAY = (
    rf"{_YEAR}[-/.年년]\s?\d\d?[-/.月월]\s?\d\d?|\d\d?[-/.]\s?\d\d?[-/.]\s?{_YEAR}"
    rf"|\d\d?{_GAP}{_WORD}{_GAP}(?:{_YEAR}|\d\d)|{_WORD}{_GAP}\d\d?{_GAP}{_YEAR}"
    rf"|{_YEAR}{_GAP}{_WORD}{_GAP}\d\d?"
)
FULL_DATE = re.compile(rf"(?:{_WORD}[.,]*\s)?(?:{_DAY})\D{{0,4}}(?:\d\d?[:.h時时]\d.{{0,24}})?")
"""A day, in any language, perhaps with its weekday and a time."""
PERIOD = re.compile(
    rf"{_YEAR}(?:[-/年](?:0?[1-9]|1[0-2])月?|[- ]?[QWM]\d\d?)|(?:\d\d?|Q\d|{_WORD}){_GAP}{_YEAR}"
    rf"|(?:-?\d+ days?,? \+?)?\d*{_CLOCK}|-?\d+ days?"
)
"""A month, a week, a time of day or a duration. A few of them may well be labels."""
DATE = re.compile(
    rf"{FULL_DATE.pattern}|{PERIOD.pattern}"
    rf"|\d\d?[-/.]\d\d?[-/.]\d\d(?:,?\s{_CLOCK})?|{_WORD}[- ]\d\d"
)
"""Also the forms with a short year, which codes have too."""

_ZONE = r"(?:Z|[+-]\d\d(?::?\d\d)?)$"
_MONTHS = "January|February|March|April|June|July|August|September|October|November|December"
_FIELDS = (
    ("%", "%%"),
    (r"\d\d?:\d\d(?=.*[AP]M)", "%I:%M"),
    (rf"(?<=:\d\d)(\.\d+)?( ?){_ZONE}", r"\1\2%z"),
    (r"\d\d?:\d\d", "%H:%M"),
    (r"%M:\d\d", "%M:%S"),
    (r"%S\.\d+", "%S.%f"),
    (r"[AP]M\b", "%p"),
    (r"\b(?:UTC|GMT)$", "%Z"),
    (r"\d{4}", "%Y"),
    (r"\b[a-z]{3,6}day\b", "%A"),
    (r"\b(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)\b", "%a"),
    (_MONTHS, "%B"),
    (r"Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec", "%b"),
)


def formats_of(cells: Iterable[str]) -> list[str]:
    """List each format that one of the cells may be written in."""
    return list(dict.fromkeys(form for cell in cells for form in _formats(cell)))


def _formats(cell: str) -> Iterable[str]:
    # pandas' own guess gives one order of day and month, and warns when it is not the one asked.
    if re.match(r"\d{4}-\d", cell):
        yield ISO + "%z" * bool(re.search(rf":.*{_ZONE}", cell))
    for pattern, code in _FIELDS:
        cell = re.sub(pattern, code, cell, flags=re.IGNORECASE)
    known = "y" * ("%Y" in cell) + "m" * ("%b" in cell.lower())
    template, n_numbers = re.subn(r"\d+", "%{}", cell.replace("{", "{{").replace("}", "}}"))
    orders = ["ymd"] if cell.startswith("%Y") else ["dmy", "mdy", *["ymd"] * ("y" not in known)]
    for order in orders:
        fields = [field for field in order if field not in known]
        if n_numbers <= len(fields):  # a month has no day
            yield template.format(*(f for f in fields if f != "d" or n_numbers == len(fields)))


def has_clear_century(texts: "pd.Series[str]", form: str) -> bool:
    """Tell whether any short years keep their order, away from where 68 is 2068 and 69 is 1969."""
    if "%y" not in form:
        return True
    return "%d" in form and bool(parse_dates(texts, form).dt.year.between(1980, 2049).all())


def clock_of_format(form: str) -> str:
    """Tell what dates in this format count from, in the words of `clock_of`."""
    if not (form.startswith(ISO) or "%y" in form.lower()):
        return "text"  # times of day, which pandas puts on a day in 1900
    return f"dates {'with' if '%z' in form.lower() else 'without'} a time zone"


def parse_dates(texts: "pd.Series[str]", form: str) -> "pd.Series[pd.Timestamp]":
    """Return the times, in UTC if they have a zone, and NaT for text in any other format."""
    fits = texts.str.contains("[0-9]")  # pandas reads "today" in every format
    if form.startswith(ISO):
        fits &= texts.str.match(r"\d{4}-") & (texts.str.contains(f":.*{_ZONE}") == (form != ISO))
        form = ISO
    times = pd.to_datetime(texts.where(fits), format=form, errors="coerce", utc=True)
    return times.dt.tz_convert(None)
