"""Catch a function of the fold that trains a model which all folds share."""

import gc
import inspect
import sys
import sysconfig
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from cvkernel.data import containers

_MOST_OBJECTS, _MOST_ITEMS = 20_000, 1_000
"""In all and in one container, which may hold a data set."""
_INSTALLED = tuple(map(sysconfig.get_path, ("stdlib", "purelib", "platlib")))


@contextmanager
def refusing_changes(function: Callable[..., Any]) -> Iterator[None]:
    """Refuse a change to any network or estimator that the function can reach before it runs."""
    before = [(value, learnt) for value in _reachable(function) if (learnt := _learnt(value))]
    yield
    for value, (sums, parts) in before:
        new_sums, new_parts = _learnt(value) or ("", [])
        if new_sums != sums or list(map(id, new_parts)) != list(map(id, parts)):
            raise ValueError(
                f"The function trains a {type(value).__name__}, which is made outside it, so what "
                "one fold learns would carry over to the others. Create it inside the function, or "
                "copy it there."
            )


def _reachable(function: Any) -> Iterator[Any]:
    """Yield all that a function holds or names, and all that those hold, nearest first."""
    queue, seen = deque([function]), {id(function): function}
    while queue and len(seen) < _MOST_OBJECTS:
        for part in islice(_parts(queue.popleft()), _MOST_ITEMS):
            if id(part) not in seen and (gc.is_tracked(part) or isinstance(part, dict)):
                seen[id(part)] = part
                queue.append(part)
                yield part


def _parts(value: Any) -> Iterator[Any]:
    kind = type(value)  # and not `isinstance`, which would wake a lazy proxy
    if kind is FunctionType:
        yield from (value.__closure__, value.__defaults__, value.__kwdefaults__, vars(value))
        if not value.__code__.co_filename.startswith(_INSTALLED):
            yield from _named(value.__globals__, _names(value.__code__), set())
    elif issubclass(kind, type):
        if _is_users(inspect.getmodule(value)):
            yield from (*vars(value).values(), *value.__bases__)
    elif not (issubclass(kind, ModuleType) or _is_network(kind) or containers.is_pandas(value)):
        yield from gc.get_referents(value)


def _named(space: dict[str, Any], names: set[str], seen: set[int]) -> Iterator[Any]:
    """Yield the variables with these names, also in the user's modules among them."""
    for value in (space[name] for name in names & space.keys()):
        yield value
        if type(value) is ModuleType and _is_users(value) and id(value) not in seen:
            yield from _named(vars(value), names, seen | {id(value)})


def _names(code: CodeType) -> set[str]:
    return set(code.co_names).union(*(_names(c) for c in code.co_consts if type(c) is CodeType))


def _is_users(module: ModuleType | None) -> bool:
    if module is not None and module.__name__ in sys.builtin_module_names:
        return False
    return not str(getattr(module, "__file__", "")).startswith(_INSTALLED)


def _is_network(kind: type) -> bool:
    return hasattr(kind, "trainable_weights") or hasattr(kind, "named_parameters")


def _learnt(value: Any) -> tuple[str, list[Any]] | None:
    """Return the sums of a model's weights, and its fitted attributes. None is for no model."""
    kind = type(value)
    if hasattr(kind, "trainable_weights"):
        return repr([np.asarray(weight.numpy()).sum() for weight in value.trainable_weights]), []
    if hasattr(kind, "named_parameters") or hasattr(kind, "requires_grad_"):
        weights = value.parameters() if _is_network(kind) else [value]
        weights = [w for w in weights if not hasattr(w, "materialize")]  # not lazy
        return repr([w.detach().sum().item() for w in weights if w.requires_grad]), []
    if not any(hasattr(kind, method) for method in ("fit", "partial_fit", "learn_one")):
        return None
    state = getattr(value, "__dict__", {})
    predicts = hasattr(kind, "predict")
    arrays = [v for v in state.values() if predicts and type(v) is np.ndarray and v.dtype == float]
    return repr([a.sum() for a in arrays]), [v for name, v in state.items() if name.endswith("_")]
