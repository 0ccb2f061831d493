"""Figures of a model's errors: the confusion matrix, and residuals."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from cvkernel.kernels.jit import Array
from cvkernel.plots.canvas import GUIDE, label_axes, label_lines, open_axes, shorten
from cvkernel.stats.curves import density

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_WRITTEN_COLUMNS = 12
_MOST_DOTS = 5000


def confusion(
    table: Array,
    down: Sequence[Any],
    across: Sequence[Any],
    texts: tuple[str, str, str],
    normalize: bool,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw counts, shaded by their share of their line. `texts` are the title and axis labels."""
    ax = open_axes(ax, len(down) + 4 if len(down) > 10 else 0)
    totals = table.sum(axis=1, keepdims=True)
    shares = np.divide(table, totals, out=np.zeros(table.shape), where=totals > 0)
    image = ax.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    if len(across) <= _MOST_WRITTEN_COLUMNS:
        for (line, column), count in np.ndenumerate(table):
            share = shares[line, column]
            amount = f"{count:,.0f}" if count >= 100 else f"{count:.3g}"
            ax.text(
                column,
                line,
                f"{share:.2f}" if normalize else amount,
                color="white" if share > 0.55 else "black",
                fontsize="medium" if len(across) <= 5 else "x-small",
                ha="center",
                va="center",
            )
    else:
        ax.figure.colorbar(image, ax=ax, label="share of the true class")
    label_lines(ax, down)
    names = list(map(shorten, across))
    crowded = len(names) * (max(map(len, names)) + 1) > 64
    slant: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    if len(names) > _MOST_WRITTEN_COLUMNS:
        slant = {"rotation": 90}
    ax.set_xticks(range(len(names)), names, parse_math=False, **(slant if crowded else {}))
    return label_axes(ax, *texts)


def residuals(predicted: Array, errors: Array, title: str, ax: "Axes | None" = None) -> "Axes":
    """Draw each row's error against its prediction: as dots, or as a density if there are many."""
    ax = open_axes(ax)
    if len(errors) <= _MOST_DOTS:
        ax.scatter(predicted, errors, s=12, alpha=0.7 if len(errors) < 500 else 0.3, linewidths=0)
    else:
        across, up, counts = density(predicted, errors, 120)
        cells = np.ma.masked_equal(counts, 0)
        mesh = ax.pcolormesh(across, up, cells, norm="log", rasterized=True)
        ax.figure.colorbar(mesh, ax=ax, label="rows")
    ax.axhline(0, **GUIDE)
    return label_axes(ax, title, "predicted", "true – predicted")
