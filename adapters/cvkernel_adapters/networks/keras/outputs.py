"""Tell what a Keras model's outputs mean, from how it ends and from its loss."""

import math
from typing import Any

import keras
import numpy as np
from keras import ops

from cvkernel.contract.fold import TrainingFold
from cvkernel.data.targets import TaskHint
from cvkernel.kernels.jit import Array
from cvkernel_adapters.networks.heads import Head, Link, make_head, prefers_flags
from cvkernel_adapters.networks.keras.introspection import (
    is_keras_own,
    layers_of,
    loss_name,
    loss_of,
    watch,
)

_FOR_AMOUNTS = ("meansquared", "meanabsolute", "huber", "logcosh", "poisson")
_SQUASHES = ("sigmoid", "softmax")
_ENDINGS = (keras.layers.Dense, keras.layers.Activation, keras.layers.Softmax)


def task_of(model: Any) -> TaskHint | None:
    """Tell what a model's loss says about the task."""
    if _loss_link(model) is not None or "hinge" in loss_name(model):
        return "classification"
    is_squashed = _activation_of(_last_step(model)) in _SQUASHES
    return "regression" if loss_name(model).startswith(_FOR_AMOUNTS) and not is_squashed else None


def head_for(fold: TrainingFold, model: Any, batch: Any, shape: tuple[int, ...]) -> Head:
    """Match a model's outputs to the task. Refuses scores that the loss reads otherwise."""
    link, activation = _loss_link(model), _last_activation(model, batch)
    has_classes = fold.classes is not None or fold.task == "multilabel"
    logits = (has_classes or link is not None) and fold.task != "custom"
    logits = logits and _gives_logits(model, activation)
    head = make_head(fold, shape, gives_logits=logits, loss_link=link)
    if logits and head.is_regression:
        raise ValueError(
            "The loss takes logits, but a regression predicts the outputs as they are. End the "
            "model in a sigmoid, and leave out from_logits."
        )
    if logits and link is None and _prefers_flags(model, head):
        raise ValueError(
            "The loss is lower for outputs of 0 and 1 than for logits, but the model doesn't end "
            'in a sigmoid or softmax. Add one, or pass task="regression".'
        )
    return head


def _loss_link(model: Any) -> Link:
    """Tell how the loss reads the outputs, if it is a cross-entropy."""
    name = loss_name(model)
    if "crossentropy" not in name or not is_keras_own(loss_of(model)):
        return None
    return "softmax" if "categorical" in name else "sigmoid"


def _last_step(model: Any) -> Any:
    """Return the layer or operation that gives the output, or None where only `call` knows."""
    if type(model) is keras.Sequential:
        return _last_step(model.layers[-1])
    if isinstance(model, keras.Function):
        return _last_step(model.operations[-1])
    return model if is_keras_own(model) else None


def _activation_of(step: Any) -> str | None:
    name = getattr(getattr(step, "activation", None), "__name__", type(step).__name__).lower()
    return name if name in (*_SQUASHES, "log_softmax", "linear") else None


def _last_activation(model: Any, batch: Any) -> str | None:
    """Name what the output last went through, such as "sigmoid" or "linear", if that is known."""
    if (step := _last_step(model)) is not None:
        return _activation_of(step)
    output, calls = watch(model, [one for one in layers_of(model) if type(one) in _ENDINGS], batch)
    (output,) = keras.tree.flatten(output)
    if not calls or tuple(calls[-1].output.shape) != tuple(output.shape):
        return None
    if calls[-1].output is output:
        return _activation_of(calls[-1].layer)
    for name in _SQUASHES:
        squashed = getattr(keras.activations, name)(calls[-1].output)
        if np.array_equal(ops.convert_to_numpy(squashed), ops.convert_to_numpy(output)):
            return name
    return None


def _gives_logits(model: Any, activation: str | None) -> bool:
    """Tell logits and other scores from probabilities."""
    if activation in _SQUASHES:
        return False
    if _loss_link(model) is None:
        return activation is not None or "hinge" in loss_name(model)
    loss = loss_of(model)
    from_logits = isinstance(loss, keras.Loss) and bool(loss.get_config().get("from_logits"))
    if activation is not None and not from_logits:
        raise ValueError(
            "The model ends in no sigmoid or softmax, but its loss expects probabilities. Add "
            "one, or give the loss from_logits=True."
        )
    return from_logits


def _prefers_flags(model: Any, head: Head) -> bool:
    flags = np.eye(head.width + 1, head.width, dtype=np.float32)
    flags = (flags[:-1] if head.link == "softmax" else flags).reshape(-1, *head.shape)

    def tried(output: Array) -> float:
        try:
            losses = loss_of(model)(ops.convert_to_tensor(flags), ops.convert_to_tensor(output))
            return float(np.mean(ops.convert_to_numpy(losses)))
        except Exception:  # training reports what is wrong with real outputs
            return math.nan

    return prefers_flags(tried, flags)
