"""The adapter for scikit-learn estimators, and for anything else with their methods."""

from typing import Any

from cvkernel_adapters.scikit.estimator import SklearnAdapter

__all__ = ["SklearnAdapter", "adapt"]


def adapt(model: Any) -> SklearnAdapter | None:
    """Wrap anything that has `fit(X, y)`."""
    return SklearnAdapter(model) if callable(getattr(model, "fit", None)) else None
