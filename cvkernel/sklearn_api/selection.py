"""`RFECV` and `SequentialFeatureSelector`: scikit-learn's own `fit`, with faster fits inside it."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn import feature_selection, model_selection
from sklearn.base import BaseEstimator, is_classifier
from sklearn.metrics import make_scorer

from cvkernel import metrics
from cvkernel.kernels.jit import Array
from cvkernel.sklearn_api.validation import cross_val_score
from cvkernel_adapters.shortcuts.matching.declaration import key_of
from cvkernel_adapters.shortcuts.wrappers.opening import is_watched, replaced, standing_in
from cvkernel_adapters.shortcuts.wrappers.subsets import can_step, step_scores

_METRICS: dict[str, Callable[[Any, Any], Any]] = {
    "accuracy": metrics.accuracy_score,
    "balanced_accuracy": metrics.balanced_accuracy_score,
    "f1": metrics.f1_score,
    "r2": metrics.r2_score,
    "neg_mean_absolute_error": metrics.mean_absolute_error,
    "neg_mean_squared_error": metrics.mean_squared_error,
    "neg_root_mean_squared_error": metrics.root_mean_squared_error,
}
_SLACK = 1e-8
"""Scores that are closer than this share of their size may be ordered by rounding."""
_proved: set[Any] = set()
"""The kinds of step whose winner has scored the same by the model's own fit, in this process."""


class RFECV(feature_selection.RFECV):  # type: ignore[misc]
    """Drop the weakest features step by step, with scikit-learn's arguments and attributes.

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from sklearn.tree import DecisionTreeRegressor
    >>> X, y = make_friedman1(500, random_state=0)
    >>> cvk.RFECV(DecisionTreeRegressor(random_state=0)).fit(X, y).get_support(indices=True)
    array([0, 1, 3, 4])
    """

    def fit(self, X: Any, y: Any, **params: Any) -> Self:
        """Choose the number of features by cross-validation, and then the features on all rows."""
        with ExitStack() as context:
            if not is_watched(self):
                context.enter_context(replaced(self, scoring=_quick(self.scoring, self.estimator)))
                context.enter_context(standing_in(self, set()))
            super().fit(X, y, **params)
        return self


def _quick(scoring: Any, estimator: Any) -> Any:
    """Use our metric for the usual names, as scikit-learn's checks take as long as a small fit."""
    name = scoring
    if scoring is None and isinstance(estimator, BaseEstimator):
        name = "accuracy" if is_classifier(estimator) else "r2"
    if name == "roc_auc":
        methods = "decision_function", "predict_proba"
        return make_scorer(metrics.roc_auc_score, response_method=methods)
    return partial(_score, name) if isinstance(name, str) and name in _METRICS else scoring


def _score(name: str, model: Any, X: Any, y: Any) -> Any:
    value = _METRICS[name](y, model.predict(X))
    return -value if name.startswith("neg_") else value


class SequentialFeatureSelector(feature_selection.SequentialFeatureSelector):  # type: ignore[misc]
    """Add or drop one feature at a time, with scikit-learn's arguments and attributes.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.linear_model import LinearRegression
    >>> forward = cvk.SequentialFeatureSelector(LinearRegression(), n_features_to_select=3)
    >>> forward.fit(*load_diabetes(return_X_y=True)).get_support(indices=True)
    array([2, 3, 8])
    """

    def _get_best_new_feature_score(
        self, estimator: Any, X: Any, y: Any, cv: Any, current_mask: Array, **params: Any
    ) -> tuple[int, float]:
        """Take one step. A release that no longer calls this takes its steps in its own way."""
        seed = getattr(cv, "random_state", 0) if getattr(cv, "shuffle", True) else 0
        if not isinstance(seed, Integral):  # the folds and the fits may take turns at one generator
            step = super()._get_best_new_feature_score(estimator, X, y, cv, current_mask, **params)
            return step[0], step[1]
        adds, features = self.direction == "forward", np.flatnonzero(~current_mask)
        options = {"cv": cv, "scoring": self.scoring, "n_jobs": self.n_jobs, "params": params}

        def scores_of(places: Any, run: Callable[..., Array]) -> list[float]:
            masks = (current_mask | (np.arange(X.shape[1]) == f) for f in features[places])
            return [run(estimator, X[:, mask == adds], y, **options).mean() for mask in masks]

        if not params and can_step(estimator, X, y, cv, self.scoring):
            scores = step_scores(estimator, X, y, cv, self.scoring, current_mask == adds, adds=adds)
            is_unsure = ~np.isfinite(scores)
            scores[is_unsure] = scores_of(is_unsure, model_selection.cross_val_score)
            best = _first_best(scores)
            # Columns that carry the same information tie, and scikit-learn's rounding picks one.
            is_tied = np.isclose(scores, scores[best], _SLACK, 0) & ~is_unsure
            if is_tied.sum() + is_unsure[best] > 1:
                scores[is_tied] = scores_of(is_tied, model_selection.cross_val_score)
                best = _first_best(scores)
            form = key_of(estimator), self.scoring, adds, current_mask.any()
            if form in _proved or np.allclose(
                scores_of([best], cross_val_score), scores[best], _SLACK, 0
            ):
                _proved.add(form)
                return features[best], scores[best]
        scores = np.array(scores_of(slice(None), cross_val_score))
        best = _first_best(scores)
        return features[best], scores[best]


def _first_best(scores: Array) -> int:
    """Unlike `argmax`, pass over a NaN unless it comes first, as scikit-learn does."""
    return max(range(len(scores)), key=scores.__getitem__)
