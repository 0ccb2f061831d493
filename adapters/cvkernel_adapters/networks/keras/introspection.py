"""Read a Keras model: its layers, its loss, how it ends, and what in it is the user's own code."""

import inspect
import json
from functools import partial
from typing import Any, NamedTuple

import keras

_PRIVATE_SETTINGS = ("_fn", "_output_shape", "_mask", "_learning_rate")
_ADDED = ("build", "quantize", "train_function", "test_function", "predict_function", "history")
_WIRING = ("keras_history", "input_layers", "output_layers")
"""The entries of a configuration that refer to layers by name."""


def layers_of(model: Any) -> list[Any]:
    """Return the model and all layers in it, at any depth, each after its parent."""
    return list(model._flatten_layers())


def is_keras_own(value: Any) -> bool:
    """Tell whether a function, or an object's class, comes with Keras."""
    home = value if inspect.isfunction(value) or inspect.isclass(value) else type(value)
    return str(home.__module__).partition(".")[0] == "keras"


def loss_of(model: Any) -> Any:
    """Return the loss of a model with one output, as an object or a function, or None."""
    losses = keras.tree.flatten(model.loss)
    return keras.losses.get(losses[0]) if len(losses) == 1 else None


def loss_name(model: Any) -> str:
    """Return the name of the loss in lower case, without underscores."""
    loss = loss_of(model)
    return str(getattr(loss, "__name__", type(loss).__name__)).lower().replace("_", "")


class Call(NamedTuple):
    """One use of a layer."""

    layer: Any
    inputs: Any
    output: Any


def watch(model: Any, layers: list[Any], batch: Any) -> tuple[Any, list[Call]]:
    """Return a model's output for a batch, and the calls of `layers` on the way, in order."""
    calls = []

    def call(layer: Any, inputs: Any, *args: Any, **keywords: Any) -> Any:
        calls.append(Call(layer, inputs, type(layer).call(layer, inputs, *args, **keywords)))
        return calls[-1].output

    try:
        for layer in layers:
            vars(layer)["call"] = partial(call, layer)
        return model(batch, training=False), calls
    finally:
        for layer in layers:
            del vars(layer)["call"]


def linear_ending(model: Any, batch: Any) -> Any:
    """Return the plain `Dense` layer that the output comes straight from, if used only there."""
    dense = [layer for layer in layers_of(model) if type(layer) is keras.layers.Dense]
    output, calls = watch(model, dense, batch)
    if not calls or calls[-1].output is not output:
        return None
    last = calls[-1].layer
    is_plain = (
        last.activation is keras.activations.linear
        and len(last.trainable_weights) == len(last.weights) == 2
        and last.kernel_constraint is last.bias_constraint is None
    )
    return last if is_plain and all(call.layer is not last for call in calls[:-1]) else None


def custom_objects(model: Any) -> dict[str, Any]:
    """Find the classes and functions in a model that don't come with Keras, by their saved name."""
    found, seen = {}, set()
    compiled = getattr(getattr(model, "_compile_config", None), "config", {})
    waiting = [*layers_of(model), compiled]
    while waiting:
        if id(value := waiting.pop()) in seen:
            continue
        seen.add(id(value))
        if isinstance(value, dict | list | tuple):
            waiting += value.values() if isinstance(value, dict) else value
        elif callable(value) or hasattr(value, "get_config"):
            if not is_keras_own(value):
                code = value if hasattr(value, "__name__") else type(value)
                found[code.__name__] = found[keras.saving.get_registered_name(code)] = code
            if hasattr(value, "get_config") and not isinstance(value, type):
                waiting += [part for name, part in vars(value).items() if _is_setting(name)]
                waiting += value.operations if isinstance(value, keras.Function) else []
    return found


def _is_setting(name: str) -> bool:
    """Leave out what Keras and its backends add: compiled functions, trackers, and the like."""
    return name in _PRIVATE_SETTINGS or not (name.startswith("_") or name in _ADDED)


def signature(config: dict[str, Any]) -> str:
    """Return a model's configuration as text, without the names and ids that differ by chance."""
    numbers: dict[Any, int] = {}

    def collect(value: Any) -> None:
        if isinstance(value, dict):
            for key in ("name", "shared_object_id"):
                if isinstance(value.get(key), str | int):
                    numbers.setdefault((key, value[key]), len(numbers))
            value = [part for key, part in value.items() if key != "dtype"]
        for part in value if isinstance(value, list | tuple) else ():
            collect(part)

    def renamed(value: Any, key: str = "") -> Any:
        if isinstance(value, dict):
            return {
                name: renamed(part, key if key in _WIRING else name)
                for name, part in value.items()
                if name != "shared_object_id" or ("shared_object_id", part) in numbers
            }
        if isinstance(value, list | tuple):
            return [renamed(part, key) for part in value]
        kind = "name" if key in _WIRING else key
        return f"#{numbers[kind, value]}" if (kind, value) in numbers else value

    collect(config)
    return json.dumps(renamed(config), default=repr)
