"""What the adapters of scikit-learn-style models share."""

import copy
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.pipeline import Pipeline

from cvkernel.contract.capabilities import learner_of
from cvkernel.contract.learner import Learner
from cvkernel.contract.plugins import adapter_for
from cvkernel.data.predictions import likeliest
from cvkernel.kernels.jit import Array
from cvkernel.metrics import accuracy_score, r2_score
from cvkernel_adapters.shortcuts.matcher import match

_OWN_STOP_ROWS = {"eval_set", "eval_X", "eval_y", "X_val", "y_val"}


def unfitted(model: Any) -> Any:
    """Copy a model's settings and nothing that it has learnt."""
    if type(model) in (list, tuple):
        return type(model)(map(unfitted, model))
    if type(model) in (Pipeline, TransformedTargetRegressor):
        twin = type(model)(**{key: unfitted(part) for key, part in model.get_params(False).items()})
        return _with_config(twin, model)
    if (
        hasattr(model, "get_params")
        and not hasattr(model, "__sklearn_clone__")
        and not isinstance(model, type)
    ):
        # `clone` needs a constructor to keep its arguments as they are, which CatBoost doesn't.
        return type(model)(**copy.deepcopy(model.get_params(deep=False)))
    if hasattr(model, "fit") and not hasattr(model, "get_params"):
        return model  # a network or an adapter, which only its own adapter knows how to copy
    return clone(model, safe=False)


def _with_config(twin: Any, model: Any) -> Any:
    for name in ("_sklearn_output_config", "_metadata_request"):
        if name in vars(model):
            setattr(twin, name, copy.deepcopy(vars(model)[name]))
    return twin


class EstimatorAdapter:
    """Wraps a model that has `get_params` and `set_params`.

    If `sklearn_compat`, the model runs exactly as scikit-learn's own functions would run it:
    no seed or thread count is filled in.
    """

    def __init__(self, model: Any, *, sklearn_compat: bool = False):
        self.model = unfitted(model)
        self.sklearn_compat = sklearn_compat
        self.name = type(model).__name__

    def __learner__(self, learner: Learner) -> Learner:
        """Show the model to the shortcuts."""
        return replace(
            learner, model=self.model, sklearn_compat=self.sklearn_compat, shortcuts=match
        )

    def as_given(self) -> Any:
        """Return the `sklearn_compat` form of this adapter."""
        return type(self)(self.model, sklearn_compat=True)

    def with_params(self, params: Mapping[str, Any]) -> Any:
        """Return the adapter for the model with other parameters."""
        model = unfitted(self.model)
        model.set_params(**{name: unfitted(value) for name, value in params.items()})
        return _adapter_as(model, self.sklearn_compat)

    def fingerprint(self) -> Any:
        """Return what a checkpoint's key must cover."""
        return self.model

    def refuse_stop_rows(self, params: Mapping[str, Any]) -> None:
        """Refuse validation rows in the fit parameters, which would span the folds."""
        if not self.sklearn_compat and (given := _OWN_STOP_ROWS & params.keys()):
            raise ValueError(
                f"fit_params has {min(given)}, whose rows may be those that a fold is scored on. "
                "Leave it out: stop rows are taken from each training fold."
            )


def adapt_as(model: Any, sklearn_compat: bool) -> Learner:
    """Return the model's learner, as scikit-learn would run it if that is asked for."""
    return learner_of(_adapter_as(model, sklearn_compat))


def _adapter_as(model: Any, sklearn_compat: bool) -> Any:
    adapter = adapter_for(model)
    return (
        adapter.as_given() if sklearn_compat and isinstance(adapter, EstimatorAdapter) else adapter
    )


class Adapted(BaseEstimator):  # type: ignore[misc]
    """A fitted model with its adapter, as an estimator that takes and gives the user's own terms.

    Any other attribute is that of the framework's `model`.
    """

    def __init__(self, adapter: Any, fitted: Any, model: Any, classes: Array | None):
        self.adapter, self.fitted, self.model, self.classes = adapter, fitted, model, classes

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
        return self.adapter.convert(X, self.fitted.columns)

    def predict(self, X: Any) -> Array:
        """Predict labels or values."""
        output = np.asarray(self.adapter.predict(self.fitted, X))
        if self.classes is not None:
            return np.asarray(self.classes[output.argmax(axis=1)])
        return likeliest(output, True, cut=0.5) if self._is_classifier else output

    def predict_proba(self, X: Any) -> Array:
        """Predict probabilities."""
        return np.asarray(self.adapter.predict(self.fitted, X))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy, or R²."""
        metric = accuracy_score if self._is_classifier else r2_score
        return float(metric(y, self.predict(X), sample_weight=sample_weight))

    @property
    def _is_classifier(self) -> bool:
        return self.classes is not None or getattr(self.adapter, "task", None) not in (
            None,
            "regression",
        )

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.estimator_type = "classifier" if self._is_classifier else "regressor"
        return tags

    def __getattr__(self, name: str) -> Any:
        if (
            name.startswith("_")
            or "model" not in vars(self)
            or name in ("decision_function", "predict_log_proba")
        ):
            raise AttributeError(name)
        return getattr(self.model, name)

    def __repr__(self) -> str:
        return f"Adapted({self.model!r})"


def as_estimator(learner: Learner, fitted: Any, classes: Array | None) -> Any:
    """Return a fitted model as something with scikit-learn's `predict` and `predict_proba`."""
    if learner.estimator is not None:
        return learner.estimator(fitted)
    return Adapted(learner, fitted, learner.native(fitted), classes)
