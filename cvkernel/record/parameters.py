"""A model's parameters as plain JSON values, with any data that they hold left out."""

import inspect
import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from enum import Enum
from functools import partial
from pathlib import PurePath
from typing import Any

import numpy as np

from cvkernel.folds.plan import FoldPlan

_MOST_ENTRIES = 50
_MOST_LEVELS = 4


def plain(value: Any, n_rows: int | None = None, levels: int = _MOST_LEVELS) -> Any:
    """Return `value` as JSON data, in which an object is its class's name.

    A table, a matrix, a long collection, or one with an entry for each of `n_rows`, may be the
    training data. So only its kind and size are given.
    """
    if isinstance(value, Enum):
        return str(value)
    if value is None or isinstance(value, bool | np.bool_):
        return None if value is None else bool(value)
    if isinstance(value, str | PurePath | FoldPlan | slice | range | np.dtype):
        return str(value)
    if isinstance(value, int | np.integer) and not isinstance(value, np.timedelta64):
        return int(value)
    if isinstance(value, float | np.floating):
        return float(value) if math.isfinite(value) else str(value)
    if isinstance(value, Mapping | list | tuple | set | frozenset) or (
        isinstance(value, np.ndarray) and value.ndim == 1
    ):
        return _entries(value, n_rows, levels)
    return _name(value)


def _entries(value: Any, n_rows: int | None, levels: int) -> Any:
    if not levels or len(value) > _MOST_ENTRIES or len(value) == n_rows:
        return f"<{type(value).__name__}, {len(value)}>"
    inner = partial(plain, n_rows=n_rows, levels=levels - 1)
    if isinstance(value, Mapping):
        return {str(key): inner(item) for key, item in value.items()}
    entries = list(map(inner, value))
    return sorted(entries, key=str) if isinstance(value, set | frozenset) else entries


def _name(value: Any) -> str:
    """Name an object without its `repr`, which may show data or an address."""
    kind = type(value).__name__
    if isinstance(value, partial):
        return _name(value.func)
    if inspect.isroutine(value) or isinstance(value, type | np.ufunc):
        return getattr(value, "__name__", kind)
    with suppress(Exception):  # any attribute of a user's object may raise anything
        if kind.startswith("rv_") and kind.endswith("frozen"):  # a SciPy distribution
            named = (f"{name}={plain(item)}" for name, item in value.kwds.items())
            return f"{value.dist.name}({', '.join([*map(str, plain(value.args)), *named])})"
        if type(value).__module__ in ("datetime", "decimal", "optuna.distributions"):
            return str(value)
        return f"<{kind}, {' × '.join(map(str, value.shape))}>"
    return kind


def parameters_of(model: Any) -> dict[str, Any]:
    """Return a model's parameters, and those of its parts under names such as `part__C`."""
    return dict(_flattened(model, _MOST_LEVELS, is_model=True))


def _flattened(owner: Any, levels: int, *, is_model: bool = False) -> Iterator[tuple[str, Any]]:
    own: dict[str, Any] = {}
    with suppress(Exception):  # describing a model must never fail its run
        own = _own_parameters(owner, is_model)
    yield from own.items()
    opened = {name.rpartition("__")[0] for name in own}
    for name, value in own.items():
        if levels and name not in opened and _has_parameters(value):
            yield from ((f"{name}__{k}", v) for k, v in _flattened(value, levels - 1))


def _has_parameters(value: Any) -> bool:
    if isinstance(value, type | FoldPlan) or inspect.isroutine(value):
        return False
    kind = type(value)
    return isinstance(value, partial) or any(
        hasattr(kind, method) for method in ("get_params", "fit", "get_n_splits")
    )


def _own_parameters(owner: Any, is_model: bool) -> dict[str, Any]:
    if isinstance(owner, partial) or inspect.isroutine(owner):
        taken = inspect.signature(owner).parameters.values()
        defaults = {each.name: each.default for each in taken if each.default is not each.empty}
        return defaults | getattr(owner, "keywords", {})
    if hasattr(owner, "get_params"):
        return {str(name): value for name, value in owner.get_params().items()}
    # A part may be a trained one, so only what its constructor took counts.
    names = vars(owner) if is_model else inspect.signature(type(owner)).parameters
    return {
        name: value
        for name, value in vars(owner).items()
        if name in names and not (name.startswith("_") or name.endswith("_"))
    }
