"""Pickles that hold the frameworks' and the user's objects, and ours only as tags with state."""

import copyreg
import operator
import pickle
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from types import CodeType, FunctionType
from typing import Any

import cloudpickle

from cvkernel.contract.stored import Form
from cvkernel.storage import tags


class UnstableSaveWarning(UserWarning):
    """A model holds a private object of this library, which a later release may not load."""


def adopt(instance: Any, state: tuple[Any, dict[str, Any]]) -> None:
    """Fill in an instance of a user's subclass, from one of our class and its own attributes."""
    base, own = state
    vars(instance).update(own | vars(base))
    tags.adapters().migrate(instance)


def set_state(instance: Any, state: tuple[Any, dict[str, Any]]) -> None:
    """Give an instance its pickled state, and then the attributes that this left out."""
    instance.__setstate__(state[0])
    vars(instance).update(state[1])


def _named_in_texts(constant: Any) -> Iterator[str]:
    """Yield the variables of the queries in some code, and the functions of its formulas."""
    if isinstance(constant, str):
        yield from re.findall(r"@(\w+)", constant)
        yield from re.findall(r"(\w+)[.(]", constant) if "~" in constant else ()
    elif isinstance(constant, CodeType | tuple):
        for part in constant.co_consts if isinstance(constant, CodeType) else constant:
            yield from _named_in_texts(part)


class ModelPickler(cloudpickle.Pickler):  # type: ignore[misc]
    """The base of the picklers for workers, checkpoints and saves. It keeps a model whole."""

    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        parts = super().reducer_override(value)
        if kind is FunctionType and parts is not NotImplemented:
            # cloudpickle takes along only the variables that the code itself names.
            for name in sorted(value.__globals__.keys() & _named_in_texts(value.__code__)):
                parts[2][1]["__globals__"][name] = value.__globals__[name]
        is_catboost = any(base.__module__ == "catboost.core" for base in kind.__mro__)
        if not (is_catboost and getattr(value, "_n_features_in", None)):
            return parts
        # CatBoost's own pickle turns `n_features_in_` to 0, and selectors check it.
        state = value.__getstate__(), {"_n_features_in": value._n_features_in}
        return copyreg.__newobj__, (kind,), state, None, None, set_state  # type: ignore[attr-defined]


_STEPS: dict[str, Any] = {"build": tags.build, "adopt": adopt, "set_state": set_state}


@dataclass(frozen=True)
class _Described:
    """Is pickled as the object that has this stored form."""

    tag: str
    state: dict[str, Any]


class Pickler(ModelPickler):
    """Writes our classes and functions by tag, and their instances in their stored form."""

    def persistent_id(self, value: Any) -> str | None:
        if not isinstance(value, type | FunctionType) or not tags.is_ours(value.__module__):
            return None
        tag = next((name for name, step in _STEPS.items() if step is value), tags.tag_of(value))
        if tag is None:
            warnings.warn(
                f"A model holds {value.__qualname__}, which is private to cvkernel. It is saved, "
                "but a later release may load only the scores and predictions.",
                UnstableSaveWarning,
                stacklevel=1,
            )
        return tag

    def describe(self, form: Form, value: Any) -> dict[str, Any]:
        """Return the state to write of one of our objects."""
        return form.describe(value)

    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        if kind is _Described:
            return tags.build, (value.tag, value.state)
        if isinstance(value, type) and "as_saved" in vars(value):  # a class that was migrated
            return operator.getitem, ([vars(value)["as_saved"]], 0)
        if (tag := tags.form_tag(kind)) is None:
            return super().reducer_override(value)
        form = tags.forms()[tag]
        if kind is form.kind:
            return tags.build, (tag, self.describe(form, value))
        state = form.describe(value)  # all of it, since a subclass may predict with any of it
        base = tags.build(tag, state)
        own = {
            name: attribute
            for name, attribute in vars(value).items()
            if name not in vars(base)
            and not isinstance(getattr(form.kind, name, None), cached_property)
        }
        parts = _Described(tag, state), own
        return copyreg.__newobj__, (kind,), parts, None, None, adopt  # type: ignore[attr-defined]


def with_new_classes(found: Any, module: str, name: str) -> Any:
    """Return what a pickle names, but let cloudpickle make each class that it holds afresh.

    By the class's id, it would overwrite the methods of a notebook's live class, or of the class
    of another loaded result, with copies that hold the variables as they were saved.
    """
    if not (module.startswith("cloudpickle") and name.startswith("_make_skeleton_")):
        return found
    return lambda *arguments: found(*arguments[:-2], None, arguments[-1])


class Unpickler(pickle.Unpickler):
    """Reads what `Pickler` wrote."""

    def persistent_load(self, pid: Any) -> Any:
        return _STEPS[pid] if pid in _STEPS else tags.resolve(pid)

    def find_class(self, module: str, name: str) -> Any:
        return with_new_classes(super().find_class(module, name), module, name)
