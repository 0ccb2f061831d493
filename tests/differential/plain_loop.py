"""The loop that people write by hand. It uses nothing of cvkernel's."""

import copy

import numpy as np
from sklearn import metrics
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing


def take(data, rows):
    if data is None:
        return None
    return (
        data.take(rows)
        if type(data).__module__.startswith("pyarrow")
        else _safe_indexing(data, rows)
    )


def weight_params(model, weights):
    name = (
        f"{model.steps[-1][0]}__sample_weight" if isinstance(model, Pipeline) else "sample_weight"
    )
    return {} if weights is None else {name: weights}


def fit_one(model, X, y, weights, train, stop=None):
    params = weight_params(model, take(weights, train))
    if stop is not None:
        params["eval_set"] = [(take(X, stop), take(y, stop))]
        params |= {"verbose": False} if "XGB" in type(model).__name__ else {}
    return copy.deepcopy(model).fit(take(X, train), take(y, train), **params)


def outputs(fitted, X):
    """Return a model's labels or values, and its scores in the order of the sorted classes."""
    values = np.asarray(fitted.predict(copy.deepcopy(X)))
    found = {"values": values[:, 0] if values.shape[1:] == (1,) else values}
    classes = getattr(fitted, "classes_", None)
    for output, method in (("proba", "predict_proba"), ("decision", "decision_function")):
        if classes is not None and hasattr(fitted, method):
            scores = getattr(fitted, method)(copy.deepcopy(X))
            if isinstance(scores, list) and len(scores) == 1:
                scores = scores[0]
            elif isinstance(scores, list):
                scores = np.column_stack([part[:, 1] for part in scores])
            elif values.ndim == 1 or values.shape[1] == 1:
                scores = scores[:, np.argsort(classes)] if np.ndim(scores) == 2 else scores
            found[output] = np.asarray(scores)
    return found


def score(truth, values, weights, classes):
    truth = np.asarray(truth)
    truth = truth[:, 0] if truth.shape[1:] == (1,) else truth
    if classes:
        return metrics.accuracy_score(truth, values.astype(truth.dtype), sample_weight=weights)
    return metrics.mean_absolute_error(
        truth.astype(float), values.astype(float), sample_weight=weights
    )


def importances(fitted):
    last = fitted[-1] if isinstance(fitted, Pipeline) else fitted
    return getattr(last, "feature_importances_", None)
