"""Phrases that error messages and reports share."""

import difflib
import re
from collections.abc import Callable, Iterable, Sequence
from html import escape
from typing import Any

from cvkernel.kernels.jit import Array


def nearest(name: str, known: Iterable[str]) -> str:
    """Return a sentence that suggests the known names most like `name`, if there are any."""
    close = difflib.get_close_matches(name.lower(), list(known), n=3, cutoff=0.5)
    return f" Did you mean {' or '.join(map(repr, close))}?" if close else ""


def words_in(name: object) -> list[str]:
    """Split a column's name into words in lower case, at marks and at changes of case."""
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|#", str(name))]


def literal(text: str) -> str:
    """Escape markup. A dollar gets its own element, where no math renderer can pair it up."""
    return escape(text).replace("$", "<span>$</span>")


def listed(items: Sequence[Any] | Array, most: int, spell: Callable[[Any], str] = repr) -> str:
    """List the first few items, and count the rest."""
    rest = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(map(spell, items[:most])) + rest
