"""The course of a network's fit: build it fresh, train it, and keep what predicts."""

import inspect
import math
from abc import abstractmethod
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np

from cvkernel.contract.fold import TrainingFold
from cvkernel.data.targets import Task
from cvkernel.data.wording import nearest
from cvkernel.kernels.jit import Array
from cvkernel_adapters.boosters.class_weights import weights_of_present
from cvkernel_adapters.networks.batches import Batching
from cvkernel_adapters.networks.heads import Head, Scale, output_sizes
from cvkernel_adapters.scikit.estimator_api import AsEstimator

_NAMED = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)


@dataclass(eq=False)
class Network:
    """One fold's model. `best_epoch` counts from 1."""

    model: Any
    head: Head
    history: dict[str, list[float]] = field(default_factory=dict, kw_only=True)
    best_epoch: int = field(default=0, kw_only=True)


@dataclass(frozen=True, eq=False)
class Examples:
    """Rows as a network trains on them."""

    inputs: Any
    targets: Array
    weights: Array | None


@dataclass(frozen=True, eq=False)
class Start:
    """A fresh network with its rows. If there is a `scale`, the targets are standardised by it."""

    fold: TrainingFold
    network: Any
    train: Examples
    stop: Examples | None
    scale: Scale | None

    @property
    def loss_unit(self) -> float:
        """What turns the loss into the user's units, if one factor does."""
        return 1.0 if self.scale is None else float((self.scale.unit or 1.0) ** self.scale.power)


class NetworkAdapter(AsEstimator):
    """Calls `build` for each fold, with the sizes that it asks for and the user's `build_params`.

    `settings` holds the constructor's other arguments, by name.
    """

    size_names: ClassVar[tuple[str, ...]] = ("input_shape", "n_features", "n_outputs", "n_classes")
    stops_early: bool

    def __init__(
        self, build: Callable[..., Any], settings: dict[str, Any], build_params: dict[str, Any]
    ):
        if not callable(build):
            raise TypeError(f"build must be a function that returns a new network, not {build!r}.")
        self.build, self.settings, self.build_params = build, settings, build_params
        name = getattr(build, "__name__", "")
        self.name = name if name.isidentifier() else None
        self._reused: list[str] | None = None
        parameters = inspect.signature(build).parameters.values()
        named = {each.name: each for each in parameters if each.kind in _NAMED}
        takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters)
        if not takes_any and (unknown := [key for key in build_params if key not in named]):
            raise TypeError(
                f"{unknown[0]!r} is neither a setting of {type(self).__name__} nor an argument of "
                f"build.{nearest(unknown[0], [*named, *self.setting_names()])}"
            )
        self.asks_for = [
            key
            for key, each in named.items()
            if each.default is each.empty and key not in build_params
        ]

    def setting_names(self) -> list[str]:
        """Name the adapter's own settings."""
        return list(self.settings)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return `build`, the settings, and the keyword arguments for `build`."""
        return {"build": self.build, **self.settings, **self.build_params}

    def with_params(self, params: Mapping[str, Any]) -> Self:
        """Return an adapter with other settings, or other keyword arguments for `build`."""
        return type(self)(**self.get_params() | dict(params))

    def for_fit_params(self, params: Mapping[str, Any]) -> Self:
        """Take fit parameters as settings."""
        return self.with_params(params)

    def fingerprint(self) -> Any:
        """Return what a checkpoint's key must cover."""
        return self.build, self.settings, self.build_params

    def check(self, X: Any, task: Task | None, weighted: bool, params: Mapping[str, Any]) -> None:
        """Refuse inputs that a network can't take, and a `build` that can't be used."""
        offered = (*self.size_names, "fold")
        if missing := [name for name in self.asks_for if name not in offered]:
            raise TypeError(
                f"build needs the argument {missing[0]!r}. Pass it to {type(self).__name__} by "
                f"name, or call it one of {', '.join(offered)} to have it filled in."
            )
        if X is not None:
            self.check_inputs(X)
        # A `build` that fails is reported by its fit, where it doesn't end a whole search.
        with suppress(Exception):
            if not self.asks_for:
                self._find_reuse({})
        self._refuse_reuse()

    def arguments(self, fold: TrainingFold, sizes: Mapping[str, Any]) -> dict[str, Any]:
        """Return what `build` asks of this fold."""
        offered = {"fold": fold, **sizes, **output_sizes(fold)}
        asked = {name: offered[name] for name in self.asks_for if name in offered}
        self._find_reuse(asked)
        self._refuse_reuse()
        return asked

    def _find_reuse(self, arguments: Mapping[str, Any]) -> None:
        """Build two networks, once, to see whether they share what training changes."""
        if self._reused is None:
            with self.scope(0, 1):
                networks = [self.new_model(arguments) for _ in range(2)]
                first, second = map(self.changing_parts, networks)
            self._reused = [name for key, name in first.items() if key in second]

    def _refuse_reuse(self) -> None:
        if self._reused:
            raise ValueError(
                f"build reuses {self._reused[-1]} from one call to the next, so what one fold "
                "learns would carry over to the others. Create it inside build, or copy it there."
            )

    def fit_fold(self, fold: TrainingFold) -> Network:
        """Train a fresh network, stopping on `fold.stop` if there is one."""
        start = self.start(fold)
        with self.scope((fold.seed + 1) % 2**32, fold.threads):
            self.train(start)
            return self.finish(start)

    def native(self, fitted: Network) -> Any:
        """Return the framework's own model."""
        return fitted.model

    def history(self, fitted: Network) -> dict[str, list[float]]:
        """Return the training curves, with a value per epoch."""
        return fitted.history

    def best_iteration(self, fitted: Network) -> int:
        """Return the number of epochs behind the weights that were kept."""
        return fitted.best_epoch

    @abstractmethod
    def scope(self, seed: int, threads: int) -> AbstractContextManager[None]:
        """Seed the framework and set its threads, until the scope ends."""

    @abstractmethod
    def check_inputs(self, X: Any) -> None:
        """Refuse an `X` that the network can't take."""

    @abstractmethod
    def new_model(self, arguments: Mapping[str, Any]) -> Any:
        """Call `build`, and check what it returns."""

    @abstractmethod
    def changing_parts(self, model: Any) -> dict[int, str]:
        """Name the parts of a model that training changes, by their identity."""

    @abstractmethod
    def batching(self, n_rows: int) -> Batching:
        """Return the epochs and batches for a training fold of this size."""

    @abstractmethod
    def start(self, fold: TrainingFold) -> Start:
        """Build a fold's network, and convert its rows."""

    @abstractmethod
    def train(self, start: Start) -> None:
        """Train the network, and fill in its history and best epoch."""

    @abstractmethod
    def finish(self, start: Start) -> Network:
        """Return the trained network, predicting in the user's own units."""


