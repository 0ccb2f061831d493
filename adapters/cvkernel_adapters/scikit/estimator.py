"""`SklearnAdapter`."""

import copy
import inspect
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import sklearn
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from cvkernel.contract.fold import TrainingFold
from cvkernel.contract.learner import Learner
from cvkernel.data import containers
from cvkernel.data.options import takes_keyword
from cvkernel.data.predictions import Output
from cvkernel.data.targets import Task, TaskHint
from cvkernel.kernels.jit import Array
from cvkernel_adapters import settings
from cvkernel_adapters.estimators import EstimatorAdapter
from cvkernel_adapters.scikit import inner_folds
from cvkernel_adapters.scikit.methods import outputs_when_fitted, predicts_likeliest
from cvkernel_adapters.scikit.pipeline import unrolled
from cvkernel_adapters.scikit.scene import Scene
from cvkernel_adapters.scikit.threads import is_thread_safe


class SklearnAdapter(EstimatorAdapter):
    """Cross-validates a scikit-learn estimator. `evaluate` wraps one in this by itself.

    Examples
    --------
    >>> from sklearn.svm import LinearSVC
    >>> sorted(cvk.adapters.SklearnAdapter(LinearSVC()).outputs)
    ['decision', 'values']
    """

    def __init__(self, model: Any, *, sklearn_compat: bool = False):
        super().__init__(model, sklearn_compat=sklearn_compat)
        self.scene = Scene(sklearn_compat)

    def __learner__(self, learner: Learner) -> Learner:
        """Give the model inside a pipeline or a target transformer its own adapter."""
        return unrolled(super().__learner__(learner), self.scene)

    @cached_property
    def _tags(self) -> Any:
        return get_tags(self.model) if isinstance(self.model, BaseEstimator) else None

    @property
    def task(self) -> TaskHint | None:
        """What the estimator says it is."""
        kind = (
            self._tags.estimator_type
            if self._tags
            else getattr(self.model, "_estimator_type", None)
        )
        if kind == "regressor":
            return "regression"
        is_classifier = kind == "classifier" or (
            kind is None and hasattr(self.model, "predict_proba")
        )
        return "classification" if is_classifier else None

    @property
    def pairwise(self) -> bool:
        """Whether `X` is a precomputed kernel, with a column per row."""
        return bool(self._tags and self._tags.input_tags.pairwise)

    @cached_property
    def outputs(self) -> Collection[Output]:
        """What the estimator has methods for."""
        return outputs_when_fitted(self.model)

    @cached_property
    def thread_safe(self) -> bool:
        """Whether every part is known to use no shared generator."""
        return is_thread_safe(self.model)

    @property
    def interruptible(self) -> bool:
        """Whether a fit returns to Python often enough to hear Ctrl-C."""
        is_stepwise = (
            self.name.startswith("HistGradient") or getattr(self.model, "solver", None) == "lbfgs"
        )
        return is_stepwise and settings.is_scikit(self.model)

    @cached_property
    def _is_simple(self) -> bool:
        return settings.is_scikit(self.model) and len(settings.components(self.model)) == 1

    @cached_property
    def stops_early(self) -> bool:
        """True for HistGradientBoosting with `early_stopping=True`."""
        if self.sklearn_compat or getattr(self.model, "early_stopping", None) is not True:
            return False
        return "X_val" in inspect.signature(self.model.fit).parameters

    def check(self, X: Any, task: Task | None, weighted: bool, params: Mapping[str, Any]) -> None:
        """Refuse a model that can't predict, or that can't take the weights."""
        if self.sklearn_compat:
            return
        self.refuse_stop_rows(params)
        if "values" not in self.outputs:
            raise TypeError(f"{self.name} has no predict method, so there is nothing to score.")
        if weighted and not takes_keyword(self.model.fit, "sample_weight"):
            raise ValueError(f"{self.name} takes no sample_weight. Drop the weights, or the model.")

    def notes(self, grouped: bool, timed: bool) -> list[str]:
        """Say where the model's own parts may make the scores, or its tuning, misleading."""
        found = []
        for ignored, applies in (("groups", grouped), ("time order", timed)):
            names = (
                inner_folds.out_of_reach(self.model, timed=ignored != "groups") if applies else []
            )
            found += [
                f"The inner folds of {name} ignore the {ignored}. These scores are still honest, "
                "but what it tunes may be off."
                for name in dict.fromkeys(names)
            ]
        if any(isinstance(part, FrozenEstimator) for part in settings.walk(self.model)):
            found.append(
                "A frozen estimator is not refitted. If it has seen these rows, the scores are "
                "optimistic."
            )
        return found

    def fit(self, fold: TrainingFold) -> Any:
        """Fit a fresh copy."""
        return self.fit_copy(self.model, fold)

    def fit_copy(self, template: Any, fold: TrainingFold) -> Any:
        """Fit a copy of an unfitted model, with the fold's seed, threads and metadata."""
        model, params = settings.copy_of(template), dict(fold.params)
        if not self.sklearn_compat:
            settings.fill_in(model, fold.seed, fold.threads)
        if fold.sample_weight is not None:
            params[_weight_name(model, self.scene.config["enable_metadata_routing"])] = (
                fold.sample_weight
            )
        if fold.stop is not None:
            params |= {"X_val": fold.stop.X, "y_val": fold.stop.y}
            params["sample_weight_val"] = fold.stop.sample_weight
        if not self.sklearn_compat:
            inner_folds.inherit(model, fold)
        with self.scene.fitting(model, fold.seed, fold.threads, self.thread_safe):
            model.fit(*(fold.X,) if fold.y is None else (fold.X, fold.y_as_given), **params)
        if self._is_simple:  # the other folds have the same parameters, which have now passed
            self.scene.config["skip_parameter_validation"] = True
        for part in [] if self.sklearn_compat else settings.components(model):
            if type(part).__module__ == "sklearn.ensemble._forest":
                part.n_jobs = None  # on threads, a forest adds up its trees in any order
        return model

    def best_iteration(self, fitted: Any) -> int:
        """Return the number of rounds with the best score on the stop rows."""
        return max(int(np.argmax(fitted.validation_score_)), 1)

    def refit(self, fold: TrainingFold, stopped: Any) -> Any:
        """Fit on the whole training fold, for the rounds found."""
        rounds = {"max_iter": self.best_iteration(stopped), "early_stopping": False}
        return self.fit_copy(copy.deepcopy(self.model).set_params(**rounds), fold)

    def predict(self, fitted: Any, X: Any) -> Array:
        """Return values, or probabilities."""
        if self.task != "regression" and "proba" in self.outputs:
            return np.asarray(self.respond(fitted, X, ["proba"])["proba"])
        with sklearn.config_context(**self.scene.config):
            return np.asarray(fitted.predict(X))

    def respond(self, fitted: Any, X: Any, outputs: Collection[Output]) -> dict[Output, Any]:
        """Return labels, probabilities or decision values, with as few calls as give them all."""
        found: dict[Output, Any] = {}
        with sklearn.config_context(**self.scene.config):
            if "proba" in outputs:
                found["proba"] = _by_sorted_class(fitted, fitted.predict_proba(X))
            if "decision" in outputs:
                found["decision"] = _by_sorted_class(fitted, fitted.decision_function(X))
            if "values" in outputs and not ("proba" in outputs and predicts_likeliest(fitted)):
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
        curves = {name.rstrip("_"): getattr(fitted, "__dict__", {}).get(name, ()) for name in names}
        return {
            name: list(map(float, curve))[start:]
            for name, curve in curves.items()
            if np.ndim(curve) == 1 and len(curve)
        }

    def importances(self, fitted: Any) -> tuple[Sequence[Any] | None, Array] | None:
        """Return the impurity importances, or the size of the coefficients."""
        values = getattr(fitted, "feature_importances_", None)
        if values is None and (coefficients := getattr(fitted, "coef_", None)) is not None:
            dense = coefficients.toarray() if containers.is_sparse(coefficients) else coefficients
            values = np.abs(np.atleast_2d(dense)).mean(axis=0)
        return None if values is None else (getattr(fitted, "feature_names_in_", None), values)


def _weight_name(model: Any, is_routed: bool) -> str:
    """Name the weights after the last step of a pipeline, also one inside scikit-learn's search."""
    is_search = settings.is_scikit(model) and hasattr(model, "error_score")
    inner = model.estimator if is_search else model
    if is_routed or not isinstance(inner, Pipeline):
        return "sample_weight"
    return f"{inner.steps[-1][0]}__{_weight_name(inner.steps[-1][1], is_routed)}"


def _by_sorted_class(fitted: Any, scores: Any) -> Any:
    """Put a classifier's columns in the sorted order of its classes, or one per label."""
    classes = getattr(fitted, "classes_", None)
    if isinstance(scores, list):  # a matrix per label, with one column if it never varied
        labels = classes or [np.arange(2)] * len(scores)
        return np.column_stack(
            [part @ (seen == 1) for part, seen in zip(scores, labels, strict=True)]
        )
    if (
        classes is None
        or np.ndim(classes[0])
        or (order := np.argsort(classes)).tolist() == [*range(len(order))]
    ):
        return scores
    return -np.asarray(scores) if np.ndim(scores) == 1 else np.asarray(scores)[:, order]
