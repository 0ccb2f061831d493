import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats
from sklearn import datasets, metrics
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeRegressor

import cvkernel as cvk
from cvkernel.analysis.blend.weights import fit_weights
from cvkernel.data.predictions import Predictions
from tests.analysis.made import labels, probabilities


def results_of(y, members, plan, **options):
    return {i: cvk.from_predictions(y, member, plan, **options) for i, member in enumerate(members)}


def plain_weights(loss, count):
    total = {"type": "eq", "fun": lambda w: w.sum() - 1}
    start, bounds = np.full(count, 1 / count), [(0, 1)] * count
    return optimize.minimize(loss, start, bounds=bounds, constraints=total, tol=1e-13).x


@given(st.integers(0, 10**6), st.integers(2, 5), st.booleans())
def test_each_fold_gets_the_least_squares_weights_of_the_others(seed, count, weighted):
    rng = np.random.default_rng(seed)
    y, mass = rng.normal(size=50), rng.random(50) if weighted else np.ones(50)
    members = (
        y + rng.normal(size=(count, 50)) * rng.uniform(0.2, 3, (count, 1)) + rng.normal(size=50)
    )
    plan = cvk.make_folds(50, 3)
    blended = cvk.blend(
        results_of(y, members, plan, sample_weight=mass if weighted else None), "rmse"
    )

    def best(rows):
        return plain_weights(lambda w: np.mean((mass * (w @ members - y) ** 2)[rows]), count)

    assert blended.weights.tolist() == pytest.approx(best(slice(None)), abs=1e-4)
    for train, valid in plan:
        assert blended.oof[valid] == pytest.approx(best(train) @ members[:, valid], abs=1e-3)


@pytest.mark.parametrize("metric", ["log_loss", "neg_log_loss"])
def test_the_weights_are_fitted_for_the_metric(metric):
    y = labels(400)
    members = np.array(
        [probabilities(y, 2, 1) ** 4, probabilities(y, 1.5, 2), probabilities(y, 3, 3) ** 0.2]
    )
    found = cvk.blend(results_of(y, members, cvk.make_folds(400)), metric).weights
    expected = plain_weights(lambda w: -np.log(np.abs(1 - y - w @ members)).mean(), 3)
    assert found.tolist() == pytest.approx(expected, abs=0.01)
    squared = plain_weights(lambda w: np.mean((y - w @ members) ** 2), 3)
    assert found.tolist() != pytest.approx(squared, abs=0.01)


@pytest.mark.parametrize("metric", ["mse", "mae"])
@pytest.mark.parametrize(
    "plan",
    [
        cvk.make_folds(60, 3, repeats=3),
        cvk.make_time_folds(np.arange(60), 3, gap=2),
        cvk.FoldPlan.from_pairs(
            cvk.ShuffleSplit(4, test_size=0.3, random_state=0).split(range(60)), 60
        ),
    ],
    ids=["repeats", "time", "random"],
)
def test_only_a_folds_training_targets_move_its_blend(plan, metric):
    rng = np.random.default_rng(0)
    y = rng.normal(size=60)
    members = [
        list(m) if len(m) > 1 else m[0] for m in y + rng.normal(size=(2, plan.n_repeats, 60))
    ]

    def second_fold(changed):
        moved = y + 5 * np.isin(np.arange(60), changed)
        blended = cvk.blend(results_of(moved, members, plan), metric)
        return list(blended.record.scored.segments())[1].predictions.values.tolist()

    train = plan[1][0]
    assert second_fold(np.setdiff1d(np.arange(60), train)) == second_fold([]) != second_fold(train)


