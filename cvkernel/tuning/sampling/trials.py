"""Ask a study for cohorts of trials, and tell it how they did."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from cvkernel.contract.learner import Learner, find_shortcuts
from cvkernel.contract.shortcut import FoldSet
from cvkernel.engine.prepare import check_learner
from cvkernel.metrics.scoring import check_scorers
from cvkernel.tuning.sampling.auto import ROUNDS
from cvkernel.tuning.sampling.spaces import Space
from cvkernel.tuning.sampling.study import RANDOM_TRIALS, draw, optuna
from cvkernel.tuning.stages import Stages

_PREFIXES = "tree prefixes"
_ONE_IN = 4
"""A sampler draws ever more near-ties, which are hardly worth telling apart. So few go on."""
_SHARES = (1 / 2, 1 / 4)
"""The shorter models that a trial also tries. Each costs a prediction, and no fit."""


def cohort_size(workers: int) -> int:
    """Count the trials to ask for at once. Fewer would learn sooner, but leave workers idle."""
    return max(4, 2 * workers)


@dataclass(eq=False)
class Sampler:
    """Draws candidates of a `base` learner from a `space`."""

    stages: Stages
    base: Learner
    space: Space
    study: Any
    _known: dict[str, list[int]] = field(default_factory=dict)
    _is_exhausted: bool = False

    def run(self, n_trials: float, size: int) -> None:
        """Run cohorts of `size` until the trials or the time are used up."""
        wanted = max(size, RANDOM_TRIALS)
        while n_trials > 0 and not self._is_exhausted:
            count, wanted = int(min(wanted, n_trials)), size
            self._run_cohort(count)
            n_trials -= count
            if self.stages.is_over():
                return

    def _run_cohort(self, count: int) -> None:
        board, asked = self.stages.board, dict[Any, list[int] | None]()
        first = len(board.params)
        try:
            for _ in range(count):
                asked[trial := self.study.ask()] = []
                asked[trial] = self._enter(trial)
            cohort = [c for c in range(first, len(board.params)) if c not in board.errors]
            n_fitted = len({board.trial_of[candidate] for candidate in cohort})
            self.stages.progress.advance((count - n_fitted) * board.n_folds)
            self.stages.run(cohort, math.ceil(count / _ONE_IN))
        finally:
            for trial, candidates in asked.items():
                self._tell(trial, candidates)

    def _enter(self, trial: Any) -> list[int] | None:
        """Return a trial's candidates, which are an earlier one's if it drew the same."""
        board, params = self.stages.board, draw(self.space, trial)
        if params is None:
            return None
        key = repr([trial.params, params])
        is_plain = all(isinstance(value, int | float | str | None) for value in params.values())
        board.trials.append(self._known.get(key, []))
        if not board.trials[-1]:
            try:
                learner = self._learner(params)
                board.enter(params, learner, self._check(learner))
            except Exception as error:
                board.fail(board.enter(params, None, []), error)
            else:
                self._enter_shorter(trial, params, learner)
            if is_plain:
                self._known[key] = board.trials[-1]
        return board.trials[-1]

    def _learner(self, params: Mapping[str, Any]) -> Learner:
        return self.base.with_params(params).given(self.stages.board.run.job.params)

    def _check(self, learner: Learner) -> list[str]:
        board = self.stages.board
        run, rows = board.run, board.scored_rows
        check_scorers(list(run.scorers), rows.target, learner.outputs, rows.weights is not None)
        return check_learner(run.job, learner)

    def _enter_shorter(self, trial: Any, params: dict[str, Any], learner: Learner) -> None:
        """Add models with fewer trees, wherever the trial's own fit answers them."""
        board = self.stages.board
        for name, drawn, rounds in _fewer_rounds(trial, params):
            fewer = params | {name: rounds}
            if not self._would_draw(trial.params | {drawn: rounds}, fewer):
                continue
            shorter = self._learner(fewer)
            pair, folds = [_last(learner), _last(shorter)], FoldSet(board.run.job, [0])
            if any(shortcut.name == _PREFIXES for shortcut in find_shortcuts(pair, folds)):
                board.enter(fewer, shorter, board.run.notes[learner])

    def _would_draw(self, values: Mapping[str, Any], params: Mapping[str, Any]) -> bool:
        """The user's function may derive other hyperparameters from the number of trees."""
        try:
            return repr(draw(self.space, optuna().trial.FixedTrial(values))) == repr(params)
        except Exception:  # it asked for what only another real trial has
            return False

    def _tell(self, trial: Any, candidates: list[int] | None) -> None:
        board, states = self.stages.board, optuna().trial.TrialState
        # Without a complete candidate to pair it with, a score on some folds could seem to win.
        score = self.stages.race.estimate(candidates[0]) if candidates and board.best else math.nan
        try:
            if not candidates or not math.isfinite(score):
                self.study.tell(trial, state=states.PRUNED if candidates is None else states.FAIL)
                return
            trial.set_user_attr("folds", board.done[candidates[0]])
            best = board.best_of(candidates)
            if best != candidates[0] and math.isfinite(self.stages.race.estimate(best)):
                self._add_shorter(trial, board.params[candidates[0]], best)
            self.study.tell(trial, score)
        except RuntimeError as error:  # a sampler of a finite space ends by calling Study.stop
            if "Study.stop" not in str(error):
                raise
            self._is_exhausted = True

    def _add_shorter(self, trial: Any, params: Mapping[str, Any], candidate: int) -> None:
        board, names = self.stages.board, _rounds_names(trial, params)
        assert names is not None
        finished = optuna().trial.create_trial(
            params=trial.params | {names[1]: board.params[candidate][names[0]]},
            distributions=trial.distributions,
            value=self.stages.race.estimate(candidate),
            user_attrs={"folds": board.done[candidate], "prefix of": trial.number},
        )
        self.study.add_trial(finished)


def _last(learner: Learner) -> Learner:
    """Return the end of a pipeline, or the first step that keeps the shortcuts from it."""
    if learner.first is None or not learner.has_shortcuts:
        return learner
    return _last(learner.first.rest)


def _rounds_names(trial: Any, params: Mapping[str, Any]) -> tuple[str, str] | None:
    """Name the number of trees in the model and in the trial, if it was drawn from a range."""
    for name, value in params.items():
        short = name.rpartition("__")[2]
        for drawn in (name, short) if short in ROUNDS else ():
            is_range = isinstance(
                trial.distributions.get(drawn), optuna().distributions.IntDistribution
            )
            if is_range and trial.params[drawn] == value:
                return name, drawn
    return None


def _fewer_rounds(trial: Any, params: Mapping[str, Any]) -> Iterator[tuple[str, str, int]]:
    """Yield both names of the number of trees, with smaller values that are in its range."""
    if (names := _rounds_names(trial, params)) is not None:
        name, allowed = names[0], trial.distributions[names[1]]
        for share in _SHARES:
            steps = round((share * params[name] - allowed.low) / allowed.step)
            if steps >= 0 and (rounds := allowed.low + steps * allowed.step) < params[name]:
                yield *names, rounds
