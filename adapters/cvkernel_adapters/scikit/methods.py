"""Tell which prediction methods an estimator will have once it is fitted, and how they agree."""

from contextlib import suppress
from typing import Any

from sklearn.base import is_classifier
from sklearn.model_selection import ParameterGrid
from sklearn.pipeline import Pipeline

from cvkernel.data.predictions import METHOD_OUTPUTS, Output
from cvkernel_adapters.estimators import unfitted
from cvkernel_adapters.settings import is_scikit

_MOST_VARIANTS = 50
_PREDICTS_LIKELIEST = {
    "BaggingClassifier",
    "BernoulliNB",
    "CalibratedClassifierCV",
    "CategoricalNB",
    "ComplementNB",
    "DecisionTreeClassifier",
    "DummyClassifier",
    "ExtraTreeClassifier",
    "ExtraTreesClassifier",
    "GaussianNB",
    "GradientBoostingClassifier",
    "HistGradientBoostingClassifier",
    "KNeighborsClassifier",
    "LinearDiscriminantAnalysis",
    "LogisticRegression",
    "LogisticRegressionCV",
    "MLPClassifier",
    "MultinomialNB",
    "QuadraticDiscriminantAnalysis",
    "RandomForestClassifier",
}


def predicts_likeliest(model: Any) -> bool:
    """Tell whether the label is the likeliest class, so that one call serves all metrics."""
    is_known = type(model).__name__ in _PREDICTS_LIKELIEST and is_scikit(model)
    return is_known and getattr(model, "strategy", None) != "uniform"


def outputs_when_fitted(model: Any) -> set[Output]:
    """`hasattr` can't tell for a default final estimator, or for a search over kinds of model."""
    if isinstance(model, Pipeline) and model.steps:
        return outputs_when_fitted(model.steps[-1][1])
    if is_scikit(model) and getattr(model, "final_estimator", "none") is None:
        return set(METHOD_OUTPUTS.values()) if is_classifier(model) else {"values"}
    space = getattr(model, "param_grid", None) or getattr(model, "param_distributions", None)
    if space and getattr(model, "refit", False):
        with suppress(ValueError, TypeError, AttributeError):  # a bad grid is for its fit to report
            return set.intersection(*map(outputs_when_fitted, _variants(model.estimator, space)))
    found = {output for method, output in METHOD_OUTPUTS.items() if hasattr(model, method)}
    return (
        found - {"decision"} if getattr(model, "decision_function_shape", None) == "ovo" else found
    )


def _variants(base: Any, space: Any) -> list[Any]:
    """Return the searched model with each choice of step, loss and the like, but not numbers."""
    grids = [
        {
            name: values
            for name, values in grid.items()
            if isinstance(values, list | tuple) and any(type(v) not in (int, float) for v in values)
        }
        for grid in ([space] if isinstance(space, dict) else space)
    ]
    choices = ParameterGrid(grids)
    picked = range(0, len(choices), -(-len(choices) // _MOST_VARIANTS))
    return [
        unfitted(base).set_params(**{k: unfitted(v) for k, v in choices[i].items()}) for i in picked
    ]
