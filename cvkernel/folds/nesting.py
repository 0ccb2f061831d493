"""Folds within a fold come from the plan's other folds.

Rows that two folds both train on are kept apart from the rows that either scores. So whatever a
plan keeps apart, such as groups or neighbours in time or space, its inner folds keep apart too.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import TypeAlias

import numpy as np

from cvkernel.data.labels import Labels
from cvkernel.folds.layouts import ById, Layout, Partition
from cvkernel.folds.space.places import Places
from cvkernel.folds.time.spans import Spans
from cvkernel.kernels.jit import Array

INNER_FOLDS = 5
"""The most inner folds that are made unasked."""
Spacing: TypeAlias = Spans | Places


@dataclass(frozen=True, eq=False)
class Repeat:
    """Three or more `folds` of a layout, or any with a `spacing`, which score no row twice."""

    layout: Layout
    folds: range
    spacing: Spacing | None = None
    groups: Labels | None = None

    @cached_property
    def ids(self) -> Array:
        """The position in `folds` of the one that scores each row, or -1."""
        if isinstance(self.layout, ById):
            return np.asarray(self.layout.ids[self.folds.start // len(self.folds)])
        ids = np.full(self.layout.n_rows, -1, np.int32)
        for place, fold in enumerate(self.folds):
            ids[self.layout.split(fold)[1]] = place
        return ids

    @cached_property
    def drops_rows(self) -> bool:
        """Whether the folds keep neighbours apart: by a spacing, or by leaving some rows unused."""
        if self.spacing is not None:
            return True
        return not isinstance(self.layout, ById) and any(
            not (self.trained_by([fold]) | self.scored_by([fold])).all() for fold in self.folds
        )

    def scored_by(self, folds: Collection[int]) -> Array:
        """Mark the rows that any of these folds scores."""
        return np.isin(self.ids, np.array([*folds]) - self.folds.start)

    def trained_by(self, folds: Collection[int]) -> Array:
        """Mark the rows that all of these folds train on."""
        mask = ~self.scored_by(folds)
        for fold in () if isinstance(self.layout, ById) else folds:
            mask &= np.bincount(self.layout.split(fold)[0], minlength=len(mask)) > 0
        return mask

    def folds_of(self, rows: Array) -> Array:
        """List the folds that score any of these rows."""
        return self.folds.start + np.flatnonzero(np.bincount(self.ids[rows].astype(int) + 1)[1:])

    def within(
        self, rows: Array, most: int, strata: Array | None = None
    ) -> Iterator[tuple[Array, Array]]:
        """Split some rows as the folds do, and yield pairs of positions among them.

        More folds than `most` are merged, evenly by `strata`, which has a number for each row.
        """
        if self.spacing is not None and len(self.folds_of(rows)) < 2:
            yield from self._split_afresh(self.spacing, rows, most)
            return
        for folds in self._merged(rows, most, strata):
            if len(train := np.flatnonzero(self.trained_by(folds)[rows])):
                yield train, np.flatnonzero(self.scored_by(folds)[rows])

    def holdouts(self, rows: Array, most: int) -> Iterator[tuple[Array, Array]]:
        """Offer splits to stop early on, as `within` does. A spacing allows no others."""
        yield from self.within(rows, most)
        if self.spacing is not None:
            yield from self._split_afresh(self.spacing, rows, most)
            raise ValueError(
                "No rows to stop on keep the plan's distance and leave every class to fit on. Use "
                "more folds or a shorter distance, or turn off the model's early stopping."
            )

    def _merged(self, rows: Array, most: int, strata: Array | None) -> Sequence[Array]:
        folds = self.folds_of(rows)
        if len(folds) <= most:
            return list(folds[:, None])
        if self.drops_rows:  # adjacent folds drop many of the same rows
            return np.array_split(folds, most)
        if strata is not None:
            ids, places = self.ids[rows].astype(int) + 1, folds - self.folds.start + 1
            means = np.bincount(ids, strata)[places] / np.bincount(ids)[places]
            folds = folds[means.argsort(kind="stable")]
        return [folds[first::most] for first in range(most)]

    def _split_afresh(self, rule: Spacing, rows: Array, most: int) -> Iterator[tuple[Array, Array]]:
        """Split rows by the plan's rule where its folds can't, with no group on both sides."""
        part, codes = rule.take(rows), rows if self.groups is None else self.groups.codes[rows]
        for train, valid in part.pairs(part.fold_ids(most)):
            if len(apart := train[~np.isin(codes[train], codes[valid])]):
                yield apart, valid


def repeats_of(
    layout: Layout, spacing: Spacing | None, groups: Labels | None
) -> tuple[Repeat, ...]:
    """Return the repeats, if each has enough folds and all score the same rows."""
    bounds = layout.repeat_bounds
    if spacing is None and np.diff(bounds).min() < 3:
        return ()
    if isinstance(layout, Partition) and len(bounds) > 2:
        is_same = ((layout.ids < 0) == (layout.ids[0] < 0)).all()
    else:
        is_same = len(bounds) == 2 or np.isin(np.bincount(layout.scored()[0]), (0, len(bounds) - 1))
    spans = pairwise(bounds.tolist()) if np.all(is_same) else ()
    return tuple(Repeat(layout, range(*span), spacing, groups) for span in spans)


def partner_sets(fits: Sequence[tuple[Repeat, frozenset[int]]]) -> dict[int, frozenset[int]]:
    """Add a partner to the folds that each fit leaves out, so that many fits get the same set.

    That pairs a plan's own folds, and covers the ten pairs of five folds with four sets. A fit
    that would have under two folds left to train on gets none.
    """
    waiting: dict[frozenset[int], list[int]] = {}
    for number, (_, left_out) in enumerate(fits):
        waiting.setdefault(left_out, []).append(number)
    found: dict[int, frozenset[int]] = {}
    for repeat, left_out in fits:
        if left_out in waiting and len(repeat.folds) - len(left_out) > 2:
            choices = (left_out | {fold} for fold in repeat.folds if fold not in left_out)
            best = max(choices, key=lambda both: sum(both - {fold} in waiting for fold in both))
            for fold in best:
                found |= dict.fromkeys(waiting.pop(best - {fold}, ()), best)
    return found
