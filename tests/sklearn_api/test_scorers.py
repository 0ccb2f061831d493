"""A scorer object that scikit-learn has a name for is scored by our kernel."""

import numpy as np
import pytest
from catboost import CatBoostClassifier
from sklearn import metrics, model_selection
from sklearn.datasets import make_classification, make_regression
from sklearn.linear_model import Ridge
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


class Unweighted(Ridge):
    def score(self, X, y):
        return -abs(self.predict(X) - y).mean()


def test_a_search_keeps_the_weights_from_a_score_that_takes_none():
    X, y = make_regression(60, 3, noise=5, random_state=0)
    found = []
    for library in (cvk, model_selection):
        search = library.GridSearchCV(Unweighted(), {"alpha": [100, 1]})
        with pytest.warns(UserWarning, match="sample_weight"):
            search.fit(X, y, sample_weight=1 + np.arange(60) % 3)
        found.append(search.cv_results_["mean_test_score"])
    np.testing.assert_allclose(*found, equal_nan=False)


def test_scikit_learn_turns_the_auc_of_unsorted_classes_around_and_we_do_not():
    X, y = make_classification(90, class_sep=2, random_state=0)
    model, labels = (
        CatBoostClassifier(5, verbose=0, allow_writing_files=False),
        np.array(["2", "10"]),
    )
    ours = cvk.cross_val_score(model, X, labels[y], scoring="roc_auc")
    theirs = model_selection.cross_val_score(model, X, labels[y], scoring="roc_auc")
    assert ours.min() > 0.8
    np.testing.assert_allclose(ours, 1 - theirs)
