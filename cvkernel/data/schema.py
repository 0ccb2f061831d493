"""The shape and columns of `X`, against which new rows are checked."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from cvkernel.data import containers
from cvkernel.data.containers import column_names
from cvkernel.data.rows import count_rows, parts_of, sliceable, with_parts
from cvkernel.data.wording import listed

Kind = Literal["numbers", "text", "dates", "empty"]


@dataclass(frozen=True)
class Schema:
    """A table's `columns` and their `kinds`, an array's `shape` per row, or several `parts`."""

    columns: tuple[Any, ...] | None = None
    kinds: tuple[Kind, ...] = ()
    shape: tuple[int, ...] | None = None
    parts: dict[Any, "Schema"] | None = None


def schema_of(X: Any) -> Schema:
    """Describe `X`."""
    if (parts := parts_of(X)) is not None:
        return Schema(parts={key: schema_of(part) for key, part in parts.items()})
    if containers.is_table(X):
        return Schema(column_names(X), column_kinds(X))
    if not hasattr(X, "shape"):
        return Schema()
    kind = {"U": "text", "S": "text", "b": "numbers", "i": "numbers", "f": "numbers"}.get(
        X.dtype.kind if isinstance(X, np.ndarray) else ""
    )
    kinds: tuple[Any, ...] = () if kind is None else (kind,)
    return Schema(kinds=kinds, shape=tuple(map(int, X.shape[1:])))


def column_kinds(table: Any) -> tuple[Kind, ...]:
    """Tell what each column of a table holds."""
    if containers.is_pandas(table):
        dtypes = table.dtypes.tolist()
        plain = [i for i, dtype in enumerate(dtypes) if containers.is_plain_number(dtype)]
        # Looking at a column costs more than at one row, which shows that most aren't empty.
        first = table.iloc[:1, plain].to_numpy(np.float64).ravel().tolist() or [0.0] * len(plain)
        known = {i for i, value in zip(plain, first, strict=True) if value == value}
        return tuple(
            "numbers" if i in known else pandas_kind(table.iloc[:, i]) for i in range(len(dtypes))
        )
    import narwhals as nw

    frame = nw.from_native(table, eager_only=True)

    def kind(column: Any) -> Kind:
        if column.null_count() == len(column):
            return "empty"
        if column.dtype.is_numeric() or column.dtype == nw.Boolean:
            return "numbers"
        return "dates" if column.dtype.is_temporal() else "text"

    return tuple(map(kind, frame.iter_columns()))


def pandas_kind(column: Any) -> Kind:
    """Tell what a pandas column holds, whatever its dtype calls it."""
    import pandas as pd

    if not len(column) or (pd.isna(column.array[0]) is True and column.isna().all()):
        return "empty"
    values = column.cat.categories if isinstance(column.dtype, pd.CategoricalDtype) else column
    if values.dtype.kind in "biuf":
        return "numbers"
    found = pd.api.types.infer_dtype(values)
    if found in ("integer", "floating", "mixed-integer-float", "boolean", "decimal"):
        return "numbers"
    return "dates" if found.startswith(("date", "time", "period")) else "text"


def conform(X: Any, schema: Schema, name: str) -> Any:
    """Return new rows with their columns in the training order, or say how they differ."""
    if count_rows(X, name) == 0:
        raise ValueError(f"{name} has no rows.")
    parts = parts_of(X)
    if schema.parts is not None or parts is not None:
        if schema.parts is None or parts is None or set(parts) != set(schema.parts):
            found, wanted = (list(side or ["one"]) for side in (parts, schema.parts))
            raise ValueError(f"{name} has the inputs {found}, but the training data has {wanted}.")
        ready = {
            key: conform(parts[key], part, f"{name}[{key!r}]") for key, part in schema.parts.items()
        }
        return with_parts(X, ready)
    if schema.columns is not None:
        if not containers.is_table(X):
            raise ValueError(
                f"{name} is a {type(X).__name__}, but the training data is a table. "
                "Pass a table with the same columns."
            )
        return _conform_table(X, schema.columns, schema.kinds, name)
    if schema.shape is not None and hasattr(X, "shape"):
        _check_array(X, schema.shape, schema.kinds, name)
    return sliceable(X)


def _check_array(X: Any, shape: tuple[int, ...], kinds: tuple[Kind, ...], name: str) -> None:
    found = tuple(map(int, X.shape[1:]))
    start = int(len(shape) == 2)  # sequences may have another length
    if len(found) != len(shape) or found[start:] != shape[start:]:
        raise ValueError(
            f"{name} has other columns than the training data: its rows have the shape {found}, "
            f"not {shape}."
        )
    other = set(schema_of(X).kinds) - {"empty"}
    if kinds and other and other != set(kinds):
        raise ValueError(
            f"{name} holds {' and '.join(other)}, but the training data holds {kinds[0]}."
        )


def _conform_table(X: Any, columns: tuple[Any, ...], kinds: tuple[Kind, ...], name: str) -> Any:
    found = column_names(X)
    if found != columns:
        faults = [
            f"{verb} {listed(names, 20)}"
            for verb, names in (
                ("lacks", _without(columns, found)),
                ("also has", _without(found, columns)),
            )
            if names
        ]
        if faults or len(set(found)) < len(found) or len(found) != len(columns):
            detail = " and ".join(faults) or "repeats a name, in another order"
            raise ValueError(f"{name} has other columns than the training data: it {detail}.")
        order = [found.index(column) for column in columns]
        X = X.iloc[:, order] if containers.is_pandas(X) else X.select(list(columns))
    pairs = list(zip(kinds, column_kinds(X), strict=True))
    clashes = [
        f"{column!r} holds {new}, not {old}"
        for column, (old, new) in zip(columns, pairs, strict=True)
        if old != new and "empty" not in (old, new)
    ]
    if clashes:
        raise ValueError(
            f"{name} has other types than the training data: {'; '.join(clashes)}. "
            "Convert or drop these columns."
        )
    if containers.is_pandas(X):
        X = X.copy(deep=False)
        for position, (old, new) in enumerate(pairs):
            # No model has learnt from a column that was empty, and pandas reads gaps as floats.
            if old != new and (old == "empty" or old == "text"):
                X.isetitem(position, np.full(len(X), np.nan, object if old == "text" else float))
    return X


def _without(names: tuple[Any, ...], others: tuple[Any, ...]) -> list[Any]:
    known = set(others)
    return [name for name in names if name not in known]
