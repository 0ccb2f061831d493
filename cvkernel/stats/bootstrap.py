"""Score resamples of the stored predictions. A unit, a row or a group, is drawn whole."""

import numpy as np

from cvkernel.kernels.jit import Array
from cvkernel.kernels.metrics import resampling
from cvkernel.kernels.threads import chunks, map_threads, segments_of
from cvkernel.metrics.names import built_in_name, is_thread_safe
from cvkernel.metrics.scorer import Scored, Scorer, count_pairs, mean_known, tolerant

_BATCH_ROWS = 1 << 18


def resampled_scores(
    scorer: Scorer,
    scored: Scored,
    units: Array,
    n_units: int,
    draws: int,
    seed: int,
    *,
    out_of_bag: bool = False,
) -> Array:
    """Return the `joint_score` of each draw.

    `units` gives each scored row's unit. Draws depend only on `seed` and `n_units`, so they pair
    up between models. With `out_of_bag`, a draw scores the units that it left out.
    """
    seeds = np.random.SeedSequence(seed).generate_state(draws, np.uint64)
    if scorer.compares_rows(scored.target):
        return _draw_scores(scorer, scored, units, n_units, seeds, out_of_bag)
    totals = [
        _draw_scores(scorer, scored.take(rows), units[rows], n_units, seeds, out_of_bag)
        for rows in segments_of(scored.bounds)
    ]
    known = ~np.isnan(totals)
    with np.errstate(invalid="ignore"):
        return np.asarray(np.where(known, totals, 0).sum(axis=0) / known.sum(axis=0))


def _draw_scores(
    scorer: Scorer, part: Scored, units: Array, n_units: int, seeds: Array, out_of_bag: bool
) -> Array:
    if built_in_name(scorer) == "roc_auc" and part.target.task == "binary":
        scores = part.first_of("decision", "proba")
        column = scores if scores.ndim == 1 else scores[:, 1]
        return resampling.resampled_aucs(
            part.truth, column, part.weights, part.bounds, units, n_units, seeds, out_of_bag
        )
    lean, scorer, n_segments = part.only(*scorer.needs), tolerant(scorer), len(part.bounds) - 1

    def score(batch: slice) -> Array:
        rows, bounds = resampling.resampled_rows(units, n_units, seeds[batch], out_of_bag)
        if n_segments > 1:  # each draw is cut where the segments start
            cuts = [b.start + rows[b].searchsorted(part.bounds[:-1]) for b in segments_of(bounds)]
            bounds = np.append(cuts, len(rows))
        filled = np.diff(bounds) > 0
        scores, pairs = np.full(len(filled), np.nan), np.zeros(len(filled))
        if filled.any():
            scores[filled] = scorer(drawn := lean.take(rows, np.unique(bounds)))
            pairs[filled] = count_pairs(drawn) if n_segments > 1 else 1
        if n_segments == 1:
            return scores
        return np.array([*map(mean_known, *np.reshape([scores, pairs], (2, -1, n_segments)))])

    batches = chunks(len(seeds), max(_BATCH_ROWS // len(units), 1))
    run = map_threads if is_thread_safe(scorer) else map
    return np.concatenate([*run(score, batches)])
