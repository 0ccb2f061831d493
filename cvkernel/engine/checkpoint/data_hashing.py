"""Hashes of data that hold across processes."""

import hashlib
import pickle
import types
from typing import Any

import joblib
import numpy as np

from cvkernel.data import containers
from cvkernel.data.rows import parts_of
from cvkernel.engine.checkpoint.code_hashing import hash_code
from cvkernel.kernels.threads import chunks


def hash_data(items: list[Any]) -> str:
    """Hash containers of rows a column or a chunk at a time, so that none is copied whole."""
    return str(joblib.hash([_digest(item) for item in items]))


def _digest(data: Any) -> Any:
    if isinstance(data, np.ndarray) and data.ndim and not data.dtype.hasobject:
        step = max((1 << 24) // max(data[:1].nbytes, 1), 1)
        return [joblib.hash(np.ascontiguousarray(data[rows])) for rows in chunks(len(data), step)]
    if (parts := parts_of(data)) is not None:
        return [(key, _digest(part)) for key, part in parts.items()]
    if containers.is_sparse(data):
        return [data.format, data.shape, *map(_digest, (data.data, data.indices, data.indptr))]
    if containers.is_pandas(data):
        columns = data.items() if data.ndim == 2 else [(data.name, data)]
        labels = (
            repr(data.index)
            if type(data.index).__name__ == "RangeIndex"
            else _digest(data.index.to_numpy())
        )
        return labels, [
            (name, repr(part.dtype), _digest(part.to_numpy())) for name, part in columns
        ]
    if containers.is_table(data):
        import narwhals as nw

        columns = nw.from_native(data, eager_only=True).iter_columns()
        return [(column.name, repr(column.dtype), _digest(column.to_numpy())) for column in columns]
    if isinstance(data, list) and len(data) < 16:
        return [_digest(item) for item in data]
    if isinstance(data, list | np.ndarray):
        digest = hashlib.sha256()
        pickler = pickle.Pickler(types.SimpleNamespace(write=digest.update), 5)
        pickler.fast = True  # no memo, so that equal values hash alike whether or not shared
        pickler.dump(data)
        return digest.hexdigest()
    return hash_code(data)
