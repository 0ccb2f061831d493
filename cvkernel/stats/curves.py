"""Reduce any number of scored rows to the few points that a figure needs."""

import numpy as np

from cvkernel.kernels.jit import Array
from cvkernel.kernels.metrics.ranking import Ranked, curve_areas, sweep
from cvkernel.kernels.threads import map_chunks

GRID = np.linspace(0, 1, 401)
_SAMPLE = 1 << 16
_RARE = 0.1


def roc_points(ranked: Ranked) -> tuple[Array, float]:
    """Return the true positive rate at each false positive rate of `GRID`, and the exact AUC."""
    curve = sweep(ranked)
    false, true = curve.false_positives, curve.true_positives
    after = false.searchsorted(GRID * false[-1], "right")
    points = np.unique(np.clip([after - 1, after], 0, len(false) - 1))
    near = np.append(0, false[points] / false[-1]), np.append(0, true[points] / true[-1])
    return np.interp(GRID, *near), curve_areas(curve)[0]


def precision_points(ranked: Ranked) -> tuple[Array, float]:
    """Return the precision where each recall of `GRID` is first reached, and the exact average."""
    curve = sweep(ranked)
    false, true = curve.false_positives, curve.true_positives
    points = true.searchsorted(np.maximum(GRID * true[-1], np.finfo(float).tiny))
    return true[points] / (true[points] + false[points]), curve_areas(curve)[1]


def net_benefits(ranked: Ranked, thresholds: Array) -> tuple[Array, float]:
    """Return the net benefit of treating from each threshold upwards, and the positive share."""
    curve = sweep(ranked)
    reached = len(curve.thresholds) - curve.thresholds[::-1].searchsorted(thresholds)
    false, true = np.append(0, curve.false_positives), np.append(0, curve.true_positives)
    harms, total = false[reached] * thresholds / (1 - thresholds), false[-1] + true[-1]
    return (true[reached] - harms) / total, float(true[-1] / total)


def is_lopsided(proba: Array) -> bool:
    """Tell whether an event is predicted to be rare, or nearly certain."""
    return not _RARE <= _sample(proba).mean() <= 1 - _RARE


def equal_bins(values: Array, bins: int) -> Array:
    """Return the inner edges of bins with about equally many rows."""
    return np.unique(np.quantile(_sample(values), np.arange(1, bins) / bins))


def lopsided_bins(proba: Array, bins: int) -> Array:
    """Return the inner edges of bins that share out the rows and the rarer outcome, half and half.

    With equally many rows, one bin would hold nearly all the rows that matter.
    """
    ordered = np.sort(_sample(proba)).astype(np.float64)
    rarer = ordered if ordered.mean() < 0.5 else 1 - ordered
    mass = np.cumsum(rarer + (rarer.mean() or 1))
    return np.unique(ordered[mass.searchsorted(np.arange(1, bins) / bins * mass[-1])])


def reliability(
    truth: Array, predicted: Array, weights: Array | None, edges: Array
) -> tuple[Array, Array]:
    """Return the mean prediction and the mean truth in each bin of the predictions."""

    def total(rows: slice) -> list[Array]:
        cells = np.zeros(rows.stop - rows.start, np.intp)
        for edge in edges:
            cells += predicted[rows] > edge
        mass = np.ones(len(cells)) if weights is None else weights[rows]
        terms = mass, mass * predicted[rows], mass * truth[rows]
        return [np.bincount(cells, term, len(edges) + 1) for term in terms]

    mass, said, seen = np.sum(map_chunks(total, len(predicted), _SAMPLE), axis=0)
    return said[mass > 0] / mass[mass > 0], seen[mass > 0] / mass[mass > 0]


def density(x: Array, y: Array, bins: int) -> tuple[Array, Array, Array]:
    """Count points on a grid that spans them all. Returns both sets of edges, and the counts."""
    spans = [(float(side.min()), float(side.max())) for side in (x, y)]
    spans = [(low, high) if high > low else (low - 0.5, low + 0.5) for low, high in spans]

    def count(rows: slice) -> Array:
        column, line = (
            np.minimum(((side[rows] - low) / ((high - low) / bins)).astype(np.intp), bins - 1)
            for side, (low, high) in zip((x, y), spans, strict=True)
        )
        return np.bincount(line * bins + column, minlength=bins * bins)

    counts = np.sum(map_chunks(count, len(x), 2 * _SAMPLE), axis=0).reshape(bins, bins)
    return np.linspace(*spans[0], bins + 1), np.linspace(*spans[1], bins + 1), counts


def _sample(values: Array) -> Array:
    if len(values) <= _SAMPLE:
        return values
    return values[np.random.default_rng(0).integers(0, len(values), _SAMPLE)]
