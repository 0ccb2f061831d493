"""A fold's estimator at a tuned threshold, or with calibrated probabilities."""

from dataclasses import replace
from typing import Any

import numpy as np

from cvkernel.data.predictions import Output, Predictions
from cvkernel.data.rows import count_rows
from cvkernel.data.targets import Target
from cvkernel.kernels.jit import Array
from cvkernel.metrics import accuracy_score
from cvkernel.record.calibrator import Calibrator
from cvkernel.record.mixing import at_threshold
from cvkernel.record.models import FoldModel
from cvkernel.record.scored_rows import without_rows


class _Adjusted:
    """An estimator whose labels come from its scores. Any other attribute is that of `model`."""

    _hidden: tuple[str, ...] = ()

    def __init__(self, fold_model: FoldModel, target: Target, threshold: float | None):
        self.model, self.threshold = fold_model.native, threshold
        # Like the estimator itself, this takes a precomputed kernel with its own columns only.
        self._fold_model = replace(fold_model, columns=None)
        self._target = without_rows(target)

    def _scores(self, X: Any) -> Predictions:
        model = self._fold_model
        output: Output = "proba" if "proba" in model.learner.outputs else "decision"
        return model.predict(X, slice(0, count_rows(X)), self._target, (output,))

    def predict(self, X: Any) -> Array:
        """Predict labels."""
        said = self._scores(X)
        if self.threshold is not None:
            said = at_threshold(said, self.threshold, self._target)
        return np.asarray(self._target.decode(said.arrays["values"]))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy of `predict`."""
        return float(accuracy_score(y, self.predict(X), sample_weight=sample_weight))

    def __getattr__(self, name: str) -> Any:
        is_hidden = name in self._hidden or (name.startswith("__") and "sklearn" not in name)
        if is_hidden or "model" not in vars(self):
            raise AttributeError(name)
        return getattr(self.model, name)

    def __getitem__(self, step: Any) -> Any:
        return self.model[step]

    def __repr__(self) -> str:
        cut = "" if self.threshold is None else f", threshold={self.threshold:.4g}"
        return f"{type(self).__name__}({self.model!r}{cut})"


class Thresholded(_Adjusted):
    """Calls the positive class from `threshold` upwards."""


class Calibrated(_Adjusted):
    """Gives calibrated probabilities, and the labels that follow from them and any `threshold`."""

    _hidden = ("decision_function", "predict_log_proba")

    def __init__(
        self, fold_model: FoldModel, target: Target, threshold: float | None, calibrator: Calibrator
    ):
        super().__init__(fold_model, target, threshold)
        self._calibrator = calibrator
        if target.classes is not None:  # the fold's own model may know fewer
            self.classes_ = target.classes

    def _scores(self, X: Any) -> Predictions:
        return self._calibrator.apply(super()._scores(X), self._target)

    def predict_proba(self, X: Any) -> Array:
        """Predict probabilities."""
        return self._scores(X).arrays["proba"]


def presented(
    model: FoldModel, target: Target, threshold: float | None, calibrator: Calibrator | None = None
) -> Any:
    """Return a model as users get it. A network gives no labels, so nothing is added to it."""
    if model.learner.estimator(model.fitted) is None:
        return model.native
    if calibrator is not None:
        return Calibrated(model, target, threshold, calibrator)
    return model.native if threshold is None else Thresholded(model, target, threshold)
