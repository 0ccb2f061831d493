"""One fit: train, stop early, predict. This is what runs on a worker."""

import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from cvkernel.contract.fold import EarlyStopping, TrainingFold
from cvkernel.contract.job import Job, cut_params, per_row_params
from cvkernel.contract.learner import Learner
from cvkernel.data.labels import positions_in
from cvkernel.data.predictions import Output, Predictions
from cvkernel.data.rows import Rows, as_indices, count_rows
from cvkernel.engine.partners import PartnerFits, uses_partners
from cvkernel.kernels.jit import Array
from cvkernel.kernels.threads import single_segment
from cvkernel.metrics.scorer import Scored, Scorer
from cvkernel.record.alignment import align
from cvkernel.record.models import FoldModel


@dataclass(eq=False)
class Fit:
    """What one candidate gave on one fold. A failure is a value too, so that it can travel."""

    candidate: int
    fold: int
    valid: Predictions | None = None
    test: Predictions | None = None
    model: FoldModel | None = None
    fit_time: float = 0.0
    predict_time: float = 0.0
    best_iteration: int | None = None
    history: dict[str, list[float]] = field(default_factory=dict)
    model_scores: dict[str, Any] = field(default_factory=dict)
    train_scores: dict[str, Any] = field(default_factory=dict)
    shortcut: str | None = None
    resumed: bool = False
    declined: bool = False
    shortcut_fault: str | None = None
    error: Exception | None = None

    def note_training(self, learner: Learner, fitted: Any) -> None:
        """Record the training curves and the stopping point."""
        self.history = learner.history(fitted)
        if learner.stops_early:
            self.best_iteration = learner.best_iteration(fitted)


def fit_fold(
    job: Job,
    learner: Learner,
    fit: Fit,
    threads: int,
    cancelled: threading.Event,
    partners: PartnerFits,
) -> Fit:
    """Fill in `fit` the ordinary way."""
    started = time.perf_counter()
    try:
        train, valid = job.split(fit.fold)
        fitted, rows = _train(job, learner, fit, train, valid, threads, cancelled, partners)
        fit.fit_time = time.perf_counter() - started
        columns = rows if learner.pairwise else None
        apply_model(job, fold_model(job, learner, fitted, job.seen(train), columns), fit, valid)
    except Exception as error:
        fit.error, fit.fit_time = error, fit.fit_time or time.perf_counter() - started
    return fit


def fold_model(
    job: Job, learner: Learner, fitted: Any, seen: Array | None, columns: Array | None = None
) -> FoldModel:
    """A model may know fewer classes than it has `seen`, if some rows only count as unlabelled."""
    own = learner.fitted_classes(fitted)
    classes = None if job.target is None else job.target.classes
    if own is not None and seen is not None and classes is not None and len(own) < len(seen):
        positions = positions_in(classes, own)
        seen = positions if (positions >= 0).all() else seen
    return FoldModel(learner, fitted, seen, columns)


def _train(
    job: Job,
    learner: Learner,
    fit: Fit,
    train: Array,
    valid: Rows | None,
    threads: int,
    cancelled: threading.Event,
    partners: PartnerFits,
) -> tuple[Any, Array]:
    """Return the fitted model and the rows that it was last fitted on."""
    training = partial(
        job.training, fit.fold, threads=threads, cancelled=cancelled, pairwise=learner.pairwise
    )
    if job.stopped is not None:
        return learner.refit(training(train), job.stopped), train
    fitted, rows, refits = None, train, True
    if uses_partners(job, learner):
        fitted = partners.stopped(job, learner, fit.fold, threads, cancelled)
    if fitted is None:
        rows, stop = job.hold_out(train, valid) if learner.stops_early else (train, None)
        fitted, fit.shortcut = _fit(learner, training(rows, stop=stop))
        rule = job.stopping
        wanted = rule.refit if isinstance(rule, EarlyStopping) else rule == "auto" or valid is None
        refits = stop is not None and wanted
    fit.note_training(learner, fitted)
    if refits and learner.can_refit and not cancelled.is_set():
        return learner.refit(training(train), fitted), train
    return fitted, rows


def _fit(learner: Learner, fold: TrainingFold) -> tuple[Any, str | None]:
    """Return a fitted model, and the shortcuts that were taken inside it."""
    return learner.fit(fold), ", ".join(sorted(fold.shortcuts or ())) or None


def apply_model(
    job: Job,
    model: FoldModel,
    fit: Fit,
    valid: Rows | None,
    answer: Mapping[Output, Any] | None = None,
    train_answer: Mapping[Output, Any] | None = None,
) -> None:
    """Predict the scored rows, unless a shortcut has the `answer`, and the test rows."""
    started = time.perf_counter()
    target, outputs = job.target, job.outputs(model.learner.outputs)
    scorers = job.model_scorers
    if target is not None and outputs and valid is not None:
        try:
            if answer is None:
                found = model.predict(job.X, valid, target, outputs)
            else:
                n_rows = valid.stop - valid.start if isinstance(valid, slice) else len(valid)
                found = align(answer, n_rows, target, model.seen)
            arrays = found.arrays
            fit.valid = Predictions(**{output: arrays[output] for output in outputs})
        except Exception:
            if not job.fallback_scorers or answer is not None:
                raise
            scorers = job.fallback_scorers
    predict_test(job, model, fit)
    if valid is not None:
        fit.model_scores = score_rows(job, model, valid, scorers)
    fit.predict_time += time.perf_counter() - started
    if job.train_scorers and valid is not None:
        train = job.split(fit.fold)[0]
        try:
            fit.train_scores = score_rows(job, model, train, job.train_scorers, train_answer)
        except Exception:
            if not job.fallback_scorers:
                raise
            fit.train_scores = score_rows(job, model, train, job.fallback_scorers)
    fit.model = model if job.keeps(fit.fold) else None


def predict_test(job: Job, model: FoldModel, fit: Fit) -> None:
    """Predict the test rows, if there are any and this fold's model is one that should."""
    if job.target is not None and job.X_test is not None and job.predicts_new_rows(fit.fold):
        rows = slice(0, count_rows(job.X_test))
        fit.test = model.predict(job.X_test, rows, job.target, job.outputs(model.learner.outputs))


def score_rows(
    job: Job,
    model: FoldModel,
    rows: Rows,
    scorers: tuple[Scorer, ...],
    answer: Mapping[Output, Any] | None = None,
) -> dict[str, Any]:
    """Score some rows while the model is at hand."""
    if not scorers:
        return {}
    rows = as_indices(rows)
    n_rows = job.plan.n_rows - job.n_extra
    rows = rows[rows < n_rows] if job.n_extra else rows
    params = cut_params(job.score_params, per_row_params(job.score_params, n_rows), rows)
    scores, scored = {}, None
    for scorer in scorers:
        if scorer.model_scorer is not None:
            given = job.view(model), model.inputs(job.X, rows), job.targets_as_given(rows)
            scores[scorer.name] = scorer.model_scorer(
                *given, **params if scorer.takes_weights else {}
            )
        elif job.target is not None:
            scored = scored or Scored(
                job.target.take(rows),
                params.get("sample_weight"),
                model.predict(job.X, rows, job.target, job.outputs(model.learner.outputs))
                if answer is None
                else align(answer, len(rows), job.target, model.seen),
                single_segment(len(rows)),
                lenient=True,
                rows=rows,
            )
            scores[scorer.name] = scorer(scored).item()
    return scores
