"""`LinearDiscriminantAnalysis`, from the moments of each class."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np
import scipy.linalg

from cvkernel.kernels.jit import Array
from cvkernel_adapters.shortcuts.linear.moments.least_squares import solve_if_sound
from cvkernel_adapters.shortcuts.linear.moments.solver import (
    DOUBLE,
    Solution,
    Solver,
    Statistics,
    linear_solution,
)
from cvkernel_adapters.shortcuts.matching.declaration import (
    Takes,
    count,
    flag,
    number,
    one_of,
    only,
)

_WORST_RAW_CONDITION = 1e10


@cache
def _is_unbiased(kind: type) -> bool:
    """Tell whether the SVD solver divides by the rows less the classes, as older versions do."""
    fitted = kind(solver="svd").fit([[-2], [0], [0], [2]], [0, 0, 1, 1])
    return bool(fitted.coef_[0, 0] < 1.5)  # the means are 2 apart, and the variance is 1 or 2


def _by_svd(model: Any, fold: Statistics, within: Array, priors: Array) -> dict[str, Any] | None:
    means, n_rows, n_classes = fold.moments.means, fold.n_rows, len(priors)
    spreads = np.where(within.diagonal() > 0, np.sqrt(within.diagonal()), 1)
    kind: type = type(model)
    inflation = n_rows / (n_rows - n_classes * _is_unbiased(kind))
    squares, axes = np.linalg.eigh(within / spreads / spreads[:, None] * inflation)
    # Each direction must be plainly kept or plainly dropped, whatever the rounding.
    kept = squares > max(2 * model.tol**2, squares[-1] / fold.precision.condition)
    dropped = (squares < model.tol**2 / 2) & (fold.precision is DOUBLE)
    if not (kept.any() and (kept | dropped).all()):
        return None
    whitening = axes[:, kept] / spreads[:, None] / np.sqrt(squares[kept])
    centre = priors @ means
    between = np.sqrt(priors)[:, None] * (means - centre) @ whitening
    _, sizes, turns = np.linalg.svd(between, full_matrices=False)
    if (np.abs(sizes - model.tol * sizes[0]) <= 0.1 * model.tol * sizes[0]).any():
        return None
    scalings = whitening @ turns[sizes > model.tol * sizes[0]].T
    places = (means - centre) @ scalings
    slopes = places @ scalings.T
    return {
        "coef_": slopes,
        "intercept_": np.log(priors) - np.square(places).sum(axis=1) / 2 - slopes @ centre,
        "covariance_": within,
        "explained_variance_ratio_": sizes**2 / (sizes @ sizes),
        "scalings_": scalings,
        "xbar_": centre,
    }


def _by_inverse(
    model: Any, fold: Statistics, within: Array, priors: Array
) -> dict[str, Any] | None:
    def shrunk(covariance: Array) -> Array:
        share, sphere = model.shrinkage or 0, np.eye(fold.width) * covariance.diagonal().mean()
        return np.asarray((1 - share) * covariance + share * sphere)

    means, covariance = fold.moments.means, shrunk(within)
    found = solve_if_sound(covariance, means.T, fold.precision)
    if found is None or np.linalg.cond(covariance) > _WORST_RAW_CONDITION:
        return None
    # These solvers don't centre, so the classes' scores are large numbers with small differences.
    distances = np.einsum("cp,pc->c", means, found)
    if distances.max() > fold.precision.condition / 100:
        return None
    learnt = {"coef_": found.T, "intercept_": np.log(priors) - distances / 2}
    if model.solver == "eigen":
        between = shrunk(fold.unweighted.products / fold.n_rows) - covariance
        sizes, axes = scipy.linalg.eigh(between, covariance)
        if not sizes.sum() > 0:
            return None
        learnt |= {
            "explained_variance_ratio_": sizes[::-1] / sizes.sum(),
            "scalings_": axes[:, ::-1],
        }
    return learnt | {"covariance_": covariance}


def _solve(models: Sequence[Any], fold: Statistics) -> Iterator[Solution | None]:
    counts, means, products = fold.moments
    within, priors = products.sum(axis=0) / fold.n_rows, counts / fold.n_rows
    most = min(len(counts) - 1, fold.width)
    # A column that is all but constant in each class would be divided by its rounding errors.
    is_noisy = within.diagonal() * fold.precision.condition < fold.unweighted.variances
    for model in models:
        size, is_svd = model.n_components or most, model.solver == "svd"
        is_valid = size <= most and not (is_svd and model.shrinkage is not None)
        solve = _by_svd if is_svd else _by_inverse
        is_usual = is_valid and counts.min() > 1 and not is_noisy.any()
        if not is_usual or (learnt := solve(model, fold, within, priors)) is None:
            yield None
            continue
        slopes, intercepts = learnt.pop("coef_"), learnt.pop("intercept_")
        if len(counts) == 2:
            slopes, intercepts = np.diff(slopes, axis=0), np.diff(intercepts)
        if "explained_variance_ratio_" in learnt:
            learnt["explained_variance_ratio_"] = learnt["explained_variance_ratio_"][:size]
        learnt |= {"means_": means, "priors_": priors}
        yield linear_solution(
            slopes, intercepts, **learnt, _max_components=size, _n_features_out=size
        )


SOLVER = Solver(
    Takes(
        ("sklearn.LinearDiscriminantAnalysis",),
        {
            "shrinkage": lambda share: share is None or number(0, 1)(share),
            "n_components": lambda size: size is None or count(size),
            "tol": number(1e-6, 0.5),
        },
        {"solver": one_of("svd", "lsqr", "eigen"), "store_covariance": flag}
        | only(priors=None, covariance_estimator=None),
    ),
    _solve,
    by_class=True,
    takes_weights=False,
)
