"""Put more rows after some data, keeping its kind of container."""

import sys
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
import scipy.sparse

from cvkernel.data import containers
from cvkernel.data.kinds import as_pandas
from cvkernel.data.rows import parts_of, with_parts


def append_rows(data: Any, more: Any) -> Any:
    """Return a new container with the rows of both. Their columns must already match."""
    if (parts := parts_of(data)) is not None:
        return with_parts(data, {key: append_rows(part, more[key]) for key, part in parts.items()})
    if containers.is_pandas(data):
        return _append_pandas(data, more)
    if containers.is_table(data):
        table = nw.from_native(data, eager_only=True)
        if not isinstance(more, type(data)):
            raise TypeError(f"The extra rows must be a {type(data).__name__} too.")
        return _append_table(table, nw.from_native(more, eager_only=True))
    if containers.is_sparse(data):
        return type(data)(scipy.sparse.vstack([data, more]))
    if containers.is_tensor(data):
        torch = sys.modules["torch"]
        return torch.cat([data, torch.as_tensor(more).to(data)])
    if containers.is_dataset(data):
        return data + more
    if isinstance(data, list | tuple):
        return [*data, *(np.asarray(more).tolist() if containers.is_table(more) else more)]
    first, extra = np.asarray(data), np.asarray(more)
    if extra.shape[1:] != first.shape[1:] and {extra[0:1].size, first[0:1].size} != {1}:
        raise ValueError(
            f"The further rows have other columns than the training data: they have the shape "
            f"{extra.shape[1:]}, not {first.shape[1:]}."
        )
    return np.concatenate([first, extra.reshape(len(extra), *first.shape[1:])])


def _append_table(table: nw.DataFrame[Any], extra: nw.DataFrame[Any]) -> Any:
    """Keep the table's types, but widen whole numbers that would cut off the extra decimals."""
    others = extra.schema
    columns = [
        nw.col(name).cast(nw.Float64 if dtype.is_integer() and others[name].is_float() else dtype)
        for name, dtype in table.schema.items()
    ]
    return nw.concat([table.select(columns), extra.select(columns)]).to_native()


def _append_pandas(data: Any, more: Any) -> Any:
    if data.ndim == 1:
        extra: Any = more.squeeze(axis=1) if isinstance(more, pd.DataFrame) else more
        extra = extra if isinstance(extra, pd.Series) else pd.Series(np.ravel(extra))
        return _append_pandas(data.to_frame(0), extra.to_frame(0))[0].rename(data.name)
    extra = (as_pandas if containers.is_table(more) else pd.DataFrame)(more)
    extra = extra.set_axis(data.columns, axis=1)
    joined = pd.concat([data, extra])
    for position, dtype in enumerate(data.dtypes):
        if isinstance(dtype, pd.CategoricalDtype):  # which concat drops unless both sides agree
            new = pd.Index(extra.iloc[:, position].dropna().unique().tolist())
            categories = dtype.categories.append(new[~new.isin(dtype.categories)])
            values = pd.Categorical(joined.iloc[:, position], categories, bool(dtype.ordered))
            joined.isetitem(position, values)
    return joined
