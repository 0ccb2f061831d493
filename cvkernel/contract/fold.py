"""What a fit is given."""

import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from cvkernel.data.labels import encode_labels
from cvkernel.data.options import require_share
from cvkernel.data.rows import take_rows
from cvkernel.data.targets import Task
from cvkernel.data.text.readings import Readings
from cvkernel.folds.make import make_folds
from cvkernel.folds.nesting import INNER_FOLDS, Repeat
from cvkernel.folds.pairs import layout_of_pairs
from cvkernel.folds.plan import FoldPlan
from cvkernel.folds.time.forward import inner_time_folds
from cvkernel.kernels.jit import Array

NO_TIMES = (
    "The folds go forward in time, but not in the order of the rows, so stop rows or inner folds "
    "would train on their future. Pass FoldPlan.from_pairs(pairs, times=...) as cv."
)


@dataclass(frozen=True)
class EarlyStopping:
    """Stop early on a holdout from each training fold.

    `holdout` is the share of each training fold to stop on. With `refit`, boosters are then fitted
    again on the whole training fold, for the number of rounds found.

    Examples
    --------
    >>> cvk.EarlyStopping(holdout=0.2, refit=False)
    EarlyStopping(holdout=0.2, refit=False)
    """

    holdout: float = 0.1
    refit: bool = True

    def __post_init__(self) -> None:
        require_share(self.holdout, "holdout")


@dataclass(frozen=True, eq=False)
class StopRows:
    """The rows to stop early on. They hold only classes that the training rows have.

    For `fit_each_stop` they are several sets, one after another, of these `sizes`. No group
    is in two sets.
    """

    X: Any
    y: Any
    sample_weight: Array | None = None
    sizes: tuple[int, ...] = ()
    groups: Array | None = None


