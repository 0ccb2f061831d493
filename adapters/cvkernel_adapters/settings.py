"""Read and fill in the settings of an estimator and of all the estimators inside it."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator

from cvkernel.contract.seeds import derive_seed

_GLOBAL_GENERATOR = {"LinearSVC", "LinearSVR"}
_PURE_FUNCTIONS = {"f_classif", "f_regression", "r_regression", "chi2"}
_THREADED = ("sklearn.ensemble._forest", "sklearn.neighbors")


def walk(model: Any, enters: Callable[[Any], bool] = lambda part: True) -> list[Any]:
    """List the model and, outermost first, the estimators inside each that it `enters`.

    A frozen estimator is listed, but never entered.
    """
    if isinstance(model, list | tuple):
        return [inner for part in model for inner in walk(part, enters)]
    if not hasattr(model, "get_params") or isinstance(model, type):
        return []
    is_open = not isinstance(model, FrozenEstimator) and enters(model)
    return [model, *walk(list(settings_of(model).values()), enters)] if is_open else [model]


def components(model: Any) -> list[Any]:
    """List the estimators that a fit of the model fits, outermost first."""
    return [part for part in walk(model) if not isinstance(part, FrozenEstimator)]


def has_frozen_part(model: Any) -> bool:
    """Tell whether the model is, or holds, an estimator that was fitted beforehand."""
    return any(isinstance(part, FrozenEstimator) for part in walk(model))


def settings_of(estimator: Any) -> dict[str, Any]:
    """Return an estimator's own parameters. An unfitted one of scikit-learn's stores just those."""
    if is_scikit(estimator):
        return {
            name: value for name, value in vars(estimator).items() if name[0] != "_" != name[-1]
        }
    return dict(estimator.get_params(deep=False))


def is_scikit(estimator: Any) -> bool:
    """Tell whether the class is scikit-learn's own, and not a subclass."""
    return type(estimator).__module__.startswith("sklearn.")


def is_thread_safe(model: Any) -> bool:
    """Tell whether fits on several threads give what they would one at a time.

    liblinear and libsvm's probabilities draw from one generator per process, and other people's
    code might.
    """
    parts = components(model)
    for part in parts:
        settings = settings_of(part)
        if not is_scikit(part) or type(part).__name__ in _GLOBAL_GENERATOR:
            return False
        if settings.get("solver") == "liblinear" or settings.get("probability") is True:
            return False
        if isinstance(
            settings.get("random_state"), str
        ):  # "deprecated" leaves it to the global one
            return False
        for value in settings.values():
            is_code = callable(value) and not isinstance(value, type | np.ufunc)
            if is_code and getattr(value, "__name__", None) not in _PURE_FUNCTIONS:
                return False
    return bool(parts)


def step_seed(seed: int, position: int) -> int:
    """Return the seed of a pipeline's transformer. The last step has the fold's own."""
    return derive_seed(seed, -2 - position)


def fill_in(model: Any, seed: int, threads: int) -> list[Any]:
    """Set the seeds that are unset, and keep the model within `threads`.

    Returns the estimators whose `n_jobs` was set.
    """
    threaded = []
    for part in components(model):
        settings, changes = settings_of(part), dict[str, Any]()
        if settings.get("random_state", 0) is None:
            changes["random_state"] = seed
        if getattr(settings.get("cv"), "random_state", 0) is None and getattr(
            settings["cv"], "shuffle", True
        ):
            settings["cv"].random_state = seed
        if type(part).__module__.startswith("catboost."):
            changes |= {"allow_writing_files": False, "thread_count": threads}
        if "n_jobs" in settings:
            asked = settings["n_jobs"]
            by_itself = type(part).__module__.startswith(_THREADED) or not is_scikit(part)
            if asked is not None or by_itself:
                changes["n_jobs"] = threads if asked is None or asked < 0 else min(asked, threads)
                threads //= changes["n_jobs"]
                threaded.append(part)
        if is_scikit(part):
            vars(part).update(changes)  # set_params costs a tenth of a small fit
        elif changes:
            part.set_params(**changes)
    return threaded
