"""Find and replace the estimators inside a wrapper whose way of fitting them is known."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator

from cvkernel_adapters.scikit import settings

_KNOWN = ("sklearn.", "imblearn.", "mlxtend.")
_PASS_X_ON = (
    *("Calibrated", "Voting", "Stacking", "MultiOutput", "OneVsRest", "SelectFromModel"),
    *("GridSearch", "RandomizedSearch", "Halving", "FixedThreshold", "TunedThreshold"),
)


def known_fit(model: Any) -> str | None:
    """Name the library's class that the model's `fit` is from, or None if it is anyone else's."""
    if not str(getattr(getattr(type(model), "fit", None), "__module__", "")).startswith(_KNOWN):
        return None
    return next(
        (base.__name__ for base in type(model).__mro__ if base.__module__.startswith(_KNOWN)), None
    )


def is_search(model: Any) -> bool:
    """Tell whether the model is one of scikit-learn's searches."""
    return known_fit(model) is not None and hasattr(model, "error_score")


def fitted_by_libraries(model: Any) -> list[Any]:
    """List the estimators that only known wrappers lie around. Other code may do anything."""
    return settings.walk(model, lambda part: known_fit(part) is not None)


def given_the_columns(model: Any) -> list[Any]:
    """List the estimators that are sure to get the same columns as the model."""
    parts = settings.walk(model, lambda part: (known_fit(part) or "").startswith(_PASS_X_ON))
    finals = settings.walk([vars(part).get("final_estimator") for part in parts])
    return [part for part in parts if not any(part is final for final in finals)]


def replace_inside(wrapper: Any, change: Callable[[Any], Any]) -> None:
    """Put `change` of each object in its place, among the public attributes and their items."""
    if not isinstance(wrapper, FrozenEstimator):
        state = vars(wrapper)
        for name, value in settings.items_of(state):
            if not name.startswith("_"):
                state[name] = _replaced(value, change)


def _replaced(value: Any, change: Callable[[Any], Any]) -> Any:
    if not isinstance(value, dict | list | tuple | np.ndarray):
        return change(value)
    changed = {
        key: new
        for key, item in settings.items_of(value)
        if (new := _replaced(item, change)) is not item
    }
    if changed and isinstance(value, tuple):
        return tuple(changed.get(key, item) for key, item in enumerate(value))
    items: Any = np.asarray(value).flat if isinstance(value, np.ndarray) else value
    for key, new in changed.items():
        items[key] = new
    return value


def replace_throughout(model: Any, change: Callable[[Any], Any]) -> None:
    """Replace objects at any depth, in what the libraries' wrappers hold or have fitted."""

    def visit(value: Any) -> Any:
        value = change(value)
        is_known = settings.is_scikit(value) or known_fit(value) is not None
        if is_known and hasattr(value, "__dict__"):
            replace_inside(value, visit)
        return value

    visit(model)
