"""`Ridge`, `RidgeClassifier` and `LinearRegression`, from moments."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from cvkernel.kernels.jit import Array
from cvkernel_adapters.shortcuts.linear.moments.least_squares import (
    NormalEquations,
    normal_equations,
    solve_if_sound,
)
from cvkernel_adapters.shortcuts.linear.moments.solver import (
    Solution,
    Solver,
    Statistics,
    linear_solution,
)
from cvkernel_adapters.shortcuts.matching.declaration import (
    Takes,
    anything,
    flag,
    number,
    one_of,
    only,
)

_LEAST_SINGULAR_VALUE = 1e-4
"""As a share of the largest. Least squares drops those below 1e-6, or below eps times the rows."""


def penalised(model: Any, equations: NormalEquations) -> Array:
    """Return the matrix that a model's slopes are solved with."""
    return equations.gram + float(getattr(model, "alpha", 0)) * np.eye(len(equations.gram))


def _solve(models: Sequence[Any], fold: Statistics) -> Iterator[Solution | None]:
    equations = normal_equations(fold, models[0].fit_intercept)
    learnt, is_full_rank = {}, True
    if not hasattr(models[0], "alpha"):
        singular = np.sqrt(np.abs(np.linalg.eigvalsh(equations.gram)))[::-1]
        least = max(_LEAST_SINGULAR_VALUE, 2 * fold.n_rows * fold.precision.eps)
        is_full_rank = singular[-1] > least * singular[0]
        learnt = {"singular_": singular, "rank_": fold.width}
    for model in models:
        found = solve_if_sound(penalised(model, equations), equations.right, fold.precision)
        if found is None or not is_full_rank:
            yield None
        else:
            yield linear_solution(found.T, equations.intercepts(found.T), **learnt)


SOLVER = Solver(
    Takes(
        ("sklearn.Ridge", "sklearn.RidgeClassifier", "sklearn.LinearRegression"),
        {"alpha": number()},
        {"fit_intercept": flag, "solver": one_of("auto", "cholesky")}
        | only(positive=False, class_weight=None)
        | {"tol": number(0, _LEAST_SINGULAR_VALUE)}
        | dict.fromkeys(("copy_X", "max_iter", "random_state", "n_jobs"), anything),
    ),
    _solve,
)
