"""scikit-learn's metric functions, with the same arguments and answers, on compiled kernels."""

import lazy_loader

from cvkernel.extras import falling_back

_own, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__getattr__ = falling_back(_own, __name__, "sklearn.metrics")
