"""A plain function of the fold, as an adapter."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from cvkernel.contract.fold import TrainingFold
from cvkernel.contract.outer_models import refusing_changes
from cvkernel.data import containers
from cvkernel.data.options import takes_keyword

_SIZES = ("n_features", "input_shape", "n_outputs", "n_classes", "vocabulary_size")
_CONTRACT = (
    "A function that stands for a model takes the training fold, and returns a function from X to "
    "predictions. Wrap one that only builds a network in KerasAdapter or TorchAdapter."
)


def is_function(model: Any) -> bool:
    """Tell a function from other things that can be called, such as a network."""
    return inspect.isfunction(model) or inspect.ismethod(model) or isinstance(model, partial)


@dataclass(frozen=True, eq=False)
class FunctionAdapter:
    """Calls `function` with each fold, and predicts with the function that it returns."""

    function: Callable[..., Any]

    @property
    def name(self) -> str:
        """The function's name."""
        return getattr(getattr(self.function, "func", self.function), "__name__", "function")

    def check(self, *_: Any) -> None:
        """Refuse a function that needs anything but the fold."""
        signature = inspect.signature(self.function)
        try:
            takes_fold = next(iter(signature.bind(None).arguments)) not in _SIZES
        except TypeError:
            takes_fold = False
        if not takes_fold:
            raise TypeError(f"The model is the function {self.name}{signature}. {_CONTRACT}")

    def with_params(self, params: Mapping[str, Any]) -> "FunctionAdapter":
        """Set the function's keyword arguments."""
        if unknown := [name for name in params if not takes_keyword(self.function, name)]:
            raise ValueError(f"{self.name} has no argument {unknown[0]!r} to search over.")
        return FunctionAdapter(partial(self.function, **params))

    def fit(self, fold: TrainingFold) -> Callable[[Any], Any]:
        """Return the predict function."""
        with refusing_changes(self.function):
            predict: Callable[[Any], Any] = self.function(fold)
        is_model = hasattr(predict, "fit") or hasattr(predict, "named_parameters")
        if is_model or not callable(predict):
            raise TypeError(f"{self.name} returned a {type(predict).__name__}. {_CONTRACT}")
        return predict

    def predict(self, fitted: Callable[[Any], Any], X: Any) -> Any:
        """Return values, or probabilities."""
        return containers.from_tensor(fitted(X))
