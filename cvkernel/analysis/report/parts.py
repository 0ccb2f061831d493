"""What the page is made of. Every text in these is plain, and the template escapes it."""

import numbers
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from cvkernel.analysis.notebook_text import number
from cvkernel.analysis.table_figures import slice_name
from cvkernel.plots.text import shorten

_LONGEST_CELL = 160


class LeftOut(Exception):
    """This result has no such part. The message says why."""


@dataclass(frozen=True)
class Table:
    """Cells under a `header`, of which the first `n_texts` columns are aligned as text.

    `bars` gives each row a length from 0 to 1. A table without rows is only its caption.
    """

    caption: str
    header: Sequence[str] = ()
    rows: Sequence[Sequence[str]] = ()
    n_texts: int = 1
    bars: Sequence[float] = ()


@dataclass(frozen=True)
class Picture:
    """A figure as SVG in base 64, and its width in inches."""

    title: str
    caption: str
    svg: str
    width: float


def label(value: Any) -> str:
    """Write a name or a label of the user's, cutting only a very long one."""
    return shorten(slice_name(value), _LONGEST_CELL)


def amount(value: Any) -> str:
    """Write a value from the user's data: a whole number as it is, and any other rounded."""
    if not isinstance(value, numbers.Real) or isinstance(value, numbers.Integral):
        return label(value)
    return f"{value:.0f}" if 1e5 <= abs(float(value)) < 1e15 else f"{value:.5g}"


def score(value: float) -> str:
    """Write a score, or a dash for one that is undefined."""
    return "–" if value != value else number(value)


def counted(count: int, noun: str) -> str:
    """Write a count with its noun."""
    return f"{count:,} {noun}{'s' * (count != 1)}"
