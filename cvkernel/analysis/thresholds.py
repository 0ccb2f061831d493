"""Tune the threshold of a binary result, and score each fold at one that it didn't help choose."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from cvkernel.analysis.report import name_folds, number
from cvkernel.analysis.second_stage import fit_each_fold
from cvkernel.data.predictions import Predictions
from cvkernel.data.rows import Rows
from cvkernel.data.targets import Target
from cvkernel.kernels.counts import table_margins
from cvkernel.kernels.jit import Array
from cvkernel.kernels.ranking import Ranked, rank_scores, sweep
from cvkernel.kernels.threads import segments_of, single_segment
from cvkernel.metrics.costs import cost_scorer
from cvkernel.metrics.scorer import Scored, Scorer
from cvkernel.record.mixing import at_threshold, positive_scores
from cvkernel.record.run import Record
from cvkernel.stats.cutoffs import Measure, best_threshold

_NOTE = "Threshold: "


def tune_threshold(record: Record, metric: Any, costs: Any) -> Record:
    """Return a result that calls the positive class from the best threshold upwards."""
    target = record.scored_rows.target
    if target.task != "binary":
        raise ValueError(f"A threshold needs two classes, but this task is {target.task}.")
    scores = positive_scores(record.stored, target.positive)
    scorer = record.by_fold(metric)[0] if costs is None else _cost_scorer(costs, target)
    if scorer.needs != ("values",):
        raise ValueError(
            f"No threshold changes {scorer.name!r}, since it doesn't score labels. "
            "Choose a counting metric, such as 'f1' or 'balanced_accuracy', or pass costs."
        )
    threshold, by_fold = _choose(record, scores, scorer)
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
    others = [
        s for s in record.scorers if s.model_scorer is None and s.name not in {scorer.name, *stale}
    ]
    unchanged = [s.name for s in others if "values" not in s.needs]
    notes = [note for note in record.training.notes if not note.startswith(_NOTE)]
    return replace(
        record,
        stored=replace(stored, values=labels),
        scorers=(scorer, *others),
        training=replace(record.training, notes=[*notes, _note(scorer, threshold, by_fold)]),
        fold_scores={name: record.fold_scores[name] for name in unchanged},
        pooled_scores={name: record.pooled_scores[name] for name in unchanged},
        train_scores={n: scores for n, scores in record.train_scores.items() if n in unchanged},
        test=record.test and at_threshold(record.test, threshold, target),
        predictor=record.predictor and replace(record.predictor, threshold=threshold),
        threshold=threshold,
    )


def _choose(record: Record, scores: Array, scorer: Scorer) -> tuple[float, list[float | None]]:
    """Return the best threshold for all rows, and the best without each fold."""
    scored, target = record.scored, record.scored_rows.target

    def ranked(rows: Rows) -> Ranked:
        weights = None if scored.weights is None else scored.weights[rows]
        return rank_scores(scored.truth[rows], target.positive, scores[rows], weights)

    def without(rows: Rows) -> float | None:
        return best_threshold(curve, measure, ranked(rows))

    curve = sweep(ranked(slice(None)))
    measure = Measure(partial(_gain, scorer, target), scorer.of_margins is not None)
    threshold = best_threshold(curve, measure)
    if threshold is None:
        raise ValueError("A threshold needs both classes among the scored rows that have weight.")
    return threshold, fit_each_fold(record.scored_rows, without, threads=measure.built_in)


def _gain(scorer: Scorer, target: Target, tables: Array) -> Array:
    """Score tables whose second class is the positive one, so that greater is better."""
    if target.positive == 0:
        tables = np.ascontiguousarray(tables[:, ::-1, ::-1])
    if scorer.of_margins is not None:
        scores = scorer.of_margins(table_margins(tables), target.positive, np.nan)
    else:
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore")  # about 0/0, at thresholds that call no row
            scores = np.array([_score_table(scorer, target, table) for table in tables])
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
    try:
        return float(scorer(rows)[0])
    except ZeroDivisionError:
        return np.nan


def _cost_scorer(costs: Any, target: Target) -> Scorer:
    labels = np.asarray(target.classes).tolist()
    try:
        if isinstance(costs, pd.DataFrame):
            costs = costs.loc[labels, :].T.loc[labels, :].T
        elif isinstance(costs, Mapping):
            costs = [[costs[true][called] for called in labels] for true in labels]
        matrix = np.array(costs, np.float64)
    except (KeyError, IndexError, TypeError, ValueError):
        matrix = np.empty(0)
    if matrix.shape != (2, 2) or not np.isfinite(matrix).all():
        raise ValueError(
            f"costs must give a finite number as costs[true][predicted] for the classes {labels}: "
            "a 2 × 2 matrix in that order, or a dict of dicts."
        )
    if (matrix < matrix.diagonal()[:, None]).any():
        raise ValueError(
            "In costs, a mistake is cheaper than the right answer. Rows are the true classes and "
            "columns the predicted ones. Negate a matrix of gains."
        )
    return cost_scorer(matrix)


def _note(scorer: Scorer, threshold: float, by_fold: list[float | None]) -> str:
    note = f"{_NOTE}{number(threshold)} for new rows, tuned for {scorer.name}."
    if tuned := [cut for cut in by_fold if cut is not None]:
        note += (
            " Folds are scored at thresholds chosen without their rows, from "
            f"{number(min(tuned))} to {number(max(tuned))}."
        )
    if untuned := [fold for fold, cut in enumerate(by_fold) if cut is None]:
        note += (
            f" The labels of {name_folds(untuned)} are unchanged: the training rows have no "
            "predictions for both classes to choose from."
        )
    return note
