"""Pipelines and target transformers, unrolled so that the model inside gets its own adapter.

That is how stop rows, weights, groups and categorical columns reach a booster in a Pipeline.
"""

import copy
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import sklearn
from sklearn.dummy import DummyRegressor
from sklearn.pipeline import Pipeline

from cvkernel.contract.adapter import TrainingFold, for_fit_params
from cvkernel.contract.shortcut import FoldSet, Shortcut
from cvkernel.data.predictions import Output
from cvkernel.data.targets import Task, TaskHint
from cvkernel.kernels.jit import Array
from cvkernel.record.models import outputs_of
from cvkernel_adapters import settings
from cvkernel_adapters.estimators import adapt_as, as_estimator
from cvkernel_adapters.scikit import inner_folds
from cvkernel_adapters.scikit.estimator import SklearnAdapter
from cvkernel_adapters.scikit.methods import outputs_when_fitted
from cvkernel_adapters.shortcuts.linear import linear_shortcuts
from cvkernel_adapters.shortcuts.steps import step_shortcuts


def can_unroll(pipeline: Any) -> bool:
    """Tell whether the last step is a model, and the pipeline has no options of its own."""
    has_options = pipeline.memory is not None or pipeline.transform_input or pipeline.verbose
    return not has_options and "values" in outputs_when_fitted(pipeline)


@dataclass(frozen=True, eq=False)
class Stages:
    """The fitted transforms, and what the inner adapter fitted on their output."""

    outer: Any
    inner: Any
    classes: Array | None


class _Composite(SklearnAdapter):
    """Passes each capability on to the `inner` adapter."""

    inner: Any

    @property
    def task(self) -> TaskHint | None:
        return getattr(self.inner, "task", None)

    @cached_property
    def outputs(self) -> Collection[Output]:
        return outputs_of(self.inner)

    @cached_property
    def stops_early(self) -> bool:
        return bool(getattr(self.inner, "stops_early", False))

    @cached_property
    def thread_safe(self) -> bool:
        return getattr(self.inner, "thread_safe", False) and settings.is_thread_safe(self.shell)

    @property
    def threads(self) -> int | None:
        return getattr(self.inner, "threads", None)

    @property
    def exclusive(self) -> bool:
        return bool(getattr(self.inner, "exclusive", False))

    @cached_property
    def shell(self) -> Any:
        """The unfitted model with a placeholder for the inner one."""
        raise NotImplementedError

    def transform(self, fold: TrainingFold) -> tuple[Any, TrainingFold]:
        """Fit the transforms on the training rows, and return them with the inner fold."""
        raise NotImplementedError

    def inputs(self, fitted: Stages, X: Any) -> Any:
        """Return `X` as the inner model takes it."""
        return X

    def inner_params(self, params: Mapping[str, Any]) -> dict[str, Any]:
        """Return the fit parameters that are the inner model's."""
        return dict(params)

    def check(self, X: Any, task: Task | None, weighted: bool, params: Mapping[str, Any]) -> None:
        if hasattr(self.inner, "check"):
            self.inner.check(None, task, weighted, self.inner_params(params))

    def notes(self, grouped: bool, timed: bool) -> list[str]:
        inner = self.inner.notes(grouped, timed) if hasattr(self.inner, "notes") else []
        return list(dict.fromkeys([*super().notes(grouped, timed), *inner]))

    def for_fit_params(self, params: Mapping[str, Any]) -> "_Composite":
        twin = type(self)(self.model, sklearn_compat=self.sklearn_compat)
        twin.inner = for_fit_params(twin.inner, self.inner_params(params))
        return twin

    def fit(self, fold: TrainingFold) -> Stages:
        outer, inner_fold = self.transform(fold)
        return Stages(outer, self.inner.fit(inner_fold), fold.classes)

    def best_iteration(self, fitted: Stages) -> Any:
        return (
            self.inner.best_iteration(fitted.inner)
            if hasattr(self.inner, "best_iteration")
            else None
        )

    def refit(self, fold: TrainingFold, stopped: Stages) -> Stages:
        if not getattr(self.inner, "refit", None):
            return stopped
        outer, inner_fold = self.transform(fold)
        return Stages(outer, self.inner.refit(inner_fold, stopped.inner), fold.classes)

    def predict(self, fitted: Stages, X: Any) -> Array:
        return np.asarray(self.inner.predict(fitted.inner, self.inputs(fitted, X)))

    def respond(self, fitted: Stages, X: Any, outputs: Collection[Output]) -> dict[Output, Any]:
        if hasattr(self.inner, "respond"):
            return dict(self.inner.respond(fitted.inner, self.inputs(fitted, X), outputs))
        return {"proba": self.predict(fitted, X)}

    def history(self, fitted: Stages) -> dict[str, list[float]]:
        return dict(self.inner.history(fitted.inner)) if hasattr(self.inner, "history") else {}

    def importances(self, fitted: Stages) -> tuple[Sequence[Any] | None, Array] | None:
        found = self.inner.importances(fitted.inner) if hasattr(self.inner, "importances") else None
        return None if found is None else (found[0], found[1])

    def shortcuts(self, adapters: Sequence[Any], folds: FoldSet) -> list[Shortcut]:
        return []

    def fresh(self, part: Any, fold: TrainingFold) -> Any:
        """Copy an unfitted transform, with the fold's seed, threads, groups and times."""
        part = copy.deepcopy(part)
        if not self.sklearn_compat:
            settings.fill_in(part, fold.seed, fold.threads)
            inner_folds.inherit(part, fold)
        return part


