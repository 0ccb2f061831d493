"""Rankers take `groups` as their queries, with the rows in any order."""

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostRanker, Pool
from lightgbm import LGBMRanker
from sklearn.linear_model import Ridge
from sklearn.metrics import ndcg_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBRanker

import cvkernel as cvk
from cvkernel.stats.bootstrap import resampled_scores

RNG = np.random.default_rng(0)
QUERIES = RNG.permutation(np.repeat([f"q{i}" for i in range(40)], RNG.integers(8, 14, 40)))
N = len(QUERIES)
X = pd.DataFrame(RNG.normal(size=(N, 3))).add_prefix("x")
Y = np.digitize(X.x0 + X.x1 / 2 + RNG.normal(size=N), [-1, 0, 1])
CODES = np.unique(QUERIES, return_inverse=True)[1]
WEIGHTS = RNG.uniform(0.2, 3, 40)[CODES]
PLAN = cvk.make_folds(N, 4, groups=QUERIES)
each_ranker = pytest.mark.parametrize("name", ["lightgbm", "xgboost", "catboost"])


def make(name, rounds=6, **params):
    params |= {"n_estimators": rounds, "max_depth": 2, "learning_rate": 0.3, "random_state": 0}
    if name == "catboost":
        return CatBoostRanker(thread_count=1, silent=True, allow_writing_files=False, **params)
    if name == "xgboost":
        return XGBRanker(n_jobs=1, **params)
    return LGBMRanker(n_jobs=1, verbose=-1, **params)


def fit(name, model, train, stop=None, weights=None):
    def side(rows):
        rows = rows[np.argsort(CODES[rows], kind="stable")]
        _, starts, sizes = np.unique(CODES[rows], return_index=True, return_counts=True)
        own = None if weights is None else weights[rows[starts] if name == "xgboost" else rows]
        return X.iloc[rows], Y[rows], sizes if name == "lightgbm" else CODES[rows], own

    if name == "catboost":
        pools = [
            Pool(x, y, group_id=ids, group_weight=own)
            for x, y, ids, own in map(side, [train] if stop is None else [train, stop])
        ]
        return model.fit(pools[0], eval_set=pools[1:] or None)
    (x, y, queries, own), key = side(train), "group" if name == "lightgbm" else "qid"
    params = {key: queries, "sample_weight": own}
    if stop is not None:
        held = side(stop)
        params |= {"eval_set": [held[:2]], f"eval_{key}": [held[2]]}
        params["eval_sample_weight" if name == "lightgbm" else "sample_weight_eval_set"] = [held[3]]
    return model.fit(x, y, **params)


def mean_ndcg(rows, scores):
    parts = (CODES[rows] == code for code in np.unique(CODES[rows]))
    return np.mean([ndcg_score([Y[rows][part]], [scores[part]]) for part in parts])


def run(model, data=X, y=Y, **options):
    options = {"cv": PLAN, "groups": QUERIES, "scoring": "ndcg", "n_jobs": 1} | options
    return cvk.evaluate(model, data, y, **options)


@each_ranker
def test_shuffled_rows_equal_a_plain_loop(name, tmp_path):
    result, everywhere = run(make(name)), 0
    for fold, (train, valid) in enumerate(PLAN):
        scores = fit(name, make(name), train).predict(X)
        np.testing.assert_allclose(result.oof.iloc[valid], scores[valid], atol=1e-6)
        np.testing.assert_allclose(result.models[fold].predict(X), scores, atol=1e-6)
        assert result.scores["ndcg"][fold] == pytest.approx(mean_ndcg(valid, scores[valid]))
        everywhere += scores / 4
    assert "ranking, 40 queries" in result.summary()
    result.save(tmp_path / "run")
    loaded = cvk.load(tmp_path / "run")
    np.testing.assert_allclose(loaded.predict(X), everywhere, atol=1e-6)
    np.testing.assert_allclose(loaded.score("ndcg@3"), result.score("ndcg@3"))
    assert (
        loaded.feature_importances("model").index[0]
        == result.feature_importances("model").index[0]
        == "x0"
    )


@each_ranker
@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.filterwarnings("ignore:.*eval_set")
def test_the_partner_rule_stops_on_whole_queries(name, weights):
    def stopping():
        return make(name, 25, early_stopping_rounds=4)

    result, folds = run(stopping(), sample_weight=weights), [valid for _, valid in PLAN]
    for fold, rounds in enumerate(result.best_iterations):
        train = np.setdiff1d(np.arange(N), [*folds[fold], *folds[fold ^ 1]])
        model = fit(name, stopping(), train, folds[fold ^ 1], weights)
        best = model.best_iteration if name == "xgboost" else model.best_iteration_
        assert rounds == best + (name != "lightgbm")
    train, valid = list(PLAN)[-1]
    scores = fit(name, make(name, rounds), train, weights=weights).predict(X.iloc[valid])
    np.testing.assert_allclose(result.oof.iloc[valid], scores, atol=1e-6)


