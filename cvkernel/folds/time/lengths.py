"""Lengths of time: a count of the times' unit, or a pandas offset that follows the calendar."""

import datetime
import math
import numbers
import re
from typing import Any, TypeAlias

import numpy as np

from cvkernel.folds.time.reading import is_number
from cvkernel.folds.time.timeline import Timeline

Length: TypeAlias = Any

_CALENDAR_TEXT = re.compile(r"\s*-?\d*\s*(M[SE]|[QY][SE](-[A-Z]{3})?|B)\s*")
"""Matched first, since pandas would read "3MS" as a duration of three milliseconds."""
_MONTHS = {"Month": 1, "Quarter": 3, "Year": 12}


def read_length(value: Any, name: str, timeline: Timeline, *, is_step: bool = False) -> Length:
    """Check a length. One that `is_step` must be a whole number of units, and not zero."""
    amount: Any
    if timeline.unit is None and not is_number(value):
        raise ValueError(f"The times are numbers, so {name} must be one, not {value!r:.40}.")
    if is_number(value) and (timeline.unit is None or value == 0 or _unit(timeline)[0] in "YMWD"):
        amount = int(value) if isinstance(value, numbers.Integral) else float(value)
    elif not is_number(amount := _read_with_unit(value, name, timeline)):
        if not timeline.has_dates:
            raise ValueError(f"The times are durations, so {name} can't follow the calendar.")
        if not shift(0, amount, 1, timeline) > 0:
            raise ValueError(f"{name} must be more than zero, but is {value!r}.")
        return amount
    if not 0 <= amount < math.inf or (is_step and not amount):
        least = "more than zero" if is_step else "zero or more"
        raise ValueError(f"{name} must be {least}, and finite, but is {value!r}.")
    if timeline.times.dtype.kind == "f":
        return float(amount)
    if is_step and amount % 1:
        raise ValueError(f"{name} must be a whole number of the times' unit, but is {value!r}.")
    return math.floor(amount)  # as an integer, since nanoseconds don't fit a float


def _unit(timeline: Timeline) -> tuple[Any, int]:
    return np.datetime_data(str(timeline.unit))


def _read_with_unit(value: Any, name: str, timeline: Timeline) -> Any:
    import pandas as pd
    from pandas.tseries.frequencies import to_offset

    given, (unit, size) = value, _unit(timeline)
    if isinstance(value, str) and _CALENDAR_TEXT.fullmatch(value):
        value = to_offset(value.strip())
    if isinstance(value, pd.offsets.Day | pd.offsets.Week):
        value = pd.Timedelta(days=value.n * (7 if isinstance(value, pd.offsets.Week) else 1))
    elif isinstance(value, pd.offsets.BaseOffset) and not isinstance(value, pd.offsets.Tick):
        return value
    is_text = isinstance(value, str) and not value.replace(".", "").strip().isdigit()
    try:
        if not is_text and not isinstance(
            value, datetime.timedelta | np.timedelta64 | pd.offsets.Tick
        ):
            raise ValueError("it has no unit")
        duration = pd.Timedelta(value).to_timedelta64()
    except ValueError as error:
        raise ValueError(
            f'The times are datetimes, so {name} needs a unit, such as "7D", "3MS" for three '
            f"months, or a timedelta, but is {given!r:.40}."
        ) from error
    if unit in ("Y", "M"):
        raise ValueError(f"The times count months or years, so {name} must too, not {given!r}.")
    return float(duration / np.timedelta64(size, unit))


def by_local_days(length: Length, timeline: Timeline) -> Length:
    """Make whole days follow the time zone, in which a day may have 23 or 25 hours."""
    if timeline.zone is None or not length or not is_number(length):
        return length
    import pandas as pd

    unit, size = _unit(timeline)
    days, rest = divmod(length, int(np.timedelta64(1, "D") // np.timedelta64(size, unit)))
    return length if rest else pd.DateOffset(days=days)


def _months(offset: Any) -> int:
    """Return the months in an offset of whole months, quarters or years, and otherwise 0."""
    kind = type(offset).__name__
    if kind == "DateOffset" and offset.kwds.keys() <= {"months", "years"}:
        return int(offset.n * (offset.kwds.get("months", 0) + 12 * offset.kwds.get("years", 0)))
    return int(offset.n * _MONTHS.get(kind.removesuffix("Begin").removesuffix("End"), 0))


def shift(time: float, length: Length, times: int, timeline: Timeline) -> float:
    """Move a time by a length, some number of `times`. Offsets move by the local clock."""
    if is_number(length):
        return time + length * times  # type: ignore[no-any-return]
    import pandas as pd

    offset = pd.DateOffset(months=months) if (months := _months(length)) else length
    return timeline.count(timeline.local(time) + offset * times) if times else time


def end_of_period(time: float, length: Length, timeline: Timeline) -> float | None:
    """Return when the month, quarter or year that holds `time` ends, if `length` counts those."""
    if is_number(length) or not _months(length):
        return None
    import pandas as pd

    kind, day = type(length).__name__, timeline.local(time).normalize()
    if kind.endswith("End"):
        return timeline.count(length.rollforward(day) + pd.Timedelta(days=1))
    return timeline.count(day + (pd.offsets.MonthBegin() if kind == "DateOffset" else length.base))


def longest(length: Length, timeline: Timeline) -> float:
    """Return the most units that a length reaches back from any day in the timeline's span."""
    if is_number(length):
        return length  # type: ignore[no-any-return]
    import pandas as pd

    last = timeline.local(timeline.times.max())
    first = max(timeline.local(timeline.times.min()), last - pd.Timedelta(days=4 * 366))
    days = map(timeline.count, pd.date_range(first, last, normalize=True))
    return max(day - shift(day, length, -1, timeline) for day in days)
