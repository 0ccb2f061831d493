"""Calibrate a result's probabilities, and score each fold with curves that it didn't help fit."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, get_args

import numpy as np

from cvkernel.analysis.notebook_text import name_folds
from cvkernel.analysis.second_stage import fit_each_fold
from cvkernel.data.options import require_choice
from cvkernel.data.predictions import Predictions, concatenate
from cvkernel.data.rows import Rows
from cvkernel.data.targets import Target
from cvkernel.kernels.jit import Array
from cvkernel.kernels.threads import segments_of
from cvkernel.metrics.names import BUILT_IN
from cvkernel.metrics.scorer import Scorer
from cvkernel.record.calibrator import Calibrator, Evidence, evidence_of
from cvkernel.record.mixing import mix
from cvkernel.record.run import Record
from cvkernel.stats.calibrators import Method, fit_curve


def calibrate(record: Record, method: Method) -> Record:
    """Return a result whose probabilities are calibrated, in its folds and for new rows."""
    _require_scores(record, method)
    mixed = record.ingredients.uncalibrated if record.ingredients else []
    target, without = record.scored_rows.target, _fitter(record, record.stored, method, mixed)
    if (overall := without(slice(0))) is None:
        raise ValueError("Calibration needs two classes among the scored rows that have weight.")
    by_fold = fit_each_fold(record.scored_rows, without, threads=True)
    unfitted = [fold for fold, found in enumerate(by_fold) if found is None]
    if record.stored.proba is None:
        for fold in unfitted:
            by_fold[fold] = _class_shares(record, fold)
    parts = map(record.stored.rows, segments_of(record.scored.bounds))
    stored = concatenate(
        [
            replace(part, decision=None) if own is None else own.apply(part, target)
            for part, own in zip(parts, by_fold, strict=True)
        ]
    )
    training = replace(
        record.training,
        notes=[*record.training.notes, _note(record, method, unfitted)],
        origin=record.training.origin | {"calibration": method},
        uncalibrated=sorted({*unfitted, *record.training.uncalibrated}),
    )
    return replace(
        record,
        stored=stored,
        uncalibrated=record.stored if record.task == "binary" else None,
        scorers=_scorers(record.scorers),
        training=training,
        fold_scores={},
        pooled_scores={},
        train_scores={},
        test=record.test and overall.apply(record.test, target),
        predictor=record.predictor and replace(record.predictor, calibrator=overall),
        fold_predictors=tuple(
            replace(predictor, calibrator=own)
            for predictor, own in zip(record.predictors_by_fold, by_fold, strict=False)
        ),
    )


def on_one_scale(record: Record) -> Callable[[Rows, int | None], Predictions]:
    """Prepare to predict all rows as one fold does, or new rows do, from the rows that it bars."""
    target, blend = record.scored_rows.target, record.ingredients

    def member(
        raw: Predictions, method: Any, ignored: Sequence[int] = ()
    ) -> Callable[[Rows], Predictions]:
        without = method and _fitter(record, raw, method, ignored)
        return lambda barred: (
            curve.apply(raw, target) if without and (curve := without(barred)) else raw
        )

    if record.uncalibrated is not None:
        method = record.training.origin["calibration"]
        own = member(record.uncalibrated, method, blend.uncalibrated if blend else ())
        if (saved := record.calibrator) is None:
            return lambda barred, _: own(barred)
        shipped = saved.apply(record.uncalibrated, target)  # an earlier release may have fitted it
        return lambda barred, fold: shipped if fold is None else own(barred)
    assert blend is not None
    members = [*map(member, blend.raw, blend.methods)]

    def blended(barred: Rows, fold: int | None) -> Predictions:
        weights = np.asarray(record.weights) if fold is None else blend.fold_weights[fold]
        return mix([own(barred) for own in members], weights, blend.knots, target)

    return blended


def _require_scores(record: Record, method: Method) -> None:
    require_choice(method, "method", get_args(Method))
    if not record.scored_rows.target.has_classes:
        raise ValueError(f"Calibration is for classes, but this task is {record.task}.")
    if record.stored.proba is None and record.stored.decision is None:
        raise ValueError(
            "Calibration needs probabilities or decision values, but there are only labels."
        )
    if record.threshold is not None:
        raise ValueError(
            "Calibrating would move the scores under this result's threshold. Calibrate first, "
            "then set the threshold."
        )
    origin = record.training.origin
    if origin.get("calibration") and not origin.get("aggregated"):
        raise ValueError("This result is already calibrated. Calibrate the one that it came from.")


def _fitter(
    record: Record, stored: Predictions, method: Method, ignored: Sequence[int] = ()
) -> Callable[[Rows], Calibrator | None]:
    """Prepare to fit without some of the stored predictions, if that leaves two outcomes."""
    scored = record.scored
    evidence = evidence_of(stored, scored.target)
    counts = np.ones(len(scored.truth), bool) if scored.weights is None else scored.weights > 0
    for fold in ignored:  # whose scores are on another scale
        counts[scored.bounds[fold] : scored.bounds[fold + 1]] = False
    copies = len(scored.truth) / np.count_nonzero(record.scored_rows.mask)

    def without(barred: Rows) -> Calibrator | None:
        allowed = counts.copy()
        allowed[barred] = False
        rows = np.flatnonzero(allowed)
        target = scored.target.take(rows)
        if not len(rows) or target.truth.min() == target.truth.max():
            return None
        weights = None if scored.weights is None else scored.weights[rows]
        return _fit(method, [each.take(rows) for each in evidence], target, weights, copies)

    return without


def _fit(
    method: Method, evidence: list[Evidence], target: Target, weights: Array | None, copies: float
) -> Calibrator:
    floors, truth = tuple(each.floors() for each in evidence), target.truth
    first = int(target.task == "binary")
    hits = (truth[:, k] == 1 if truth.ndim == 2 else truth == first + k for k in range(len(floors)))
    curves = (
        fit_curve(method, each.scores(floor), hit, weights, copies)
        for each, floor, hit in zip(evidence, floors, hits, strict=True)
    )
    return Calibrator(method, tuple(curves), floors)


def _class_shares(record: Record, fold: int) -> Calibrator:
    """Give a fold that has only decision values, and no curve, its training rows' class shares."""
    train, weights = record.plan[fold][0], record.scored_rows.weights
    train = train if len(train) else record.plan[fold][1]  # an assessment trains on none
    if weights is not None and weights[train].any():
        train = train[weights[train] > 0]
    weights = weights[train] if weights is not None and weights[train].any() else None
    width = int(np.prod(record.stored.arrays["decision"].shape[1:]))
    blank = [Evidence(np.zeros(len(train)), None)] * width
    shares = _fit("sigmoid", blank, record.scored_rows.target.take(train), weights, 1)
    return replace(shares, relabels=False)


def _scorers(scorers: Sequence[Scorer]) -> tuple[Scorer, ...]:
    """Keep the metrics that can score again, and see that one of them judges probabilities."""
    kept = [s for s in scorers if s.by_segment is not None and s.is_served_by(("values", "proba"))]
    has_loss = any(scorer.needs == ("proba",) or scorer.name == "log_loss" for scorer in kept)
    return (*kept, *[BUILT_IN["log_loss"]] * (not has_loss))


def _note(record: Record, method: Method, unfitted: list[int]) -> str:
    note = f"Calibration: {method}. Folds are scored with curves fitted without their rows."
    if unfitted:
        note += (
            f" Only metrics of order score {name_folds(unfitted)}: the training rows have no "
            "predictions for two classes to fit a curve on."
        )
    return note
