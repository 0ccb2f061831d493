"""Fit the Pipeline steps that candidates have in common once per fold."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cvkernel.contract.adapter import TrainingFold
from cvkernel.contract.shortcut import Answer, FoldSet, Shortcut
from cvkernel.data.rows import count_rows, take_rows
from cvkernel.engine.checkpoint.code_hashing import hash_code
from cvkernel.kernels.limits import at_most
from cvkernel.kernels.threads import chunks, map_threads, usable_cores
from cvkernel.record.models import FoldModel
from cvkernel_adapters.shortcuts.families import families


def step_shortcuts(
    adapters: Sequence[Any], folds: FoldSet, taken: Collection[int]
) -> list[Shortcut]:
    """Find the pipelines that start with the same step."""
    if len(adapters) < 2 or folds.job.params:
        return []
    firsts = [
        None
        if member in taken or adapter.stops_early or len(adapter.model) < 2
        else adapter.model.steps[0][1:]
        for member, adapter in enumerate(adapters)
    ]
    found = []
    for members in families(firsts):
        # Models that can't share a process get a task per core, even if a step is then refitted.
        on_threads = all(adapters[member].thread_safe for member in members)
        parts = (
            1
            if on_threads or folds.job.one_at_a_time
            else max(usable_cores() // len(folds.numbers), 1)
        )
        found += [
            Shortcut("shared steps", members[part], _answer)
            for part in chunks(len(members), -(-len(members) // parts))
        ]
    return found


@dataclass(frozen=True, eq=False)
class _Transformed(FoldSet):
    """One fold after some `steps`. Each user gets its own copy, since a step may write in place."""

    fold: TrainingFold | None = None
    valid: Any = None
    steps: tuple[Any, ...] = ()

    def training(self, fold: int, *, stops_early: bool = False) -> TrainingFold:
        assert self.fold is not None
        X, y, weights = map(_copy, (self.fold.X, self.fold.y, self.fold.sample_weight))
        return replace(self.fold, X=X, y=y, sample_weight=weights, threads=self.threads)

    def scored_inputs(self, fold: int) -> Any:
        return _copy(self.valid)


def _copy(data: Any) -> Any:
    return None if data is None else take_rows(data, np.arange(count_rows(data)))


def _answer(adapters: Sequence[Any], folds: FoldSet) -> Iterator[Answer]:
    for number in folds.numbers:
        data = _Transformed(
            folds.job,
            [number],
            folds.threads,
            folds.cancelled,
            folds.training(number),
            folds.scored_inputs(number),
        )
        yield from _descend(dict(enumerate(adapters)), data)


def _descend(adapters: dict[int, Any], data: _Transformed) -> Iterator[Answer]:
    """Fit the last steps that follow here, then each distinct next step and what follows it."""
    depth, [number] = len(data.steps), data.numbers
    ends = {
        member: adapter for member, adapter in adapters.items() if len(adapter.model) == depth + 1
    }
    yield from _finish(ends, data)
    branches: dict[str, dict[int, Any]] = {}
    for member in sorted(adapters.keys() - ends.keys()):
        branches.setdefault(hash_code(adapters[member].model.steps[depth][1]), {})[member] = (
            adapters[member]
        )
    for branch in branches.values():
        adapter = next(iter(branch.values()))
        step, fold = adapter.fit_step(depth, data.training(number))
        valid = None if data.valid is None else adapter.apply([step], data.scored_inputs(number))
        yield from _descend(
            branch, replace(data, fold=fold, valid=valid, steps=(*data.steps, step))
        )


def _finish(adapters: dict[int, Any], data: _Transformed) -> Iterator[Answer]:
    """Fit the last steps, with their own shortcuts where they have any."""
    members, inners, [number] = list(adapters), [a.inner for a in adapters.values()], data.numbers
    left = dict.fromkeys(range(len(members)))

    def complete(position: int, fitted: Any, valid: Any = None) -> Answer:
        assert data.fold is not None
        inner, target = inners[position], data.job.target
        if valid is None and data.valid is not None and target is not None and data.job.needs:
            model = FoldModel(inner, fitted)
            valid = model.respond(data.scored_inputs(number), target, data.job.outputs(inner))
        whole = adapters[members[position]].assemble(data.steps, fitted, data.fold.classes)
        return Answer(members[position], number, whole, valid)

    is_one_kind = len({type(inner) for inner in inners}) == 1 and hasattr(inners[0], "shortcuts")
    for shortcut in inners[0].shortcuts(inners, data) if is_one_kind else ():
        if not shortcut.joins_folds:
            for answer in shortcut.run([inners[position] for position in shortcut.members], data):
                del left[position := shortcut.members[answer.member]]
                yield complete(position, answer.fitted, answer.valid)

    # Spare cores go to several last steps at once, since few of them use threads themselves.
    is_safe = (
        all(getattr(inner, "thread_safe", False) for inner in inners) and not data.job.one_at_a_time
    )
    width = min(data.threads, len(left)) if is_safe and left else 1
    share = replace(data, threads=data.threads // width)

    def fit(position: int) -> Answer | None:
        try:
            with at_most(share.threads, "openmp"):
                return complete(position, inners[position].fit(share.training(number)))
        except Exception:  # the ordinary path reports it, and the other candidates go on sharing
            return None

    for batch in chunks(len(left), 1 if width == 1 else 8 * width):
        with at_most(share.threads, "blas") if width > 1 else nullcontext():
            answers = map_threads(fit, list(left)[batch])
        yield from filter(None, answers)
