"""A pipeline, scikit-learn's or imbalanced-learn's, as a chain of steps in front of its last."""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from sklearn.pipeline import Pipeline

from cvkernel.contract.learner import Importances, Learner, Stages
from cvkernel.data.targets import Task
from cvkernel_adapters.scikit import settings
from cvkernel_adapters.scikit.base import adapt_as, as_estimator
from cvkernel_adapters.scikit.cloning import params_of
from cvkernel_adapters.scikit.methods import outputs_when_fitted
from cvkernel_adapters.scikit.pipelines.chain import after, as_whole
from cvkernel_adapters.scikit.pipelines.resampling import is_resampler, lost_weights, traces_rows
from cvkernel_adapters.scikit.pipelines.steps import PipelineStep, is_skipped
from cvkernel_adapters.scikit.template import Template
from cvkernel_adapters.scikit.wrappers import inner_folds


def can_unroll(model: Any) -> bool:
    """Tell whether the model is a valid pipeline of an exact class, with no hook, that predicts."""
    if not (isinstance(model, Pipeline) and settings.is_library_class(model) and model.steps):
        return False
    names = [name for name, _ in model.steps]
    is_valid = len(set(names)) == len(names) and all(
        _can_precede(model, step) for _, step in model.steps[:-1]
    )
    has_hook = model.transform_input or getattr(model, "_skl_callbacks", None)
    return is_valid and not has_hook and "values" in outputs_when_fitted(model)


def _can_precede(pipeline: Any, step: Any) -> bool:
    if type(pipeline) is not Pipeline and hasattr(step, "fit_resample"):
        return is_resampler(step)
    return is_skipped(step) or hasattr(step, "transform")


def unrolled(whole: Learner, part: Template) -> Learner:
    """Return the learner of a pipeline. One that logs or caches does so itself, where it can."""
    pipeline = part.model
    *earlier, (last, model) = pipeline.steps
    inner = adapt_as(model, whole.sklearn_compat, part.position + len(earlier))
    has_options = pipeline.memory is not None or pipeline.verbose
    resamples = any(is_resampler(step) for _, step in earlier)
    if has_options and not resamples and _needs_only_fit(inner, whole):
        return whole
    steps = [
        PipelineStep(
            name,
            step,
            None if is_skipped(step) else Template(step, part.context),
            part.position + place,
            pipeline.memory,
            last if place + 1 >= len(earlier) else None,
        )
        for place, (name, step) in enumerate(earlier or [("", "passthrough")])
    ]
    return _chain(whole, steps, inner)


def _needs_only_fit(inner: Learner, whole: Learner) -> bool:
    """Tell whether the model at the end gets nothing from us that its own `fit` wouldn't."""
    while inner.first is not None:
        inner = inner.first.rest
    return type(inner.adapter) is type(whole.adapter) and not inner.stops_early


def _chain(whole: Learner, steps: Sequence[PipelineStep], inner: Learner) -> Learner:
    pipeline, chain = whole.model, inner
    for step in reversed(steps):
        # A shortcut takes the rows that it is given for those of the fold.
        rest = replace(chain, shortcuts=None) if is_resampler(step.model) else chain
        placed = settings.PlacedStep(step.model, step.fit, step.transform, rest, step.position)
        chain = after(placed, step.part, whole)
    return as_whole(
        chain,
        whole,
        partial(_native, pipeline, inner),
        name=f"Pipeline of {type(pipeline.steps[-1][1]).__name__}",
        pairwise=whole.pairwise,
        check=partial(_check, pipeline, steps, inner),
        notes=partial(_notes, pipeline, inner),
        for_fit_params=partial(_given, whole, steps, inner),
        importances=partial(_named_importances, pipeline, chain.importances),
    )


def _given(
    whole: Learner, steps: Sequence[PipelineStep], inner: Learner, params: Mapping[str, Any]
) -> Learner:
    return _chain(whole, steps, inner.given(_last_params(whole.model, params)))


def _last_params(pipeline: Any, params: Mapping[str, Any]) -> dict[str, Any]:
    last = pipeline.steps[-1][0]
    for name in params:
        if name.partition("__")[0] not in pipeline.named_steps or "__" not in name:
            raise ValueError(f"Name the fit parameter {name} after its step: {last}__{name}.")
    return params_of(last, params)


def _check(
    pipeline: Any,
    steps: Sequence[PipelineStep],
    inner: Learner,
    X: Any,
    task: Task | None,
    weighted: bool,
    params: Mapping[str, Any],
) -> list[str]:
    """Check each step, with `X` for as long as its columns are sure to be the same."""
    notes = []
    for step in steps:
        if step.part is None:
            continue
        notes += step.part.check(X, task, params_of(step.name, params))
        if not (is_resampler(step.model) and traces_rows(step.model)):
            X = None
            if weighted and is_resampler(step.model):
                raise lost_weights(step.model)
    return [*notes, *(inner.check(X, task, weighted, _last_params(pipeline, params)) or ())]


def _notes(pipeline: Any, inner: Learner, grouped: bool, timed: bool) -> list[str]:
    found, has_rows = [], True
    for _, step in pipeline.steps[:-1]:
        found += inner_folds.notes(step, grouped, timed, has_rows=has_rows)
        has_rows = has_rows and (traces_rows(step) or not is_resampler(step))
    if not has_rows:
        found += inner_folds.notes(pipeline.steps[-1][1], grouped, timed, has_rows=False)
    return list(dict.fromkeys([*found, *inner.notes(grouped, timed)]))


def _fitted_steps(pipeline: Any, fitted: Stages) -> tuple[list[tuple[str, Any]], Stages]:
    """Return the fitted steps but the last by name, and the stage that holds the last."""
    steps = []
    for position, (name, _) in enumerate(pipeline.steps[:-1]):
        fitted = fitted.rest if position else fitted
        steps.append((name, fitted.step))
    return steps, fitted


def _native(pipeline: Any, inner: Learner, fitted: Stages) -> Any:
    steps, last = _fitted_steps(pipeline, fitted)
    model = copy.copy(pipeline)
    model.steps = [*steps, (pipeline.steps[-1][0], as_estimator(inner, last.rest, last.classes))]
    return model


def _named_importances(
    pipeline: Any, importances: Callable[[Any], Importances | None], fitted: Stages
) -> Importances | None:
    steps = [*_fitted_steps(pipeline, fitted)[0], pipeline.steps[-1]]
    return with_feature_names(steps, importances(fitted))


def with_feature_names(
    steps: Sequence[tuple[str, Any]], found: Importances | None
) -> Importances | None:
    """Name the last step's importances after the features that the fitted steps before it give."""
    if found is None or found[0] is not None:
        return found
    earlier = [pair for pair in steps[:-1] if not is_resampler(pair[1])]
    try:
        names = Pipeline([*earlier, (steps[-1][0], "passthrough")]).get_feature_names_out()
    except (AttributeError, ValueError):  # a step that doesn't name its outputs
        return found
    return names, *found[1:]
