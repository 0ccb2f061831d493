"""Fit a blend's weights: exactly for squared errors, and by a search for any other metric."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from cvkernel.analysis.second_stage import fit_each_fold, positions_by_repeat
from cvkernel.data.predictions import Predictions
from cvkernel.data.rows import Rows
from cvkernel.folds.layouts import ById
from cvkernel.kernels.gather import gather
from cvkernel.kernels.jit import Array
from cvkernel.kernels.threads import chunks
from cvkernel.metrics.names import built_in_name, is_thread_safe
from cvkernel.metrics.scorer import Scorer, tolerant
from cvkernel.record.mixing import blended_output, from_mean
from cvkernel.record.scored_rows import ScoredRows
from cvkernel.stats import simplex

_SEARCH_ROWS = 1 << 17
_SEARCH_CELLS = 1 << 20
_BLOCK_CELLS = 1 << 20
_SQUARED = ("mse", "neg_mean_squared_error", "brier", "neg_brier_score")
_SQUARED_PER_OUTPUT = ("rmse", "neg_root_mean_squared_error", "r2")


def fit_fold_weights(
    scored_rows: ScoredRows, parts: Sequence[Predictions], scorer: Scorer
) -> list[Array | None]:
    """Fit each fold's weights on the predictions for its training rows."""
    scorer.require_direction("A blend's weights")
    plan = scored_rows.plan
    if plan.n_repeats > 1 and isinstance(plan.layout, ById) and _is_squared(scored_rows, scorer):
        arrays = [part.arrays[blended_output(scored_rows.target)] for part in parts]
        return _solve_repeated_folds(scored_rows, arrays)
    fit = partial(fit_weights, scored_rows, parts, scorer)
    return fit_each_fold(scored_rows, fit, threads=is_thread_safe(scorer))


def fit_weights(
    scored_rows: ScoredRows, parts: Sequence[Predictions], scorer: Scorer, barred: Rows
) -> Array | None:
    """Fit the weights on all positions but `barred`. Returns None if that leaves nothing."""
    blank, target = scored_rows.blank, scored_rows.target
    allowed = np.ones(len(blank.truth), bool) if blank.weights is None else blank.weights > 0
    allowed[barred] = False
    rows = np.flatnonzero(allowed)
    if not len(rows):
        return None
    arrays = [part.arrays[blended_output(target)] for part in parts]
    if _is_squared(scored_rows, scorer):
        return simplex.least_squares(_error_products(scored_rows, arrays, rows))
    most = min(_SEARCH_ROWS, max(_SEARCH_CELLS // arrays[0][0].size, 4096))
    if len(rows) > most:
        rows = sample_rows(rows, most, blank.target.queries)
    sample, stack = blank.take(rows), np.array([gather(array, rows) for array in arrays], float)
    sign, scorer = 1 if scorer.greater_is_better else -1, tolerant(scorer)

    def gain(weights: Array) -> float:
        mean = np.einsum("m,m...", weights, stack)  # BLAS would start threads of its own
        return sign * float(scorer(replace(sample, predictions=from_mean(mean, target)))[0])

    if target.task in ("ranking", "custom"):  # whose predictions are not on the scale of y
        return simplex.climb(gain, np.full(len(parts), 1 / len(parts)))
    return simplex.climb(gain, simplex.least_squares(_error_products(scored_rows, arrays, rows)))


def sample_rows(rows: Array, size: int, queries: Array | None) -> Array:
    """Draw about `size` of the rows, with each query whole."""
    rng = np.random.default_rng(0)
    if queries is None:
        return np.sort(rng.choice(rows, size, replace=False, shuffle=False))
    places = rng.permutation(int(queries.max()) + 1)[queries[rows]]
    return np.asarray(rows[places <= np.partition(places, size)[size]])


def _is_squared(scored_rows: ScoredRows, scorer: Scorer) -> bool:
    name = built_in_name(scorer)
    return name in _SQUARED or (name in _SQUARED_PER_OUTPUT and scored_rows.blank.truth.ndim == 1)


def _errors(scored_rows: ScoredRows, arrays: Sequence[Array], rows: Array) -> Array:
    """Each member's errors by row and output, scaled so that their squares carry the weights."""
    blank, classes = scored_rows.blank, scored_rows.target.classes
    truth = blank.truth[rows]
    errors = np.array([gather(array, rows) for array in arrays], float)
    errors -= truth if classes is None else truth[:, None] == np.arange(len(classes))
    errors = errors.reshape(len(arrays), len(rows), arrays[0][0].size)
    if blank.weights is not None:
        errors *= np.sqrt(blank.weights[rows])[:, None]
    return errors


def _error_products(scored_rows: ScoredRows, arrays: Sequence[Array], rows: Array) -> Array:
    """Sum the products of each two members' errors."""
    products = np.zeros((len(arrays), len(arrays)))
    for block in chunks(len(rows), max((1 << 15) // arrays[0][0].size, 1)):
        flat = _errors(scored_rows, arrays, rows[block]).reshape(len(arrays), -1)
        products += flat @ flat.T
    return products


def _solve_repeated_folds(scored_rows: ScoredRows, arrays: Sequence[Array]) -> list[Array | None]:
    """Solve every fold's squared errors from one pass over the predictions.

    A fold may use a row in all repeats or in none, so a row's products are summed over the repeats
    first. A pass for each fold would take time in the square of the repeats.
    """
    positions, weights = positions_by_repeat(scored_rows), scored_rows.blank.weights
    bounds, members, outputs = scored_rows.order[1], len(arrays), arrays[0][0].size
    n_folds = len(bounds) - 1
    products, has_rows = np.zeros((n_folds, members * members)), np.zeros(n_folds, bool)
    row_cells = max(n_folds, members * members, members * len(positions) * outputs)
    for block in chunks(positions.shape[1], max(_BLOCK_CELLS // row_cells, 1)):
        where = positions[:, block]
        repeat, row = np.nonzero(where >= 0)
        found, n_rows = where[repeat, row], where.shape[1]
        errors = np.zeros((members, n_rows, len(positions), outputs))
        errors[:, row, repeat] = _errors(scored_rows, arrays, found)
        by_row = errors.reshape(members, n_rows, -1).swapaxes(0, 1)
        allowed = np.zeros((n_folds, n_rows), bool)
        allowed[:, np.unique(row if weights is None else row[weights[found] > 0])] = True
        allowed[np.searchsorted(bounds, found, side="right") - 1, row] = False
        products += allowed @ (by_row @ by_row.swapaxes(1, 2)).reshape(n_rows, -1)
        has_rows |= allowed.any(axis=1)
    return [
        simplex.least_squares(own.reshape(members, members)) if any_rows else None
        for own, any_rows in zip(products, has_rows, strict=True)
    ]
