"""Draw folds in space as a map."""

from typing import TYPE_CHECKING

import numpy as np

from cvkernel.folds.layouts import Layout
from cvkernel.folds.space.places import Places

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_DOTS, _MOST_KEYS = 20_000, 10


def draw_places(places: Places, layout: Layout, axes: "Axes") -> None:
    """Colour the rows by the fold that scores them, and cross out those that the first drops."""
    (scored, bounds), step = layout.scored(), 1 + len(places) // _MOST_DOTS
    x, y = places.coords.T[:2]
    if places.geographic:
        west = np.where(y > 180, y - 360, y)
        x, y = (y if np.ptp(y) < np.ptp(west) - 1 else west), x  # whole across the date line
        axes.xaxis.set_major_formatter(lambda value, _: f"{value - 360 * (value > 180):g}")
    size = float(np.clip(10_000 / len(places), 2, 20))
    for first in range(min(layout.n_folds, _MOST_KEYS)):
        folds = np.split(scored, bounds[1:-1])[first::_MOST_KEYS]
        rows, name = np.concatenate(folds)[::step], f"fold {first}" + ", …" * (len(folds) > 1)
        axes.scatter(x[rows], y[rows], size, f"C{first}", linewidths=0, label=name)
    if len(rows := np.delete(np.arange(len(places)), np.r_[layout.split(0)])[::step]):
        axes.scatter(x[rows], y[rows], size, "k", marker="x", lw=0.4, label="buffer of fold 0")
    names = ("longitude", "latitude") if places.geographic else ("x", "y")
    stretch = 1 / max(np.cos(np.radians(y.mean())), 0.1) if places.geographic else 1
    axes.set(xlabel=names[0], ylabel=names[1], aspect=stretch, adjustable="datalim")
    axes.locator_params(nbins=5)
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), markerscale=(30 / size) ** 0.5)
