"""Store labels, indexes and arrays with no pickle: as JSON, with the arrays beside it."""

import datetime
import decimal
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from cvkernel.kernels.jit import Array

_AS_TEXT: dict[str, tuple[type, Callable[[str], Any]]] = {
    "timestamp": (datetime.datetime, pd.Timestamp),
    "date": (datetime.date, datetime.date.fromisoformat),
    "time": (datetime.time, datetime.time.fromisoformat),
    "timedelta": (datetime.timedelta, pd.Timedelta),
    "decimal": (decimal.Decimal, decimal.Decimal),
    "float": (float, float),
}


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
    if isinstance(value, pd.Index):
        return _index_parts(value)
    if isinstance(value, tuple):
        return "tuple", list(value)
    if isinstance(value, Mapping):
        return "dict", [list(item) for item in value.items()]
    if isinstance(value, bytes):
        return "bytes", value.hex()
    if isinstance(value, pd.Interval):
        return "interval", [value.left, value.right, value.closed]
    if isinstance(value, pd.Period):
        return "period", [str(value), value.freqstr]
    if value is pd.NA or value is pd.NaT:
        return "float", "nan"
    return next(
        (tag for tag, (kind, _) in _AS_TEXT.items() if isinstance(value, kind)), "text"
    ), str(value)


def _index_parts(index: pd.Index) -> tuple[str, Any]:
    if isinstance(index, pd.RangeIndex):
        return "range_index", [index.start, index.stop, index.step, index.name]
    if isinstance(index, pd.MultiIndex):
        return "multi_index", [list(index.levels), list(index.codes), list(index.names)]
    if isinstance(index, pd.CategoricalIndex):
        return "category_index", [index.codes, index.categories, index.ordered, index.name]
    if isinstance(index, pd.DatetimeIndex):
        naive, zone = (index, None) if index.tz is None else (index.tz_convert(None), str(index.tz))
        return "time_index", [naive.to_numpy(), zone, index.freqstr, index.name]
    values = index.to_numpy() if isinstance(index.dtype, np.dtype) else index.to_numpy(object)
    return "index", [values, str(index.dtype), index.name]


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
    if tag in _AS_TEXT:
        return _AS_TEXT[tag][1](content)
    return _BUILDERS[tag](content)


def _time_index(values: Array, zone: str | None, step: Any, name: Any) -> pd.Index:
    index = pd.DatetimeIndex(values, name=name)
    zoned = index if zone is None else index.tz_localize("UTC").tz_convert(zone)
    return pd.DatetimeIndex(zoned, freq=step)


def _index(values: Array, dtype: str, name: Any) -> pd.Index:
    # The name "str" means Python objects before pandas 3.
    return pd.Index(values, dtype=None if dtype == "str" else dtype, name=name, tupleize_cols=False)


_BUILDERS: dict[str, Callable[[Any], Any]] = {
    "objects": lambda items: np.fromiter(items, object, len(items)),
    "tuple": tuple,
    "dict": dict,
    "text": str,
    "bytes": bytes.fromhex,
    "interval": lambda parts: pd.Interval(*parts),
    "period": lambda parts: pd.Period(*parts),
    "range_index": lambda parts: pd.RangeIndex(*parts[:3]).rename(parts[3]),
    "multi_index": lambda parts: pd.MultiIndex(parts[0], parts[1], names=parts[2]),
    "category_index": lambda parts: pd.CategoricalIndex(
        pd.Categorical.from_codes(*parts[:3]), name=parts[3]
    ),
    "time_index": lambda parts: _time_index(*parts),
    "index": lambda parts: _index(*parts),
}
