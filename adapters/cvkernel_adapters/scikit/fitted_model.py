"""A model that an adapter has fitted, as a scikit-learn estimator."""

from functools import cached_property
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.metaestimators import available_if

from cvkernel.contract.capabilities import learner_of
from cvkernel.contract.learner import Learner
from cvkernel.data.predictions import METHOD_OUTPUTS, likeliest
from cvkernel.data.targets import predicts_classes
from cvkernel.kernels.jit import Array
from cvkernel.metrics import accuracy_score, r2_score


class Adapted(BaseEstimator):  # type: ignore[misc]
    """A fitted model with its adapter, as an estimator that takes and gives the user's own terms.

    Any other attribute is that of the framework's `model`.
    """

    def __init__(self, adapter: Any, fitted: Any, model: Any, classes: Array | None):
        self.adapter, self.fitted, self.model, self.classes = adapter, fitted, model, classes

    @cached_property
    def _learner(self) -> Learner:
        return self.adapter if isinstance(self.adapter, Learner) else learner_of(self.adapter)

    @property
    def classes_(self) -> Array:
        """The labels, in the order of the probability columns."""
        if self.classes is None:
            raise AttributeError("classes_")
        return self.classes

    def fit(self, X: Any, y: Any = None) -> Self:
        """Refuse, since this stands for one finished fit."""
        raise TypeError(
            "This model was fitted through an adapter, and can't be fitted again. "
            "Use the model that you passed, with any parameters that a search chose."
        )

    def convert(self, X: Any) -> Any:
        """Return a table as a booster's own `model` takes it."""
        return self._learner.adapter.convert(X, self.fitted.columns)

    def predict(self, X: Any) -> Array:
        """Predict labels or values."""
        learner = self._learner
        if not self._is_classifier:
            return np.asarray(learner.predict(self.fitted, X))
        said = learner.respond(self.fitted, X, ["values"])
        if "values" in said:
            return np.asarray(said["values"])
        scores, cut = (said["proba"], 0.5) if "proba" in said else (said["decision"], 0.0)
        codes = likeliest(np.asarray(scores), self.classes is None, cut=cut)
        return codes if self.classes is None else np.asarray(self.classes[codes])

    @available_if(lambda self: self._offers("predict_proba"))  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Array:
        """Predict probabilities."""
        return self._scores("predict_proba", X)

    @available_if(lambda self: self._offers("decision_function"))  # type: ignore[untyped-decorator]
    def decision_function(self, X: Any) -> Array:
        """Predict decision values."""
        return self._scores("decision_function", X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy, or R²."""
        metric = accuracy_score if self._is_classifier else r2_score
        return float(metric(y, self.predict(X), sample_weight=sample_weight))

    @property
    def _is_classifier(self) -> bool:
        return self.classes is not None or predicts_classes(self._learner.task)

    def _offers(self, method: str) -> bool:
        """Tell whether the learner has a method's output, or a booster has the method."""
        is_declared = METHOD_OUTPUTS[method] in self._learner.outputs
        is_own = hasattr(self._learner.adapter, "convert") and hasattr(self.model, method)
        return is_own or (is_declared and self._learner.task not in ("regression", "ranking"))

    def _scores(self, method: str, X: Any) -> Array:
        if (output := METHOD_OUTPUTS[method]) in self._learner.outputs:
            said = np.asarray(self._learner.respond(self.fitted, X, [output])[output])
            is_single = output == "proba" and said.ndim == 1
            return np.column_stack([1 - said, said]) if is_single else said
        return np.asarray(getattr(self.model, method)(self.convert(X)))

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.estimator_type = "classifier" if self._is_classifier else "regressor"
        return tags

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_learner"}

    def __getattr__(self, name: str) -> Any:
        is_hidden = name.startswith("_") or name in (*METHOD_OUTPUTS, "predict_log_proba")
        if is_hidden or "model" not in vars(self):
            raise AttributeError(name)
        return getattr(self.model, name)

    def __repr__(self) -> str:
        return f"Adapted({self.model!r})"


def as_estimator(learner: Learner, fitted: Any, classes: Array | None) -> Any:
    """Return a fitted model as something with scikit-learn's `predict` and `predict_proba`."""
    if (estimator := learner.estimator(fitted)) is not None:
        return estimator
    return Adapted(learner, fitted, learner.native(fitted), classes)
