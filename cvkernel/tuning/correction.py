"""Remove the optimism of picking the best of many candidates."""

import math
from collections.abc import Sequence

import numpy as np

from cvkernel.analysis.uncertainty.intervals import resampling_units
from cvkernel.kernels.jit import Array
from cvkernel.metrics.scorer import joint_score, mean_known, tolerant
from cvkernel.stats.bootstrap import resampled_scores
from cvkernel.tuning.selection import Simplicity, standard_error
from cvkernel.tuning.standings import Standings


def corrected_score(board: Standings, simplicity: Simplicity | None) -> float:
    """Return the estimate of BBC-CV (Tsamardinos, Greasidou and Borboudakis, 2018).

    Each bootstrap draw of the stored predictions picks its own winner, which is then scored on the
    rows that the draw left out. With a `simplicity`, it picks by the one-standard-error rule.
    """
    scorer, seed = board.scorer, board.run.job.seed
    if scorer.by_segment is None:
        return math.nan
    complete = [*filter(board.is_complete, range(len(board.params)))]
    units, n_units = resampling_units(board.scored_rows)
    # More rows make each draw less noisy. Very many candidates must make do with fewer draws too.
    draws = int(np.clip(min(2e7, 2e8 / len(complete)) // len(units), 20, 500))
    complete = simplicity.sort(board, complete) if simplicity else complete

    def scores(candidate: int, *, out_of_bag: bool = False) -> Array:
        scored = board.scored_rows.jointly(scorer, board.predictions.get(candidate))
        return resampled_scores(scorer, scored, units, n_units, draws, seed, out_of_bag=out_of_bag)

    merits = board.sign * np.array([*map(scores, complete)])
    is_near = merits >= np.fmax.reduce(merits) - (standard_error(board) if simplicity else 0)
    winners, left_out = np.where(is_near.any(0), is_near.argmax(0), -1), np.full(draws, np.nan)
    for place in np.unique(winners[winners >= 0]):
        left_out[winners == place] = scores(complete[place], out_of_bag=True)[winners == place]
    return mean_known(left_out)


def raced_score(board: Standings, order: Sequence[int], picks: Sequence[tuple[int, int]]) -> float:
    """Score each stage's leader on the next stage, whose rows had no part in making it the leader.

    A bootstrap would be too kind, since every stage has had a say in which candidates are left.
    """
    if board.scorer.by_segment is None:
        return math.nan
    (units, n_units), bounds = resampling_units(board.scored_rows), board.scored_rows.order[1]
    scores, sizes = [], []
    ends = [*(done for _, done in picks[1:]), board.n_folds]
    for (leader, done), end in zip(picks, ends, strict=True):
        earlier, stage = order[:done], order[done:end]
        is_seen = np.zeros(n_units, bool)
        is_seen[units[bounds[min(earlier)] : bounds[max(earlier) + 1]]] = True
        fresh = np.flatnonzero(~is_seen[units[bounds[min(stage)] : bounds[max(stage) + 1]]])
        if len(fresh) and board.done[leader] >= end:
            scores.append(
                joint_score(tolerant(board.scorer), board.scored(leader, stage).keep(fresh))
            )
            sizes.append(len(fresh))
    known = ~np.isnan(scores)
    if not known.any():
        return math.nan
    return float(np.average(np.array(scores)[known], weights=np.array(sizes)[known]))
