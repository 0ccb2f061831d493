"""Make every built-in adapter a scikit-learn estimator too."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import cached_property
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import ClassifierTags, RegressorTags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted
from threadpoolctl import threadpool_info

from cvkernel.contract.all_rows import fit_all_rows
from cvkernel.contract.capabilities import AdapterLearner, is_built_in, learner_of
from cvkernel.contract.fold import TrainingFold
from cvkernel.contract.learner import Fitted, Learner
from cvkernel.data.predictions import likeliest
from cvkernel.data.targets import TaskHint, encode_target, predicts_classes
from cvkernel.data.text.readings import Readings
from cvkernel.kernels.jit import Array
from cvkernel.kernels.threads import usable_cores
from cvkernel.metrics import accuracy_score, r2_score
from cvkernel_adapters.scikit.fitted_model import Adapted, as_estimator

_FITTED = ("estimator_", "task_")


class BuiltInLearner(AdapterLearner):
    """The learner of one of our adapters, whose `fit` and `predict` are scikit-learn's."""

    adapter: "AsEstimator"

    def read_text(self, X: Any, params: Mapping[str, Any]) -> Readings | None:
        return self.adapter.read_text(X, params)

    def fit(self, fold: TrainingFold) -> Fitted:
        return self.adapter.fit_fold(fold)

    def predict(self, fitted: Fitted, X: Any) -> Array:
        return self.adapter.predict_fitted(fitted, X)

    def estimator(self, fitted: Fitted) -> Any:
        return self.adapter.estimator(fitted)


class AsEstimator(BaseEstimator, ABC):  # type: ignore[misc]
    """An adapter whose two methods are `fit_fold` and `predict_fitted`, and an estimator too.

    A subclass has `with_params` and `get_params`. After `fit(X, y)` it holds the fitted model as
    `estimator_`, and the task as `task_`. Its seed comes from NumPy's global generator.
    """

    @abstractmethod
    def fit_fold(self, fold: TrainingFold) -> Any:
        """Fit a new model, and return it."""

    @abstractmethod
    def predict_fitted(self, fitted: Any, X: Any) -> Array:
        """Return values, or probabilities with a column for each of the fold's `classes`."""

    def estimator(self, fitted: Any) -> Any:
        """Return a fit as a scikit-learn estimator, or None if it has to be wrapped to be one."""
        return None

    def read_text(self, X: Any, params: Mapping[str, Any]) -> Readings | None:
        """Tell how the text in `X` is read for the model, unless the model reads it itself."""
        return None

    def learner(self) -> Learner:
        """Return the learner of this very class, which may go around the two methods."""
        return BuiltInLearner(self)

    def __learner__(self) -> Learner:
        if is_built_in(self):
            return self.learner()
        for name, instead in (("fit", "fit_fold(fold)"), ("predict", "predict_fitted(fitted, X)")):
            if getattr(type(self), name) is not getattr(AsEstimator, name):
                raise TypeError(
                    f"{type(self).__name__} overrides {name}, which a run doesn't call on a "
                    f"built-in adapter. Override {instead} instead."
                )
        return BuiltInLearner(self)

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Fit on all these rows. A model that stops early does so on a holdout of them."""
        learner = learner_of(self.__sklearn_clone__()).given(params)
        try:
            target = encode_target(y, learner.task)
        except ValueError as error:
            if learner.task is None:
                error.add_note("Inside a wrapper, the model's loss or output= has to say which.")
            raise
        limits = [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "openmp"]
        threads = learner.threads or min([usable_cores(), *limits])
        seed = int(np.random.randint(2**31))
        fitted = fit_all_rows(learner, X, y, target, sample_weight, params, seed, threads)
        if is_built_in(self):
            self.estimator_ = as_estimator(learner, fitted, target.classes)
        else:  # a subclass may predict otherwise than its model does
            self.estimator_ = Adapted(learner, fitted, learner.native(fitted), target.classes)
        self.task_ = target.task
        return self

    def predict(self, X: Any) -> Array:
        """Predict labels or values, after `fit(X, y)`."""
        check_is_fitted(self)
        said = np.asarray(self.estimator_.predict(X))
        is_shares = self.task_ == "multilabel" and said.dtype.kind == "f"
        return likeliest(said, True, cut=0.5) if is_shares else said

    @property
    def known_task(self) -> TaskHint | None:
        """The task of the fit, or before that what the adapter says, if anything."""
        task: TaskHint | None = vars(self).get("task_") or self.task
        return task

    def _offers(self, output: str) -> bool:
        may_classify = self.known_task is None or predicts_classes(self.known_task)
        return may_classify and output in getattr(self, "outputs", ("proba",))

    @available_if(lambda self: self._offers("proba"))  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Array:
        """Predict probabilities, after `fit(X, y)`."""
        check_is_fitted(self)
        return np.asarray(self.estimator_.predict_proba(X))

    @available_if(lambda self: self._offers("decision"))  # type: ignore[untyped-decorator]
    def decision_function(self, X: Any) -> Array:
        """Predict decision values, after `fit(X, y)`."""
        check_is_fitted(self)
        return np.asarray(self.estimator_.decision_function(X))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy or R², after `fit(X, y)`."""
        metric = accuracy_score if predicts_classes(self.known_task) else r2_score
        return float(metric(y, self.predict(X), sample_weight=sample_weight))

    @property
    def classes_(self) -> Array:
        """The labels, in the order of the probability columns."""
        classes: Array = self.estimator_.classes_
        return classes

    def set_params(self, **params: Any) -> Self:
        """Take the parameters that a search sets, and forget any fit."""
        if params:
            kept = {
                name: value
                for name, value in vars(self).items()
                if name not in _FITTED
                and not isinstance(getattr(type(self), name, None), cached_property)
            }
            self.__dict__ = kept | vars(self.with_params(params))
        return self

    def __sklearn_clone__(self) -> Self:
        twin: Self = copy.copy(self)  # a fit changes none of an adapter's settings
        for name in (*_FITTED, "predict"):  # a loaded adapter has a `predict` of its own
            twin.__dict__.pop(name, None)
        if "_metadata_request" in vars(twin):
            twin._metadata_request = copy.deepcopy(twin._metadata_request)
        return twin

    def __sklearn_is_fitted__(self) -> bool:
        return "estimator_" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags, task = super().__sklearn_tags__(), self.known_task
        tags.target_tags.required = tags.target_tags.multi_output = True
        tags.input_tags.sparse = tags.input_tags.allow_nan = True  # the adapter's check decides
        tags.input_tags.pairwise = bool(getattr(self, "pairwise", False))
        if task == "regression":
            tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
        elif predicts_classes(task):
            tags.estimator_type, tags.classifier_tags = "classifier", ClassifierTags()
        return tags
