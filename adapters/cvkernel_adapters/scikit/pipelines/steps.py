"""One step of a pipeline: a transformer, a resampler, or one that is skipped."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import sklearn
from sklearn.utils.validation import check_memory

from cvkernel.contract.fold import TrainingFold
from cvkernel.contract.learner import Step
from cvkernel_adapters.scikit import settings
from cvkernel_adapters.scikit.cloning import params_of
from cvkernel_adapters.scikit.pipelines.resampling import is_resampler, resampled
from cvkernel_adapters.scikit.template import Template


def is_skipped(step: Any) -> bool:
    """Tell whether a step stands for leaving the rows as they are."""
    return step is None or (isinstance(step, str) and step == "passthrough")


@dataclass(frozen=True, eq=False)
class PipelineStep(Step):
    """A skipped step has no `template`. The one before the `last` hands it its parameters."""

    name: str
    template: Template | None
    memory: Any
    last: str | None

    def fit(self, fold: TrainingFold) -> tuple[Any, TrainingFold]:
        """Return the fitted step, and the fold that the next step gets."""
        step, fold = (self.model, fold) if self.template is None else self._fit(self.template, fold)
        if self.last is not None and fold.params:
            own = params_of(self.last, fold.params)
            weights = own.pop("sample_weight", fold.sample_weight)
            fold = replace(fold, params=own, sample_weight=weights)
        return step, fold

    def _fit(self, template: Template, fold: TrainingFold) -> tuple[Any, TrainingFold]:
        params = template.params(params_of(self.name, fold.params))
        apply = _applied if self.memory is None else check_memory(self.memory).cache(_applied)
        seed = settings.step_seed(fold.seed, self.position)
        with template.fitting(fold, seed) as step:
            fitted, output = apply(step, fold.X, fold.y_as_given, params)
            if fitted is not step:  # it came from the cache
                vars(step).update(vars(fitted))
        if is_resampler(step):
            return step, resampled(fold, step, *output)
        stop = fold.stop and replace(fold.stop, X=self.transform(step, fold.stop.X))
        return step, replace(fold, X=output, stop=stop)

    def transform(self, step: Any, X: Any) -> Any:
        """Pass rows that are not trained on through the fitted step."""
        if self.template is None or is_resampler(step):
            return X
        with sklearn.config_context(**self.template.context.config):
            return step.transform(X)


def _applied(step: Any, X: Any, y: Any, params: Mapping[str, Any]) -> tuple[Any, Any]:
    if is_resampler(step):
        return step, step.fit_resample(X, y, **params)
    if hasattr(step, "fit_transform"):  # an encoder of targets gives its training rows other values
        return step, step.fit_transform(X, y, **params)
    return step, step.fit(X, y, **params).transform(X)
