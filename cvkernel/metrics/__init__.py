"""scikit-learn's metric functions, with the same arguments and answers, on compiled kernels."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
