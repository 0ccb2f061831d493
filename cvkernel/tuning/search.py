"""`search`: evaluate many candidates on one plan, under one core budget."""

import math
import numbers
import threading
import time
from collections.abc import Mapping
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from typing import Any, Literal

from cvkernel.contract.learner import Learner
from cvkernel.contract.plugins import adapt
from cvkernel.contract.seed_average import seed_average
from cvkernel.data.options import require_choice, require_count
from cvkernel.data.rows import count_rows
from cvkernel.engine.evaluate import with_defaults
from cvkernel.engine.fitting import Fit
from cvkernel.engine.many import attach_partial
from cvkernel.engine.options import Options, read_run
from cvkernel.engine.progress import Progress
from cvkernel.tuning.blending import BLEND_SIZE
from cvkernel.tuning.candidates import read_candidates, require_few
from cvkernel.tuning.outcome import Outcome, final_result, partial_result
from cvkernel.tuning.racing import Race
from cvkernel.tuning.result import SearchResult
from cvkernel.tuning.sampling.auto import auto_portfolio, auto_ranges
from cvkernel.tuning.sampling.spaces import Space, is_sampled, read_space
from cvkernel.tuning.sampling.study import open_study, probes
from cvkernel.tuning.sampling.trials import Sampler, cohort_size
from cvkernel.tuning.selection import Simplicity
from cvkernel.tuning.stages import Stages
from cvkernel.tuning.standings import Standings

_MANY_TRIALS = 100
"""What to expect of a search that only its timeout ends."""


@dataclass(frozen=True, eq=False, kw_only=True)
class SearchOptions(Options):
    """The keywords of `search`, which documents them."""

    candidates: Any
    n_trials: int | None
    timeout: float | None
    race: bool | None
    study: Any
    select: str
    simpler: Mapping[str, Any] | None

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice(self.race, "race", (True, False, None))
        require_choice(self.select, "select", ("best", "one_se"))
        if self.select == "best" and self.simpler is not None:
            raise ValueError('simpler only applies with select="one_se".')
        if self.select == "one_se" and not (isinstance(self.simpler, Mapping) and self.simpler):
            raise ValueError(
                'select="one_se" must be told which candidates are simpler, as in '
                'simpler={"C": "low"}.'
            )
        if isinstance(self.candidates, str) and self.candidates != "auto":
            raise ValueError(
                f'The only text for candidates is "auto", not {self.candidates!r:.40}.'
            )
        timeout = self.timeout
        is_number = isinstance(timeout, numbers.Real) and not isinstance(timeout, bool)
        if timeout is not None and not (is_number and 0 < timeout < math.inf):
            raise ValueError(f"timeout must be a positive number of seconds, not {timeout!r:.40}.")
        if not is_sampled(self.candidates):
            if self.n_trials is not None or self.study is not None:
                raise ValueError(
                    "Lists alone are searched in full, so n_trials and study don't apply. To "
                    "sample them, make one a distribution, such as Optuna's "
                    "CategoricalDistribution."
                )
        elif self.n_trials is not None:
            require_few(require_count(self.n_trials, "n_trials", 1))
        elif timeout is None:
            raise ValueError("Sampling needs a budget. Pass n_trials, or timeout in seconds.")

    def portfolio(self, base: Learner, n_rows: int) -> list[dict[str, Any]]:
        """Return the trials to start from."""
        return auto_portfolio(base, n_rows) if isinstance(self.candidates, str) else []

    def read(self, base: Learner, n_rows: int) -> tuple[Space | None, list[dict[str, Any]]]:
        """Return the space with some draws to check, or None with all the candidates."""
        given, space = self.candidates, None
        if is_sampled(given):
            given = auto_ranges(base, n_rows) if isinstance(given, str) else given
            space = read_space(given) if isinstance(given, Mapping) else given
        listed = read_candidates(given) if space is None else probes(space)
        if self.simpler:
            Simplicity(self.simpler).check(listed)
        return space, listed


