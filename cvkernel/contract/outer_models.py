"""Catch a function of the fold that trains a model which all folds share."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import numpy as np


@contextmanager
def refusing_changes(function: Callable[..., Any]) -> Iterator[None]:
    """Refuse a change to any network or estimator that the function names from outside itself."""
    before = [(name, value, _learnt(value)) for name, value in _outer_values(function, set())]
    yield
    for name, value, (sums, parts) in before:
        new_sums, new_parts = _learnt(value)
        if new_sums != sums or list(map(id, new_parts)) != list(map(id, parts)):
            raise ValueError(
                f"The function trains {name!r}, which is made outside it, so what one fold learns "
                "would carry over to the others. Create it inside the function, or copy it there."
            )


def _outer_values(function: Any, seen: set[int]) -> Iterator[tuple[str, Any]]:
    """Yield what a function is bound to or names, and likewise for those in its module."""
    while isinstance(function, partial):
        yield from ((type(value).__name__, value) for value in function.args)
        yield from function.keywords.items()
        function = function.func
    if inspect.ismethod(function):
        yield from getattr(function.__self__, "__dict__", {}).items()
        function = function.__func__
    if not inspect.isfunction(function) or id(function) in seen:
        return
    seen.add(id(function))
    named = {name: each.default for name, each in inspect.signature(function).parameters.items()}
    with suppress(ValueError):  # a variable that is not set yet
        found = inspect.getclosurevars(function)
        named |= {**found.globals, **found.nonlocals}
    for name, value in named.items():
        if inspect.isfunction(value) and value.__globals__ is function.__globals__:
            yield from _outer_values(value, seen)
        elif not inspect.isclass(value) and not inspect.ismodule(value):
            yield name, value


def _learnt(value: Any) -> tuple[str, list[Any]]:
    """Return the sums of a network's trainable weights, and an estimator's fitted attributes."""
    kind = type(value)
    if hasattr(kind, "trainable_weights"):
        return repr([np.asarray(weight.numpy()).sum() for weight in value.trainable_weights]), []
    if hasattr(kind, "named_parameters"):
        weights = [w for w in value.parameters() if not hasattr(w, "materialize")]  # not lazy
        return repr([w.detach().sum().item() for w in weights if w.requires_grad]), []
    fitted = getattr(value, "__dict__", {}) if hasattr(kind, "fit") else {}
    return "", [part for name, part in fitted.items() if name.endswith("_")]
