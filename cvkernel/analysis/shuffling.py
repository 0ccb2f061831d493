"""Copy an `X` with one feature's rows in another order, keeping the kind of container."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from cvkernel.data import containers
from cvkernel.data.containers import column_names
from cvkernel.data.rows import copy_rows, parts_of, take_rows, with_parts
from cvkernel.kernels.jit import Array

Shuffler = Callable[[Array], Any]


def shufflers(X: Any) -> Iterator[tuple[Any, Shuffler]]:
    """Yield each feature's name, and a function from an order of the rows to the changed copy.

    The features of an array lie along its last axis. An input without columns, such as a list of
    texts, is one feature.
    """
    if (parts := parts_of(X)) is not None:
        for key, part in parts.items():
            for name, shuffle in shufflers(part):
                yield (key, name), partial(_with_part, X, parts, key, shuffle)
    elif containers.is_dataset(X):
        raise TypeError("A Dataset has no columns to shuffle. Pass its features as a tensor in X=.")
    elif containers.is_table(X):
        for position, name in enumerate(column_names(X)):
            yield name, partial(_table_column, X, position)
    elif containers.is_sparse(X):
        by_column = X.tocsc()
        for position in range(X.shape[1]):
            yield position, partial(_sparse_column, by_column, X.format, position)
    elif len(getattr(X, "shape", ())) > 1:
        for position in range(X.shape[-1]):
            yield position, partial(_array_column, X, position)
    elif _is_list_of_rows(X):
        for position in range(len(X[0])):
            yield position, partial(_list_column, X, position)
    else:
        yield 0, partial(take_rows, X)


def _is_list_of_rows(X: Any) -> bool:
    return isinstance(X, list) and all(
        isinstance(r, list | tuple) and len(r) == len(X[0]) for r in X
    )


def _with_part(X: Any, parts: dict[Any, Any], key: Any, shuffle: Shuffler, order: Array) -> Any:
    copies = {name: shuffle(order) if name == key else copy_rows(p) for name, p in parts.items()}
    return with_parts(X, copies)


def _table_column(X: Any, position: int, order: Array) -> Any:
    if containers.is_polars(X):
        return X.with_columns(X.to_series(position).gather(order))
    if containers.is_arrow(X):
        return X.set_column(position, X.field(position), X.column(position).take(order))
    changed = copy_rows(X)
    changed.isetitem(position, changed.iloc[order, position].set_axis(X.index))
    return changed


def _sparse_column(by_column: Any, layout: str, position: int, order: Array) -> Any:
    changed = by_column.copy()
    cells = slice(*changed.indptr[position : position + 2])
    changed.indices[cells] = np.argsort(order)[changed.indices[cells]]
    changed.has_sorted_indices = False
    changed.sort_indices()
    return changed.asformat(layout)


def _array_column(X: Any, position: int, order: Array) -> Any:
    changed = copy_rows(X if containers.is_tensor(X) else np.asanyarray(X))
    changed[..., position] = changed[..., position][order]
    return changed


def _list_column(X: list[Any], position: int, order: Array) -> list[Any]:
    rows = copy_rows(X)
    return [
        [*row[:position], rows[other][position], *row[position + 1 :]]
        for row, other in zip(rows, order.tolist(), strict=True)
    ]
