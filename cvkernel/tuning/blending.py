"""Blend a search's best candidates, with a score that their selection has not flattered."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np
import pandas as pd

from cvkernel.analysis.blend import blending
from cvkernel.analysis.second_stage import fit_each_fold
from cvkernel.data.predictions import concatenate
from cvkernel.data.rows import Rows
from cvkernel.kernels.threads import segments_of
from cvkernel.metrics.scorer import Scorer, joint_score, tolerant
from cvkernel.record.run import Record
from cvkernel.tuning.standings import Standings
from cvkernel.tuning.table import shown_candidates

BLEND_SIZE = 5
_CHOSEN_APART = "Each fold is scored with members that were chosen without its rows."


def blend_best(
    board: Standings, member: Callable[[int], Record], is_honest: bool, method: str
) -> Record:
    """Blend the best complete candidates. If `is_honest`, no score decided which are complete."""
    complete = [*filter(board.is_complete, dict.fromkeys(shown_candidates(board)))]
    size = min(max((len(board.trials) + 1) // 2, 2), BLEND_SIZE)
    best = sorted(complete, key=board.standing)[:size]

    @cache
    def blend_of(candidates: tuple[int, ...]) -> Record:
        records = {f"candidate {board.trial_of[c]}": member(c) for c in candidates}
        if len(records) > 1:
            return blending.blend(records, None, method)
        [(name, only)] = records.items()
        return replace(only, weights=pd.Series([1.0], [name], name="weight"))

    record = blend_of(tuple(sorted(best)))
    if not is_honest:
        training = replace(record.training, withheld=True)
        return replace(record, training=training, fold_scores={}, pooled_scores={})
    if len(complete) == len(best):
        return record
    choose = partial(_choose, board, complete, size, record.scorers[0])
    chosen = fit_each_fold(board.scored_rows, choose, threads=False)
    folds = zip(chosen, segments_of(board.scored_rows.order[1]), strict=True)
    stored = concatenate([blend_of(members).stored.rows(rows) for members, rows in folds])
    lines = [blend_of(members).predictors_by_fold for members in chosen]
    return replace(
        record,
        training=replace(record.training, notes=[_CHOSEN_APART, *record.training.notes]),
        stored=stored,
        fold_scores={},
        pooled_scores={},
        fold_predictors=tuple(line[fold] for fold, line in enumerate(lines)) if all(lines) else (),
    )


def _choose(
    board: Standings, candidates: Sequence[int], size: int, scorer: Scorer, barred: Rows
) -> tuple[int, ...]:
    """Return the best on all positions but `barred`, or the first few if that leaves none."""
    allowed = np.ones(board.scored_rows.order[1][-1], bool)
    allowed[barred] = False
    rows, losses = np.flatnonzero(allowed), np.zeros(len(candidates))
    for place, candidate in enumerate(candidates) if len(rows) else ():
        scored = board.scored(candidate, [0, board.n_folds - 1], scorer).keep(rows)
        losses[place] = joint_score(tolerant(scorer), scored) * (
            -1 if scorer.greater_is_better else 1
        )
    return tuple(sorted(candidates[place] for place in losses.argsort(kind="stable")[:size]))
