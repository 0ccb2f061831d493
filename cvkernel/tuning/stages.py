"""Run a cohort of candidates through the folds, a stage at a time."""

import threading
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import closing

from cvkernel.engine.progress import Progress
from cvkernel.engine.runner import Runner
from cvkernel.tuning.racing import Race
from cvkernel.tuning.standings import Standings


class Stages:
    """Runs cohorts until the `deadline`. An executor's `remote` workers each get part of a stage.

    `picks` has each leader that a choice rested on, with the number of folds that made it so.
    """

    def __init__(
        self,
        board: Standings,
        runner: Runner,
        progress: Progress,
        race: Race,
        *,
        remote: int,
        deadline: float,
        cancelled: threading.Event,
    ):
        self.board, self.runner, self.progress, self.race = board, runner, progress, race
        self._remote, self._deadline, self._cancelled = remote, deadline, cancelled
        self.picks: list[tuple[int, int]] = []
        self._has_favoured = False
        self._counted: Counter[int] = Counter()
        self._shown: int | None = None

    @property
    def has_pruned(self) -> bool:
        """Whether scores have decided which candidates ran all folds."""
        return self._has_favoured or bool(self.board.dropped)

    def is_over(self) -> bool:
        """Tell whether the time is up, or the enclosing run has been given up."""
        return self._cancelled.is_set() or time.monotonic() > self._deadline

    def run(self, cohort: Sequence[int], most_survivors: int | None = None) -> None:
        """Take each candidate as far as it deserves. A race may have few places for trials."""
        board, race = self.board, self.race
        while running := self._running(cohort):
            done = min(board.done[c] for c in running)
            if done:
                self._drop_losers(cohort, done, most_survivors)
                running = self._running(running)
                self._count_ended(cohort)
            if not (level := [c for c in running if board.done[c] == done]):
                continue
            n_trials = len({board.trial_of[candidate] for candidate in level})
            has_rivals = race.drops and len(running) + len(board.best) > 1
            stage = race.next_stage(done, n_trials) if has_rivals else sorted(race.order[done:])
            if not self._run_stage(level, stage, may_stop=True):
                break
            if done and not board.errors.keys().isdisjoint(level):
                board.dropped.difference_update(cohort)  # some may have lost only to that one
        self._count_ended(cohort)
        self._ensure_a_winner(cohort)

    def run_uncounted(self, cohort: Sequence[int]) -> None:
        """Run candidates that the progress bar's total doesn't include."""
        self._counted.update({self.board.trial_of[c]: self.board.n_folds for c in cohort})
        self.run(cohort)

    def finish(self, candidate: int) -> None:
        """Run the folds that a candidate has left, whether or not it lost the race."""
        self.board.dropped.discard(candidate)
        self._has_favoured = True
        folds = sorted(self.race.order[self.board.done[candidate] :])
        self._run_stage([candidate], folds, may_stop=False)

    def _running(self, candidates: Sequence[int]) -> list[int]:
        board = self.board
        left = (c for c in candidates if board.done[c] < board.n_folds)
        return [c for c in left if c not in board.errors and c not in board.dropped]

    def _drop_losers(self, cohort: Sequence[int], done: int, most_survivors: int | None) -> None:
        """Judge those that have run just `done` folds, against all that have come as far."""
        board, race = self.board, self.race
        rivals = [c for c in cohort if board.done[c] >= done and c not in board.errors]
        ranked = race.ranked(list(dict.fromkeys([*board.best[:1], *rivals])), done)
        self._pick(ranked[0], done)
        if most_survivors:
            surplus = race.surplus([c for c in ranked if c in rivals], done, most_survivors)
            for candidate in surplus:
                if board.done[candidate] == done:
                    board.drop(candidate)
        level = [c for c in self._running(rivals) if board.done[c] == done]
        for candidate in race.behind(level, ranked[0], done):
            board.drop(candidate)

    def _pick(self, leader: int, done: int) -> None:
        self.picks = [*(pick for pick in self.picks if pick[1] < done), (leader, done)]

    def _ensure_a_winner(self, cohort: Sequence[int]) -> None:
        """If the time ran out before any candidate was complete, finish the best so far."""
        board = self.board
        while not board.best and not self._cancelled.is_set():
            left = self._running(cohort) or [c for c in cohort if c not in board.errors]
            if not left:
                return
            left = [c for c in left if board.done[c]] or left[:1]
            if len(left) > 1:
                done = min(board.done[c] for c in left)
                left, self._has_favoured = self.race.ranked(left, done), True
                self._pick(left[0], done)
            folds = sorted(self.race.order[board.done[left[0]] :])
            self._run_stage(left[:1], folds, may_stop=False)

    def _run_stage(self, running: Sequence[int], stage: list[int], *, may_stop: bool) -> bool:
        """Return False if the search ended before the stage did."""
        board = self.board
        learners = {candidate: board.run.learners[candidate] for candidate in running}
        n_left = len(running) * len(stage)
        counted = {*{board.trial_of[c]: c for c in running}.values()}  # one of each trial
        if may_stop and board.done[running[0]] and self.is_over():
            return False
        with closing(self.runner.fits(learners, stage, self._parts(running, stage))) as fits:
            for fit in fits:
                board.add(fit, stage)
                if fit.candidate in counted:
                    self._count(board.trial_of[fit.candidate])
                self._show_best()
                n_left -= 1
                if may_stop and n_left and self.is_over():
                    board.cut_short(self.race.order)
                    return False
        return True

    def _parts(self, running: Sequence[int], stage: Sequence[int]) -> list[list[int]] | None:
        """Deal the trials out, or else shared work would put a whole fold on one worker."""
        count = -(-self._remote // len(stage))
        if count < 2:
            return None
        parts: list[list[int]] = [[] for _ in range(count)]
        places: dict[int, int] = {}
        for candidate in running:
            place = places.setdefault(self.board.trial_of[candidate], len(places))
            parts[place % count].append(candidate)
        return [*filter(None, parts)]

    def _show_best(self) -> None:
        board = self.board
        if board.best and board.best[0] != self._shown:
            self._shown = board.best[0]
            score = board.sign * board.merits[self._shown]
            self.progress.describe(f"best {board.scorer.name} {score:.4g}")

    def _count(self, trial: int, count: int = 1) -> None:
        """A trial that is back in the race has been counted in full."""
        count = max(min(count, self.board.n_folds - self._counted[trial]), 0)
        self._counted[trial] += count
        self.progress.advance(count)

    def _count_ended(self, cohort: Sequence[int]) -> None:
        """Count the fits that the trials which are out no longer need."""
        trial_of = self.board.trial_of
        for trial in {trial_of[c] for c in cohort} - {trial_of[c] for c in self._running(cohort)}:
            self._count(trial, self.board.n_folds)