def make_start(
    fold: TrainingFold,
    network: Network,
    inputs: Any,
    read: Callable[[Any], Any],
    scale: Scale | None,
    *,
    as_codes: bool,
) -> Start:
    """Pair the training `inputs` with their targets, and likewise the stop rows after `read`."""

    def examples(rows: Any, converted: Any) -> Examples:
        targets = network.head.targets(fold, rows.y, as_codes=as_codes)
        targets = targets if scale is None else scale.standardise(targets)
        return Examples(converted, targets, rows.sample_weight)

    stop = None if fold.stop is None else examples(fold.stop, read(fold.stop.X))
    return Start(fold, network, examples(fold, inputs), stop, scale)


def with_class_weights(examples: Examples, y: Any, fold: TrainingFold, given: Any) -> Examples:
    """Multiply each row's weight by that of its label `y`: from a dict, or "balanced"."""
    if fold.classes is None:
        raise ValueError(f"class_weight needs one class per row, but the task is {fold.task}.")
    if isinstance(given, str) and given == "balanced":
        totals = np.bincount(fold.encode(fold.y), fold.sample_weight, len(fold.classes))
        by_class = totals.mean() / np.where(totals > 0, totals, np.inf)
    else:
        by_class = np.array(weights_of_present(fold, given), np.float64)
    weights = by_class[fold.encode(y)]
    return replace(
        examples, weights=weights * (1 if examples.weights is None else examples.weights)
    )


def require_finite_loss(loss: float, epoch: int) -> None:
    """Refuse to go on from a loss that has diverged. `epoch` counts from 1."""
    if not math.isfinite(loss):
        raise FloatingPointError(
            f"the loss diverged to {loss} in epoch {epoch}. Lower the learning rate, scale the "
            "inputs, or clip the gradients."
        )
