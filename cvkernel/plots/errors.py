"""Figures of a model's errors: the confusion matrix, and residuals."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from cvkernel.kernels.jit import Array
from cvkernel.plots.canvas import GUIDE, LETTER, label_axes, label_lines, open_axes, resize
from cvkernel.plots.text import shorten_all
from cvkernel.stats.curves import density

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_WRITTEN_COLUMNS = 12
_MOST_DOTS = 5000
_LONGEST_CLASS = 24


def confusion(
    table: Array,
    down: Sequence[Any],
    across: Sequence[Any],
    texts: tuple[str, str, str],
    normalize: bool,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw counts, shaded by their share of their line. `texts` are the title and axis labels."""
    ax = open_axes(ax)
    totals = table.sum(axis=1, keepdims=True)
    shares = np.divide(table, totals, out=np.zeros(table.shape), where=totals > 0)
    image = ax.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    if len(across) <= _MOST_WRITTEN_COLUMNS:
        for (line, column), count in np.ndenumerate(table):
            share = shares[line, column]
            ax.text(
                column,
                line,
                f"{share:.2f}" if normalize else _amount(count, len(across) > 5),
                color="white" if share > 0.55 else "black",
                fontsize="medium" if len(across) <= 5 else "x-small",
                ha="center",
                va="center",
            )
    else:
        ax.figure.colorbar(image, ax=ax, label="share of the true class")
    label_lines(ax, down, most=_LONGEST_CLASS)
    names = shorten_all(across, _LONGEST_CLASS)
    longest, slant = max(map(len, names)), dict[str, Any]()
    if len(names) * (longest + 1) > 44:
        slant = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
        slant = {"rotation": 90} if len(names) > _MOST_WRITTEN_COLUMNS else slant
    ax.set_xticks(range(len(names)), names, parse_math=False, **slant)
    beside = 1.2 * (len(across) > _MOST_WRITTEN_COLUMNS) + LETTER * longest
    resize(
        ax,
        least_width=0.8 + beside + min(0.45 * len(across), 5.4),
        height=1.1 + max(2.6, 0.19 * len(down)) + 0.8 * LETTER * longest * bool(slant),
    )
    return label_axes(ax, *texts)


def _amount(count: float, is_narrow: bool) -> str:
    if is_narrow and count >= 99_500:
        return f"{count / 1e6:.3g}M" if count >= 999_500 else f"{count / 1e3:.0f}k"
    return f"{count:,.0f}" if count >= 100 else f"{count:.3g}"


def residuals(predicted: Array, errors: Array, title: str, ax: "Axes | None" = None) -> "Axes":
    """Draw each row's error against its prediction: as dots, or as a density if there are many."""
    ax = open_axes(ax)
    if len(errors) <= _MOST_DOTS:
        many = len(errors) >= 500
        ax.scatter(predicted, errors, s=12, alpha=0.3 if many else 0.7, lw=0, rasterized=many)
    else:
        across, up, counts = density(predicted, errors, 120)
        cells = np.ma.masked_equal(counts, 0)
        mesh = ax.pcolormesh(across, up, cells, norm="log", rasterized=True)
        ax.figure.colorbar(mesh, ax=ax, label="rows")
    ax.axhline(0, **GUIDE)
    ax.locator_params(axis="x", nbins=6)
    return label_axes(ax, title, "predicted", "true – predicted")
