"""Open and label the axes. Every text is shown as typed, never read as math.

A figure that was opened here grows to fit its labels. The user's own keeps its size.
"""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from cvkernel.extras import import_extra
from cvkernel.plots.text import LONGEST_LABEL, shorten_all, wrap

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

GUIDE: dict[str, Any] = {"color": "0.55", "linestyle": "--", "linewidth": 1, "zorder": 1}
"""The style of a reference line, such as chance."""
LETTER = 0.08
"""About the width of a letter, in inches."""
_OURS = "cvkernel"
_MOST_KEYS_INSIDE = 4
_LONGEST_KEY_INSIDE = 52


def open_axes(ax: "Axes | None") -> "Axes":
    """Return `ax`, or the axes of a new figure."""
    return axes_of(import_extra("matplotlib.pyplot", "plot").figure()) if ax is None else ax


def axes_of(figure: "Figure") -> "Axes":
    """Put one pair of axes on an empty figure, which may then be resized."""
    figure.set(gid=_OURS, layout_engine="constrained")
    return figure.add_subplot()


def resize(ax: "Axes", *, least_width: float = 0, height: float | None = None) -> None:
    """Set the size of a figure that was opened here, in inches."""
    if ax.figure.get_gid() == _OURS:
        figure: Any = ax.figure
        width, old_height = figure.get_size_inches()
        figure.set_size_inches(max(width, least_width), height or old_height)


def label_axes(ax: "Axes", title: str, x: str, y: str, letters: int = 48) -> "Axes":
    """Set the title and both axis labels, broken into lines of so many `letters`."""
    ax.set_title(wrap(title, letters), parse_math=False, fontsize="medium")
    ax.set_xlabel(wrap(x, letters, 3), parse_math=False)
    ax.set_ylabel(wrap(y, min(letters, 40)), parse_math=False)
    return ax


def label_lines(
    ax: "Axes", names: Iterable[Any], notes: Sequence[str] = (), most: int = LONGEST_LABEL
) -> None:
    """Name the positions 0, 1, ... down the vertical axis, with any `notes` on the far side."""
    texts = shorten_all(names, most)
    ax.set_yticks(range(len(texts)), texts, parse_math=False)
    ax.set_ylim(len(texts) - 0.5, -0.5)
    if notes:
        side = ax.secondary_yaxis("right")
        side.set_yticks(range(len(notes)), notes, fontsize="small", color="0.3")
        side.tick_params(length=0)
    letters = max(map(len, texts)) + max(map(len, notes), default=0)
    resize(ax, least_width=4 + LETTER * letters, height=max(1.4 + 0.23 * len(texts), 2.2))
    ax.locator_params(axis="x", nbins=5)


def next_style(ax: "Axes") -> dict[str, Any]:
    """Return a colour and dashes that no line in the legend has, for up to forty of them."""
    count = len(_keys(ax))
    return {"color": f"C{count % 10}", "linestyle": ("-", "--", ":", "-.")[count // 10 % 4]}


def add_legend(
    ax: "Axes", entries: Sequence[tuple[Any, str]], where: str = "best", note: str = ""
) -> None:
    """Add a legend of (artist, name) pairs, after those of an earlier figure on the same axes.

    `where` is a place inside the axes, or "below". A large legend goes beside them. Long names are
    shortened, but not the `note` that follows each.
    """
    artists, names, notes = zip(*_keys(ax), *((*entry, note) for entry in entries), strict=True)
    texts = [short + own for short, own in zip(shorten_all(names), notes, strict=True)]
    if where == "below" and ax.figure.get_layout_engine() is None:  # so nothing would make room
        where = "best"
    place: dict[str, Any] = {"loc": where}
    if len(texts) > _MOST_KEYS_INSIDE or max(map(len, texts)) > _LONGEST_KEY_INSIDE:
        place = {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False}
        height = max(ax.figure.bbox.height / ax.figure.dpi, 0.8 + 0.18 * len(texts))
        resize(ax, least_width=4.8 + 0.85 * LETTER * max(map(len, texts)), height=height)
    elif where == "below":  # a fixed distance under the axis label, however tall the axes are
        transforms = import_extra("matplotlib.transforms", "plot")
        anchor = transforms.offset_copy(ax.transAxes, ax.figure, y=-0.55)
        place = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "bbox_transform": anchor}
        place |= {"ncols": len(texts), "frameon": False, "columnspacing": 1, "borderaxespad": 0}
    legend = ax.legend(artists, ["key"] * len(texts), fontsize="small", **place)
    for shown, text, name, own in zip(legend.get_texts(), texts, names, notes, strict=True):
        # Set here, since matplotlib would drop a text that starts with _. The label is never drawn:
        # it keeps the whole name, so that a later one can be told from it.
        shown.set(text=text, parse_math=False, label=f"{name}\t{own}")


def _keys(ax: "Axes") -> list[tuple[Any, ...]]:
    """Return the artist, the name and the note of each entry. The user's own text is all note."""
    if (legend := ax.get_legend()) is None:
        return []
    texts = [str(text.get_label() or f"\t{text.get_text()}") for text in legend.get_texts()]
    pairs = zip(legend.legend_handles, texts, strict=True)
    return [(artist, *text.rsplit("\t", 1)) for artist, text in pairs]
