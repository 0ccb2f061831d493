"""The optional capability "I can answer these fits together", and the tasks that fits make up.

An adapter declares it with `shortcuts(adapters, folds)`, which gets the candidates of its own
class and returns `Shortcut`s. Any fit that a shortcut doesn't answer takes the ordinary path.
"""

import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import product
from typing import Any

from cvkernel.data.predictions import Output
from cvkernel.data.rows import Rows, take_rows
from cvkernel.engine.contract import TrainingFold
from cvkernel.engine.fitting import Fit, apply_model, fit_fold
from cvkernel.engine.job import Job
from cvkernel.kernels.threads import chunks
from cvkernel.results.models import FoldModel

_MOST_MEMBERS = 64
"""All members of a task are unfinished at once, so this bounds a large search's memory."""


@dataclass(frozen=True, eq=False)
class FoldSet:
    """The folds that a shortcut is asked about. `job` has the whole data, for streaming passes.

    A fold's number is its place in the plan, or -1 for a fit on all rows.
    """

    job: Job
    numbers: Sequence[int]
    threads: int = 1
    cancelled: threading.Event = field(default_factory=threading.Event)

    def training(self, fold: int, *, stops_early: bool = False) -> TrainingFold:
        """Copy out one fold's training rows, as the ordinary path would."""
        train, valid = self.job.split(fold)
        rows, stop = self.job.hold_out(train, valid) if stops_early else (train, None)
        return self.job.training(rows, self.threads, self.cancelled, stop=stop)

    def scored_inputs(self, fold: int) -> Any:
        """Return `X` for the rows that a fold scores, or None for the fit on all rows."""
        valid = self.job.split(fold)[1]
        return None if valid is None else take_rows(self.job.X, valid)


@dataclass(frozen=True, eq=False)
class Answer:
    """One fit that a shortcut answered. `member` is a position in the adapters that it was given.

    `valid` may hold the outputs for the scored rows, as `respond` would give them.
    """

    member: int
    fold: int
    fitted: Any
    valid: Mapping[Output, Any] | None = None


@dataclass(frozen=True, eq=False)
class Shortcut:
    """A way to answer the fits of some candidates, `members`, together.

    `run(adapters, folds)` gets some or all of those members, with all folds if `joins_folds`, or
    else with one fold at a time.

    Examples
    --------
    >>> def run(adapters, folds):  # one fit serves all candidates
    ...     for fold in folds.numbers:
    ...         fitted = adapters[0].fit(folds.training(fold))
    ...         yield from (cvk.Answer(member, fold, fitted) for member in range(len(adapters)))
    >>> cvk.Shortcut("one fit", (0, 1), run).joins_folds
    False
    """

    name: str
    members: tuple[int, ...]
    run: Callable[[Sequence[Any], FoldSet], Iterable[Answer]]
    joins_folds: bool = False


@dataclass(frozen=True, eq=False)
class Task:
    """A unit of work: these candidates on these folds. `wanted` lists the fits still missing."""

    adapters: dict[int, Any]
    wanted: tuple[tuple[int, int], ...]
    shortcut: Shortcut | None = None


def make_tasks(
    job: Job, adapters: Mapping[int, Any], folds: Sequence[int], share_work: bool
) -> list[Task]:
    """Group the fits into tasks, candidate after candidate so that few are unfinished at once."""
    tasks, alone = [], dict(adapters)
    for shortcut, members in _shortcuts(job, adapters) if share_work else ():
        for part in chunks(len(members), _MOST_MEMBERS):
            some = dict(list(members.items())[part])
            for batch in [folds] if shortcut.joins_folds else [[fold] for fold in folds]:
                tasks.append(Task(some, tuple(product(some, batch)), shortcut))
        for candidate in members:
            del alone[candidate]
    for candidate, adapter in alone.items():
        tasks += [Task({candidate: adapter}, ((candidate, fold),)) for fold in folds]
    return sorted(tasks, key=lambda task: task.wanted[0][0])


def _shortcuts(job: Job, adapters: Mapping[int, Any]) -> Iterator[tuple[Shortcut, dict[int, Any]]]:
    families: dict[type, list[int]] = {}
    for candidate, adapter in adapters.items():
        if hasattr(adapter, "shortcuts") and not getattr(adapter, "pairwise", False):
            families.setdefault(type(adapter), []).append(candidate)
    for family in families.values():
        kin = [adapters[candidate] for candidate in family]
        for shortcut in kin[0].shortcuts(kin, FoldSet(job, job.folds)):
            yield shortcut, {family[member]: kin[member] for member in shortcut.members}


def run_task(job: Job, task: Task, threads: int, cancelled: threading.Event) -> Iterator[Fit]:
    """Do a task's fits, and yield each as it is done."""
    left = dict.fromkeys(task.wanted)
    if task.shortcut is not None:
        try:
            for fit in _share(job, task, task.shortcut, threads, cancelled):
                del left[fit.candidate, fit.fold]
                yield fit
        except Exception:
            pass  # the ordinary path meets the same fault, and reports it with its fold
    for candidate, fold in left:
        if not cancelled.is_set():
            yield fit_fold(job, task.adapters[candidate], Fit(candidate, fold), threads, cancelled)


def _share(
    job: Job, task: Task, shortcut: Shortcut, threads: int, cancelled: threading.Event
) -> Iterator[Fit]:
    candidates, wanted = list(task.adapters), set(task.wanted)
    folds = FoldSet(job, list(dict.fromkeys(fold for _, fold in task.wanted)), threads, cancelled)

    @lru_cache(maxsize=128)
    def rows_of(fold: int) -> tuple[Any, Rows | None]:
        return job.scored_rows(fold)

    started = time.perf_counter()
    for answer in shortcut.run(list(task.adapters.values()), folds):
        candidate = candidates[answer.member]
        if (candidate, answer.fold) in wanted:
            adapter = task.adapters[candidate]
            fit = Fit(
                candidate,
                answer.fold,
                fit_time=time.perf_counter() - started,
                shortcut=shortcut.name,
            )
            if hasattr(adapter, "history"):
                fit.history = adapter.history(answer.fitted)
            if getattr(adapter, "stops_early", False) and hasattr(adapter, "best_iteration"):
                fit.best_iteration = adapter.best_iteration(answer.fitted)
            seen, valid = rows_of(answer.fold)
            apply_model(job, FoldModel(adapter, answer.fitted, seen), fit, valid, answer.valid)
            yield fit
            started = time.perf_counter()
