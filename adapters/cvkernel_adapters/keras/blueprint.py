"""Turn a compiled model into a `build` function, and adapt a fresh model to its training fold."""

import copy
from collections.abc import Iterable
from typing import Any, Self

import keras
import numpy as np

from cvkernel.kernels.jit import Array
from cvkernel_adapters.keras.introspection import custom_objects, layers_of, signature, watch
from cvkernel_adapters.keras.session import Session

_ASK_FOR_BUILD = "Pass KerasAdapter(build), with a function that makes and compiles a new model."


class Blueprint:
    """Builds models like the given one, with its frozen weights and none of its trained ones."""

    def __init__(self, model: Any):
        if not model.compiled:
            raise ValueError("The Keras model is not compiled. Call its compile method first.")
        _refuse_learnt_settings(model)
        self.__name__ = type(model).__name__
        self._custom = custom_objects(model)
        self._trainable = [layer.trainable for layer in layers_of(model)]
        self._frozen: dict[int, Array] = {}
        try:
            self._config = keras.saving.serialize_keras_object(model)
            with Session().scope(0, 1):
                pairs = list(zip(model.weights, self().weights, strict=True))
        except Exception as error:
            raise TypeError(
                f"The Keras model can't be made again from its configuration. {_ASK_FOR_BUILD}"
            ) from error
        frozen = {id(w) for layer in layers_of(model) if not layer.trainable for w in _own(layer)}
        self._frozen = {
            place: np.array(keras.ops.convert_to_numpy(weight))
            for place, (weight, fresh) in enumerate(pairs)
            if id(weight) in frozen or (fresh.trainable and not weight.trainable)
        }

    def __call__(self) -> Any:
        """Return a new compiled model."""
        config = copy.deepcopy(self._config)
        compiled = config.pop("compile_config")
        with keras.saving.custom_object_scope(self._custom):
            model = keras.saving.deserialize_keras_object(config)
            for layer, trainable in zip(layers_of(model), self._trainable, strict=True):
                layer.trainable = trainable
            weights = model.weights
            for place, value in self._frozen.items():
                weights[place].assign(value)
                weights[place].trainable = False
            settle(model)
            model.compile(**keras.saving.deserialize_keras_object(compiled))
        return model

    def state(self) -> dict[str, Any]:
        """Return what is stored."""
        return {
            "name": self.__name__,
            "config": self._config,
            "custom": self._custom,
            "trainable": self._trainable,
            "frozen": self._frozen,
        }

    @classmethod
    def from_state(cls, name: str, config: Any, custom: Any, trainable: Any, frozen: Any) -> Self:
        """Undo `state`."""
        self = object.__new__(cls)
        self.__name__, self._config, self._custom = name, config, custom
        self._trainable, self._frozen = trainable, frozen
        return self

    def identity(self) -> Any:
        """Return what tells this model from others, the same in every process."""
        return signature(self._config), self._custom, self._trainable, self._frozen


def _own(layer: Any) -> list[Any]:
    inner = {id(weight) for child in layers_of(layer)[1:] for weight in child.weights}
    return [weight for weight in layer.weights if id(weight) not in inner]


def _refuse_learnt_settings(model: Any) -> None:
    """Refuse what a model has learnt outside its weights, which a copy would keep."""
    for layer in layers_of(model):
        if hasattr(layer, "adapt") and not isinstance(layer, keras.layers.Normalization):
            raise ValueError(
                f"The layer {layer.name!r} may have been adapted on rows that a fold is scored on. "
                f"{_ASK_FOR_BUILD} Give it an argument `fold`, and adapt the layer on fold.X."
            )
    rates = getattr(getattr(model, "history", None), "history", {}).get("learning_rate")
    if rates and not np.allclose(rates, float(model.optimizer.learning_rate), rtol=1e-6, atol=0):
        raise ValueError(f"An earlier fit has changed the model's learning rate. {_ASK_FOR_BUILD}")


def reseed_frozen(model: Any) -> None:
    """Restart the dropout in frozen layers, which the folds may share."""
    for layer in layers_of(model):
        if not layer.trainable and (generator := getattr(layer, "seed_generator", None)):
            generator.state.assign(keras.random.SeedGenerator().state)


def _normalisers(model: Any) -> list[Any]:
    return [
        layer
        for layer in layers_of(model)
        if isinstance(layer, keras.layers.Normalization) and layer.input_mean is None
    ]


def settle(model: Any) -> None:
    """Let `Normalization` layers take up statistics that were assigned to their weights."""
    for layer in _normalisers(model):
        layer.finalize_state()


def adapt_to(model: Any, batches: Iterable[Any]) -> None:
    """Adapt each `Normalization` layer to what reaches it. A frozen one keeps any statistics."""
    waiting = [layer for layer in _normalisers(model) if layer.trainable or _is_blank(layer)]
    while waiting and (calls := watch(model, waiting, next(iter(batches)))[1]):
        first = calls[0].layer  # what reaches the later ones may depend on it
        reached = [
            keras.ops.convert_to_numpy(call.inputs)
            for batch in batches
            for call in watch(model, [first], batch)[1]
        ]
        first.adapt(np.concatenate(reached, dtype=np.float64))
        waiting.remove(first)


def _is_blank(layer: Any) -> bool:
    mean, variance = layer.get_weights()[:2]
    return not mean.any() and bool((variance == 1).all())
