"""Remove the optimism of picking the best of many candidates.

This is BBC-CV (Tsamardinos, Greasidou and Borboudakis, 2018): each bootstrap draw of the stored
predictions picks its own winner, which is then scored on the rows that the draw left out.
"""

from collections.abc import Iterable

import numpy as np

from cvkernel.analysis.uncertainty import resampling_units
from cvkernel.data.predictions import Predictions
from cvkernel.metrics.scorer import Scorer, mean_known
from cvkernel.record.scored_rows import ScoredRows
from cvkernel.stats.bootstrap import resampled_scores


def corrected_score(
    scored_rows: ScoredRows,
    scorer: Scorer,
    candidates: Iterable[Predictions],
    n_candidates: int,
    seed: int,
    first_fold: int = 0,
) -> float:
    """Return the mean left-out score of the draws' winners, on the folds from `first_fold` on."""
    if scorer.by_segment is None:
        return float("nan")
    units, n_units = resampling_units(scored_rows)
    # More rows make each draw less noisy. Very many candidates must make do with fewer draws too.
    draws = int(np.clip(min(2e7, 2e8 / n_candidates) // len(units), 20, 500))
    sign = 1 if scorer.greater_is_better else -1
    start, bounds = int(scored_rows.order[1][first_fold]), scored_rows.repeat_bounds
    best, left_out = np.full(draws, -np.inf), np.full(draws, np.nan)
    for predictions in candidates:
        scored = scored_rows.pooled(predictions)
        merits = sign * resampled_scores(scorer, scored, units, n_units, draws, seed)
        if (wins := merits > best).any():
            later = scored.take(slice(start, None), np.unique(np.maximum(bounds - start, 0)))
            scores = resampled_scores(
                scorer, later, units[start:], n_units, draws, seed, out_of_bag=True
            )
            best[wins], left_out[wins] = merits[wins], scores[wins]
    return mean_known(left_out)
