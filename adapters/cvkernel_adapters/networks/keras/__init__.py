"""Cross-validate a Keras 3 model, on any backend."""

try:
    from cvkernel_adapters.networks.keras.adapter import KerasAdapter, adapt
except ModuleNotFoundError as error:
    if (backend := str(error.name).partition(".")[0]) not in ("jax", "tensorflow", "torch"):
        raise
    raise ImportError(
        f"Keras is set to run on {backend}, which is not installed. Install it with pip install "
        f"{backend}, or set KERAS_BACKEND to jax, torch or tensorflow, whichever you have."
    ) from error

__all__ = ["KerasAdapter", "adapt"]
