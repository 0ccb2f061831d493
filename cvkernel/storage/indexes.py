"""Take a pandas index apart into arrays and plain values, and put it together again."""

import importlib
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from cvkernel.kernels.jit import Array
from cvkernel.storage.zones import describe_frequency, describe_zone, read_zone, with_frequency


def index_parts(index: pd.Index) -> tuple[str, list[Any]]:
    """Return the tag of an index, and the arguments of that tag's builder."""
    if isinstance(index, pd.RangeIndex):
        return "range_index", [index.start, index.stop, index.step, index.name]
    if isinstance(index, pd.MultiIndex):
        return "multi_index", [list(index.levels), list(index.codes), list(index.names)]
    if isinstance(index, pd.CategoricalIndex):
        return "category_index", [index.codes, index.categories, index.ordered, index.name]
    if isinstance(index, pd.IntervalIndex):
        return "interval_index", [index.left, index.right, index.closed, index.name]
    if isinstance(index, pd.PeriodIndex):
        return "period_index", [index.array.asi8, str(index.dtype), index.name]  # type: ignore[attr-defined]
    if isinstance(index, pd.TimedeltaIndex):
        return "duration_index", [index.to_numpy(), describe_frequency(index.freq), index.name]
    if isinstance(index, pd.DatetimeIndex):
        naive = index if index.tz is None else index.tz_convert(None)
        zone = None if index.tz is None else describe_zone(index.tz)
        return "time_index", [naive.to_numpy(), zone, describe_frequency(index.freq), index.name]
    dtype = index.dtype
    if isinstance(dtype, np.dtype):
        return "index", [index.to_numpy(), str(dtype), index.name]
    values = np.fromiter(index, object, len(index))
    if isinstance(dtype, pd.ArrowDtype):
        schema = importlib.import_module("pyarrow").schema([("index", dtype.pyarrow_dtype)])
        return "arrow_index", [values, schema.serialize().to_pybytes(), index.name]
    name = f"string[{dtype.storage}]" if str(dtype) == "string" else str(dtype)  # type: ignore[attr-defined]
    return "index", [values, name, index.name]


def _time_index(values: Array, zone: Any, step: Any, name: Any) -> Any:
    index = pd.DatetimeIndex(values, name=name)
    zoned = index if zone is None else index.tz_localize("UTC").tz_convert(read_zone(zone))
    return with_frequency(zoned, step)


def _period_index(ordinals: Array, dtype: str, name: Any) -> pd.Index:
    kind: Any = pd.api.types.pandas_dtype(dtype)
    return pd.PeriodIndex(pd.arrays.PeriodArray(ordinals, dtype=kind), name=name)


def _index(values: Array, dtype: Any, name: Any) -> Any:
    """Keep the values, whether or not this pandas has their type."""
    if dtype == "str":  # which before pandas 3 would turn a missing value into text
        dtype = pd.Index([""]).dtype
    with suppress(TypeError, ValueError, ImportError, NotImplementedError):
        return pd.Index(values, dtype=dtype, name=name, tupleize_cols=False)
    return pd.Index(values.tolist(), name=name, tupleize_cols=False)


def _arrow_index(values: Array, schema: bytes, name: Any) -> Any:
    with suppress(TypeError, ValueError, ImportError, NotImplementedError):
        arrow = importlib.import_module("pyarrow")
        kind = arrow.ipc.read_schema(arrow.py_buffer(schema)).types[0]
        column = arrow.array([None if value is pd.NA else value for value in values], kind)
        return pd.Index(pd.arrays.ArrowExtensionArray(column), name=name)
    return _index(values, "object", name)


INDEX_BUILDERS: dict[str, Callable[..., Any]] = {
    "range_index": lambda start, stop, step, name: pd.RangeIndex(start, stop, step, name=name),
    "multi_index": lambda levels, codes, names: pd.MultiIndex(levels, codes, names=names),
    "category_index": lambda codes, categories, ordered, name: pd.CategoricalIndex(
        pd.Categorical.from_codes(codes, categories, ordered), name=name
    ),
    "interval_index": lambda left, right, closed, name: pd.IntervalIndex.from_arrays(
        left, right, closed, name
    ),
    "duration_index": lambda values, step, name: with_frequency(
        pd.TimedeltaIndex(values, name=name), step
    ),
    "period_index": _period_index,
    "time_index": _time_index,
    "arrow_index": _arrow_index,
    "index": _index,
}
