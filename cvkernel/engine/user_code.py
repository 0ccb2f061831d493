"""Tell the user's own modules from installed ones."""

import sys
import sysconfig

_OWN_PACKAGES = ("cvkernel", "cvkernel_adapters")
_STDLIB = sysconfig.get_path("stdlib")


def is_installed(module: str) -> bool:
    """Tell whether a module belongs to Python or to a library, and so is known by its version."""
    package = module.partition(".")[0]
    if package == "__main__" or module not in sys.modules:
        return module in sys.builtin_module_names
    attributes = getattr(sys.modules[module], "__dict__", {})
    file = attributes.get("__file__")
    if package in _OWN_PACKAGES or (file and is_library(file)):
        return True
    if package != module:  # a library may make up modules, with no file or a false one
        return is_installed(package)
    if file is None and "__path__" in attributes:  # a folder without `__init__.py`
        return all(map(is_library, attributes["__path__"]))
    return file is None and module in sys.stdlib_module_names


def is_library(file: str) -> bool:
    """Tell whether a file lies where libraries are installed."""
    return file.startswith(_STDLIB) or "site-packages" in file or "dist-packages" in file
