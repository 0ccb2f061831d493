"""The figures of a search: its ranking, its progress, and each hyperparameter's effect."""

import numbers
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from cvkernel.extras import import_extra
from cvkernel.kernels.jit import Array
from cvkernel.plots.canvas import GUIDE, add_legend, label_axes, label_lines, open_axes, resize
from cvkernel.plots.scores import direction
from cvkernel.plots.text import shorten_all

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_NAMED = 30
_COLUMNS = 3
_LINE = 26
"""The characters that fit across a small panel."""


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
    ax = open_axes(ax)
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
        keys.insert(0, (best, "best" if named else f"best: {labels[order[0]]}"))
    if named:
        label_lines(
            ax, [labels[i] + " (no score)" * bool(np.isnan(means[i])) for i in order], most=60
        )
        resize(ax, height=1.8 + 0.23 * max(len(order), 4))
    else:
        ax.set_ylim(1.03 * len(order), -0.03 * len(order))
    if keys:
        add_legend(
            ax, keys, "below" if named else f"upper {'left' if greater_is_better else 'right'}"
        )
    title = f"{len(order):,} candidate{'s' * (len(order) != 1)}"
    measure = f"{direction(metric, greater_is_better)}, ± std over folds"
    return label_axes(ax, title, measure, "" if named else "rank")


def open_panels(n_lines: int, n_small: int) -> tuple["Axes", list["Axes"]]:
    """Open a figure with a main panel for `n_lines` of labels, and small panels below it."""
    n_rows = -(-n_small // _COLUMNS)
    heights = [1.9 + 0.22 * n_lines if 0 < n_lines <= _MOST_NAMED else 3.2, 3 * n_rows]
    pyplot = import_extra("matplotlib.pyplot", "plot")
    figure = pyplot.figure(figsize=(9.6, sum(heights)), layout="constrained")
    top, bottom = figure.subfigures(2, height_ratios=heights)
    main, n_columns = top.subplots(), min(n_small, _COLUMNS)
    return main, [bottom.add_subplot(n_rows, n_columns, place + 1) for place in range(n_small)]


def search_progress(
    means: Array, complete: Array, metric: str, greater_is_better: bool, ax: "Axes | None" = None
) -> "Axes":
    """Draw each trial's score in order, and the best so far."""
    ax, places = open_axes(ax), np.arange(len(means))
    keys = _scatter(ax, places, means, complete, greater_is_better)
    best = (np.fmax if greater_is_better else np.fmin).accumulate(np.where(complete, means, np.nan))
    (line,) = ax.step(places, best, color="C1", where="post")
    ax.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    add_legend(ax, [(line, "best so far"), *keys])
    return label_axes(ax, "Progress", "trial", direction(metric, greater_is_better))


def search_effect(
    name: str,
    values: Sequence[Any],
    means: Array,
    complete: Array,
    metric: str,
    greater_is_better: bool,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw the scores against one hyperparameter's values."""
    ax = open_axes(ax)
    if all(isinstance(value, numbers.Real) and not isinstance(value, bool) for value in values):
        places = np.array(values, float)
        if 0 < 20 * places.min() < places.max():
            ax.set_xscale("log")
            ax.tick_params(axis="x", which="minor", labelbottom=False)
        else:
            ax.locator_params(axis="x", integer=bool((places == places.round()).all()))
    else:
        texts = [" ".join(str(value).split()) for value in values]
        levels = {text: place for place, text in enumerate(dict.fromkeys(texts))}
        places = np.array([levels[text] for text in texts])
        is_crowded = sum(min(len(text), 14) + 1 for text in levels) > _LINE + 4
        shown = shorten_all(levels, 14)
        ax.set_xticks(range(len(levels)), shown, parse_math=False, rotation=90 * is_crowded)
        ax.set_xlim(-0.5, len(levels) - 0.5)
    _scatter(ax, places, means, complete, greater_is_better)
    return label_axes(ax, "", name, metric, _LINE)


def _scatter(
    ax: "Axes", places: Array, means: Array, complete: Array, greater_is_better: bool
) -> list[tuple[Any, str]]:
    """Draw the scores, with a star on the best, and return the legend's entries."""
    keys = []
    for chosen, color, text in (
        (~complete, "0.6", "not run on every fold"),
        (complete, "C0", "run on every fold"),
    ):
        if np.isfinite(means[chosen]).any():
            (dots,) = ax.plot(places[chosen], means[chosen], "o", color=color, markersize=4)
            keys.append((dots, text))
    merits = np.where(complete, means if greater_is_better else -means, np.nan)
    if np.isfinite(merits).any():
        best = np.nanargmax(merits)
        ax.plot(places[best], means[best], "*", color="C1", markersize=13)
    return keys
