"""Match the categories of new rows to the known ones, and refuse a batch that has few of them.

An export may not name a category that its model doesn't need by name, so digests stand for them.
"""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
import pandas as pd

from cvkernel.data.columns import first_cell
from cvkernel.data.rows import Rows
from cvkernel.kernels.jit import Array

_FEW_ROWS = 20
_MOST, _OFTEN = 0.5, 0.05
_takes_any = ContextVar("takes_any", default=False)


def spell(value: Any) -> str:
    """Spell a category so that 1 and 1.0 agree: one NaN turns a column of integers into floats."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def respell(texts: Sequence[str], known: Sequence[str]) -> list[str]:
    """Replace each text that differs from exactly one known category by case or spaces alone."""
    by_key = _by_key(known) if set(texts).difference(known) else {}
    return [by_key.get(_key(text), text) for text in texts] if by_key else list(texts)


def shapes_of(known: Sequence[str]) -> dict[str, str]:
    """Return what `respell` needs of each category, without its letters: "Aaa Aaaa" by a digest."""
    shapes = {
        text: "".join(c if c.isspace() else "A" if c.isupper() else "a" for c in text)
        for text in _by_key(known).values()
    }
    return {_digest(text): shape for text, shape in shapes.items() if _shaped(text, shape) == text}


def respell_by_shape(texts: Sequence[str], shapes: Mapping[str, str]) -> list[str]:
    """Do what `respell` does, from `shapes_of` the known categories."""
    found = (shapes.get(_digest(text)) for text in texts)
    return [
        t if shape is None else _shaped(t, shape) for t, shape in zip(texts, found, strict=True)
    ]


def _shaped(text: str, shape: str) -> str:
    letters = iter(_key(text))
    return re.sub("[Aa]", lambda c: next(letters).upper() if c[0] == "A" else next(letters), shape)


def _by_key(known: Sequence[str]) -> dict[str, str]:
    keys = list(map(_key, known))
    counts = Counter(keys)
    return {key: text for key, text in zip(keys, known, strict=True) if counts[key] == 1}


def _key(text: str) -> str:
    return "".join(text.split()).lower()


def _digest(text: str) -> str:
    return hashlib.blake2b(_key(text).encode(errors="replace"), digest_size=8).hexdigest()


def known_categories(
    column: "pd.Series[Any]", folds: Iterable[tuple[Array, Rows]]
) -> tuple[list[str], float] | None:
    """Return the categories' digests, and the largest share of a fold's values that were new.

    A column such as a name gives None, since new values are often met there.
    """
    codes, distinct = column.factorize()
    share = 0.0
    for train, valid in folds:
        is_seen = np.bincount(codes[train] + 1, minlength=len(distinct) + 1)[1:] > 0
        present = codes[valid][codes[valid] >= 0]
        share = max(share, np.count_nonzero(~is_seen[present]) / max(len(present), 1))
    if share >= _OFTEN:
        return None
    return sorted({_digest(spell(value)) for value in distinct.tolist()}), float(share)


@contextmanager
def any_categories() -> Iterator[None]:
    """Let a result that is part of a fold's model, as a tuned one is, take all that it is given."""
    token = _takes_any.set(True)
    try:
        yield
    finally:
        _takes_any.reset(token)


def require_known(column: "pd.Series[Any]", digests: list[str], usual: float, name: str) -> None:
    """Refuse rows whose categories are mostly unknown, and far more often than is `usual`."""
    if len(column) < _FEW_ROWS or _takes_any.get():
        return
    (codes, distinct), known = column.factorize(), set(digests)
    is_new = np.array([*(_digest(spell(v)) not in known for v in distinct.tolist()), False])[codes]
    share = np.count_nonzero(is_new) / max(int((codes >= 0).sum()), 1)
    if np.count_nonzero(is_new) >= _FEW_ROWS and share > _MOST + usual:
        raise ValueError(
            f"{name} has an unknown category in {share:.0%} of its values, first "
            f"{first_cell(column, is_new)}. The validation rows had at most {usual:.0%}, so their "
            "scores don't hold here. Correct the values, or make them missing. If the model is "
            "meant for new ones, validate it with this column as groups=."
        )