class PipelineAdapter(_Composite):
    """A Pipeline: its transformers are fitted on the rows that its last step is fitted on."""

    def __init__(self, model: Any, *, sklearn_compat: bool = False):
        super().__init__(model, sklearn_compat=sklearn_compat)
        self.step, last = self.model.steps[-1]
        self.inner = adapt_as(last, sklearn_compat)
        self.name = f"Pipeline of {type(last).__name__}"

    @property
    def pairwise(self) -> bool:
        first = self.model.steps[0][1]
        return hasattr(first, "fit") and SklearnAdapter(first).pairwise

    @cached_property
    def shell(self) -> Any:
        return Pipeline([*self.model.steps[:-1], (self.step, "passthrough")])

    def inner_params(self, params: Mapping[str, Any]) -> dict[str, Any]:
        for name in params:
            if name.partition("__")[0] not in self.model.named_steps or "__" not in name:
                raise ValueError(
                    f"Name the fit parameter {name} after its step: {self.step}__{name}."
                )
        return _params_of(self.step, params)

    def transform(self, fold: TrainingFold) -> tuple[Any, TrainingFold]:
        steps, own = [], self.inner_params(fold.params)
        for position in range(len(self.model) - 1):
            step, fold = self.fit_step(position, fold)
            steps.append(step)
        weights = own.pop("sample_weight", fold.sample_weight)
        return self.assemble(steps, None, None).outer, replace(
            fold, params=own, sample_weight=weights
        )

    def fit_step(self, position: int, fold: TrainingFold) -> tuple[Any, TrainingFold]:
        """Fit one transformer, and return it with the fold that it gives the next step."""
        name, step = self.model.steps[position]
        step, params = self.fresh(step, fold), _params_of(name, fold.params)
        if _is_skipped(step):
            return step, fold
        with self.fitting(fold):
            # fit_transform, since an encoder of targets gives its own training rows other values.
            X = (
                step.fit_transform(fold.X, fold.y, **params)
                if hasattr(step, "fit_transform")
                else step.fit(fold.X, fold.y, **params).transform(fold.X)
            )
        stop = fold.stop and replace(fold.stop, X=self.apply([step], fold.stop.X))
        return step, replace(fold, X=X, stop=stop)

    def inputs(self, fitted: Stages, X: Any) -> Any:
        return self.apply([step for _, step in fitted.outer.steps], X)

    def apply(self, steps: Sequence[Any], X: Any) -> Any:
        """Pass rows through fitted transformers."""
        with sklearn.config_context(**self.config):
            for step in steps:
                X = X if _is_skipped(step) else step.transform(X)
        return X

    def shortcuts(self, adapters: Sequence[Any], folds: FoldSet) -> list[Shortcut]:
        found = linear_shortcuts(adapters, folds)
        return found + step_shortcuts(
            adapters, folds, {m for taken in found for m in taken.members}
        )

    def assemble(self, steps: Sequence[Any], inner: Any, classes: Array | None) -> Stages:
        """Put fitted transformers and a fitted last step together, as `fit` would have."""
        named = [(name, step) for (name, _), step in zip(self.model.steps[:-1], steps, strict=True)]
        return Stages(Pipeline([*named, (self.step, "passthrough")]), inner, classes)

    def native(self, fitted: Stages) -> Any:
        """Return the fitted Pipeline."""
        last = as_estimator(self.inner, fitted.inner, fitted.classes)
        return Pipeline([*fitted.outer.steps[:-1], (self.step, last)])

    def importances(self, fitted: Stages) -> tuple[Sequence[Any] | None, Array] | None:
        found = super().importances(fitted)
        if found is None or found[0] is not None:
            return found
        try:
            return fitted.outer.get_feature_names_out(), found[1]
        except (AttributeError, ValueError):  # a step that doesn't name its outputs
            return found


class TransformedTargetAdapter(_Composite):
    """A TransformedTargetRegressor: the stop rows' targets go through the fitted transform too."""

    def __init__(self, model: Any, *, sklearn_compat: bool = False):
        super().__init__(model, sklearn_compat=sklearn_compat)
        self.inner = adapt_as(self.model.regressor, sklearn_compat)

    @property
    def task(self) -> TaskHint | None:
        return "regression"

    @property
    def pairwise(self) -> bool:
        return bool(getattr(self.inner, "pairwise", False))

    @cached_property
    def shell(self) -> Any:
        shell = copy.copy(self.model)
        shell.regressor = DummyRegressor()
        return shell

    def transform(self, fold: TrainingFold) -> tuple[Any, TrainingFold]:
        outer = self.fresh(self.shell, fold).fit(fold.X, fold.y)
        stop = fold.stop and replace(
            fold.stop, y=_through(outer.transformer_.transform, fold.stop.y)
        )
        return outer, replace(fold, y=_through(outer.transformer_.transform, fold.y), stop=stop)

    def predict(self, fitted: Stages, X: Any) -> Array:
        return _through(fitted.outer.transformer_.inverse_transform, super().predict(fitted, X))

    def native(self, fitted: Stages) -> Any:
        """Return the fitted TransformedTargetRegressor."""
        model = copy.copy(fitted.outer)
        model.regressor = self.model.regressor
        model.regressor_ = as_estimator(self.inner, fitted.inner, None)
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
