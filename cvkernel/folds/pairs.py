"""Check (train, valid) index pairs, and store them in the smallest layout that holds them."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from cvkernel.folds.layouts import Layout, Pairs, Partition, join_rows
from cvkernel.folds.time.timeline import Timeline
from cvkernel.kernels.folds.assign import id_dtype
from cvkernel.kernels.folds.split import is_increasing
from cvkernel.kernels.jit import Array

MAX_FOLDS = 1_000_000


def require_fold_limit(n_folds: int) -> None:
    """Refuse more folds than a run may have fits."""
    if n_folds > MAX_FOLDS:
        raise ValueError(
            f"cv gives at least {n_folds:,} folds, and the limit is {MAX_FOLDS:,}. Use fewer folds."
        )


def layout_of_pairs(pairs: Iterable[Any], n_rows: int, *, allow_overlap: bool = False) -> Layout:
    """Read the pairs one at a time, keeping no training rows that are just all the others."""
    trains: list[Array] = []
    valids: list[Array] = []
    repeat_starts = [0]
    scored = np.zeros(n_rows, bool)
    for fold, pair in enumerate(pairs):
        require_fold_limit(fold + 1)
        train, valid = _read_pair(pair, fold, n_rows)
        in_train = np.zeros(n_rows, bool)
        in_train[train] = True
        shared = valid[in_train[valid]]
        if len(shared) and not allow_overlap:
            raise ValueError(
                f"In fold {fold}, the train and valid rows overlap: {len(shared):,} are in both, "
                f"first row {shared[0]}. A model would be scored on rows that it was fitted on."
            )
        if scored[valid].any():
            repeat_starts.append(fold)
            scored[:] = False
        scored[valid] = True
        is_rest = len(train) + len(valid) == n_rows and not len(shared)
        is_rest = is_rest and is_increasing(train) and is_increasing(valid)
        trains.append(np.empty(0, np.int32) if is_rest else train.astype(np.int32))
        valids.append(valid.astype(np.int32))
    if not valids:
        raise ValueError("cv gave no folds. If it is a generator, it may have been used up.")
    repeat_bounds = np.array([*repeat_starts, len(valids)])
    n_splits = int(repeat_bounds[1])
    if any(map(len, trains)) or (np.diff(repeat_bounds) != n_splits).any():
        return Pairs(n_rows, *join_rows(trains), *join_rows(valids), repeat_bounds)
    ids = np.full((len(repeat_starts), n_rows), -1, id_dtype(n_splits))
    for fold, valid in enumerate(valids):
        ids[fold // n_splits, valid] = fold % n_splits
    return Partition(ids, n_splits)


def require_forward(layout: Layout, timeline: Timeline, known_by: Callable[[Any], Any]) -> None:
    """Refuse folds that train on times from `known_by(first scored time)` on, or are unsorted."""
    previous = timeline.times.min()
    for fold in range(layout.n_folds):
        train, valid = layout.split(fold)
        last, first = timeline.times[train].max(), timeline.times[valid].min()
        if last >= known_by(first.item()):
            cause = "trains on the future" if last >= first else "doesn't keep the gap"
            ends = timeline.texts([last, first])
            raise ValueError(
                f"Fold {fold} {cause}: it trains up to {ends[0]}, and scores from {ends[1]}."
            )
        if last < previous:
            raise ValueError(
                f"Fold {fold} trains on less of the present than fold {fold - 1}. List the folds "
                "from the earliest to the latest, since the last one's model predicts new rows."
            )
        previous = last


def goes_forward(layout: Layout) -> bool:
    """Tell whether the folds walk forward through the rows, in whatever order those are stored.

    No fold trains on rows that a later one scores, and some train on rows that were scored before.
    """
    trained, scored, builds_on = np.zeros(layout.n_rows, bool), np.zeros(layout.n_rows, bool), False
    for train, valid in map(layout.split, range(layout.n_folds)):
        trained[train] = True
        if trained[valid].any():
            return False
        builds_on = builds_on or bool(scored[train].any())
        scored[valid] = True
    return builds_on


def as_pairs(layout: Layout) -> Pairs:
    """List each fold's rows, since a partition stands for rows whose order means nothing."""
    if isinstance(layout, Pairs):
        return layout
    trains = [layout.split(fold)[0] for fold in range(layout.n_folds)]
    return Pairs(layout.n_rows, *join_rows(trains), *layout.scored(), layout.repeat_bounds)


def _read_pair(pair: Any, fold: int, n_rows: int) -> tuple[Array, Array]:
    try:
        train, valid = pair
    except (TypeError, ValueError):
        raise ValueError(
            f"cv must give (train, valid) pairs of row numbers, but gave {pair!r:.40}. "
            "For one fold number per row, use FoldPlan.from_ids."
        ) from None
    return (
        _read_rows(train, f"The train rows of fold {fold}", n_rows),
        _read_rows(valid, f"The valid rows of fold {fold}", n_rows),
    )


def _read_rows(rows: Any, what: str, n_rows: int) -> Array:
    array: Array = np.arange(n_rows)[rows] if isinstance(rows, slice) else np.asarray(rows)
    if array.dtype == bool and array.shape == (n_rows,):
        array = np.flatnonzero(array)
    if not array.size:
        raise ValueError(f"{what} are empty.")
    if array.ndim != 1 or array.dtype.kind not in "iu":
        raise ValueError(f"{what} must be integer positions, or a mask with an entry per row.")
    for extreme in (array.min(), array.max()):
        if not 0 <= extreme < n_rows:
            raise ValueError(
                f"{what} include {extreme}, but positions run from 0 to {n_rows - 1}. "
                "Rows are taken by position, not by index label."
            )
    return array.astype(np.intp, copy=False)
