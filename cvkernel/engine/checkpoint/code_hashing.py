"""Hashes of models that hold across processes, and change with the user's code."""

import dis
import importlib
import pickle
import re
import sys
import types
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from importlib.util import find_spec, resolve_name
from itertools import pairwise
from typing import Any

import numpy as np
from joblib.hashing import NumpyHasher

from cvkernel.data import containers
from cvkernel.engine.user_code import is_installed, is_library

_WRITES = ("append", "extend", "add", "write")


def hash_code(value: Any) -> str:
    """Hash any object. The user's functions and classes count by what they do, not by name."""
    return str(_CodeHasher().hash(value))


class _CodeHasher(NumpyHasher):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__(coerce_mmap=True)
        self._entered: set[int] = set()

    def memoize(self, obj: Any) -> None:
        # Whether two equal values are one object differs between processes.
        if not isinstance(obj, tuple | np.generic):
            super().memoize(obj)

    def save(self, obj: Any) -> None:
        if containers.is_tensor(obj):  # its pickle holds a memory address
            obj = ("tensor", str(obj.dtype), obj.detach().cpu().double().numpy())
        elif isinstance(obj, types.FunctionType | type | types.ModuleType):
            obj = repr(self.describe(obj))
        elif callable(obj) and "__wrapped__" in getattr(obj, "__dict__", ()):  # such as a cache
            obj = ("wrapped", obj.__wrapped__)
        elif isinstance(obj, types.MethodType):
            obj = (obj.__func__, obj.__self__)
        super().save(obj)

    def save_reduce(self, func: Any, args: Any, *rest: Any, **named: Any) -> None:
        # Pickle would insist that the class, which `save` replaces, can be imported.
        super().save_reduce(tuple, ((func, args),), *rest, **named)

    def describe(self, obj: Any) -> Any:
        """Return what identifies a function, a class or a module."""
        is_module = isinstance(obj, types.ModuleType)
        home = obj.__name__ if is_module else obj.__module__ or "builtins"
        name = home if is_module else obj.__qualname__
        if is_installed(home) and (
            is_module or not getattr(obj, "__closure__", None) or "<" not in name
        ):
            package = sys.modules.get(home.partition(".")[0])
            return home, name, str(getattr(package, "__version__", ""))
        if is_module or id(obj) in self._entered:
            return name
        self._entered.add(id(obj))
        return name, [
            self._part(part)
            for part in (_class_parts(obj) if isinstance(obj, type) else _function_parts(obj))
        ]

    def _part(self, value: Any) -> str:
        hasher = _CodeHasher()
        hasher._entered = self._entered
        try:
            return str(hasher.hash(value))
        except (
            TypeError,
            pickle.PicklingError,
        ):  # a lock or an open file says nothing of the model
            return type(value).__name__


def _codes(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _codes(constant)


def _logs(function: types.FunctionType, stores: tuple[str, ...]) -> set[str]:
    """Name the variables that a function assigns, or only appends to. They are not its settings."""
    assigned, appended, read = set[str](), set[str](), set[str]()
    for code in _codes(function.__code__):
        for step, following in pairwise(dis.get_instructions(code)):
            if step.opname in stores:
                assigned.add(step.argval)
            elif step.opname.startswith("LOAD") and isinstance(step.argval, str):
                appends = (
                    following.opname in ("LOAD_METHOD", "LOAD_ATTR") and following.argval in _WRITES
                )
                (appended if appends else read).add(step.argval)
    return assigned | (appended - read)


def _function_parts(function: types.FunctionType) -> Iterator[Any]:
    codes = list(_codes(function.__code__))
    for code in codes:
        constants = [c for c in code.co_consts if not isinstance(c, types.CodeType)]
        yield (
            code.co_code,
            code.co_names,
            [sorted(c, key=repr) if isinstance(c, frozenset) else c for c in constants],
        )
    yield function.__defaults__, function.__kwdefaults__
    names = sorted({name for code in codes for name in code.co_names})
    for value in _values_read(function, codes):
        yield value
        if isinstance(value, types.ModuleType) and not is_installed(value.__name__):
            yield from (vars(value)[used] for used in names if used in vars(value))


def _values_read(function: types.FunctionType, codes: list[types.CodeType]) -> Iterator[Any]:
    """Yield the globals, the enclosed variables and the user's own modules that a function uses."""
    steps = [step for code in codes for step in dis.get_instructions(code)]
    read = {step.argval for step in steps if step.opname == "LOAD_GLOBAL"}
    texts = [
        step.argval
        for step in steps
        if step.opname == "LOAD_CONST" and isinstance(step.argval, str)
    ]
    read |= set(re.findall(r"@(\w+)", " ".join(texts)))  # as in DataFrame.query
    variables = {
        name: function.__globals__[name] for name in sorted(read & function.__globals__.keys())
    }
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    variables |= {name: cell.cell_contents for name, cell in cells if cell != types.CellType()}
    logs = _logs(function, ("STORE_GLOBAL", "STORE_DEREF"))
    yield from (value for name, value in variables.items() if name not in logs)
    for level, step in zip(steps, steps[2:], strict=False):
        if step.opname == "IMPORT_NAME":
            with suppress(ImportError, TypeError, ValueError):  # the fit will report a bad import
                name = resolve_name(
                    "." * level.argval + step.argval, function.__globals__.get("__package__")
                )
                spec = find_spec(name.partition(".")[0])
                if spec and spec.has_location and not is_library(spec.origin or ""):
                    yield importlib.import_module(name)


def _class_parts(cls: type) -> Iterator[Any]:
    yield cls.__bases__
    members = {
        name: getattr(member, "__func__", getattr(member, "fget", member))
        for name, member in vars(cls).items()
    }
    members |= {name: m.func for name, m in members.items() if isinstance(m, cached_property)}
    methods = [member for member in members.values() if isinstance(member, types.FunctionType)]
    logs = set().union(*(_logs(method, ("STORE_ATTR",)) for method in methods))
    for name, member in sorted(members.items()):
        if (
            member in methods
            if callable(member) and name.startswith("__")
            else not (name in logs or name.startswith(("__", "_abc")))
        ):
            yield name, member
