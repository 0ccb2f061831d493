"""Score least squares with any one column added or dropped, from one solution per fold."""

from collections.abc import Callable
from typing import Any

import numpy as np

from cvkernel.kernels.jit import Array
from cvkernel_adapters.shortcuts.matching.declaration import (
    Takes,
    any_value,
    flag,
    number,
    one_of,
    only,
)

_LEAST_SQUARES = Takes(
    ("sklearn.LinearRegression", "sklearn.Ridge"),
    allows={"alpha": number(), "fit_intercept": flag, "solver": one_of("auto", "cholesky")}
    | only(positive=False, copy_X=True)
    | {"tol": number()}
    | any_value("max_iter random_state n_jobs"),
)
_SCORES: dict[str | None, Callable[[Array, Array], Any]] = {
    None: lambda errors, y: 1 - np.mean(errors**2, axis=0) / y.var(),
    "neg_mean_squared_error": lambda errors, y: -np.mean(errors**2, axis=0),
    "neg_root_mean_squared_error": lambda errors, y: -np.sqrt(np.mean(errors**2, axis=0)),
    "neg_mean_absolute_error": lambda errors, y: -np.mean(np.abs(errors), axis=0),
}
_SCORES["r2"] = _SCORES[None]
_MOST_INFLATION = 1e6
"""With a larger variance inflation factor, the normal equations keep too few digits."""
_LEAST_SINGULAR_VALUE = 1e-6
"""As a share of the largest. Least squares may drop a smaller one, or one below its `tol`."""


def can_step(model: Any, X: Any, y: Any, cv: Any, scoring: Any) -> bool:
    """Tell whether `step_scores` would repeat what `cross_val_score` does."""
    if not (_LEAST_SQUARES.accepts(model) and isinstance(X, np.ndarray)):
        return False
    targets = np.asarray(y)
    return (
        (scoring is None or (isinstance(scoring, str) and scoring in _SCORES))
        and type(cv).__module__.startswith(("sklearn.", "cvkernel."))  # which never look at X
        and (X.dtype == np.float64 or X.dtype.kind in "iub")
        and (targets.dtype == np.float64 or targets.dtype.kind in "iub")
        and targets.shape == (len(X),)
    )


def step_scores(
    model: Any, X: Array, y: Any, cv: Any, scoring: Any, used: Array, *, adds: bool
) -> Array:
    """Return the mean score for adding each column that is not `used`, or dropping each that is.

    It is not finite where only the model's own fit can tell.
    """
    table, scores = np.column_stack([X[:, used], X[:, ~used], np.asarray(y, float)]), []
    alpha, width = float(getattr(model, "alpha", 0)), int(used.sum())
    least = 2 * max(_LEAST_SINGULAR_VALUE, 0 if alpha else getattr(model, "tol", 0))
    with np.errstate(all="ignore"):
        for train_rows, valid_rows in cv.split(X, y):
            train, valid = table[train_rows], table[valid_rows]
            means = train.mean(axis=0) * model.fit_intercept
            errors, is_sound = _step(train - means, valid - means, width, alpha, least, adds)
            scores.append(np.where(is_sound, _SCORES[scoring](errors, valid[:, -1]), np.nan))
    return np.asarray(np.mean(scores, axis=0))


def _step(
    train: Array, valid: Array, width: int, alpha: float, least: float, adds: bool
) -> tuple[Array, Any]:
    """Return a column of errors for each step, and whether it is sure to be a plain fit's.

    The rows hold the `width` columns in use, then the others, and then the target.
    """
    products = train[:, :width].T @ train
    gram = products[:, :width] + alpha * np.eye(width)
    try:
        inverse = np.linalg.inv(gram)
    except np.linalg.LinAlgError:
        inverse = np.full_like(gram, np.nan)
    slopes = inverse @ products[:, width:]
    residuals = valid[:, width:] - valid[:, :width] @ slopes
    pivots, errors = inverse.diagonal(), residuals[:, -1:]
    # The traces of a matrix and of its inverse bound its largest and its least eigenvalue.
    trace, inverse_trace = gram.trace(), np.abs(pivots).sum()
    is_sound = (np.abs(pivots) * gram.diagonal() < _MOST_INFLATION).all()
    if adds:
        others, paths = train[:, width:-1], slopes[:, :-1]
        squares = np.einsum("ij,ij->j", others, others) + alpha
        unexplained = squares - np.einsum("ij,ij->j", products[:, width:-1], paths)
        added = (train[:, -1] @ others - products[:, -1] @ paths) / unexplained
        errors = errors - residuals[:, :-1] * added
        trace = trace + squares
        inverse_trace = inverse_trace + (1 + np.sum(paths**2, axis=0)) / unexplained
        is_sound = is_sound & (unexplained * _MOST_INFLATION > squares)
    else:
        errors = errors + valid[:, :width] @ inverse * (slopes[:, -1] / pivots)
    return errors, is_sound & (trace * inverse_trace * least**2 < 1)
