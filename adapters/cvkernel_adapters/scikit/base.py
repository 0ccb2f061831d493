"""What the adapters of scikit-learn-style models share."""

import copy
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from sklearn.pipeline import Pipeline

from cvkernel.contract.capabilities import learner_of
from cvkernel.contract.learner import Learner
from cvkernel.contract.plugins import adapter_for
from cvkernel_adapters.scikit.cloning import params_of, set_params, unfitted
from cvkernel_adapters.scikit.estimator_api import AsEstimator
from cvkernel_adapters.scikit.fitted_model import Adapted as Adapted
from cvkernel_adapters.scikit.fitted_model import as_estimator as as_estimator
from cvkernel_adapters.scikit.settings import is_booster, is_estimator
from cvkernel_adapters.shortcuts.matching.matcher import match

_OWN_STOP_ROWS = {"eval_set", "eval_X", "eval_y", "X_val", "y_val"}


class EstimatorAdapter(AsEstimator):
    """Wraps a model that has `get_params` and `set_params`.

    If `sklearn_compat`, the model runs exactly as scikit-learn's own functions would run it:
    no seed or thread count is filled in. `position` counts the pipeline steps before the model.
    """

    position = 0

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

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the model's parameters, under their own names."""
        return dict(self.model.get_params(deep=deep)) if is_estimator(self.model) else {}

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.model!r})"

    def with_params(self, params: Mapping[str, Any]) -> Any:
        """Return the adapter for the model with other parameters."""
        model = unfitted(self.model)
        if not self.sklearn_compat:
            _refuse_unknown(model, params)
        set_params(model, unfitted(dict(params)))
        return _adapter_as(model, self.sklearn_compat)

    def fingerprint(self) -> Any:
        """Return what a checkpoint's key must cover."""
        return self.model

    def refuse_stop_rows(self, params: Mapping[str, Any]) -> None:
        """Refuse validation rows in the fit parameters, unless scikit-learn would take them."""
        if not self.sklearn_compat:
            refuse_stop_rows(params)


def refuse_stop_rows(params: Mapping[str, Any]) -> None:
    """Refuse validation rows in the fit parameters of any part, which would span the folds."""
    if given := [name for name in params if name.rpartition("__")[2] in _OWN_STOP_ROWS]:
        raise ValueError(
            f"fit_params has {min(given)}, whose rows may be those that a fold is scored on. "
            "Leave it out: stop rows are taken from each training fold."
        )


def _refuse_unknown(model: Any, params: Mapping[str, Any]) -> None:
    """Ask each booster inside a model about its names, since its `set_params` takes any."""
    for name in dict.fromkeys(path.partition("__")[0] for path in params if "__" in path):
        parts = dict(model.steps) if isinstance(model, Pipeline) else model.get_params(deep=True)
        part, own = params.get(name, parts.get(name)), params_of(name, params)
        if is_booster(part):
            adapter_for(part).refuse_unknown(own.keys())
        elif is_estimator(part):
            _refuse_unknown(part, own)


def adapt_as(model: Any, sklearn_compat: bool, position: int = 0) -> Learner:
    """Return the model's learner, as scikit-learn would run it if that is asked for."""
    adapter = _adapter_as(model, sklearn_compat)
    if position and isinstance(adapter, EstimatorAdapter):
        adapter = copy.copy(adapter) if adapter is model else adapter
        adapter.position = position
    return learner_of(adapter)


def _adapter_as(model: Any, sklearn_compat: bool) -> Any:
    adapter = adapter_for(model)
    return (
        adapter.as_given() if sklearn_compat and isinstance(adapter, EstimatorAdapter) else adapter
    )
