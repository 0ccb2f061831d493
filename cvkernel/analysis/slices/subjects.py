"""One row per subject, from the mean prediction of its rows."""

from bisect import bisect_left
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from cvkernel.analysis.prediction_table import folds_and_repeats
from cvkernel.analysis.slices.keys import Keys, read_keys
from cvkernel.analysis.slices.subject_folds import plan_of_subjects
from cvkernel.data.columns import refuse_rows
from cvkernel.data.custom import are_same, require_averageable
from cvkernel.data.options import require_choice
from cvkernel.data.predictions import Predictions
from cvkernel.data.targets import Target
from cvkernel.folds.plan import FoldPlan
from cvkernel.folds.queries import with_queries
from cvkernel.kernels.folds.split import rows_by_id
from cvkernel.kernels.jit import Array, frozen
from cvkernel.kernels.threads import segments_of
from cvkernel.metrics.scorer import Scorer
from cvkernel.metrics.scoring import check_scorers, default_scorers, read_scoring
from cvkernel.record.averaging import Average
from cvkernel.record.run import Record
from cvkernel.record.scored_rows import ScoredRows

Targets = Literal["mean"] | None
Weights = Literal["sum", "mean", "equal"] | None


def aggregate(record: Record, by: Any, scoring: Any, targets: Targets, weights: Weights) -> Record:
    """Return a record of the subjects, which has the same folds and no models."""
    require_choice(targets, "targets", ("mean", None))
    require_choice(weights, "weights", ("sum", "mean", "equal", None))
    if record.threshold is not None:
        raise ValueError(
            "This result's threshold is for single rows, and not for a subject's mean. "
            "Aggregate first, then set the threshold."
        )
    if record.task == "custom":
        for array in record.stored.arrays.values():
            require_averageable(array, "Combine the rows of to_frame() yourself.")
    keys = read_keys(record, by)
    if (missing := keys.labels.to_frame().isna().any(axis=1).to_numpy()).any():
        refuse_rows(by, missing[keys.codes], "by", "missing", "Give every row a subject.")
    plan = plan_of_subjects(record, keys)
    masses = _weights(record.scored_rows.weights, keys, weights)
    target = _target(record.scored_rows.target, keys, targets, plan, masses)
    stored = _mean_predictions(record, keys)
    scorers, dropped = _scorers(record, scoring, stored)
    settled = replace(target, pos_code=record.settled_target.pos_code)
    check_scorers(scorers, settled, stored.arrays, masses is not None, keys.labels)
    notes = [f"Each row is a subject: the mean prediction of its rows, of {len(keys.codes):,}."]
    if dropped:
        notes.append(f"Left out, since they are known for single rows only: {', '.join(dropped)}.")
    training = record.training
    return Record(
        ScoredRows(plan, target, masses, keys.labels),
        stored,
        tuple(scorers),
        replace(
            training,
            origin=training.origin | {"aggregated": True},
            final=None,
            notes=[*training.notes, *notes],
        ),
        no_models="its rows are subjects, and the models predict single rows",
        weights=record.weights,
    )


def _first_odd_row(values: Array, keys: Keys) -> int | None:
    """Find the first row whose value is not that of its subject's first row."""
    usual = values[keys.first][keys.codes]
    if are_same(values, usual):
        return None
    rows = range(len(values))
    return bisect_left(rows, True, key=lambda r: not are_same(values[: r + 1], usual[: r + 1]))


def _target(
    target: Target, keys: Keys, rule: Targets, plan: FoldPlan, weights: Array | None
) -> Target:
    if target.queries is not None and (row := _first_odd_row(target.queries, keys)) is not None:
        raise ValueError(
            f"The subject {keys.name(row)} is in several queries. Pass by=[queries, subjects]."
        )
    truth = target.truth[keys.first]
    if rule == "mean":
        if target.task not in ("regression", "ranking"):
            raise ValueError(f'targets="mean" is for amounts, but this task is {target.task}.')
        columns = target.truth.reshape(len(keys.codes), -1).T
        truth = np.column_stack([_means(column, keys) for column in columns]).reshape(truth.shape)
    elif (row := _first_odd_row(target.truth, keys)) is not None:
        advice = (
            'Pass targets="mean" to score their mean.'
            if target.task in ("regression", "ranking")
            else "Add y to the keys, as by=[subjects, y], or score the rows with score(by=)."
        )
        raise ValueError(
            f"The subject {keys.name(row)} has different targets, at rows "
            f"{keys.first[keys.codes[row]]} and {row}. {advice}"
        )
    if target.queries is not None and plan.groups is not None and plan.groups.counts.max() == 1:
        raise ValueError(
            "Each query would have one subject, and so nothing to rank. For a score per query, "
            "use score(by=)."
        )
    return with_queries(replace(target, truth=frozen(truth), queries=None), plan, None, weights)


def _means(values: Array, keys: Keys) -> Array:
    # Summing about the first value leaves one that never varies exactly as it is.
    first = values[keys.first].astype(np.float64)
    return first + np.bincount(keys.codes, values - first[keys.codes]) / np.bincount(keys.codes)


def _weights(weights: Array | None, keys: Keys, rule: Weights) -> Array | None:
    if rule is None and weights is not None:
        raise ValueError(
            "The rows have a sample_weight, so say what a subject weighs: pass weights= "
            '"sum" or "mean" for that of its rows, or "equal".'
        )
    if rule == "sum":
        return np.bincount(keys.codes, weights).astype(np.float64)
    return None if weights is None or rule == "equal" else _means(weights, keys)


def _mean_predictions(record: Record, keys: Keys) -> Predictions:
    """Average each subject's rows in each fold, as the fold models' predictions are averaged."""
    subjects = keys.codes[record.scored_rows.order[0]]
    cells = folds_and_repeats(record)[0] * len(keys.labels) + subjects
    _, cells, sizes = np.unique(cells, return_inverse=True, return_counts=True)
    order, bounds = rows_by_id(cells, len(sizes))
    turns, edges = rows_by_id(np.arange(len(order)) - bounds[:-1].repeat(sizes), int(sizes.max()))
    average = Average(record.scored_rows.target, len(sizes))
    for turn in segments_of(edges):  # the first row of every subject, then the second, and so on
        positions = order[turns[turn]]
        average.add(record.stored.rows(positions), cells[positions])
    return average.mean()


def _scorers(record: Record, scoring: Any, stored: Predictions) -> tuple[list[Scorer], list[str]]:
    """Return the subjects' metrics, and the names of the rows' metrics that can't be kept."""
    if scoring is not None:
        scorers = read_scoring(scoring, record.scored_rows.target.task)
        if any(scorer.by_segment is None for scorer in scorers):
            raise ValueError("A scorer that takes the model can't score subjects. Use a Metric.")
        return scorers, []
    kept = [s for s in record.scorers if s.by_segment is not None and not s.columns]
    dropped = [str(scorer.name) for scorer in record.scorers if scorer not in kept]
    if not kept and record.task == "custom":
        raise ValueError(f"{', '.join(dropped)} can't score subjects. Pass a Metric as scoring=.")
    return kept or default_scorers(record.scored_rows.target.task, stored.arrays), dropped
