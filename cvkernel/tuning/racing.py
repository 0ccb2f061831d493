"""Tell which candidates are behind, by pairing their predictions with the leader's."""

import math
from collections.abc import Sequence
from functools import cache, cached_property, partial

import numpy as np
from scipy import special

from cvkernel.analysis.uncertainty.intervals import resampling_units
from cvkernel.kernels.jit import Array
from cvkernel.metrics.scorer import mean_known
from cvkernel.record.scored_rows import ScoredRows
from cvkernel.stats.bootstrap import resampled_scores
from cvkernel.tuning.standings import Standings

_LEVEL = 0.16
"""Dropping a candidate that is as good as the leader costs little, so the test is not strict."""
_DRAWS = 50
_FEWEST_UNITS = 8
_BLOCKS_PER_FOLD = 10
_FITS_PER_WORKER = 4
"""A stage with fewer fits leaves the workers idle for much of its time."""


class Race:
    """The `order` in which a search runs its folds, and the test between stages if it `drops`."""

    def __init__(self, board: Standings, workers: int, *, drops: bool):
        self._board, self._workers, self.drops = board, workers, drops
        # The first time fold has the fewest training rows, and so says least about the others.
        from_latest = drops and board.scored_rows.plan.is_forward
        self.order = [*range(board.n_folds)][:: -1 if from_latest else 1]

    def next_stage(self, done: int, n_running: int) -> list[int]:
        """Return the folds to run after the first `done`, before the next test."""
        filling = min(self._workers, math.ceil(_FITS_PER_WORKER * self._workers / n_running))
        size = max(len(self.order) // 20, filling if done else 1)
        return sorted(self.order[done : done + size])

    def lead(self, candidate: int, other: int, done: int) -> float:
        """Return by how much a candidate beats another on the first `done` folds, or NaN."""
        board, folds = self._board, self.order[:done]
        if board.basis == "mean":
            return mean_known(self._fold_leads(candidate, other, folds))
        ours, theirs = (board.score(c, board.scorer, folds) for c in (candidate, other))
        return board.sign * (ours - theirs)

    def estimate(self, candidate: int) -> float:
        """Return the mean score, or for a dropped one the best's plus their paired difference."""
        board = self._board
        if candidate in board.errors or not board.done[candidate]:
            return math.nan
        merit = board.merits[candidate]
        if board.best and board.standing(candidate) > board.standing(board.best[0]):
            best = board.merits[board.best[0]]
            if not board.is_complete(candidate):
                merit = best + self.lead(candidate, board.best[0], board.done[candidate])
            merit = min(merit, math.nextafter(best, -math.inf))  # it must not seem to win
        return board.sign * merit if math.isfinite(merit) else math.nan

    def ranked(self, candidates: Sequence[int], done: int) -> list[int]:
        """Sort by the first `done` folds, best first. Those that tie keep their order."""
        board, folds = self._board, self.order[:done]
        merits = board.sign * np.array([board.score(c, board.scorer, folds) for c in candidates])
        gaps = np.isnan([board.fold_merits(c)[folds] for c in candidates]).sum(axis=1)
        return [candidates[i] for i in np.lexsort((-merits, gaps * (board.basis != "pooled")))]

    def surplus(self, ranked: Sequence[int], done: int, most: int) -> list[int]:
        """List the candidates beyond the `most` best trials, once a fifth of the folds are in."""
        trial_of = self._board.trial_of
        if 5 * done < len(self.order) or not self._has_units(self.order[:done]):
            return []
        if math.isnan(self.lead(ranked[0], ranked[0], done)):  # there is no order to go by
            return []
        kept = list(dict.fromkeys(trial_of[c] for c in ranked))[:most]
        return [c for c in ranked if trial_of[c] not in kept]

    def behind(self, candidates: Sequence[int], leader: int, done: int) -> list[int]:
        """List the candidates that are unlikely to catch up on the folds that are left."""
        folds = self.order[:done]
        is_paired = self._has_units(folds)
        theirs = cache(partial(self._draws, leader, folds))
        # The fewer folds are left, the less they can change.
        left = math.sqrt(1 - done / len(self.order))

        def is_behind(candidate: int) -> bool:
            lead = self.lead(candidate, leader, done)
            if not lead < 0 or (not is_paired and self._board.basis == "pooled"):
                return False
            if not is_paired:
                return lead < -left * _fold_margin(self._fold_leads(candidate, leader, folds))
            with np.errstate(invalid="ignore"):
                return lead < -left * _draw_margin(self._draws(candidate, folds) - theirs())

        return [*filter(is_behind, candidates)]

    def _fold_leads(self, candidate: int, other: int, folds: Sequence[int]) -> Array:
        ours, theirs = (self._board.fold_merits(c)[list(folds)] for c in (candidate, other))
        with np.errstate(invalid="ignore"):
            return np.asarray(ours - theirs)

    @cached_property
    def _units(self) -> Array:
        return independent_units(self._board.scored_rows, _BLOCKS_PER_FOLD * self._board.n_folds)

    def _units_of(self, folds: Sequence[int]) -> tuple[Array, int]:
        bounds = self._board.scored_rows.order[1]
        units = self._units[bounds[min(folds)] : bounds[max(folds) + 1]]
        present = np.bincount(units) > 0
        return (np.cumsum(present) - 1)[units], int(present.sum())

    def _has_units(self, folds: Sequence[int]) -> bool:
        """Tell whether the folds' predictions can be resampled."""
        is_stored = self._board.scorer.by_segment is not None
        return is_stored and self._units_of(folds)[1] >= _FEWEST_UNITS

    def _draws(self, candidate: int, folds: Sequence[int]) -> Array:
        board = self._board
        scored, seed = board.scored(candidate, folds), board.run.job.seed
        return resampled_scores(board.scorer, scored, *self._units_of(folds), _DRAWS, seed)


def independent_units(scored_rows: ScoredRows, count: int) -> Array:
    """Number each scored row's block of `count` in time or space, or else its group, or itself."""
    plan, rows, times = scored_rows.plan, scored_rows.order[0], scored_rows.plan.times
    if plan.spacing is not None:
        return np.asarray(plan.spacing.fold_ids(count)[rows])
    if not plan.is_forward:
        return resampling_units(scored_rows)[0]
    moments = np.arange(len(rows)) if times is None else times[rows]
    return np.asarray(np.sort(moments).searchsorted(moments) * count // len(rows))


def _draw_margin(leads: Array) -> float:
    known = leads[np.isfinite(leads)]
    if len(known) < len(leads) / 2:
        return math.inf
    return float(special.ndtri(1 - _LEVEL) * known.std(ddof=1))


def _fold_margin(leads: Array) -> float:
    known = leads[np.isfinite(leads)]
    if len(known) < 2:
        return math.inf
    quantile = special.stdtrit(len(known) - 1, 1 - _LEVEL)
    return float(quantile * known.std(ddof=1) / math.sqrt(len(known)))
