"""Copy what rows and cells hold, so that a model can't change the user's own."""

import copy
from functools import cache
from typing import Any

import numpy as np

from cvkernel.data import containers

_SCALARS = frozenset({str, float, int, bool, bytes, type(None)})


def copy_value(value: Any) -> Any:
    """Copy a value that can change: a list, a dict, an array, a table, a dataclass and the like.

    Python marks those by giving them no hash. Any other object is passed on as it is, since its
    identity may matter.
    """
    kind = type(value)
    if kind is list or kind is tuple:
        return kind(value if _SCALARS.issuperset(map(type, value)) else map(copy_value, value))
    if kind is dict:
        return {key: copy_value(item) for key, item in value.items()}
    if isinstance(value, np.ndarray):
        return copy_cells(value.copy("K"))
    if kind.__hash__ is None or isinstance(value, tuple):
        return copy.deepcopy(value)
    return value.clone() if containers.is_tensor(value) else value


def copy_cells(array: Any) -> Any:
    """Replace the objects in an array, which is already a copy, with copies of them."""
    if array.dtype.names and array.dtype.hasobject:
        return copy.deepcopy(array)
    if array.dtype == object and _has_objects(cells := np.asarray(array)):
        np.frompyfunc(copy_value, 1, 1)(cells, out=cells)
    return array


def copy_pandas_cells(table: Any) -> Any:
    """As `copy_cells`, for a pandas DataFrame or Series."""
    if table.ndim == 1:
        if table.dtype == object and _has_objects(cells := table.to_numpy()):
            table.iloc[:] = copy_cells(cells.copy())
        return table
    for position, dtype in enumerate(table.dtypes.tolist()):
        if dtype.kind == "O" and isinstance(dtype, np.dtype):
            column = table.iloc[:, position]
            if _has_objects(cells := column.to_numpy()):
                fresh = type(column)(copy_cells(cells.copy()), table.index, dtype)
                table.isetitem(position, fresh)
    return table


def _has_objects(cells: Any) -> bool:
    """Tell whether any cell may hold more than a number, a text or a date."""
    import pandas as pd

    kind = pd.api.types.infer_dtype(cells.ravel("K"), skipna=True)
    return kind.startswith(("mixed", "unknown"))


def copying_subset(dataset: Any, rows: list[int]) -> Any:
    """Return a torch `Subset` whose items are copies. A Dataset's own are often views."""
    return _subset_class()(dataset, rows)


@cache
def _subset_class() -> type:
    base = containers.subset_class()

    class Subset(base):  # type: ignore[misc, valid-type]
        def __getitem__(self, row: Any) -> Any:
            return copy_value(super().__getitem__(row))

        def __getitems__(self, rows: list[int]) -> Any:
            return copy_value(super().__getitems__(rows))

        def __reduce__(self) -> Any:
            return copying_subset, (self.dataset, self.indices)

    return Subset
