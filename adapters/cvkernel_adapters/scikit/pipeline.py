"""Pipelines and target transformers, unrolled so that the model inside gets its own adapter.

That is how stop rows, weights, groups and categorical columns reach a booster in a Pipeline. Such a
model is the learner of its last step, with each earlier step put in front of it.
"""

import copy
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import sklearn
from sklearn.compose import TransformedTargetRegressor
from sklearn.dummy import DummyRegressor
from sklearn.pipeline import Pipeline

from cvkernel.contract.fold import TrainingFold
from cvkernel.contract.learner import Importances, Learner, Stages, Step
from cvkernel.data.predictions import Output
from cvkernel.data.targets import Task
from cvkernel.kernels.jit import Array
from cvkernel_adapters import settings
from cvkernel_adapters.estimators import adapt_as, as_estimator
from cvkernel_adapters.scikit import inner_folds
from cvkernel_adapters.scikit.methods import outputs_when_fitted
from cvkernel_adapters.scikit.scene import Scene
from cvkernel_adapters.scikit.threads import is_thread_safe


def unrolled(whole: Learner, scene: Scene) -> Learner:
    """Return the learner of a Pipeline or a TransformedTargetRegressor. Any other is left as is."""
    model = whole.model
    # With routing on, scikit-learn decides which step gets which metadata.
    if scene.config["enable_metadata_routing"]:
        return whole
    if type(model) is Pipeline and _can_unroll(model):
        return _pipeline(whole, scene, adapt_as(model.steps[-1][1], whole.sklearn_compat))
    if type(model) is TransformedTargetRegressor and model.regressor is not None:
        return _transformed_target(whole, scene, adapt_as(model.regressor, whole.sklearn_compat))
    return whole


def _can_unroll(pipeline: Any) -> bool:
    """Tell whether the last step is a model, and the pipeline has no options of its own."""
    has_options = pipeline.memory is not None or pipeline.transform_input or pipeline.verbose
    return not has_options and "values" in outputs_when_fitted(pipeline)


def _after(step: Step, thread_safe: bool, whole: Learner) -> Learner:
    """Put a step in front of its rest."""
    rest = step.rest
    return replace(
        rest,
        first=step,
        model=None,
        sklearn_compat=whole.sklearn_compat,
        shortcuts=whole.shortcuts,
        thread_safe=thread_safe and rest.thread_safe,
        interruptible=False,
        fit=partial(_fit, step),
        refit=rest.refit and partial(_refit, step, rest.refit),
        predict=partial(_predict, step),
        respond=partial(_respond, step),
        best_iteration=partial(_of_rest, rest.best_iteration),
        history=partial(_of_rest, rest.history),
        importances=partial(_of_rest, rest.importances),
        save_fitted=None,
    )


def _fit(step: Step, fold: TrainingFold) -> Stages:
    fitted, inner = step.fit(fold)
    return Stages(fitted, step.rest.fit(inner), fold.classes)


def _refit(step: Step, refit: Callable[..., Any], fold: TrainingFold, stopped: Stages) -> Stages:
    fitted, inner = step.fit(fold)
    return Stages(fitted, refit(inner, stopped.rest), fold.classes)


def _predict(step: Step, fitted: Stages, X: Any) -> Any:
    return step.rest.predict(fitted.rest, step.transform(fitted.step, X))


def _respond(
    step: Step, fitted: Stages, X: Any, outputs: Collection[Output]
) -> Mapping[Output, Any]:
    return step.rest.respond(fitted.rest, step.transform(fitted.step, X), outputs)


def _of_rest(function: Callable[[Any], Any], fitted: Stages) -> Any:
    return function(fitted.rest)


def _as_whole(chain: Learner, whole: Learner, inner: Learner, **fields: Any) -> Learner:
    """Give the outermost learner the names and the settings of the model that the user passed."""
    return replace(
        chain,
        adapter=whole.adapter,
        sklearn_compat=whole.sklearn_compat,
        fingerprint=whole.fingerprint,
        with_params=whole.with_params,
        notes=partial(_notes, whole.notes, inner.notes),
        estimator=fields["native"],
        **fields,
    )


