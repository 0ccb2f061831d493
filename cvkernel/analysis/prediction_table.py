"""The stored predictions as one long table."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from cvkernel.data.copies import copy_cells
from cvkernel.kernels.jit import Array
from cvkernel.record.run import Record


def prediction_table(record: Record) -> pd.DataFrame:
    """Return a row per prediction: repeat after repeat, each in the input's row order."""
    scored_rows, target = record.scored_rows, record.scored_rows.target
    rows, folds, repeats = scored_rows.order[0], *folds_and_repeats(record)
    order = np.argsort(repeats * record.plan.n_rows + rows, kind="stable")
    rows, part = rows[order].astype(np.int64), record.scored.take(order)
    labels = target.names if target.classes is None else target.classes.tolist()
    columns = [("row", rows), ("repeat", repeats[order]), ("fold", folds[order])]
    columns += _spread("truth", _decoded(record, part.truth), target.names)
    for output, array in part.predictions.arrays.items():
        if output == "values":
            is_like_truth = array.shape == part.truth.shape and array.dtype.names is None
            names = target.names if is_like_truth else None
            columns += _spread("prediction", _decoded(record, array), names)
        else:
            array = target.orient(array) if output == "decision" else array
            columns += _spread(output, array, None if target.task == "custom" else labels)
    if part.weights is not None:
        columns.append(("weight", part.weights))
    index = pd.Index(rows) if scored_rows.index is None else scored_rows.index[rows].copy(deep=True)
    table = pd.DataFrame({place: values for place, (_, values) in enumerate(columns)}, copy=False)
    return table.set_axis([name for name, _ in columns], axis=1).set_axis(index)


def folds_and_repeats(record: Record) -> tuple[Array, Array]:
    """Return the fold and the repeat of each stored prediction."""
    folds, repeats = map(np.diff, (record.scored_rows.order[1], record.scored_rows.repeat_bounds))
    return np.arange(len(folds)).repeat(folds), np.arange(len(repeats)).repeat(repeats)


def _decoded(record: Record, values: Array) -> Array:
    if record.task != "custom":
        return np.asarray(record.scored_rows.target.decode(values))
    return copy_cells(values) if values.dtype == object else values


def _spread(title: str, values: Array, names: Any) -> Iterator[tuple[str, Array]]:
    """Yield a column per output. Anything with more dimensions stays an array in each cell."""
    if fields := values.dtype.names:
        for name, field in zip(names or fields, fields, strict=True):
            yield from _spread(f"{title}_{name}", values[field], None)
    elif values.ndim == 2:
        for name, column in zip(names or range(values.shape[1]), values.T, strict=True):
            yield f"{title}_{name}", column
    else:
        yield title, values if values.ndim == 1 else np.fromiter(values, object, len(values))
