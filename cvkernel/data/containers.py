"""Recognise the user's containers without importing their libraries."""

import sys
from typing import Any

import numpy as np


def is_instance(value: object, module: str, *names: str) -> bool:
    """Tell whether `value` is of one of a module's classes. It can't be unless that is loaded."""
    if (loaded := sys.modules.get(module)) is not None:
        for name in names:  # a generator would cost more than the checks
            if isinstance(value, getattr(loaded, name, ())):
                return True
    return False


def is_pandas(value: object) -> bool:
    """Tell whether `value` is a pandas DataFrame or Series."""
    return is_instance(value, "pandas", "DataFrame", "Series")


def is_pandas_column(value: object) -> bool:
    """Tell whether `value` is a pandas Series, Index or extension array."""
    return is_instance(value, "pandas", "Series", "Index") or is_instance(
        value, "pandas.api.extensions", "ExtensionArray"
    )


def is_table(value: object) -> bool:
    """Tell whether `value` is a pandas, Polars or Arrow table."""
    return (
        is_instance(value, "pandas", "DataFrame")
        or is_instance(value, "polars", "DataFrame")
        or is_instance(value, "pyarrow", "Table", "RecordBatch")
    )


def is_polars(value: object) -> bool:
    """Tell whether `value` is a Polars DataFrame or Series."""
    return is_instance(value, "polars", "DataFrame", "Series")


def is_arrow(value: object) -> bool:
    """Tell whether `value` is an Arrow table or array."""
    return is_instance(value, "pyarrow", "Table", "RecordBatch", "Array", "ChunkedArray")


def is_pandas_dictionary(value: Any) -> bool:
    """Tell whether `value` is a pandas column that holds an Arrow dictionary."""
    return is_pandas_column(value) and value.dtype.name.startswith("dictionary<")


def without_dictionaries(value: Any) -> Any:
    """Decode the dictionary columns of an Arrow table or array, and leave anything else as it is.

    On its own way to NumPy, such a column can have its nulls replaced by one of the categories.
    """
    if is_pandas_dictionary(value):
        value = getattr(value, "array", value).__arrow_array__()
    if not is_arrow(value):
        return value
    if is_table(value):
        columns = [without_dictionaries(column) for column in value.columns]
        return type(value).from_arrays(columns, names=value.column_names)
    is_encoded = sys.modules["pyarrow"].types.is_dictionary(value.type)
    return value.cast(value.type.value_type) if is_encoded else value


def is_sparse(value: object) -> bool:
    """Tell whether `value` is a SciPy sparse matrix or array."""
    return is_instance(value, "scipy.sparse", "sparray", "spmatrix")


def is_tensor(value: object) -> bool:
    """Tell whether `value` is a torch tensor."""
    return is_instance(value, "torch", "Tensor")


def from_tensor(value: Any) -> Any:
    """Return a torch tensor as a NumPy array, and anything else as it is."""
    if not is_tensor(value):
        return value
    value = value.detach().cpu()
    return (value.float() if "bfloat" in str(value.dtype) else value).numpy()


def is_plain_number(dtype: object) -> bool:
    """Tell whether `dtype` is NumPy's own for numbers or booleans, and no extension type."""
    return isinstance(dtype, np.dtype) and dtype.kind in "biuf"


def is_dataset(value: object) -> bool:
    """Tell whether `value` is a torch Dataset."""
    return is_instance(value, "torch.utils.data", "Dataset")


def subset_class() -> Any:
    """Return torch's `Subset`."""
    return sys.modules["torch.utils.data"].Subset


def row_index(value: Any) -> Any:
    """Return the pandas index of `value`, or of the first of its parts that has one, or None."""
    if isinstance(value, dict | tuple):
        parts = value.values() if isinstance(value, dict) else value
        return next((index for index in map(row_index, parts) if index is not None), None)
    return value.index if is_pandas(value) else None


def copy_of_index(value: Any) -> Any:
    """As `row_index`, for an index that is kept. The original's values and names can change."""
    index = row_index(value)
    return None if index is None else index.copy(deep=True)


def column_names(table: Any) -> tuple[Any, ...]:
    """Return a table's column names."""
    return tuple(table.column_names if is_arrow(table) else table.columns)
