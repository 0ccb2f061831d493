"""`predict_oof` equals a plain loop that predicts changed rows."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.svm import SVR, LinearSVC
from sklearn.tree import ExtraTreeRegressor

import cvkernel as cvk

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(120, 3)), np.arange(120) * 3, ["a", "b", "c"])
X["treated"] = RNG.integers(0, 2, 120)
Y = X["a"] + 2 * X["treated"] + RNG.normal(size=120)
LABELS = pd.Series(np.where(Y > 1.5, "yes", "no"), X.index)
TREATED = X.assign(treated=1)


def loop(model, y, plan, changed):
    found = np.full((len(plan), len(y)), np.nan)
    for line, (train, valid) in zip(found, plan, strict=True):
        line[valid] = clone(model).fit(X.iloc[train], y.iloc[train]).predict(changed.iloc[valid])
    return pd.DataFrame(found, columns=X.index).mean()


@settings(max_examples=12)
@given(st.integers(2, 5), st.sampled_from(["plain", "repeats", "groups", "time", "draws"]))
def test_changed_rows_on_any_plan(n_folds, kind):
    cv = {
        "plain": n_folds,
        "repeats": cvk.make_folds(120, n_folds, repeats=2),
        "groups": cvk.make_folds(120, n_folds, groups=np.arange(120) % 11),
        "time": cvk.TimeSeriesSplit(n_folds),
        "draws": cvk.ShuffleSplit(n_folds, random_state=0),
    }[kind]
    result = cvk.evaluate(Ridge(), X, Y, cv=cv, final="refit")
    pd.testing.assert_series_equal(
        result.predict_oof(TREATED), loop(Ridge(), Y, result.plan, TREATED)
    )


def test_unchanged_rows_give_the_stored_predictions_after_each_step(tmp_path):
    runs = {c: cvk.evaluate(LogisticRegression(C=c), X, LABELS) for c in (0.05, 5)}
    tuned = runs[0.05].calibrate().tune_threshold("f1")
    tuned.save(tmp_path / "run")
    assert not tuned.oof.equals(runs[0.05].calibrate().at_threshold(tuned.threshold).oof)
    for result in (
        runs[5].refit(),
        runs[5].at_threshold(0.2),
        tuned,
        cvk.load(tmp_path / "run", trust=True),
        cvk.blend(runs).tune_threshold("f1"),
        cvk.stack(runs, LogisticRegression()),
        cvk.search(LogisticRegression(), {"C": [0.01, 0.1, 1, 10]}, X, LABELS).blend(),
        cvk.evaluate(LogisticRegression(), X, LABELS, cv=cvk.TimeSeriesSplit(3)).tune_threshold(),
    ):
        pd.testing.assert_series_equal(result.predict_oof(X), result.oof)
        pd.testing.assert_frame_equal(result.predict_oof(X, "predict_proba"), result.oof_proba)


def test_decision_values_a_kernel_and_extra_rows():
    result = cvk.evaluate(LinearSVC(), X, LABELS, pos_label="no")
    pd.testing.assert_series_equal(result.predict_oof(X, "decision_function"), result.oof_decision)
    with pytest.raises(ValueError, match="no probabilities"):
        result.predict_oof(X, "predict_proba")
    kernel = X.to_numpy() @ X.to_numpy().T
    result = cvk.evaluate(SVR(kernel="precomputed"), kernel, Y.to_numpy())
    np.testing.assert_allclose(result.predict_oof(kernel), result.oof)
    result = cvk.evaluate(Ridge(), X[:90], Y[:90], extra_rows=(X[90:], Y[90:]))
    np.testing.assert_allclose(result.predict_oof(X[:90]), result.oof)


def test_rows_in_another_order_are_refused_even_when_changed():
    result = cvk.evaluate(KNeighborsRegressor(1), X.reset_index(drop=True), Y.to_numpy())
    blend = cvk.blend({"a": result, "b": result}, method="mean")
    shuffled = TREATED.reset_index(drop=True).sample(frac=1, random_state=0)
    with pytest.raises(ValueError, match="different order"):
        result.predict_oof(shuffled)
    for each in (result, blend):
        with pytest.raises(ValueError, match="another order"):
            each.predict_oof(shuffled.reset_index(drop=True))
    placebo = X.assign(treated=RNG.permutation(X["treated"]))
    expected = loop(KNeighborsRegressor(1), Y, result.plan, placebo)
    pd.testing.assert_series_equal(result.predict_oof(placebo), expected)


def test_refusals():
    result = cvk.evaluate(LinearRegression(), X, Y)
    ranks = {c: cvk.evaluate(LinearSVC(C=c), X, LABELS) for c in (0.1, 1)}
    for each, rows, cause in (
        (result, X[:50], "120 rows"),
        (result, X.drop(columns="b"), r"lacks 'b'"),
        (cvk.evaluate(Ridge(), X, Y, keep_models=False), X, "keep_models=False"),
        (cvk.evaluate(Ridge(), X, Y, keep_models=False, final="refit"), X, "not all were kept"),
        (cvk.blend(ranks, method="rank"), X, "by rank"),
    ):
        with pytest.raises(ValueError, match=cause):
            each.predict_oof(rows)
    with pytest.raises(ValueError, match="method must be"):
        result.predict_oof(X, "proba")


def test_seeds_are_averaged():
    trees = [ExtraTreeRegressor(random_state=seed) for seed in (0, 1)]
    result = cvk.evaluate(trees[0], X, Y, n_seeds=2)
    expected = sum(loop(tree, Y, result.plan, TREATED) for tree in trees) / 2
    pd.testing.assert_series_equal(result.predict_oof(TREATED), expected)
