"""Leave-one-out for ridge and least squares: take each row out of the solution on all rows."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from cvkernel.contract.job import ALL_ROWS
from cvkernel.contract.seeds import derive_seed
from cvkernel.contract.shortcut import Answer, FoldSet
from cvkernel.kernels.jit import Array
from cvkernel.kernels.threads import chunks
from cvkernel_adapters.scikit import settings
from cvkernel_adapters.shortcuts.linear.moments.cells import Cells
from cvkernel_adapters.shortcuts.linear.moments.driver import name_scores
from cvkernel_adapters.shortcuts.linear.moments.fold_models import make_template, unfitted
from cvkernel_adapters.shortcuts.linear.moments.least_squares import (
    NormalEquations,
    normal_equations,
)
from cvkernel_adapters.shortcuts.linear.moments.ridge import SOLVER, penalised
from cvkernel_adapters.shortcuts.linear.moments.solver import Solution, Statistics
from cvkernel_adapters.shortcuts.linear.moments.statistics import Source, fits_task, has_every_class
from cvkernel_adapters.shortcuts.matching.declaration import Declaration, Member
from cvkernel_adapters.shortcuts.matching.dense import float_type, read_rows
from cvkernel_adapters.shortcuts.matching.shared_rows import shared_rows

_WORST_LEVERAGE = 0.99


def _suits(members: Sequence[Member], folds: FoldSet) -> bool:
    job, plan = folds.job, folds.job.plan
    if not (job.is_partition and plan.n_repeats == 1 and len(plan) == plan.n_rows):
        return False
    rows = shared_rows(folds)
    return (
        rows is not None
        and not rows.is_prepared
        and fits_task(members[0], rows)
        and float_type(rows.X) is not None
        and 2 * rows.X.shape[1] < plan.n_rows == len(job.order[0])
        and Source(rows, SOLVER).room > 0
        and not Source(rows, SOLVER).drifts()
    )


def _run(members: Sequence[Member], folds: FoldSet) -> Iterator[Answer]:
    rows = shared_rows(folds)
    assert rows is not None
    source, n_rows, models = Source(rows, SOLVER), rows.X.shape[0], [m.models[0] for m in members]
    template = make_template(models[0], SOLVER.takes.vary, rows, source.dtype, is_first=True)
    whole = source.statistics(Cells(np.zeros(n_rows, np.int8), 1, {ALL_ROWS: [0]})).get(ALL_ROWS)
    if whole is None:
        return
    equations = normal_equations(whole, models[0].fit_intercept)
    wanted, fold_of_row = set(folds.numbers), folds.job.plan.fold_ids
    for member, full in enumerate(SOLVER.solve(models, whole)):
        if full is None:
            continue
        learner, inverse = (
            members[member].learner,
            np.linalg.inv(penalised(models[member], equations)),
        )
        if ALL_ROWS in wanted:
            model = template.fill(unfitted(learner, rows, ALL_ROWS), full.learnt)
            yield Answer(member, ALL_ROWS, model)
        # The fold models differ in so little that only their seed and solution are set anew.
        blank, shared = unfitted(learner, rows, 0), template.with_values(full.learnt)
        is_seeded = models[member].get_params().get("random_state", 0) is None
        is_seeded &= learner.is_seeded
        for part in chunks(n_rows, 4096):
            if folds.cancelled.is_set():
                return
            X, Y = read_rows(source.X, part), source.targets(part)
            weights = np.ones(len(X)) if rows.weights is None else rows.weights[part]
            slopes, intercepts, is_sound = _without_each(
                X, Y, weights, whole, full, inverse, models[0].fit_intercept
            )
            scores = np.einsum("iop,ip->io", slopes, X) + intercepts
            for i, fold in enumerate(fold_of_row[part].tolist()):
                if is_sound[i] and fold in wanted and has_every_class(rows, fold):
                    model = settings.copy_of(blank)
                    if is_seeded:
                        model.random_state = derive_seed(folds.job.seed, fold)
                    learnt = {"coef_": slopes[i], "intercept_": intercepts[i]}
                    if "singular_" in full.learnt:
                        learnt["singular_"] = _singular_without(
                            X[i], weights[i], whole, equations, model
                        )
                    shared.fill(model, learnt)
                    said = name_scores(scores[i][:, None], rows, (), template.dtype)
                    yield Answer(member, fold, model, said)


def _singular_without(
    row: Array, weight: float, whole: Statistics, equations: NormalEquations, model: Any
) -> Array:
    """Return the singular values of the other rows, about their own mean."""
    centred, rest = (
        row - equations.means[: len(row)],
        1 - model.fit_intercept * weight / whole.moments.mass,
    )
    gram = equations.gram - weight / rest * np.outer(centred, centred)
    return np.asarray(np.sqrt(np.abs(np.linalg.eigvalsh(gram)))[::-1])


def _without_each(
    X: Array,
    Y: Array,
    weights: Array,
    whole: Statistics,
    full: Solution,
    inverse: Array,
    fit_intercept: bool,
) -> tuple[Array, Array, Array]:
    """Return the slopes and intercepts without each row (Sherman and Morrison), and their trust."""
    centre = whole.moments.means[: whole.width] * fit_intercept
    centred, own = X - centre, fit_intercept / whole.moments.mass
    pulls = centred @ inverse
    leverages = weights * (own + np.einsum("ij,ij->i", pulls, centred))
    is_sound = leverages < _WORST_LEVERAGE
    shares = weights / np.where(is_sound, 1 - leverages, 1)
    errors = (Y - X @ full.slopes.T - full.intercepts) * shares[:, None]
    # Taking out a wild target would cancel away the digits of what remains.
    sizes = errors**2 / np.where(weights > 0, weights, 1)[:, None]
    is_sound &= (sizes * weights.mean() <= 1e8 * np.median(errors**2, axis=0)).all(axis=1)
    slopes = full.slopes - errors[:, :, None] * pulls[:, None, :]
    return slopes, full.intercepts - errors * (own - pulls @ centre)[:, None], is_sound


DECLARATION = Declaration(
    "closed-form leave-one-out", (SOLVER.takes,), _run, suits=_suits, joins_folds=True
)
