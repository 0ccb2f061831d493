"""Import another library only once it is needed, or say how to install it."""

import importlib
import importlib.util
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any


def import_extra(module: str, extra: str) -> Any:
    """Import `module`, which needs the package that cvkernel's `extra` installs."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"This needs {error.name}, which is not installed. In your clone of cvkernel, run "
            f'pip install ".[{extra}]".',
            name=error.name,
        ) from error


def falling_back(own: Callable[[str], Any], package: str, other: str) -> Callable[[str], Any]:
    """Return a package's `__getattr__`, which takes any public name that it lacks from `other`."""

    def look_up(name: str) -> Any:
        if name in sys.modules[package].__all__:
            return own(name)
        # `from package import module` asks for the name first, and must not load `other`.
        is_public = name.isidentifier() and not name.startswith("_")
        if is_public and importlib.util.find_spec(f"{package}.{name}") is None:
            with suppress(AttributeError):
                return getattr(importlib.import_module(other), name)
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return look_up
