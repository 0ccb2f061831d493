"""`RFECV` and `SequentialFeatureSelector`: scikit-learn's own `fit`, with faster fits inside it."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn import feature_selection, model_selection

from cvkernel.kernels.jit import Array
from cvkernel.sklearn_api.validation import cross_val_score
from cvkernel_adapters.shortcuts.wrappers.opening import standing_in
from cvkernel_adapters.shortcuts.wrappers.subsets import can_step, step_scores

_SLACK = 1e-8
"""Scores that are closer than this share of their size may be ordered by rounding."""


class RFECV(feature_selection.RFECV):  # type: ignore[misc]
    """Drop the weakest features step by step, with scikit-learn's arguments and attributes.

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from sklearn.tree import DecisionTreeRegressor
    >>> X, y = make_friedman1(500, random_state=0)
    >>> cvk.RFECV(DecisionTreeRegressor(random_state=0)).fit(X, y).get_support(indices=True)
    array([0, 1, 2, 3, 4])
    """

    def fit(self, X: Any, y: Any, **params: Any) -> Self:
        """Choose the number of features by cross-validation, and then the features on all rows."""
        with standing_in(self, set(), is_weighted=False):
            super().fit(X, y, **params)
        return self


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
            if np.isclose(scores_of([best], cross_val_score), scores[best], _SLACK, 0).all():
                return features[best], scores[best]
        scores = np.array(scores_of(slice(None), cross_val_score))
        best = _first_best(scores)
        return features[best], scores[best]


def _first_best(scores: Array) -> int:
    """Unlike `argmax`, pass over a NaN unless it comes first, as scikit-learn does."""
    return max(range(len(scores)), key=scores.__getitem__)
