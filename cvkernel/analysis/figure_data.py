"""The arrays that a result's figures are drawn from."""

from collections.abc import Callable
from typing import Any

import numpy as np

from cvkernel.data.columns import as_numbers
from cvkernel.kernels.jit import Array
from cvkernel.kernels.labels import count_values
from cvkernel.kernels.metrics import counts
from cvkernel.kernels.metrics.ranking import Ranked, rank_scores
from cvkernel.kernels.threads import map_threads, single_segment
from cvkernel.metrics.scorer import Scored
from cvkernel.metrics.scoring import require_positive
from cvkernel.plots.curves import Bundle
from cvkernel.plots.text import shorten
from cvkernel.record.mixing import positive_scores
from cvkernel.record.run import Record
from cvkernel.stats.curves import GRID, net_benefits

_MOST_CURVES = 10
_MOST_CLASSES = 30
_MOST_FOLDS = 200
_Points = Callable[[Ranked], tuple[Array, float]]


def bundles(record: Record, points: _Points, label: Any, name: str | None) -> list[Bundle]:
    """Return each fold's curve, for `label`, the positive class, or the commonest classes."""
    names, scored = _classes(record, "This curve"), record.scored
    if scored.predictions.proba is None and scored.predictions.decision is None:
        raise ValueError("This curve needs probabilities or decision values, not only labels.")
    pooled, is_binary = record.scored_rows.pooled(record.stored), record.task == "binary"
    name = record.training.model if name is None and is_binary else name
    made = []
    for code in _chosen(record, label):
        # Folds too small to hold both classes, as with leave-one-out, are pooled.
        folds = [] if len(record.plan) > _MOST_FOLDS else _curves(points, scored, code)
        if found := folds if len(folds) > 1 else _curves(points, pooled, code):
            heights, areas, shares = map(np.array, zip(*found, strict=True))
            parts = [name] * (name is not None)
            parts += [names[code]] * (not is_binary or label is not None)
            made.append(Bundle(", ".join(map(str, parts)), heights, areas, shares.mean()))
    if not made:
        raise ValueError("This curve needs scored rows both in and outside the class.")
    return made


def confusion(record: Record) -> tuple[Array, list[Any], list[Any]]:
    """Return the counts per repeat, with the names of their lines and of their columns."""
    names, scored = _classes(record, "A confusion matrix"), record.scored
    truth, guess = scored.truth, scored.first_of("values")
    shown, bounds = _commonest(record, _MOST_CLASSES), single_segment(len(truth))
    down = across = [names[code] for code in shown]
    if truth.ndim == 2:
        margins = counts.column_margins(truth, guess, scored.weights, bounds)[0]
        hits, actual, called = margins[:, shown]
        total = len(truth) if scored.weights is None else scored.weights.sum()
        table = np.c_[total - actual - called + hits, called - hits, actual - hits, hits]
        across = ["true negative", "false positive", "false negative", "true positive"]
    else:
        if len(shown) < len(names):
            merged = np.full(len(names), len(shown), np.uint8)
            merged[shown] = np.arange(len(shown))
            truth, guess = merged[truth], merged[guess]
            down.append(f"{len(names) - len(shown):,} others")
        table = counts.count_pairs(truth, guess, scored.weights, bounds, range(len(down)))[0]
    return table / record.plan.n_repeats, down, across


def event(record: Record, label: Any) -> tuple[Array, Array, Array | None, str]:
    """Return whether an event happened in each row, its probability, the weights, and its name."""
    names, scored = _classes(record, "Apart from regression, a calibration curve"), record.scored
    proba, truth, weights = scored.predictions.proba, scored.truth, scored.weights
    if proba is None:
        raise ValueError("A calibration curve needs probabilities, which this result lacks.")
    if label is not None or record.task == "binary":
        (code,) = _chosen(record, label)
        happened = truth[:, code] if truth.ndim == 2 else truth == code
        return happened, proba[:, code], weights, shorten(names[code])
    if truth.ndim == 2:
        weights = None if weights is None else weights.repeat(len(names))
        return truth.ravel(), proba.ravel(), weights, "a label"
    top = proba.argmax(axis=1)
    said = np.take_along_axis(proba, top[:, None], 1)[:, 0]
    return truth == top, said, weights, "the likeliest class"


