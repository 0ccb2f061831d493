"""A scorer object that scikit-learn has a name for is scored by our kernel."""

import numpy as np
import pytest
from sklearn import metrics, model_selection
from sklearn.datasets import make_classification
from sklearn.naive_bayes import GaussianNB

import cvkernel as cvk
from cvkernel.metrics import bridge

X, Y = make_classification(120, random_state=0)


@pytest.mark.parametrize(
    ("function", "settings", "is_named"),
    [
        (metrics.f1_score, {}, True),
        (metrics.recall_score, {"pos_label": 1}, True),
        (metrics.accuracy_score, {}, True),
        (metrics.roc_auc_score, {"response_method": ("decision_function", "predict_proba")}, True),
        (metrics.f1_score, {"pos_label": 2}, False),
        (metrics.f1_score, {"greater_is_better": False}, False),
        (metrics.roc_auc_score, {}, False),
    ],
)
def test_only_the_very_same_scorer_goes_by_its_name(function, settings, is_named, monkeypatch):
    calls, replay = [], bridge.replay
    monkeypatch.setattr(bridge, "replay", lambda *given: calls.append(1) or replay(*given))
    scoring = metrics.make_scorer(function, **settings)
    ours, theirs = (
        names.cross_val_score(GaussianNB(), X, Y + 1, scoring=scoring)
        for names in (cvk, model_selection)
    )
    np.testing.assert_allclose(ours, theirs)
    assert bool(calls) != is_named
