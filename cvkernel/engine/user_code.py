"""Tell the user's own modules from those that Python or an installed distribution provides.

An editable install lists none of its code among its files, so that code is the user's.
"""

import importlib.metadata
import re
import site
import sys
import sysconfig
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any

OWN_PACKAGES = ("cvkernel", "cvkernel_adapters")


def is_installed(module: str) -> bool:
    """Tell whether a module belongs to Python or to a library, and so is known by its version."""
    package = module.partition(".")[0]
    if package == "__main__" or module not in sys.modules:
        return module in sys.builtin_module_names
    attributes = getattr(sys.modules[module], "__dict__", {})
    file = attributes.get("__file__")
    if package in OWN_PACKAGES or (file and is_library(file)):
        return True
    if package != module:  # a library may make up modules, with no file or a false one
        return is_installed(package)
    if file is None and "__path__" in attributes:  # a folder without `__init__.py`
        return all(map(is_library, attributes["__path__"]))
    return file is None and module in sys.stdlib_module_names


@cache
def is_library(file: str) -> bool:
    """Tell whether a file or folder is Python's, or was put there by an installer."""
    path = Path(file)
    if not _python_folders().isdisjoint(path.parents):
        return True
    return any(part.name in _installed_in(part.parent) for part in (path, *path.parents))


@cache
def _python_folders() -> set[Path]:
    """Return this Python's own folders, where system packages may come without a list of files."""
    folders = [*site.getsitepackages(), site.getusersitepackages()]
    folders += [sysconfig.get_path("stdlib"), sysconfig.get_config_var("DESTSHARED")]
    compiled = Path(sys.base_exec_prefix, "DLLs")  # on Windows, which also lists the prefix itself
    return {compiled, *map(Path, filter(None, folders))} - {Path(sys.prefix)}


def _installed_in(folder: Path) -> frozenset[str]:
    """Name the files and folders that the distributions in a folder have installed there."""
    return _recorded(frozenset(folder.glob("*.dist-info")))


@cache
def _recorded(distributions: frozenset[Path]) -> frozenset[str]:
    records = (importlib.metadata.Distribution.at(d).read_text("RECORD") for d in distributions)
    return frozenset(re.findall(r"^[^/,\n]+", "\n".join(filter(None, records)), re.MULTILINE))


def home_of(function: FunctionType) -> str:
    """Name the module that defines a function. Its `__module__` may be borrowed."""
    return str(function.__globals__.get("__name__"))


def is_own_function(value: Any) -> bool:
    """Tell whether `value` is a function that no library defines."""
    return type(value) is FunctionType and not is_installed(home_of(value))


def patches_on(owner: Any) -> Iterator[tuple[str, FunctionType]]:
    """Yield the user's functions that were set on a library's class or module, with their names."""
    members = vars(owner)
    for name, member in list(members.items()):
        if type(member) is FunctionType and member.__globals__ is not members:
            if is_own_function(member) and home_of(member) in sys.modules:  # or it is generated
                yield name, member
