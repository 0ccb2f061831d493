"""Fit encoders on columns whose distinct values, or levels, were numbered once for all folds.

An encoder learns as much from one training row of each level as from all of them. So the real one
is fitted on those, and its `categories_` then give a table from levels to outputs.
"""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from cvkernel.data.labels import factorize_objects, holds_objects
from cvkernel.kernels.jit import Array
from cvkernel.kernels.labels import count_values, first_rows, look_up
from cvkernel.kernels.threads import segments_of
from cvkernel_adapters.shortcuts.columns.numbers import fit_in_turn
from cvkernel_adapters.shortcuts.matching.first_step import Split, Transformed, csr_matrix
from cvkernel_adapters.shortcuts.matching.rest import Once

_NAN = math.nan
"""The one NaN among the levels, which a dict finds by identity."""


class _Encoding(NamedTuple):
    """Fitted `steps`, and for each level its `output` and whether it is `unknown` to them."""

    steps: list[Any]
    output: Array
    unknown: Array
    width: int


@dataclass(frozen=True, eq=False)
class CategoryColumns:
    """The columns of `X` at some `places`, as `codes` for the `levels`, which come in `parts`."""

    X: Any
    places: Sequence[int]
    codes: Array
    levels: list[Any]
    parts: list[slice]
    complete: dict[tuple[int, ...], Once[_Encoding | None]] = field(default_factory=dict)
    """What folds that train on every level learn, by their most frequent levels."""

    def fit(self, steps: list[Any], split: Split) -> Transformed | None:
        """Fit an optional imputer, an encoder, and any steps after it."""
        n_encoding = 1 + hasattr(steps[0], "strategy")
        head, encoder = steps[:n_encoding], steps[n_encoding - 1]
        (codes, valid_codes), valid = split.take(self.codes), split.valid
        counts = count_values(codes.ravel(), len(self.levels))
        modes = self._modes(counts) if n_encoding == 2 else ()
        if modes is None:
            return None

        def learn() -> _Encoding | None:
            return self._learn(head, split.train, codes, modes)

        is_common = counts.all() and not _counts_matter(encoder)
        found = self.complete.setdefault(modes, Once()).get(learn) if is_common else learn()
        if found is None:
            return None
        if valid is not None and found.unknown.any() and not _ignores_unknown(encoder):
            rows = valid[found.unknown[valid_codes].any(axis=1)]
            if len(rows):
                _pass_through(found.steps, self._table(rows))  # for its warning or its error
        X = _encode(encoder, found, codes)
        X_valid = None if valid is None else _encode(encoder, found, valid_codes)
        X, X_valid = fit_in_turn(steps[n_encoding:], X, X_valid)
        return Transformed([*map(copy.copy, found.steps), *steps[n_encoding:]], X, X_valid)

    def _table(self, rows: Array) -> Any:
        return self.X.take(rows).iloc[:, self.places]

    def _modes(self, counts: Array) -> tuple[int, ...] | None:
        """Find each column's least level among its most frequent, or None if it has no value."""
        counts, modes = counts * [level is not _NAN for level in self.levels], []
        for part in self.parts:
            if not (most := counts[part].max()):
                return None
            tied = np.flatnonzero(counts[part] == most) + part.start
            modes.append(min(tied.tolist(), key=self.levels.__getitem__))
        return tuple(modes)

    def _learn(
        self, steps: list[Any], train: Array, codes: Array, modes: tuple[int, ...]
    ) -> _Encoding | None:
        *imputers, encoder = steps
        first = first_rows(codes.ravel(), len(self.levels)) // codes.shape[1]
        is_seen = first < len(train)
        chosen = np.arange(len(train)) if _counts_matter(encoder) else np.unique(first[is_seen])
        sample = self._table(train[chosen])
        fills = [_NAN] * len(self.parts)
        for imputer in imputers:
            as_read = imputer.fit_transform(sample)
            if imputer.strategy == "most_frequent":
                rows = np.searchsorted(chosen, first[list(modes)])
                imputer.statistics_[:] = as_read[rows, np.arange(len(modes))]
                as_read = imputer.transform(sample)
            sample, fills = as_read, imputer.statistics_.tolist()
        encoder.fit(sample)
        outputs, width = [], 0
        for column, (part, fill) in enumerate(zip(self.parts, fills, strict=True)):
            known = [_NAN if v != v else v for v in encoder.categories_[column].tolist()]
            values, other, size = _outputs(encoder, column, known, width)
            table = dict(zip(known, values, strict=True))
            levels = [fill if level is _NAN else level for level in self.levels[part]]
            outputs += [(table.get(level, other), level not in table) for level in levels]
            width += size
        output, unknown = map(np.array, zip(*outputs, strict=True))
        if isinstance(encoder.categories, str) and (unknown & is_seen).any():
            return None  # a conversion has changed some level
        dtype = np.int32 if _is_one_hot(encoder) else encoder.dtype
        return _Encoding(steps, output.astype(dtype), unknown, width)


