"""The built-in adapters. Each loads its framework on first use."""

from typing import TYPE_CHECKING, Any

from cvkernel.extras import import_extra

if TYPE_CHECKING:
    from cvkernel_adapters.catboost import CatBoostAdapter
    from cvkernel_adapters.keras import KerasAdapter
    from cvkernel_adapters.lightgbm import LightGBMAdapter
    from cvkernel_adapters.rnn import RNNAdapter
    from cvkernel_adapters.scikit import SklearnAdapter
    from cvkernel_adapters.torch import TorchAdapter
    from cvkernel_adapters.xgboost import XGBoostAdapter

__all__ = [
    "CatBoostAdapter",
    "KerasAdapter",
    "LightGBMAdapter",
    "RNNAdapter",
    "SklearnAdapter",
    "TorchAdapter",
    "XGBoostAdapter",
]
_MODULES = {"SklearnAdapter": "scikit"}
_EXTRAS = {"rnn": "torch"}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = _MODULES.get(name, name.removesuffix("Adapter").lower())
    return getattr(import_extra(f"cvkernel_adapters.{module}", _EXTRAS.get(module, module)), name)


def __dir__() -> list[str]:
    return __all__
