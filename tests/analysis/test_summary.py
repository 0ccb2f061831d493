import re
from dataclasses import replace
from html import unescape

import numpy as np
import pytest
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.model_selection import cross_val_score

import cvkernel as cvk
from cvkernel.analysis.report import number
from tests.analysis.made import MARKUP, binary_result, labels


def line_of(result, metric):
    (line,) = [line for line in result.summary().splitlines() if line.startswith(metric + " ")]
    return re.split(r"\s\s+", line)


def test_a_line_holds_the_scores_and_the_interval():
    result = binary_result()
    scores, found = result.scores["roc_auc"], result.interval("roc_auc")
    assert line_of(result, "roc_auc")[1:] == [
        f"{scores.mean():.4f} ± {number(scores.std())}",
        f"{result.pooled['roc_auc']:.4f}",
        f"{found.low:.4f} to {found.high:.4f}",
        "0.5000",
    ]
    assert "baseline" not in result.summary()


@pytest.mark.parametrize(
    ("metric", "dummy"),
    [
        ("accuracy", DummyClassifier()),
        ("neg_log_loss", DummyClassifier()),
        ("f1", DummyClassifier(strategy="constant", constant=1)),
        ("recall", DummyClassifier()),
        ("neg_mean_absolute_error", DummyRegressor(strategy="median")),
        ("r2", DummyRegressor()),
    ],
)
def test_the_baseline_is_the_best_dummy(metric, dummy):
    amounts = np.random.default_rng(0).exponential(size=200)
    y, plan = (
        amounts if isinstance(dummy, DummyRegressor) else labels(200, 0.3),
        cvk.make_folds(200),
    )
    result = cvk.from_predictions(y, amounts / amounts.max(), plan, scoring=metric)
    expected = cross_val_score(dummy, y[:, None], y, cv=plan, scoring=metric).mean()
    assert line_of(result, metric)[-1] == number(expected)


def test_the_notes_say_what_to_be_wary_of():
    assert "By roc_auc, the model is worse than a constant" in binary_result(signal=-2).summary()
    y = np.arange(12) / 2
    alone = cvk.from_predictions(y, y[::-1], cvk.LeaveOneOut(), scoring="r2")
    assert line_of(alone, "r2")[3] == "none"
    assert "r2 is undefined (NaN) in 12 folds" in alone.summary()
    assert "No interval for r2: fewer than two folds have a score." in alone.summary()
    result = binary_result()
    flattered = cvk.CVResult(
        replace(result.record, training=replace(result.record.training, optimistic=True))
    )
    assert line_of(flattered, "accuracy (optimistic)")[3] == "none"
    with pytest.warns(UserWarning, match="optimistic"):
        cvk.compare({"a": result, "b": flattered})
    assert cvk.blend({"a": result, "b": flattered}, method="mean").record.training.optimistic


def test_notebook_views_show_markup_as_typed():
    y = np.array([MARKUP, "$"])[labels(40)]
    plan = replace(cvk.make_folds(40), scheme=MARKUP)
    result = cvk.from_predictions(y, y, plan, scoring={MARKUP: "accuracy"})
    for view, count in (result._repr_html_(), 4), (plan._repr_html_(), 1):
        pieces = re.split(r"<[^>]*>", view)
        assert unescape("".join(pieces)).count(MARKUP) == count
        assert max(piece.count("$") for piece in pieces) == 1
