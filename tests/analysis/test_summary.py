import re
import tracemalloc
from dataclasses import replace
from functools import partial
from html import unescape

import numpy as np
import pytest
from lightgbm import LGBMRegressor
from sklearn.base import clone
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score

import cvkernel as cvk
from cvkernel.analysis.notebook_text import number
from tests.analysis.made import MARKUP, binary_result, labels, probabilities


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
    y = np.append(np.zeros(10), (np.arange(30) * 7 % 30) ** 2 / 2)
    level = cvk.from_predictions(
        y, y + 1, cvk.make_folds(40, 4, shuffle=False), scoring=["r2", "mae"]
    )
    assert line_of(level, "mae")[3] == "none"
    assert "r2 is undefined (NaN) in fold 0" in level.summary()
    assert "No interval for mae: every fold has the same score" in level.summary()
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


def constant_of(result):
    return str(result.summary()).splitlines()[4].split()[-1]


@pytest.mark.parametrize(
    ("metric", "dummy"),
    [
        ("neg_mean_poisson_deviance", DummyRegressor()),
        (
            cvk.Metric(partial(cvk.metrics.mean_pinball_loss, alpha=0.9)),
            DummyRegressor(strategy="quantile", quantile=0.9),
        ),
    ],
    ids=["deviance", "quantile"],
)
def test_the_constant_suits_the_loss(metric, dummy):
    counts = np.random.default_rng(0).poisson(0.4, 2000)  # with a median of 0
    best = cvk.evaluate(dummy, counts[:, None], counts, scoring=metric)
    poor = cvk.from_predictions(counts, np.full(2000, 3.0), best.plan, scoring=metric)
    assert constant_of(poor) == number(best.scores.iloc[:, 0].mean())
    assert "worse than a constant" in poor.summary()


@pytest.mark.parametrize("seed", range(6))
def test_the_constant_is_no_oracle_when_each_fold_holds_one_class(seed):
    subjects = np.arange(12).repeat(np.random.default_rng(seed).integers(18, 23, 12))
    plan, y = cvk.FoldPlan.from_ids(subjects), subjects % 2
    assert constant_of(cvk.from_predictions(y, y, plan, scoring="accuracy")) == "0.5000"


def test_a_summary_of_many_classes_needs_less_memory_than_the_run():
    y = np.arange(8000) % 800
    result = cvk.evaluate(DummyClassifier(), y[:, None], y)
    result.summary()  # which compiles
    tracemalloc.start()
    result.summary()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 16 * 8000 * 800


@pytest.mark.parametrize(
    "model",
    [
        LGBMRegressor(learning_rate=0.01, early_stopping_round=5, verbose=-1),
        HistGradientBoostingRegressor(learning_rate=0.01, early_stopping=True, n_iter_no_change=5),
    ],
    ids=["LightGBM", "HistGradientBoosting"],
)
def test_early_stopping_says_when_it_ran_out_of_rounds(model):
    X = np.random.default_rng(0).normal(size=(300, 3))
    X, y = X[:, :2], X[:, 0] + X[:, 2] / 2
    assert "ran out of rounds in folds 0, 1, 2, 3, 4" in cvk.evaluate(model, X, y).summary()
    assert "ran out" not in cvk.evaluate(clone(model).set_params(learning_rate=0.5), X, y).summary()


def test_a_metric_that_fails_on_what_we_make_up_breaks_nothing(tmp_path):
    y = labels(200)
    X = probabilities(y)[:, None]

    def slope(truth, said):  # as a logistic fit fails on a constant, and on classes that are apart
        if np.ptp(said) < 0.1 or said[truth == 1].min() > said[truth == 0].max():
            raise RuntimeError("No slope.")
        if len(np.unique(said)) < 0.9 * len(said):
            raise AssertionError("Tied rows.")
        return np.polyfit(said, truth, 1)[0]

    result = cvk.evaluate(LogisticRegression(), X, y, scoring=cvk.Metric(slope, "proba", True))
    assert line_of(result, "slope")[-1] == "none" != line_of(result, "slope")[-2]
    assert result.score("slope", by=np.arange(200) % 2)["score"].notna().all()
    assert result.report(tmp_path / "page.html").exists()
