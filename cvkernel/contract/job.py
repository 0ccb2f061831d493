"""A job: the checked data and folds of a run, from which each training fold is cut."""

import threading
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from operator import attrgetter
from typing import Any, Literal, NamedTuple

import numpy as np

from cvkernel.contract.fold import EarlyStopping, StopRows, TrainingFold
from cvkernel.contract.seeds import derive_seed, nth_seed
from cvkernel.data import containers
from cvkernel.data.copies import copy_value
from cvkernel.data.labels import Labels, is_numeric
from cvkernel.data.predictions import Output
from cvkernel.data.rows import Rows, as_indices, take_columns, take_rows
from cvkernel.data.targets import Target
from cvkernel.data.text.readings import Readings, read_text_columns
from cvkernel.folds.holdout import before_gap, stop_mask
from cvkernel.folds.layouts import ById, Pairs, as_slice, join_rows
from cvkernel.folds.nesting import Repeat, partner_sets
from cvkernel.folds.plan import FoldPlan
from cvkernel.kernels.jit import Array
from cvkernel.kernels.labels import codes_among
from cvkernel.metrics.scorer import Scorer

ALL_ROWS = -1
"""The number of the fit on all rows that `final="refit"` adds."""

Stopping = EarlyStopping | Literal["auto", "scored_fold"]
Final = Literal["average", "last", "refit"]


class Nesting(NamedTuple):
    """The `plan` within which a job's fits lie, and the fold of it that each lies within."""

    plan: FoldPlan
    folds: Sequence[int]


