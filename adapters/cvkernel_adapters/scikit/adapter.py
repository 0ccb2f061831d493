"""`SklearnAdapter`."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import sklearn
from sklearn.base import BaseEstimator
from sklearn.utils import get_tags

from cvkernel.contract.fold import TrainingFold
from cvkernel.contract.learner import Importances, Learner
from cvkernel.data import containers
from cvkernel.data.predictions import Output
from cvkernel.data.targets import Task, TaskHint
from cvkernel.data.text.advice import describe
from cvkernel.data.text.readings import Readings
from cvkernel.kernels.jit import Array
from cvkernel_adapters.scikit import histogram, methods, settings
from cvkernel_adapters.scikit.base import EstimatorAdapter, EstimatorLearner
from cvkernel_adapters.scikit.conventions import FitContext
from cvkernel_adapters.scikit.estimator_api import AsEstimator
from cvkernel_adapters.scikit.pipelines import pipeline, target
from cvkernel_adapters.scikit.template import Template
from cvkernel_adapters.scikit.threads import releases_gil
from cvkernel_adapters.scikit.wrappers import inner_folds, weights


class _SklearnLearner(EstimatorLearner):
    def fitted_classes(self, fitted: Any) -> Array | None:
        return methods.sorted_classes(fitted)


class SklearnAdapter(EstimatorAdapter):
    """Cross-validates a scikit-learn estimator. `evaluate` wraps one in this by itself.

    Examples
    --------
    >>> from sklearn.svm import LinearSVC
    >>> sorted(cvk.adapters.SklearnAdapter(LinearSVC()).outputs)
    ['decision', 'values']
    """

    def wrap(self, model: Any) -> None:
        """Also take scikit-learn's config as it is now."""
        super().wrap(model)
        self.config = sklearn.get_config()

    def learner(self) -> Learner:
        """Give the model inside a pipeline or a target transformer its own adapter."""
        whole = _SklearnLearner(self)
        whole.task_is_guessed = self._declared is None
        if self._tags and self._tags.estimator_type == "outlier_detector":
            whole.fixed_labels = (-1, 1)
        if self.context.is_routed:  # then the model's own fit decides which step gets what
            return whole
        if pipeline.can_unroll(self.model):
            return pipeline.unrolled(whole, self._template)
        return target.unrolled(whole, self._template) if target.can_unroll(self.model) else whole

    def __getstate__(self) -> dict[str, Any]:
        return {
            name: value
            for name, value in vars(self).items()
            if not isinstance(getattr(type(self), name, None), cached_property)
        }

    @cached_property
    def context(self) -> FitContext:
        """What each fit has around it."""
        return FitContext(self.conventions, dict(self.config))

    @cached_property
    def _template(self) -> Template:
        return Template(self.model, self.context, self.position)

    @property
    def _is_simple(self) -> bool:
        return settings.is_scikit(self.model) and len(self._template.components) == 1

    @cached_property
    def _tags(self) -> Any:
        return get_tags(self.model) if isinstance(self.model, BaseEstimator) else None

    @property
    def _declared(self) -> str | None:
        """The estimator's type. scikit-learn itself no longer reads the old attribute for it."""
        kind: str | None = self._tags and self._tags.estimator_type
        if settings.is_scikit(self.model) or (self._tags and not self.conventions.adapt):
            return kind
        return kind or getattr(self.model, "_estimator_type", None)

    @property
    def task(self) -> TaskHint | None:
        """What the estimator says it is, or else "classification" if it has probabilities."""
        if (kind := self._declared) == "regressor":
            return "regression"
        may_guess = kind is None and (self.conventions.adapt or not self._tags)
        is_classifier = kind == "classifier" or (
            may_guess and hasattr(self.model, "predict_proba") and not self._is_undecided
        )
        return "classification" if is_classifier else None

    @property
    def _is_undecided(self) -> bool:
        """Whether a network inside offers probabilities only until it has seen the targets."""
        return any(
            isinstance(part, AsEstimator) and part.known_task is None
            for part in self._template.components
        )

    @property
    def pairwise(self) -> bool:
        """Whether `X` is a precomputed kernel, with a column per row."""
        return bool(self._tags and self._tags.input_tags.pairwise)

    @cached_property
    def outputs(self) -> Collection[Output]:
        """What the estimator has methods for."""
        return methods.outputs_when_fitted(self.model)

    @property
    def thread_safe(self) -> bool:
        """Whether every part is known to use no shared generator."""
        return self._template.thread_safe

    @property
    def holds_gil(self) -> bool:
        """Whether a fit runs Python for much of its time."""
        return not releases_gil(self.model)

    @property
    def exclusive(self) -> bool:
        """Whether a booster inside takes the whole GPU."""
        return self._template.exclusive

    @property
    def threads(self) -> int | None:
        """The user's own thread count for a booster inside, which can change its result."""
        return self._template.threads

    @property
    def interruptible(self) -> bool:
        """Whether a fit returns to Python often enough to hear Ctrl-C."""
        is_stepwise = (
            self.name.startswith("HistGradient") or getattr(self.model, "solver", None) == "lbfgs"
        )
        return is_stepwise and settings.is_scikit(self.model)

    @cached_property
    def stops_early(self) -> bool:
        """True for HistGradientBoosting with `early_stopping=True` and validation rows."""
        model = self.model
        return (
            self.conventions.adapt
            and histogram.is_histogram_booster(model)
            and model.early_stopping is True
            and model.validation_fraction is not None  # None stops on the training loss
        )

    def check(
        self, X: Any, task: Task | None, weighted: bool, params: Mapping[str, Any]
    ) -> list[str]:
        """Refuse a model that can't predict, can't take the weights, or would leak."""
        self._template.refuse_offsets(X, params)
        if not self.conventions.guard:
            return []
        if "values" not in self.outputs:
            raise TypeError(f"{self.name} has no predict method, so there is nothing to score.")
        if weighted and self.context.is_routed:
            weights.require_routed_weights(self.model)
        elif weighted:
            weights.require_weights(self.model)
        notes = self._template.check(X, task, params)
        if histogram.is_histogram_booster(self.model) and X is not None:
            notes += describe(X, self.read_text(X, params) or Readings())
        return notes

    def read_text(self, X: Any, params: Mapping[str, Any]) -> Readings | None:
        """Tell how the text in `X` is read, if the model is a booster or passes `X` on to one."""
        if histogram.is_histogram_booster(self.model):
            return histogram.read_text(self.model, X)
        return self._template.read_text(X, params)

    def notes(self, grouped: bool, timed: bool) -> list[str]:
        """Say where the model's own folds may mislead its tuning."""
        return list(dict.fromkeys(inner_folds.notes(self.model, grouped, timed)))

    def fit_fold(self, fold: TrainingFold) -> Any:
        """Fit a fresh copy."""
        return self._fit(self._template, fold)

    def _fit(self, template: Template, fold: TrainingFold) -> Any:
        X, y, params = fold.X, fold.y_as_given, template.params(fold.params)
        if fold.sample_weight is not None:
            name = (
                "sample_weight" if self.context.is_routed else weights.weight_name(template.model)
            )
            params[name] = fold.sample_weight
        if fold.stop is not None:
            params |= {"X_val": fold.stop.X, "y_val": fold.stop.y}
            params["sample_weight_val"] = fold.stop.sample_weight
        with template.fitting(fold, fold.seed) as model:
            is_histogram = histogram.is_histogram_booster(model)
            if is_histogram and (readings := histogram.read_text(model, X, fold.text_readings)):
                return histogram.fit_converted(
                    model, X, y, params, readings, self.conventions.adapt
                )
            model.fit(*(X,) if fold.y is None else (X, y), **params)
        if template is self._template and self._is_simple:
            # The other folds have the same parameters, which have now passed.
            self.context.config["skip_parameter_validation"] = True
        return model

    def best_iteration(self, fitted: Any) -> int:
        """Return the number of rounds with the best score on the stop rows."""
        scores = fitted.validation_score_  # of which a refit has none
        return max(int(np.argmax(scores)), 1) if len(scores) else int(fitted.n_iter_)

    def refit(self, fold: TrainingFold, stopped: Any) -> Any:
        """Fit on the whole training fold, for the rounds found."""
        rounds = {"max_iter": self.best_iteration(stopped), "early_stopping": False}
        model = settings.copy_of(self.model).set_params(**rounds)
        return self._fit(replace(self._template, model=model), fold)

    def predict_fitted(self, fitted: Any, X: Any) -> Array:
        """Return values, or probabilities."""
        if self._declared == "classifier" and "proba" in self.outputs:
            return np.asarray(self.respond(fitted, X, ["proba"])["proba"])
        with sklearn.config_context(**self.context.config):
            return np.asarray(fitted.predict(X))

    def respond(self, fitted: Any, X: Any, outputs: Collection[Output]) -> dict[Output, Any]:
        """Return labels, probabilities or decision values, with as few calls as give them all."""
        found: dict[Output, Any] = {}

        def rows() -> Any:
            """A step with copy=False would change the rows for the next call."""
            return X if len(outputs) == 1 or self._is_simple else _copy(X)

        with sklearn.config_context(**self.context.config):
            if "proba" in outputs:
                found["proba"] = methods.by_sorted_class(fitted, fitted.predict_proba(rows()))
            if "decision" in outputs:
                scores = fitted.decision_function(rows())
                found["decision"] = methods.by_sorted_class(fitted, scores)
            if "values" in outputs and not methods.predicts_likeliest(fitted, found.get("proba")):
                found["values"] = fitted.predict(X)
        return found

    def native(self, fitted: Any) -> Any:
        """Return the fitted estimator."""
        return fitted

    def estimator(self, fitted: Any) -> Any:
        """Return the fitted estimator, which needs no wrapper to be one."""
        return self.native(fitted)

    def history(self, fitted: Any) -> dict[str, list[float]]:
        """Return the training curves that boosters and MLPs record, from round 1."""
        names = ("loss_curve_", "validation_scores_", "train_score_", "validation_score_")
        start = int(self.name.startswith("HistGradient"))  # which also scores round 0
        is_wrapped = isinstance(fitted, histogram.TableModel)
        state = getattr(fitted.model if is_wrapped else fitted, "__dict__", {})
        curves = {name.rstrip("_"): state[name] for name in names if name in state}
        return {
            name: list(map(float, curve))[start:]
            for name, curve in curves.items()
            if np.ndim(curve) == 1 and len(curve)
        }

    def importances(self, fitted: Any) -> Importances | None:
        """Return the impurity importances, or the size of the coefficients."""
        names = getattr(fitted, "feature_names_in_", None)
        if (values := getattr(fitted, "feature_importances_", None)) is not None:
            has_trees = type(fitted).__module__.startswith(("sklearn.tree.", "sklearn.ensemble."))
            unit = "share of the decrease in impurity" if has_trees else "feature_importances_"
            return names, values, unit
        if (coefficients := getattr(fitted, "coef_", None)) is None:
            return None
        dense = coefficients.toarray() if containers.is_sparse(coefficients) else coefficients
        sizes = np.abs(np.atleast_2d(dense))
        return names, sizes.mean(axis=0), "mean " * (len(sizes) > 1) + "absolute coefficient"


def adapt(model: Any) -> SklearnAdapter | None:
    """Wrap anything that has `fit(X, y)`."""
    return SklearnAdapter(model) if callable(getattr(model, "fit", None)) else None


def _copy(X: Any) -> Any:
    if isinstance(X, np.ndarray):
        return X.copy(order="K")
    return X.copy() if containers.is_pandas(X) or containers.is_sparse(X) else X
