"""A TransformedTargetRegressor as a step in front of its regressor.

The stop rows' targets go through the fitted transform too.
"""

import copy
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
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
from cvkernel.kernels.jit import Array
from cvkernel_adapters.scikit.base import adapt_as, as_estimator
from cvkernel_adapters.scikit.pipelines.chain import after, as_whole
from cvkernel_adapters.scikit.pipelines.resampling import with_targets
from cvkernel_adapters.scikit.template import Template


def can_unroll(model: Any) -> bool:
    """Tell whether the model is the exact class, around a regressor that the user chose."""
    if type(model) is not TransformedTargetRegressor or model.regressor is None:
        return False
    return not (isinstance(model.regressor, BaseEstimator) and is_classifier(model.regressor))


def unrolled(whole: Learner, part: Template) -> Learner:
    """Return the learner of a target transformer."""
    shell = copy.copy(part.model)
    shell.regressor = DummyRegressor()
    inner = adapt_as(part.model.regressor, whole.sklearn_compat, part.position + 1)
    return _around(whole, replace(part, model=shell), inner)


def _around(whole: Learner, shell: Template, inner: Learner) -> Learner:
    step = Step(shell.model, partial(_fit, shell), _same_rows, inner)
    return as_whole(
        after(step, shell, whole),
        whole,
        partial(_native, whole.model, inner),
        name=whole.name,
        task="regression",
        shortcuts=None,
        predict=partial(_predict, shell, inner),
        check=partial(_check, shell, inner),
        for_fit_params=partial(_given, whole, shell, inner),
    )


def _given(whole: Learner, shell: Template, inner: Learner, params: Mapping[str, Any]) -> Learner:
    return _around(whole, shell, inner.given(params))


def _check(
    shell: Template,
    inner: Learner,
    X: Any,
    task: Task | None,
    weighted: bool,
    params: Mapping[str, Any],
) -> list[str]:
    return [*shell.check(None, task, {}), *(inner.check(X, task, weighted, params) or ())]


def _fit(shell: Template, fold: TrainingFold) -> tuple[Any, TrainingFold]:
    with shell.fitting(fold, fold.seed) as outer:
        forward = outer.fit(fold.X, fold.y_as_given).transformer_.transform
        y = _through(forward, check_array(fold.y_as_given, ensure_2d=False, allow_nd=True))
        stop = fold.stop and replace(fold.stop, y=np.asarray(_through(forward, fold.stop.y)))
    return outer, with_targets(replace(fold, stop=stop), y, "regression")


def _same_rows(outer: Any, X: Any) -> Any:
    return X


def _predict(shell: Template, inner: Learner, fitted: Stages, X: Any) -> Array:
    values = np.asarray(inner.predict(fitted.rest, X))
    with sklearn.config_context(**shell.context.config):
        return np.asarray(_through(fitted.step.transformer_.inverse_transform, values))


def _through(transform: Any, y: Array) -> Any:
    """Apply a transformer, which takes columns, and give one target back in the shape it had."""
    changed = transform(y.reshape(-1, 1) if y.ndim == 1 else y)
    return changed.squeeze(axis=1) if y.ndim == 1 and changed.shape[1:] == (1,) else changed


def _native(template: Any, inner: Learner, fitted: Stages) -> Any:
    model = copy.copy(fitted.step)
    model.regressor = template.regressor
    model.regressor_ = as_estimator(inner, fitted.rest, None)
    return model
