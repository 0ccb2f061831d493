"""Tell which candidates are behind, by pairing their predictions with the leader's."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy import special

from cvkernel.analysis.uncertainty import resampling_units
from cvkernel.kernels.jit import Array
from cvkernel.metrics.scorer import mean_known
from cvkernel.stats.bootstrap import resampled_scores
from cvkernel.tuning.leaderboard import Leaderboard

_LEVEL = 0.16
"""Dropping a candidate that is as good as the leader costs little, so the test is not strict."""
_DRAWS = 50
_FEWEST_UNITS = 8
_BLOCKS_PER_FOLD = 10
_FITS_PER_WORKER = 4
"""A stage with fewer fits leaves the workers idle for much of its time."""


class Race:
    """The `order` in which a search runs its folds, and the test between stages."""

    def __init__(self, board: Leaderboard, workers: int):
        self._board, self._workers = board, workers
        # The first time fold has the fewest training rows, and so says least about the others.
        self.order = [*range(board.n_folds)][:: -1 if board.scored_rows.plan.is_forward else 1]

    def next_stage(self, done: int, n_running: int) -> list[int]:
        """Return the folds to run after the first `done`, before the next test."""
        filling = min(self._workers, math.ceil(_FITS_PER_WORKER * self._workers / n_running))
        size = max(len(self.order) // 20, filling if done else 1)
        return sorted(self.order[done : done + size])

    def lead(self, candidate: int, other: int, done: int) -> float:
        """Return by how much a candidate beats another on the first `done` folds, or NaN."""
        board, folds = self._board, self.order[:done]
        lead = mean_known(self._fold_leads(candidate, other, folds))
        if math.isnan(lead) and self._has_units(folds):  # such as R² of one row per fold
            ours, theirs = (board.scorer(board.scored(c, folds)).item() for c in (candidate, other))
            return float(board.sign * (ours - theirs))
        return lead

    def estimate(self, candidate: int) -> float:
        """Return the mean score, or for a dropped one the best's plus their paired difference."""
        board = self._board
        if candidate in board.errors or not board.done[candidate]:
            return math.nan
        merit = board.merits[candidate]
        if board.best and not board.is_complete(candidate):
            best = board.merits[board.best[0]]
            lead = self.lead(candidate, board.best[0], board.done[candidate])
            merit = min(best + lead, math.nextafter(best, -math.inf))  # it must not seem to win
        return board.sign * merit if math.isfinite(merit) else math.nan

    def leader(self, candidates: Sequence[int], done: int) -> int:
        """Return the best on the first `done` folds, or the first of those that tie."""
        folds = self.order[:done]
        merits = np.array([mean_known(self._board.fold_merits(c)[folds]) for c in candidates])
        if np.isnan(merits).all():
            merits = np.array([self.lead(c, candidates[0], done) for c in candidates])
        return candidates[int(np.where(np.isnan(merits), -np.inf, merits).argmax())]

    def surplus(self, candidates: Sequence[int], done: int, most: int) -> list[int]:
        """List the candidates beyond the `most` best trials, once a fifth of the folds are in."""
        board = self._board
        if 5 * done < len(self.order) or not self._has_units(self.order[:done]):
            return []
        if math.inf in (-board.merits[c] for c in candidates):  # there is no order to go by
            return []
        trials = dict.fromkeys(board.trial_of[c] for c in sorted(candidates, key=board.standing))
        return [c for c in candidates if board.trial_of[c] in list(trials)[most:]]

    def behind(self, candidates: Sequence[int], leader: int, done: int) -> list[int]:
        """List the candidates that are unlikely to catch up on the folds that are left."""
        folds = self.order[:done]
        is_paired = self._has_units(folds)
        theirs = self._draws(leader, folds) if is_paired else None
        # The fewer folds are left, the less they can change.
        left = math.sqrt(1 - done / len(self.order))

        def is_behind(candidate: int) -> bool:
            lead = self.lead(candidate, leader, done)
            if not lead < 0:
                return False
            if theirs is None:
                return lead < -left * _fold_margin(self._fold_leads(candidate, leader, folds))
            with np.errstate(invalid="ignore"):
                return lead < -left * _draw_margin(self._draws(candidate, folds) - theirs)

        return [*filter(is_behind, candidates)]

    def _fold_leads(self, candidate: int, other: int, folds: Sequence[int]) -> Array:
        ours, theirs = (self._board.fold_merits(c)[list(folds)] for c in (candidate, other))
        with np.errstate(invalid="ignore"):
            return np.asarray(ours - theirs)

    @cached_property
    def _units(self) -> Array:
        """Each scored row's time block, or else its group, or else the row itself."""
        scored_rows = self._board.scored_rows
        (rows, bounds), times = scored_rows.order, scored_rows.plan.times
        if not scored_rows.plan.is_forward:
            return resampling_units(scored_rows)[0]
        moments = np.arange(len(rows)) if times is None else times[rows]
        earlier = np.sort(moments).searchsorted(moments)
        return np.asarray(earlier * (_BLOCKS_PER_FOLD * (len(bounds) - 1)) // len(rows))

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
