"""Prediction intervals and sets for new rows, from the fold models and their held-out errors."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from cvkernel.data import containers
from cvkernel.data.options import require_share
from cvkernel.data.predictions import Predictions
from cvkernel.data.rows import count_rows, take_rows
from cvkernel.kernels.jit import Array
from cvkernel.kernels.threads import chunks
from cvkernel.record.run import Record
from cvkernel.record.scored_rows import ScoredRows
from cvkernel.stats.conformal import HeldOut, held_out, interval_ends, plausible, spare_weight

_MOST_PREDICTIONS = 1 << 22
"""New rows go in batches of this many predictions, as leave-one-out has a model per row."""


def predict_interval(record: Record, X: Any, level: float) -> pd.DataFrame:
    """Return the columns `low` and `high`, each with a column per output if there are several."""
    if record.scored_rows.target.has_classes:
        raise ValueError(f"This task is {record.task}, so it has no intervals. Use predict_set.")
    rank = _ranker(record, level, "prediction intervals")
    target, predictors = record.scored_rows.target, record.predictors_by_fold
    errors = np.subtract(record.scored.truth, record.stored.arrays["values"], dtype=np.float64)
    outputs = [rank(column) for column in np.abs(errors).reshape(len(errors), -1).T]
    if not (n_rows := count_rows(X)):
        raise ValueError("X has no rows.")
    ends = np.empty((n_rows, 2, len(outputs)))
    for rows in chunks(n_rows, max(_MOST_PREDICTIONS // (len(predictors) * len(outputs)), 1)):
        batch, size = take_rows(X, rows), rows.stop - rows.start
        predictions = np.empty((len(outputs), size, len(predictors)))
        for fold, predictor in enumerate(predictors):
            values = predictor.predict(batch, target).arrays["values"]
            predictions[:, :, fold] = values.reshape(size, -1).T
        for output, residuals in enumerate(outputs):
            ends[rows, :, output] = np.column_stack(interval_ends(residuals, predictions[output]))
    columns = pd.Index(["low", "high"])
    if errors.ndim > 1:
        names = pd.Index(target.names or range(len(outputs)), tupleize_cols=False)
        columns = pd.MultiIndex.from_product([columns, names])
    return pd.DataFrame(ends.reshape(n_rows, -1), containers.copy_of_index(X), columns)


def predict_set(record: Record, X: Any, level: float) -> pd.DataFrame:
    """Return a boolean column per class or label."""
    if record.task == "regression":
        raise ValueError("This task is regression, so it has no classes. Use predict_interval.")
    rank = _ranker(record, level, "prediction sets")
    target, truth = record.scored_rows.target, record.scored.truth
    scores = _class_scores(record.stored)
    if record.task == "multilabel":
        # A row is covered if all its labels are, so the least likely of them scores it.
        own = np.where(truth, scores, -np.inf).max(axis=1)
    else:
        own = scores[np.arange(len(truth)), truth]
    by_fold = (_class_scores(p.predict(X, target)) for p in record.predictors_by_fold)
    return pd.DataFrame(plausible(rank(own), by_fold), containers.copy_of_index(X), record.classes)


def _class_scores(predictions: Predictions) -> Array:
    """Score how badly each class fits each row."""
    scores = predictions.decision if predictions.proba is None else predictions.proba
    if scores is None:
        raise ValueError(
            "Prediction sets need probabilities or decision values, but there are only labels."
        )
    both = np.column_stack([-scores, scores]) if scores.ndim == 1 else scores
    return -both.astype(np.float64)


def _ranker(record: Record, level: float, what: str) -> Callable[[Array], HeldOut]:
    """Check that CV+ holds at this level, and return what sorts the scored rows' scores for it."""
    level = require_share(level, "level")
    if cause := _obstacle(record):
        raise ValueError(f"This result has no {what}: {cause}.")
    weights, n_units = _row_weights(record.scored_rows)
    n_repeats = record.plan.n_repeats
    if (spare := spare_weight(n_units, n_repeats, level)) < 0:
        units = "rows" if record.plan.groups is None else "groups"
        highest = math.floor(1e6 * n_units / (n_units + n_repeats)) / 1e6
        raise ValueError(
            f"level={level} needs at least {math.ceil(level / (1 - level) - 1e-6):,} scored "
            f"{units}{' per repeat' * (n_repeats > 1)}, but there are {n_units // n_repeats:,}. "
            f"Ask for a level of at most {highest}, or score more {units}."
        )
    return partial(held_out, bounds=record.scored.bounds, weights=weights, spare=spare)


def _obstacle(record: Record) -> str | None:
    """Say why the held-out errors can't stand for a new row's, if so."""
    weights = record.scored.weights
    if record.task == "ranking":
        return "a ranker's scores only order a query's rows, and don't estimate their relevance"
    if record.task == "custom":
        return "a custom task doesn't say how far a prediction is from its target"
    if record.plan.is_forward:
        return (
            "its folds run forward in time, and the errors of the past set no bound on those of "
            "the future. If the order of the rows doesn't matter, evaluate with shuffled folds"
        )
    if record.training.optimistic:
        return (
            "its fits stopped on the scored fold, so their errors there are too small. "
            'Evaluate with early_stopping="auto"'
        )
    if weights is not None and np.ptp(weights):
        return (
            "sample_weight makes some rows count more, and CV+ covers rows that count alike. "
            "Pass the weights as fit_weight, which only the fits use"
        )
    if record.predictors_by_fold:
        return None
    if record.predictor is None:
        return f"CV+ needs each fold's model, and there are none, as {record.no_models}"
    if record.predictor.knots is not None:
        return 'a blend by rank depends on the other rows\' scores. Blend with method="mean"'
    return (
        "CV+ needs each fold's models, and not all were kept. Get the result from evaluate with "
        "keep_models=True. For a blend, get each member that way and pass them to cvk.blend"
    )


def _row_weights(scored_rows: ScoredRows) -> tuple[Array, int]:
    """Give each scored row, or else each group of a fold, a weight of one. Return their number too.

    New groups are like the old ones, but new rows are not: a large group would stand for many.
    """
    (rows, bounds), groups = scored_rows.order, scored_rows.plan.groups
    if groups is None:
        return np.ones(len(rows)), len(rows)
    folds = np.repeat(np.arange(len(bounds) - 1), np.diff(bounds))
    cells = folds * len(groups.classes) + groups.codes[rows]
    _, units, sizes = np.unique(cells, return_inverse=True, return_counts=True)
    return 1 / sizes[units], len(sizes)
