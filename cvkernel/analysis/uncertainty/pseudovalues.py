"""Stand-ins for the fold scores, where their plain mean is not the estimate.

They are Tukey's jackknife pseudovalues, whose mean is the estimate, and whose spread gives its
error as the fold scores' does for their mean. For a plain mean they are the fold scores.
"""

import numpy as np

from cvkernel.kernels.jit import Array
from cvkernel.metrics.scorer import Scorer, count_pairs, joint_score, tolerant
from cvkernel.record.run import Record
from cvkernel.record.scored_rows import ScoredRows

BLOCKS = 20
BLOCKS_IN_TIME = 10  # longer ones, since neighbours in time are alike
_ROWS_TO_SCORE = 1_000_000  # more blocks give a steadier error, where they are cheap


def pseudovalues(record: Record, scorer: Scorer) -> Array:
    """Return one for each fold or, for a pooled score, for each block of folds."""
    (basis, estimate), scores = record.estimate(scorer), record.by_fold(scorer)[1]
    saved = record.metric_traits.get(scorer.name) if scorer.by_segment is None else None
    if saved and saved.pseudovalues is not None:
        return saved.pseudovalues
    if basis == "mean":
        return scores
    with np.errstate(invalid="ignore", divide="ignore"):
        if basis == "pooled":
            left_out = _without_each_block(record, tolerant(scorer))
        else:
            weights = (
                count_pairs(record.scored) if basis == "pairs" else np.diff(record.scored.bounds)
            )
            weights = np.where(np.isnan(scores) | (weights <= 0), np.nan, weights)
            total = np.nansum(weights)
            left_out = (total * estimate - weights * scores) / (total - weights)
        if (count := np.count_nonzero(known := np.isfinite(left_out))) < 2:
            return np.full(len(left_out), np.nan)
        return np.asarray(estimate + (count - 1) * (left_out[known].mean() - left_out))


def _without_each_block(record: Record, scorer: Scorer) -> Array:
    pooled, blocks = record.pooled.only(*scorer.needs), _blocks(record.scored_rows)
    if not blocks.any():
        return np.full(1, np.nan)
    rests = (np.flatnonzero(blocks != block) for block in range(blocks.max() + 1))
    scores = np.array([joint_score(scorer, pooled.keep(rest)) for rest in rests])
    # A score that rests on one block has an error that the others can't show.
    return scores if np.isfinite(scores).all() else np.full(len(scores), np.nan)


def _blocks(scored_rows: ScoredRows) -> Array:
    """Deal the folds at random, or time folds in order. A row goes with the first to score it."""
    (rows, bounds), plan = scored_rows.order, scored_rows.plan
    first = np.full(plan.n_rows, len(plan))
    np.minimum.at(first, rows, np.arange(len(plan)).repeat(np.diff(bounds)))
    folds, places = np.unique(first[rows], return_inverse=True)
    if not plan.is_forward:
        places = np.random.default_rng(0).permutation(len(folds))[places]
    most = BLOCKS_IN_TIME if plan.is_forward else np.clip(_ROWS_TO_SCORE // len(rows), BLOCKS, 100)
    return np.asarray(places * min(most, len(folds)) // len(folds))
