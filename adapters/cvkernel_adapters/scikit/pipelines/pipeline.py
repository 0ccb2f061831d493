"""A pipeline, scikit-learn's or imbalanced-learn's, as a chain of steps in front of its last."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

from sklearn.pipeline import Pipeline

from cvkernel.contract.learner import Importances, Learner, Stages
from cvkernel.data.targets import Task
from cvkernel_adapters.scikit import settings
from cvkernel_adapters.scikit.base import adapt_as, as_estimator
from cvkernel_adapters.scikit.cloning import params_of
from cvkernel_adapters.scikit.methods import outputs_when_fitted
from cvkernel_adapters.scikit.pipelines.chain import ChainLearner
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


def unrolled(whole: Learner, template: Template) -> Learner:
    """Return the learner of a pipeline. One that logs or caches does so itself, where it can."""
    pipeline = template.model
    *earlier, (_, model) = pipeline.steps
    last = adapt_as(model, template.context.conventions, template.position + len(earlier))
    has_options = pipeline.memory is not None or pipeline.verbose
    resamples = any(is_resampler(step) for _, step in earlier)
    if has_options and not resamples and _needs_only_fit(last, whole):
        return whole
    return PipelineLearner(whole, template, last)


def _needs_only_fit(inner: Learner, whole: Learner) -> bool:
    """Tell whether the model at the end gets nothing from us that its own `fit` wouldn't."""
    while inner.first is not None:
        inner = inner.first.rest
    return type(inner.adapter) is type(whole.adapter) and not inner.stops_early


class PipelineLearner(ChainLearner):
    """The first step of a pipeline, which answers for all of it. `last` is its model's learner."""

    def __init__(self, whole: Learner, template: Template, last: Learner):
        self.pipeline, self.template, self.last = template.model, template, last
        self.steps = _steps(whole, template, last)
        super().__init__(
            self.steps[0],
            self.steps[0].template,
            whole,
            adapter=whole.adapter,
            name=f"Pipeline of {type(self.pipeline.steps[-1][1]).__name__}",
            pairwise=whole.pairwise,
        )

    def given(self, params: Mapping[str, Any] | None) -> Learner:
        if not params:
            return self
        last = self.last.given(_last_params(self.pipeline, params))
        return PipelineLearner(self.whole, self.template, last)

    def check(
        self, X: Any, task: Task | None, weighted: bool, params: Mapping[str, Any]
    ) -> list[str]:
        """Check each step, with `X` for as long as its columns are sure to be the same."""
        notes = []
        for step in self.steps:
            if step.template is None:
                continue
            step.template.refuse_offsets(X, params_of(step.name, params))
            notes += step.template.check(X, task, params_of(step.name, params))
            if not (is_resampler(step.model) and traces_rows(step.model)):
                X = None
                if weighted and is_resampler(step.model):
                    raise lost_weights(step.model)
        return notes + self.last.check(X, task, weighted, _last_params(self.pipeline, params))

    def notes(self, grouped: bool, timed: bool) -> list[str]:
        found, has_rows = [], True
        for step in (step.model for step in self.steps):
            found += inner_folds.notes(step, grouped, timed, has_rows=has_rows)
            has_rows = has_rows and (traces_rows(step) or not is_resampler(step))
        if not has_rows:
            found += inner_folds.notes(self.pipeline.steps[-1][1], grouped, timed, has_rows=False)
        return list(dict.fromkeys([*found, *self.last.notes(grouped, timed)]))

    def _fitted_steps(self, fitted: Stages) -> tuple[list[tuple[str, Any]], Stages]:
        """Return the fitted steps but the last by name, and the stage that holds the last."""
        steps = []
        for position, (name, _) in enumerate(self.pipeline.steps[:-1]):
            fitted = fitted.rest if position else fitted
            steps.append((name, fitted.step))
        return steps, fitted

    def native(self, fitted: Stages) -> Any:
        steps, end = self._fitted_steps(fitted)
        model, name = copy.copy(self.pipeline), self.pipeline.steps[-1][0]
        model.steps = [*steps, (name, as_estimator(self.last, end.rest, end.classes))]
        return model

    def estimator(self, fitted: Stages) -> Any:
        return self.native(fitted)

    def importances(self, fitted: Stages) -> Importances | None:
        steps = [*self._fitted_steps(fitted)[0], self.pipeline.steps[-1]]
        return with_feature_names(steps, super().importances(fitted))


def _steps(whole: Learner, template: Template, last: Learner) -> list[PipelineStep]:
    """Make the steps from the end, since each holds the learner of those after it."""
    pipeline, steps = template.model, list[PipelineStep]()
    earlier = pipeline.steps[:-1] or [("", "passthrough")]
    for place, (name, model) in reversed(list(enumerate(earlier, template.position))):
        rest = ChainLearner(steps[0], steps[0].template, whole) if steps else last
        own = None if is_skipped(model) else Template(model, template.context)
        before = None if steps else pipeline.steps[-1][0]
        steps.insert(0, PipelineStep(model, place, rest, name, own, pipeline.memory, before))
    return steps


def _last_params(pipeline: Any, params: Mapping[str, Any]) -> dict[str, Any]:
    last = pipeline.steps[-1][0]
    for name in params:
        if name.partition("__")[0] not in pipeline.named_steps or "__" not in name:
            raise ValueError(f"Name the fit parameter {name} after its step: {last}__{name}.")
    return params_of(last, params)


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
