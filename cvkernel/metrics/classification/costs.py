"""The mean cost of a binary result's labels."""

from functools import partial

import numpy as np

from cvkernel.kernels.jit import Array
from cvkernel.kernels.metrics.counts import ACTUAL, HITS
from cvkernel.kernels.metrics.losses import sum_rows
from cvkernel.metrics.regression.deviations import mean_of
from cvkernel.metrics.scorer import WEIGHTLESS, Scored, Scorer


def cost_scorer(matrix: Array) -> Scorer:
    """Return the metric for a 2 × 2 matrix of costs, by true and then predicted class."""
    return Scorer(
        "cost",
        partial(_fold_costs, matrix),
        greater_is_better=False,
        limits=(float(matrix.min()), float(matrix.max())),
        undefined=WEIGHTLESS,
        of_margins=partial(_mean_cost, matrix),
        scope="row",
    )


def row_cost_scorer(costs: Array) -> Scorer:
    """Return the metric for a 2 × 2 matrix of costs for each row of the input."""
    return Scorer(
        "cost",
        partial(_row_costs, costs),
        tasks=("binary",),
        greater_is_better=False,
        limits=(float(costs.min()), float(costs.max())),
        undefined=WEIGHTLESS,
        columns={"costs": costs},
        scope="row",
    )


def _row_costs(costs: Array, scored: Scored) -> Array:
    paid = costs[scored.rows, scored.truth, scored.first_of("values")]
    return mean_of(sum_rows(paid.__getitem__, scored.weights, scored.bounds))


def cost_matrix(scorer: Scorer) -> Array | None:
    """Undo `cost_scorer`. Any other metric has no matrix."""
    score = scorer.by_segment
    return score.args[0] if isinstance(score, partial) and score.func is _fold_costs else None


def _fold_costs(matrix: Array, scored: Scored) -> Array:
    return _mean_cost(matrix, scored.margins, 1, np.nan)


def _mean_cost(matrix: Array, margins: Array, positive: int, fill: float) -> Array:
    hits, actual = margins[:, HITS], margins[:, ACTUAL]
    total = hits * matrix.diagonal() + (actual - hits) * np.fliplr(matrix).diagonal()
    with np.errstate(invalid="ignore"):
        return np.asarray(total.sum(axis=1) / actual.sum(axis=1))
