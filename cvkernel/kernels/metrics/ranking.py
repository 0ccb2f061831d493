"""Rank the scores of two classes against each other, without an argsort where there are no weights.

The scores are split by class, each part goes through NumPy's SIMD sort, and the parts are merged.
"""

from typing import Any, NamedTuple

import numpy as np

from cvkernel.kernels.jit import Array, as_kernel_input, kernel, summing_kernel
from cvkernel.kernels.threads import CHUNK_ROWS, chunks, map_chunks, map_threads, usable_cores

_THREADED_ROWS = 1 << 16


class Ranked(NamedTuple):
    """Each class's scores in increasing order, NaN last, with their weights if any."""

    negative: Array
    positive: Array
    negative_weights: Array | None = None
    positive_weights: Array | None = None


class Sweep(NamedTuple):
    """The distinct scores in decreasing order, and each class's weight at or above each."""

    thresholds: Array
    false_positives: Array
    true_positives: Array


@kernel
def _count_positive(labels: Array, positive_label: int) -> int:
    count = 0
    for row in range(len(labels)):
        count += labels[row] == positive_label
    return count


@kernel
def _separate(
    labels: Array, positive_label: int, values: Array, negative: Array, positive: Array
) -> None:
    row = n_negative = n_positive = 0
    while n_negative < len(negative) and n_positive < len(positive):
        # Store to both and advance one: a branch on the label would be mispredicted.
        negative[np.uint64(n_negative)] = positive[np.uint64(n_positive)] = values[np.uint64(row)]
        is_positive = labels[np.uint64(row)] == positive_label
        n_positive += is_positive
        n_negative += not is_positive
        row += 1
    rest = negative[n_negative:] if n_negative < len(negative) else positive[n_positive:]
    for i in range(len(rest)):
        rest[i] = values[np.uint64(row + i)]


