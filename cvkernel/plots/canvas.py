"""Open and label the axes. Every text is shown as typed, never read as math."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from cvkernel.extras import import_extra

if TYPE_CHECKING:
    from matplotlib.axes import Axes

GUIDE: dict[str, Any] = {"color": "0.55", "linestyle": "--", "linewidth": 1, "zorder": 1}
"""The style of a reference line, such as chance."""
_LONGEST_LABEL = 60


def open_axes(ax: "Axes | None", lines: int = 0) -> "Axes":
    """Return `ax`, or the axes of a new figure, which is as tall as its `lines` of labels need."""
    if ax is not None:
        return ax
    pyplot = import_extra("matplotlib.pyplot", "plot")
    size = (6.4, max(1.3 + 0.26 * lines, 2.2)) if lines else (6.4, 4.4)
    axes: Axes = pyplot.subplots(figsize=size, layout="constrained")[1]
    return axes


def label_axes(ax: "Axes", title: str, x: str, y: str) -> "Axes":
    """Set the title and both axis labels."""
    ax.set_title(title, parse_math=False, fontsize="medium")
    ax.set_xlabel(x, parse_math=False)
    ax.set_ylabel(y, parse_math=False)
    return ax


def label_lines(ax: "Axes", names: Iterable[Any]) -> None:
    """Name the positions 0, 1, ... down the vertical axis."""
    texts = list(map(shorten, names))
    ax.set_yticks(range(len(texts)), texts, parse_math=False)
    ax.set_ylim(len(texts) - 0.5, -0.5)


def add_legend(ax: "Axes", entries: Sequence[tuple[Any, str]], where: Any = "best") -> None:
    """Add a legend of (artist, text) pairs, after those of an earlier figure on the same axes."""
    earlier = ax.get_legend()
    if earlier is not None:
        texts = [text.get_text() for text in earlier.get_texts()]
        entries = [*zip(earlier.legend_handles, texts, strict=True), *entries]
    legend = ax.legend(
        [artist for artist, _ in entries], ["key"] * len(entries), loc=where, fontsize="small"
    )
    for shown, (_, text) in zip(legend.get_texts(), entries, strict=True):
        shown.set(text=text, parse_math=False)  # matplotlib would drop a text that starts with _


def shorten(name: Any) -> str:
    """Return a name as text, without the middle of a very long one."""
    text, half = str(name), _LONGEST_LABEL // 2
    return text if len(text) <= _LONGEST_LABEL else f"{text[: half - 1]}…{text[-half:]}"
