"""The lazy bridge to scikit-learn: its other scorers, and the warning class that users filter."""

import warnings
from typing import TYPE_CHECKING, Any

import numpy as np

from cvkernel.data.predictions import METHOD_OUTPUTS
from cvkernel.data.targets import Task
from cvkernel.kernels.jit import Array

if TYPE_CHECKING:
    from cvkernel.metrics.scorer import Scored


def warn_undefined(message: str) -> None:
    """Warn as scikit-learn does about an undefined metric."""
    from sklearn.exceptions import UndefinedMetricWarning

    warnings.warn(message, UndefinedMetricWarning, stacklevel=3)


def scorer_names() -> list[str]:
    """List scikit-learn's scorer names."""
    from sklearn.metrics import get_scorer_names

    return list(get_scorer_names())


def tasks_of(name: str) -> tuple[Task, ...]:
    """Return the tasks that suit one of scikit-learn's scorers that we have no kernel for."""
    if "error" in name:
        return ("regression",)
    return ("binary",) if "likelihood" in name else ("binary", "multiclass")


def named_scorer(name: str) -> Any:
    """Return scikit-learn's scorer object for one of its names."""
    from sklearn.metrics import get_scorer

    return get_scorer(name)


class Replay:
    """Stands in for a fitted model, and answers a scorer with the stored predictions."""

    def __init__(self, part: "Scored"):
        self._part = part
        if part.target.has_classes:
            labels = part.target.classes
            self.classes_ = np.arange(part.truth.shape[1]) if labels is None else labels

    def predict(self, X: Any) -> Array:
        return np.array(self._part.target.decode(self._part.first_of("values")))

    def predict_proba(self, X: Any) -> Array:
        return self._part.first_of("proba").copy()

    def decision_function(self, X: Any) -> Array:
        return self._part.first_of("decision").copy()

    def __getattribute__(self, name: str) -> Any:
        # A scorer picks its method by what the model has.
        if name in METHOD_OUTPUTS and METHOD_OUTPUTS[name] not in self._part.predictions.arrays:
            raise AttributeError(name)
        return super().__getattribute__(name)

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import Tags, TargetTags

        kind = "classifier" if self._part.target.has_classes else "regressor"
        return Tags(estimator_type=kind, target_tags=TargetTags(required=True))


def replay(scorer: Any, part: "Scored") -> float:
    """Score stored predictions with one of scikit-learn's scorer objects."""
    weights = {} if part.weights is None else {"sample_weight": part.weights}
    return float(scorer(Replay(part), None, part.target.decode(part.truth), **weights))
