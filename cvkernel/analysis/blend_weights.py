"""Fit a blend's weights: exactly for squared errors, and by a search for any other metric."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cvkernel.data.predictions import Predictions
from cvkernel.data.rows import Rows
from cvkernel.kernels.gather import gather
from cvkernel.kernels.jit import Array
from cvkernel.kernels.threads import chunks
from cvkernel.metrics.names import built_in_name
from cvkernel.metrics.scorer import Scorer
from cvkernel.record.mixing import blended_output, from_mean
from cvkernel.record.scored_rows import ScoredRows
from cvkernel.stats import simplex

_SEARCH_ROWS = 1 << 17
_SEARCH_CELLS = 1 << 20
_SQUARED = ("mse", "neg_mean_squared_error", "brier", "neg_brier_score")
_SQUARED_PER_OUTPUT = ("rmse", "neg_root_mean_squared_error", "r2")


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
    name = built_in_name(scorer)
    if name in _SQUARED or (name in _SQUARED_PER_OUTPUT and blank.truth.ndim == 1):
        return simplex.least_squares(_error_products(scored_rows, arrays, rows))
    most = min(_SEARCH_ROWS, max(_SEARCH_CELLS // arrays[0][0].size, 4096))
    if len(rows) > most:
        rows = _sample(rows, most, blank.target.queries)
    sample, stack = blank.take(rows), np.array([gather(array, rows) for array in arrays], float)
    sign = 1 if scorer.greater_is_better else -1

    def gain(weights: Array) -> float:
        mean = np.einsum("m,m...", weights, stack)  # BLAS would start threads of its own
        return sign * float(scorer(replace(sample, predictions=from_mean(mean, target)))[0])

    if target.task in ("ranking", "custom"):  # whose predictions are not on the scale of y
        return simplex.climb(gain, np.full(len(parts), 1 / len(parts)))
    return simplex.climb(gain, simplex.least_squares(_error_products(scored_rows, arrays, rows)))


def _sample(rows: Array, size: int, queries: Array | None) -> Array:
    """Draw about `size` of the rows, with each query whole."""
    rng = np.random.default_rng(0)
    if queries is None:
        return np.sort(rng.choice(rows, size, replace=False, shuffle=False))
    places = rng.permutation(int(queries.max()) + 1)[queries[rows]]
    return np.asarray(rows[places <= np.partition(places, size)[size]])


def _error_products(scored_rows: ScoredRows, arrays: Sequence[Array], rows: Array) -> Array:
    """Sum the products of each two members' errors."""
    blank, classes = scored_rows.blank, scored_rows.target.classes
    products = np.zeros((len(arrays), len(arrays)))
    for block in chunks(len(rows), max((1 << 15) // arrays[0][0].size, 1)):
        some = rows[block]
        truth = blank.truth[some]
        errors = np.array([gather(array, some) for array in arrays], float)
        errors -= truth if classes is None else truth[:, None] == np.arange(len(classes))
        errors = errors.reshape(len(arrays), len(some), -1)
        if blank.weights is not None:
            errors *= np.sqrt(blank.weights[some])[:, None]
        flat = errors.reshape(len(arrays), -1)
        products += flat @ flat.T
    return products
