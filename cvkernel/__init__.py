"""Fast, leak-free cross-validation for any ML framework. Start with `evaluate`."""

import lazy_loader

from cvkernel.extras import falling_back

__version__ = "0.3.0"

# The public names are listed in __init__.pyi, and each loads on first use.
_own, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__getattr__ = falling_back(_own, __name__, "sklearn.model_selection")
