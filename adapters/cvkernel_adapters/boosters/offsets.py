"""The column of `X` that a booster adds on the link scale, and does not learn from."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from cvkernel.data import containers
from cvkernel.data.columns import as_numbers, require_finite
from cvkernel.data.kinds import column_at
from cvkernel.data.text.readings import Readings
from cvkernel.data.wording import nearest
from cvkernel.kernels.jit import Array

_FIT_PARAMS = ("baseline", "init_score", "base_margin")


class Shifted(NamedTuple):
    """Some rows' features, and their offsets."""

    X: Any
    offset: Array


def locate(X: Any, offset: str | int) -> int:
    """Return the position of the column that a name or a position stands for."""
    is_table = containers.is_table(X)
    if not is_table and len(shape := np.shape(X)) != 2:
        raise ValueError(f"An offset needs X to be a table or a matrix, but its shape is {shape}.")
    names = containers.column_names(X) if is_table else ()
    if offset in names:
        return names.index(offset)
    if not isinstance(offset, str) and -(width := np.shape(X)[1]) <= offset < width:
        return int(offset % width)
    advice = nearest(str(offset), [*map(str, names)]) if is_table else " Pass its position."
    raise ValueError(f"offset is {offset!r}, which is no column of X.{advice}")


def split_offset(X: Any, offset: str | int, name: str = "X") -> Shifted:
    """Take the column out of `X`, refusing missing and infinite values in it."""
    position = locate(X, offset)
    others = [other for other in range(np.shape(X)[1]) if other != position]
    if containers.is_pandas(X):
        features, values = X.iloc[:, others], X.iloc[:, position]
    elif containers.is_table(X):
        names = containers.column_names(X)
        features, values = X.select([names[other] for other in others]), column_at(X, position)
    else:
        matrix = np.array(X, object) if isinstance(X, list) else X
        features, values = matrix[:, others], matrix[:, [position]]
    name = f"The offset column {offset!r} of {name}"
    require_finite(values, name)
    return Shifted(features, as_numbers(values, name).astype(np.float64))


def readings_without(read: Callable[[], Readings], X: Any, offset: str | int) -> Readings:
    """Return the readings of the whole data set's text columns, as the features number them."""
    whole, position, is_table = read(), locate(X, offset), containers.is_table(X)
    names = containers.column_names(X) if is_table else tuple(range(np.shape(X)[1]))
    if names != whole.names:  # a step of a pipeline has changed the columns
        return whole
    return Readings(
        names[:position] + names[position + 1 :] if is_table else names[:-1],
        {i - (i > position): reading for i, reading in whole.columns.items()},
    )


def refuse_offset_params(params: Mapping[str, Any]) -> None:
    """Refuse an offset among the fit parameters, which no prediction would get."""
    if given := [name for name in params if name.rpartition("__")[2] in _FIT_PARAMS]:
        raise ValueError(
            f"The fit parameters have {min(given)}, but the scored rows would be predicted without "
            "it. Make it a column of X, and name that in the booster's adapter, as in "
            'cvk.adapters.LightGBMAdapter(model, offset="column").'
        )
