"""Ranking metrics, against scikit-learn query by query and against every order of the ties."""

import pickle
from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import ndcg_score

import cvkernel as cvk
from cvkernel.data.predictions import Predictions
from cvkernel.data.targets import Target
from cvkernel.kernels.metrics.resampling import resampled_rows
from cvkernel.metrics.scorer import Scored
from cvkernel.metrics.scoring import read_metric
from cvkernel.stats.bootstrap import resampled_scores

pytestmark = pytest.mark.kernels


def draw(seed, sizes):
    rng = np.random.default_rng(seed)
    queries = rng.permutation(np.arange(len(sizes)).repeat(sizes))
    relevance = rng.integers(0, 4, len(queries)) * (rng.random(len(queries)) < 0.5)
    scores = rng.normal(size=len(queries)).round(seed % 3)
    return relevance, scores, queries, rng.random(len(queries))


def by_query(score, relevance, scores, queries, weights):
    masks = [queries == query for query in np.unique(queries)]
    found = [score(relevance[mask], scores[mask]) for mask in masks]
    return np.average(found, weights=[weights[mask].mean() for mask in masks])


@given(
    st.integers(0, 999),
    st.lists(st.sampled_from([2, 3, 9, 128, 129, 300]), min_size=1, max_size=4),
    st.sampled_from([None, 1, 5, 1000]),
)
def test_ndcg_is_scikit_learns_for_each_query(seed, sizes, k):
    relevance, scores, queries, weights = data = draw(seed, sizes)
    expected = by_query(lambda y, s: ndcg_score([y], [s], k=k), *data)
    ours = cvk.metrics.ndcg(relevance, scores, queries, k=k, sample_weight=weights)
    assert ours == pytest.approx(expected, abs=1e-12)


@given(st.integers(0, 999), st.lists(st.integers(1, 5), min_size=1, max_size=3))
def test_ties_score_the_mean_of_their_orders(seed, sizes):
    def over_orders(of_places):
        def score(relevance, scores):
            orders = [list(order) for order in permutations(range(len(scores)))]
            hits = [relevance[o] > 0 for o in orders if (np.diff(scores[o]) <= 0).all()]
            return np.mean([of_places(np.flatnonzero(h) + 1) if h.any() else 0 for h in hits])

        return score

    relevance, scores, queries, weights = data = draw(3 * seed, sizes)
    for function, of_places in [
        (cvk.metrics.mean_reciprocal_rank, lambda places: 1 / places[0]),
        (cvk.metrics.mean_average_precision, lambda p: np.mean(np.arange(1, len(p) + 1) / p)),
    ]:
        ours = function(relevance, scores, queries, sample_weight=weights)
        assert ours == pytest.approx(by_query(over_orders(of_places), *data), abs=1e-12)


def test_many_queries_are_scored_in_chunks():
    relevance, scores, queries, _ = draw(1, [7] * 30)
    copies = (queries + 30 * np.arange(1000)[:, None]).ravel()
    whole = cvk.metrics.ndcg(np.tile(relevance, 1000), np.tile(scores, 1000), copies)
    assert whole == pytest.approx(cvk.metrics.ndcg(relevance, scores, queries))


@pytest.mark.parametrize(
    ("metric", "function"),
    [
        ("ndcg@3", lambda *args: cvk.metrics.ndcg(*args, k=3)),
        ("map", cvk.metrics.mean_average_precision),
        ("mrr", cvk.metrics.mean_reciprocal_rank),
        (cvk.Metric(cvk.metrics.ndcg), cvk.metrics.ndcg),
    ],
)
def test_a_query_that_is_drawn_twice_counts_twice(metric, function):
    relevance, scores, queries, _ = draw(2, [6, 3, 8, 5, 4])
    rows = np.arange(len(queries))
    target = Target("ranking", relevance, queries=queries)
    scored = Scored(target, None, Predictions(scores), np.array([0, len(rows)]), rows=rows)
    scorer = pickle.loads(pickle.dumps(read_metric(metric)))
    draws = resampled_scores(scorer, scored, queries, 5, 20, 0)
    own = [function(*(a[queries == q] for a in (relevance, scores, queries))) for q in range(5)]
    seeds = np.random.SeedSequence(0).generate_state(20, np.uint64)
    drawn = resampled_rows(np.arange(5), 5, seeds, False)[0].reshape(20, 5)
    np.testing.assert_allclose(draws, np.take(own, drawn).mean(axis=1))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1, -1], [1, 2], [0, 0]), "y_true has 1 negative value, at row 1"),
        (([1, 0], [1, np.nan], [0, 0]), "y_score has 1 missing value"),
        (([1, 0], [1, 2], [0]), "queries has 1"),
        (([1, 0], [1, 2], ["a", None]), "queries has 1 missing"),
        (([[1, 0]], [[1, 2]], [0]), "y_true must be one column"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(ValueError, match=message):
        cvk.metrics.ndcg(*arguments)


@pytest.mark.parametrize("name", ["ndcg@0", "ndcg@2.5", "ndcg@k", "ndcg@", "pinball@90"])
def test_a_wrong_number_in_a_name(name):
    with pytest.raises(ValueError, match="wrong number after @"):
        read_metric(name)


def test_a_result_scores_each_folds_queries_and_saves_its_metrics(tmp_path):
    relevance, scores, queries, _ = draw(2, [6, 3, 8, 5, 4, 9, 2, 7, 30])
    weights, plan = 1.0 + queries, cvk.make_folds(len(queries), 3, groups=queries)
    options = {"groups": queries, "sample_weight": weights, "task": "ranking"}
    cvk.from_predictions(relevance, scores, plan, **options).save(tmp_path / "run")
    result = cvk.load(tmp_path / "run")
    assert list(result.scores) == ["ndcg", "ndcg@10", "map", "mrr"]

    def expected(rows):
        columns = (column[rows] for column in (relevance, scores, queries, weights))
        return by_query(lambda y, s: ndcg_score([y], [s], k=10), *columns)

    np.testing.assert_allclose(result.scores["ndcg@10"], [expected(rows) for _, rows in plan])
    interval = result.interval("ndcg@10", method="bootstrap")
    assert interval.low < interval.estimate == pytest.approx(expected(slice(None)))
