"""Take arrays and tables apart for hashing, a chunk at a time, so that none is copied whole."""

import io
import pickle
import sys
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from cvkernel.data import containers
from cvkernel.kernels.threads import chunks

SCALARS = frozenset({str, float, int, bool, complex, bytes, type(None)})
_CHUNK_BYTES = 1 << 22
_CHUNK_CELLS = 1 << 16


def data_parts(value: Any) -> Iterator[Any] | None:
    """Return all that an array, a table or a dtype holds, or None for any other value."""
    if isinstance(value, np.ndarray):
        return _array(value)
    if isinstance(value, np.generic):
        return _cells(np.asarray(value))
    if isinstance(value, np.dtype | pd.api.extensions.ExtensionDtype):
        return iter((repr(value), getattr(value, "categories", None)))
    if containers.is_pandas(value) or containers.is_pandas_column(value):
        return _pandas(value)
    if containers.is_polars(value):
        return _polars(value)
    if containers.is_arrow(value):
        return _arrow(value)
    if containers.is_sparse(value):
        return _sparse(value)
    return _tensor(value) if containers.is_tensor(value) else None


def items_of(items: Sequence[Any]) -> Iterator[Any]:
    """Yield the items of a long list, with each run of plain ones joined into bytes."""
    for rows in chunks(len(items), _CHUNK_CELLS):
        part = items[rows]
        is_plain = SCALARS.issuperset(map(type, part))
        yield is_plain
        if is_plain:
            pickler = pickle.Pickler(stream := io.BytesIO(), 5)
            pickler.fast = True  # no memo, so that equal values give equal bytes, shared or not
            pickler.dump(part)
            yield stream.getvalue()
        else:
            yield from part


def _array(array: Any) -> Iterator[Any]:
    if isinstance(array, np.ma.MaskedArray):
        yield from _cells(np.ma.getmaskarray(array))
        yield array.fill_value
    elif not isinstance(array, np.memmap):
        yield getattr(array, "__dict__", None)
    yield from _cells(np.asarray(array))


def _cells(array: Any) -> Iterator[Any]:
    yield repr(array.dtype), array.shape
    array = np.atleast_1d(array)
    for rows in chunks(len(array), max(_CHUNK_BYTES // max(array[:1].nbytes, 1), 1)):
        part = array[rows]
        yield from items_of(part.ravel().tolist()) if array.dtype.hasobject else [part.tobytes()]


def _pandas(value: Any) -> Iterator[Any]:
    if isinstance(value, pd.DataFrame):
        yield from (*_labels(value), value.columns.copy(deep=False))
        for _, column in value.items():
            yield from _pandas_column(column)
    elif isinstance(value, pd.RangeIndex):
        yield value.name, value.start, value.stop, value.step
    elif isinstance(value, pd.MultiIndex):
        yield from (*value.levels, *value.codes)
    else:
        yield getattr(value, "name", None)
        yield from (
            _labels(value) if isinstance(value, pd.Series) else [getattr(value, "freq", None)]
        )
        yield from _pandas_column(value)


def _labels(table: Any) -> list[Any]:
    # Whether two tables share one index object is chance, so each gives a new one.
    extras = [getattr(table, name, None) for name in table._metadata]
    return [table.index.copy(deep=False), dict(table.attrs), extras]


def _pandas_column(column: Any) -> Iterator[Any]:
    dtype, values = column.dtype, getattr(column, "array", column)
    yield repr(dtype)
    if isinstance(dtype, np.dtype):
        yield from _cells(np.asarray(column))
    elif isinstance(dtype, pd.CategoricalDtype):
        yield dtype.ordered
        yield from _pandas(dtype.categories)
        yield from _cells(values.codes)
    elif isinstance(values, pd.arrays.ArrowExtensionArray):
        yield from _arrow_column(values.__arrow_array__())
    elif hasattr(values, "asi8"):  # times with a zone, and periods
        yield from _cells(values.asi8)
    else:
        for rows in chunks(len(values), _CHUNK_CELLS):
            cells = np.array(values[rows].astype(object))
            cells[np.asarray(values[rows].isna())] = None
            yield from items_of(cells.tolist())


def _polars(value: Any) -> Iterator[Any]:
    for column in value.get_columns() if containers.is_table(value) else [value]:
        dtype = column.dtype
        yield column.name, repr(dtype), len(column)
        for rows in chunks(len(column), _CHUNK_CELLS):
            part = column[rows]
            if dtype.is_integer() or dtype.is_float() or dtype.is_temporal():
                yield from _cells(part.is_null().to_numpy())
                yield from _cells(part.drop_nulls().to_physical().to_numpy())
            else:
                yield from items_of(part.to_list())


def _arrow(value: Any) -> Iterator[Any]:
    if not containers.is_table(value):
        yield from _arrow_column(value)
        return
    yield value.column_names, value.schema.metadata
    for column in value.columns:
        yield from _arrow_column(column)


def _arrow_column(column: Any) -> Iterator[Any]:
    types = sys.modules["pyarrow"].types
    yield str(column.type), len(column)
    if types.is_dictionary(column.type):
        for chunk in getattr(column, "chunks", [column]):
            yield from _arrow_column(chunk.dictionary)
            yield from _arrow_column(chunk.indices)
        return
    for rows in chunks(len(column), _CHUNK_CELLS):
        part = column[rows]
        if types.is_primitive(column.type):
            yield from _cells(np.asarray(part.is_null()))
            yield from _cells(np.asarray(part.drop_null()))
        else:
            yield from items_of(part.to_pylist())


def _sparse(matrix: Any) -> Iterator[Any]:
    yield matrix.shape
    matrix = matrix if matrix.format in ("csr", "csc") else matrix.tocsr()
    for array in (matrix.data, matrix.indices, matrix.indptr):
        yield from _cells(array)


def _tensor(tensor: Any) -> Iterator[Any]:
    torch = sys.modules["torch"]
    yield str(tensor.dtype), str(tensor.layout), tuple(tensor.shape), tensor.requires_grad
    tensor = tensor.detach().cpu()
    if tensor.layout != torch.strided:
        tensor = tensor.to_sparse_coo().coalesce()
        yield from _cells(tensor.indices().numpy())
        tensor = tensor.values()
    tensor = tensor.dequantize() if tensor.is_quantized else tensor.resolve_conj()
    yield from _cells(tensor.reshape(-1).contiguous().view(torch.uint8).numpy())
