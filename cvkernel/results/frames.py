"""Hand predictions back in the user's terms: their labels, their index, and gaps as missing."""

from typing import Any

import numpy as np
import pandas as pd

from cvkernel.data.predictions import Output, Predictions
from cvkernel.data.targets import Target
from cvkernel.kernels.jit import Array
from cvkernel.kernels.threads import segments_of
from cvkernel.record.run import Record


def with_gaps(values: Array, mask: Array | None) -> Array:
    """Return a copy with the rows outside `mask` as NaN, or as None if they aren't numbers."""
    if mask is None or mask.all():
        return values.copy()
    kind = values.dtype.kind
    exact = kind == "f" or (kind in "iu" and np.abs(values).max() < 2**53)
    filled = values.astype(values.dtype if kind == "f" else np.float64 if exact else object)
    filled[~mask] = np.nan if exact else None
    return filled


def labelled(values: Array, index: Any, target: Target) -> Any:
    """Return a Series or DataFrame if the rows came with an index, or else the array."""
    if index is None or values.ndim > 2:
        return values
    index = index.copy(deep=True)  # renaming it must not reach the result
    if target.task == "custom" and (values.ndim == 2 or values.dtype.names):
        return pd.DataFrame(values, index, copy=False)
    if values.ndim == 1:
        return pd.Series(values, index, copy=False)
    columns: Any = target.names if target.classes is None else target.classes
    return pd.DataFrame(values, index, None if columns is None else list(columns), copy=False)


def present(
    predictions: Predictions | None, output: Output, target: Target, index: Any, mask: Array | None
) -> Any:
    """Return one output as users get it, or None if there is no such output."""
    array = None if predictions is None else predictions.arrays.get(output)
    if array is None:
        return None
    if output == "decision":
        array = target.orient(array)
    decoded = target.decode(array) if output == "values" else array
    return labelled(with_gaps(decoded, mask), index, target)


def by_repeat(record: Record) -> Any:
    """Return the labels or values with a column per repeat."""
    scored_rows, plan, values = record.scored_rows, record.plan, record.stored.arrays["values"]
    rows = scored_rows.order[0]
    table = np.zeros((plan.n_rows, plan.n_repeats, *values.shape[1:]), values.dtype)
    mask = np.zeros(table.shape[:2], bool)
    for repeat, part in enumerate(segments_of(scored_rows.repeat_bounds)):
        table[rows[part], repeat] = values[part]
        mask[rows[part], repeat] = True
    table = with_gaps(scored_rows.target.decode(table), mask)
    if scored_rows.index is None or table.ndim > 2:
        return table
    return pd.DataFrame(table, scored_rows.index.copy(deep=True)).rename_axis(columns="repeat")
