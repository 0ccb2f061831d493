"""A fold's estimator at a tuned threshold."""

from typing import Any

import numpy as np

from cvkernel.data.rows import count_rows
from cvkernel.data.targets import Target
from cvkernel.kernels.jit import Array
from cvkernel.metrics import accuracy_score
from cvkernel.record.mixing import at_threshold
from cvkernel.record.models import FoldModel


class Thresholded:
    """Calls the positive class from `threshold` upwards. Any other attribute is that of `model`."""

    def __init__(self, fold_model: FoldModel, target: Target, threshold: float):
        self.model, self.threshold = fold_model.native, threshold
        # Like the estimator itself, this takes a precomputed kernel with its own columns only.
        self._fold_model = FoldModel(fold_model.learner, fold_model.fitted, fold_model.seen)
        self._target = Target(target.task, target.truth[:0].copy(), target.classes)

    def predict(self, X: Any) -> Array:
        """Predict labels."""
        model, target = self._fold_model, self._target
        output = "proba" if "proba" in model.learner.outputs else "decision"
        scores = model.predict(X, slice(0, count_rows(X)), target, (output,))  # type: ignore[arg-type]
        called = at_threshold(scores, self.threshold, target).arrays["values"]
        return np.asarray(target.decode(called))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy at the threshold."""
        return float(accuracy_score(y, self.predict(X), sample_weight=sample_weight))

    def __getattr__(self, name: str) -> Any:
        if "model" not in vars(self) or (name.startswith("__") and "sklearn" not in name):
            raise AttributeError(name)
        return getattr(self.model, name)

    def __getitem__(self, step: Any) -> Any:
        return self.model[step]

    def __repr__(self) -> str:
        return f"Thresholded({self.model!r}, threshold={self.threshold:.4g})"


def presented(model: FoldModel, target: Target, threshold: float | None) -> Any:
    """Return a model as users get it. A network gives no labels, so no threshold is added to it."""
    if threshold is None or model.learner.estimator is None:
        return model.native
    return Thresholded(model, target, threshold)
