"""Leave-one-out for ridge and least squares: take each row out of the solution on all rows."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from cvkernel.contract.job import ALL_ROWS
from cvkernel.contract.shortcut import Answer, FoldSet
from cvkernel.kernels.jit import Array
from cvkernel.kernels.threads import chunks
from cvkernel_adapters.scikit.settings import twin
from cvkernel_adapters.shortcuts.linear.moments import ridge, wide_ridge
from cvkernel_adapters.shortcuts.linear.moments.cells import Cells
from cvkernel_adapters.shortcuts.linear.moments.driver import name_scores
from cvkernel_adapters.shortcuts.linear.moments.fold_models import like, make_template, unfitted
from cvkernel_adapters.shortcuts.linear.moments.least_squares import (
    NormalEquations,
    normal_equations,
)
from cvkernel_adapters.shortcuts.linear.moments.solver import Solution, Solver, Statistics
from cvkernel_adapters.shortcuts.linear.moments.statistics import Source, fits_task, has_every_class
from cvkernel_adapters.shortcuts.matching.declaration import Declaration, Member
from cvkernel_adapters.shortcuts.matching.dense import float_type, read_rows
from cvkernel_adapters.shortcuts.matching.shared_rows import shared_rows

_WORST_LEVERAGE = 0.99


class _Without(NamedTuple):
    """For each of some `rows`, the solution without it, and whether that can be trusted."""

    rows: slice
    slopes: Array
    intercepts: Array
    scores: Array
    is_sound: Array
    singular_values: Sequence[Array] = ()


_Solve = Callable[[Sequence[Any], Source, Statistics], Iterator[tuple[Any, Iterable[_Without]]]]
"""For each model, yield its solution on all rows, or None, and those without each row."""


def _suits(solver: Solver, members: Sequence[Member], folds: FoldSet) -> bool:
    job, plan = folds.job, folds.job.plan
    if not (job.is_partition and plan.n_repeats == 1 and len(plan) == plan.n_rows):
        return False
    rows = shared_rows(folds)
    return (
        rows is not None
        and not rows.is_prepared
        and fits_task(members[0], rows)
        and float_type(rows.X) is not None
        and plan.n_rows == len(job.order[0])
        and solver.gains(plan.n_rows, rows.X.shape[1], plan.n_rows, 1)
        and Source(rows, solver).room > 0
        and not Source(rows, solver).drifts()
    )


def _run(
    solver: Solver, solve: _Solve, members: Sequence[Member], folds: FoldSet
) -> Iterator[Answer]:
    rows = shared_rows(folds)
    assert rows is not None
    source, n_rows, models = Source(rows, solver), rows.X.shape[0], [m.models[0] for m in members]
    template = make_template(models[0], solver.takes.vary, rows, source.dtype, is_first=True)
    whole = source.statistics(Cells(np.zeros(n_rows, np.int8), 1, {ALL_ROWS: [0]})).get(ALL_ROWS)
    if whole is None:
        return
    wanted = {fold for fold in folds.numbers if has_every_class(rows, fold)}
    for member, (full, parts) in enumerate(solve(models, source, whole)):
        if full is None:
            continue
        learner = members[member].learner
        if ALL_ROWS in wanted:
            model = template.fill(unfitted(learner, rows, ALL_ROWS), full.learnt)
            yield Answer(member, ALL_ROWS, model)
        # The fold models differ in so little that only their seed and solution are set anew.
        blank = template.fill(unfitted(learner, rows, 0), full.learnt)
        is_seeded = learner.is_seeded and getattr(models[member], "random_state", 0) is None
        for part in parts:
            if folds.cancelled.is_set():
                return
            slopes = part.slopes.astype(blank.coef_.dtype, copy=False)
            slopes = slopes.reshape(len(slopes), *blank.coef_.shape)
            for i, fold in enumerate(folds.job.plan.fold_ids[part.rows].tolist()):
                if part.is_sound[i] and fold in wanted:
                    model = twin(blank, coef_=slopes[i])
                    model.intercept_ = like(blank.intercept_, part.intercepts[i])
                    if part.singular_values:
                        model.singular_ = like(blank.singular_, part.singular_values[i])
                    if is_seeded:
                        model.random_state = folds.job.seed_of(fold)
                    said = name_scores(part.scores[i][:, None], rows, (), template.dtype)
                    yield Answer(member, fold, model, said)


def _by_columns(
    models: Sequence[Any], source: Source, whole: Statistics
) -> Iterator[tuple[Solution | None, Iterable[_Without]]]:
    """Update the normal equations for one row less (Sherman and Morrison)."""
    fit_intercept, all_weights = models[0].fit_intercept, source.rows.weights
    equations = normal_equations(whole, fit_intercept)
    centre, own = equations.means[: whole.width], fit_intercept / whole.moments.mass

    def singular_without(row: Array, weight: float) -> Array:
        """Return the singular values of the other rows, about their own mean."""
        gram = equations.gram - weight / (1 - weight * own) * np.outer(row, row)
        return np.asarray(np.sqrt(np.abs(np.linalg.eigvalsh(gram)))[::-1])

    def without(full: Solution, inverse: Array, rows: slice) -> _Without:
        X, Y = read_rows(source.X, rows), source.targets(rows)
        weights = np.ones(len(X)) if all_weights is None else all_weights[rows]
        centred = X - centre
        pulls = centred @ inverse
        leverages = weights * (own + np.einsum("ij,ij->i", pulls, centred))
        is_sound = leverages < _WORST_LEVERAGE
        shares = weights / np.where(is_sound, 1 - leverages, 1)
        errors = (Y - X @ full.slopes.T - full.intercepts) * shares[:, None]
        slopes = full.slopes - errors[:, :, None] * pulls[:, None, :]
        intercepts = full.intercepts - errors * (own - pulls @ centre)[:, None]
        scores = np.einsum("iop,ip->io", slopes, X) + intercepts
        is_sound &= _is_tame(errors, weights)
        found = _Without(rows, slopes, intercepts, scores, is_sound)
        if "singular_" not in full.learnt:
            return found
        return found._replace(singular_values=list(map(singular_without, centred, weights)))

    for model, full in zip(models, ridge.SOLVER.solve(models, whole), strict=True):
        if full is None or (inverse := _inverse(model, full, equations)) is None:
            yield None, ()
        else:
            yield full, map(partial(without, full, inverse), chunks(whole.n_rows, 4096))


def _inverse(model: Any, full: Solution, equations: NormalEquations) -> Array | None:
    """Invert a system, unless one row less might change which directions least squares drops."""
    singular = full.learnt.get("singular_")
    if singular is not None and singular[-1] <= 100 * max(model.tol, 1e-6) * singular[0]:
        return None
    return np.linalg.inv(ridge.penalised(model, equations))


def _by_rows(
    models: Sequence[Any], source: Source, whole: Statistics
) -> Iterator[tuple[Solution | None, Iterable[_Without]]]:
    """Take from the rows' coefficients as much of an inverse's row as makes its own vanish."""
    gram = wide_ridge.RowGram(whole, models[0].fit_intercept)
    X, Y = read_rows(source.X), source.targets(slice(None))
    products = gram.rows @ X.T

    def without(inverse: Array, duals: Array, rows: slice) -> _Without:
        errors = duals[rows] / inverse.diagonal()[rows, None]
        own = duals.T - errors[:, :, None] * inverse[rows, None, :]
        slopes = (own.reshape(-1, len(X)) @ gram.rows).reshape(*errors.shape, -1)
        scores = Y[rows] - errors / gram.roots[rows]
        intercepts = scores - np.einsum("ioj,ji->io", own, products[:, rows])
        is_sound = _is_tame(errors, np.ones(len(errors)))
        return _Without(rows, slopes, intercepts * models[0].fit_intercept, scores, is_sound)

    for model in models:
        if not gram.roots.all() or (inverse := gram.solve(model.alpha, np.eye(len(X)))) is None:
            yield None, ()
            continue
        duals = inverse @ gram.targets
        parts = map(partial(without, inverse, duals), chunks(len(X), 256))
        yield gram.solution(duals.T @ gram.rows), parts


def _is_tame(errors: Array, weights: Array) -> Array:
    """Taking out a wild target would cancel away the digits of what remains."""
    sizes = errors**2 / np.where(weights > 0, weights, 1)[:, None]
    return np.asarray((sizes * weights.mean() <= 1e8 * np.median(errors**2, axis=0)).all(axis=1))


DECLARATIONS = tuple(
    Declaration(
        "closed-form leave-one-out",
        (solver.takes,),
        partial(_run, solver, solve),
        suits=partial(_suits, solver),
        joins_folds=True,
    )
    for solver, solve in ((ridge.SOLVER, _by_columns), (wide_ridge.SOLVER, _by_rows))
)
