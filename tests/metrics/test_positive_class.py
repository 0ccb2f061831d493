"""A metric of the positive class asks which that is, unless the labels say."""

from functools import partial

import numpy as np
import pytest
from sklearn import metrics, model_selection
from sklearn.naive_bayes import GaussianNB

import cvkernel as cvk
from tests.analysis.made import labels, probabilities

CODES = labels(100)
X = probabilities(CODES)[:, None]


@pytest.mark.parametrize(
    "names",
    [(0, 1), (-1, 1), (0.0, 1.0), (False, True), ("No", "Yes"), ("FALSE", "TRUE"), ("n", "y")],
)
def test_some_labels_say_which_is_positive(names):
    y = np.array(names)[CODES]
    result = cvk.evaluate(GaussianNB(), X, y, scoring="recall")
    assert result.pooled.item() == pytest.approx(np.mean(result.oof[CODES == 1] == names[1]))


@pytest.mark.parametrize("names", [("good", "bad"), (1, 2), ("no", "Yes")])
@pytest.mark.parametrize(
    "metric",
    [
        "recall",
        "specificity",
        "average_precision",
        "positive_likelihood_ratio",
        cvk.Metric(metrics.f1_score),
    ],
)
@pytest.mark.filterwarnings("ignore:.*is ill-defined")
def test_other_labels_need_pos_label(names, metric):
    y = np.array(names)[CODES]
    result = cvk.evaluate(GaussianNB(), X, y)
    for call in (
        partial(cvk.evaluate, GaussianNB(), X, y, scoring=metric),
        partial(result.score, metric),
        result.tune_threshold,
        partial(result.at_threshold, 0.2),
    ):
        with pytest.raises(ValueError, match="Pass pos_label="):
            call()
    told = cvk.evaluate(GaussianNB(), X, y, scoring=metric, pos_label=names[1])
    assert told.scores.equals(
        cvk.evaluate(GaussianNB(), X, CODES, cv=told.plan, scoring=metric).scores
    )


def test_metrics_that_need_no_positive_class_or_have_one_do_not_ask():
    y = np.array(["good", "bad"])[CODES]
    bound = cvk.Metric(partial(metrics.recall_score, pos_label="bad"), name="bound")
    macro = cvk.Metric(partial(metrics.f1_score, average="macro"), name="macro")
    result = cvk.evaluate(
        GaussianNB(), X, y, scoring=[bound, macro, "f1_macro", "roc_auc", "brier"]
    )
    assert result.pooled["bound"] == pytest.approx(np.mean(result.oof[y == "bad"] == "bad"))


@pytest.mark.parametrize("names", [("good", "bad"), (1, 2)])
def test_scikit_learns_names_give_its_answer(names, recwarn):
    call = (GaussianNB(), X, np.array(names)[CODES])
    ours = cvk.cross_val_score(*call, scoring="recall")
    assert any("pos_label" in str(each.message) for each in recwarn) == (names[0] == "good")
    np.testing.assert_allclose(ours, model_selection.cross_val_score(*call, scoring="recall"))
