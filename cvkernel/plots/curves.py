"""Figures of curves: ROC, precision and recall, net benefit, and training."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from cvkernel.kernels.jit import Array
from cvkernel.plots.canvas import GUIDE, add_legend, label_axes, next_style, open_axes
from cvkernel.stats.curves import GRID

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_UNIT = (-0.02, 1.02)
_BAND = "spread"
_BENEFIT = "net benefit"
_MOST_BANDS = 4


class Bundle(NamedTuple):
    """A named curve: each fold's `heights` over `GRID` and its area, and the positive share."""

    name: str
    heights: Array
    areas: Array
    share: float


def roc(bundles: Sequence[Bundle], title: str, ax: "Axes | None" = None) -> "Axes":
    """Draw mean ROC curves, each with a band of one standard deviation over the folds."""
    ax = open_axes(ax)
    ax.plot([0, 1], [0, 1], **GUIDE)
    from_origin = [b._replace(heights=np.pad(b.heights, ((0, 0), (1, 0)))) for b in bundles]
    _bands(ax, np.append(0, GRID), from_origin, "AUC", "lower right")
    return label_axes(ax, title, "false positive rate", "true positive rate")


def precision_recall(bundles: Sequence[Bundle], title: str, ax: "Axes | None" = None) -> "Axes":
    """Draw mean precision-recall curves, each with a band of one standard deviation."""
    ax = open_axes(ax)
    if len(bundles) == 1:
        ax.axhline(bundles[0].share, **GUIDE)
    _bands(
        ax, GRID, bundles, "AP", "lower left" if bundles[0].areas.mean() > 0.4 else "upper right"
    )
    return label_axes(ax, title, "recall", "precision")


def _bands(ax: "Axes", grid: Array, bundles: Sequence[Bundle], area: str, where: str) -> None:
    for name, heights, areas, _ in bundles:
        mean, note = heights.mean(axis=0), f": {area} {areas.mean():.3f}"
        (line,) = ax.plot(grid, mean, **next_style(ax))
        if len(areas) > 1:
            spread = heights.std(axis=0, ddof=1)
            ends = np.clip([mean - spread, mean + spread], 0, 1)
            ax.fill_between(grid, *ends, color=line.get_color(), alpha=0.2, linewidth=0, gid=_BAND)
            note += f" ± {areas.std(ddof=1):.3f}"
        add_legend(ax, [(line, name)], where, note)
    if sum(np.size(line.get_xdata()) == len(grid) for line in ax.lines) > _MOST_BANDS:
        for band in [drawn for drawn in ax.collections if drawn.get_gid() == _BAND]:
            band.remove()  # so many would hide the curves
    ax.set(xlim=_UNIT, ylim=_UNIT)


def decision_curve(
    thresholds: Array, benefits: Array, share: float, name: str, event: str, ax: "Axes | None"
) -> "Axes":
    """Draw a model's net benefit, beside treating all and none. The event has this `share`."""
    ax, guide = open_axes(ax), f"treat all at {share:.6g}"
    if guide not in [line.get_gid() for line in ax.lines]:
        risks = np.linspace(0, min(2 * share, 0.9999), 400)  # by then it has left the axes
        (everyone,) = ax.plot(risks, (share - risks) / (1 - risks), gid=guide, **GUIDE)
        no_one = ax.axhline(0, color="0.15", linewidth=1, zorder=1)
        add_legend(ax, [(everyone, "treat all"), (no_one, "treat none")], "upper right")
    earlier = [line.get_xydata() for line in ax.lines if line.get_gid() == _BENEFIT]
    (line,) = ax.plot(thresholds, benefits, gid=_BENEFIT, color=f"C{len(earlier)}")
    add_legend(ax, [(line, name)], "upper right")
    across, up = np.vstack([*earlier, line.get_xydata()]).T
    top = 1.1 * max(share, up.max())
    bottom = np.clip(1.1 * up.min(), -top / 2, -top / 10)  # harm has no bound near a threshold of 1
    ax.set(xlim=(across.min(), across.max()), ylim=(bottom, top))
    return label_axes(ax, "Decision curve", f"threshold probability of {event}", _BENEFIT)


def training(
    histories: Sequence[Mapping[str, Sequence[float]]],
    stops: Sequence[int | None],
    names: Sequence[str],
    title: str,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw the curves with these names, a line per fold, with a dot at the round that was kept."""
    ax = open_axes(ax)
    keys: dict[str, Any] = {}
    kept = None
    for history, stop in zip(histories, stops, strict=True):
        for color, name in enumerate(names):
            if len(values := history.get(name, ())):
                rounds = np.arange(1, len(values) + 1)
                (keys[name],) = ax.plot(rounds, values, color=f"C{color}", alpha=0.6, linewidth=1)
                if stop is not None and 1 <= stop <= len(values):
                    style: dict[str, Any] = {"color": "0.15", "markersize": 4, "zorder": 3}
                    (kept,) = ax.plot(stop, values[stop - 1], "o", **style)
    entries = [(line, name) for name, line in keys.items()]
    add_legend(ax, entries + [(kept, "stopping point")] * (kept is not None))
    ax.locator_params(axis="x", integer=True)
    return label_axes(ax, title, "iteration or epoch", "")
