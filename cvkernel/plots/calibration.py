"""The calibration curve, on axes that fit its points."""

from typing import TYPE_CHECKING

import numpy as np

from cvkernel.kernels.jit import Array
from cvkernel.plots.canvas import GUIDE, add_legend, label_axes, next_style, open_axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_CURVE, _DIAGONAL = "calibration", "diagonal"


def probabilities(
    said: Array, seen: Array, name: str, event: str, is_lopsided: bool, ax: "Axes | None"
) -> "Axes":
    """Draw how often an event happened against the probability that it was given.

    If it `is_lopsided`, most points lie close to 0 or to 1, and both axes are stretched there.
    """
    ax = open_axes(ax)
    low, high = _draw(ax, said, seen, name)
    seen_label = "observed share"
    if is_lopsided or ax.get_xscale() == "function":
        ax.set_xscale("function", functions=(_to_angle, _from_angle))
        ax.set_yscale("function", functions=(_to_angle, _from_angle))
        first, last = _to_angle(np.array([low, high]))
        ticks = sorted(set(map(_rounded, _from_angle(np.linspace(first, last, 7)))))
        for axis in (ax.xaxis, ax.yaxis):
            axis.set_ticks(ticks, [f"{tick:.6g}" for tick in ticks])
        low, high = _from_angle(np.array(_padded(first, last)))
        seen_label += f" (axes stretched near {int(np.median(said) > 0.5)})"
    else:
        low, high = _padded(low, high)
    ax.set(xlim=(low, high), ylim=(low, high))
    return label_axes(ax, "Calibration", f"predicted probability of {event}", seen_label)


def amounts(said: Array, seen: Array, name: str, title: str, ax: "Axes | None") -> "Axes":
    """Draw the mean true value against the mean prediction."""
    ax = open_axes(ax)
    limits = _padded(*_draw(ax, said, seen, name))
    ax.set(xlim=limits, ylim=limits)
    return label_axes(ax, title, "mean prediction", "mean true value")


def _draw(ax: "Axes", said: Array, seen: Array, name: str) -> tuple[float, float]:
    """Add a curve and stretch the diagonal over all curves. Returns the range that they span."""
    earlier = [np.ravel(line.get_xydata()) for line in ax.lines if line.get_gid() == _CURVE]
    values = np.concatenate([said, seen, *earlier])
    low, high = float(values.min()), float(values.max())
    for line in [line for line in ax.lines if line.get_gid() == _DIAGONAL]:
        line.remove()
    ax.plot([low, high], [low, high], gid=_DIAGONAL, **GUIDE)
    (line,) = ax.plot(said, seen, marker="o", markersize=5, gid=_CURVE, **next_style(ax))
    add_legend(ax, [(line, name)], "upper left")
    return low, high


def _padded(low: float, high: float) -> tuple[float, float]:
    margin = 0.04 * (high - low or abs(high) or 1)
    return low - margin, high + margin


def _to_angle(shares: Array) -> Array:
    """The arcsine root, on which a share's noise is the same everywhere. It is linear outside."""
    inside = np.clip(shares, 0, 1)
    return np.asarray(np.arcsin(np.sqrt(inside)) + shares - inside)


def _from_angle(angles: Array) -> Array:
    inside = np.clip(angles, 0, np.pi / 2)
    return np.asarray(np.sin(inside) ** 2 + angles - inside)


def _rounded(share: float) -> float:
    """Keep one significant digit of the distance to 0 or 1."""
    return float(f"{share:.1g}") if share <= 0.5 else 1 - float(f"{1 - share:.1g}")
