"""A training fold's rows, in the forms that a booster's fit needs."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from cvkernel.contract.fold import StopRows, TrainingFold
from cvkernel.contract.job import per_row_params
from cvkernel.data.labels import encode_labels
from cvkernel.data.records import field_values
from cvkernel.data.rows import count_rows, take_rows
from cvkernel.kernels.jit import Array
from cvkernel_adapters.boosters.offsets import readings_without, split_offset
from cvkernel_adapters.boosters.tables import Columns


@dataclass(frozen=True, eq=False)
class ShiftedStopRows(StopRows):
    """Stop rows whose `offset` was taken out of `X`."""

    offset: Array | None = None


class Inputs(NamedTuple):
    """A fold's rows as the model's `fit` gets them, and the `columns` that converted them."""

    X: Any
    y: Any
    stops: list[StopRows]
    columns: Columns | None
    has_own_labels: bool


def lacks_a_class(fold: TrainingFold) -> bool:
    """Tell whether the fold of a multiclass job would pass for a binary one."""
    if fold.classes is None or fold.all_classes is None:
        return False
    return len(fold.classes) <= 2 < len(fold.all_classes)


def split_stops(stop: StopRows) -> list[StopRows]:
    """Return each set of stop rows by itself."""
    if len(stop.sizes) < 2:
        return [stop]
    sets = np.split(np.arange(sum(stop.sizes)), np.cumsum(stop.sizes)[:-1])
    return [replace(_take(stop, rows), sizes=()) for rows in sets]


def _take(stop: StopRows, rows: Array) -> StopRows:
    parts = {name: part for name, part in field_values(stop).items() if name != "sizes"}
    return replace(stop, **{name: take_rows(part, rows) for name, part in parts.items()})


def copy_rows(fold: TrainingFold) -> TrainingFold:
    """Copy the rows for a trial, which may write to them before it fails."""
    rows = np.arange(count_rows(fold.X))
    return replace(fold, X=take_rows(fold.X, rows), y_as_given=take_rows(fold.y_as_given, rows))


def without_offset(fold: TrainingFold, offset: str | int, parameter: str) -> TrainingFold:
    """Move the offset column out of `X`, and into the fit `parameter` that takes it."""
    (X, values), stop = split_offset(fold.X, offset), fold.stop
    if stop is not None:
        stop = ShiftedStopRows(**field_values(stop) | split_offset(stop.X, offset)._asdict())
    readings = partial(readings_without, fold.text_readings, fold.X, offset)
    params = fold.params | {parameter: values}
    return replace(fold, X=X, stop=stop, params=params, text_readings=readings)


def offset_of(stop: StopRows) -> Array | None:
    """Return the offsets of some stop rows, if the model has any."""
    return stop.offset if isinstance(stop, ShiftedStopRows) else None


def by_query(fold: TrainingFold) -> TrainingFold:
    """Sort the rows, and each set of stop rows, by query. Within a query they keep their order."""
    rows, stop = np.argsort(query_ids(fold), kind="stable"), fold.stop
    if stop is not None:
        sizes = stop.sizes or (count_rows(stop.X),)
        stop = _take(stop, np.lexsort((query_ids(stop), np.arange(len(sizes)).repeat(sizes))))
    params = {
        name: take_rows(fold.params[name], rows) for name in per_row_params(fold.params, len(rows))
    }
    return replace(fold.take(rows), stop=stop, params=fold.params | params)


def query_ids(rows: TrainingFold | StopRows) -> Array:
    """Number each row's query, in the sorted order of the queries."""
    return encode_labels(rows.groups, "groups").codes.astype(np.int64)


def query_weights(rows: TrainingFold | StopRows) -> Array | None:
    """Return the weight of each query, which all its rows have."""
    if rows.sample_weight is None:
        return None
    return np.asarray(rows.sample_weight[np.unique(query_ids(rows), return_index=True)[1]])
