"""A training fold's rows, in the forms that a booster's fit needs."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from cvkernel.contract.fold import StopRows, TrainingFold
from cvkernel.data.rows import count_rows, take_rows
from cvkernel_adapters.tables import Columns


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
    parts = stop.X, stop.y, stop.sample_weight
    return [StopRows(*(take_rows(part, rows) for part in parts)) for rows in sets]


def copy_rows(fold: TrainingFold) -> TrainingFold:
    """Copy the rows for a trial, which may write to them before it fails."""
    rows = np.arange(count_rows(fold.X))
    return replace(fold, X=take_rows(fold.X, rows), y_as_given=take_rows(fold.y_as_given, rows))
