"""What the logistic, Poisson, gamma and Tweedie estimators solve, and what a fit leaves on them."""

import warnings
from collections.abc import Collection
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import compute_class_weight

from cvkernel.data.predictions import Output
from cvkernel.kernels.jit import Array
from cvkernel.kernels.linear.solver import Problem, Scaling, Solution
from cvkernel_adapters.shortcuts.linear.glm_inputs import FoldRows
from cvkernel_adapters.shortcuts.matching.dense import probabilities

_POWERS = {"PoissonRegressor": 1, "GammaRegressor": 2}
_CHECKED = ("power", "link", "penalty", "l1_ratio", "n_jobs", "intercept_scaling", "multi_class")
"""The settings that pick a loss, or that a release may refuse or warn of."""


def is_classifier(model: Any) -> bool:
    """Tell a logistic regression from the regressors."""
    return type(model).__name__ == "LogisticRegression"


def _power(model: Any) -> float:
    return float(_POWERS.get(type(model).__name__) or model.power)


def has_usual_link(model: Any) -> bool:
    """Tell whether a regressor has the identity link for power 0, and else the log link."""
    return getattr(model, "link", "auto") != ("identity" if _power(model) else "log")


def class_weights(model: Any, classes: Array | None, fold: FoldRows) -> Array | None:
    """Return a weight for each of the fold's `masses`, or None if the model's own fit must say."""
    given = getattr(model, "class_weight", None)
    if not given or classes is None:
        return np.ones(len(fold.masses))
    if given == "balanced":
        return np.asarray(fold.masses.sum() / (len(fold.masses) * fold.masses))
    try:
        return np.asarray(compute_class_weight(given, classes=classes, y=classes), np.float64)
    except ValueError:
        return None


def problem_of(
    model: Any, fold: FoldRows, sample: int, mass: float, scaling: Scaling | None, dtype: Any
) -> Problem | None:
    """State the model's fit on a fold, or return None if its targets or weights are invalid."""
    if not mass > 0:
        return None
    if is_classifier(model):
        is_penalised = getattr(model, "penalty", "l2") is not None
        penalty, power, start = is_penalised / (model.C * mass), 0.0, 0.0
    else:
        penalty, power = model.alpha, _power(model)
        is_in_range = fold.mean > 0 and (fold.lowest > 0 if power >= 2 else fold.lowest >= 0)
        if power and not is_in_range:
            return None
        start = np.log(fold.mean) if power else fold.mean
    intercept, max_iter = start if model.fit_intercept else None, min(model.max_iter, 1 << 30)
    is_float32 = _blank_of(model, dtype)["coef_"].dtype == np.float32
    return Problem(
        sample, mass, penalty, power, intercept, model.tol, max_iter, scaling, is_float32
    )


@dataclass(frozen=True, eq=False)
class FittedScaling(Scaling):
    """A scaling with the fitted `attributes` of the StandardScaler that applies it."""

    attributes: dict[str, Any]


def scaling_of(
    scaler: Any, size: int, means: Array, variances: Array, like: Any
) -> FittedScaling | None:
    """Return what a scaler learns from `size` rows of a matrix, or None if they are not finite."""
    if not np.isfinite(variances).all():
        return None
    # A variance within the rounding error of its own sums is that of a constant column.
    error = size * np.finfo(np.float64).eps
    scale = np.where(variances > error * variances + (error * means) ** 2, np.sqrt(variances), 1)
    learnt = {"mean_": means, "var_": variances, "scale_": scale}
    sparse_kind = None if isinstance(like, np.ndarray) else like.__class__
    blank = _blank_scaler(
        scaler.__class__, scaler.with_mean, scaler.with_std, like.dtype, sparse_kind
    )
    attributes = {name: None if blank[name] is None else value for name, value in learnt.items()}
    attributes["n_samples_seen_"] = type(blank["n_samples_seen_"])(size)
    shift = means if scaler.with_mean else np.zeros(len(means))
    return FittedScaling(shift, scale if scaler.with_std else np.ones(len(means)), attributes)


@cache
def _blank_scaler(kind: type, with_mean: bool, with_std: bool, dtype: Any, sparse: Any) -> Any:
    """Fit on made-up rows, to see which attributes this release sets, and of which types."""
    X = np.eye(2, dtype=dtype)
    return vars(kind(with_mean=with_mean, with_std=with_std).fit(sparse(X) if sparse else X))


@lru_cache
def _blank_model(kind: type, dtype: Any, **settings: Any) -> dict[str, Any]:
    """Do the same for a model, with a tolerance that stops it at once."""
    model = kind(solver="lbfgs", tol=1e9, **settings)
    unfitted = set(vars(model))
    model.fit(np.eye(2, dtype=dtype), [1, 2])
    return {name: value for name, value in vars(model).items() if name not in unfitted}


def _blank_of(model: Any, dtype: Any) -> dict[str, Any]:
    own = {name: getattr(model, name) for name in _CHECKED if hasattr(model, name)}
    return _blank_model(model.__class__, dtype, **own)


def mark_fitted(part: Any, attributes: dict[str, Any], width: int, names: Array | None) -> Any:
    """Give an unfitted estimator its own copy of some fitted attributes, and note its input."""
    attributes = attributes | {"n_features_in_": width}
    attributes |= {} if names is None else {"feature_names_in_": names}
    for name, value in attributes.items():
        setattr(part, name, value.copy() if isinstance(value, np.ndarray) else value)
    return part


def fitted_attributes(
    model: Any, solution: Solution, classes: Array | None, dtype: Any
) -> dict[str, Any]:
    """Return what the model's own fit on rows of this `dtype` would set, and warn as it would."""
    if not solution.has_converged:
        warnings.warn(
            f"lbfgs failed to converge after {solution.n_iter} iteration(s), which is the limit. "
            f"Raise max_iter from {model.max_iter}, or scale the features.",
            ConvergenceWarning,
            stacklevel=2,
        )
    blank = _blank_of(model, dtype)
    found = solution.coefficients.astype(blank["coef_"].dtype, copy=False)
    if classes is None:
        intercept = found[0, -1] if model.fit_intercept else 0.0
        return blank | {"coef_": found[0, :-1], "intercept_": intercept, "n_iter_": solution.n_iter}
    return blank | {
        "classes_": classes,
        "coef_": found[:, :-1],
        "intercept_": found[:, -1],
        "n_iter_": np.array([solution.n_iter], np.int32),
    }


def outputs_of(model: Any, scores: Array, wanted: Collection[Output]) -> dict[Output, Array]:
    """Turn linear scores, which have a row per output, into the model's predictions."""
    if not is_classifier(model):
        return {"values": np.exp(scores[0]) if _power(model) else scores[0]}
    decision = scores[0] if len(scores) == 1 else scores.T
    found: dict[Output, Array] = {}
    if "proba" in wanted:
        found["proba"] = probabilities(decision)
    if "decision" in wanted or not found:
        found["decision"] = np.ascontiguousarray(decision)
    return found
