"""`make_purged_folds` and `make_spatial_folds`: folds that keep neighbours apart."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from cvkernel.data import containers
from cvkernel.data.columns import (
    as_numbers,
    refuse_rows,
    require_finite,
    require_length,
    require_rows,
)
from cvkernel.data.options import require_choice, require_count
from cvkernel.data.rows import require_same_order
from cvkernel.folds.nesting import Spacing
from cvkernel.folds.pairs import layout_of_pairs
from cvkernel.folds.plan import FoldPlan
from cvkernel.folds.space.axes import axis_of
from cvkernel.folds.space.places import Places
from cvkernel.folds.time.lengths import read_length
from cvkernel.folds.time.reading import is_number, read_timeline
from cvkernel.folds.time.spans import Spans
from cvkernel.kernels.jit import Array

MAX_CELLS = 500_000_000
"""The most rows × folds, since each fold's training rows are listed."""


def make_purged_folds(start: Any, end: Any, n_folds: int = 5, embargo: Any = 0) -> FoldPlan:
    """Make blocks in time, each scored by a fit on the earlier and later rows that it doesn't meet.

    Rows may come in any order, and equal starts stay together.

    Parameters
    ----------
    start, end
        The first and last time that each row's label depends on: numbers, or datetimes with or
        without a time zone. A row whose span meets a validation row's is not trained on.
    n_folds
        The number of blocks, which have about equal rows.
    embargo
        Nor is a row that starts up to this long after the validation rows' spans end. For
        datetimes, it is a timedelta, a pandas offset, or text such as `"5D"`.

    Examples
    --------
    >>> days = np.arange(9)
    >>> plan = cvk.make_purged_folds(days, days + 1, 3, embargo=1)
    >>> [rows.tolist() for rows in plan[1]]
    [[0, 1, 8], [3, 4, 5]]
    """
    spans = _read_spans(start, end, embargo)
    scheme = "purged blocks in time" + f", with an embargo of {embargo}" * bool(spans.embargo)
    advice = "Use more folds or a shorter embargo, and check for spans that are too long."
    plan = _plan(spans, n_folds, "distinct starts", "Ask for fewer folds.", advice)
    return replace(plan, scheme=scheme, index=containers.copy_of_index((start, end)))


def make_spatial_folds(
    coords: Any,
    n_folds: int = 5,
    block: float | None = None,
    buffer: float = 0,
    geographic: bool = False,
) -> FoldPlan:
    """Make folds of whole areas, each scored by a fit on the rows that are far enough from it.

    Parameters
    ----------
    coords
        A table or matrix with two or three coordinates per row.
    n_folds
        The number of folds.
    block
        The side of a grid's squares, which are dealt at random into folds of about equal rows.
        By default, each fold is one compact cluster.
    buffer
        A row within this distance of a validation row is not trained on.
    geographic
        `coords` is latitude and then longitude, in degrees. `block` and `buffer` are then
        kilometres on the globe, and otherwise in the unit of `coords`.

    Examples
    --------
    >>> plan = cvk.make_spatial_folds([[x, 0] for x in range(9)], 3, block=3, buffer=1)
    >>> [rows.tolist() for rows in plan[1]]
    [[0, 1, 7, 8], [3, 4, 5]]
    """
    require_choice(geographic, "geographic", (True, False))
    block = None if block is None else _read_distance(block, "block", may_be_zero=False)
    buffer = _read_distance(buffer, "buffer", may_be_zero=True)
    places = Places(_read_coords(coords, geographic), block, buffer, bool(geographic))
    unit = " km" * places.geographic
    scheme = "spatial clusters" if block is None else f"spatial blocks of {block:,g}{unit}"
    scheme += f", with a buffer of {buffer:,g}{unit}" * bool(buffer)
    hint = " For latitude and longitude, pass geographic=True." * (not geographic)
    lack = ("distinct places", "Ask for fewer folds.")
    if block is not None:
        lack = ("squares with rows", f"Use a smaller block or fewer folds.{hint}")
    plan = _plan(places, n_folds, *lack, f"Use a smaller buffer, or larger or more areas.{hint}")
    return replace(plan, scheme=scheme, index=containers.copy_of_index(coords))


