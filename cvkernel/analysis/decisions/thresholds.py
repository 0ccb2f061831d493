"""Tune the threshold of a binary result, and score each fold at one that it didn't help choose."""

import math
import numbers
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from cvkernel.analysis.decisions.calibration import on_one_scale
from cvkernel.analysis.decisions.row_costs import Chooser, by_rows, read_costs
from cvkernel.analysis.notebook_text import name_folds, number
from cvkernel.analysis.second_stage import fit_each_fold
from cvkernel.data.options import require_share
from cvkernel.data.predictions import Predictions
from cvkernel.data.rows import Rows
from cvkernel.data.targets import Target
from cvkernel.kernels.jit import Array
from cvkernel.kernels.metrics.counts import table_margins
from cvkernel.kernels.metrics.ranking import Ranked, rank_scores, sweep
from cvkernel.kernels.threads import segments_of, single_segment
from cvkernel.metrics.classification.costs import cost_scorer, row_cost_scorer
from cvkernel.metrics.scorer import Scored, Scorer, tolerant
from cvkernel.metrics.scoring import default_scorers, require_positive
from cvkernel.record.mixing import at_threshold, positive_scores
from cvkernel.record.run import Record
from cvkernel.stats.cutoffs import Measure, best_threshold

_NOTE = "Threshold: "


def tune_threshold(record: Record, metric: Any, costs: Any) -> Record:
    """Return a result that calls the positive class from the best threshold upwards."""
    _scores(record)
    if isinstance(metric, numbers.Real):
        raise TypeError(f"{metric} is no metric. For a threshold of your own, use at_threshold.")
    if costs is None:
        scorer = record.by_fold(metric)[0]
    else:
        matrix = read_costs(costs, record.scored_rows)
        scorer = cost_scorer(matrix) if matrix.ndim == 2 else row_cost_scorer(matrix)
    if scorer.needs != ("values",):
        raise ValueError(
            f"No threshold changes {scorer.name!r}, since it doesn't score labels. "
            "Choose a counting metric, such as 'f1' or 'balanced_accuracy', or pass costs."
        )
    without = _chooser(record, scorer)
    if (threshold := without(None, None)) is None:
        raise ValueError("A threshold needs both classes among the scored rows that have weight.")
    folds, threads = range(len(record.plan)), scorer.of_margins is not None
    by_fold = fit_each_fold(record.scored_rows, without, folds, threads=threads)
    return _relabelled(record, threshold, by_fold, (scorer,), _note(scorer, threshold, by_fold))


def fix_threshold(record: Record, threshold: float) -> Record:
    """Return a result that calls the positive class from `threshold` upwards, in every fold."""
    _scores(record)
    require_positive(record.settled_target, "A threshold of your own")
    if record.stored.proba is not None:
        require_share(threshold, "A threshold on probabilities", ends=True)
    elif not isinstance(threshold, numbers.Real) or math.isnan(threshold):
        raise ValueError(f"threshold must be a number, but is {threshold!r:.40}.")
    threshold = float(threshold)
    note = f"{_NOTE}{number(threshold)} as given, for every fold and for new rows."
    return _relabelled(record, threshold, [threshold] * len(record.plan), (), note)


def _scores(record: Record) -> Array:
    target = record.scored_rows.target
    if target.task != "binary":
        raise ValueError(f"A threshold needs two classes, but this task is {target.task}.")
    return positive_scores(record.stored, target.positive)


def _chooser(record: Record, scorer: Scorer) -> Callable[[Rows | None, int | None], float | None]:
    prepare = partial(by_rows if scorer.columns else _by_counts, record.scored, scorer=scorer)
    if record.uncalibrated is None and record.ingredients is None:
        choose = prepare(_scores(record))
        return lambda barred, _: choose(barred)
    # Each fold has its own curve, and a threshold means nothing on another's.
    calibrated, positive = on_one_scale(record), record.scored_rows.target.positive

    def without(barred: Rows | None, fold: int | None) -> float | None:
        scores = positive_scores(calibrated(slice(0) if barred is None else barred, fold), positive)
        return prepare(scores)(barred)

    return without


