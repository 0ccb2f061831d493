"""`CheckpointFolder`: a place for checkpoints, with names for what can't be hashed."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, eq=False)
class CheckpointFolder:
    """A value for `checkpoint=` that says how to recognise some objects.

    Parameters
    ----------
    path
        The folder for the finished folds.
    names
        From a name to an object: a connection, a function, a module, a data set or anything else.
        The object counts by that name alone, so change the name whenever the object changes.
        Every name is part of the key, also one that stands for a file that your code reads.

    Examples
    --------
    >>> import sqlite3
    >>> prices = sqlite3.connect(":memory:")
    >>> list(cvk.CheckpointFolder("folds", names={"prices of May": prices}).names)
    ['prices of May']
    >>> prices.close()
    """

    path: str | os.PathLike[str]
    names: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not isinstance(self.names, Mapping) or not all(isinstance(n, str) for n in self.names):
            raise TypeError('names must map texts to objects, as in {"version 1": the_object}.')
        for name, value in self.names.items():
            if value is None or isinstance(value, int):
                raise ValueError(
                    f"names gives {name!r} to {value!r}, which is one object wherever it occurs. "
                    "Name the function or the object that uses it."
                )
        object.__setattr__(self, "names", dict(self.names))

    def __fspath__(self) -> str:
        return os.fspath(self.path)