def _notes(
    outer: Callable[..., list[str]], inner: Callable[..., list[str]], grouped: bool, timed: bool
) -> list[str]:
    return list(dict.fromkeys([*outer(grouped, timed), *inner(grouped, timed)]))


def _fresh(part: Any, fold: TrainingFold, scene: Scene, position: int) -> Any:
    """Copy an unfitted transform, with its own seed, and the fold's threads, groups and times."""
    part = settings.copy_of(part)
    if not scene.sklearn_compat:
        settings.fill_in(part, settings.step_seed(fold.seed, position), fold.threads)
        inner_folds.inherit(part, fold)
    return part


def _pipeline(whole: Learner, scene: Scene, inner: Learner) -> Learner:
    pipeline, chain = whole.model, inner
    last = pipeline.steps[-1][0]
    steps = pipeline.steps[:-1] or [("", "passthrough")]
    for position, (name, model) in reversed(list(enumerate(steps))):
        is_safe = _is_skipped(model) or is_thread_safe(model)
        part = _Transformer(name, model, position, scene, is_safe, last if chain is inner else None)
        chain = _after(
            settings.PlacedStep(model, part.fit, part.transform, chain, position), is_safe, whole
        )
    return _as_whole(
        chain,
        whole,
        inner,
        name=f"Pipeline of {type(pipeline.steps[-1][1]).__name__}",
        pairwise=whole.pairwise,
        check=partial(_check_pipeline, pipeline, inner),
        for_fit_params=partial(_pipeline_given, whole, scene, inner),
        native=partial(_fitted_pipeline, pipeline, inner),
        importances=partial(_named_importances, pipeline, chain.importances),
    )


@dataclass(frozen=True, eq=False)
class _Transformer:
    """One step of a Pipeline. The one before the `last` hands it its own fit parameters."""

    name: str
    model: Any
    position: int
    scene: Scene
    thread_safe: bool
    last: str | None

    def fit(self, fold: TrainingFold) -> tuple[Any, TrainingFold]:
        step = self.model
        if not _is_skipped(step):
            step = _fresh(step, fold, self.scene, self.position)
            params = _params_of(self.name, fold.params)
            seed = settings.step_seed(fold.seed, self.position)
            with self.scene.fitting(step, seed, fold.threads, self.thread_safe):
                # fit_transform, since an encoder of targets gives its training rows other values.
                X = (
                    step.fit_transform(fold.X, fold.y_as_given, **params)
                    if hasattr(step, "fit_transform")
                    else step.fit(fold.X, fold.y_as_given, **params).transform(fold.X)
                )
            stop = fold.stop and replace(fold.stop, X=self.transform(step, fold.stop.X))
            fold = replace(fold, X=X, stop=stop)
        if self.last is not None and fold.params:
            own = _params_of(self.last, fold.params)
            weights = own.pop("sample_weight", fold.sample_weight)
            fold = replace(fold, params=own, sample_weight=weights)
        return step, fold

    def transform(self, step: Any, X: Any) -> Any:
        if _is_skipped(step):
            return X
        with sklearn.config_context(**self.scene.config):
            return step.transform(X)


def _last_params(pipeline: Any, params: Mapping[str, Any]) -> dict[str, Any]:
    last = pipeline.steps[-1][0]
    for name in params:
        if name.partition("__")[0] not in pipeline.named_steps or "__" not in name:
            raise ValueError(f"Name the fit parameter {name} after its step: {last}__{name}.")
    return _params_of(last, params)


def _check_pipeline(
    pipeline: Any,
    inner: Learner,
    X: Any,
    task: Task | None,
    weighted: bool,
    params: Mapping[str, Any],
) -> None:
    inner.check(None, task, weighted, _last_params(pipeline, params))