def search(
    model: Any,
    candidates: Any,
    X: Any,
    y: Any,
    *,
    n_trials: int | None = None,
    timeout: float | None = None,
    race: bool | None = None,
    study: Any = None,
    select: Literal["best", "one_se"] = "best",
    simpler: Mapping[str, Any] | None = None,
    **options: Any,
) -> SearchResult:
    """Find the best hyperparameters by the first metric of `scoring`.

    A candidate whose fit fails is reported in the table, and the search goes on. If Ctrl-C or an
    error ends the search, the exception's `partial_result` has the trials that had finished.

    Parameters
    ----------
    model, X, y, **options
        As for `evaluate`.
    candidates
        A grid, as a dict of lists, or a list of parameter dicts: all are tried. Or a space for
        Optuna to sample: a dict that holds SciPy or Optuna distributions, a function of an Optuna
        trial that returns parameters, or "auto".
    n_trials, timeout
        The number of candidates to sample, and the seconds to search for. A space needs one.
    race
        Drop a candidate once its predictions put it behind the leader's, often after one fold.
        By default a space is raced, and a grid is not.
    study
        An Optuna study of your own, for its sampler, its storage and its constraints. Its best
        trial so far competes too.
    select, simpler
        With "one_se", the winner is the simplest candidate within one standard error of the best
        score. `simpler` says for some hyperparameters whether "low" or "high" is simpler, or lists
        their values with the simplest first. A later one only breaks ties.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.neighbors import KNeighborsClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> cvk.search(KNeighborsClassifier(), {"n_neighbors": [5, 100]}, X, y).best_params
    {'n_neighbors': 5}
    >>> sorted(cvk.search(KNeighborsClassifier(), "auto", X, y, n_trials=10).best_params)
    ['n_neighbors', 'p', 'weights']
    """
    options |= {"n_trials": n_trials, "timeout": timeout, "race": race, "study": study}
    options |= {"select": select, "simpler": simpler}
    return run_search(adapt(model), X, y, search_options(candidates, options), threading.Event())


def search_options(candidates: Any, keywords: Mapping[str, Any]) -> SearchOptions:
    """Fill in the defaults around some of `search`'s keywords."""
    own = search.__kwdefaults__ or {}
    return SearchOptions(candidates=candidates, **with_defaults(keywords, own))


def run_search(
    base: Learner,
    X: Any,
    y: Any,
    options: SearchOptions,
    cancelled: threading.Event,
    made: Mapping[tuple[int, int], Fit] | None = None,
) -> SearchResult:
    """Search until the candidates or the time are used up, or the search is `cancelled`.

    Some of a grid's fits may be `made` already, without their models.
    """
    deadline = time.monotonic() + (options.timeout or math.inf)
    space, listed = options.read(base.given(options.fit_params), count_rows(X))
    run = read_run(base, X, y, options, listed)
    board = Standings(run, BLEND_SIZE if options.keep_models else 1)
    drops = space is not None if options.race is None else options.race
    n_trials = len(listed) if space is None else options.n_trials
    # Only the winner predicts the test rows, so the leaders keep their models until the end.
    job = replace(run.job, X_test=None, final="average", keep_models=True)
    runner = replace(options, progress=False).runner(job, n_trials or _MANY_TRIALS)
    runner.made, workers = made or {}, runner.backend.n_workers
    study = space and open_study(options.study, board.scorer, job.seed)
    progress = Progress(options.progress, n_trials and n_trials * board.n_folds)
    stages = Stages(
        board,
        runner,
        progress,
        Race(board, workers, drops=drops),
        remote=workers if runner.backend.is_remote and (drops or space) else 0,
        deadline=deadline,
        cancelled=cancelled,
    )
    simplicity, sampler = Simplicity(options.simpler) if options.simpler else None, None
    if space is not None:
        first = options.portfolio(base.given(options.fit_params), count_rows(X))
        base = seed_average(base, options.n_seeds)
        sampler = Sampler(stages, base, space, study, options.study is not None, first)
    outcome = Outcome(stages, simplicity, sampler.ranges if sampler else None)
    with closing(runner), closing(progress):
        try:
            if sampler is None:
                for params, learner in zip(listed, run.learners.values(), strict=True):
                    board.trials.append([])
                    board.enter(params, learner, run.notes[learner])
                stages.run(range(len(listed)))
            else:
                sampler.run(n_trials or math.inf, cohort_size(workers))
            return final_result(outcome)
        except BaseException as error:
            with suppress(Exception):  # which would hide why the search ended
                attach_partial(error, partial_result(outcome), "trials")
            raise
