"""`Lasso` and `ElasticNet`: scikit-learn's own coordinate descent, on the Gram matrix."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import sklearn

from cvkernel.kernels.jit import Array
from cvkernel_adapters.shortcuts.linear.moments.least_squares import normal_equations
from cvkernel_adapters.shortcuts.linear.moments.solver import (
    Solution,
    Solver,
    Statistics,
    is_narrow,
    linear_solution,
)
from cvkernel_adapters.shortcuts.matching.declaration import (
    Takes,
    anything,
    count,
    flag,
    number,
    one_of,
    seed,
)

_UNUSED_GENERATOR = np.random.RandomState(0)
"""A cyclic descent draws a seed and ignores it. A new generator costs more than the descent."""


def _descend(model: Any, n_rows: int, gram: Array, right: Array, norm: float) -> Any:
    """Descend from zero. With a Gram matrix, that takes only the shape of X and the norm of y."""
    is_unused = model.selection == "cyclic" and model.random_state is not None
    with sklearn.config_context(skip_parameter_validation=True):
        return model.path(
            np.broadcast_to(0.0, (n_rows, len(gram))),
            np.array([norm]),
            l1_ratio=model.l1_ratio,
            alphas=[model.alpha],
            precompute=gram,
            Xy=right,
            return_n_iter=True,
            positive=model.positive,
            check_input=False,
            tol=model.tol,
            max_iter=model.max_iter,
            selection=model.selection,
            random_state=_UNUSED_GENERATOR if is_unused else model.random_state,
        )


def _solve(models: Sequence[Any], fold: Statistics) -> Iterator[Solution | None]:
    equations = normal_equations(fold, models[0].fit_intercept)
    share = fold.n_rows / fold.moments.mass  # the weights are scaled to a mean of 1
    gram = np.ascontiguousarray(equations.gram * share)
    rights = np.ascontiguousarray(equations.right.T * share)
    norms = np.sqrt(equations.squares * share)
    for model in models:
        # A stop rule that is finer than the rounding would end at another step.
        if model.tol < 100 * fold.precision.eps or not norms.all():
            yield None
            continue
        paths = [
            _descend(model, fold.n_rows, gram, *pair) for pair in zip(rights, norms, strict=True)
        ]
        slopes = np.array([coefficients[:, 0] for _, coefficients, _, _ in paths])
        yield linear_solution(
            slopes,
            equations.intercepts(slopes),
            dual_gap_=[gaps[0] for _, _, gaps, _ in paths],
            n_iter_=[steps[0] for _, _, _, steps in paths],
        )


SOLVER = Solver(
    Takes(
        ("sklearn.Lasso", "sklearn.ElasticNet"),
        {
            "alpha": number(1e-300),
            "l1_ratio": number(0, 1),
            "tol": number(1e-12),
            "max_iter": count,
            "positive": flag,
            "selection": one_of("cyclic", "random"),
        },
        {
            "fit_intercept": flag,
            "precompute": flag,
            "warm_start": flag,
            "copy_X": anything,
            "random_state": seed,
        },
    ),
    _solve,
    gains=is_narrow,
)
