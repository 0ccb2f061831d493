"""Import an optional dependency, or say how to install it."""

import importlib
from typing import Any


def import_extra(module: str, extra: str) -> Any:
    """Import `module`, which needs the package that cvkernel's `extra` installs."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"This needs {error.name}, which is not installed. Install it with "
            f'pip install "cvkernel[{extra}]", or with pip install ".[{extra}]" in a clone.',
            name=error.name,
        ) from error
