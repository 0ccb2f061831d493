"""Encode labels of any type as sorted classes and a small code per row."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from cvkernel.data import containers
from cvkernel.data.columns import (
    as_array,
    missing_mask,
    refuse_rows,
    require_finite,
    require_rows,
)
from cvkernel.kernels.jit import Array
from cvkernel.kernels.labels import count_values, integer_range, look_up, number_rows
from cvkernel.kernels.threads import map_chunks


@dataclass(frozen=True, eq=False)
class Labels:
    """The distinct labels in sorted order, and each row's position among them."""

    classes: Array
    codes: Array

    @cached_property
    def counts(self) -> Array:
        """The number of rows of each class."""
        return count_values(self.codes, len(self.classes))

    def __len__(self) -> int:
        return len(self.codes)

    def take(self, rows: Array) -> "Labels":
        """Return some rows, with only the classes that they hold."""
        return _compact(self.classes, self.codes[rows])


def code_dtype(n_classes: int) -> type[np.integer]:
    """Return the type of the codes. There are two, to keep the compiled kernels few."""
    return np.uint8 if n_classes <= 256 else np.int32


def encode_labels(values: Any, name: str, *, ordered: bool = True) -> Labels:
    """Encode one column, refusing missing and infinite values.

    Labels that can't be sorted, such as numbers among text, are refused if `ordered`, and otherwise
    keep their order of appearance.
    """
    if isinstance(values, Labels):
        return values
    labels = _encode_native(values)
    if labels is None:
        array = as_array(values, name)
        if array.ndim != 1:
            raise ValueError(f"{name} must be one column, but has the shape {array.shape}.")
        require_rows(len(array), name)
        if array.dtype.kind in "biuf" and (span := integer_range(array)):
            low, high = span
            if high - low < max(len(array) // 2, 4096):
                classes = np.arange(low, high + 1).astype(array.dtype.newbyteorder("="))
                return _compact(classes, array, low)
        labels = _factorize(array, name)
    return _checked(labels, values, name, ordered)


def _checked(labels: Labels, values: Any, name: str, ordered: bool) -> Labels:
    if labels.classes.dtype.kind in "OfmM" and (missing := missing_mask(labels.classes)).any():
        refuse_rows(values, missing[labels.codes], name, "missing")
    if labels.classes.dtype.kind == "f" and np.isinf(labels.classes).any():
        require_finite(values, name)
    return _sort(labels, name, ordered)


def encode_classes(values: Any, name: str) -> Labels:
    """Encode class labels: as `encode_labels`, but fractions are refused."""
    labels = encode_labels(values, name)
    if has_fractions(labels.classes):
        example = labels.classes[labels.classes % 1 != 0][0]
        raise ValueError(
            f"{name} is continuous (it has {example}), but classes are needed here. "
            "Pass labels, or use a regression model and metric."
        )
    return labels


def read_labels(values: Any, name: str) -> Array | Labels:
    """Return numbers and matrices as they are, for a kernel to check, and encode the rest."""
    if isinstance(values, Labels):
        return values
    if type(values) is not np.ndarray and (labels := _encode_native(values)) is not None:
        return _checked(labels, values, name, ordered=True)
    array = as_array(values, name)
    require_rows(len(array), name)
    return array if array.ndim == 2 or is_numeric(array) else encode_labels(values, name)


def has_fractions(values: Array) -> bool:
    """Tell whether any value is a float that is not a whole number."""
    return values.dtype.kind == "f" and bool((np.floor(values) != values).any())


def union_of(left: Labels, right: Labels, names: str) -> tuple[Labels, Labels]:
    """Encode two columns again over the classes of both."""
    if is_numeric(left.classes) != is_numeric(right.classes):
        raise ValueError(
            f"{names} mix text and numbers as labels, such as "
            f"{left.classes[:1].tolist()[0]!r} and {right.classes[:1].tolist()[0]!r}."
        )
    classes = np.union1d(left.classes, right.classes)
    return over_classes(left, classes), over_classes(right, classes)


def over_classes(labels: Labels, classes: Array) -> Labels:
    """Encode `labels` again over sorted `classes`, which include theirs."""
    if len(classes) == len(labels.classes):
        return Labels(classes, labels.codes)
    table = np.searchsorted(classes, labels.classes).astype(code_dtype(len(classes)))
    return Labels(classes, look_up(table, labels.codes))


def positions_in(classes: Array, wanted: Array) -> Array:
    """Find each of `wanted` among the sorted `classes`, or -1 where it is not there."""
    if is_numeric(classes) != is_numeric(wanted):
        return np.full(len(wanted), -1)
    found = np.minimum(np.searchsorted(classes, wanted), len(classes) - 1)
    return np.where(classes[found] == wanted, found, -1)


def is_numeric(values: Array) -> bool:
    """Tell whether the array holds numbers or booleans."""
    return values.dtype.kind in "biuf"


def holds_objects(column: Any) -> bool:
    """Tell whether a pandas column keeps its cells as Python objects."""
    return bool(column.dtype == object or getattr(column.dtype, "storage", None) == "python")


def factorize_objects(values: Array, *, keeps_missing: bool) -> tuple[Array, Array]:
    """Return codes and the distinct values. A missing value is one of those, or has the code -1."""
    import pandas as pd  # slow to import, unless the user has

    # pandas 2 compares text only up to a zero byte, unless another object is among it.
    padded = np.concatenate([values.astype(object, copy=False), np.array([object()])])
    codes, distinct = pd.factorize(padded, use_na_sentinel=not keeps_missing)
    return codes[:-1], distinct[:-1]


def _compact(classes: Array, values: Array, offset: int = 0) -> Labels:
    """Encode `values - offset`, which index `classes`, dropping the classes that don't occur."""
    counts = count_values(values, len(classes), offset)
    present = counts > 0
    table = (np.cumsum(present) - 1).astype(code_dtype(int(present.sum())))
    labels = Labels(classes[present], look_up(table, values, offset))
    labels.__dict__["counts"] = counts[present]
    return labels


def _encode_native(values: Any) -> Labels | None:
    """Let a table library encode its own text or categories, with no Python object per row."""
    if isinstance(values, np.ndarray) or containers.is_pandas_dictionary(values):
        return None
    if containers.is_pandas_column(values):
        if isinstance(values.dtype, np.dtype) or values.dtype.kind in "biuf" or not len(values):
            return None
        if values.dtype.name == "category":
            categorical = getattr(values, "array", values)
            if (categorical.codes < 0).any():
                return None
            return _compact(np.asarray(categorical.categories), categorical.codes)
        if holds_objects(values):
            return None
        codes, distinct = values.factorize(use_na_sentinel=False)
        return Labels(np.asarray(distinct), codes)
    if containers.is_polars(values) and len(values.shape) == 1 and len(values):
        if values.dtype.base_type().__name__ not in ("String", "Categorical", "Enum"):
            return None
        if values.has_nulls():
            return None
        import polars as pl

        text = values.cast(pl.String)
        distinct = text.unique()
        return Labels(distinct.to_numpy(), text.cast(pl.Enum(distinct)).to_physical().to_numpy())
    return None


def _factorize(array: Array, name: str) -> Labels:
    """Hash the values of each chunk, then those that the chunks found."""

    def number(part: Array) -> tuple[Array, Array]:
        if part.dtype.kind in "OT":
            try:
                return factorize_objects(part, keeps_missing=True)
            except TypeError as error:
                raise ValueError(f"{name} must hold one label per row: {error}.") from error
        if part.dtype.kind == "f":  # adding zero turns -0.0 into 0.0
            part = (part.astype(np.float64) if part.dtype.char == "g" else part) + 0
        codes, first = number_rows(part)
        return codes, part[first]

    def narrow(rows: slice) -> tuple[Array, Array]:
        codes, distinct = number(array[rows])
        return codes.astype(code_dtype(len(distinct)), copy=False), distinct

    parts = map_chunks(narrow, len(array))
    if len(parts) == 1:
        return Labels(parts[0][1], parts[0][0])
    merged, classes = number(np.concatenate([distinct for _, distinct in parts]))
    ends = np.cumsum([len(distinct) for _, distinct in parts])
    tables = np.split(merged.astype(code_dtype(len(classes))), ends[:-1])
    pieces = [look_up(table, codes) for table, (codes, _) in zip(tables, parts, strict=True)]
    return Labels(classes, np.concatenate(pieces))


def _sort(labels: Labels, name: str, ordered: bool) -> Labels:
    classes = labels.classes
    if classes.dtype.kind == "O" and all(
        isinstance(label, int | float | np.number | np.bool_) for label in classes
    ):
        classes = np.array(classes.tolist())
    try:
        order = np.argsort(classes, kind="stable")
    except TypeError as error:
        if ordered:
            kinds = {type(label).__name__: label for label in classes}
            found = ", ".join(f"{label!r:.30} ({kind})" for kind, label in kinds.items())
            raise ValueError(
                f"{name} mixes labels of different types: {found}. Convert them to one type."
            ) from error
        order = np.arange(len(classes))
    ranks = np.empty(len(order), code_dtype(len(order)))
    ranks[order] = np.arange(len(order))
    return Labels(classes[order], look_up(ranks, labels.codes))
