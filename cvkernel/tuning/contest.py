"""Run a cohort of candidates through the folds, a stage at a time."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import closing

from cvkernel.engine.progress import Progress
from cvkernel.engine.runner import Runner
from cvkernel.tuning.leaderboard import Leaderboard
from cvkernel.tuning.racing import Race


class Contest:
    """Runs cohorts until it `is_over`. An executor's `remote` workers each get part of a stage.

    `picks` has the leader after each stage, with the number of folds that it had then run.
    """

    def __init__(
        self,
        board: Leaderboard,
        runner: Runner,
        progress: Progress,
        race: Race,
        *,
        drops: bool,
        remote: int,
        is_over: Callable[[], bool],
    ):
        self.board, self.runner, self.progress, self.race = board, runner, progress, race
        self._drops, self._remote, self.is_over = drops, remote, is_over
        self.picks: list[tuple[int, int]] = []
        self._counted: Counter[int] = Counter()
        self._shown: int | None = None

    def run(self, cohort: Sequence[int], most_survivors: int | None = None) -> None:
        """Take each candidate as far as it deserves. A race may have few places for trials."""
        board, race, running, done = self.board, self.race, list(cohort), 0
        while running and done < board.n_folds:
            n_trials = len({board.trial_of[candidate] for candidate in running})
            has_rivals = self._drops and len(running) + len(board.best) > 1
            stage = race.next_stage(done, n_trials) if has_rivals else sorted(race.order[done:])
            if not self._run_stage(running, stage, may_stop=True):
                return
            done += len(stage)
            running = [candidate for candidate in running if candidate not in board.errors]
            if running and done < board.n_folds:
                leader = race.leader([*board.best[:1], *running], done)
                self.picks.append((leader, done))
                out = race.surplus(running, done, most_survivors) if most_survivors else []
                out += race.behind([c for c in running if c not in out], leader, done)
                for candidate in out:
                    board.drop(candidate)
                running = [candidate for candidate in running if candidate not in board.dropped]
            self._count_ended(running if done < board.n_folds else [])

    def ensure_a_winner(self) -> None:
        """If none has run all folds, for lack of time or by failures, finish the best so far."""
        board = self.board
        waiting = [c for c in board.run.learners if c not in board.errors] if not board.best else []
        for candidate in sorted(waiting, key=board.standing):
            if not board.best:
                left = sorted(self.race.order[board.done[candidate] :])
                self._run_stage([candidate], left, may_stop=False)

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
                    board.table.abandon()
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

    def _count(self, trial: int) -> None:
        self._counted[trial] += 1
        self.progress.advance()

    def _count_ended(self, running: Sequence[int]) -> None:
        """Count the fits that the trials which are out no longer need."""
        for trial in self._counted.keys() - {self.board.trial_of[c] for c in running}:
            self.progress.advance(self.board.n_folds - self._counted.pop(trial))
