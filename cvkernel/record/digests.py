"""Digests that tell whether two tables hold the same rows, as a blend's test rows must.

Runs may name, type and hold their columns differently. But most columns with the same values in
both runs' `X` must have the same values in both runs' `X_test`.
"""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from cvkernel.data import containers
from cvkernel.data.kinds import column_at, pandas_kind
from cvkernel.data.rows import count_rows, parts_of, take_rows
from cvkernel.kernels.jit import Array

_MISSING = np.uint64(1)
_MOST_COLUMNS = 100
_MOST_ROWS = 1 << 14
_TELLING_ROWS = 8
"""Two different columns that are almost constant may be the same by chance."""


def digests_of(X: Any, X_test: Any) -> dict[str, dict[str, str]]:
    """Map each column's digest in `X` to its digest in `X_test`, and that to its name."""
    found: dict[str, dict[str, str]] = {}
    with suppress(Exception):  # cells may hold anything, and must not fail the run
        for (name, own), (_, test) in zip(_columns(X), _columns(X_test), strict=True):
            if _MISSING in test and _MISSING not in own:  # another run may fill these gaps
                continue
            if len(own) - np.unique(own, return_counts=True)[1].max() >= _TELLING_ROWS:
                found.setdefault(_digest(own), {})[_digest(test)] = name
    return found


def are_reordered(first: Any, X: Any) -> bool:
    """Tell whether more columns of `X` hold the values of `first` in another order than in theirs.

    Columns whose values were changed say nothing, and neither do rows after those of `X`.
    """
    n_rows, votes = count_rows(X), []
    with suppress(Exception):  # cells may hold anything
        new = dict(_columns(X, n_rows))
        for name, old in _columns(first, count_rows(first)):
            old = old[:n_rows]
            if name in new and np.ptp(old) and old.sum() == new[name].sum():
                votes.append(not np.array_equal(old, new[name]))
    return 2 * sum(votes) > len(votes)


def _columns(X: Any, most_rows: int = _MOST_ROWS) -> Iterator[tuple[str, Array]]:
    """Yield each column's name and its cells' hashes, in evenly spaced rows."""
    if (parts := parts_of(X)) is not None:
        yield from (column for part in parts.values() for column in _columns(part, most_rows))
        return
    if containers.is_dataset(X):
        return
    rows = np.arange(0, n_rows := count_rows(X), -(-n_rows // most_rows))
    if containers.is_table(X):
        X = take_rows(X, rows)
        for position, name in enumerate(containers.column_names(X)[:_MOST_COLUMNS]):
            yield f"the column {name!r}", _hashes(column_at(X, position))
        return
    if containers.is_sparse(X):  # whose columns say too little one by one
        X = X @ np.sqrt(np.arange(2.0, X.shape[1] + 2))
    cells = np.asarray(containers.from_tensor(X), object if isinstance(X, list) else None)
    for place in islice(np.ndindex(cells.shape[1:]), _MOST_COLUMNS):
        yield f"the column {list(place)}", _hashes(pd.Series(cells[rows, *place]))


def _hashes(column: "pd.Series[Any]") -> Array:
    """Hash the values, whatever their type is called. Numbers count in single precision."""
    known, hashes = column.notna().to_numpy(), np.full(len(column), _MISSING)
    if pandas_kind(column := column[known]) == "numbers":
        with np.errstate(over="ignore"):
            hashes[known] = pd.util.hash_array(column.to_numpy(np.float32) + np.float32(0))
    else:
        hashes[known] = pd.util.hash_array(column.astype(str).to_numpy(object))
    return hashes


def _digest(hashes: Array) -> str:
    return hashlib.sha256(hashes.astype("<u8").tobytes()).hexdigest()[:16]
