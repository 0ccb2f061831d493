"""Take functions, classes and modules apart for hashing.

A library's count by name and version. The user's own count by value: a function by its code and
every variable that it refers to, and a class or a module by all that it holds.
"""

import hashlib
import importlib
import importlib.metadata
import pickle
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, reduce
from importlib.machinery import EXTENSION_SUFFIXES
from importlib.util import find_spec, resolve_name
from inspect import CO_OPTIMIZED
from modulefinder import ModuleFinder
from pathlib import Path
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle

from cvkernel.engine.user_code import home_of, is_installed, is_library, is_own_function, patches_on

_IMMUTABLE_TYPE = 1 << 8
_CLASS_BOOKKEEPING = re.compile(
    r"_abc_impl|__(dict|weakref|doc|module|slotnames|annotat\w+)__"
    r"|__(firstlineno|static_attributes|classdictcell)__"
    r"|__pydantic_(core_schema|validator|serializer|parent_namespace)__"
)
_MODULE_BOOKKEEPING = re.compile(
    r"__(builtins|loader|spec|cached|file|path|doc|warningregistry|annotat\w+)__"
)
_NOTEBOOK_HISTORY = re.compile(r"_+|_i+|_i?\d+|_[iod]h|In|Out|exit|quit|get_ipython")
_READS_ANY_GLOBAL = frozenset({"globals", "eval", "exec"})
_READS_ANY_MODULE = frozenset({"import_module", "__import__", "__subclasses__", "run_path"})


@dataclass(frozen=True, eq=False)
class Variable:
    """A value with the name that the user knows it by, for an error message."""

    name: str
    value: Any


def is_importable(value: Any) -> bool:
    """Tell whether a function's or a class's own name leads to it."""
    with suppress(AttributeError, KeyError):
        return (
            reduce(getattr, value.__qualname__.split("."), sys.modules[value.__module__]) is value
        )
    return False


def version_of(module: Any) -> tuple[str, str]:
    """Return the version of a loaded module's library, or a hash of the user's compiled module."""
    file = str(getattr(sys.modules.get(module), "__file__", ""))
    if file.endswith(tuple(EXTENSION_SUFFIXES)) and not is_installed(module):
        return module, hashlib.sha256(Path(file).read_bytes()).hexdigest()
    package = str(module).partition(".")[0]
    if package in sys.stdlib_module_names:  # whose `__version__` is deprecated
        return "", ""
    return str(getattr(sys.modules.get(package), "__version__", "")), _release(package)


@cache
def _release(package: str) -> str:
    """Describe an installed package. A rebuilt one may keep its version, but not its checksums."""
    with suppress(importlib.metadata.PackageNotFoundError, ValueError):
        found = importlib.metadata.distribution(package)
        lines = (found.read_text("RECORD") or "").splitlines()
        own = sorted(line for line in lines if line.startswith(package) and ".py,sha" in line)
        return f"{found.version} {hashlib.sha256(repr(own).encode()).hexdigest()}"
    return ""


def function_parts(function: FunctionType) -> Iterator[Any]:
    """Yield what decides a function's results."""
    yield function.__qualname__
    if is_own_function(function):
        yield function.__code__
        yield from _globals_of(function)
        yield from _imports_of(function)
    else:
        yield home_of(function), function.__code__.co_qualname, version_of(home_of(function))
        if is_importable(function) and is_installed(function.__module__):
            return
        if home_of(function) == "functools" and hasattr(function, "registry"):
            yield function.registry  # the rest of a singledispatch function is a cache
            return
    yield function.__defaults__, function.__kwdefaults__, vars(function)
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # the variable isn't set yet
            yield name, Variable(f"{name} in {function.__qualname__}", cell.cell_contents)


def code_parts(code: CodeType) -> Iterator[Any]:
    """Yield compiled code without its place in a file, which a comment or a new cell changes."""
    yield code.co_code, code.co_exceptiontable, code.co_flags, code.co_consts
    yield code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount
    yield code.co_names, code.co_varnames, code.co_freevars, code.co_cellvars


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