def _by_class(labels: Array, positive_label: int, values: Array) -> tuple[Array, Array]:
    """Return one copy of `values`, as the negative rows' part and the positive rows' part."""
    if len(labels) <= CHUNK_ROWS:
        labels, values = as_kernel_input(labels), as_kernel_input(values)
        out = np.empty(len(labels), values.dtype)
        cut = len(out) - _count_positive(labels, positive_label)
        negative, positive = out[:cut], out[cut:]
        _separate(labels, positive_label, values, negative, positive)
        return negative, positive
    sizes = map_chunks(
        lambda r: _count_positive(as_kernel_input(labels[r]), positive_label), len(labels)
    )
    out = np.empty(len(labels), as_kernel_input(values[:1]).dtype)
    negative, positive = np.split(out, [len(out) - sum(sizes)])
    before = np.cumsum([0, *sizes])

    def separate(rows: slice) -> None:
        start, stop = before[rows.start // CHUNK_ROWS :][:2]
        parts = negative[rows.start - start : rows.stop - stop], positive[start:stop]
        _separate(
            as_kernel_input(labels[rows]), positive_label, as_kernel_input(values[rows]), *parts
        )

    map_chunks(separate, len(labels))
    return negative, positive


def _sort_in_place(parts: list[Array]) -> None:
    """Sort each part, first cutting the long ones at their median to give each core its share."""
    longest = max(1.3 * sum(map(len, parts)) / usable_cores(), _THREADED_ROWS)

    def halve(part: Array) -> list[Array]:
        if len(part) <= longest:
            return [part]
        part.partition(len(part) // 2)
        return np.split(part, [len(part) // 2])

    while max(map(len, parts)) > longest:
        parts = [half for halves in map_threads(halve, parts) for half in halves]
    map_threads(np.ndarray.sort, sorted(parts, key=len, reverse=True))


def rank_scores(
    labels: Array, positive_label: int, scores: Array, weights: Array | None = None
) -> Ranked:
    """Sort the scores of the rows with `positive_label`, and those of the other rows.

    Rows of weight zero are left out.
    """
    negative, positive = _by_class(labels, positive_label, scores)
    threaded = len(labels) > _THREADED_ROWS
    if weights is None:
        if threaded:
            _sort_in_place([negative, positive])
        else:
            negative.sort()
            positive.sort()
        return Ranked(negative, positive)

    def sort_with_weights(part: tuple[Array, Array]) -> tuple[Array, Array]:
        values, masses = part
        order = values.argsort()
        if not masses.all():
            order = order[masses[order] != 0]
        return values[order], masses[order]

    parts = list(zip((negative, positive), _by_class(labels, positive_label, weights), strict=True))
    low, high = map_threads(sort_with_weights, parts) if threaded else map(sort_with_weights, parts)
    return Ranked(low[0], high[0], low[1], high[1])


@kernel
def _count_wins(many: Array, few: Array, below: int) -> int:
    """Count the pairs where `few` has the greater value twice, and the tied pairs once."""
    total = 0
    up_to = below
    for i in range(len(few)):
        score = few[i]
        # Four comparisons at a time: the usual step is then free of mispredicted branches.
        while below + 4 <= len(many):
            at = np.uint64(below)
            step: Any = np.int64(many[at] < score) + np.int64(many[at + np.uint64(1)] < score)
            step += np.int64(many[at + np.uint64(2)] < score)
            step += np.int64(many[at + np.uint64(3)] < score)
            below += step
            if step < 4:
                break
        else:
            while below < len(many) and many[below] < score:
                below += 1
        up_to = max(up_to, below)
        while up_to < len(many) and many[np.uint64(up_to)] == score:
            up_to += 1
        total += below + up_to
    return total


def ordered_share(ranked: Ranked) -> float:
    """Return the share of (negative, positive) pairs in the right order, ties counting half."""
    negative, positive = ranked.negative, ranked.positive
    flipped = len(positive) > len(negative)
    many, few = (positive, negative) if flipped else (negative, positive)
    if len(few) <= _THREADED_ROWS:
        wins = _count_wins(many, few, 0)
    else:
        parts = [few[rows] for rows in chunks(len(few), 2 * _THREADED_ROWS)]
        wins = sum(map_threads(lambda p: _count_wins(many, p, int(many.searchsorted(p[0]))), parts))
    pairs = 2 * len(many) * len(few)
    return (pairs - wins if flipped else wins) / pairs


@kernel
def _merge_down(
    negative: Array,
    positive: Array,
    negative_weights: Array | None,
    positive_weights: Array | None,
    out: tuple[Array, Array, Array],
) -> int:
    thresholds, false_positives, true_positives = out
    left, right = len(negative), len(positive)
    false = true = 0.0
    point = -1
    previous = negative[left - 1] if left else positive[right - 1]
    while left + right:
        i, j = np.uint64(max(left - 1, 0)), np.uint64(max(right - 1, 0))
        if left and right:
            is_positive = positive[j] >= negative[i]
            score = max(positive[j], negative[i])
        else:
            is_positive = right > 0
            score = positive[j] if right else negative[i]
        if left:
            false += (not is_positive) * (1.0 if negative_weights is None else negative_weights[i])
        if right:
            true += is_positive * (1.0 if positive_weights is None else positive_weights[j])
        left -= not is_positive
        right -= is_positive
        point += (score != previous) | (point < 0)
        thresholds[np.uint64(point)] = previous = score
        false_positives[np.uint64(point)] = false
        true_positives[np.uint64(point)] = true
    return point + 1


def sweep(ranked: Ranked) -> Sweep:
    """Lower a threshold through every distinct score."""
    size = len(ranked.negative) + len(ranked.positive)
    out = np.empty(size, ranked.negative.dtype), np.empty(size), np.empty(size)
    points = _merge_down(*ranked, out) if size else 0
    return Sweep(*(column[:points] for column in out))


@summing_kernel
def _areas(false_positives: Array, true_positives: Array) -> tuple[float, float]:
    roc = false_positives[0] * true_positives[0]
    precision = true_positives[0] ** 2 / (true_positives[0] + false_positives[0])
    for i in range(len(true_positives) - 1):
        false, true = false_positives[i + 1], true_positives[i + 1]
        roc += (false - false_positives[i]) * (true + true_positives[i])
        precision += (true - true_positives[i]) * true / (true + false)
    return roc / (2 * false_positives[-1] * true_positives[-1]), precision / true_positives[-1]


def curve_areas(curve: Sweep) -> tuple[float, float]:
    """Return the area under the ROC curve, and the average precision. NaN where undefined."""
    if not len(curve.thresholds):
        return np.nan, np.nan
    return _areas(curve.false_positives, curve.true_positives)
