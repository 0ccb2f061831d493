"""Metrics and costs that depend on a further column, and thresholds for them."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression

import cvkernel as cvk
from tests.optional import pl


def fraud(n=120, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=n)
    y = (x + rng.normal(size=n) > 0.5).astype(int)
    return x[:, None], y, rng.lognormal(2, 1, n), (1 / (1 + np.exp(-x))).round(2 + seed % 2)


def cost(y, called, amount, sample_weight=None):
    """A check costs 5, which is more than some frauds do."""
    return np.average(np.where(called == 1, 5, y * amount), weights=sample_weight)


def savings(y, called, amount, sample_weight=1):
    paid = np.where(called == 1, 5, y * amount)
    return 1 - np.sum(paid * sample_weight) / np.sum(y * amount * sample_weight)


def f1_in_money(y, called, amount, sample_weight=1):
    money = amount * sample_weight
    return 2 * money @ (y * called) / (money @ y + money @ called)


def near_budget(y, called, amount, sample_weight=1):
    return -abs(np.mean(called * amount * sample_weight) - 3)


def capped(y, called, amount, sample_weight=1):
    return np.sum(y * called * amount * sample_weight) if called.mean() < 0.3 else 0


def best_by_loop(gain, y, scores, amount, weights):
    cuts = [np.inf, *np.unique(scores[weights > 0])[::-1]]
    gains = np.array([gain(y, 1 * (scores >= cut), amount, weights) for cut in cuts])
    return cuts[np.argmax(gains >= gains.max() - 1e-11)]


def check_tuned(tuned, plan, gain, y, scores, amount, weights):
    assert tuned.threshold == best_by_loop(gain, y, scores, amount, weights)
    for (train, valid), score in zip(plan, tuned.scores.iloc[:, 0], strict=True):
        cut = best_by_loop(gain, y[train], scores[train], amount[train], weights[train])
        expected = gain(y[valid], 1 * (scores[valid] >= cut), amount[valid], weights[valid])
        assert abs(score) == pytest.approx(abs(expected))


@pytest.mark.parametrize("function", [cost, savings, f1_in_money, near_budget, capped])
@settings(max_examples=6)
@given(st.integers(0, 999), st.booleans(), st.sampled_from([1, 2]))
def test_the_threshold_is_the_best_of_all(function, seed, weighted, repeats):
    _, y, amount, scores = fraud(200, seed)
    weights = np.random.default_rng(seed).random(200) if weighted else None
    plan = cvk.make_folds(200, 3, repeats=repeats)
    given = scores if repeats == 1 else [scores] * repeats
    result = cvk.from_predictions(y, given, plan, sample_weight=weights)
    sign = -1 if function is cost else 1
    tuned = result.tune_threshold(
        cvk.Metric(function, "label", sign > 0, columns={"amount": amount})
    )
    weights = np.ones(200) if weights is None else weights
    check_tuned(tuned, plan, lambda *args: sign * function(*args), y, scores, amount, weights)


@pytest.mark.parametrize("function", [cost, savings])
def test_a_sum_over_rows_is_not_scored_whole_at_every_threshold(function):
    _, y, amount, _ = fraud(3000)
    sizes = []

    def counted(y, called, amount):
        sizes.append(len(y))
        return function(y, called, amount)

    result = cvk.from_predictions(y, np.random.default_rng(0).random(3000), cvk.make_folds(3000, 3))
    result.tune_threshold(
        cvk.Metric(counted, "label", function is savings, columns={"amount": amount})
    )
    assert sum(size > 500 for size in sizes) < 250


@settings(max_examples=10)
@given(st.integers(0, 999))
def test_costs_that_are_columns(seed):
    _, y, amount, scores = fraud(seed=seed)
    weights, plan = np.random.default_rng(seed).integers(0, 3, 120), cvk.make_folds(120, 3)
    result = cvk.from_predictions(y, scores, plan, sample_weight=weights)
    tuned = result.tune_threshold(costs=[[0, 5], [pd.Series(amount), 5]])
    check_tuned(tuned, plan, lambda *args: -cost(*args), y, scores, amount, weights)
    assert tuned.tune_threshold("cost").threshold == tuned.threshold


def test_the_positive_class_may_be_the_first(tmp_path):
    X, y, amount, _ = fraud()
    names, plan = np.where(y, "fraud", "good"), cvk.make_folds(120, 3)
    result = cvk.evaluate(LogisticRegression(), X, names, cv=plan, pos_label="fraud")
    plain = cvk.evaluate(LogisticRegression(), X, y, cv=plan)
    expected = plain.tune_threshold(costs=[[0, 5], [amount, 5]])
    by_name = cvk.Metric(
        lambda y, called, amount: cost(y == "fraud", called == "fraud", amount),
        "label",
        False,
        columns={"amount": amount},
    )
    costs = {"good": {"good": 0, "fraud": 5}, "fraud": {"good": amount, "fraud": 5}}
    for tuned in (result.tune_threshold(by_name), result.tune_threshold(costs=costs)):
        assert tuned.threshold == pytest.approx(expected.threshold)
        tuned.save(tmp_path / "run")
        np.testing.assert_allclose(
            cvk.load(tmp_path / "run").scores.iloc[:, 0], expected.scores["cost"]
        )


@pytest.mark.parametrize("wrap", [np.array, list, pd.Series, lambda values: pl.Series(values)])
def test_columns_are_copied_and_cut_to_the_rows(wrap):
    X, y, amount, _ = fraud()
    column, plan = wrap(amount.tolist()), cvk.make_folds(120, 3)
    metric = cvk.Metric(cost, "label", False, columns={"amount": column})
    column[0] = 1e9
    result = cvk.evaluate(LogisticRegression(), X, y, cv=plan, scoring=metric, train_score=True)
    for fold, (train, valid) in enumerate(plan):
        called = LogisticRegression().fit(X[train], y[train]).predict(X)
        for rows, scores in ((valid, result.scores), (train, result.train_scores)):
            assert scores["cost"][fold] == pytest.approx(cost(y[rows], called[rows], amount[rows]))
    assert pickle.loads(pickle.dumps(result)).interval("cost") == result.interval("cost")


def test_searches_blends_and_resamples_keep_each_row_with_its_value():
    X, y, _, _ = fraud()

    def error(y, proba, copy_of_y):
        np.testing.assert_array_equal(y, copy_of_y)
        return np.mean((y - proba) ** 2)

    metric = cvk.Metric(error, "proba", False, columns=pd.DataFrame({"copy_of_y": y}))
    found = cvk.search(LogisticRegression(), {"C": [1e-4, 1]}, X, y, scoring=metric)
    assert found.best_params == {"C": 1}
    runs = [cvk.evaluate(LogisticRegression(C=C), X, y, scoring=metric) for C in (0.1, 1)]
    blend = cvk.blend(dict(zip("ab", runs, strict=True)), metric=metric)
    for method in ("corrected_t", "bootstrap"):
        ours, expected = (blend.interval(m, method=method) for m in (metric, "brier"))
        assert ours.std_error == pytest.approx(expected.std_error)


def test_bad_columns():
    X, y, amount, scores = fraud()
    unfittable = LogisticRegression(C=-1)
    for columns, error, message in [
        (amount, TypeError, "columns must give values by name"),
        ({"price": amount}, TypeError, "columns has 'price', but cost has no such parameter"),
        ({"sample_weight": amount}, ValueError, "to the run itself"),
        ({"amount": 3}, ValueError, "an entry per row"),
        ({"amount": amount[1:]}, ValueError, "column 'amount' of 'cost' has 119"),
        ({"amount": pd.Series(amount)[::-1]}, ValueError, "X and amount .* different order"),
    ]:
        with pytest.raises(error, match=message):
            metric = cvk.Metric(cost, "label", False, columns=columns)
            cvk.evaluate(unfittable, pd.DataFrame(X), y, scoring=metric)
    result = cvk.from_predictions(pd.Series(y), scores, cvk.make_folds(120, 3))
    for entry, message in [
        (amount[1:], r"costs\[1\]\[0\] has 119"),
        (np.where(y, amount, np.nan), "missing values"),
        (pd.Series(amount)[::-1], "different order"),
        (-amount, "cheaper than the right answer"),
    ]:
        with pytest.raises(ValueError, match=message):
            result.tune_threshold(costs=[[0, 5], [entry, 0]])


def test_a_fixed_threshold():
    X, y, _, _ = fraud()
    plan = cvk.make_folds(120, 3)
    result = cvk.evaluate(LogisticRegression(), X, y, cv=plan, scoring=["recall", "roc_auc"])
    fixed = result.tune_threshold("recall").at_threshold(0.3)
    for fold, (train, valid) in enumerate(plan):
        called = LogisticRegression().fit(X[train], y[train]).predict_proba(X[valid])[:, 1] >= 0.3
        assert fixed.scores["recall"][fold] == pytest.approx(called[y[valid] == 1].mean())
    assert fixed.scores["roc_auc"].equals(result.scores["roc_auc"])
    np.testing.assert_array_equal(fixed.predict(X), result.predict_proba(X)[:, 1] >= 0.3)
    assert "as given" in fixed.summary() and "tuned" not in fixed.summary()
    for wrong in (30, np.nan, "0.3"):
        with pytest.raises(ValueError, match="between 0 and 1"):
            result.at_threshold(wrong)
    with pytest.raises(TypeError, match="use at_threshold"):
        result.tune_threshold(0.3)
