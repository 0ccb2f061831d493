"""The driver for fits in step: state each fit, solve them together, and assemble the models."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from cvkernel.contract.shortcut import Answer, FoldSet
from cvkernel.data import containers
from cvkernel.data.rows import as_indices
from cvkernel.kernels.jit import Array
from cvkernel.kernels.linear.batch import Samples
from cvkernel.kernels.linear.matrix import Matrix, column_moments, linear_scores
from cvkernel.kernels.linear.solver import Problem, Solution, solve
from cvkernel.kernels.threads import chunks, map_threads
from cvkernel_adapters.scikit import settings
from cvkernel_adapters.shortcuts.linear import glm_inputs, glm_models
from cvkernel_adapters.shortcuts.linear.glm_inputs import FoldRows
from cvkernel_adapters.shortcuts.linear.glm_models import FittedScaling
from cvkernel_adapters.shortcuts.matching.declaration import Member
from cvkernel_adapters.shortcuts.matching.rest import Prepared
from cvkernel_adapters.shortcuts.matching.shared_rows import SharedRows, shared_rows

_MOST_FOLDS = 32
"""The folds that are fitted together. Each takes a byte per row."""
_HELD_CELLS = 1 << 22
"""A bound on the coefficients, and on the predictions, that wait to be handed on."""


@dataclass(frozen=True, eq=False)
class _Fit:
    member: int
    fold: FoldRows
    problem: Problem
    scaling: FittedScaling | None


def run(members: Sequence[Member], folds: FoldSet) -> Iterator[Answer]:
    """Answer the members' fits on these folds."""
    data = shared_rows(folds)
    if data is None:
        return
    X, classes = glm_inputs.as_matrix(data.X), data.target.classes
    y, n_classes = data.target.truth, 0 if classes is None else len(classes)
    if classes is None:  # a regressor rounds its targets as its features are
        y = y.astype(X.source.dtype, copy=False)
    y = y.astype(np.float64, copy=False)
    weights = np.asarray(() if data.weights is None else data.weights, np.float64)
    cells = (X.source.shape[1] + 1) * (n_classes if n_classes > 2 else 1)
    n_held = max(_HELD_CELLS // cells, folds.threads)
    for part in chunks(len(folds.numbers), min(max(n_held // len(members), 1), _MOST_FOLDS)):
        found = map_threads(partial(glm_inputs.fold_rows, data, y), folds.numbers[part])
        usable = [fold for fold in found if fold is not None]
        if not usable or folds.cancelled.is_set():
            continue
        counts = np.array([fold.counts for fold in usable])
        fits, count_of, class_weights = _state_fits(members, usable, X, counts, classes)
        samples = Samples(n_classes, y, weights, counts, count_of, class_weights)
        for some in chunks(len(fits), n_held):
            solutions = solve(X, samples, [fit.problem for fit in fits[some]], folds.cancelled)
            pairs = zip(fits[some], solutions, strict=True)
            yield from _answers(members, data, X, {fit: found for fit, found in pairs if found})


def _state_fits(
    members: Sequence[Member], folds: list[FoldRows], X: Matrix, counts: Array, classes: Any
) -> tuple[list[_Fit], Array, Array]:
    """Return the fits, and for each sample that they name, its fold's place and class weights."""
    moments = column_moments(X, counts) if any(member.models[0] for member in members) else None
    fits, samples = [], dict[tuple[int, tuple[float, ...]], int]()
    for place, fold in enumerate(folds):
        scalings: dict[tuple[bool, bool], FittedScaling | None] = {}
        for position, (scaler, model) in enumerate(member.models for member in members):
            scaling = None
            if scaler is not None and moments is not None:
                if (key := (scaler.with_mean, scaler.with_std)) not in scalings:
                    own = moments[0][place], moments[1][place]
                    scalings[key] = glm_models.scaling_of(scaler, fold.sizes.sum(), *own, X.source)
                if (scaling := scalings[key]) is None:
                    continue
            if (by_class := glm_models.class_weights(model, classes, fold)) is None:
                continue
            sample = samples.setdefault((place, tuple(by_class.tolist())), len(samples))
            mass = float(by_class @ fold.masses)
            if problem := glm_models.problem_of(model, fold, sample, mass, scaling, X.source.dtype):
                fits.append(_Fit(position, fold, problem, scaling))
    class_weights = np.array([by_class for _, by_class in samples])
    count_of = np.array([place for place, _ in samples], np.int64)
    return fits, count_of, class_weights if (class_weights != 1).any() else np.empty((0, 0))


def _answers(
    members: Sequence[Member], data: SharedRows, X: Matrix, solved: dict[_Fit, Solution]
) -> Iterator[Answer]:
    job, classes, width = data.folds.job, data.target.classes, X.source.shape[1]
    names = glm_inputs.feature_names(data.X)
    groups: dict[tuple[FoldRows, FittedScaling | None], dict[_Fit, Solution]] = {}
    for fit, solution in solved.items():
        groups.setdefault((fit.fold, fit.scaling), {})[fit] = solution
    for (fold, scaling), group in groups.items():
        seed = job.seed_of(fold.number)
        all_scores = _valid_scores(data, X, fold, scaling, list(group.values()))
        for (fit, solution), scores in zip(group.items(), all_scores, strict=True):
            member = members[fit.member]
            scaler, model = (each and settings.fresh(each, seed) for each in member.learners)
            learnt = glm_models.fitted_attributes(model, solution, classes, X.source.dtype)
            glm_models.mark_fitted(model, learnt, width, None if scaling else names)
            if scaling is not None:
                glm_models.mark_fitted(scaler, scaling.attributes, width, names)
            valid = None
            if scores is not None and np.isfinite(scores).all():
                scores = scores.astype(learnt["coef_"].dtype, copy=False)
                valid = glm_models.outputs_of(model, scores, job.outputs(member.learner.outputs))
            yield Answer(fit.member, fold.number, member.assemble([scaler, model], classes), valid)


def _valid_scores(
    data: SharedRows,
    X: Matrix,
    fold: FoldRows,
    scaling: FittedScaling | None,
    solutions: list[Solution],
) -> Iterator[Array | None]:
    """Yield each solution's scores for the validation rows, or None to leave them to its model."""
    scored = _scored_rows(data, X, fold) if data.folds.job.needs else None
    width = X.source.shape[1]
    shift, scale = (scaling.shift, scaling.scale) if scaling else (np.zeros(width), np.ones(width))
    # A float32 scaler rounds a large offset so coarsely that its predictions would show it.
    if scored is None or (X.source.dtype == np.float32 and scaling and scaling.has_large_offset):
        yield from [None] * len(solutions)
        return
    matrix, rows = scored
    cells = len(solutions[0].coefficients) * (matrix.source.shape[0] if rows is None else len(rows))
    for part in chunks(len(solutions), max(_HELD_CELLS // max(cells, 1), 1)):
        slopes = np.vstack([solution.coefficients for solution in solutions[part]])
        slopes[:, :-1] /= scale
        yield from np.split(linear_scores(matrix, rows, shift, slopes), len(solutions[part]))


def _scored_rows(data: SharedRows, X: Matrix, fold: FoldRows) -> tuple[Matrix, Array | None] | None:
    """Return the matrix that holds a fold's validation rows, and which they are, unless all."""
    if not isinstance(data.folds, Prepared):
        return None if fold.valid is None else (X, as_indices(fold.valid))
    valid = data.folds.valid
    if type(valid) is not type(data.X) or containers.is_table(valid):
        return None
    if not glm_inputs.is_readable(valid) or valid.shape[1] != X.source.shape[1]:
        return None
    return (glm_inputs.as_matrix(valid), None) if valid.dtype == data.X.dtype else None
