"""Areas under ROC and precision-recall curves, on encoded labels. NaN where undefined."""

import math
from collections.abc import Callable
from itertools import combinations

import numpy as np

from cvkernel.kernels.folds.split import rows_by_id
from cvkernel.kernels.jit import Array
from cvkernel.kernels.labels import count_values
from cvkernel.kernels.metrics.ranking import Ranked, curve_areas, ordered_share, rank_scores, sweep
from cvkernel.kernels.threads import map_threads

Area = Callable[[Ranked], float]
_THREADED_CELLS = 1 << 16


def roc_area(ranked: Ranked, max_fpr: float | None = None) -> float:
    """Return the AUC, or McClish's standardised partial AUC up to `max_fpr`."""
    if not (len(ranked.negative) and len(ranked.positive)):
        return math.nan
    if max_fpr is None or max_fpr == 1:
        if ranked.negative_weights is None:
            return ordered_share(ranked)
        return curve_areas(sweep(ranked))[0]
    _, false, true = sweep(ranked)
    stop = int(false.searchsorted(max_fpr * false[-1], "right"))
    fpr, tpr = (np.append(0, side[: stop + 1] / side[-1]) for side in (false, true))
    tpr[-1] = np.interp(max_fpr, fpr[-2:], tpr[-2:])
    fpr[-1] = max_fpr
    area, chance = np.diff(fpr) @ (tpr[1:] + tpr[:-1]) / 2, max_fpr**2 / 2
    return float(0.5 + 0.5 * (area - chance) / (max_fpr - chance))


def precision_area(ranked: Ranked, fill: float = math.nan) -> float:
    """Return the average precision, or `fill` if no row is positive."""
    return curve_areas(sweep(ranked))[1] if len(ranked.positive) else fill


def against_rest(
    area: Area, truth: Array, scores: Array, weights: Array | None, average: str | None
) -> float | Array:
    """Score each column against the other rows. `truth` is class codes or a 0/1 matrix."""
    width = scores.shape[1]
    if average in ("micro", "samples"):
        marks = truth if truth.ndim == 2 else truth[:, None] == np.arange(width)
        if average == "samples":
            rows = [
                area(rank_scores(mark, 1, row)) for mark, row in zip(marks, scores, strict=True)
            ]
            return _weighted_mean(np.array(rows), weights)
        repeated = None if weights is None else weights.repeat(width)
        return area(rank_scores(marks.ravel(), 1, scores.ravel(), repeated))

    def one(column: int) -> float:
        labels, positive = (truth[:, column], 1) if truth.ndim == 2 else (truth, column)
        return area(rank_scores(labels, positive, scores[:, column], weights))

    run = map_threads if len(truth) > 4096 and scores.size > _THREADED_CELLS else map
    areas = np.array(list(run(one, range(width))))
    if average is None:
        return areas
    if average == "macro":
        return float(areas.mean())
    if truth.ndim == 2:
        sizes = truth.sum(axis=0, dtype=np.int64) if weights is None else weights @ truth
    else:
        sizes = (
            count_values(truth, width) if weights is None else np.bincount(truth, weights, width)
        )
    return _weighted_mean(areas, sizes) if sizes.any() else 0.0


def _weighted_mean(values: Array, weights: Array | None) -> float:
    """Average, leaving out even the NaNs whose weight is zero."""
    if weights is None:
        return float(values.mean())
    return float(np.average(np.where(weights == 0, 0, values), weights=weights))


def one_against_one(codes: Array, scores: Array, weighted: bool) -> float:
    """Return Hand and Till's mean AUC over the pairs of classes that occur."""
    order, bounds = rows_by_id(codes, scores.shape[1])
    sizes = np.diff(bounds)
    present = np.flatnonzero(sizes).tolist()
    if len(present) < 2:
        return math.nan

    def sorted_columns(label: int) -> Array:
        block = np.ascontiguousarray(scores[order[bounds[label] : bounds[label + 1]]].T)
        block.sort(axis=1)
        return block

    blocks = dict(zip(present, map_threads(sorted_columns, present), strict=True))
    pairs = list(combinations(present, 2))
    both_ways = [
        ordered_share(Ranked(blocks[b][a], blocks[a][a]))
        + ordered_share(Ranked(blocks[a][b], blocks[b][b]))
        for a, b in pairs
    ]
    shares = sizes[np.array(pairs)].sum(axis=1) if weighted else None
    return float(np.average(both_ways, weights=shares) / 2)
