"""`Ridge`, `RidgeClassifier` and `LinearRegression`, from moments."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np

from cvkernel.kernels.jit import Array
from cvkernel_adapters.shortcuts.linear.moments.least_squares import (
    NormalEquations,
    normal_equations,
    solve_if_sound,
)
from cvkernel_adapters.shortcuts.linear.moments.solver import (
    DOUBLE,
    Solution,
    Solver,
    Statistics,
    linear_solution,
)
from cvkernel_adapters.shortcuts.matching.declaration import (
    Takes,
    any_value,
    flag,
    number,
    one_of,
    only,
)

_NOISE = 1e-13
"""Below this, an eigenvalue of the columns' correlations is that of columns which add up."""


def penalised(model: Any, equations: NormalEquations) -> Array:
    """Return the matrix that a model's slopes are solved with."""
    return equations.gram + float(getattr(model, "alpha", 0)) * np.eye(len(equations.gram))


@cache
def _cuts_at_tol(kind: type) -> bool:
    """Tell whether least squares drops singular values below `tol`. Older releases go by eps."""
    model = kind(fit_intercept=False, positive=False, tol=1e-6)
    return bool(model.fit(np.diag([1, 1e-8]), [1, 1]).rank_ == 1)


def _least_norm(model: Any, equations: NormalEquations, fold: Statistics) -> Solution | None:
    """Solve as a truncated SVD of the rows does, also if columns are collinear or on any scale.

    The correlations lose no digits to the scales. Their root has the rows' singular values.
    """
    roots = np.sqrt(equations.gram.diagonal())[:, None]
    units = np.where(roots > 0, roots, 1)
    values, vectors = np.linalg.eigh(equations.gram / units / units.T)
    kept, right = (
        values * fold.precision.condition > values[-1],
        vectors.T @ (equations.right / units),
    )
    is_null = (values < _NOISE) & (right**2 <= 1e-20 * equations.squares).all(axis=1)
    if not (kept.any() and (kept | is_null).all()):
        return None
    sizes = np.sqrt(values[kept])[:, None]
    turns, singular, axes = np.linalg.svd(sizes * (vectors[:, kept] * roots).T, full_matrices=False)
    shares, is_known = (
        singular / singular[0],
        fold.precision is DOUBLE and _cuts_at_tol(model.__class__),
    )
    used = shares > model.tol
    if is_known and model.tol >= 3 * _NOISE**0.5:
        is_clear = (np.abs(shares - model.tol) > 0.05 * model.tol).all()
    else:
        is_clear = kept.all() and shares[-1] > max(
            2 * max(model.tol, fold.n_rows * fold.precision.eps), 1e-4
        )
    if not is_clear:
        return None
    slopes = (right[kept] / sizes).T @ turns[:, used] / singular[used] @ axes[used]
    learnt = {"singular_": np.pad(singular, (0, fold.width - len(singular))), "rank_": used.sum()}
    return linear_solution(slopes, equations.intercepts(slopes), **learnt)


def _solve(models: Sequence[Any], fold: Statistics) -> Iterator[Solution | None]:
    equations = normal_equations(fold, models[0].fit_intercept)
    for model in models:
        if not hasattr(model, "alpha"):
            yield _least_norm(model, equations, fold)
            continue
        found = solve_if_sound(penalised(model, equations), equations.right, fold.precision)
        yield None if found is None else linear_solution(found.T, equations.intercepts(found.T))


SOLVER = Solver(
    Takes(
        ("sklearn.Ridge", "sklearn.RidgeClassifier", "sklearn.LinearRegression"),
        {"alpha": number(), "tol": number()},
        {"fit_intercept": flag, "solver": one_of("auto", "cholesky", "svd")}
        | only(positive=False, class_weight=None)
        | any_value("copy_X max_iter random_state n_jobs"),
    ),
    _solve,
)