def test_on_noise_a_fitted_blend_is_no_better_than_chance():
    honest, flattered = [], []
    for seed in range(60):
        y = labels(90, 0.5, seed)
        members = np.random.default_rng(seed + 99).random((4, 90))
        plan = cvk.make_folds(90, 3, stratify=y)
        blended = cvk.blend(results_of(y, members, plan, scoring="roc_auc"))
        honest.append(blended.scores["roc_auc"].mean())
        flattered.append(cvk.metrics.roc_auc_score(y, blended.weights.to_numpy() @ members))
    assert np.mean(honest) < 0.52 < 0.55 < np.mean(flattered)


def test_odd_members_get_sensible_weights():
    rng, plan = np.random.default_rng(0), cvk.make_folds(200)
    y, noise = rng.normal(size=200), rng.normal(size=(3, 200))
    for members, expected, slack in [
        ([y + noise[0], y + noise[0]], [0.5, 0.5], 1e-6),
        ([y, y + noise[0]], [1, 0], 1e-6),
        ([y + noise[0], y + noise[1], 1e12 * noise[2]], [0.5, 0.5, 0], 0.1),
    ]:
        weights = cvk.blend(results_of(y, members, plan), "mse").weights
        assert weights.tolist() == pytest.approx(expected, abs=slack)


def test_the_rank_mean_is_that_of_scipy():
    y = labels(300)
    members = [probabilities(y).round(1), 40 * probabilities(y, seed=5) - 3]
    blended = cvk.blend(results_of(y, members, cvk.make_folds(300)), "roc_auc", method="rank")
    expected = (stats.rankdata(members, axis=1).mean(axis=0) - 0.5) / 300
    assert blended.oof_decision == pytest.approx(expected)
    assert blended.oof_proba is None and list(blended.scores) == ["roc_auc", "accuracy"]


@pytest.mark.parametrize("method", ["fitted", "mean"])
@pytest.mark.parametrize("task", ["multiclass", "multilabel", "regression"])
def test_a_blend_predicts_new_rows_with_its_weights(task, method, tmp_path):
    X, y, models, metric = {
        "multiclass": (
            *datasets.load_iris(return_X_y=True),
            [GaussianNB(), KNeighborsClassifier()],
            "log_loss",
        ),
        "multilabel": (
            *datasets.make_multilabel_classification(random_state=0),
            [KNeighborsClassifier(k) for k in (3, 9)],
            "f1_micro",
        ),
        "regression": (
            *datasets.make_regression(n_targets=2, random_state=0),
            [Ridge(), KNeighborsRegressor()],
            "r2",
        ),
    }[task]
    results = {i: cvk.evaluate(model, X, y, X_test=X[::9]) for i, model in enumerate(models)}
    blended = cvk.blend(results, metric, method=method)
    test, predict = (
        ("test_pred", "predict") if task == "regression" else ("test_proba", "predict_proba")
    )
    expected = sum(blended.weights[i] * getattr(result, test) for i, result in results.items())
    blended.save(tmp_path / "blend")
    for result in blended, cvk.load(tmp_path / "blend", trust=True):
        assert getattr(result, test) == pytest.approx(expected)
        assert getattr(result, predict)(X[::9]) == pytest.approx(expected)
    assert blended.weights.sum() == pytest.approx(1) and blended.scores.columns[0] == metric


def test_members_may_use_different_columns_and_scales():
    X, y = datasets.load_breast_cancer(return_X_y=True, as_frame=True)
    X = (X - X.mean()) / X.std()
    left, right = X.iloc[:, :4], X.iloc[:, 4:9]
    results = {
        "svc": cvk.evaluate(SVC(), left, y, X_test=left[:50]),
        "logistic": cvk.evaluate(LogisticRegression(), right, y, X_test=right[:50]),
    }
    with pytest.raises(ValueError, match=r"'svc' has no probabilities.*rank"):
        cvk.blend(results)
    tuned = cvk.blend(results, "roc_auc", method="rank").tune_threshold("accuracy")
    pd.testing.assert_series_equal(tuned.predict(X[:50]), tuned.test_pred)
    assert tuned.predict(X[3:4]).item() == tuned.test_pred[3]
    assert metrics.accuracy_score(y[:50], tuned.test_pred) > 0.85
    with pytest.raises(ValueError, match="lacks 'mean radius'"):
        tuned.predict(right)