def _pipeline_given(
    whole: Learner, scene: Scene, inner: Learner, params: Mapping[str, Any]
) -> Learner:
    return _pipeline(whole, scene, inner.given(_last_params(whole.model, params)))


def _fitted_steps(pipeline: Any, fitted: Stages) -> tuple[list[tuple[str, Any]], Stages]:
    """Return the fitted transformers by name, and the stage that holds the last step."""
    steps = []
    for position, (name, _) in enumerate(pipeline.steps[:-1]):
        fitted = fitted.rest if position else fitted
        steps.append((name, fitted.step))
    return steps, fitted


def _fitted_pipeline(pipeline: Any, inner: Learner, fitted: Stages) -> Any:
    steps, last = _fitted_steps(pipeline, fitted)
    return Pipeline([*steps, (pipeline.steps[-1][0], as_estimator(inner, last.rest, last.classes))])


def _named_importances(
    pipeline: Any, importances: Callable[[Any], Importances | None], fitted: Stages
) -> Importances | None:
    found = importances(fitted)
    if found is None or found[0] is not None:
        return found
    steps = [*_fitted_steps(pipeline, fitted)[0], (pipeline.steps[-1][0], "passthrough")]
    try:
        return Pipeline(steps).get_feature_names_out(), found[1]
    except (AttributeError, ValueError):  # a step that doesn't name its outputs
        return found


def _transformed_target(whole: Learner, scene: Scene, inner: Learner) -> Learner:
    """The stop rows' targets go through the fitted transform too."""
    shell = copy.copy(whole.model)
    shell.regressor = DummyRegressor()
    step = Step(shell, partial(_fit_target, shell, scene), _same_rows, inner)
    return _as_whole(
        _after(step, is_thread_safe(shell), whole),
        whole,
        inner,
        name=whole.name,
        task="regression",
        shortcuts=None,
        predict=partial(_predict_target, inner),
        check=partial(_check_target, inner),
        for_fit_params=partial(_target_given, whole, scene, inner),
        native=partial(_fitted_target, whole.model, inner),
    )


def _fit_target(shell: Any, scene: Scene, fold: TrainingFold) -> tuple[Any, TrainingFold]:
    outer = _fresh(shell, fold, scene, -1).fit(fold.X, fold.y_as_given)
    forward = outer.transformer_.transform
    stop = fold.stop and replace(fold.stop, y=_through(forward, fold.stop.y))
    return outer, replace(fold, y=_through(forward, fold.y), y_as_given=None, stop=stop)


def _same_rows(outer: Any, X: Any) -> Any:
    return X


def _predict_target(inner: Learner, fitted: Stages, X: Any) -> Array:
    return _through(fitted.step.transformer_.inverse_transform, inner.predict(fitted.rest, X))


def _check_target(
    inner: Learner, X: Any, task: Task | None, weighted: bool, params: Mapping[str, Any]
) -> None:
    inner.check(None, task, weighted, params)


def _target_given(
    whole: Learner, scene: Scene, inner: Learner, params: Mapping[str, Any]
) -> Learner:
    return _transformed_target(whole, scene, inner.given(params))


def _fitted_target(template: Any, inner: Learner, fitted: Stages) -> Any:
    model = copy.copy(fitted.step)
    model.regressor = template.regressor
    model.regressor_ = as_estimator(inner, fitted.rest, None)
    return model


def _is_skipped(step: Any) -> bool:
    return step is None or isinstance(step, str)


def _params_of(step: str, params: Mapping[str, Any]) -> dict[str, Any]:
    prefix = f"{step}__"
    return {name.removeprefix(prefix): v for name, v in params.items() if name.startswith(prefix)}


def _through(transform: Any, y: Any) -> Array:
    values = np.asarray(y)
    changed = np.asarray(transform(values.reshape(len(values), -1)))
    return changed[:, 0] if values.ndim == 1 and changed.shape[1:] == (1,) else changed