def test_a_holdout_takes_whole_queries():
    class Spy:
        task, stops_early = "ranking", True

        def fit(self, fold):
            return fold.groups, fold.stop.groups

        def predict(self, fitted, X):
            return X.x0

    for train, stop in run(Spy()).models:
        assert len(set(stop)) == 3
        assert len(stop) == np.isin(QUERIES, stop).sum()
        assert not set(train) & set(stop)


@each_ranker
def test_a_holdout_through_a_pipeline(name):
    pipeline = make_pipeline(StandardScaler(), make(name, 25, early_stopping_rounds=4))
    result = run(pipeline, early_stopping=cvk.EarlyStopping(0.3), final="last")
    assert result.task == "ranking"
    assert result.pooled["ndcg"] > mean_ndcg(np.arange(N), np.zeros(N)) + 0.05
    np.testing.assert_allclose(result.final_model.predict(X), result.predict(X))


def test_the_queries_may_come_with_the_plan_or_be_a_column_too():
    expected = run(make("xgboost")).oof
    np.testing.assert_array_equal(run(make("xgboost"), groups=None).oof, expected)
    np.testing.assert_array_equal(run(make("xgboost"), X.assign(qid=CODES)).oof, expected)


def test_a_regressor_can_rank():
    result = run(Ridge())
    assert result.task == "ranking"
    np.testing.assert_allclose(result.oof, cvk.evaluate(Ridge(), X, Y, cv=PLAN).oof)


def test_search_comparison_and_blending():
    grid, options = {"n_estimators": [1, 15]}, {"groups": QUERIES, "scoring": "ndcg"}
    found = cvk.search(make("lightgbm"), grid, X, Y, cv=PLAN, n_jobs=1, **options)
    np.testing.assert_allclose(found.best.oof, run(make("lightgbm", 15)).oof)
    assert "ndcg" in found.summary()

    results = {
        name: cvk.from_predictions(Y, scores, PLAN, test_predictions=scores[:5], **options)
        for name, scores in {"good": X.x0, "noise": 100 * X.x2}.items()
    }
    assert cvk.compare(results)["low"].item() > 0
    blend = cvk.blend(results)
    assert blend.weights["good"] > 0.9
    np.testing.assert_allclose(blend.test_pred, (blend.weights @ [X.x0, 100 * X.x2])[:5])
    by_rank = cvk.blend(results, method="rank").oof
    np.testing.assert_allclose(by_rank, (X.x0.rank() + X.x2.rank() - 1) / (2 * N))


def test_the_bootstrap_counts_each_copy_of_a_query():
    record = cvk.from_predictions(Y, X.x0, PLAN, scoring="ndcg@3").record
    own = np.array([ndcg_score([Y[i == CODES]], [X.x0[i == CODES]], k=3) for i in range(40)])
    per_row = cvk.from_predictions(np.zeros(40), own, cvk.KFold(2), scoring="mae").record

    def draws(record, units):
        scored = record.scored_rows.pooled(record.stored)
        return resampled_scores(record.scorers[0], scored, units[scored.rows], 40, 20, 0)

    np.testing.assert_allclose(draws(record, CODES), draws(per_row, np.arange(40)))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"cv": 3, "groups": None}, "needs its queries"),
        ({"cv": cvk.make_folds(N, 3)}, "splits the query 'q"),
        ({"cv": [(np.flatnonzero(CODES > 0), np.flatnonzero(CODES == 0)[:3])]}, "query 'q0'"),
        ({"sample_weight": np.arange(N) + 1.0}, "differ within the query"),
        ({"fit_weight": np.arange(N) + 1.0}, "differ within the query"),
        ({"fit_params": {"group": [10] * 40}}, "has group, but"),
        ({"y": Y - 1}, "Relevance must be zero or more"),
        ({"scoring": "mae"}, "this task is ranking"),
        ({"task": "regression"}, "model for ranking"),
        ({"extra_rows": (X, Y)}, "no queries"),
    ],
)
def test_bad_input(options, cause):
    with pytest.raises(ValueError, match=cause):
        run(make("lightgbm"), **options)


def test_a_blend_keeps_a_metric_of_scores():
    own = cvk.Metric(lambda y, scores: np.corrcoef(y, scores)[0, 1], "score", True, name="own")
    results = {
        name: cvk.from_predictions(Y, X[name], PLAN, task="ranking", scoring=own) for name in X
    }
    assert list(cvk.blend(results, method="mean").scores) == ["own"]
