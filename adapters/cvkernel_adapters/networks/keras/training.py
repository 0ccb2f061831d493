"""Run `model.fit` on one fold, with fresh callbacks and a step that is compiled once."""

import copy
from collections.abc import Callable, Iterator, Mapping
from itertools import chain, islice
from typing import Any
from weakref import WeakKeyDictionary

import keras
import numpy as np
from keras import callbacks as stock

from cvkernel.contract.fold import TrainingFold
from cvkernel.kernels.jit import Array
from cvkernel_adapters.networks.base import Start, require_finite_loss
from cvkernel_adapters.networks.batches import Batching
from cvkernel_adapters.networks.keras.feeding import Batches
from cvkernel_adapters.networks.keras.introspection import custom_objects, layers_of, signature
from cvkernel_adapters.networks.keras.session import BACKEND
from cvkernel_adapters.networks.keras.units import InUserUnits
from cvkernel_adapters.scikit.callbacks import reset

_PASSED_ON = ("initial_epoch", "validation_freq", "verbose")
# These act between epochs, and on nothing but the variables.
_BETWEEN_EPOCHS = (
    stock.EarlyStopping,
    stock.ReduceLROnPlateau,
    stock.LearningRateScheduler,
    stock.TerminateOnNaN,
    stock.CSVLogger,
)
_STEPS_PER_CALL = 32
_STEPS_WORTH_COMPILING = 2000
_last_twin: WeakKeyDictionary[Any, tuple[Any, Any]] = WeakKeyDictionary()


def fresh_callbacks(callbacks: Any) -> list[Any]:
    """Copy callbacks, without any model that they were used on, or its scores."""
    given = _listed(callbacks)
    if strange := [each for each in given if not isinstance(each, stock.Callback)]:
        raise TypeError(f"callbacks must be Keras callbacks, but has {strange[0]!r:.60}.")
    copies = copy.deepcopy(given, {id(getattr(each, "_model", None)): None for each in given})
    return list(map(reset, copies))


def _listed(callbacks: Any) -> list[Any]:
    callbacks = callbacks.callbacks if type(callbacks) is stock.CallbackList else callbacks
    if not isinstance(callbacks, list | tuple):
        return [callbacks]
    return [inner for each in callbacks for inner in _listed(each)]


def refuse_backups(callbacks: Any) -> None:
    """Refuse a callback that would hand one fold the weights that another has left."""
    if any(isinstance(each, stock.BackupAndRestore) for each in callbacks):
        raise ValueError(
            "BackupAndRestore has one folder for all folds, so a fold could resume from another "
            "fold's weights. Leave it out, and pass checkpoint= to keep the finished folds."
        )


def needs_stop_rows(callback: Any) -> bool:
    """Tell whether a callback watches a validation metric."""
    if isinstance(callback, stock.ModelCheckpoint) and not callback.save_best_only:
        return False
    return str(getattr(callback, "monitor", "")).startswith("val_")


def twin_for(owner: Any, model: Any, make: Callable[[], Any], steps_per_call: int) -> Any:
    """Return a model that can do the work of all of `owner`'s that are like this one, or None.

    Its steps are then compiled once. That needs all of a model's state to be in its variables,
    which is known only of Keras's own layers, and is not so where they are adapted.
    """
    if BACKEND == "torch" or model.run_eagerly or custom_objects(model):
        return None
    if any(hasattr(layer, "adapt") or getattr(layer, "stateful", 0) for layer in layers_of(model)):
        return None
    key = signature(keras.saving.serialize_keras_object(model)), steps_per_call
    if _last_twin.get(owner, (None,))[0] != key:
        twin = make()
        if signature(keras.saving.serialize_keras_object(twin)) != key[0]:
            return None
        twin.make_predict_function()
        twin.steps_per_execution = steps_per_call
        _last_twin.clear()
        _last_twin[owner] = key, twin
    twin = _last_twin[owner][1]
    if BACKEND == "jax":  # there the function takes the weights as an argument
        model.predict_function = twin.predict_function
    return twin


