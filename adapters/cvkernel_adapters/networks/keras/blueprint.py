"""Turn a compiled model into a `build` function."""

import copy
from itertools import product
from typing import Any, Self

import keras
import numpy as np

from cvkernel.kernels.jit import Array
from cvkernel_adapters.networks.keras.introspection import custom_objects, layers_of, signature
from cvkernel_adapters.networks.keras.preprocessing import is_blank, settle
from cvkernel_adapters.networks.keras.session import Session

_ASK_FOR_BUILD = "Pass KerasAdapter(build), with a function that makes and compiles a new model."
_EXCLUSIONS = ("_exclude_from_weight_decay", "_exclude_from_weight_decay_pattern")


class Blueprint:
    """Builds models like the given one, with its frozen weights and none of its trained ones.

    `fault` says what such a copy would lose. A saved model may have one, and still predicts.
    """

    fault: str | None = None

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
                self.fault = _lost_in_copies(model, self(), self())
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


def _lost_in_copies(model: Any, fresh: Any, again: Any) -> str | None:
    if _is_trained(model, fresh, again):
        return (
            "The Keras model has trained weights, and it may have seen the scored rows. To start "
            "fresh in each fold, pass KerasAdapter(build), with a function that makes and compiles "
            "a new model. To fine-tune weights that were learnt on other rows, let build load them."
        )
    optimizer = getattr(model.optimizer, "inner_optimizer", model.optimizer)
    if any(value for name, value in vars(optimizer).items() if name in _EXCLUSIONS):
        return f"A copy of the optimiser would lose exclude_from_weight_decay. {_ASK_FOR_BUILD}"
    for layer in layers_of(model):
        is_inverse = isinstance(layer, keras.layers.Normalization) and layer.invert
        if is_inverse and layer.trainable and layer.input_mean is None and not is_blank(layer):
            return (
                f"The layer {layer.name!r} may have been adapted on the scored rows' targets. "
                f"{_ASK_FOR_BUILD} Give it an argument `fold`, and adapt the layer on fold.y."
            )
    return None


def _is_trained(model: Any, fresh: Any, again: Any) -> bool:
    """Tell whether a trainable weight differs from what its initialiser gave."""
    as_array = keras.ops.convert_to_numpy
    for own, first, second in zip(model.weights, fresh.weights, again.weights, strict=True):
        is_constant = own.trainable and np.array_equal(start := as_array(first), as_array(second))
        if is_constant and not np.array_equal(as_array(own), start):
            return True
    # A random initialiser keeps its seed, so it gives the same values again.
    for layer, name in product(layers_of(model), ("kernel", "embeddings")):
        initializer: Any = getattr(layer, f"{name}_initializer", None)
        weight: Any = getattr(layer, name, None)
        is_seeded = isinstance(getattr(initializer, "seed", None), int)
        if is_seeded and getattr(weight, "trainable", False):
            start = as_array(initializer(weight.shape, dtype=weight.dtype))
            if not np.allclose(as_array(weight), start, atol=1e-7):
                return True
    return False


def reseed_frozen(model: Any) -> None:
    """Restart the dropout in frozen layers, which the folds may share."""
    for layer in layers_of(model):
        if not layer.trainable and (generator := getattr(layer, "seed_generator", None)):
            generator.state.assign(keras.random.SeedGenerator().state)
