"""Make the result of a search from its standings."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from cvkernel.contract.adapter import FitError
from cvkernel.contract.job import ALL_ROWS
from cvkernel.engine.failures import failure
from cvkernel.engine.fitting import predict_test
from cvkernel.engine.gathering import Gatherer
from cvkernel.engine.partners import uses_partners
from cvkernel.engine.prepare import Run
from cvkernel.record.info import as_winner
from cvkernel.record.origin import origin_of
from cvkernel.record.run import Record, Training
from cvkernel.results.result import CVResult
from cvkernel.tuning import correction
from cvkernel.tuning.blending import blend_best
from cvkernel.tuning.result import SearchResult
from cvkernel.tuning.selection import Simplicity, edge_notes, finish_simplest, simplest
from cvkernel.tuning.stages import Stages
from cvkernel.tuning.standings import Standings
from cvkernel.tuning.table import shown_candidates, tabulate


@dataclass(frozen=True, eq=False)
class Outcome:
    """A search's stages, with any order of `simplicity`, and each sampled trial's `ranges`."""

    stages: Stages
    simplicity: Simplicity | None
    ranges: Mapping[int, Mapping[str, Any]] | None


def final_result(outcome: Outcome) -> SearchResult:
    """Finish the winner, with its refit and its test rows, or say why there is none."""
    stages, board = outcome.stages, outcome.stages.board
    if outcome.simplicity:
        finish_simplest(stages, outcome.simplicity)
    failed = board.errors.keys() - board.ruled_out.keys()
    errors = [board.errors[c] for c in shown_candidates(board) if c in failed]
    if not board.best and board.ruled_out and not errors:
        raise FitError(f"Every trial was {' or '.join(sorted({*board.ruled_out.values()}))}.")
    if not board.best and not errors:
        raise FitError("No candidate was tried on all folds.")
    if not board.best:
        raise FitError(
            f"All {len(errors):,} candidates failed. The first: {errors[0]}"
        ) from errors[0]
    if errors:
        warnings.warn(f"{len(errors):,} candidates failed. The first: {errors[0]}", stacklevel=4)
    for candidate in board.best[0 if outcome.simplicity else 1 :]:
        _fit_missing(stages, candidate, _for_members(board.run))
    return _result(outcome, board.run)


def partial_result(outcome: Outcome) -> SearchResult | None:
    """Return what has finished, with no refit and no test predictions."""
    if not outcome.stages.board.best:
        return None
    run = _without_refit(outcome.stages.board.run)
    return _result(outcome, replace(run, job=replace(run.job, X_test=None)))


def _without_refit(run: Run) -> Run:
    if run.job.final != "refit":
        return run
    final = replace(run.job, final="last" if run.job.plan.is_forward else "average")
    return replace(run, job=final)


def _for_members(run: Run) -> Run:
    """A blend averages its members' fold models, but those of time folds lack the latest rows."""
    return run if run.job.plan.is_forward else _without_refit(run)


def _result(outcome: Outcome, run: Run) -> SearchResult:
    stages, simplicity, ranges = outcome.stages, outcome.simplicity, outcome.ranges
    board, is_sampled = stages.board, ranges is not None
    winner, notes = simplest(stages, simplicity) if simplicity else (board.best[0], [])
    notes += edge_notes(board, winner, None if ranges is None else ranges[board.trial_of[winner]])
    _fit_missing(stages, winner, run)
    table, params = tabulate(board, stages.race, winner), board.params[winner]
    advice = stages.runner.advice(run.learners[winner])
    best = as_winner(
        _gather(board, winner, run, advice).record,
        len(table),
        params,
        sampled=is_sampled,
        one_se=bool(simplicity),
    )
    if is_sampled or (simplicity and stages.has_pruned):
        correct = None
    elif stages.has_pruned:
        correct = partial(correction.raced_score, board, stages.race.order, stages.picks)
    else:
        correct = partial(correction.corrected_score, board, simplicity)
    is_honest = not (is_sampled or stages.has_pruned)
    blend = partial(blend_best, board, partial(_member, board), is_honest)
    return SearchResult(table, params, CVResult(best), is_sampled, correct, blend, tuple(notes))


def _fit_missing(stages: Stages, candidate: int, run: Run) -> None:
    """Make the refit, and any fits that were let go while the candidate was far behind."""
    fits = stages.board.fits.setdefault(candidate, [])
    if missing := sorted(set(run.job.folds) - {fit.fold for fit in fits}):
        fits += list(stages.runner.fits({candidate: run.learners[candidate]}, missing))


def _gather(board: Standings, candidate: int, run: Run, advice: Sequence[str] = ()) -> CVResult:
    fits = {fit.fold: fit for fit in board.fits[candidate]}
    gatherer = Gatherer(run, run.learners[candidate])
    for fit in (replace(fits[fold]) for fold in run.job.folds):
        if fit.error is not None:
            raise failure(run, fit)
        if fit.model is not None:
            predict_test(run.job, fit.model, fit)
        gatherer.add(replace(fit, model=fit.model if run.job.keeps(fit.fold) else None))
    return gatherer.result(advice)


def _member(board: Standings, candidate: int) -> Record:
    """Return a candidate's record for a blend, with its fold models if they were all kept."""
    folds = {fit.fold for fit in board.fits.get(candidate, ())}
    if board.run.job.keep_models and folds.issuperset(range(board.n_folds)):
        run = (_for_members if ALL_ROWS in folds else _without_refit)(board.run)
        return _gather(board, candidate, run).record
    stored, run = board.predictions.get(candidate), _without_refit(board.run)
    learner = run.learners[candidate]
    origin = origin_of(learner, run.job, by_partners=uses_partners(run.job, learner))
    training = Training(model=learner.name, origin=origin)
    return Record(
        board.scored_rows, stored, run.scorers, training, no_models="its models were not kept"
    )