def benefits(record: Record, label: Any, thresholds: Any) -> tuple[Array, Array, float, str]:
    """Return thresholds, the net benefit at each, and the share and name of the treated class."""
    _classes(record, "A decision curve")
    if record.stored.proba is None:
        raise ValueError("A decision curve needs probabilities. Use calibrate() to get them.")
    if label is None and record.task != "binary":
        raise ValueError("A decision curve is for one class against the rest. Name it with label=.")
    if label is None:
        require_positive(record.settled_target, "Without label=, a decision curve")
    happened, said, weights, name = event(record.without(record.training.uncalibrated), label)
    if thresholds is None:
        thresholds = GRID * np.clip(float(said.max()), 1e-6, 0.99)
    risks = np.unique(as_numbers(thresholds, "thresholds")).astype(np.float64)
    if len(risks) < 2 or not 0 <= risks[0] < risks[-1] < 1:
        raise ValueError("thresholds must list two or more probabilities, from 0 to under 1.")
    gains, share = net_benefits(rank_scores(happened, 1, said, weights), risks)
    if not share:
        raise ValueError(f"A decision curve needs scored rows of {name}, and there are none.")
    return risks, gains, share, name


def amounts(record: Record, output: Any) -> tuple[Array, Array, str]:
    """Return one output's true and predicted values, and the end of a title that names it."""
    truth, values, suffix = record.scored.truth, record.scored.first_of("values"), ""
    if truth.ndim == 2:
        names = list(record.scored.target.names or range(truth.shape[1]))
        column = 0 if output is None else _position(names, output, "output")
        truth, values = truth[:, column], values[:, column]
        suffix = f", output {shorten(names[column])}"
    return np.asarray(truth, np.float64), np.asarray(values, np.float64), suffix


def _classes(record: Record, figure: str) -> list[Any]:
    if record.classes is None:
        raise ValueError(f"{figure} is for classes, but this task is {record.task}.")
    return list(record.classes.tolist())


def _commonest(record: Record, most: int) -> list[int]:
    truth, size = record.scored.truth, len(_classes(record, "This"))
    sizes = truth.sum(axis=0, dtype=np.int64) if truth.ndim == 2 else count_values(truth, size)
    return sorted(np.argsort(-sizes, kind="stable")[:most].tolist())


def _chosen(record: Record, label: Any) -> list[int]:
    if label is not None:
        return [_position(_classes(record, "This"), label, "label")]
    if record.task == "binary":
        return [record.scored_rows.target.positive]
    return _commonest(record, _MOST_CURVES)


def _position(names: list[Any], wanted: Any, what: str) -> int:
    if wanted not in names:
        raise ValueError(f"{what} is {wanted!r}, which is not one of {names[:20]}.")
    return names.index(wanted)


def _curves(points: _Points, scored: Scored, code: int) -> list[tuple[Array, float, float]]:
    """Return the curve, area and positive share of each segment that has both sides."""

    def one(part: Scored) -> tuple[Array, float, float] | None:
        labels, positive = (part.truth[:, code], 1) if part.truth.ndim == 2 else (part.truth, code)
        if part.target.task == "binary":
            values = positive_scores(part.predictions, code)
        else:
            values = part.first_of("proba", "decision")[:, code]
        ranked = rank_scores(labels, positive, values, part.weights)
        if not (len(ranked.negative) and len(ranked.positive)):
            return None
        heights, area = points(ranked)
        return heights, area, float(np.average(labels == positive, weights=part.weights))

    return [found for found in map_threads(one, list(scored.segments())) if found is not None]
