"""The driver: one pass for the moments of all folds, the solvers, and one pass to predict."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from cvkernel.contract.job import ALL_ROWS
from cvkernel.contract.shortcut import Answer, FoldSet
from cvkernel.data.predictions import Output
from cvkernel.data.rows import Rows, as_indices
from cvkernel.kernels.jit import Array
from cvkernel.kernels.threads import chunks
from cvkernel_adapters.shortcuts.linear.moments.cells import least_cells
from cvkernel_adapters.shortcuts.linear.moments.fold_models import Template, make_template, unfitted
from cvkernel_adapters.shortcuts.linear.moments.solver import Chain, Solver, Statistics
from cvkernel_adapters.shortcuts.linear.moments.statistics import Source, fits_task
from cvkernel_adapters.shortcuts.linear.moments.streaming import Request, stream_scores
from cvkernel_adapters.shortcuts.matching.declaration import Declaration, Member, key_of
from cvkernel_adapters.shortcuts.matching.dense import float_type, on_threads, probabilities
from cvkernel_adapters.shortcuts.matching.draws import order_matters
from cvkernel_adapters.shortcuts.matching.shared_rows import SharedRows, shared_rows

_MOST_SCORES = 1 << 25
_LEAST_FOR_ONE_FIT = 100_000
"""With fewer values than this, a lone fit is as quick as its template."""
_WIDTH_FOR_THREADS = 100

_Fits = dict[int, dict[int, tuple[Chain, Any]]]
"""By fold and member, the solutions and the fitted model."""
_Sides = tuple[Array | None, Array | None]
"""A fold's scores for its validation rows, and for its training rows."""


def from_moments(*solvers: Solver) -> Declaration:
    """Declare a final model, and the optional steps before it."""
    return Declaration(
        "shared moments",
        tuple(solver.takes for solver in solvers),
        partial(_run, solvers),
        suits=partial(suits, solvers[-1]),
        joins_folds=True,
    )


def suits(solver: Solver, members: Sequence[Member], folds: FoldSet) -> bool:
    """Tell whether the data is a dense matrix, on which moments save time."""
    rows = shared_rows(folds)
    if rows is None or not fits_task(members[0], rows) or float_type(rows.X) is None:
        return False
    (n_rows, width), n_fits = rows.X.shape, len(members) * len(folds.numbers)
    return (
        (solver.takes_weights or rows.weights is None)
        and solver.gains(n_rows, width, len(members), len(folds.numbers))
        and (n_fits > 1 or n_rows * width >= _LEAST_FOR_ONE_FIT)
        and least_cells(rows) <= Source(rows, solver).room
        and not Source(rows, solver).drifts()
    )


@dataclass(frozen=True, eq=False)
class _Family:
    """Candidates that have the same steps. Those are at `places` among the `solvers`."""

    solvers: Sequence[Solver]
    members: Sequence[Member]
    source: Source

    @cached_property
    def places(self) -> list[int]:
        return [place for place, model in enumerate(self.members[0].models) if model is not None]

    @cached_property
    def templates(self) -> list[Template]:
        models, rows, dtype = self.members[0].models, self.source.rows, self.source.dtype
        return [
            make_template(models[p], self.solvers[p].takes.vary, rows, dtype, is_first=not stage)
            for stage, p in enumerate(self.places)
        ]

    @cached_property
    def keys(self) -> list[list[int]]:
        """A number for each member and stage, which is equal where the settings are."""
        seen: dict[Any, int] = {}
        return [
            [seen.setdefault(key_of(member.models[place]), len(seen)) for place in self.places]
            for member in self.members
        ]

    def fit(
        self, members: Sequence[int], fold: int, statistics: Statistics
    ) -> dict[int, tuple[Chain, Any]]:
        """Return the solutions and the fitted model of each member that can be solved."""
        models = {
            member: [
                learner and unfitted(learner, self.source.rows, fold)
                for learner in self.members[member].learners
            ]
            for member in members
        }
        found = {}
        for member, chain in self._solve(models, 0, statistics):
            for place, template, solution in zip(self.places, self.templates, chain, strict=True):
                template.fill(models[member][place], solution.learnt)
            classes = self.source.rows.target.classes
            found[member] = chain, self.members[member].assemble(models[member], classes)
        return found

    def _solve(
        self, models: dict[int, list[Any]], stage: int, statistics: Statistics
    ) -> Iterator[tuple[int, Chain]]:
        """Solve a stage once for each of its settings, and then the stages after it."""
        place, groups = self.places[stage], dict[int, dict[int, list[Any]]]()
        for member, steps in models.items():
            groups.setdefault(self.keys[member][stage], {})[member] = steps
        distinct = [next(iter(group.values()))[place] for group in groups.values()]
        solutions = self.solvers[place].solve(distinct, statistics)
        for group, solution in zip(groups.values(), solutions, strict=True):
            if solution is None:
                continue
            if stage:
                solution.learnt["n_features_in_"] = statistics.width
            if solution.projection is None:
                yield from ((member, [solution]) for member in group)
            else:
                rests = self._solve(group, stage + 1, statistics.after(solution.projection))
                yield from ((member, [solution, *rest]) for member, rest in rests)