def _is_one_hot(encoder: Any) -> bool:
    return hasattr(encoder, "sparse_output")


def _counts_matter(encoder: Any) -> bool:
    return encoder.min_frequency is not None or encoder.max_categories is not None


def _ignores_unknown(encoder: Any) -> bool:
    is_quiet = encoder.handle_unknown not in ("error", "warn")
    return is_quiet and getattr(encoder, "drop", None) is None


def _pass_through(steps: Sequence[Any], X: Any) -> None:
    for step in steps:
        X = step.transform(X)


def _outputs(encoder: Any, column: int, known: list[Any], start: int) -> tuple[list[Any], Any, int]:
    """Return what a column's categories become, what any other value does, and the width.

    That is an ordinal encoder's number, or the column of a one-hot encoder's 1, or -1 for none.
    """
    if not _is_one_hot(encoder):
        missing = encoder.encoded_missing_value
        numbers = [missing if level is _NAN else place for place, level in enumerate(known)]
        return numbers, encoder.unknown_value or 0, 1
    places, other = np.arange(len(known)), -1
    rare = encoder.infrequent_categories_[column] if _counts_matter(encoder) else None
    if rare is not None:
        grouped = {_NAN if level != level else level for level in rare.tolist()}
        is_rare = np.array([level in grouped for level in known])
        last = len(known) - len(rare)
        places = np.where(is_rare, last, np.cumsum(~is_rare) - 1)
        other = -1 if encoder.handle_unknown == "ignore" else last
    size, places = int(places.max()) + 1, np.append(places, other)
    if encoder.drop_idx_ is not None and encoder.drop_idx_[column] is not None:
        dropped = places[encoder.drop_idx_[column]]
        size, places = size - 1, np.where(places == dropped, -1, places - (places > dropped))
    *values, other = np.where(places < 0, -1, places + start).tolist()
    return values, other, size


def _encode(encoder: Any, encoding: _Encoding, codes: Array) -> Any:
    found = look_up(encoding.output, codes.ravel())
    if not _is_one_hot(encoder):
        return found.reshape(codes.shape)
    bounds = np.arange(0, codes.size + 1, codes.shape[1])
    if not (is_hot := found >= 0).all():
        found = found[is_hot]
        bounds[1:] = is_hot.reshape(codes.shape).sum(axis=1).cumsum()
    X = csr_matrix(np.ones(len(found), encoder.dtype), found, bounds, encoding.width)
    return X if encoder.sparse_output else X.toarray()


def read_categories(steps: Sequence[Any], X: Any, places: Sequence[int]) -> CategoryColumns | None:
    """Number the levels of each column, or return None if any is not plain text or numbers."""
    if any(
        getattr(step, "handle_unknown", "") == "warn" and _counts_matter(step) for step in steps
    ):
        return None  # releases differ in what an unknown level then becomes
    codes, levels, bounds = np.empty((len(X), len(places)), np.int32), list[Any](), [0]
    for position, place in enumerate(places):
        if (found := _factorize(X.iloc[:, place])) is None:
            return None
        np.add(found[0], len(levels), out=codes[:, position], casting="unsafe")
        levels += found[1]
        bounds.append(len(levels))
    if getattr(steps[0], "strategy", None) and any(level is None for level in levels):
        return None  # to an imputer, None is a value that can't be ordered
    return CategoryColumns(X, places, codes, levels, segments_of(np.array(bounds)))


def _factorize(column: Any) -> tuple[Array, list[Any]] | None:
    try:
        if holds_objects(column):
            codes, distinct = factorize_objects(np.asarray(column), keeps_missing=False)
        else:
            codes, distinct = column.array.factorize()
    except TypeError:  # such as lists, which can't be hashed
        return None
    levels = np.asarray(distinct).tolist()
    kinds = set(map(type, levels))
    if kinds not in ({str}, {int}, {bool}, {float}) or math.inf in levels or -math.inf in levels:
        return None
    if kinds != {str} and len(levels) > max(1000, len(codes) // 20):
        return None  # NumPy's search among that many numbers beats a table built in Python
    if len(rows := np.flatnonzero(codes < 0)):
        cells = np.asarray(column.array.take(rows), dtype=object).tolist()
        changes_type = kinds != {str} and not isinstance(column.dtype, np.dtype)
        if changes_type or not all(cell is None or isinstance(cell, float) for cell in cells):
            return None
        is_none = np.array([cell is None for cell in cells])
        for level, chosen in ((None, is_none), (_NAN, ~is_none)):
            if chosen.any():
                codes[rows[chosen]] = len(levels)
                levels.append(level)
    return codes, levels
