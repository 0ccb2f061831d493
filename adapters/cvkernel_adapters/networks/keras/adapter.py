"""The adapter for a Keras model."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self

import keras

from cvkernel.contract.fold import TrainingFold
from cvkernel.contract.shortcut import FoldSet, Shortcut
from cvkernel.data import containers
from cvkernel.data.options import require_choice, require_count
from cvkernel.data.targets import Task, TaskHint
from cvkernel.kernels.jit import Array
from cvkernel.kernels.threads import usable_cores
from cvkernel_adapters.networks import storage
from cvkernel_adapters.networks.base import (
    Examples,
    NetworkAdapter,
    Start,
    make_start,
    with_class_weights,
)
from cvkernel_adapters.networks.batches import Batching
from cvkernel_adapters.networks.heads import is_fresh
from cvkernel_adapters.networks.inputs import input_sizes, take_batch
from cvkernel_adapters.networks.keras import feeding, introspection, preprocessing, training, units
from cvkernel_adapters.networks.keras.blueprint import Blueprint, reseed_frozen
from cvkernel_adapters.networks.keras.feeding import Feed
from cvkernel_adapters.networks.keras.fitted import FILE, KerasNetwork, Recipe, load_model
from cvkernel_adapters.networks.keras.outputs import head_for, task_of
from cvkernel_adapters.networks.keras.session import BACKEND, Session, torch_device
from cvkernel_adapters.networks.keras.stacked import KerasStack, describe
from cvkernel_adapters.shortcuts.batched_networks import is_small, stack_shortcuts

_STACKABLE = ("epochs", "batch_size", "shuffle", "class_weight", "scale_targets")
_SETTINGS = (
    *_STACKABLE,
    *("callbacks", "verbose", "initial_epoch", "steps_per_epoch"),
    *("validation_freq", "validation_batch_size"),
)
_OWN_STOP_ROWS = {"validation_data", "validation_split", "validation_steps"}
_ANY_SIZES = {"input_shape": (8,), "n_features": 8, "n_outputs": 3, "n_classes": 3}


def adapt(model: Any) -> "KerasAdapter | None":
    """Return the adapter for a compiled Keras model, or None for anything else."""
    return KerasAdapter(model) if isinstance(model, keras.Model) else None


class KerasAdapter(NetworkAdapter):
    """Trains a fresh Keras model in each fold.

    Parameters
    ----------
    build
        A function that returns a new compiled model. Its arguments without a default are filled in
        by name: `n_features`, `input_shape`, `n_outputs`, `n_classes` and `fold`. A compiled model
        also works if only its frozen weights are trained: each fold gets those, and fresh others.
    **fit_args
        Arguments of `keras.Model.fit`, such as `epochs`, `batch_size`, `callbacks` and
        `class_weight`. A callback that monitors a "val_" metric gets stop rows.
        `scale_targets=False` trains on targets as they are even if they are far from unit scale,
        as prices are. Any other name is passed to `build`.

    Examples
    --------
    >>> import keras
    >>> from cvkernel.adapters import KerasAdapter
    >>> def build():
    ...     model = keras.Sequential([keras.layers.Dense(1, activation="sigmoid")])
    ...     model.compile(keras.optimizers.Adam(0.1), "binary_crossentropy")
    ...     return model
    >>> X = np.random.default_rng(0).normal(size=(200, 3))
    >>> result = cvk.evaluate(KerasAdapter(build, epochs=8), X, X[:, 0] > 0, scoring="accuracy")
    >>> bool(result.pooled["accuracy"] > 0.9)
    True
    """

    def __init__(self, build: Callable[..., Any], **fit_args: Any):
        if given := [name for name in sorted(_OWN_STOP_ROWS) if fit_args.pop(name, None)]:
            raise ValueError(
                f"{given[0]} can't be used, since stop rows are taken from each training fold. "
                "Leave it out, and set their share with early_stopping=EarlyStopping(holdout=...)."
            )
        settings = {name: fit_args.pop(name) for name in _SETTINGS if name in fit_args}
        settings = {name: value for name, value in settings.items() if value is not None}
        for name in settings.keys() & {"epochs", "batch_size", "steps_per_epoch"}:
            require_count(settings[name], name, 1)
        require_choice(settings.get("shuffle", True), "shuffle", (True, False))
        if "callbacks" in settings:
            settings["callbacks"] = training.fresh_callbacks(settings["callbacks"])
        is_model = isinstance(build, keras.Model)
        super().__init__(Blueprint(build) if is_model else build, settings, fit_args)
        self._session = Session()
        self.stops_early = any(map(training.needs_stop_rows, settings.get("callbacks", ())))
        is_plain = all(name in _STACKABLE or not value for name, value in settings.items())
        self.may_stack = BACKEND == "jax" and type(self) is KerasAdapter and is_plain

    @cached_property
    def task(self) -> TaskHint | None:
        """What the model's loss says, if a model can be built before the data is known."""
        model = self._any_model()
        return None if model is None else task_of(model)

    def _any_model(self) -> Any:
        with suppress(Exception), self.scope(0, 1):
            return self.new_model({name: _ANY_SIZES[name] for name in self.asks_for})
        return None

    @property
    def exclusive(self) -> bool:
        """Whether fits run one at a time. JAX and TensorFlow spread each over all the cores."""
        return BACKEND != "torch" or torch_device() != "cpu"

    def setting_names(self) -> list[str]:
        """Name the fit arguments."""
        return list(_SETTINGS)

    def with_params(self, params: Mapping[str, Any]) -> Self:
        """Keep the dtype policy, which a search inside a fold would not find on its thread."""
        adapter = super().with_params(params)
        adapter._session = self._session
        return adapter

    def fingerprint(self) -> Any:
        """Return what a checkpoint's key must cover."""
        build, *rest = super().fingerprint()
        identity = build.identity() if isinstance(build, Blueprint) else build
        return identity, *rest, BACKEND, keras.__version__, self._session.policy

    def scope(self, seed: int, threads: int) -> AbstractContextManager[None]:
        """Seed Keras and its backend."""
        return self._session.scope(seed, threads)

    def check(self, X: Any, task: Task | None, weighted: bool, params: Mapping[str, Any]) -> None:
        """Refuse also what would not start afresh in each fold."""
        self._require_fresh_start()
        super().check(X, task, weighted, params)

    def _require_fresh_start(self) -> None:
        training.refuse_backups(self.settings.get("callbacks", ()))
        if isinstance(self.build, Blueprint) and self.build.fault:
            raise ValueError(self.build.fault)

    def check_inputs(self, X: Any) -> None:
        """Refuse what is neither finite numbers nor text that the model takes."""
        if containers.is_dataset(X):
            raise TypeError("KerasAdapter takes arrays and tables. For a Dataset use TorchAdapter.")
        feeding.check(X, self._any_model() if feeding.has_text(X) else None)

    def new_model(self, arguments: Mapping[str, Any]) -> Any:
        """Call `build`."""
        model = self.build(**arguments, **self.build_params)
        if not isinstance(model, keras.Model):
            raise TypeError(f"build must return a keras.Model, not {type(model).__name__}.")
        if not model.compiled:
            raise ValueError("build must compile the model before it returns it.")
        return model

    def changing_parts(self, model: Any) -> dict[int, str]:
        """Name the optimiser, and the layers that have state or may get some when first called."""
        parts = {
            id(layer): f"the layer {layer.name!r}"
            for layer in introspection.layers_of(model)
            if layer.trainable_weights
            or (layer.trainable and layer.variables and len(introspection.layers_of(layer)) == 1)
            or (not layer.built and (layer.trainable or hasattr(layer, "adapt")))
        }
        parts |= {id(each): f"the layer {each.name!r}" for each in preprocessing.to_adapt(model)}
        return {id(model.optimizer): "its optimiser"} | parts

    def batching(self, n_rows: int) -> Batching:
        """Return the epochs and batches, with Keras's defaults."""
        get = self.settings.get
        return Batching(get("epochs", 1), get("batch_size", 32), get("shuffle", True))

    def start(self, fold: TrainingFold) -> Start:
        """Build a fold's model, see what it returns, and adapt it to the training rows."""
        self._require_fresh_start()
        arrays = feeding.read(fold.X)
        with self.scope(fold.seed, fold.threads):
            arguments = self.arguments(fold, input_sizes(take_batch(arrays, slice(1))))
            model = self.new_model(arguments)
            feed = Feed.of(model, arrays)
            if feeding.has_text(arrays):
                feeding.check(fold.X, model)
            recipe = Recipe(self, arguments, feed.blank)
            again = partial(recipe.make, (fold.seed + 2) % 2**32)
            if not preprocessing.vectorisers(model):
                model(recipe.blank, training=False)  # which gives each layer its weights
            preprocessing.adapt_to(model, feed, lambda: _is_fresh(model, again()))
            outputs = keras.tree.flatten(model(recipe.blank, training=False))
            if len(outputs) != 1:
                raise ValueError(
                    f"The model has {len(outputs)} outputs. Concatenate them into one."
                )
            reseed_frozen(model)
            head = head_for(fold, model, recipe.blank, tuple(outputs[0].shape[1:]))
            scale, callbacks = None, self.settings.get("callbacks", ())
            if head.is_regression and not head.is_raw and self.settings.get("scale_targets", True):
                scale = units.scale_for(fold, model, feed, callbacks, again)
        size = self.batching(len(feed)).size
        network = KerasNetwork(model, head, size, fold.threads, recipe)
        start = make_start(
            fold,
            network,
            feed,
            lambda X: Feed.of(model, feeding.read(X)),
            scale,
            as_codes="sparse" in introspection.loss_name(model),
        )
        if "class_weight" not in self.settings:
            return start
        train = with_class_weights(start.train, fold.y, fold, self.settings["class_weight"])
        return replace(start, train=train)

    def _twin(self, start: Start, steps_per_call: int) -> Any:
        make = partial(start.network.recipe.make, start.fold.seed)
        return training.twin_for(self, start.network.model, make, steps_per_call)

    def train(self, start: Start) -> None:
        """Run `model.fit`."""
        batching = self.batching(len(start.train.targets))
        training.fit_model(start, self.settings, batching, partial(self._twin, start))

    def finish(self, start: Start) -> KerasNetwork:
        """Put the targets' scale into the last layer."""
        network: KerasNetwork = start.network
        if (scale := start.scale) is not None:
            last = introspection.linear_ending(network.model, start.network.recipe.blank)
            kernel, bias = last.get_weights()
            last.set_weights([kernel * scale.spread, bias * scale.spread + scale.mean])
        if "fold" in self.asks_for or preprocessing.vectorisers(network.model):
            network.recipe = None
        return network

    def predict_fitted(self, fitted: KerasNetwork, X: Any) -> Array:
        """Return values, or probabilities."""
        feed = Feed.of(fitted.model, feeding.read(X))
        with self.scope(0, fitted.threads):
            outputs = feeding.outputs_for(fitted.model, feed, fitted.batch_size)
        return fitted.head.predictions(outputs)

    def shortcuts(self, adapters: Sequence[Self], folds: FoldSet) -> list[Shortcut]:
        """Train all folds of a small feed-forward model at once."""
        return stack_shortcuts(adapters, folds)

    def layout(self, start: Start) -> Any:
        """Describe a model that can be stacked, or return None."""
        n_rows = len(start.train.targets)
        n_weights = sum(math.prod(weight.shape) for weight in start.network.model.weights)
        return describe(start) if is_small(n_weights, self.batching(n_rows), n_rows) else None

    def stack(self, starts: list[Start], examples: Examples, ends: list[int]) -> KerasStack:
        """Join the folds' models."""
        twins = [self._twin(start, 1) for start in starts]
        return KerasStack(starts, examples, ends, twins[0])

    def save_fitted(self, fitted: KerasNetwork, folder: Path) -> None:
        """Save a model that is made of Keras's own parts, in Keras's format."""
        if custom := introspection.custom_objects(fitted.model):
            raise NotImplementedError(f"The model has code of its own: {', '.join(custom)}.")
        fitted.model.save(folder / FILE)
        try:
            load_model(folder / FILE, None, trust=False)
        except (TypeError, ValueError) as error:
            raise NotImplementedError("Keras can't load this model in safe mode.") from error
        storage.write_state(folder, fitted.head, batch_size=fitted.batch_size)

    @classmethod
    def load_fitted(cls, folder: Path, trust: bool) -> tuple[Self, KerasNetwork]:
        """Read what `save_fitted` wrote, in Keras's safe mode unless the folder is trusted."""
        head, state = storage.read_state(folder)
        try:
            model = load_model(folder / FILE, None, trust=trust)
        except (TypeError, ValueError) as error:
            if trust or "safe_mode" not in str(error):
                raise
            raise storage.needs_trust(folder / FILE) from error
        return cls(storage.loaded), KerasNetwork(model, head, state["batch_size"], usable_cores())


def _is_fresh(model: Any, again: Any) -> bool:
    """Tell whether the trainable matrices are drawn anew, and not loaded."""
    own, other = (
        [keras.ops.convert_to_numpy(weight) for weight in each.trainable_weights if weight.ndim > 1]
        for each in (model, again)
    )
    return is_fresh(own, other)
