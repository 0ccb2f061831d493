"""Find the best of all distinct thresholds, for a measure of the four confusion counts."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from cvkernel.kernels.jit import Array
from cvkernel.kernels.metrics.ranking import Ranked, Sweep

_ROUNDING = 1e-12


class Measure(NamedTuple):
    """`gain` maps tables of the shape (thresholds, true, called) to values, greater being better.

    One that isn't `built_in` is slow to call, and might fall when a row is put right.
    """

    gain: Callable[[Array], Array]
    built_in: bool


def best_threshold(curve: Sweep, measure: Measure, without: Ranked | None = None) -> float | None:
    """Return the highest threshold with the greatest gain on the rows of `curve`, less `without`.

    That is infinity if it is best to call no row positive, and None unless both classes are left.
    No threshold in a run of them can beat the run's fewest false positives paired with its most
    true ones, so a run is opened only if that pair could win.
    """
    if not len(curve.thresholds):
        return None
    counts = _counter(curve, without)
    starts, stops = np.array([0]), np.array([len(curve.thresholds)])
    totals = counts(stops)[0]
    if not totals.all():
        return None

    def gain(called: Array) -> Array:
        rest = totals - called
        return measure.gain(
            np.stack([np.where(rest > _ROUNDING * totals, rest, 0), called], axis=2)
        )

    best, winner, pieces = -np.inf, 0, 128
    while len(starts):
        edges = starts[:, None] + (stops - starts)[:, None] * np.arange(pieces + 1) // pieces
        points = np.unique(edges)
        called = counts(points)
        values = np.fmax(gain(called), -np.inf)
        best, winner = _first_best(np.append(values, best), np.append(points, winner))
        wide = np.diff(edges) > 1
        starts, stops = edges[:, :-1][wide], edges[:, 1:][wide]
        if len(starts):
            first = points.searchsorted(starts)
            bound = gain(np.column_stack([called[first, 0], called[first + 1, 1]]))
            slack = _slack(best)
            ends = np.maximum(values[first], values[first + 1])
            if measure.built_in or not (bound < ends - slack).any():
                lost = np.where(starts < winner, bound < best - slack, bound <= best + slack)
                starts, stops = starts[~lost], stops[~lost]
                pieces = 16 if measure.built_in else 4
            else:
                pieces = int((stops - starts).max())
    return float(curve.thresholds[winner - 1]) if winner else np.inf


def _slack(value: float) -> float:
    return _ROUNDING * max(abs(value), 0.01) if np.isfinite(value) else 0.0


def _first_best(values: Array, points: Array) -> tuple[float, int]:
    """Break ties towards the highest threshold, which is never the score of a left-out row."""
    best = float(values.max())
    return best, int(points[values >= best - _slack(best)].min())


def _counter(curve: Sweep, without: Ranked | None) -> Callable[[Array], Array]:
    """Return a function that counts each class's rows at or above the first so many thresholds."""
    sides = curve.false_positives, curve.true_positives
    left_out = () if without is None else without[:2]
    masses = [
        None if weights is None else np.append(0, np.cumsum(weights[::-1]))
        for weights in (() if without is None else without[2:])
    ]

    def counts(points: Array) -> Array:
        called = np.column_stack([side[points - 1] for side in sides])
        for side, (scores, mass) in enumerate(zip(left_out, masses, strict=True)):
            above = len(scores) - scores.searchsorted(curve.thresholds[points - 1])
            if mass is None:
                called[:, side] -= above
            else:
                rest = called[:, side] - mass[above]
                called[:, side] = np.where(rest > _ROUNDING * called[:, side], rest, 0)
        called[points == 0] = 0
        return called

    return counts