@cache
def _global_names(code: CodeType) -> frozenset[str]:
    """Name the globals that cloudpickle would send to a worker, and any that a class body uses."""
    codes = list(_codes(code))
    blanks = dict.fromkeys(name for inner in codes for name in inner.co_names)
    probe = FunctionType(code, blanks, closure=tuple(CellType() for _ in code.co_freevars))
    probe.__module__ = "__main__"  # or pickle asks every loaded module for the function's name
    sent = pickle.loads(cloudpickle.dumps(probe)).__globals__.keys() & blanks.keys()
    bodies = (inner for inner in codes if not inner.co_flags & CO_OPTIMIZED)
    return frozenset(sent.union(*(body.co_names for body in bodies)))


def _globals_of(function: FunctionType) -> Iterator[Any]:
    codes, namespace = list(_codes(function.__code__)), function.__globals__
    used = set(_global_names(function.__code__))
    names = {name for code in codes for name in code.co_names}
    finds_modules = {"sys", "modules"} <= names
    lookups = names & _READS_ANY_MODULE
    if lookups or (finds_modules and "__name__" not in used):
        how = min(lookups, default="sys.modules")
        raise TypeError(f"{function.__qualname__} looks up code at run time, with {how}")
    if used & _READS_ANY_GLOBAL or names & {"f_globals", "__globals__"} or finds_modules:
        yield from _namespace(namespace)
        return
    if "eval" in names:  # pandas.eval reads the variables that its text names
        texts = [c for code in codes for c in code.co_consts if isinstance(c, str)]
        used.update(re.findall(r"\w+", " ".join(t for t in texts if t != function.__doc__)))
    for name in sorted(used & namespace.keys()):
        yield name, Variable(f"{name} in {function.__qualname__}", namespace[name])


def _imports_of(function: FunctionType) -> Iterator[Any]:
    """Yield the modules that a function imports when it runs. The user's own are imported now."""
    for code in _codes(function.__code__):
        for kind, found in ModuleFinder().scan_opcodes(code):
            if kind != "store":
                *level, members, name = found
                name = "." * sum(level) + name
                yield _imported(name, function.__globals__.get("__package__"), members or ())


def _imported(name: str, package: str | None, members: tuple[str, ...]) -> Any:
    try:
        name = resolve_name(name, package)
        top = name.partition(".")[0]
        if _is_library_package(top):  # importing it early could change how it starts
            return top, _release(top)
        return importlib.__import__(name, fromlist=members)
    except Exception as error:  # the fit will report it, if it gets that far
        return name, type(error).__name__


def _is_library_package(name: str) -> bool:
    if name in sys.modules:
        return is_installed(name)
    spec = find_spec(name)
    if spec is None:
        return False
    places = spec.submodule_search_locations or [spec.origin or ""]
    return name in sys.stdlib_module_names or all(map(is_library, places))


def class_parts(cls: type) -> Iterator[Any]:
    """Yield what decides how a class behaves."""
    yield cls.__qualname__
    if is_library_class(cls):
        yield cls.__module__, version_of(cls.__module__)
        for base in cls.__mro__:
            yield from patches_on(base)
        return
    yield type(cls), cls.__bases__
    for name, member in list(vars(cls).items()):
        if not _CLASS_BOOKKEEPING.fullmatch(name):
            yield name, Variable(f"{cls.__qualname__}.{name}", member)


def is_library_class(cls: type) -> bool:
    """Tell whether a class is known by its name. One that a library made for the user is not."""
    is_compiled = bool(cls.__flags__ & _IMMUTABLE_TYPE)
    return is_compiled or (is_installed(str(cls.__module__)) and is_importable(cls))


def module_parts(module: ModuleType) -> Iterator[Any]:
    """Yield what a module holds, or a library's version."""
    name = module.__name__
    yield name
    if is_installed(name) and sys.modules.get(name) is not None:
        yield version_of(name)
        yield from patches_on(module)
    else:
        yield from _namespace(vars(module))


def _namespace(namespace: dict[str, Any]) -> Iterator[Any]:
    home = namespace.get("__name__")
    for name, value in list(namespace.items()):
        is_history = home == "__main__" and _NOTEBOOK_HISTORY.fullmatch(name)
        if not (is_history or _MODULE_BOOKKEEPING.fullmatch(name)):
            yield name, Variable(f"{home}.{name}", value)
