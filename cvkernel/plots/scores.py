"""Figures of scores: by fold, by slice, between models, and by feature."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from cvkernel.kernels.jit import Array
from cvkernel.metrics.scorer import Sense
from cvkernel.plots.canvas import GUIDE, add_legend, label_axes, label_lines, open_axes, resize
from cvkernel.plots.text import LONGEST_LABEL

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def direction(metric: str, greater_is_better: bool, ideal: float | None = None) -> str:
    """Name a metric with the way in which it improves."""
    return f"{metric} ({Sense(greater_is_better, ideal)})"


def fold_scores(
    scores: Array,
    mean: float,
    mean_text: str,
    ends: tuple[float, float] | None,
    metric: str,
    title: str,
    ax: "Axes | None" = None,
    periods: Sequence[str] | None = None,
) -> "Axes":
    """Draw each fold's score, with their mean and its interval. Time folds have `periods`."""
    ax = open_axes(ax)
    (dots,) = ax.plot(scores, "o", markersize=6 if len(scores) <= 50 else 2, zorder=3)
    keys: list[tuple[Any, str]] = [(ax.axhline(mean, color=dots.get_color()), mean_text)]
    if ends is not None:
        band = ax.axhspan(*ends, color=dots.get_color(), alpha=0.15, linewidth=0)
        keys.append((band, "95% interval"))
    ax.locator_params(axis="x", integer=True)
    ax.set_xlim(-0.5, len(scores) - 0.5)
    ax.use_sticky_edges = False
    ax.margins(y=0.08)
    add_legend(ax, keys, "below" if periods is None else "best")
    if periods is not None:
        shown = slice(None, None, -(-len(periods) // 8))
        ax.set_xticks(range(len(periods))[shown], periods[shown], rotation=20, ha="right")
    return label_axes(ax, title, "fold" if periods is None else "scored from", metric)


def slices(
    names: Sequence[Any],
    table: Array,
    overall: float,
    metric: str,
    title: str,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw a line per slice, from columns of rows, scores, both ends, and a constant's scores."""
    ax = open_axes(ax)
    sizes, middle, low, high, constant = table.T
    dots = _dots_with_bars(ax, middle, low, high)
    keys: list[tuple[Any, str]] = [(dots, "95% interval" if np.isfinite(low).any() else "score")]
    if np.isfinite(overall):
        keys.append((ax.axvline(overall, **GUIDE), "all rows"))
    if np.isfinite(constant).any():
        keys.append((ax.plot(constant, np.arange(len(names)), "x", color="C1")[0], "constant"))
    _crop(ax, np.r_[middle, constant, overall], high - low)
    notes = [
        f"{size:,.0f} row{'s' * (size != 1)}{', no score' * (score != score)}"
        for size, score in zip(sizes.tolist(), middle.tolist(), strict=True)
    ]
    label_lines(ax, names, notes)
    resize(ax, height=1.8 + 0.23 * max(len(names), 4))
    add_legend(ax, keys, "below")
    return label_axes(ax, title, metric, "")


def _crop(ax: "Axes", marks: Array, widths: Array) -> None:
    """Let a tiny slice's interval run off the axes, where it would squeeze all the others."""
    marks, widths = marks[np.isfinite(marks)], widths[np.isfinite(widths)]
    if len(widths):
        (left, right), reach = ax.get_xlim(), max(np.ptp(marks) / 2, 1.5 * np.median(widths))
        near = marks.min() - reach, marks.max() + reach
        if reach and (left < near[0] or right > near[1]):
            ax.set_xlim(max(left, near[0], ax.dataLim.x0 - 0.1 * reach), min(right, near[1]))


def differences(
    names: Sequence[Any],
    table: Array,
    metric: str,
    title: str,
    ax: "Axes | None" = None,
    scores: Sequence[str] | None = None,
) -> "Axes":
    """Draw a line per name, from columns of differences, low ends, high ends and p-values.

    A dot is filled if its p-value is under 0.05. Any `scores` are written before the p-values.
    """
    ax = open_axes(ax)
    middle, low, high, p_values = table.T
    ax.axvline(0, **GUIDE)
    color, unclear = _dots_with_bars(ax, middle, low, high).get_color(), ~(p_values < 0.05)
    ax.plot(middle[unclear], np.flatnonzero(unclear), "o", color=color, markerfacecolor="white")
    notes = ["" if p != p else "p < 0.001" if p < 0.001 else f"p = {p:.3f}" for p in p_values]
    if scores is not None:
        notes = [f"{score}   {note}".strip() for score, note in zip(scores, notes, strict=True)]
    label_lines(ax, names, notes, most=55 if scores is None else LONGEST_LABEL)
    return label_axes(ax, title, f"difference in {metric}", "")


def _dots_with_bars(ax: "Axes", middle: Array, low: Array, high: Array) -> Any:
    lines = np.arange(len(middle))
    ax.hlines(lines, low, high, "C0")
    return ax.plot(middle, lines, "o", color="C0")[0]


def importances(
    names: Sequence[Any], means: Array, spreads: Array, title: str, measure: str, ax: "Axes | None"
) -> "Axes":
    """Draw a bar per feature, with its spread over the folds."""
    ax = open_axes(ax)
    ax.barh(np.arange(len(names)), means, xerr=np.nan_to_num(spreads), ecolor="0.45")
    label_lines(ax, names)
    return label_axes(ax, title, f"{measure}, ± std over folds", "")
