"""`make_time_folds`: train on the past, and score on what follows."""

import datetime
import math
import numbers
from typing import Any

import numpy as np

from cvkernel.data import containers
from cvkernel.data.columns import as_array, missing_mask, refuse_rows, require_finite, require_rows
from cvkernel.data.options import require_count
from cvkernel.folds.layouts import Forward
from cvkernel.folds.plan import FoldPlan
from cvkernel.folds.timeline import Timeline
from cvkernel.kernels.jit import Array
from cvkernel.kernels.periods import period_starts


def make_time_folds(times: Any, n_splits: int = 5, *, gap: Any = 0, window: Any = None) -> FoldPlan:
    """Cut time into `n_splits + 1` periods of about equal rows, and score all but the first.

    Rows may come in any order, and equal times stay together.

    Parameters
    ----------
    times
        A number or a datetime per row, with or without a time zone.
    gap
        The time left out between a fold's training rows and its scored period.
    window
        How far back the training rows reach. By default, to the start.

    For datetimes, `gap` and `window` are durations: a timedelta, or text such as `"7D"`.

    Examples
    --------
    >>> plan = cvk.make_time_folds([10, 20, 30, 40, 50, 60], 2, gap=10)
    >>> [(train.tolist(), valid.tolist()) for train, valid in plan]
    [([0], [2, 3]), ([0, 1, 2], [4, 5])]
    """
    n_splits = require_count(n_splits, "n_splits", 1)
    values = _read_times(times)
    lag = _read_duration(gap, "gap", values.dtype)
    reach = None if window is None else _read_duration(window, "window", values.dtype)
    number = np.float64 if values.dtype.kind == "f" else np.int64
    layout = _forward(values.astype(number), n_splits, lag, reach)
    index, timeline = containers.copy_of_index(times), Timeline(layout.times, lag)
    return FoldPlan(layout, "forward in time", index=index, timeline=timeline)


def inner_time_folds(times: Array, n_splits: int, gap: float) -> FoldPlan:
    """Make time folds within a training fold. They start later if the gap needs the room."""
    distinct, cuts = period_starts(times, n_splits)
    if gap and cuts[0] - gap <= distinct[0]:
        later = times[times >= distinct[0] + gap]
        distinct, cuts = period_starts(later, n_splits) if len(later) else (later, cuts)
    if len(distinct) <= n_splits:
        raise ValueError(
            f"A training fold has too few distinct times for {n_splits:,} inner folds"
            f"{' after the gap' if gap else ''}. Ask for fewer folds, inner or outer."
        )
    layout = Forward(times, cuts, gap, None)
    return FoldPlan(layout, "forward in time", timeline=Timeline(times, gap))


def _forward(times: Array, n_splits: int, gap: float, window: float | None) -> Forward:
    distinct, cuts = period_starts(times, n_splits)
    if len(distinct) <= n_splits:
        raise ValueError(
            f"{n_splits:,} time folds need {n_splits + 1:,} distinct times, but there are "
            f"{len(distinct):,}. Ask for fewer folds."
        )
    for fold, cut in enumerate(cuts.tolist() if gap or window is not None else ()):
        end = cut - gap
        if end <= distinct.item(0) or (
            window is not None and distinct.item(distinct.searchsorted(end) - 1) < end - window
        ):
            raise ValueError(
                f"Fold {fold} has no training rows. Use a shorter gap, a longer window or "
                "fewer folds."
            )
    return Forward(times, cuts, gap, window)


def _read_times(times: Any) -> Array:
    source = times
    if containers.is_pandas_column(times) and not isinstance(times.dtype, np.dtype):
        import pandas as pd

        column = pd.Series(times)
        if isinstance(column.dtype, pd.PeriodDtype):
            source = column.dt.to_timestamp()
        elif column.dtype.kind == "M" and getattr(column.dt, "tz", None) is not None:
            source = column.dt.tz_convert(None)
    values = as_array(source, "times")
    require_rows(len(values), "times")
    if values.ndim != 1:
        raise ValueError(f"times must be one column, but has the shape {values.shape}.")
    if values.dtype.kind in "OmM" and (missing := missing_mask(values)).any():
        refuse_rows(times, missing, "times", "missing")
    if values.dtype.kind == "O":
        values = _read_objects(values)
    if values.dtype.kind not in "iufmM":
        raise ValueError(
            f"times must be numbers or datetimes, but has {values[:1].tolist()[0]!r:.40}. Text "
            "sorts wrongly: convert it with pandas.to_datetime, giving the format."
        )
    if values.dtype.kind == "f":
        require_finite(times, "times")
    return values


def _read_objects(values: Array) -> Array:
    import pandas as pd

    kind = pd.api.types.infer_dtype(values)
    if kind == "date":
        return values.astype("datetime64[D]")
    if kind.startswith("datetime"):
        if len({getattr(value, "tzinfo", None) is None for value in values}) > 1:
            raise ValueError("times mixes datetimes with and without a time zone.")
        return np.asarray(pd.to_datetime(values, utc=True).tz_convert(None))
    return values if kind in ("string", "mixed") else np.asarray(pd.Series(values).infer_objects())


def _read_duration(value: Any, name: str, dtype: np.dtype[Any]) -> float:
    """Return a duration in the unit in which the times are counted."""
    is_number = isinstance(value, numbers.Real) and not isinstance(value, np.timedelta64)
    amount: float
    if dtype.kind not in "mM":
        if not is_number:
            raise ValueError(f"The times are numbers, so {name} must be one, not {value!r:.40}.")
        amount = int(value) if isinstance(value, numbers.Integral) else float(value)
    elif is_number and (value == 0 or np.datetime_data(dtype)[0] in "YMWD"):
        amount = float(value)
    elif isinstance(value, datetime.timedelta | np.timedelta64) or (
        isinstance(value, str) and not value.replace(".", "").strip().isdigit()
    ):
        import pandas as pd

        unit, count = np.datetime_data(dtype)
        amount = float(pd.Timedelta(value).to_timedelta64() / np.timedelta64(count, unit))  # type: ignore[call-overload]
    else:
        raise ValueError(
            f'The times are datetimes, so {name} needs a unit, such as "7D" or a timedelta, '
            f"but is {value!r:.40}."
        )
    if not 0 <= amount < math.inf:
        raise ValueError(f"{name} must be zero or more, and finite, but is {value!r}.")
    # Whole-number times are compared as integers, since nanoseconds don't fit a float.
    return amount if dtype.kind == "f" else math.floor(amount)
