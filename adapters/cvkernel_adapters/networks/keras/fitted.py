"""A fold's Keras model, and how it travels between processes."""

import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import keras

from cvkernel.kernels.jit import Array
from cvkernel_adapters.networks.base import Network
from cvkernel_adapters.networks.keras.introspection import custom_objects
from cvkernel_adapters.networks.keras.preprocessing import is_blank, settle, vectorisers
from cvkernel_adapters.networks.keras.session import Session

FILE = "model.keras"


@dataclass(frozen=True, eq=False)
class Recipe:
    """What built a model: the adapter, `build`'s arguments, and a `blank` row of input."""

    adapter: Any
    arguments: dict[str, Any]
    blank: Any

    def make(self, seed: int) -> Any:
        """Build the model, with all of its weights."""
        with self.adapter.scope(seed, 1):
            model = self.adapter.new_model(self.arguments)
            for layer in filter(is_blank, vectorisers(model)):  # which can't be called as it is
                layer.adapt(["blank"])
            model(self.blank, training=False)
        return model


@dataclass(eq=False)
class KerasNetwork(Network):
    """Keras's own pickle loses custom layers and lambdas, so this travels as recipe and weights.

    One whose `build` looked at the fold has no `recipe` once it is trained, since that would keep
    the rows. Nor has one with a vocabulary. Those travel in Keras's format, with their custom
    classes beside them.
    """

    batch_size: int
    threads: int
    recipe: Recipe | None = None

    def state(self) -> dict[str, Any]:
        """Return the fields, with the model as its weights or as Keras's file."""
        if self.recipe is not None:
            return vars(self) | {"model": self.model.get_weights()}
        with tempfile.TemporaryDirectory() as folder:
            self.model.save(file := Path(folder) / FILE)
            return vars(self) | {"model": (file.read_bytes(), custom_objects(self.model))}

    @classmethod
    def from_state(cls, model: Any, recipe: Recipe | None, **rest: Any) -> Self:
        """Undo `state`."""
        model = _from_file(*model) if recipe is None else _from_recipe(recipe, model)
        return cls(model, recipe=recipe, **rest)

    __getstate__ = state

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(vars(self.from_state(**state)))


def _from_recipe(recipe: Recipe, weights: list[Array]) -> Any:
    model = recipe.make(0)
    model.set_weights(weights)
    settle(model)
    return model


def _from_file(content: bytes, custom: dict[str, Any]) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder) / FILE).write_bytes(content)
        return load_model(file, custom, trust=True)  # unpickling has that trust already


def load_model(file: Path, custom: dict[str, Any] | None, *, trust: bool) -> Any:
    """Load a model, which draws seeds for its layers, without moving the user's generators."""
    with Session().scope(0, 1):
        return keras.saving.load_model(file, custom, safe_mode=not trust)
