"""Put a step in front of a learner. Pipelines and target transformers are built so.

The model inside them then has its own adapter, which is how stop rows, weights, groups and text
columns reach it.
"""

from collections.abc import Collection, Mapping
from typing import Any

from cvkernel.contract.fold import TrainingFold
from cvkernel.contract.learner import Fitted, Learner, OuterLearner, Stages, Step
from cvkernel.data.predictions import Output
from cvkernel.kernels.jit import Array
from cvkernel_adapters.scikit.base import EstimatorLearner
from cvkernel_adapters.scikit.template import Template


class ChainLearner(OuterLearner):
    """A step and the rest after it, somewhere in the `whole` model that the user passed.

    `template` is the step's estimator, unless the step is skipped.
    """

    first: Step
    shortcuts = staticmethod(EstimatorLearner.shortcuts)
    quicker_settings = EstimatorLearner.quicker_settings

    def __init__(self, step: Step, template: Template | None, whole: Learner, **own: Any):
        rest = step.rest
        shared = {
            "first": step,
            "model": None,
            "is_seeded": whole.is_seeded,
            "has_shortcuts": whole.has_shortcuts,
            "thread_safe": rest.thread_safe and (template is None or template.thread_safe),
            "holds_gil": rest.holds_gil or (template is not None and template.reads_text),
            "exclusive": rest.exclusive or (template is not None and template.exclusive),
            "threads": rest.threads or (None if template is None else template.threads),
            "interruptible": False,
            "can_save": False,
        }
        super().__init__(rest, **shared | own)
        self.whole = whole

    def inner_fit(self, fitted: Stages) -> tuple[Learner, Fitted]:
        return self.inner, fitted.rest

    def with_params(self, params: Mapping[str, Any]) -> Learner:
        return self.whole.with_params(params)

    def fingerprint(self) -> Any:
        return self.whole.fingerprint()

    def fit(self, fold: TrainingFold) -> Stages:
        step, fold = self.first.fit(fold)
        return Stages(step, self.inner.fit(fold), fold.classes)

    def refit(self, fold: TrainingFold, stopped: Stages) -> Stages:
        step, fold = self.first.fit(fold)
        return Stages(step, self.inner.refit(fold, stopped.rest), fold.classes)

    def fit_each_stop(self, fold: TrainingFold) -> list[Fitted]:
        step, fold = self.first.fit(fold)
        return [Stages(step, each, fold.classes) for each in self.inner.fit_each_stop(fold)]

    def predict(self, fitted: Stages, X: Any) -> Any:
        return self.inner.predict(fitted.rest, self.first.transform(fitted.step, X))

    def respond(self, fitted: Stages, X: Any, outputs: Collection[Output]) -> Mapping[Output, Any]:
        return self.inner.respond(fitted.rest, self.first.transform(fitted.step, X), outputs)

    def fitted_classes(self, fitted: Stages) -> Array | None:
        """A resampler may have dropped a class, and so may the model at the end."""
        own = self.inner.fitted_classes(fitted.rest)
        return fitted.classes if own is None else own
