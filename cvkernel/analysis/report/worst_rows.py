"""The rows, or the queries, that were predicted worst."""

from typing import Any

import numpy as np

from cvkernel.analysis.report.parts import LeftOut, Table, amount, label, score
from cvkernel.data.wording import listed
from cvkernel.kernels.jit import Array
from cvkernel.metrics.names import built_in_name
from cvkernel.metrics.scorer import Scored
from cvkernel.record.run import Record

NO_ROW_ERRORS = "A custom task's predictions have no known error for a single row."


def counting_rows(record: Record) -> Array:
    """Return the positions of the rows that are scored, and have some weight."""
    mask, weights = record.scored_rows.mask, record.scored_rows.weights
    return np.flatnonzero(mask if weights is None else mask & (weights > 0))


def row_errors(record: Record) -> Array:
    """Return each row's absolute error, or the share of its labels that are wrong."""
    truth, values = record.scored_rows.target.truth, record.oof.arrays["values"]
    is_regression = record.task == "regression"
    errors = np.abs(np.subtract(truth, values, dtype=float)) if is_regression else truth != values
    return np.asarray(errors.reshape(len(errors), -1).mean(axis=1))


def worst_rows(record: Record, count: int) -> Table:
    """Tabulate the `count` worst."""
    if record.task == "custom":
        raise LeftOut(NO_ROW_ERRORS)
    if record.task == "ranking":
        return _worst_queries(record, count)
    caption, name, values, sign = _measure(record)
    rows = counting_rows(record)
    rows = rows[_least(sign * values[rows], count)]
    if sign < 0:
        rows = rows[values[rows] > 0]
    if not len(rows):
        return Table("No row is predicted wrongly.")
    index, truth = record.scored_rows.index, record.scored_rows.target.truth
    cells = [
        [
            label(row if index is None else index[row]),
            _written(record, truth[row]),
            _written(record, record.oof.arrays["values"][row]),
            score(values[row]),
        ]
        for row in rows.tolist()
    ]
    key = "position" if index is None else label(index.name or "index")
    caption += " Each row's predictions are averaged over the repeats." * (
        record.plan.n_repeats > 1
    )
    n_texts = 1 if record.task == "regression" and truth.ndim == 1 else 3
    return Table(caption, [key, "true", "predicted", name], cells, n_texts)


def _measure(record: Record) -> tuple[str, str, Array, int]:
    """Return a caption, a measure's name, its value in each row, and 1 if low values are bad."""
    target, proba, decision = record.scored_rows.target, record.oof.proba, record.oof.decision
    if record.task == "regression":
        name = "mean " * (target.truth.ndim == 2) + "absolute error"
        return "The rows with the largest errors.", name, row_errors(record), -1
    if record.task == "multilabel":
        caption = "The rows with the most wrong labels."
        return caption, "share of labels wrong", row_errors(record), -1
    every = np.arange(len(target.truth))
    if proba is not None:
        caption = "The rows whose true class the model thought least likely. Check their labels."
        return caption, "probability of the true class", proba[every, target.truth], 1
    if decision is None:
        raise LeftOut("This result has only labels, so no mistake is worse than another.")
    if decision.ndim == 1:
        own = np.where(target.truth == 1, decision, -decision)
    else:
        own = decision[every, target.truth]
    caption = "The rows whose true class had the lowest decision value. Check their labels."
    return caption, "decision value of the true class", own, 1


def _least(values: Array, count: int) -> Array:
    """Return the positions of the least values, in order, with ties in the order of the rows."""
    cut = np.partition(values, min(count, len(values)) - 1)[min(count, len(values)) - 1]
    near = np.flatnonzero(~(values > cut))
    return near[np.argsort(values[near], kind="stable")[:count]]


def _written(record: Record, value: Any) -> str:
    if record.classes is None:
        return listed(value.tolist(), 4, amount) if np.ndim(value) else score(float(value))
    chosen = np.flatnonzero(value) if record.task == "multilabel" else [value]
    return listed(record.classes[chosen].tolist(), 6, label) or "(none)"


def _worst_queries(record: Record, count: int) -> Table:
    scorer = record.scorers[0]
    if scorer.tasks != ("ranking",) or built_in_name(scorer) is None:
        scorer = record.scorer_for("ndcg")
    rows, groups = counting_rows(record), record.plan.groups
    assert groups is not None
    rows = rows[np.argsort(groups.codes[rows], kind="stable")]
    codes, starts, sizes = np.unique(groups.codes[rows], return_index=True, return_counts=True)
    target = record.scored_rows.target.take(rows)
    bounds = np.append(starts, len(rows))
    scores = scorer(Scored(target, None, record.oof.rows(rows), bounds, rows=rows))
    cells = [
        [label(groups.classes[codes[query]]), f"{sizes[query]:,}", score(scores[query])]
        for query in _least(scores, count)
    ]
    return Table("The queries with the lowest scores.", ["query", "rows", scorer.name], cells)
