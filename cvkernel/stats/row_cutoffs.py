"""Find the best threshold for a measure that depends on which rows are called, not only how many.

Most such measures, like a cost in money, are a sum with a term per row, perhaps divided by a total.
One running sum of the terms then scores every threshold.
"""

from collections.abc import Callable

import numpy as np

from cvkernel.kernels.jit import Array
from cvkernel.kernels.metrics.ranking import rank_scores, sweep
from cvkernel.kernels.threads import chunks
from cvkernel.stats.cutoffs import Measure, best_threshold

Gain = Callable[[Array], float]
"""Scores some rows, given which of them are called positive. Greater is better."""

_BLOCK = 128
_ANCHORS = 16
_CHECKS = 24
_ROUNDING = 1e-12
_NOISE = 1e-9


def row_gains(gain_on: Callable[[Array], Gain], rows: Array, positive: Array) -> Array:
    """Measure what calling each of `rows` adds to a gain, with one small call per row.

    A mean or a ratio scales its terms by the rows at hand. So each block is joined by the same few
    anchor rows, and what it gains to put those right is the unit.
    """
    sides = [np.flatnonzero(positive == side) for side in (False, True)]
    anchors = np.concatenate([side[:: len(side) // _ANCHORS + 1] for side in sides])
    gains = np.empty(len(rows))
    for block in chunks(len(rows), _BLOCK):
        size = block.stop - block.start
        gain = gain_on(np.append(rows[block], rows[anchors]))
        called = np.append(np.zeros(size, bool), ~positive[anchors])
        wrong = gain(called)
        called[size:] = positive[anchors]
        values = [gain(called)]
        for row in range(size):
            called[row] = True
            values.append(gain(called))
        gains[block] = np.diff(values) / abs(values[0] - wrong)
    return gains


def running_gains(scores: Array, gains: Array) -> tuple[Array, Array]:
    """For rows by falling score, return how many each threshold calls, and their total gain."""
    stops = np.concatenate([[0], np.flatnonzero(scores[1:] != scores[:-1]) + 1, [len(scores)]])
    return stops, np.append(0, np.cumsum(gains))[stops]


def best_by_sum(scores: Array, gains: Array) -> float:
    """Return the highest threshold at which the called rows' gains have their greatest sum."""
    stops, totals = running_gains(scores, gains)
    return _threshold(scores, stops[_first_best(totals)])


def best_by_calls(scores: Array, positive: Array, gains: Array, gain: Gain) -> float:
    """Return the highest threshold with the greatest `gain`, for rows by falling score.

    `gains` are its `row_gains`. Their sum decides if `gain` is seen to follow it. If not, runs of
    thresholds are skipped where no row is better called wrongly, and otherwise all are tried.
    """
    stops, totals = running_gains(scores, gains)
    places = np.arange(len(scores))
    if np.isfinite(totals).all():
        best = _first_best(totals)
        spread = np.linspace(0, len(stops) - 1, _CHECKS), np.geomspace(1, len(stops) - 1, _CHECKS)
        tried = np.unique(np.concatenate([*spread, [best]]).astype(np.intp))
        if _is_rising_line(totals[tried], np.array([gain(places < n) for n in stops[tried]])):
            return _threshold(scores, stops[best])
        if (np.where(positive, gains, -gains) >= -_ROUNDING * abs(gains).max()).all():
            return _best_by_bounds(scores, positive, gain)
    values = np.fmax([gain(places < stop) for stop in stops], -np.inf)
    return _threshold(scores, stops[_first_best(values)])


def _is_rising_line(x: Array, y: Array) -> bool:
    low, high = x.argmin(), x.argmax()
    if not (np.isfinite(y).all() and y[high] > y[low]):
        return False
    line = y[low] + (x - x[low]) / (x[high] - x[low]) * (y[high] - y[low])
    return bool(abs(y - line).max() <= _NOISE * (y[high] - y[low]))


def _best_by_bounds(scores: Array, positive: Array, gain: Gain) -> float:
    """Search as for a counting metric: a table stands for calling each class's highest rows."""
    place = np.where(positive, np.cumsum(positive), np.cumsum(~positive))

    def of_tables(tables: Array) -> Array:
        calls = tables[:, :, 1]
        return np.array([gain(place <= np.where(positive, true, false)) for false, true in calls])

    curve = sweep(rank_scores(positive, 1, scores))
    found = best_threshold(curve, Measure(of_tables, built_in=False))
    assert found is not None
    return found


def _first_best(values: Array) -> int:
    scale = abs(values[np.isfinite(values)]).max(initial=0)
    return int(np.argmax(values >= values.max() - _ROUNDING * scale))


def _threshold(scores: Array, n_called: int) -> float:
    return float(scores[n_called - 1]) if n_called else np.inf
