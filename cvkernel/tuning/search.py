"""`search`: evaluate many candidates on one plan, under one core budget."""

import warnings
from contextlib import closing
from dataclasses import replace
from typing import Any

from cvkernel.contract.adapter import FitError
from cvkernel.contract.learner import Learner
from cvkernel.contract.plugins import adapt
from cvkernel.engine.evaluate import options_of
from cvkernel.engine.failures import failure
from cvkernel.engine.fitting import predict_test
from cvkernel.engine.gathering import Gatherer
from cvkernel.engine.options import read_run
from cvkernel.engine.prepare import Candidates, Run
from cvkernel.engine.runner import Runner
from cvkernel.results.result import CVResult
from cvkernel.tuning import racing
from cvkernel.tuning.candidates import read_candidates
from cvkernel.tuning.correction import corrected_score
from cvkernel.tuning.leaderboard import Leaderboard
from cvkernel.tuning.result import SearchResult
from cvkernel.tuning.table import tabulate

_RACE_LEADERS = 8


def search(
    model: Any, candidates: Any, X: Any, y: Any, *, race: bool = False, **options: Any
) -> SearchResult:
    """Find the best parameters by the first metric of `scoring`.

    Parameters
    ----------
    model, X, y, **options
        As for `evaluate`.
    candidates
        A grid, as a dict of lists, or a list of parameter dicts.
    race
        From the second fold on, drop the candidates that a paired test finds clearly behind.

    A candidate whose fit fails is reported in the table, and the search goes on.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.neighbors import KNeighborsClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> cvk.search(KNeighborsClassifier(), {"n_neighbors": [5, 100]}, X, y).best_params
    {'n_neighbors': 5}
    """
    listed, keywords = read_candidates(candidates), options_of(options)
    run = read_run(Candidates(adapt(model), listed), X, y, keywords)
    learners = run.learners
    # Only the winner predicts the test rows, so the leaders keep their models until the end.
    job = replace(run.job, X_test=None, final="average", keep_models=True)
    runner = keywords.runner(job, len(learners))
    leaderboard = Leaderboard(run, _RACE_LEADERS if race else 1)
    with closing(runner):
        finishers = _compete(runner, leaderboard, dict(learners), len(run.job.plan), race)
        errors = {c: failure(run, fit) for c, fit in leaderboard.failures.items()}
        first_error = next(iter(errors.values()), None)
        if not finishers:
            raise FitError(
                f"All {len(learners):,} candidates failed or were dropped. The first: {first_error}"
            ) from first_error
        if errors:
            warnings.warn(
                f"{len(errors):,} candidates failed. The first: {first_error}", stacklevel=2
            )
        winner = max(finishers, key=lambda candidate: leaderboard.merits[candidate])
        best = _result_of(run, runner, leaderboard, winner, learners[winner])
    predictions, scored_rows, scorer, seed = (
        leaderboard.predictions,
        best.record.scored_rows,
        run.scorers[0],
        run.job.seed,
    )
    # The first folds of a race chose the survivors, and so can't also judge them.
    first_fold = racing.BURN_IN if len(finishers) + len(errors) < len(learners) else 0
    return SearchResult(
        tabulate(
            leaderboard, listed, {candidate: str(error) for candidate, error in errors.items()}
        ),
        listed[winner],
        best,
        lambda: corrected_score(
            scored_rows, scorer, map(predictions.get, finishers), len(finishers), seed, first_fold
        ),
    )


def _compete(
    runner: Runner, leaderboard: Leaderboard, alive: dict[int, Learner], n_folds: int, race: bool
) -> list[int]:
    """Run the stages, and return the candidates that finish all folds."""
    for stage in racing.stages(n_folds, race):
        with closing(runner.fits(alive, stage)) as fits:
            for fit in fits:
                leaderboard.add(fit, stage)
        out = alive.keys() & leaderboard.failures.keys()
        running, done = [c for c in alive if c not in out], stage[-1] + 1
        if running and done < n_folds:
            behind = racing.clearly_behind(leaderboard.fold_merits(running, done))
            out |= {candidate for candidate, is_out in zip(running, behind, strict=True) if is_out}
        for candidate in out:
            leaderboard.retire(candidate)
            runner.progress.advance(n_folds - done)
            del alive[candidate]
        if not alive:
            break
    return list(alive)


def _result_of(
    run: Run, runner: Runner, leaderboard: Leaderboard, winner: int, learner: Learner
) -> CVResult:
    """Finish the winner: any fits that weren't kept, the refit, and the test rows."""
    fits = {fit.fold: fit for fit in leaderboard.fits.get(winner, ())}
    if missing := [fold for fold in run.job.folds if fold not in fits]:
        fits |= {fit.fold: fit for fit in runner.fits({winner: learner}, missing)}
    gatherer = Gatherer(run, learner)
    for fit in map(fits.__getitem__, run.job.folds):
        if fit.error is not None or fit.model is None:
            raise failure(run, fit)
        predict_test(run.job, fit.model, fit)
        gatherer.add(replace(fit, model=fit.model if run.job.keeps(fit.fold) else None))
    return gatherer.result()
