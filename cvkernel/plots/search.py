"""The figure of a search's candidates."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from cvkernel.kernels.jit import Array
from cvkernel.plots.canvas import GUIDE, add_legend, label_axes, label_lines, open_axes, shorten
from cvkernel.plots.scores import direction

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_NAMED = 30


def search_scores(
    labels: Sequence[str],
    means: Array,
    errors: Array,
    complete: Array,
    metric: str,
    greater_is_better: bool,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw each candidate's mean score with its error, best first.

    Candidates that are not `complete` come last, in grey. Of very many, only the best is named.
    """
    means, errors = np.asarray(means, float), np.nan_to_num(np.asarray(errors, float))
    complete = np.asarray(complete, bool) & np.isfinite(means)
    order = np.lexsort((-means if greater_is_better else means, ~complete))
    named = len(order) <= _MOST_NAMED
    ax = open_axes(ax, len(order) + 2 if named else 0)
    places = np.arange(len(order)) + (not named)
    keys: list[tuple[Any, str]] = []
    for chosen, color in ((complete[order], "C0"), (~complete[order], "0.6")):
        middle, reach = means[order][chosen], errors[order][chosen]
        width, alpha = (1.5, 1.0) if named else (1.0, 0.25)
        ax.hlines(places[chosen], middle - reach, middle + reach, color, lw=width, alpha=alpha)
        (dots,) = ax.plot(middle, places[chosen], "o", color=color, markersize=5 if named else 2)
    if np.isfinite(means[~complete]).any():
        keys.append((dots, "not run on every fold"))
    if complete.any():
        ax.axvline(means[order[0]], **GUIDE)
        (best,) = ax.plot(means[order[0]], places[0], "*", color="C1", markersize=13)
        keys.insert(0, (best, "best" if named else f"best: {shorten(labels[order[0]])}"))
    if named:
        label_lines(ax, [labels[i] + " (no score)" * bool(np.isnan(means[i])) for i in order])
    else:
        ax.set_ylim(1.03 * len(order), -0.03 * len(order))
    if keys:
        add_legend(ax, keys, "upper left" if greater_is_better else "upper right")
    title = f"{len(order):,} candidate{'s' * (len(order) != 1)}"
    return label_axes(ax, title, direction(metric, greater_is_better), "" if named else "rank")
