"""Ask a study for cohorts of trials, and tell it how they did."""

import math
import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

from cvkernel.contract.learner import Learner, find_shortcuts
from cvkernel.contract.shortcut import FoldSet
from cvkernel.engine.prepare import check_learner
from cvkernel.metrics.scoring import check_scorers
from cvkernel.tuning.sampling.auto import ROUNDS
from cvkernel.tuning.sampling.spaces import Space
from cvkernel.tuning.sampling.study import (
    RANDOM_TRIALS,
    best_trial,
    draw,
    is_feasible,
    optuna,
    redraw,
)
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
    """Draws candidates of a `base` learner from a `space`, those of the `portfolio` first.

    The user's own study gets just the trials that it has drawn, and none with fewer trees.
    `ranges` has the distributions that each of the board's trials was drawn from.
    """

    stages: Stages
    base: Learner
    space: Space
    study: Any
    is_users: bool
    portfolio: list[dict[str, Any]]
    ranges: dict[int, Mapping[str, Any]] = field(default_factory=dict)
    _known: dict[str, list[int]] = field(default_factory=dict)
    _seen: set[int] = field(default_factory=set)
    _is_exhausted: bool = False

    def run(self, n_trials: float, size: int) -> None:
        """Run cohorts of `size` until the trials or the time are used up."""
        wanted = max(size, RANDOM_TRIALS)
        is_default = type(self.study.sampler) is optuna().samplers.TPESampler
        if is_default and not self.study.get_trials(deepcopy=False):
            for params in self.portfolio[: int(min(wanted, n_trials))]:
                self.study.enqueue_trial(params)
        self._run_studys_best()
        while n_trials > 0 and not self._is_exhausted:
            count, wanted = int(min(wanted, n_trials)), size
            self._run_cohort(count)
            n_trials -= count
            if self.stages.is_over():
                return
        self._run_studys_best()  # another process may share the study

    def _run_studys_best(self) -> None:
        """Let a trial from outside this search compete. Its fits are not in the study."""
        best = best_trial(self.study) if self.is_users else None
        if best is None or best.number in self._seen:
            return
        self._seen.add(best.number)
        if candidates := self._enter(*redraw(self.space, best)):
            self.stages.run_uncounted(candidates)
        else:
            warnings.warn(
                f"Trial {best.number} is the study's best, but can't win: these candidates don't "
                f"allow {best.params}.",
                stacklevel=5,
            )

    def _run_cohort(self, count: int) -> None:
        board, asked = self.stages.board, dict[Any, list[int] | None]()
        first = len(board.params)
        with ExitStack() as ends:  # which ends every trial, whatever is raised
            for _ in range(count):
                asked[trial := self.study.ask()] = []
                ends.callback(self._tell, trial, asked)
                self._seen.add(trial.number)
                asked[trial] = self._enter(trial, draw(self.space, trial))
            cohort = [c for c in range(first, len(board.params)) if c not in board.errors]
            n_fitted = len({board.trial_of[candidate] for candidate in cohort})
            self.stages.progress.advance((count - n_fitted) * board.n_folds)
            while asked:
                self.stages.run(cohort, math.ceil(count / _ONE_IN))
                self._tell_or_revive(asked)

    def _tell_or_revive(self, asked: dict[Any, list[int] | None]) -> None:
        """A sampler judges constraints once it is told. Others may have lost to one that fails."""
        board = self.stages.board
        n_out = len(board.ruled_out)
        for trial in [t for t, own in asked.items() if any(map(board.is_complete, own or ()))]:
            self._tell(trial, asked)
        if len(board.ruled_out) > n_out:
            board.dropped.difference_update(c for own in asked.values() for c in own or ())
        else:
            for trial in [*asked]:
                self._tell(trial, asked)

    def _enter(self, trial: Any, params: dict[str, Any] | None) -> list[int] | None:
        """Return a trial's candidates, which are an earlier one's if it drew the same."""
        if params is None:
            return None
        board, key = self.stages.board, repr([trial.params, params])
        is_plain = all(isinstance(value, int | float | str | None) for value in params.values())
        self.ranges[len(board.trials)] = _ranges(trial, params)
        board.trials.append(self._known.get(key, []))
        if not board.trials[-1]:
            try:
                learner = self._learner(params)
                board.enter(params, learner, self._check(learner))
            except Exception as error:
                board.fail(board.enter(params, None, []), error)
            else:
                if not self.is_users:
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
        """The user's function may derive hyperparameters or constraints from the trees' number."""
        trial = optuna().trial.FixedTrial(values)
        try:
            is_same = repr(draw(self.space, trial)) == repr(params)
        except Exception:  # it asked for what only another real trial has
            return False
        return is_same and not getattr(trial, "constraints", None)

    def _tell(self, trial: Any, asked: dict[Any, list[int] | None]) -> None:
        """End a trial that is still among those `asked`."""
        if trial not in asked:
            return
        board, states, candidates = self.stages.board, optuna().trial.TrialState, asked.pop(trial)
        score, state, estimate = None, states.FAIL, self.stages.race.estimate
        try:
            if candidates is None or (candidates and candidates[0] in board.ruled_out):
                state = states.PRUNED
            # Without a complete candidate to pair it with, a score on some folds could seem to win.
            elif candidates and board.best and math.isfinite(mean := estimate(candidates[0])):
                trial.set_user_attr("folds", board.done[candidates[0]])
                best = board.best_of(candidates)
                if best != candidates[0] and math.isfinite(estimate(best)):
                    self._add_shorter(trial, board.params[candidates[0]], best)
                score, state = mean, states.COMPLETE
        finally:
            try:
                self.study.tell(trial, score, state)
            except RuntimeError as error:  # a sampler of a finite space ends by calling Study.stop
                if "Study.stop" not in str(error):
                    raise
                self._is_exhausted = True
        if candidates and not is_feasible(self.study.get_trials(deepcopy=False)[trial.number]):
            board.rule_out(candidates, "infeasible", ValueError("It breaks a constraint."))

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


def _drawn_as(trial: Any, params: Mapping[str, Any]) -> dict[str, str]:
    """Return the trial's name for each hyperparameter that is just what a range gave."""
    ranges = {name for name, own in trial.distributions.items() if hasattr(own, "low")}
    drawn = {name: value for name, value in trial.params.items() if name in ranges}
    return {
        name: own
        for name, value in params.items()
        for own in (name.rpartition("__")[2], name)
        if own in drawn and isinstance(value, int | float) and drawn[own] == value
    }


def _ranges(trial: Any, params: Mapping[str, Any]) -> dict[str, Any]:
    distributions = trial.distributions
    return {name: distributions[own] for name, own in _drawn_as(trial, params).items()}


def _rounds_names(trial: Any, params: Mapping[str, Any]) -> tuple[str, str] | None:
    """Name the number of trees in the model and in the trial, if it was drawn from a range."""
    for name, drawn in _drawn_as(trial, params).items():
        if name.rpartition("__")[2] in ROUNDS and isinstance(trial.params[drawn], int):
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
