"""Cross-validate a Keras 3 model, on any backend."""

from cvkernel_adapters.keras.adapter import KerasAdapter, adapt

__all__ = ["KerasAdapter", "adapt"]