def _plan(spacing: Spacing, n_folds: int, units: str, if_few: str, if_near: str) -> FoldPlan:
    n_rows, n_folds = len(spacing), require_count(n_folds, "n_folds", 2)
    if n_rows * min(n_folds, n_rows) > MAX_CELLS:
        raise ValueError(
            f"{n_folds:,} folds of {n_rows:,} rows are too many: the limit is {MAX_CELLS:,} for "
            "rows × folds. Ask for fewer folds."
        )
    ids = spacing.fold_ids(n_folds)
    if (count := ids.max() + 1) < n_folds:
        raise ValueError(f"{n_folds:,} folds need as many {units}, not {count:,}. {if_few}")

    def pairs() -> Iterator[tuple[Array, Array]]:
        for fold, (train, valid) in enumerate(spacing.pairs(ids)):
            if not len(train):
                raise ValueError(
                    f"Fold {fold} has no training rows, as all are too close to its validation "
                    f"rows. {if_near}"
                )
            yield train, valid

    return FoldPlan(layout_of_pairs(pairs(), n_rows), spacing=spacing)


def _read_spans(start: Any, end: Any, embargo: Any) -> Spans:
    first, last = read_timeline(start, "start"), read_timeline(end, "end")
    require_length(len(last.times), "end", len(first.times), "start")
    require_same_order(containers.row_index(start), end, "end", "start")
    if first.kind != last.kind:
        raise ValueError(f"start has {first.kind} but end has {last.kind}. Make them alike.")
    given = [side.times.view(side.unit or side.times.dtype) for side in (first, last)]
    too_far = f"A time is too far off for {np.result_type(*given)}. Give start and end one unit."
    try:
        both = np.stack(given)
    except OverflowError as error:  # before NumPy 2.5, the time wraps around instead
        raise ValueError(too_far) from error
    if first.unit is not None:  # which is now the finer of the two
        if any((new.astype(old.dtype) != old).any() for new, old in zip(both, given, strict=True)):
            raise ValueError(too_far)
        first, both = replace(first, unit=str(both.dtype)), both.view(np.int64)
    if (early := both[1] < both[0]).any():
        advice = "A span can't end before it starts. Check the order of the arguments."
        refuse_rows(end, early, "end", "too early", advice)
    first = replace(first, times=both[0])
    length = read_length(embargo, "embargo", first)
    if not length and is_number(embargo) and embargo:
        raise ValueError(f"embargo is a length of time and not a share, but is {embargo!r}.")
    return Spans(first, both[1], length)


def _read_distance(value: Any, name: str, *, may_be_zero: bool) -> float:
    if not is_number(value) or not 0 <= value < math.inf or not (value or may_be_zero):
        least = "zero or more" if may_be_zero else "more than zero"
        raise ValueError(f"{name} must be a finite number, {least}, but is {value!r:.40}.")
    return float(value)


def _read_coords(coords: Any, geographic: bool) -> Array:
    values = as_numbers(coords, "coords").astype(np.float64, order="C")
    require_rows(len(values), "coords")
    if values.shape[1:] != (2,) and (geographic or values.shape[1:] != (3,)):
        wanted = "latitude and longitude" if geographic else "two or three coordinates"
        raise ValueError(f"coords must have {wanted} per row, but has the shape {values.shape}.")
    require_finite(coords, "coords")
    if geographic:
        names = containers.column_names(coords) if containers.is_table(coords) else ("", "")
        advice = "geographic=True takes latitude first and then longitude, in degrees."
        if axis_of(names[0]) == "longitude" or axis_of(names[1]) == "latitude":
            raise ValueError(f"The columns {names[0]!r} and {names[1]!r} look swapped. {advice}")
        latitude, longitude = values.T
        if (bad := np.abs(latitude) > 90).any():
            refuse_rows(coords, bad, "The latitude in coords", "impossible", advice)
        if (bad := (longitude < -180) | (longitude > 360)).any():
            refuse_rows(coords, bad, "The longitude in coords", "impossible", advice)
        values[:, 1] = np.where(np.abs(latitude) == 90, 0, longitude % 360)
    return values + 0.0  # which turns -0.0 to 0.0