@dataclass(frozen=True, eq=False)
class TrainingFold:
    """The rows that one fit may see, as copies that it may change.

    Attributes
    ----------
    X, y, sample_weight, groups
        The training rows. `X` is the kind of container that the user gave, and the rest are arrays.
    classes
        The sorted labels in `y`, for a binary or multiclass task.
    stop
        Rows to stop early on, if the adapter declares `stops_early`.
    seed, threads
        The seed for anything random, and the number of threads that the fit may use.
    task
        "binary", "multiclass", "multilabel", "regression", "custom", or "ranking", whose queries
        are the `groups`.
    params
        The user's `fit_params`, with the values that have an entry per row cut to these rows.
    times
        A number per row that orders it in time, if the folds do.
    lacks_times
        Whether the folds go forward in time although they have no `times`.
    gap
        The time to leave out before any rows that are held out, in the units of `times`.
    all_classes
        The classes of the whole data set, for settings that list a value per class.
    cancelled
        Set when the run is given up. A long fit should look at it, and return early.
    y_as_given
        `y` in the user's own container, such as a Series with its index, or a table of one column.
    text_readings
        Tells which text columns of the whole data set hold numbers, so that all folds agree.
    pos_label, score_weight, is_extra
        For a fit that scores some of these rows itself, as a search does: the positive class that
        the user chose, the part of `sample_weight` that also weighs scores, and a mask of any
        `extra_rows`, which are not to be scored.
    shortcuts
        Where a wrapper names the shortcuts that its own fits took, or None if they may take none.
    repeat, plan_rows, inner_fits
        What `inner_folds` are made from: the plan's folds, and these rows' numbers in it. Then the
        fits on them that the run has already made for a grid, by candidate and inner fold.

    Examples
    --------
    >>> fold = cvk.TrainingFold(X=[[0], [1]], y=["b", "a"], classes=np.array(["a", "b"]))
    >>> fold.encode(fold.y).tolist()
    [1, 0]
    """

    X: Any
    y: Any
    sample_weight: Array | None = None
    groups: Array | None = None
    classes: Array | None = None
    stop: StopRows | None = None
    seed: int = 0
    threads: int = 1
    task: Task | None = None
    params: dict[str, Any] = field(default_factory=dict)
    times: Array | None = None
    all_classes: Array | None = None
    cancelled: threading.Event = field(default_factory=threading.Event)
    y_as_given: Any = None
    text_readings: Callable[[], Readings] = Readings
    gap: float = 0
    pos_label: Any = None
    score_weight: Array | None = None
    is_extra: Array | None = None
    shortcuts: set[str] | None = None
    repeat: Repeat | None = None
    plan_rows: Array | None = None
    inner_fits: Mapping[tuple[int, int], Any] | None = None
    lacks_times: bool = False

    def __post_init__(self) -> None:
        if self.all_classes is None:
            object.__setattr__(self, "all_classes", self.classes)
        if self.y_as_given is None:
            object.__setattr__(self, "y_as_given", self.y)

    def per_row(self, rows: Array | None) -> dict[str, Any]:
        """Return the arrays that go beside `X` and `y`, cut to `rows`, or else each as None."""
        names = ("sample_weight", "score_weight", "groups", "times", "is_extra", "plan_rows")
        return {
            name: None if rows is None else take_rows(getattr(self, name), rows) for name in names
        }

    def take(self, rows: Array) -> "TrainingFold":
        """Return the fold with these training rows. Its `stop` and `params` stay as they are."""
        parts = {name: take_rows(getattr(self, name), rows) for name in ("X", "y", "y_as_given")}
        return replace(self, **parts, **self.per_row(rows))

    def time_folds(self, n_splits: int) -> FoldPlan:
        """Return inner folds of these rows that go forward in `times`, and keep the `gap`."""
        if self.times is None:
            raise ValueError("This fold has no times. Use make_time_folds for the outer folds.")
        return inner_time_folds(self.times, n_splits, self.gap)

    @property
    def drops_rows(self) -> bool:
        """Whether the plan leaves out the neighbours of scored rows, as `inner_folds` then do."""
        return self.repeat is not None and self.plan_rows is not None and self.repeat.drops_rows

    def inner_folds(self, n_splits: int | None = None) -> FoldPlan:
        """Return folds of these rows that keep apart whatever the run's own folds do.

        They are the plan's other folds, or go forward in time. Otherwise, or if `n_splits` is set
        and the plan drops no rows, they are shuffled, with groups whole.
        """
        if self.lacks_times:
            raise ValueError(NO_TIMES)
        most, groups = n_splits or INNER_FOLDS, self.groups
        if self.times is not None:
            plan = self.time_folds(most)
            if groups is None:
                return plan
            pairs = [(a[~np.isin(groups[a], groups[b])], b) for a, b in plan]
            return FoldPlan.from_pairs(pairs, times=self.times, gap=self.gap)
        if self.repeat and self.plan_rows is not None and (n_splits is None or self.drops_rows):
            is_column = self.task in ("binary", "multiclass", "regression") and np.ndim(self.y) == 1
            values = self.encode(self.y) if is_column else None
            if pairs := list(self.repeat.within(self.plan_rows, most, values)):
                layout = layout_of_pairs(pairs, len(self.plan_rows))
                spacing = self.repeat.spacing.take(self.plan_rows) if self.repeat.spacing else None
                return FoldPlan(layout, "the outer plan's other folds", spacing=spacing)
            if self.drops_rows:
                raise ValueError(
                    "The plan drops so many rows that its other folds leave none for an inner fit. "
                    "Use more folds, drop fewer rows, or pass a splitter as the inner cv."
                )
        most = most if groups is None else min(most, len(set(groups.tolist())))
        strata = self.y if self.classes is not None or self.task == "multilabel" else None
        return make_folds(len(self.y), most, stratify=strata, groups=groups, seed=self.seed)

    def encode(self, y: Any) -> Array:
        """Return `y` as numbers: each label's position in `classes`, or the values as they are."""
        if self.classes is None:
            return np.asarray(y)
        labels = encode_labels(y, "y")
        return np.searchsorted(self.classes, labels.classes)[labels.codes]


@dataclass(frozen=True, eq=False)
class WatchedFold(TrainingFold):
    """Takes each attribute's name out of `unread` as it is read. A copy reads them all."""

    unread: set[str] = field(default_factory=set)

    def __getattribute__(self, name: str) -> Any:
        unread = super().__getattribute__("__dict__").get("unread", set())
        unread -= unread if name == "__dict__" else {name}
        return super().__getattribute__(name)

    def __reduce__(self) -> tuple[Any, ...]:
        """Be a plain fold in any model that keeps it and is saved."""
        return (
            object.__new__,
            (TrainingFold,),
            {k: v for k, v in vars(self).items() if k != "unread"},
        )
