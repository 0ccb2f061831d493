"""Figures of scores: by fold, between models, and by feature."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from cvkernel.kernels.jit import Array
from cvkernel.plots.canvas import GUIDE, add_legend, label_axes, label_lines, open_axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def direction(metric: str, greater_is_better: bool) -> str:
    """Name a metric with the way in which it improves."""
    return f"{metric} ({'higher' if greater_is_better else 'lower'} is better)"


def fold_scores(
    scores: Array,
    mean: float,
    ends: tuple[float, float] | None,
    metric: str,
    title: str,
    ax: "Axes | None" = None,
    periods: Sequence[str] | None = None,
) -> "Axes":
    """Draw each fold's score, with their mean and its interval. Time folds have `periods`."""
    ax = open_axes(ax)
    (dots,) = ax.plot(scores, "o", markersize=6 if len(scores) <= 50 else 2, zorder=3)
    keys: list[tuple[Any, str]] = [(ax.axhline(mean, color=dots.get_color()), f"mean {mean:.4g}")]
    if ends is not None:
        band = ax.axhspan(*ends, color=dots.get_color(), alpha=0.15, linewidth=0)
        keys.append((band, "95% interval"))
    ax.locator_params(axis="x", integer=True)
    ax.set_xlim(-0.5, len(scores) - 0.5)
    ax.use_sticky_edges = False
    ax.margins(y=0.2)
    add_legend(ax, keys, "upper right")
    if periods is not None:
        shown = slice(None, None, -(-len(periods) // 8))
        ax.set_xticks(range(len(periods))[shown], periods[shown], rotation=20, ha="right")
    return label_axes(ax, title, "fold" if periods is None else "scored from", metric)


def differences(
    pairs: Sequence[str], table: Array, metric: str, ax: "Axes | None" = None
) -> "Axes":
    """Draw a line per pair, from columns of differences, low ends, high ends and p-values."""
    ax = open_axes(ax, len(pairs))
    middle, low, high, p_values = table.T
    lines = np.arange(len(pairs))
    ax.axvline(0, **GUIDE)
    ax.errorbar(middle, lines, xerr=[middle - low, high - middle], fmt="o", capsize=3)
    label_lines(ax, pairs)
    texts = ["p < 0.001" if p < 0.001 else f"p = {p:.3f}" for p in p_values]
    ax.secondary_yaxis("right").set_yticks(lines, texts)
    title = "Paired differences, 95% intervals, Holm's p"
    return label_axes(ax, title, f"difference in {metric}", "")


def importances(
    names: Sequence[Any], means: Array, spreads: Array, title: str, measure: str, ax: "Axes | None"
) -> "Axes":
    """Draw a bar per feature, with its spread over the folds."""
    ax = open_axes(ax, len(names))
    ax.barh(np.arange(len(names)), means, xerr=np.nan_to_num(spreads), ecolor="0.45")
    label_lines(ax, names)
    return label_axes(ax, title, f"{measure}, ± std over folds", "")