def _run(solvers: Sequence[Solver], members: Sequence[Member], folds: FoldSet) -> Iterator[Answer]:
    rows = shared_rows(folds)
    assert rows is not None
    family = _Family(solvers, members, Source(rows, solvers[-1]))
    assert family.templates  # bad settings fail here, before any pass
    for statistics in family.source.passes():
        size = rows.X.shape[0] * family.source.n_outputs
        size *= 1 if folds.job.is_partition else max(len(statistics), 1)
        for batch in chunks(len(members), max(_MOST_SCORES // size, 1)):
            if folds.cancelled.is_set():
                return
            yield from _answer(family, range(len(members))[batch], statistics)


def _answer(
    family: _Family, members: Sequence[int], statistics: dict[int, Statistics]
) -> Iterator[Answer]:
    source, job = family.source, family.source.rows.folds.job

    def fit(fold: int) -> dict[int, tuple[Chain, Any]]:
        is_wanted = not source.rows.folds.cancelled.is_set()
        return family.fit(members, fold, statistics[fold]) if is_wanted else {}

    numbers, is_wide = list(statistics), source.X.shape[1] >= _WIDTH_FOR_THREADS
    is_wide = is_wide and not order_matters([member.learner for member in family.members], job)
    fits = dict(
        zip(numbers, on_threads(fit, numbers) if is_wide else map(fit, numbers), strict=True)
    )
    outputs, dtype = job.outputs(family.members[0].learner.outputs), family.templates[-1].dtype
    scores_train = source.rows.folds.scores_training_rows and not source.rows.is_prepared
    found = (_score_both_sides if scores_train else _score_valid_rows)(family, fits)
    for fold, sides in found:
        for position, (member, (_, fitted)) in enumerate(fits[fold].items()):
            own = slice(position * source.n_outputs, (position + 1) * source.n_outputs)
            valid, train = (
                None if scores is None else name_scores(scores[own], source.rows, outputs, dtype)
                for scores in sides
            )
            yield Answer(member, fold, fitted, valid, train=train)


def _request(family: _Family, rows: Array, solved: Iterable[tuple[Chain, Any]]) -> Request:
    chains = [chain for chain, _ in solved]
    return Request(rows, len(chains) * family.source.n_outputs, family.solvers[-1].scores(chains))


def _score_valid_rows(family: _Family, fits: _Fits) -> Iterator[tuple[int, _Sides]]:
    requests = {
        fold: _request(family, as_indices(valid), solved.values())
        for fold, solved in fits.items()
        if solved and (valid := _rows_to_predict(family.source.rows, fold)) is not None
    }
    found = stream_scores(family.source.X, requests)
    return ((fold, (found.pop(fold, None), None)) for fold in fits)


def _score_both_sides(family: _Family, fits: _Fits) -> Iterator[tuple[int, _Sides]]:
    """Score every row by several folds' models in one product, which beats picking rows out."""
    source, folds = family.source, [fold for fold, solved in fits.items() if solved]
    (n_rows, width), most = source.X.shape, max(map(len, fits.values()), default=0)
    room = min(max(n_rows * width, 1 << 20), _MOST_SCORES)
    for some in chunks(len(folds), max(room // max(n_rows * most * source.n_outputs, 1), 1)):
        solved = [fit for fold in folds[some] for fit in fits[fold].values()]
        [rest] = stream_scores(source.X, {0: _request(family, np.arange(n_rows), solved)}).values()
        for fold in folds[some]:
            scores, rest = np.split(rest, [len(fits[fold]) * source.n_outputs])
            train, valid = source.rows.split(fold)
            if valid is None:
                yield fold, (None, None)
            else:
                yield fold, (scores.take(as_indices(valid), axis=1), scores.take(train, axis=1))


def _rows_to_predict(rows: SharedRows, fold: int) -> Rows | None:
    job = rows.folds.job
    if rows.is_prepared or fold == ALL_ROWS or not job.needs:
        return None
    order, bounds = job.order
    return order[bounds[fold] : bounds[fold + 1]]


def name_scores(
    scores: Array, rows: SharedRows, outputs: Collection[Output], dtype: np.dtype[Any]
) -> dict[Output, Any]:
    """Turn a row of scores per output into what the model's own methods would return."""
    scores = scores[0] if len(scores) == 1 else scores.T
    if rows.target.classes is None:
        return {"values": scores.astype(dtype, copy=False)}
    said: dict[Output, Any] = {"decision": scores.astype(dtype, copy=False)}
    if "proba" in outputs:
        said["proba"] = probabilities(scores).astype(dtype, copy=False)
    return said
