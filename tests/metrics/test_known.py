"""`Metric` knows our functions and scikit-learn's, and asks about any other."""

import functools

import numpy as np
import pytest
from sklearn import metrics
from sklearn.datasets import load_diabetes
from sklearn.linear_model import Ridge

import cvkernel as cvk

KINDS = {"predict": ("label", "value"), "predict_proba": ("proba", "score")}


@pytest.mark.parametrize("name", metrics.get_scorer_names())
def test_it_agrees_with_scikit_learns_scorers(name):
    scorer = metrics.get_scorer(name)
    if "likelihood" in name:
        pytest.skip("It has no public function.")
    function, method = scorer._score_func, scorer._response_method
    for each in (function, getattr(cvk.metrics, function.__name__, function)):
        metric = cvk.Metric(each)
        assert metric.greater_is_better == (scorer._sign > 0)
        assert metric.kind in KINDS.get(method, ["score"])


def test_a_known_loss_picks_the_best_candidate():
    metric = cvk.Metric(cvk.metrics.mean_absolute_error)
    found = cvk.search(
        Ridge(), {"alpha": [0.01, 1e6]}, *load_diabetes(return_X_y=True), scoring=metric
    )
    assert found.best_params == {"alpha": 0.01}


@functools.wraps(metrics.mean_absolute_error)
def negated(y, predicted):
    return -np.abs(y - predicted).mean()


@pytest.mark.parametrize("function", [lambda y, p: 0, negated, metrics.confusion_matrix])
@pytest.mark.parametrize("given", [{}, {"kind": "value"}, {"greater_is_better": True}])
def test_any_other_function_needs_both(function, given):
    with pytest.raises(TypeError, match=r"kind=.*greater_is_better="):
        cvk.Metric(function, **given)
