"""A TransformedTargetRegressor as a step in front of its regressor.

The stop rows' targets go through the fitted transform too.
"""

import copy
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import sklearn
from sklearn.base import BaseEstimator, is_classifier
from sklearn.compose import TransformedTargetRegressor
from sklearn.dummy import DummyRegressor
from sklearn.utils import check_array

from cvkernel.contract.fold import TrainingFold
from cvkernel.contract.learner import Learner, Stages, Step
from cvkernel.data.targets import Task
from cvkernel.data.text.readings import Readings
from cvkernel.kernels.jit import Array
from cvkernel_adapters.scikit.base import adapt_as, as_estimator
from cvkernel_adapters.scikit.pipelines.chain import ChainLearner
from cvkernel_adapters.scikit.pipelines.resampling import with_targets
from cvkernel_adapters.scikit.template import Template


def can_unroll(model: Any) -> bool:
    """Tell whether the model is the exact class, around a regressor that the user chose."""
    if type(model) is not TransformedTargetRegressor or model.regressor is None:
        return False
    return not (isinstance(model.regressor, BaseEstimator) and is_classifier(model.regressor))


def unrolled(whole: Learner, template: Template) -> Learner:
    """Return the learner of a target transformer."""
    shell = copy.copy(template.model)
    shell.regressor = DummyRegressor()
    conventions, position = template.context.conventions, template.position
    regressor = adapt_as(template.model.regressor, conventions, position + 1)
    step = TargetStep(shell, position, regressor, replace(template, model=shell))
    return TargetLearner(step, whole)


@dataclass(frozen=True, eq=False)
class TargetStep(Step):
    """A target transformer around a dummy regressor. It leaves `X` as it is."""

    template: Template

    def fit(self, fold: TrainingFold) -> tuple[Any, TrainingFold]:
        with self.template.fitting(fold, fold.seed) as outer:
            forward = outer.fit(fold.X, fold.y_as_given).transformer_.transform
            y = _through(forward, check_array(fold.y_as_given, ensure_2d=False, allow_nd=True))
            stop = fold.stop and replace(fold.stop, y=np.asarray(_through(forward, fold.stop.y)))
        return outer, with_targets(replace(fold, stop=stop), y, "regression")

    def transform(self, step: Any, X: Any) -> Any:
        return X


class TargetLearner(ChainLearner):
    """Fits the regressor on transformed targets, and turns its predictions back."""

    first: TargetStep

    def __init__(self, step: TargetStep, whole: Learner):
        super().__init__(
            step,
            step.template,
            whole,
            adapter=whole.adapter,
            name=whole.name,
            task="regression",
            has_shortcuts=False,
        )

    def given(self, params: Mapping[str, Any] | None) -> Learner:
        return TargetLearner(replace(self.first, rest=self.inner.given(params)), self.whole)

    def check(
        self, X: Any, task: Task | None, weighted: bool, params: Mapping[str, Any]
    ) -> list[str]:
        own = self.first.template.check(None, task, {})
        return own + self.inner.check(X, task, weighted, params)

    def read_text(self, X: Any, params: Mapping[str, Any]) -> Readings | None:
        return self.inner.read_text(X, params)

    def predict(self, fitted: Stages, X: Any) -> Array:
        values = np.asarray(self.inner.predict(fitted.rest, X))
        with sklearn.config_context(**self.first.template.context.config):
            return np.asarray(_through(fitted.step.transformer_.inverse_transform, values))

    def native(self, fitted: Stages) -> Any:
        model = copy.copy(fitted.step)
        model.regressor = self.whole.model.regressor
        model.regressor_ = as_estimator(self.inner, fitted.rest, None)
        return model

    def estimator(self, fitted: Stages) -> Any:
        return self.native(fitted)


def _through(transform: Any, y: Array) -> Any:
    """Apply a transformer, which takes columns, and give one target back in the shape it had."""
    changed = transform(y.reshape(-1, 1) if y.ndim == 1 else y)
    return changed.squeeze(axis=1) if y.ndim == 1 and changed.shape[1:] == (1,) else changed
