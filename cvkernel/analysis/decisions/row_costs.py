"""Read a matrix of costs, and choose thresholds where a cost or a metric differs by row."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from cvkernel.data.columns import as_numbers, require_finite, require_length
from cvkernel.data.rows import Rows, require_same_order
from cvkernel.kernels.jit import Array
from cvkernel.metrics.scorer import Scored, Scorer
from cvkernel.record.scored_rows import ScoredRows
from cvkernel.stats.row_cutoffs import Gain, best_by_calls, best_by_sum, row_gains

Chooser = Callable[[Rows | None], float | None]
"""Returns the best threshold without some of the stored predictions, if both classes are left."""


def read_costs(costs: Any, scored_rows: ScoredRows) -> Array:
    """Return `costs[true][predicted]` as a matrix, or as one per row if an entry is a column."""
    labels = np.asarray(scored_rows.target.classes).tolist()
    try:
        if isinstance(costs, pd.DataFrame):
            costs = costs.loc[labels, :].T.loc[labels, :].T.to_numpy()
        elif isinstance(costs, Mapping):
            costs = [[costs[true][called] for called in labels] for true in labels]
        (a, b), (c, d) = costs
        cells = [cell if np.ndim(cell) else np.float64(cell) for cell in (a, b, c, d)]
    except (KeyError, IndexError, TypeError, ValueError):
        cells = [np.nan]
    if not all(np.ndim(cell) == 1 if np.ndim(cell) else np.isfinite(cell) for cell in cells):
        raise ValueError(
            f"costs must give a finite number as costs[true][predicted] for the classes {labels}: "
            "a 2 × 2 matrix in that order, or a dict of dicts. An entry may also be a column."
        )
    names = [f"costs[{true!r}][{called!r}]" for true in labels for called in labels]
    entries = np.broadcast_arrays(*map(partial(_entry, scored_rows), cells, names))
    matrix = np.stack(entries, axis=-1, dtype=np.float64).reshape(*entries[0].shape, 2, 2)
    usual = matrix.reshape(-1, 2, 2).max(axis=0)  # single rows may be cheaper to get wrong
    if (usual < usual.diagonal()[:, None]).any():
        raise ValueError(
            "In costs, a mistake is cheaper than the right answer. Rows are the true classes and "
            "columns the predicted ones. Negate a matrix of gains."
        )
    return matrix


def _entry(scored_rows: ScoredRows, cell: Any, name: str) -> Any:
    if not np.ndim(cell):
        return cell
    require_length(len(cell), name, scored_rows.plan.n_rows, "y")
    require_same_order(scored_rows.index, cell, name)
    require_finite(cell, name)
    return as_numbers(cell, name)


def by_rows(scored: Scored, scores: Array, scorer: Scorer) -> Chooser:
    """Prepare to choose thresholds for costs by row, or for a `Metric` with columns."""
    costs = scorer.columns["costs"] if scorer.on_rows is None else None
    assert scored.rows is not None
    scored, positive = scored.only("values"), scored.truth == scored.target.positive
    order = np.argsort(scores)[::-1]
    if scored.weights is not None:
        order = order[scored.weights[order] > 0]
    gain_on = partial(_gain_on, scorer, scored)
    if costs is None:
        gains = _measured_gains(gain_on, scored, order, positive)
    else:
        paid, called = costs[scored.rows, scored.truth], scored.target.positive
        gains = paid[:, 1 - called] - paid[:, called]
        gains = gains if scored.weights is None else gains * scored.weights

    def without(barred: Rows | None) -> float | None:
        allowed = np.ones(len(scores), bool)
        if barred is not None:
            allowed[barred] = False
        rows = order[allowed[order]]
        if np.count_nonzero(positive[rows]) in (0, len(rows)):
            return None
        if costs is not None:
            return best_by_sum(scores[rows], gains[rows])
        with _quietly():
            return best_by_calls(scores[rows], positive[rows], gains[rows], gain_on(rows))

    return without


def _measured_gains(
    gain_on: Callable[[Array], Gain], scored: Scored, order: Array, positive: Array
) -> Array:
    """Measure each row once, however many repeats have scored it."""
    assert scored.rows is not None
    _, first, copies = np.unique(scored.rows[order], return_index=True, return_inverse=True)
    gains = np.zeros(len(positive))
    with _quietly():
        gains[order] = row_gains(gain_on, order[first], positive[order[first]])[copies]
    return gains


def _gain_on(scorer: Scorer, scored: Scored, rows: Array) -> Gain:
    assert scorer.on_rows is not None
    score, sign = scorer.on_rows(scored.take(rows)), 1 if scorer.greater_is_better else -1
    positive = bool(scored.target.positive)

    def gain(called: Array) -> float:
        try:
            return sign * float(score((called == positive).view(np.uint8)))
        except Exception:  # these calls, or these few rows, may not suit it
            return np.nan

    return gain


@contextmanager
def _quietly() -> Iterator[None]:
    """Silence warnings about 0/0, at thresholds that call no row."""
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        yield
