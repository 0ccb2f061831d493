"""The spans of time that the rows' labels cover, and folds that keep them from overlapping."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from cvkernel.folds.time.lengths import Length, by_local_days, shift
from cvkernel.folds.time.timeline import Timeline
from cvkernel.kernels.folds.assign import block_bounds
from cvkernel.kernels.jit import Array


@dataclass(frozen=True, eq=False)
class Spans:
    """Each row's `start` and, in the same unit, its `end`. A span holds both."""

    RULE: ClassVar[str] = (
        "No fold trained on a row whose span met that of a validation row, or began in any embargo "
        "after it."
    )

    start: Timeline
    end: Array
    embargo: Length

    def __len__(self) -> int:
        return len(self.end)

    def take(self, rows: Array) -> "Spans":
        """Return the spans of some rows."""
        start = replace(self.start, times=self.start.times[rows])
        return Spans(start, self.end[rows], self.embargo)

    def fold_ids(self, most: int) -> Array:
        """Cut the starts into up to `most` blocks of about equal rows. Ties stay together."""
        ordered = np.sort(self.start.times)
        distinct = ordered[np.append(True, ordered[1:] > ordered[:-1])]
        count = min(most, len(distinct))
        places = distinct.searchsorted(ordered[block_bounds(len(self), count)[1:-1]])
        # Heavy ties can put several cuts on one time. Push them apart, and leave room at the ends.
        steps = np.arange(1, count)
        places = steps + np.maximum.accumulate((places - steps).clip(0, len(distinct) - count))
        return np.asarray(distinct[places].searchsorted(self.start.times, "right"))

    def pairs(self, ids: Array) -> Iterator[tuple[Array, Array]]:
        """Yield the training and the scored rows of each block in `fold_ids`."""
        starts, embargo = self.start.times, by_local_days(self.embargo, self.start)
        for fold in range(ids.max() + 1):
            valid = np.flatnonzero(ids == fold)
            first, last = starts[valid].min(), self.end[valid].max().item()
            is_apart = (self.end < first) | (starts > shift(last, embargo, 1, self.start))
            yield np.flatnonzero(is_apart), valid
