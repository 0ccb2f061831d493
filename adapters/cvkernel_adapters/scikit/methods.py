"""Tell which prediction methods an estimator will have once it is fitted, and how they agree."""

from contextlib import suppress
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.model_selection import ParameterGrid
from sklearn.pipeline import Pipeline

from cvkernel.data.predictions import METHOD_OUTPUTS, Output
from cvkernel.kernels.jit import Array
from cvkernel_adapters.scikit.cloning import unfitted
from cvkernel_adapters.scikit.settings import is_library_class, is_scikit

_MOST_VARIANTS = 50
_CLEAR_LEAD = 1e-4
_ARGMAX_OF_PROBA = {
    *("BaggingClassifier", "CalibratedClassifierCV", "DecisionTreeClassifier"),
    *("ExtraTreeClassifier", "ExtraTreesClassifier", "RandomForestClassifier"),
}
"""These take the first largest of the very numbers that `predict_proba` returns."""
_PREDICTS_LIKELIEST = {
    *("BernoulliNB", "CategoricalNB", "ComplementNB", "GaussianNB", "MultinomialNB"),
    *("GradientBoostingClassifier", "HistGradientBoostingClassifier", "KNeighborsClassifier"),
    *("LinearDiscriminantAnalysis", "QuadraticDiscriminantAnalysis"),
    *("LogisticRegression", "LogisticRegressionCV", *_ARGMAX_OF_PROBA),
}
"""The others take the largest of scores that rise with the probability, so only ties may differ."""


def predicts_likeliest(model: Any, proba: Any) -> bool:
    """Tell whether `predict` is sure to give the likeliest classes, so that it needs no call."""
    name = type(model).__name__
    if name not in _PREDICTS_LIKELIEST or not is_scikit(model) or type(proba) is not np.ndarray:
        return False
    if own_classes(model) is None:  # several labels, each with its own cut
        return False
    if name == "KNeighborsClassifier" and model.weights == "uniform":
        return True  # it counts votes, and takes the first class with the most
    return name in _ARGMAX_OF_PROBA or _has_clear_leads(proba)


def _has_clear_leads(proba: Array) -> bool:
    if proba.shape[1] <= 2:
        return bool((np.abs(proba[:, 0] - proba[:, -1]) > _CLEAR_LEAD).all())
    leaders = proba >= proba.max(axis=1, keepdims=True) - _CLEAR_LEAD
    return bool(np.count_nonzero(leaders) == len(proba))


def own_classes(fitted: Any) -> Array | None:
    """Return the labels of a classifier's columns in their own order, if it has one target."""
    classes: Any = getattr(fitted, "classes_", None)
    return (
        None if classes is None or not len(classes) or np.ndim(classes[0]) else np.asarray(classes)
    )


def sorted_classes(fitted: Any) -> Array | None:
    """Return the labels of the columns of `by_sorted_class`."""
    classes = own_classes(fitted)
    return None if classes is None else np.sort(classes)


def by_sorted_class(fitted: Any, scores: Any) -> Any:
    """Put a classifier's columns in the sorted order of its classes, or one per label."""
    if isinstance(scores, list) and np.ndim(scores[0]) == 2:
        if len(scores) == 1:  # a target of one column holds classes, and no set of labels
            return scores[0]
        # A matrix per label, with one column if that label never varied.
        labels = getattr(fitted, "classes_", None) or [np.arange(2)] * len(scores)
        return np.column_stack(
            [part @ (seen == 1) for part, seen in zip(scores, labels, strict=True)]
        )
    classes = own_classes(fitted)
    if classes is None or (order := classes.argsort()).tolist() == [*range(len(order))]:
        return scores
    return -np.asarray(scores) if np.ndim(scores) == 1 else np.asarray(scores)[:, order]


def outputs_when_fitted(model: Any) -> set[Output]:
    """`hasattr` can't tell for a default final estimator, or for a search over kinds of model."""
    if isinstance(model, Pipeline) and model.steps and is_library_class(model):
        return outputs_when_fitted(model.steps[-1][1])
    if is_scikit(model) and getattr(model, "final_estimator", "none") is None:
        return set(METHOD_OUTPUTS.values()) if is_classifier(model) else {"values"}
    is_search = hasattr(model, "param_grid") or hasattr(model, "param_distributions")
    if is_search and getattr(model, "refit", False) and (candidates := variants(model)):
        return set.intersection(*map(outputs_when_fitted, candidates))
    found = {output for method, output in METHOD_OUTPUTS.items() if hasattr(model, method)}
    return (
        found - {"decision"} if getattr(model, "decision_function_shape", None) == "ovo" else found
    )


def variants(search: Any) -> list[Any]:
    """Return a search's model with each choice of step, loss and the like, but not numbers."""
    space = getattr(search, "param_grid", None) or getattr(search, "param_distributions", None)
    with suppress(Exception):  # a bad grid is for its fit to report
        grids = [space] if isinstance(space, dict) else space
        choices = ParameterGrid([_kinds(grid) for grid in grids or [{}]])
        picked = range(0, len(choices), -(-len(choices) // _MOST_VARIANTS))
        return [unfitted(search.estimator).set_params(**unfitted(choices[i])) for i in picked]
    return []


def _kinds(grid: dict[str, Any]) -> dict[str, Any]:
    return {
        name: values
        for name, values in grid.items()
        if isinstance(values, list | tuple) and any(type(v) not in (int, float) for v in values)
    }
