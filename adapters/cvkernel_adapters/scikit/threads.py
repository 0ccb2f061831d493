"""Tell whether fits of an estimator on several threads are safe, and whether they are faster."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cvkernel_adapters.scikit import settings

_GLOBAL_GENERATOR = {"LinearSVC", "LinearSVR"}
_PURE_FUNCTIONS = {"f_classif", "f_regression", "r_regression", "chi2", "make_column_selector"}
_DECIDING = {"solver", "probability", "random_state"}
_KNOWN_PACKAGES = ("sklearn.", "scipy.stats.", "cvkernel.")
_COMPILED = ("SVC", "SVR", "NuSV", "OneClassSVM", "HistGradient", "KNeighbors", "RadiusNeighbors")


def is_thread_safe(parts: Sequence[Any]) -> bool:
    """Tell whether none of a model's parts draws from a generator that the whole process shares.

    liblinear and libsvm's probabilities do, and other people's code might.
    """
    return bool(parts) and all(map(_is_safe_part, parts))


def releases_gil(model: Any) -> bool:
    """Tell whether a model fits and predicts in compiled code that lets other threads run."""
    return settings.is_scikit(model) and type(model).__name__.startswith(_COMPILED)


def _is_safe_part(part: Any) -> bool:
    name = type(part).__name__
    if not settings.is_scikit(part) or name in _GLOBAL_GENERATOR:
        return False
    if name == "CalibratedClassifierCV" and part.estimator is None:  # which stands for LinearSVC
        return False
    own = settings.settings_of(part)
    choices = [*settings.items_of(own), *((key, own[key]) for key in own.keys() & _DECIDING)]
    for path, values in settings.searched(part):
        listed = values if isinstance(values, list | tuple | np.ndarray) else [values]
        setting = path.rpartition("__")[2]
        choices += [(setting, value) for value in listed]
        if setting == "random_state" and any(value is None for value in listed):
            return False
    return all(_is_safe_setting(*choice) for choice in choices)


def _is_safe_setting(name: str, value: Any) -> bool:
    if isinstance(value, str):
        # A random_state of "deprecated" leaves it to the global generator.
        return name != "random_state" and (name, value) != ("solver", "liblinear")
    if name == "probability":
        return not value
    return type(value) in settings.IMMUTABLE or _runs_no_other_code(value)


def _runs_no_other_code(value: Any) -> bool:
    if callable(value):
        is_pure = getattr(value, "__name__", type(value).__name__) in _PURE_FUNCTIONS
        is_own = str(getattr(value, "__module__", "")).startswith("sklearn.")
        return (is_pure and is_own) or isinstance(value, type | np.ufunc)
    if any(hasattr(value, method) for method in ("fit", "split", "rvs")):
        return type(value).__module__.startswith(_KNOWN_PACKAGES)
    return all(_runs_no_other_code(item) for _, item in settings.items_of(value))
