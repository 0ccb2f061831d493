"""The built-in adapters. Each loads its framework on first use."""

from typing import TYPE_CHECKING, Any

from cvkernel.extras import import_extra

if TYPE_CHECKING:
    from cvkernel_adapters.boosters.catboost import CatBoostAdapter
    from cvkernel_adapters.boosters.lightgbm import LightGBMAdapter
    from cvkernel_adapters.boosters.xgboost import XGBoostAdapter
    from cvkernel_adapters.networks.keras import KerasAdapter
    from cvkernel_adapters.networks.rnn import RNNAdapter
    from cvkernel_adapters.networks.torch import TorchAdapter
    from cvkernel_adapters.scikit.adapter import SklearnAdapter

__all__ = [
    "CatBoostAdapter",
    "KerasAdapter",
    "LightGBMAdapter",
    "RNNAdapter",
    "SklearnAdapter",
    "TorchAdapter",
    "XGBoostAdapter",
]
_HOMES = {
    "CatBoostAdapter": ("boosters.catboost", "catboost"),
    "KerasAdapter": ("networks.keras", "keras"),
    "LightGBMAdapter": ("boosters.lightgbm", "lightgbm"),
    "RNNAdapter": ("networks.rnn", "torch"),
    "SklearnAdapter": ("scikit.adapter", ""),
    "TorchAdapter": ("networks.torch", "torch"),
    "XGBoostAdapter": ("boosters.xgboost", "xgboost"),
}
"""Each adapter's module, and the extra that installs its framework."""


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module, extra = _HOMES[name]
    return getattr(import_extra(f"cvkernel_adapters.{module}", extra), name)


def __dir__() -> list[str]:
    return __all__
