"""Adapt a fresh model's `Normalization` and `TextVectorization` layers to its training fold."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import Any

import keras
import numpy as np

from cvkernel_adapters.networks.keras.introspection import layers_of


class _Reached(Exception):
    """Ends a call of the model at a layer that can't work before it is adapted."""


def _normalisers(model: Any) -> list[Any]:
    return [
        layer
        for layer in layers_of(model)
        if isinstance(layer, keras.layers.Normalization) and layer.input_mean is None
    ]


def vectorisers(model: Any) -> list[Any]:
    """List the layers that take text."""
    return [each for each in layers_of(model) if isinstance(each, keras.layers.TextVectorization)]


def settle(model: Any) -> None:
    """Let `Normalization` layers take up statistics that were assigned to their weights."""
    for layer in _normalisers(model):
        layer.finalize_state()


def is_blank(layer: Any) -> bool:
    """Tell whether a layer has no statistics or vocabulary yet."""
    if isinstance(layer, keras.layers.TextVectorization):
        return not layer.get_vocabulary(include_special_tokens=False)
    weights = layer.get_weights()
    return not weights or (not weights[0].any() and bool((weights[1] == 1).all()))


def to_adapt(model: Any) -> list[Any]:
    """List the layers that learn from their inputs. A frozen one keeps what it has.

    An inverse `Normalization` describes the targets, not what reaches it.
    """
    layers = [layer for layer in _normalisers(model) if not layer.invert]
    layers += [layer for layer in vectorisers(model) if not layer._has_input_vocabulary]
    return [layer for layer in layers if layer.trainable or is_blank(layer)]


def adapt_to(model: Any, batches: Iterable[Any], is_fresh: Callable[[], bool]) -> None:
    """Adapt each layer to what reaches it, unless weights may have been trained to suit it."""
    waiting = to_adapt(model)
    adapted = [layer for layer in waiting if not is_blank(layer)]
    while waiting and (reached := _first_inputs(model, waiting, next(iter(batches)))):
        first = reached[0][0]  # what reaches the later ones may depend on it
        inputs = [
            keras.ops.convert_to_numpy(_first_inputs(model, [first], batch)[0][1])
            for batch in batches
        ]
        if isinstance(first, keras.layers.TextVectorization):
            first.adapt(np.concatenate(inputs))
        else:
            first.adapt(np.concatenate(inputs, dtype=np.float64))
        waiting.remove(first)
    if adapted and not is_fresh():
        raise ValueError(
            f"The layer {adapted[0].name!r} is adapted already, and the weights may have been "
            "trained to suit it. If it was adapted on other rows, set its trainable to False to "
            "keep it so. Or leave it blank, and it is adapted on each training fold."
        )


def _first_inputs(model: Any, layers: list[Any], batch: Any) -> list[tuple[Any, Any]]:
    """Run the model up to the first of some layers, and list that layer with its input."""
    reached = []

    def stop(layer: Any, inputs: Any, **_: Any) -> None:
        reached.append((layer, inputs))
        raise _Reached

    try:
        for layer in layers:
            vars(layer)["call"] = partial(stop, layer)
        with suppress(_Reached):
            model(batch, training=False)
    finally:
        for layer in layers:
            del vars(layer)["call"]
    return reached