@dataclass(frozen=True, eq=False)
class Job:
    """Everything about a run but its models. It travels to a worker once.

    `y` holds the targets in the form that the user gave, and `target` is None if they can't be
    encoded. `row_params` names the `params` that have an entry per row. With `one_at_a_time`, no
    two fits may overlap. The last `n_extra` rows are only ever trained on. `score_weights` are the
    part of the fits' `weights` that also weighs scores. With `share_work`, a wrapper's own
    fits may take shortcuts. `inner_fits` has each fold's `TrainingFold.inner_fits`. `draw` tells
    a shortcut which of `n_seeds` it is fitting. With a `stopped` fit, each takes its rounds.
    If it `keeps_window`, the fit on all rows reaches back no further than the last time fold's.

    Each fit predicts what the job `needs`. Its `model_scorers` get the `view` of the model and
    `score_params`, as do any `fallback_scorers` if its predictions can't be stored.
    `train_scorers` are applied to the training rows.
    """

    X: Any
    target: Target | None
    plan: FoldPlan
    needs: tuple[tuple[Output, ...], ...] = ()
    y: Any = None
    weights: Array | None = None
    score_params: dict[str, Any] = field(default_factory=dict)
    params: dict[str, Any] = field(default_factory=dict)
    row_params: frozenset[str] = frozenset()
    X_test: Any = None
    stopping: Stopping = "auto"
    final: Final = "average"
    seed: int = 0
    draw: int = 0
    keep_models: bool = True
    model_scorers: tuple[Scorer, ...] = ()
    fallback_scorers: tuple[Scorer, ...] = ()
    train_scorers: tuple[Scorer, ...] = ()
    view: Callable[[Any], Any] = attrgetter("native")
    one_at_a_time: bool = False
    share_work: bool = False
    n_extra: int = 0
    score_weights: Array | None = None
    nesting: Nesting | None = None
    inner_fits: Mapping[int, Mapping[tuple[int, int], Any]] = field(default_factory=dict)
    stopped: Any = None
    keeps_window: bool = False

    def nested(self, trains: list[Array], valids: list[Array], folds: Sequence[int]) -> "Job":
        """Return a job of other fits, each on training rows of one of these `folds`.

        Their stop rows and inner folds still come from this job's plan.
        """
        plan = self.plan
        layout = Pairs(
            plan.n_rows, *join_rows(trains), *join_rows(valids), np.arange(len(folds) + 1)
        )
        return replace(
            self,
            plan=replace(plan, layout=layout),
            nesting=Nesting(plan, folds),
            X_test=None,
            final="average",
        )

    @property
    def outer_plan(self) -> FoldPlan:
        """The plan that stop rows and inner folds come from."""
        return self.plan if self.nesting is None else self.nesting.plan

    def repeat_of(self, fold: int) -> Repeat | None:
        """Return the folds that split a fit's rows further, if the plan has such."""
        if not (plan := self.outer_plan).partitions:
            return None
        if self.nesting is not None and fold != ALL_ROWS:
            fold = self.nesting.folds[fold]
        return plan.partitions[plan.repeat_bounds.searchsorted(max(fold, 0), "right") - 1]

    @cached_property
    def partner_sets(self) -> dict[int, frozenset[int]]:
        """For each fold with a partner, the folds of `outer_plan` that its stopped fit lacks."""
        fits = []
        for fold in range(len(self.plan)):
            repeat, left_out = self.repeat_of(fold), {fold}
            assert repeat is not None
            if self.nesting is not None:
                left_out = {*repeat.folds} - {*repeat.folds_of(self.split(fold)[0]).tolist()}
            fits.append((repeat, frozenset(left_out)))
        return partner_sets(fits)

    def outputs(self, offered: Collection[Output]) -> tuple[Output, ...]:
        """Return what to predict: of each need, the first output that is offered."""
        has: Collection[str] = offered
        if self.target is not None and not self.target.has_classes:
            scores = self.target.task == "custom" and "decision" in offered
            has = ("values", "decision") if scores else ("values",)
        chosen = (next((output for output in need if output in has), None) for need in self.needs)
        return tuple(dict.fromkeys(filter(None, chosen)))

    @property
    def folds(self) -> list[int]:
        """The numbers of the fits that one model needs."""
        return [*range(len(self.plan)), *[ALL_ROWS] * (self.final == "refit")]

    @property
    def is_partition(self) -> bool:
        """Whether each fold trains on all rows but its own, which `plan.fold_ids` then marks."""
        return isinstance(self.plan.layout, ById)

    def seed_of(self, fold: int) -> int:
        """Return the seed of a fold's fit."""
        return nth_seed(derive_seed(self.seed, fold), self.draw)

    def predicts_new_rows(self, fold: int) -> bool:
        """Tell whether a fold's model is among those that `final` chose."""
        if self.final == "average":
            return True
        return fold == (ALL_ROWS if self.final == "refit" else len(self.plan) - 1)

    def keeps(self, fold: int) -> bool:
        """Tell whether a fold's model is wanted after the fit."""
        return self.keep_models or (self.final != "average" and self.predicts_new_rows(fold))

    @cached_property
    def window(self) -> Array | None:
        """The latest rows, if the last time fold leaves out the earliest."""
        if not self.keeps_window or (times := self.plan.times) is None:
            return None
        if (trained := times[self.plan[-1][0]]).min() == times.min():
            return None
        return np.flatnonzero(times >= times.max() - np.ptp(trained))

    def split(self, fold: int) -> tuple[Array, Rows | None]:
        """Return a fit's training rows and its scored rows."""
        if fold == ALL_ROWS:
            return np.arange(self.plan.n_rows) if self.window is None else self.window, None
        train, valid = self.plan.layout.split(fold)
        return train, as_slice(valid)

    @cached_property
    def order(self) -> tuple[Array, Array]:
        """The scored row numbers, fold after fold, and the bounds of the folds among them."""
        return self.plan.layout.scored()

    def scored_rows(self, fold: int) -> tuple[Array | None, Rows | None]:
        """Return a fit's `seen` classes and its scored rows, without listing its training rows."""
        if fold == ALL_ROWS or not self.is_partition:
            train, rest = self.split(fold)
            return self.seen(train), rest
        rows, bounds = self.order
        valid, labels = rows[bounds[fold] : bounds[fold + 1]], self._labels
        if labels is None:
            return None, as_slice(valid)
        held_out = np.bincount(labels.codes[valid], minlength=len(labels.classes))
        return np.flatnonzero(labels.counts > held_out), as_slice(valid)

    @cached_property
    def _labels(self) -> Labels | None:
        return None if self.target is None else self.target.labels

    @cached_property
    def _text_readings(self) -> Callable[[], Readings]:
        return _TextReadings(self.X)

    @cached_property
    def _is_plain_y(self) -> bool:
        """Whether the decoded targets are just what the user gave, so that one copy serves."""
        sample = self.targets(slice(0, 1))
        is_array = type(self.y) is np.ndarray
        return is_array and (sample.dtype, sample.ndim) == (self.y.dtype, self.y.ndim)

    def targets(self, rows: Rows) -> Any:
        """Return some rows' targets as an array of the user's own labels, if they have any."""
        if self.target is None:
            return self.targets_as_given(rows)
        return self.target.decode(take_rows(self.target.truth, as_indices(rows)))

    def targets_as_given(self, rows: Rows) -> Any:
        """Return some rows' targets in the user's own container."""
        given = take_rows(self.y, as_indices(rows))
        if not self._holds_numbers_as_objects:
            return given
        if not containers.is_pandas(given):
            return self.targets(rows)
        names = {"name": given.name} if given.ndim == 1 else {"columns": given.columns}
        return type(given)(self.targets(rows), given.index, **names)

    @cached_property
    def _holds_numbers_as_objects(self) -> bool:
        """No estimator takes classes so, as an ARFF file or a cleaned column may give them."""
        if self.target is None or not self.target.has_classes or containers.is_sparse(self.y):
            return False
        first = containers.from_tensor(take_rows(self.y, np.arange(1)))
        return np.asarray(first).dtype.kind in "OSU" and is_numeric(self.targets(slice(0, 1)))

    def seen(self, rows: Array) -> Array | None:
        """Return the classes that the rows hold, as positions among all classes."""
        if self.target is None or self.target.classes is None:
            return None
        return codes_among(self.target.truth, len(self.target.classes), rows)

    def hold_out(self, train: Array, valid: Rows | None) -> tuple[Array, Array]:
        """Return the rows to fit on while stopping early, and the rows to stop on."""
        labels = self._labels
        if self.stopping == "scored_fold" and valid is not None:
            stop = as_indices(valid)
            if labels is not None:
                stop = stop[np.isin(labels.codes[stop], labels.codes[train])]
            return train, stop
        share = (EarlyStopping() if isinstance(self.stopping, str) else self.stopping).holdout
        if (repeat := self.repeat_of(ALL_ROWS)) and repeat.drops_rows:
            for places in repeat.holdouts(train, max(round(1 / share), 2)):
                fit, stop = (train[side] for side in places)
                has_all = labels is None or np.isin(labels.codes[train], labels.codes[fit]).all()
                if has_all and self.can_judge(fit, stop):
                    return fit, stop
        rows = train[self._may_stop[train]]
        rows = rows if len(rows) > 1 else train[train < self.plan.n_rows - self.n_extra]
        strata: Labels | Array | None = None if labels is None else labels.take(rows)
        if self.target is not None and self.target.task in ("regression", "multilabel"):
            truth = self.target.truth[rows]
            strata = truth if truth.ndim == 1 or self.target.task == "multilabel" else None
        groups, times = self.plan.groups, self.plan.times
        mask = stop_mask(
            len(rows),
            share,
            strata,
            None if groups is None else groups.take(rows),
            None if times is None else times[rows],
            self.seed,
        )
        is_stop = np.zeros(self.plan.n_rows, bool)
        is_stop[rows[mask]] = True
        fit, stop = train[~is_stop[train]], rows[mask]
        if times is not None and self.plan.gap:
            classes = None if labels is None else labels.take(fit)
            fit = fit[before_gap(times[fit], times[stop].min() - self.plan.gap, classes)]
        return fit, stop

    def can_judge(self, train: Array, stop: Array) -> bool:
        """Tell whether stop rows have some weight, and two classes or more that were all fitted."""
        for rows in (train, stop):
            if not len(rows) or (self.weights is not None and not self.weights[rows].any()):
                return False
        held, known = self.seen(stop), self.seen(train)
        return held is None or known is None or (len(held) > 1 and bool(np.isin(held, known).all()))

    @cached_property
    def _may_stop(self) -> Array:
        """Rows that a partition never scores may be of another kind, such as pseudo-labelled."""
        if not isinstance(layout := self.outer_plan.layout, ById):
            return np.arange(self.plan.n_rows) < self.plan.n_rows - self.n_extra
        return np.asarray((layout.ids >= 0).any(axis=0))

    def training(
        self,
        fold: int,
        rows: Array,
        threads: int,
        cancelled: threading.Event,
        *,
        stop: Array | None = None,
        pairwise: bool = False,
    ) -> TrainingFold:
        """Copy out a training fold."""
        columns = rows if pairwise else None

        def cut(part: Array) -> tuple[Any, Any, Array | None]:
            X = take_columns(take_rows(self.X, part), columns)
            return X, self.targets(part), take_rows(self.weights, part)

        def groups_of(part: Array) -> Array | None:
            groups = self.plan.groups
            return None if groups is None else groups.classes[groups.codes[part]]

        target, seen = self.target, self.seen(rows)
        return TrainingFold(
            *cut(rows),
            groups=groups_of(rows),
            classes=None if target is None or target.classes is None else target.classes[seen],
            stop=None if stop is None else StopRows(*cut(stop), groups=groups_of(stop)),
            seed=self.seed_of(fold),
            threads=threads,
            task=None if target is None else target.task,
            params=cut_params(self.params, self.row_params, rows),
            times=take_rows(self.plan.times, rows),
            lacks_times=self.outer_plan.lacks_times,
            gap=self.plan.gap,
            all_classes=None if target is None else target.classes,
            cancelled=cancelled,
            y_as_given=None if self._is_plain_y else self.targets_as_given(rows),
            text_readings=self._text_readings,
            shortcuts=set() if self.share_work else None,
            pos_label=None if target is None else target.pos_label,
            score_weight=take_rows(self.score_weights, rows),
            is_extra=rows >= self.plan.n_rows - self.n_extra if self.n_extra else None,
            repeat=self.repeat_of(fold),
            plan_rows=rows,
            inner_fits=self.inner_fits.get(fold),
        )


@dataclass(eq=False)
class _TextReadings:
    """Reads the text columns when a fit first asks. A pickled fold takes the answer, not `X`."""

    X: Any
    found: Readings | None = None

    def __call__(self) -> Readings:
        if self.found is None:
            self.found = read_text_columns(self.X)
        return self.found

    def __reduce__(self) -> tuple[Any, ...]:
        return _TextReadings, (None, self())


def per_row_params(params: Mapping[str, Any], n_rows: int) -> frozenset[str]:
    """Name the fit parameters that have an entry per row."""
    return frozenset(
        name
        for name, value in params.items()
        if (isinstance(value, list | tuple) and len(value) == n_rows)
        or tuple(getattr(value, "shape", ()))[:1] == (n_rows,)
    )


def cut_params(params: Mapping[str, Any], per_row: frozenset[str], rows: Array) -> dict[str, Any]:
    """Cut the values that have an entry per row, and copy the others, which a fit may change."""
    return {
        name: take_rows(value, rows) if name in per_row else copy_value(value)
        for name, value in params.items()
    }
