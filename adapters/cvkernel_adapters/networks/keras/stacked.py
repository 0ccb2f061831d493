"""Feed-forward models of several folds as one, on JAX: `vmap` over folds, `scan` over steps."""

from typing import Any

import keras
import numpy as np
from keras import layers

from cvkernel.kernels.jit import Array
from cvkernel_adapters.networks.base import Examples, Start
from cvkernel_adapters.networks.keras import introspection
from cvkernel_adapters.networks.keras.training import variables_of

_PER_ROW = (
    *(layers.InputLayer, layers.Dense, layers.Activation, layers.ReLU, layers.LeakyReLU),
    *(layers.ELU, layers.PReLU, layers.Identity, layers.Flatten, layers.Rescaling, layers.Add),
)
# Absolute errors are left out: their gradients can cancel, and Adam would amplify the rounding.
_LOSSES = (
    "meansquarederror",
    "binarycrossentropy",
    "categoricalcrossentropy",
    "sparsecategoricalcrossentropy",
)


def _is_per_row(step: Any) -> bool:
    """Tell whether a layer is the same function of each row by itself, in training too."""
    if getattr(step, "activity_regularizer", None) is not None:
        return False
    if type(step) is keras.Sequential:
        return all(map(_is_per_row, step.layers))
    if isinstance(step, keras.Function):
        return all(map(_is_per_row, step.operations))
    if type(step) is layers.Dropout:
        return bool(step.rate == 0)
    if type(step) in (layers.Softmax, layers.Concatenate):
        return step.axis in (-1, 1)
    return type(step) in _PER_ROW


def describe(start: Start) -> Any:
    """Describe a fold's compiled model if it is known to stack, or return None."""
    model, loss = start.network.model, introspection.loss_of(start.network.model)
    if not (
        isinstance(start.train.inputs.arrays, np.ndarray)
        and len(start.network.head.shape) == 1
        and _is_per_row(model)
        and introspection.loss_name(model) in _LOSSES
        and getattr(loss, "reduction", "mean") in ("mean", "sum_over_batch_size")
        and all(layer.compute_dtype == "float32" for layer in introspection.layers_of(model))
        and not model.run_eagerly
        and not introspection.custom_objects(model)
    ):
        return None
    return introspection.signature(keras.saving.serialize_keras_object(model))


class KerasStack:
    """The variables of each fold's model and optimiser, with the fold as their first axis."""

    def __init__(self, starts: list[Start], examples: Examples, ends: list[int], twin: Any):
        import jax

        self._models = [start.network.model for start in starts]
        self._ends, self._step = np.array(ends), 0
        inputs = np.concatenate([feed[:] for feed in examples.inputs])
        targets = examples.targets.astype(np.float32)
        self._rows = jax.device_put((inputs, targets))
        twin._symbolic_build(data_batch=(inputs[:1], targets[:1], np.ones(1, np.float32)))
        own = zip(*map(variables_of, self._models), strict=True)
        self._state = [np.stack([np.asarray(each.value) for each in alike]) for alike in own]
        first = len(twin.trainable_variables)
        second = first + len(twin.non_trainable_variables)
        blank_metrics = [np.zeros(each.shape, each.dtype) for each in twin.metrics_variables]

        def step(state: list[Any], batch: Any, is_running: Any) -> tuple[list[Any], Any]:
            parts = (state[:first], state[first:second], state[second:], blank_metrics)
            logs, (trainable, fixed, optimizer, _) = twin.train_step(parts, batch)
            pairs = zip([*trainable, *fixed, *optimizer], state, strict=True)
            return [jax.numpy.where(is_running, new, old) for new, old in pairs], logs["loss"]

        def steps(state: list[Any], data: Any, rows: Any, weights: Any, running: Any) -> Any:
            def all_folds(state: list[Any], given: Any) -> Any:
                picked, weight, is_running = given
                return jax.vmap(step)(state, (data[0][picked], data[1][picked], weight), is_running)

            return jax.lax.scan(all_folds, state, (rows, weights, running))

        self._steps = jax.jit(steps)

    def advance(self, rows: Array, shares: Array) -> Array:
        """Take steps, and return their losses."""
        running = self._step + np.arange(len(rows))[:, None] < self._ends
        # Keras divides the weighted sum by the size of the batch, padding included.
        weights = (shares * shares.shape[2]).astype(np.float32)
        self._state, losses = self._steps(
            self._state, self._rows, rows.astype(np.int32), weights, running
        )
        self._step += len(rows)
        return np.asarray(losses)

    def unstack(self) -> None:
        """Give each fold's model and optimiser their variables."""
        state = [np.asarray(stacked) for stacked in self._state]
        for fold, model in enumerate(self._models):
            for variable, stacked in zip(variables_of(model), state, strict=True):
                variable.assign(np.array(stacked[fold]))
            model.optimizer.finalize_variable_values(model.trainable_weights)
