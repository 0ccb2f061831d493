"""The fold plan: an immutable value that says which rows each fit trains on and is scored on."""

import hashlib
import operator
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from cvkernel.data import containers
from cvkernel.data.columns import require_length
from cvkernel.data.labels import Labels, encode_classes, is_numeric
from cvkernel.data.records import field_values
from cvkernel.data.rows import as_indices, count_rows
from cvkernel.folds import display
from cvkernel.folds.layouts import Blocks, ById, Forward, Layout, Partition, as_slice
from cvkernel.folds.nesting import Repeat, Spacing, repeats_of
from cvkernel.folds.pairs import as_pairs, goes_forward, layout_of_pairs, require_forward
from cvkernel.folds.splitters.protocol import CrossValidator
from cvkernel.folds.time.lengths import by_local_days, longest, read_length, shift
from cvkernel.folds.time.reading import read_timeline
from cvkernel.folds.time.timeline import Timeline
from cvkernel.kernels.folds.assign import id_dtype
from cvkernel.kernels.jit import Array, frozen
from cvkernel.kernels.labels import look_up
from cvkernel.kernels.threads import segments_of

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class FoldPlan(CrossValidator):
    """The folds of one data set. Make it with `make_folds` and its kin, or with `from_ids`.

    A plan iterates as `(train, valid)` arrays of row positions, and works as `cv=` in
    scikit-learn. Plans with the same folds are equal.

    Examples
    --------
    >>> plan = cvk.FoldPlan.from_ids([0, 1, 0, 1])
    >>> [valid.tolist() for train, valid in plan]
    [[0, 2], [1, 3]]
    """

    layout: Layout
    scheme: str = "given"
    groups: Labels | None = None
    index: Any = None
    """The pandas index of the groups, times or ids that it was made from."""
    timeline: Timeline | None = None
    spacing: Spacing | None = None
    """The spans of purged folds, or the places of spatial ones."""

    def __post_init__(self) -> None:
        if self.timeline is None and isinstance(self.layout, Forward):
            object.__setattr__(self, "timeline", Timeline(self.layout.times, self.layout.gap))

    @classmethod
    def from_ids(cls, ids: Any) -> "FoldPlan":
        """Make a plan from a fold label per row, or from a row of them per repeat.

        Folds come in the labels' sorted order. Rows labelled -1 are always trained on.
        """
        is_matrix = not isinstance(ids, Labels) and np.ndim(ids) == 2 and np.shape(ids)[1] > 1
        repeats = np.asarray(ids) if is_matrix else [ids]
        numbered = [_number_folds(encode_classes(row, "ids")) for row in repeats]
        counts = {count for _, count in numbered}
        if len(counts) != 1:
            raise ValueError("Each repeat in ids, a row of the matrix, needs as many folds.")
        layout = Partition(np.stack([row for row, _ in numbered]), counts.pop())
        return cls(layout, index=None if is_matrix else containers.copy_of_index(ids))

    @classmethod
    def from_pairs(
        cls, pairs: Iterable[Any], n_rows: int | None = None, *, times: Any = None, gap: Any = 0
    ) -> "FoldPlan":
        """Make a plan from `(train, valid)` pairs of row positions, which must not overlap.

        With `times`, a number or a datetime per row, they are time folds, as `make_time_folds`
        makes. Each must then train only on times that are more than `gap` before those it scores.
        """
        if times is None:
            if n_rows is None or gap:
                raise ValueError("gap needs times." if gap else "Pass n_rows or times.")
            return cls(layout_of_pairs(pairs, n_rows))
        timeline = read_timeline(times)
        if n_rows is not None:
            require_length(len(timeline.times), "times", n_rows, "The data")
        layout = as_pairs(layout_of_pairs(pairs, len(timeline.times)))
        lag = read_length(gap, "gap", timeline)
        local = by_local_days(lag, timeline)
        require_forward(layout, timeline, lambda time: shift(time, local, -1, timeline))
        timeline = replace(timeline, gap=longest(lag, timeline))
        return cls(
            layout, "given, forward in time", None, containers.copy_of_index(times), timeline
        )

    @property
    def n_rows(self) -> int:
        """The number of rows in the data."""
        return self.layout.n_rows

    @property
    def n_repeats(self) -> int:
        """The number of passes over the data. No pass scores a row twice."""
        return len(self.repeat_bounds) - 1

    @cached_property
    def repeat_bounds(self) -> Array:
        """The first fold of each repeat, then the number of folds."""
        return frozen(self.layout.repeat_bounds)

    @property
    def fold_ids(self) -> Array:
        """The fold that scores each row, or -1. With repeats, a row of these per repeat."""
        if isinstance(self.layout, ById):
            ids = self.layout.ids
        else:
            rows, bounds = self.layout.scored()
            ids = np.full((self.n_repeats, self.n_rows), -1, id_dtype(len(self)))
            for repeat, (first, last) in enumerate(pairwise(self.repeat_bounds)):
                for fold in range(first, last):
                    ids[repeat, rows[bounds[fold] : bounds[fold + 1]]] = fold - first
        return frozen(ids[0] if len(ids) == 1 else ids)

    @cached_property
    def times(self) -> Array | None:
        """A number per row that orders it in time, if the plan was made from times."""
        return None if self.timeline is None else frozen(self.timeline.times)

    @cached_property
    def is_forward(self) -> bool:
        """Whether each fold is scored on later rows. Pairs without times can show that too."""
        if self.timeline is not None:
            return True
        return not isinstance(self.layout, ById) and goes_forward(self.layout)

    @property
    def lacks_times(self) -> bool:
        """Whether the folds go forward, but nothing orders the rows within one."""
        return self.timeline is None and self.is_forward

    @property
    def has_dependent_rows(self) -> bool:
        """Whether the folds say that rows which are near in time or space are alike."""
        return self.spacing is not None or self.is_forward

    @cached_property
    def partitions(self) -> tuple[Repeat, ...]:
        """The repeats, if a fold's inner folds can be the other folds of its repeat."""
        repeats = (
            repeats_of(self.layout, self.spacing, self.groups) if self.timeline is None else ()
        )
        return () if repeats and self.is_forward else repeats

    @property
    def gap(self) -> float:
        """The time left out before held-out rows, in the units of `times`."""
        return 0 if self.timeline is None else self.timeline.gap

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the folds, which is the same in every process and on every machine."""
        layout = self.layout
        state = {"ids": layout.ids} if isinstance(layout, ById) else field_values(layout)
        digest = hashlib.sha256()
        for name, value in state.items():
            array = np.asarray(-1 if value is None else value)
            array = np.ascontiguousarray(array, array.dtype.newbyteorder("<"))
            digest.update(f"{name} {array.dtype.str} {array.shape}".encode())
            digest.update(array.data)
        return digest.hexdigest()[:32]

    def slices(self) -> list[slice]:
        """Return each fold's valid rows as a slice, so that `X[rows]` is a view.

        Raises ValueError unless each fold is one run of rows, as with `shuffle=False`.
        """
        if isinstance(self.layout, Blocks):
            return segments_of(self.layout.bounds)
        runs = [as_slice(valid) for _, valid in self]
        slices = [run for run in runs if isinstance(run, slice)]
        if len(slices) < len(runs):
            raise ValueError(
                "This plan's folds are not contiguous, so they have no slices. Iterate over the "
                "plan, or reorder the rows with permutation() and make folds with shuffle=False."
            )
        return slices

    def describe(self, y: Any = None) -> "pd.DataFrame":
        """Tabulate each fold's sizes, any times, and the class counts or mean and spread of `y`."""
        return display.describe(self, y)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw which rows each fold trains on and is scored on, or spatial folds on a map."""
        return display.draw(self, ax)

    def split(
        self, X: Any = None, y: Any = None, groups: Any = None
    ) -> Iterator[tuple[Array, Array]]:
        """Iterate over the folds, as a scikit-learn splitter does."""
        if X is not None:
            require_length(count_rows(X), "X", self.n_rows, "The plan")
        return iter(self)

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Return the number of folds, as a scikit-learn splitter does."""
        return len(self)

    def __len__(self) -> int:
        return self.layout.n_folds

    def __getitem__(self, fold: int) -> tuple[Array, Array]:
        if not -len(self) <= operator.index(fold) < len(self):
            raise IndexError(f"There is no fold {fold} in a plan of {len(self)} folds.")
        train, valid = self.layout.split(int(fold) % len(self))
        return train, as_indices(valid)

    def __iter__(self) -> Iterator[tuple[Array, Array]]:
        for train, valid in map(self.layout.split, range(len(self))):
            yield train, as_indices(valid)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, FoldPlan) and self.fingerprint == other.fingerprint

    def __hash__(self) -> int:
        return hash(self.fingerprint)

    def __getstate__(self) -> dict[str, Any]:
        return field_values(self)

    def __str__(self) -> str:
        folds = f"{len(self):,} fold{'s' * (len(self) > 1)}"
        if self.n_repeats > 1 and isinstance(self.layout, ById):
            folds += f" in {self.n_repeats} repeats"
        return f"{folds} over {self.n_rows:,} rows ({self.scheme})"

    def __repr__(self) -> str:
        return f"<FoldPlan: {self}>"

    def _repr_html_(self) -> str:
        return display.html(self)


def _number_folds(labels: Labels) -> tuple[Array, int]:
    classes = labels.classes
    scored = classes != -1 if is_numeric(classes) else np.ones(len(classes), bool)
    count = int(scored.sum())
    if count == 0 or len(classes) == 1:
        raise ValueError("ids must name two folds, or one fold and some rows with -1.")
    table = np.where(scored, np.cumsum(scored) - 1, -1).astype(id_dtype(count))
    return look_up(table, labels.codes), count
