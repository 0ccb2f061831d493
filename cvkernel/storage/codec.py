"""Store labels, indexes and arrays with no pickle: as JSON, with the arrays beside it."""

import datetime
import decimal
import fractions
import math
import uuid
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from cvkernel.kernels.jit import Array
from cvkernel.storage.indexes import INDEX_BUILDERS, index_parts
from cvkernel.storage.zones import describe_zone, read_zone

_AS_TEXT: dict[str, tuple[type, Callable[[str], Any]]] = {
    "date": (datetime.date, datetime.date.fromisoformat),
    "time": (datetime.time, datetime.time.fromisoformat),
    "decimal": (decimal.Decimal, decimal.Decimal),
    "fraction": (fractions.Fraction, fractions.Fraction),
    "float": (float, float),
    "complex": (complex, complex),
    "uuid": (uuid.UUID, uuid.UUID),
}
_COLLECTIONS: dict[str, type] = {"tuple": tuple, "set": set, "frozenset": frozenset}


def encode(value: Any, arrays: dict[str, Array]) -> Any:
    """Return `value` as JSON data, in which a one-key object tags anything that JSON lacks.

    Arrays go into `arrays`, and an object of no known type becomes its text.
    """
    if isinstance(value, np.generic) and value.dtype.kind not in "mM":
        value = value.item()
    if (
        value is None
        or isinstance(value, str | int)
        or (type(value) is float and math.isfinite(value))
    ):
        return value
    if isinstance(value, list):
        return [encode(item, arrays) for item in value]
    tag, content = _take_apart(value, arrays)
    return {tag: encode(content, arrays)}


def _take_apart(value: Any, arrays: dict[str, Array]) -> tuple[str, Any]:
    if isinstance(value, np.ndarray):
        if value.dtype.kind in "OT":
            return "objects", value.tolist()
        arrays[key := str(len(arrays))] = value
        return "array", key
    if isinstance(value, Mapping):
        return "dict", [list(item) for item in value.items()]
    if isinstance(value, pd.Index):
        return index_parts(value)
    for tag, kind in _COLLECTIONS.items():
        if isinstance(value, kind):
            return tag, list(value)  # type: ignore[call-overload]
    if isinstance(value, bytes):
        return "bytes", value.hex()
    if isinstance(value, pd.Interval):
        return "interval", [value.left, value.right, value.closed]
    if value is pd.NA or value is pd.NaT:
        return "missing", str(value)
    return _time_parts(value) or (
        next((tag for tag, (kind, _) in _AS_TEXT.items() if isinstance(value, kind)), "text"),
        str(value),
    )


def _time_parts(value: Any) -> tuple[str, Any] | None:
    if isinstance(value, np.datetime64 | np.timedelta64):
        return "numpy_time", [value.astype(np.int64), str(value.dtype)]
    if isinstance(value, pd.Timestamp):
        return "instant", [value.to_datetime64(), value.tz and describe_zone(value.tz)]
    if isinstance(value, pd.Timedelta):
        return "duration", [value.to_timedelta64()]
    if isinstance(value, pd.Period):
        return "nth_period", [value.ordinal, value.freqstr]
    if isinstance(value, datetime.datetime):
        zone = value.tzinfo and describe_zone(value.tzinfo)
        return "datetime", [value.isoformat(), zone, value.fold]
    if isinstance(value, datetime.timedelta):
        return "days", [value.days, value.seconds, value.microseconds]
    return None


def decode(data: Any, arrays: Mapping[str, Array]) -> Any:
    """Undo `encode`."""
    if isinstance(data, list):
        return [decode(item, arrays) for item in data]
    if not isinstance(data, dict):
        return data
    [(tag, content)] = data.items()
    content = decode(content, arrays)
    if tag == "array":
        return arrays[content]
    return _OF_PARTS[tag](*content) if tag in _OF_PARTS else _OF_CONTENT[tag](content)


def _instant(time: np.datetime64, zone: Any) -> pd.Timestamp:
    naive = pd.Timestamp(time)
    return naive if zone is None else naive.tz_localize("UTC").tz_convert(read_zone(zone))


def _datetime(text: str, zone: Any, fold: int) -> datetime.datetime:
    time = datetime.datetime.fromisoformat(text)
    return time.replace(fold=fold) if zone is None else time.astimezone(read_zone(zone))


_OF_CONTENT: dict[str, Callable[[Any], Any]] = {
    **{tag: read for tag, (_, read) in _AS_TEXT.items()},
    **_COLLECTIONS,
    "objects": lambda items: np.fromiter(items, object, len(items)),
    "dict": dict,
    "text": str,
    "bytes": bytes.fromhex,
    "missing": {"<NA>": pd.NA, "NaT": pd.NaT}.__getitem__,
    # Only versions 1 and 2 write these, and "period" below.
    "timestamp": pd.Timestamp,
    "timedelta": pd.Timedelta,
}
_OF_PARTS: dict[str, Callable[..., Any]] = {
    **INDEX_BUILDERS,
    "interval": pd.Interval,
    "numpy_time": lambda count, dtype: np.int64(count).view(dtype),
    "instant": _instant,
    "duration": pd.Timedelta,
    "datetime": _datetime,
    "days": datetime.timedelta,
    "nth_period": lambda ordinal, step: pd.Period(ordinal=ordinal, freq=step),
    "period": pd.Period,
}