def _relabelled(
    record: Record,
    threshold: float,
    by_fold: Sequence[float | None],
    first: tuple[Scorer, ...],
    note: str,
) -> Record:
    """Label each fold at its own threshold and new rows at `threshold`, and put `first` first."""
    target = record.scored_rows.target
    stored = record.stored
    labels = stored.arrays["values"].astype(np.uint8)
    for rows, cut in zip(segments_of(record.scored.bounds), by_fold, strict=True):
        if cut is not None:
            labels[rows] = at_threshold(stored.rows(rows), cut, target).arrays["values"]
    # A scorer that takes the model has scored the model's own labels, so it can't stay.
    # Nor can a loaded metric without its function, unless it is known not to score labels.
    stale = {
        name
        for name, traits in record.metric_traits.items()
        if traits is None or traits.scores_labels or traits.takes_model
    }
    stale |= {scorer.name for scorer in first}
    others = [s for s in record.scorers if s.model_scorer is None and s.name not in stale]
    unchanged = [s.name for s in others if "values" not in s.needs]
    notes = [other for other in record.training.notes if not other.startswith(_NOTE)]
    untuned = {fold for fold, cut in enumerate(by_fold) if cut is None}
    untuned |= set(record.training.uncalibrated)
    origin = record.training.origin | {"threshold_metric": str(first[0].name) if first else None}
    return replace(
        record,
        stored=replace(stored, values=labels),
        scorers=(*first, *others) or tuple(default_scorers(target.task, stored.arrays)),
        training=replace(
            record.training, notes=[*notes, note], origin=origin, untuned=sorted(untuned)
        ),
        fold_scores={name: record.fold_scores[name] for name in unchanged},
        pooled_scores={name: record.pooled_scores[name] for name in unchanged},
        train_scores={n: scores for n, scores in record.train_scores.items() if n in unchanged},
        test=record.test and at_threshold(record.test, threshold, target),
        predictor=record.predictor and replace(record.predictor, threshold=threshold),
        fold_predictors=tuple(
            predictor if cut is None else replace(predictor, threshold=cut)
            for predictor, cut in zip(record.predictors_by_fold, by_fold, strict=False)
        ),
        threshold=threshold,
    )


def _by_counts(scored: Scored, scores: Array, scorer: Scorer) -> Chooser:
    """Prepare to choose thresholds for a metric of the four confusion counts."""

    def ranked(rows: Rows) -> Ranked:
        weights = None if scored.weights is None else scored.weights[rows]
        return rank_scores(scored.truth[rows], scored.target.positive, scores[rows], weights)

    curve = sweep(ranked(slice(None)))
    measure = Measure(partial(_gain, scorer, scored.target), scorer.of_margins is not None)
    return lambda rows: best_threshold(curve, measure, None if rows is None else ranked(rows))


def _gain(scorer: Scorer, target: Target, tables: Array) -> Array:
    """Score tables whose second class is the positive one, so that greater is better."""
    if target.positive == 0:
        tables = np.ascontiguousarray(tables[:, ::-1, ::-1])
    if scorer.of_margins is not None:
        scores = scorer.of_margins(table_margins(tables), target.positive, np.nan)
    else:
        with np.errstate(all="ignore"):  # about 0/0, at thresholds that call no row
            scores = np.array([_score_table(tolerant(scorer), target, table) for table in tables])
    return scores if scorer.greater_is_better else -scores


def _score_table(scorer: Scorer, target: Target, table: Array) -> float:
    """Give a user's metric four weighted rows or, if it takes no weights, every row."""
    cells = np.arange(4, dtype=np.uint8)
    if not scorer.takes_weights:
        cells = cells.repeat(table.ravel().astype(np.intp))
    rows = Scored(
        replace(target, truth=cells // 2),
        table.ravel() if scorer.takes_weights else None,
        Predictions(cells % 2),
        single_segment(len(cells)),
    )
    return float(scorer(rows)[0])


def _note(scorer: Scorer, threshold: float, by_fold: list[float | None]) -> str:
    note = f"{_NOTE}{number(threshold)} for new rows, tuned for {scorer.name}."
    if tuned := [cut for cut in by_fold if cut is not None]:
        note += (
            " Folds are scored at thresholds chosen without their rows, from "
            f"{number(min(tuned))} to {number(max(tuned))}."
        )
    if untuned := [fold for fold, cut in enumerate(by_fold) if cut is None]:
        note += (
            f" Metrics of labels leave out {name_folds(untuned)}: the training rows have no "
            "predictions for both classes to choose from."
        )
    return note