def test_a_member_may_clean_a_test_column_in_its_own_way():
    X, y = datasets.load_iris(return_X_y=True)
    cleaned = X[::7].copy()
    cleaned[:, 0] = cleaned[:, 0].clip(max=5)
    runs = [cvk.evaluate(GaussianNB(), X, y, X_test=rows) for rows in (X[::7], cleaned)]
    blend = cvk.blend(dict(enumerate(runs)), method="mean")
    np.testing.assert_allclose(blend.test_proba, (runs[0].test_proba + runs[1].test_proba) / 2)


def test_what_cannot_be_blended_says_why():
    X, y = datasets.load_iris(return_X_y=True)
    kept = cvk.evaluate(GaussianNB(), X, y, X_test=X[:3])
    dropped = cvk.evaluate(GaussianNB(), X, y, keep_models=False)
    partial = cvk.blend({"kept": kept, "dropped": dropped}, method="mean")
    assert partial.test_pred is None and "dropped had no X_test" in partial.summary()
    other_test = cvk.evaluate(GaussianNB(), X, y, X_test=X[:4])
    for call, reason in [
        (lambda: partial.predict(X), "'dropped' has none.*keep_models=False"),
        (lambda: cvk.blend({"a": kept, "b": other_test}, method="mean"), "different test rows"),
        (lambda: cvk.blend({"a": kept, "b": kept}, method="rank"), "two classes"),
        (lambda: cvk.blend({"a": kept, "b": kept}, method="stack"), "method must be one of"),
        (lambda: cvk.blend({"a": kept, "b": kept}, "mae"), "regression"),
    ]:
        with pytest.raises(ValueError, match=reason):
            call()


def test_fitting_weights_never_copies_a_column_major_member_whole():
    """A copy for each block of rows would make the time grow with their square."""
    rng = np.random.default_rng(0)
    y, proba = rng.integers(0, 8, 200_000), rng.dirichlet(np.ones(8), 200_000)
    record = cvk.from_predictions(y, proba, cvk.make_folds(len(y))).record
    parts = [Predictions(proba=np.asfortranarray(record.stored.proba))] * 2
    inputs = record.scored_rows, parts, record.by_fold("brier")[0], slice(0)
    tracemalloc.start()
    fit_weights(*inputs)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < proba.nbytes / 2


@pytest.mark.parametrize("weighted", [False, True])
def test_repeated_folds_get_the_least_squares_weights_of_their_training_rows(weighted):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(90, 2))
    y = X[:, 0] + rng.normal(size=90)
    w = rng.integers(0, 3, 90).astype(float) if weighted else np.ones(90)
    plan = cvk.make_folds(90, 3, repeats=4)
    members = {
        k: cvk.evaluate(
            DecisionTreeRegressor(max_depth=k, random_state=0),
            X,
            y,
            cv=plan,
            sample_weight=w if weighted else None,
        )
        for k in (1, 3)
    }
    rows = np.concatenate([held for _, held in plan])
    a, b = (
        np.concatenate([m.predict(X[held]) for m, (_, held) in zip(r.models, plan, strict=True)])
        for r in members.values()
    )
    expected = []
    for fold, (train, held) in enumerate(plan):
        use = np.isin(rows, train) * w[rows]
        share = np.clip(use @ ((y[rows] - b) * (a - b)) / (use @ (a - b) ** 2), 0, 1)
        mixed = (share * a + (1 - share) * b)[30 * fold : 30 * (fold + 1)]
        expected.append(np.average((mixed - y[held]) ** 2, weights=w[held]))
    np.testing.assert_allclose(cvk.blend(members, "mse").scores["mse"], expected, rtol=1e-9)
