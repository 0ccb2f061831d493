"""Scores by output equal scikit-learn's, and those of a run on that output alone."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib import pyplot
from sklearn import metrics
from sklearn.datasets import load_iris
from sklearn.linear_model import Ridge, RidgeClassifier

import cvkernel as cvk
from tests.analysis.made import MARKUP

NAMES, PLAN = ["b", MARKUP, "a"], cvk.make_folds(90, 3)


def drawn(seed=0):
    """Return three columns of labels, and probabilities that follow them."""
    rng = np.random.default_rng(seed)
    proba = rng.random((90, 3))
    return pd.DataFrame(rng.random((90, 3)) < proba, columns=NAMES).astype(int), proba


@settings(max_examples=10)
@given(st.integers(0, 999), st.booleans())
def test_labels_and_classes(seed, weighted):
    (y, proba), weights = drawn(seed), np.arange(90) % 4 if weighted else None
    run = cvk.from_predictions(y, proba, PLAN, sample_weight=weights)
    table, each = run.score(by="output"), {"average": None, "sample_weight": weights}
    assert table.index.tolist() == NAMES and table.attrs["metric"] == "f1"
    assert table["positives"].tolist() == y.sum().tolist()
    np.testing.assert_allclose(table["score"], metrics.f1_score(y, proba > 0.5, **each))
    areas = run.score("roc_auc", by="output", level=None)["score"]
    np.testing.assert_allclose(areas, metrics.roc_auc_score(y, proba, **each))

    classes, proba = np.array(["x", "y", "z"]), proba / proba.sum(axis=1, keepdims=True)
    y = classes[(proba + y.to_numpy()).argmax(axis=1)]
    run = cvk.from_predictions(y, proba, PLAN, sample_weight=weights)
    recalls = run.score("recall", by="output", level=None)["score"]
    assert recalls.index.tolist() == ["x", "y", "z"]
    np.testing.assert_allclose(recalls, metrics.recall_score(y, run.oof, **each))
    areas = run.score("roc_auc_ovr_weighted", by="output", level=None)["score"]
    np.testing.assert_allclose(areas, metrics.roc_auc_score(y[:, None] == classes, proba, **each))


@pytest.mark.parametrize("cv", [cvk.make_folds(90, 3, repeats=2), cvk.TimeSeriesSplit(4)])
@pytest.mark.parametrize("metric", ["rmse", cvk.Metric(metrics.r2_score)])
def test_a_target_gets_what_its_own_run_would(cv, metric):
    y, X = drawn()
    y = y * [1.5, 10, 100]
    table = cvk.evaluate(Ridge(), X, y, cv=cv, scoring=metric).score(by="output", level=0.8)
    for name in NAMES:
        alone = cvk.evaluate(Ridge(), X, y[name], cv=cv, scoring=metric)
        assert table.loc[name, "score"] == pytest.approx(alone.pooled.item())
        np.testing.assert_allclose(table.loc[name], alone.score(by=[0] * 90, level=0.8).iloc[0])


def test_decision_values():
    X, y = load_iris(return_X_y=True)
    result = cvk.evaluate(RidgeClassifier(), X, y)
    expected = metrics.roc_auc_score(np.eye(3)[y], result.oof_decision, average=None)
    np.testing.assert_allclose(result.score("roc_auc", by="output")["score"], expected)


def test_a_loaded_result_is_drawn_and_reported(tmp_path):
    cvk.from_predictions(*drawn(), PLAN).save(tmp_path / "run")
    result = cvk.load(tmp_path / "run")
    worst_first = result.score("recall", by="output")["score"].sort_values().index.tolist()
    ax = result.plot.slices("output", "recall")
    assert [text.get_text() for text in ax.get_yticklabels()] == worst_first
    pyplot.close("all")
    page = result.report(tmp_path / "page.html", by="output").read_text("utf-8")
    assert "3 outputs, worst first" in page and MARKUP not in page


def test_a_column_called_output():
    y, X = drawn()
    X = pd.DataFrame(X).add_prefix("x").assign(output=np.arange(90) % 2)
    assert cvk.evaluate(Ridge(), X, y["a"]).score(by="output").index.tolist() == [0, 1]
    result = cvk.evaluate(Ridge(), X, y)
    assert result.score(by=["output"]).index.tolist() == [0, 1]
    with pytest.raises(ValueError, match="could mean each output"):
        result.score(by="output")


def test_refusals():
    y, proba = drawn()
    with pytest.raises(ValueError, match="needs several targets"):
        cvk.from_predictions(y["a"], proba[:, 2], PLAN).score(by="output")
    for scoring in ("f1_samples", metrics.make_scorer(metrics.f1_score, average="macro")):
        with pytest.raises(ValueError, match="scores all the classes together"):
            cvk.from_predictions(y, proba, PLAN, scoring=scoring).score(by="output")
    with pytest.raises(ValueError, match="is for regression"):
        cvk.from_predictions(y, proba, PLAN).score("mae", by="output")
