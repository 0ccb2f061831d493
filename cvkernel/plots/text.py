"""Make users' names fit a figure."""

import textwrap
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

LONGEST_LABEL = 40


def shorten(name: Any, most: int = LONGEST_LABEL) -> str:
    """Return a name as one line of text, without the middle of a very long one."""
    text, half = _one_line(name), most // 2
    return text if len(text) <= most else f"{text[: half - 1]}…{text[-half:]}"


def shorten_all(names: Iterable[Any], most: int = LONGEST_LABEL) -> list[str]:
    """Shorten names. Those that would then look the same show the part in which they differ."""
    texts = list(map(_one_line, names))
    alike: dict[str, set[str]] = defaultdict(set)
    for text in texts:
        alike[shorten(text, most)].add(text)

    def told_apart(text: str) -> str:
        short = shorten(text, most)
        if len(others := list(alike[short])) == 1 or len(text) <= most:
            return short
        start = max(_shared_start(others) - most // 4, 0)
        shared_end = _shared_start([other[::-1] for other in others])
        stop = min(len(text) - shared_end + most // 4, len(text))
        return "…" * (start > 0) + shorten(text[start:stop], most - 2) + "…" * (stop < len(text))

    return list(map(told_apart, texts))


def wrap(text: str, width: int, most_lines: int = 2) -> str:
    """Break a text into lines, and leave out the middle ones if there are too many."""
    text = _one_line(text)
    lines = textwrap.wrap(text, width)
    if len(lines) > most_lines:
        lines = [*lines[: most_lines - 1], f"…{text[1 - width :]}"]
    return "\n".join(lines)


def _shared_start(texts: list[str]) -> int:
    places = enumerate(zip(*texts, strict=False))
    return next((i for i, letters in places if len(set(letters)) > 1), min(map(len, texts)))


def _one_line(name: Any) -> str:
    return "".join(letter if letter.isprintable() else " " for letter in str(name))
