"""Metrics of the ranking within queries: a score for each query, and then their mean.

A query with no relevant row scores 0, and a query's weight is the mean of its rows' weights. Tied
scores get the mean over all their orders.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

from cvkernel.data.columns import (
    as_numbers,
    as_weights,
    refuse_rows,
    require_finite,
    require_length,
    require_rows,
)
from cvkernel.data.labels import encode_labels
from cvkernel.data.options import require_count
from cvkernel.kernels.jit import Array
from cvkernel.kernels.metrics import queries as kernels
from cvkernel.kernels.metrics.losses import sum_rows
from cvkernel.kernels.threads import single_segment
from cvkernel.metrics.regression.deviations import mean_of
from cvkernel.metrics.scorer import WEIGHTLESS, Floor, Scored, Scorer

_RELEVANCE = Floor(0, closed=True)


def numbered_queries(scored: Scored) -> tuple[Array, Array]:
    """Number each segment's queries, counting one that was drawn twice as two.

    Also returns the bounds of the segments among those numbers.
    """
    assert scored.target.queries is not None and scored.rows is not None
    return kernels.number_queries(scored.target.queries, scored.rows, scored.bounds)


def _means(by_query: Array, bounds: Array) -> Array:
    return mean_of(sum_rows(by_query[:, 0].__getitem__, by_query[:, 1], bounds))


def _by_segment(kind: int, k: int | None, scored: Scored) -> Array:
    numbers, bounds = numbered_queries(scored)
    scores = scored.first_of("values")
    return _means(
        kernels.score_queries(kind, scored.truth, scores, scored.weights, numbers, k), bounds
    )


def _scorer(name: str, kind: int, k: int | None = None) -> Scorer:
    return Scorer(
        name,
        partial(_by_segment, kind, k),
        tasks=("ranking",),
        limits=(0.0, 1.0),
        undefined=WEIGHTLESS,
        floor=_RELEVANCE,
        scope="row",
    )


def plain() -> Iterator[Scorer]:
    """Yield the scorers whose names hold no number."""
    yield _scorer("ndcg", kernels.NDCG)
    yield _scorer("map", kernels.AVERAGE_PRECISION)
    yield _scorer("mrr", kernels.RECIPROCAL_RANK)


def ndcg_at(k: float) -> Scorer:
    """Return the NDCG of the first `k` places."""
    return _scorer("ndcg", kernels.NDCG, require_count(k, "k", 1))


def _score(
    kind: int, y_true: Any, y_score: Any, queries: Any, sample_weight: Any, k: int | None = None
) -> float:
    truth, scores = as_numbers(y_true, "y_true"), as_numbers(y_score, "y_score")
    require_rows(len(truth), "y_true")
    codes = encode_labels(queries, "queries", ordered=False).codes
    require_length(len(codes), "queries", len(truth), "y_true")
    for name, given, values in (("y_true", y_true, truth), ("y_score", y_score, scores)):
        if values.ndim != 1:
            raise ValueError(f"{name} must be one column, but has the shape {values.shape}.")
        require_length(len(values), name, len(truth), "y_true")
        require_finite(given, name)
    if (low := _RELEVANCE.bars(truth)).any():
        refuse_rows(y_true, low, "y_true", "negative", "A relevance is 0 or more.")
    weights = as_weights(sample_weight, len(truth), "y_true")
    by_query = kernels.score_queries(kind, truth, scores, weights, codes, k)
    return float(_means(by_query, single_segment(len(by_query)))[0])


def ndcg(
    y_true: Any, y_score: Any, queries: Any, *, k: int | None = None, sample_weight: Any = None
) -> float:
    """Return the mean normalised discounted cumulative gain of the queries.

    Parameters
    ----------
    y_true
        Each row's relevance, 0 or more, which is also its gain.
    y_score
        Each row's score. The greatest ranks first.
    queries
        Each row's query. The rows may be in any order.
    k
        Count only the first `k` places.

    Examples
    --------
    >>> cvk.metrics.ndcg([1, 0, 2, 0], [0.9, 0.8, 0.1, 0.2], ["a", "b", "b", "a"], k=1)
    0.5
    """
    k = None if k is None else require_count(k, "k", 1)
    return _score(kernels.NDCG, y_true, y_score, queries, sample_weight, k)


def mean_average_precision(
    y_true: Any, y_score: Any, queries: Any, *, sample_weight: Any = None
) -> float:
    """Return the queries' mean precision at their rows above relevance 0. Arguments as for `ndcg`.

    Examples
    --------
    >>> cvk.metrics.mean_average_precision([1, 0, 0, 1], [4, 3, 2, 1], [7, 7, 7, 7])
    0.75
    """
    return _score(kernels.AVERAGE_PRECISION, y_true, y_score, queries, sample_weight)


def mean_reciprocal_rank(
    y_true: Any, y_score: Any, queries: Any, *, sample_weight: Any = None
) -> float:
    """Return the mean of 1 / the place of a query's first relevant row. Arguments as for `ndcg`.

    Examples
    --------
    >>> cvk.metrics.mean_reciprocal_rank([0, 1, 1], [3, 2, 1], [7, 7, 7])
    0.5
    """
    return _score(kernels.RECIPROCAL_RANK, y_true, y_score, queries, sample_weight)
