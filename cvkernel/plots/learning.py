"""Training and validation scores, against the training rows or a hyperparameter."""

import numbers
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from cvkernel.kernels.jit import Array
from cvkernel.plots.canvas import add_legend, label_axes, open_axes
from cvkernel.plots.text import shorten_all

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def score_curves(
    values: Sequence[Any],
    train: Array,
    valid: Array,
    title: str,
    varied: str,
    metric: str,
    *,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw the means over the folds of scores that have a row per value, and their spread."""
    ax, keys = open_axes(ax), []
    if all(isinstance(value, numbers.Real) and np.isfinite(float(value)) for value in values):
        places = np.array(values, float)
        if 0 < 100 * places.min() <= places.max():
            ax.set_xscale("log")
    else:
        places = np.arange(len(values), dtype=float)
        names = shorten_all(values, 24)
        is_crowded = len(names) * (max(map(len, names)) + 1) > 60
        ax.set_xticks(places, names, parse_math=False, rotation=90 * is_crowded)
    order = np.argsort(places)
    for name, scores in (("training", train), ("validation", valid)):
        known = np.ma.masked_invalid(scores[order])
        mean, spread = known.mean(axis=1), known.std(axis=1)
        (line,) = ax.plot(places[order], mean, "o-")
        band = {"color": line.get_color(), "alpha": 0.15, "linewidth": 0}
        ax.fill_between(places[order], mean - spread, mean + spread, **band)  # type: ignore[arg-type]
        keys.append((line, name))
    add_legend(ax, keys)
    return label_axes(ax, title, varied, f"{metric}, ± std over folds")
