"""Tell the user's own modules from installed ones."""

import sys
import sysconfig

_OWN_PACKAGES = ("cvkernel", "cvkernel_adapters")
_STDLIB = sysconfig.get_path("stdlib")


def is_installed(module: str) -> bool:
    """Tell whether a module belongs to Python or to a library, and so is known by its version."""
    file = getattr(sys.modules.get(module), "__file__", None)
    if file is None:
        return module in sys.builtin_module_names or (
            module != "__main__" and module in sys.modules
        )
    return is_library(file) or module.partition(".")[0] in _OWN_PACKAGES


def is_library(file: str) -> bool:
    """Tell whether a file lies where libraries are installed."""
    return file.startswith(_STDLIB) or "site-packages" in file or "dist-packages" in file
