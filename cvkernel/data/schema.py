"""The shape and columns of `X`, against which new rows are checked."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import scipy.sparse

from cvkernel.data import containers
from cvkernel.data.columns import first_cell, non_numbers
from cvkernel.data.containers import column_names
from cvkernel.data.kinds import Kind, clock_of, column_at, column_kinds
from cvkernel.data.rows import Rows, count_rows, parts_of, sliceable, with_parts
from cvkernel.data.text.categories import known_categories, require_known, respell, spell
from cvkernel.data.text.dates import clock_of_format
from cvkernel.data.text.readings import (
    FEW_VALUES,
    Readings,
    read_text_columns,
    read_values,
    spell_numbers,
)
from cvkernel.data.wording import listed
from cvkernel.kernels.jit import Array


@dataclass(frozen=True)
class Schema:
    """A table's `columns` and their `kinds`, an array's `shape` per row, or several `parts`.

    `clocks` says more of the columns of dates, by position. `is_sparse` is None if unknown.
    `number_texts` has the positions of the text columns that hold numbers.

    For a model whose text we read, `formats` has the format of each column read as dates, or ""
    if as numbers, and `categories` has what `known_categories` found in the others.
    """

    columns: tuple[Any, ...] | None = None
    kinds: tuple[Kind, ...] = ()
    shape: tuple[int, ...] | None = None
    parts: dict[Any, "Schema"] | None = None
    clocks: dict[int, str] = field(default_factory=dict)
    is_sparse: bool | None = None
    number_texts: tuple[int, ...] = ()
    formats: dict[int, str] = field(default_factory=dict)
    categories: dict[int, tuple[list[str], float]] = field(default_factory=dict)


def schema_of(X: Any) -> Schema:
    """Describe `X`."""
    if (parts := parts_of(X)) is not None:
        return Schema(parts={key: schema_of(part) for key, part in parts.items()})
    if containers.is_table(X):
        found = column_kinds(X)
        clocks = {i: clock_of(X, i) for i, kind in enumerate(found) if kind == "dates"}
        return Schema(column_names(X), found, clocks=clocks)
    if not hasattr(X, "shape"):
        return Schema()
    kind = {"U": "text", "S": "text", "b": "numbers", "i": "numbers", "f": "numbers"}.get(
        X.dtype.kind if isinstance(X, np.ndarray) else ""
    )
    kinds: tuple[Any, ...] = () if kind is None else (kind,)
    return Schema(
        kinds=kinds, shape=tuple(map(int, X.shape[1:])), is_sparse=containers.is_sparse(X)
    )


def with_text(
    schema: Schema, X: Any, readings: Readings | None, folds: Iterable[tuple[Array, Rows]]
) -> Schema:
    """Add what the text of a table holds. `readings` is None if the model reads that itself."""
    found = (readings or read_text_columns(X)).columns
    numbers = [i for i, reading in found.items() if reading.verdict == "numbers"]
    if readings is None:  # a few numbers may be categories to it, whose spelling then matters
        many = tuple(i for i in numbers if column_at(X, i).nunique() > FEW_VALUES)
        return replace(schema, number_texts=many)
    formats = {i: reading.format for i, reading in found.items() if reading.verdict != "codes"}
    splits = list(folds)
    categories = {
        i: known
        for i, kind in enumerate(schema.kinds)
        if kind == "text" and i not in formats and i not in readings.raw
        if (known := known_categories(column_at(X, i), splits))
    }
    formats = {i: form for i, form in formats.items() if form or i in numbers}
    return replace(schema, number_texts=tuple(numbers), formats=formats, categories=categories)


def respelt(X: Any, new: Any, schema: Schema) -> list[str]:
    """Say which categories of conformed `new` rows are taken for ones that `X` spells otherwise."""
    notes = []
    for i in schema.categories:
        known, texts = ([*map(spell, column_at(side, i).dropna().unique())] for side in (X, new))
        read = zip(texts, respell(texts, known), strict=True)
        if pairs := [f"{text!r} as {own!r}" for text, own in read if text != own]:
            notes.append(f"In X_test, {column_names(X)[i]!r} is read with {listed(pairs, 3, str)}.")
    return notes


def conform(X: Any, schema: Schema, name: str) -> Any:
    """Return new rows with the training columns in their order, or say how they differ."""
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
        return _conform_types(in_order(X, schema.columns, name), schema, name)
    if schema.shape is not None and hasattr(X, "shape"):
        _check_array(X, schema.shape, schema.kinds, name)
        # To XGBoost a zero that isn't stored is a gap, so the two forms must not be mixed.
        if schema.is_sparse and not containers.is_sparse(X):
            return scipy.sparse.csr_array(np.asarray(X))
        if schema.is_sparse is False and containers.is_sparse(X):
            return X.toarray()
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


def in_order(X: Any, columns: tuple[Any, ...], name: str) -> Any:
    """Return these columns of a table, or say how its own differ."""
    found = column_names(X)
    if found == columns:
        return X
    lacking, others = _without(columns, found), _without(found, columns)
    # Where columns are only numbered, one more may have moved all the rest.
    is_numbered = columns == tuple(range(len(columns)))
    odd = {"lacks": lacking, "also has": others if lacking or is_numbered else []}
    faults = [f"{verb} {listed(names, 20)}" for verb, names in odd.items() if names]
    if faults or not len(set(columns)) == len(columns) == len(found) - len(others):
        detail = " and ".join(faults) or "repeats a name, in another order"
        raise ValueError(f"{name} has other columns than the training data: it {detail}.")
    order = [found.index(column) for column in columns]
    return X.iloc[:, order] if containers.is_pandas(X) else X.select(list(columns))


def _conform_types(X: Any, schema: Schema, name: str) -> Any:
    X = spell_numbers(X, schema.number_texts)
    found, clashes = schema_of(X), []
    pairs = list(zip(schema.kinds, found.kinds, strict=True))
    for position, column in enumerate(column_names(X)):
        pair: tuple[str, str] = pairs[position]
        if position in schema.clocks and position in found.clocks:
            pair = schema.clocks[position], found.clocks[position]
        elif (form := schema.formats.get(position)) is not None:
            kind = "dates" if form else "numbers"
            if pair[1] == "text":
                read_values(column_at(X, position), kind, form, f"{name}[{column!r}]")
                continue
            pair = clock_of_format(form) if form else kind, found.clocks.get(position, pair[1])
        if pair[0] != pair[1] and "empty" not in pair:
            cell = _culprit(column_at(X, position)) if pair == ("numbers", "text") else ""
            clashes.append(f"{column!r} holds {pair[1]}, not {pair[0]}{cell}")
    if clashes:
        raise ValueError(
            f"{name} has other types than the training data: {'; '.join(clashes)}. "
            "Convert or drop these columns."
        )
    for position, known in schema.categories.items():
        require_known(column_at(X, position), *known, f"{name}[{column_names(X)[position]!r}]")
    if containers.is_pandas(X):
        X = X.copy(deep=False)
        for position, (old, new) in enumerate(pairs):
            # No model has learnt from a column that was empty, and pandas reads gaps as floats.
            if old != new and (old == "empty" or (old, new) == ("text", "empty")):
                X.isetitem(position, np.full(len(X), np.nan, object if old == "text" else float))
    return X


def _culprit(column: Any) -> str:
    bad = non_numbers(column.to_numpy(object))
    return f", such as {first_cell(column, bad)}" if bad.any() else ""


def _without(names: tuple[Any, ...], others: tuple[Any, ...]) -> list[Any]:
    known = set(others)
    return [name for name in names if name not in known]