def variables_of(model: Any) -> list[Any]:
    """Return all of a model's state: weights, seeds, and the optimiser's."""
    if not model.optimizer.built:
        model.optimizer.build(model.trainable_variables)
    return [*model.trainable_variables, *model.non_trainable_variables, *model.optimizer.variables]


def _copy_state(source: Any, target: Any) -> None:
    for old, new in zip(variables_of(source), variables_of(target), strict=True):
        new.assign(np.array(keras.ops.convert_to_numpy(old)))


def fit_model(
    start: Start, args: Mapping[str, Any], batching: Batching, twin: Callable[[int], Any]
) -> None:
    """Train a fold's model, on `twin(steps_per_call)` if that gives one."""
    network, n_rows = start.network, len(start.train.targets)
    model, callbacks = network.model, fresh_callbacks(args.get("callbacks", []))
    stoppers = [each for each in callbacks if isinstance(each, stock.EarlyStopping)]
    for stopper in stoppers:
        stopper.restore_best_weights = True
    batches = Batches(start.train, batching.size, args.get("steps_per_epoch"))
    own = steps_per_call = model.steps_per_execution
    worker = None
    if all(type(each) in _BETWEEN_EPOCHS for each in callbacks):
        is_long = len(batches) >= max(_STEPS_PER_CALL, _STEPS_WORTH_COMPILING / batching.epochs)
        if own == 1 and is_long and BACKEND != "torch" and not model.run_eagerly:
            steps_per_call = _STEPS_PER_CALL
        worker = twin(steps_per_call)
    if worker is None:
        worker, model.steps_per_execution = model, steps_per_call
    else:
        _copy_state(model, worker)
    watched = [each.monitor for each in callbacks if each in stoppers or needs_stop_rows(each)]
    # With steps_per_epoch, an epoch goes on through the rows from where the last one ended.
    stream = chain.from_iterable(map(batching.cut, batching.orders(n_rows, start.fold.seed)))
    guard = _Guard(start.fold, batches, stream, watched)
    converters = [] if start.scale is None else [InUserUnits(start.scale)]
    stop_size = args.get("validation_batch_size") or max(batching.size, 32)
    curves = worker.fit(
        batches,
        validation_data=start.stop and Batches(start.stop, stop_size),
        epochs=batching.epochs,
        callbacks=[*converters, *callbacks, guard],
        shuffle=False,
        **{"verbose": 0} | {name: args[name] for name in _PASSED_ON if name in args},
    ).history
    if worker is not model:
        _copy_state(worker, model)
    model.steps_per_execution, model.train_function, model.test_function = own, None, None
    for name, values in curves.items():
        label = f"stop {name[4:]}" if name.startswith("val_") else f"train {name}"
        network.history[label] = [float(np.mean(value)) for value in values]
    # Each stopper puts its best weights back in turn, so those of the last one stay.
    best = [each.best_epoch + 1 for each in stoppers if each.best_weights is not None]
    network.best_epoch = best[-1] if best else len(curves.get("loss", ()))


class _Guard(stock.Callback):  # type: ignore[misc]
    """Shuffles the rows, and ends a fit that is cancelled, diverges or watches nothing."""

    def __init__(
        self, fold: TrainingFold, batches: Batches, stream: Iterator[Array], watched: list[str]
    ):
        super().__init__()
        self._fold, self._batches, self._stream, self._watched = fold, batches, stream, watched

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self._batches.rows = list(islice(self._stream, len(self._batches)))

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        if self._fold.cancelled.is_set():
            self.model.stop_training = True

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        for name in logs.keys() & {"loss", "val_loss"}:
            require_finite_loss(float(logs[name]), epoch + 1)
        is_complete = self._fold.stop is None or "val_loss" in logs
        if is_complete and (missing := [name for name in self._watched if name not in logs]):
            raise ValueError(
                f"A callback monitors {missing[0]!r}, but the model reports {sorted(logs)}."
            )
