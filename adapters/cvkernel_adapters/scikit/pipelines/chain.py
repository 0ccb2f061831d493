"""Put a step in front of a learner. Pipelines and target transformers are built so.

The model inside them then has its own adapter, which is how stop rows, weights, groups and text
columns reach it.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from cvkernel.contract.fold import TrainingFold
from cvkernel.contract.learner import Learner, Stages, Step
from cvkernel.data.predictions import Output
from cvkernel.kernels.jit import Array
from cvkernel_adapters.scikit.template import Template


def after(step: Step, part: Template | None, whole: Learner) -> Learner:
    """Return the learner that starts with a step. `part` is its estimator, unless it is skipped."""
    rest = step.rest
    return replace(
        rest,
        first=step,
        model=None,
        sklearn_compat=whole.sklearn_compat,
        shortcuts=whole.shortcuts,
        thread_safe=rest.thread_safe and (part is None or part.thread_safe),
        exclusive=rest.exclusive or (part is not None and part.exclusive),
        threads=rest.threads or (None if part is None else part.threads),
        interruptible=False,
        fit=partial(_fit, step),
        refit=rest.refit and partial(_refit, step, rest.refit),
        fit_each_stop=rest.fit_each_stop and partial(_fit_each_stop, step, rest.fit_each_stop),
        predict=partial(_predict, step),
        respond=partial(_respond, step),
        best_iteration=partial(_of_rest, rest.best_iteration),
        history=partial(_of_rest, rest.history),
        importances=partial(_of_rest, rest.importances),
        save_fitted=None,
        fitted_classes=partial(_fitted_classes, rest),
    )


def _fit(step: Step, fold: TrainingFold) -> Stages:
    fitted, inner = step.fit(fold)
    return Stages(fitted, step.rest.fit(inner), inner.classes)


def _refit(step: Step, refit: Callable[..., Any], fold: TrainingFold, stopped: Stages) -> Stages:
    fitted, inner = step.fit(fold)
    return Stages(fitted, refit(inner, stopped.rest), inner.classes)


def _fit_each_stop(step: Step, fit: Callable[..., list[Any]], fold: TrainingFold) -> list[Stages]:
    fitted, inner = step.fit(fold)
    return [Stages(fitted, each, inner.classes) for each in fit(inner)]


def _predict(step: Step, fitted: Stages, X: Any) -> Any:
    return step.rest.predict(fitted.rest, step.transform(fitted.step, X))


def _respond(
    step: Step, fitted: Stages, X: Any, outputs: Collection[Output]
) -> Mapping[Output, Any]:
    return step.rest.respond(fitted.rest, step.transform(fitted.step, X), outputs)


def _fitted_classes(rest: Learner, fitted: Stages) -> Array | None:
    """A resampler may have dropped a class, and so may the model at the end."""
    own = None if rest.fitted_classes is None else rest.fitted_classes(fitted.rest)
    return fitted.classes if own is None else own


def _of_rest(function: Callable[[Any], Any], fitted: Stages) -> Any:
    return function(fitted.rest)


def as_whole(
    chain: Learner, whole: Learner, native: Callable[[Any], Any], **fields: Any
) -> Learner:
    """Give the outermost learner the identity of the model that the user passed."""
    return replace(
        chain,
        adapter=whole.adapter,
        fingerprint=whole.fingerprint,
        with_params=whole.with_params,
        native=native,
        estimator=native,
        **fields,
    )
