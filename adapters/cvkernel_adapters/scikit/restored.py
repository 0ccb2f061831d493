"""A scikit-learn fit as it is stored, and the learner that predicts with it once it is loaded.

What is stored is the fitted estimator itself, so it doesn't matter how a release unrolls pipelines.
"""

import copy
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from types import SimpleNamespace
from typing import Any

import sklearn
from sklearn.compose import TransformedTargetRegressor
from sklearn.pipeline import Pipeline

from cvkernel.contract.capabilities import learner_of
from cvkernel.contract.learner import Importances, Learner
from cvkernel.data.predictions import Output
from cvkernel.kernels.jit import Array
from cvkernel_adapters.scikit.base import Adapted, as_estimator
from cvkernel_adapters.scikit.estimator_api import BuiltInLearner
from cvkernel_adapters.scikit.pipelines.pipeline import with_feature_names
from cvkernel_adapters.stored import Pair, as_pair, fit_for, learner_for


@dataclass(frozen=True, eq=False)
class EstimatorFit:
    """A fitted `estimator`. `inner` is its last step or regressor, if an adapter fitted that."""

    estimator: Any
    inner: Pair | None = None

    @classmethod
    def of(cls, learner: Learner, fitted: Any) -> "EstimatorFit":
        """Take the estimator out of a fit."""
        estimator, core = as_estimator(learner, fitted, None), learner
        while core.first is not None:
            core, fitted = core.first.rest, fitted.rest
        if core is learner:
            return cls(estimator)
        return cls(estimator, _inner_pair(learner.adapter, estimator, core, fitted))

    @classmethod
    def around(cls, shell: Any, inner: Pair, classes: Array | None) -> "EstimatorFit":
        """Put a fit at the end of a fitted Pipeline or TransformedTargetRegressor."""
        whole, last = copy.copy(shell), cls.estimator_of(inner, classes)
        if isinstance(shell, Pipeline):
            whole.steps = [*shell.steps[:-1], (shell.steps[-1][0], last)]
        else:
            whole.regressor_ = last
        return cls(whole, inner)

    @staticmethod
    def estimator_of(pair: Pair, classes: Array | None) -> Any:
        """Return any stored fit as an estimator."""
        return as_estimator(learner_for(*pair), fit_for(*pair), classes)

    @staticmethod
    def learner(adapter: Any) -> Learner:
        """Return the learner that takes fits of this class."""
        return RestoredLearner(adapter)

    @cached_property
    def rest(self) -> tuple[Learner, Any]:
        """The learner and the fit of `inner`."""
        assert self.inner is not None
        return learner_for(*self.inner), fit_for(*self.inner)


def _inner_pair(adapter: Any, estimator: Any, core: Learner, fitted: Any) -> Pair | None:
    """Follow last steps and regressors to the `core` fit. None means that they don't lead there."""
    if isinstance(estimator, Pipeline):
        part = estimator.steps[-1][1]
    elif type(estimator) is TransformedTargetRegressor:
        part = estimator.regressor_
    else:
        return None
    if part is core.native(fitted) or (isinstance(part, Adapted) and part.fitted is fitted):
        return as_pair(core, fitted)
    inner = _inner_pair(adapter, part, core, fitted)
    return inner and (adapter, EstimatorFit(part, inner))


def _transformers(pipeline: Any) -> list[tuple[str, Any]]:
    """Return the steps before the last, less any resamplers, which act only in a fit."""
    return [
        (name, step)
        for name, step in pipeline.steps[:-1]
        if hasattr(step, "transform") and not hasattr(step, "fit_resample")
    ]


class RestoredLearner(BuiltInLearner):
    """Predicts with an `EstimatorFit`."""

    def __init__(self, adapter: Any):
        super().__init__(adapter)
        unrolled = learner_of(adapter)
        self.name, self.task, self.outputs = unrolled.name, unrolled.task, unrolled.outputs
        self.fixed_labels = unrolled.fixed_labels

    def _transformed(self, pipeline: Any, X: Any) -> Any:
        with sklearn.config_context(**self.adapter.config):
            for _, step in _transformers(pipeline):
                X = step.transform(X)
        return X

    def predict(self, fitted: EstimatorFit, X: Any) -> Any:
        if fitted.inner is None:
            return super().predict(fitted.estimator, X)
        learner, inner = fitted.rest
        if isinstance(fitted.estimator, Pipeline):
            return learner.predict(inner, self._transformed(fitted.estimator, X))
        twin = copy.copy(fitted.estimator)
        twin.regressor_ = SimpleNamespace(predict=partial(learner.predict, inner))
        with sklearn.config_context(**self.adapter.config):
            return twin.predict(X)

    def respond(
        self, fitted: EstimatorFit, X: Any, outputs: Collection[Output]
    ) -> Mapping[Output, Any]:
        if fitted.inner is None or not isinstance(fitted.estimator, Pipeline):
            return super().respond(fitted.estimator, X, outputs)
        learner, inner = fitted.rest
        return learner.respond(inner, self._transformed(fitted.estimator, X), outputs)

    def importances(self, fitted: EstimatorFit) -> Importances | None:
        if fitted.inner is None:
            found = super().importances(fitted.estimator)
        else:
            found = fitted.rest[0].importances(fitted.rest[1])
        is_pipeline = isinstance(fitted.estimator, Pipeline)
        return with_feature_names(fitted.estimator.steps, found) if is_pipeline else found

    def native(self, fitted: EstimatorFit) -> Any:
        return fitted.estimator

    def estimator(self, fitted: EstimatorFit) -> Any:
        return fitted.estimator
