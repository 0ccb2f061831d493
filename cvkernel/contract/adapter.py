"""What an adapter must do. The optional capabilities are in the docs."""

from typing import Any, Protocol

from cvkernel.contract.fold import TrainingFold
from cvkernel.kernels.jit import Array


class Adapter(Protocol):
    """Any object with these two methods can be cross-validated. It needs no base class."""

    def fit(self, fold: TrainingFold) -> Any:
        """Fit a new model, and return it."""

    def predict(self, fitted: Any, X: Any) -> Array:
        """Return values, or probabilities with a column for each of the fold's `classes`."""


class FitError(RuntimeError):
    """A fit or its predictions failed. `fold` says where, and `__cause__` holds the error."""

    def __init__(self, message: str, fold: int | None = None):
        super().__init__(message)
        self.fold = fold
