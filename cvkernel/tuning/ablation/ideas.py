"""Read `add` and `drop` as the columns that each idea's model gets."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from cvkernel.data import containers
from cvkernel.data.rows import sliceable, take_columns
from cvkernel.data.wording import listed, nearest

_MOST_COLUMNS = 2000


class Columns(NamedTuple):
    """The positions in `X` of the columns that are `kept`, and of any of them that are shuffled."""

    kept: tuple[int, ...]
    shuffled: tuple[int, ...] = ()

    def with_new_shuffled(self, baseline: "Columns") -> "Columns":
        """Return the same columns, with nothing to learn from those that the baseline lacks."""
        return Columns(self.kept, tuple(sorted({*self.kept} - {*baseline.kept})))


def read_ideas(X: Any, add: Any, drop: Any) -> tuple[Columns, dict[Any, Columns]]:
    """Return the baseline's columns, and each idea's by its name."""
    if containers.is_table(X):
        names: Sequence[Any] = containers.column_names(X)
    elif len(getattr(X, "shape", ())) == 2:
        names = range(X.shape[1])
    else:
        raise TypeError(f"X must be a table or a 2-D array, and this {type(X).__name__} is not.")
    places: dict[Any, list[int]] = {}
    for position, name in enumerate(names):
        places.setdefault(name, []).append(position)
    added = _read(add, "add", places)
    if not (baseline := set(range(len(names))).difference(*added.values())):
        raise ValueError("add names every column of X, which leaves none for the baseline.")
    if (add is None and drop is None) or (isinstance(drop, str) and drop == "each"):
        if len(baseline) > _MOST_COLUMNS:
            raise ValueError(
                f"X has {len(baseline):,} columns to drop one by one, and the limit is "
                f"{_MOST_COLUMNS:,}. Pass drop a dict of groups of columns."
            )
        drop = [names[position] for position in sorted(baseline)]
    ideas = {name: baseline | own for name, own in added.items()}
    for name, own in _read(drop, "drop", places).items():
        if new := [names[position] for position in sorted(own - baseline)]:
            raise ValueError(f"{listed(new, 5)} can't be in both add and drop.")
        if name in ideas:
            raise ValueError(f"add and drop both have an idea named {name!r}. Rename one.")
        if own == baseline:
            raise ValueError(f"Dropping {name!r} leaves no columns.")
        ideas[name] = baseline - own
    if not ideas:
        raise ValueError('There are no ideas. Pass columns as add or drop, or drop="each".')
    return Columns((*sorted(baseline),)), {n: Columns((*sorted(own),)) for n, own in ideas.items()}


def _read(given: Any, argument: str, places: Mapping[Any, list[int]]) -> dict[Any, set[int]]:
    def known(columns: Any) -> list[Any]:
        is_name = isinstance(columns, str) or (isinstance(columns, tuple) and columns in places)
        found = [columns] if is_name or not isinstance(columns, Iterable) else list(columns)
        for name in found:
            if (
                isinstance(name, bool | np.bool_)
                or not isinstance(name, Hashable)
                or name not in places
            ):
                hint = nearest(name, map(str, places)) if isinstance(name, str) else ""
                raise ValueError(
                    f"{argument} has {name!r:.40}, which is not a column of X.{hint} X holds the "
                    "new columns too, and an idea lists their names, or an array's positions."
                )
        return found

    if not isinstance(given, Mapping):
        given = {} if given is None else {name: [name] for name in known(given)}
    ideas = {name: {i for c in known(own) for i in places[c]} for name, own in given.items()}
    for name in (name for name, own in ideas.items() if not own):
        raise ValueError(f"In {argument}, the idea {name!r} has no columns.")
    return ideas


def with_columns(X: Any, positions: Sequence[int]) -> Any:
    """Return the columns at these positions, in the same kind of container."""
    if containers.is_arrow(X):
        return X.select(list(positions))
    return take_columns(sliceable(X), np.array(positions))
