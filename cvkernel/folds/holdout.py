"""Choose the rows that a model stops early on, from within its training rows."""

from fractions import Fraction

import numpy as np

from cvkernel.data.labels import Labels
from cvkernel.folds.make import plan_folds
from cvkernel.kernels.jit import Array
from cvkernel.kernels.labels import first_rows


def stop_mask(
    n_rows: int,
    share: float,
    strata: Labels | Array | None,
    groups: Labels | None,
    times: Array | None,
    seed: int,
) -> Array:
    """Mark about `share` of the rows: the latest ones, or else a stratified sample.

    Groups stay whole, and every class keeps a row to fit on. All inputs cover the training rows
    alone, so that the choice can't depend on a scored row.
    """
    if times is not None:
        mask = _latest(share, groups, times)
    else:
        mask = _sample(n_rows, share, strata, groups, np.random.RandomState(seed))
    if isinstance(strata, Labels):
        _keep_every_class(mask, strata, groups, times)
        if groups is None and times is None:
            _stop_on_two_classes(mask, strata)
    if mask.all() or not mask.any():
        raise ValueError(
            f"No rows to stop on can be taken from {n_rows:,} training rows while keeping every "
            "class, group and time whole. Turn off the model's early stopping, or use more data."
        )
    return mask


def before_gap(times: Array, end: float, labels: Labels | None) -> Array:
    """Mark the rows before `end`, where the gap starts, and the earliest of any class without."""
    left_out: Array = times >= end
    if left_out.all():
        raise ValueError(
            "The gap before the rows to stop on leaves none to fit on. Use a shorter gap, a longer "
            "window or fewer folds, or turn off the model's early stopping."
        )
    if labels is not None:
        _keep_every_class(left_out, labels, None, times)
    return ~left_out


def _latest(share: float, groups: Labels | None, times: Array) -> Array:
    if groups is not None:  # a group is as late as its last row
        ends = np.full(len(groups.classes), times.min())
        np.maximum.at(ends, groups.codes, times)
        times = ends[groups.codes]
    start = len(times) - max(round(share * len(times)), 1)
    cut = np.partition(times, start)[start]
    mask: Array = times > cut if cut == times.min() else times >= cut
    return mask


def _sample(
    n_rows: int,
    share: float,
    strata: Labels | Array | None,
    groups: Labels | None,
    rng: np.random.RandomState,
) -> Array:
    units = n_rows if groups is None else len(groups.classes)
    ratio = Fraction(share).limit_denominator(max(20, round(1 / share)))
    n_splits = min(max(ratio.denominator, 2), units)
    if n_splits < 2:
        return np.zeros(n_rows, bool)
    ids = plan_folds(n_rows, n_splits, strata, groups, 1, rng).fold_ids
    return ids >= n_splits - min(max(round(share * n_splits), 1), n_splits - 1)


def _keep_every_class(
    mask: Array, labels: Labels, groups: Labels | None, times: Array | None
) -> None:
    kept = np.bincount(labels.codes[~mask], minlength=len(labels.classes))
    if times is None:
        rows = first_rows(labels.codes, len(kept))[kept == 0]
    else:  # all rows of a class's earliest time, so that their order doesn't matter
        starts = np.full(len(kept), times.max())
        np.minimum.at(starts, labels.codes, times)
        rows = np.flatnonzero((kept == 0)[labels.codes] & (times == starts[labels.codes]))
    mask[rows if groups is None else np.isin(groups.codes, groups.codes[rows])] = False


def _stop_on_two_classes(mask: Array, labels: Labels) -> None:
    """A stop metric such as AUC is undefined on one class, so add the largest missing ones."""
    held = np.bincount(labels.codes[mask], minlength=len(labels.classes)) > 0
    spare = np.flatnonzero(~held & (labels.counts > 1))
    largest = spare[np.argsort(-labels.counts[spare], kind="stable")]
    mask[first_rows(labels.codes, len(held))[largest[: max(2 - held.sum(), 0)]]] = True
