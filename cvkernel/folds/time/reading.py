"""Read the times of the rows, and points in time among them."""

import numbers
from typing import Any

import numpy as np

from cvkernel.data import containers
from cvkernel.data.columns import as_array, missing_mask, refuse_rows, require_finite, require_rows
from cvkernel.folds.time.timeline import Timeline
from cvkernel.kernels.jit import Array


def read_timeline(times: Any, name: str = "times") -> Timeline:
    """Read a number, a datetime or a duration per row."""
    source = times
    if containers.is_table(times) and times.shape[1] == 1:
        source = (
            times.iloc[:, 0]
            if containers.is_pandas(times)
            else times[containers.column_names(times)[0]]
        )
    zone = getattr(getattr(source, "dtype", None), "time_zone", None)  # Polars
    zone = zone or getattr(getattr(source, "type", None), "tz", None)  # Arrow
    if containers.is_pandas_column(source) and not isinstance(source.dtype, np.dtype):
        import pandas as pd

        column = pd.Series(source)
        if isinstance(column.dtype, pd.PeriodDtype):
            source = column.dt.to_timestamp()
        elif column.dtype.kind == "M" and getattr(column.dt, "tz", None) is not None:
            source, zone = column.dt.tz_convert(None), column.dt.tz
    values = as_array(source, name)
    require_rows(len(values), name)
    if values.ndim != 1:
        raise ValueError(f"{name} must be one column, but has the shape {values.shape}.")
    if values.dtype.kind in "OmM" and (missing := missing_mask(values)).any():
        refuse_rows(times, missing, name, "missing")
    if values.dtype.kind == "O":
        zone = zone or _zone_of(values)
        values = _read_objects(values, name)
    if values.dtype.kind not in "iufmM":
        raise ValueError(
            f"{name} must be numbers or datetimes, but has {values[:1].tolist()[0]!r:.40}. Text "
            "sorts wrongly: convert it with pandas.to_datetime, giving the format."
        )
    if values.dtype.kind == "f":
        require_finite(times, name)
        return Timeline(values.astype(np.float64))
    unit = str(values.dtype) if values.dtype.kind in "mM" else None
    return Timeline(values.astype(np.int64), 0, unit, zone and _as_zone(zone))


def _zone_of(values: Array) -> Any:
    zones = {getattr(value, "tzinfo", None) for value in values}
    return zones.pop() if len(zones) == 1 else "UTC"


def _as_zone(zone: Any) -> Any:
    import pandas as pd

    return pd.Timestamp(0, tz=zone).tz


def _read_objects(values: Array, name: str) -> Array:
    import pandas as pd

    kind = pd.api.types.infer_dtype(values)
    if kind == "date":
        return values.astype("datetime64[D]")
    if kind.startswith("datetime"):
        if len({getattr(value, "tzinfo", None) is None for value in values}) > 1:
            raise ValueError(f"{name} mixes datetimes with and without a time zone.")
        return np.asarray(pd.to_datetime(values, utc=True).tz_convert(None))
    return values if kind in ("string", "mixed") else np.asarray(pd.Series(values).infer_objects())


def read_cutoffs(cutoffs: Any, timeline: Timeline) -> list[float]:
    """Return the cutoffs in order, as counts of the timeline's unit."""
    if np.ndim(cutoffs) > 1 or not np.size(cutoffs):
        raise ValueError("cutoffs must be a list of one or more times.")
    counts = sorted(_count(time, timeline) for time in (cutoffs if np.ndim(cutoffs) else [cutoffs]))
    if len(set(counts)) < len(counts):
        raise ValueError("cutoffs holds the same time twice, which would be the same fold twice.")
    return counts


def _count(time: Any, timeline: Timeline) -> float:
    import pandas as pd

    if pd.isna(time):
        raise ValueError("cutoffs has a missing value.")
    if is_number(time) != (timeline.unit is None):
        kind = "numbers" if timeline.unit is None else "not numbers"
        raise ValueError(f"The times are {kind}, and cutoffs must be alike, but has {time!r:.40}.")
    if timeline.unit is None:
        return float(time) if timeline.times.dtype.kind == "f" else int(-(-time // 1))
    if not timeline.has_dates:
        return timeline.count(pd.Timedelta(time))
    if isinstance(time, str):
        text, time = time, pd.to_datetime(time, format="ISO8601", errors="coerce")
        if pd.isna(time):
            raise ValueError(f'cutoffs has {text!r:.40}. Write dates as "2024-01-31".')
    moment = time.start_time if isinstance(time, pd.Period) else pd.Timestamp(time)
    if moment.tz is not None and timeline.zone is None:
        raise ValueError("cutoffs has a time zone, but the times have none.")
    return timeline.count(moment)


def is_number(value: Any) -> bool:
    """Tell whether a value is a plain number. NumPy counts its durations among the integers."""
    return isinstance(value, numbers.Real) and not isinstance(value, np.timedelta64)
