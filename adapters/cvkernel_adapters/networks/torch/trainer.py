"""What `TorchAdapter` and `RNNAdapter` share: all but the way that rows become batches."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Self

import torch
from torch import nn
from torch.optim import Optimizer

from cvkernel.contract.fold import TrainingFold
from cvkernel.contract.monitor import monitor_for
from cvkernel.kernels.jit import Array
from cvkernel_adapters.networks import storage
from cvkernel_adapters.networks.base import (
    Examples,
    Network,
    NetworkAdapter,
    Start,
    make_start,
    with_class_weights,
)
from cvkernel_adapters.networks.seeding import seeded_torch
from cvkernel_adapters.networks.torch import files, losses, schedules, units
from cvkernel_adapters.networks.torch.epochs import epochs_of
from cvkernel_adapters.networks.torch.feeding import Caller, Reader, Source
from cvkernel_adapters.networks.torch.last_layer import Ending, find_ending
from cvkernel_adapters.networks.torch.loss_checks import check_own_loss
from cvkernel_adapters.networks.torch.losses import Loss, Objective
from cvkernel_adapters.networks.torch.settings import check_settings
from cvkernel_adapters.networks.torch.training import Loop, as_targets, frozen_norms, outputs_for


@dataclass(eq=False)
class TorchNetwork(Network):
    """A module with its `reader`. The last two fields matter only until it is trained."""

    reader: Reader
    batch_size: int
    threads: int
    loss: Loss | None = None
    ending: Ending | None = None


class TorchTrainer(NetworkAdapter):
    """Builds, trains, applies and saves torch modules."""

    default_rate: ClassVar[float] = 1e-3
    own_module: ClassVar[Any] = None
    """The adapter's default module, which is saved as its `state`."""

    def __init__(
        self, build: Callable[..., Any], settings: dict[str, Any], build_params: dict[str, Any]
    ):
        if isinstance(build, nn.Module):
            raise TypeError(
                "build is a module, whose weights would carry over between folds. Pass a function "
                "that makes a new one, or its class."
            )
        super().__init__(build, settings, build_params)
        check_settings(settings)
        by_loss = losses.meaning_of(losses.fresh_loss(settings["loss"]))
        self.task = losses.task_of(settings.get("output") or by_loss)
        self.stops_early = settings["patience"] is not None or settings.get("monitor") is not None

    @property
    def device(self) -> str:
        """Where this process trains and predicts."""
        if self.settings["device"] != "auto":
            return str(self.settings["device"])
        if torch.cuda.is_available():
            return "cuda"
        return "mps" if torch.backends.mps.is_available() else "cpu"

    @property
    def exclusive(self) -> bool:
        """Whether fits must run one at a time, since they share an accelerator."""
        return torch.device(self.device).type != "cpu"

    @abstractmethod
    def reader(self, fold: TrainingFold) -> Reader:
        """Return what turns this fold's rows, and later ones, into batches."""

    def scope(self, seed: int, threads: int) -> AbstractContextManager[None]:
        """Seed torch and set its threads."""
        return seeded_torch(seed, threads, self.device)

    def new_model(self, arguments: Mapping[str, Any]) -> nn.Module:
        """Call `build`."""
        module = self.build(**arguments, **self.build_params)
        if not isinstance(module, nn.Module):
            raise TypeError(f"build must return a torch.nn.Module, not {type(module).__name__}.")
        if hasattr(module, "training_step"):
            raise TypeError(
                f"{type(module).__name__} has its own training_step, which {type(self).__name__} "
                "would ignore. Train it with its own trainer, in a function of the fold that "
                "returns a predict function, and pass that function as the model."
            )
        return module

    def changing_parts(self, model: nn.Module) -> dict[int, str]:
        """Name the trainable weights and running statistics, by the memory that they are in."""
        tensors = {name: p for name, p in model.named_parameters() if p.requires_grad}
        fixed = {id(b) for layer in frozen_norms(model) for b in layer.buffers()}
        statistics = {
            name: b
            for name, b in model.named_buffers()
            if "running_" in name and id(b) not in fixed
        }
        return {
            id(t) if nn.parameter.is_lazy(t) or not t.numel() else t.data_ptr(): repr(name)
            for name, t in {**tensors, **statistics}.items()
        }

    def start(self, fold: TrainingFold) -> Start:
        """Build a fold's module, see what it returns, and choose its loss."""
        with self.scope(fold.seed, fold.threads):
            reader = self.reader(fold)
            source = reader.read(fold.X)
            arguments = self.arguments(fold, reader.sizes(source) if self.asks_for else {})
            module = self.new_model(arguments).to(self.device)
            reader, source = self.match(reader, source, module, fold)
            ending = find_ending(call := Caller(module, self.device), source)
            said = self.settings.get("output")
            head, loss = losses.head_and_loss(fold, ending, said, self.settings["loss"])
            size = self.batching(source.n_rows).size
            network = TorchNetwork(module, head, reader, size, fold.threads, loss, ending)
            scale = None
            if head.is_regression and not head.is_raw and self.settings["scale_targets"]:
                again = partial(self._build_again, fold, arguments)
                scale = units.scale_for(fold, network, self.new_optimizer, again)
            as_codes = losses.takes_codes(loss, head)
            start = make_start(fold, network, source, reader.read, scale, as_codes=as_codes)
            targets = as_targets(call, start.train.targets, as_codes)
            check_own_loss(loss, targets, ending.output, head if said is None else None)
        train = self._weighted(start.train, fold.y, fold)
        stop = self._weighted(start.stop, fold.stop.y, fold) if start.stop and fold.stop else None
        return replace(start, train=train, stop=stop)

    def _build_again(self, fold: TrainingFold, arguments: Mapping[str, Any]) -> nn.Module:
        with self.scope((fold.seed + 2) % 2**32, fold.threads):
            return self.new_model(arguments)

    def match(
        self, reader: Any, source: Source, module: nn.Module, fold: TrainingFold
    ) -> tuple[Reader, Source]:
        """Return the reader and the training rows, once the module that takes them is known."""
        return reader, source

    def training_rows(self, start: Start) -> Source:
        """Return the rows as they are trained on."""
        source: Source = start.train.inputs
        return source

    def _weighted(self, examples: Examples, y: Any, fold: TrainingFold) -> Examples:
        if (by_class := self.settings.get("class_weight")) is not None:
            examples = with_class_weights(examples, y, fold, by_class)
        return _around_one(examples)

    def new_optimizer(self, module: nn.Module) -> Optimizer:
        """Return a fresh optimiser for the trainable weights."""
        weights = [weight for weight in module.parameters() if weight.requires_grad]
        make, rate = self.settings["optimizer"], self.settings["learning_rate"]
        if make is None:
            fused = all(weight.is_floating_point() for weight in weights)
            return torch.optim.Adam(weights, rate or self.default_rate, fused=fused)
        return schedules.own_optimizer(make, module, weights, rate)

    def new_scheduler(self, optimizer: Optimizer, n_steps: int) -> Any:
        """Return a fresh scheduler for a run in which it takes `n_steps`, or None."""
        make = self.settings["scheduler"]
        return None if make is None else schedules.own_scheduler(make, optimizer, n_steps)

    def train(self, start: Start) -> None:
        """Run the training loop."""
        network, fold, get = start.network, start.fold, self.settings.get
        optimizer, loss = self.new_optimizer(network.model), network.loss
        batching = self.batching(start.train.inputs.n_rows)
        epochs, n_steps = epochs_of(self.training_rows(start), batching, fold, get("loader"))
        per_epoch = get("scheduler") is not None and get("scheduler_step") == "epoch"
        scheduler = self.new_scheduler(optimizer, batching.epochs * (1 if per_epoch else n_steps))
        is_monitored = get("monitor") is not None and fold.stop is not None
        monitor = monitor_for(get("monitor"), fold) if is_monitored else None
        schedules.require_direction(scheduler, monitor)
        Loop(
            Caller(network.model, self.device),
            Objective(loss.to(self.device) if isinstance(loss, nn.Module) else loss),
            losses.takes_codes(loss, network.head),
            optimizer,
            scheduler,
            schedules.steps_per_batch(
                scheduler, get("scheduler"), get("scheduler_step"), batching.epochs
            ),
            batching,
            get("patience"),
            get("clip_norm"),
            monitor,
        ).run(start, epochs)

    def finish(self, start: Start) -> TorchNetwork:
        """Put the targets' scale into the last layer, and free the accelerator."""
        network: TorchNetwork = start.network
        module = network.model.cpu().eval()
        module.zero_grad()
        if start.scale is not None:
            units.absorb(module, start.network.ending, start.scale)
        network.loss = network.ending = None
        return network

    def predict_fitted(self, fitted: TorchNetwork, X: Any) -> Array:
        """Return values, or probabilities."""
        with self.scope(0, fitted.threads):
            try:
                call = Caller(fitted.model.to(self.device), self.device)
                outputs = outputs_for(call, fitted.reader.read(X), fitted.batch_size)
            finally:
                fitted.model.cpu()
        return fitted.head.predictions(outputs.cpu().double().numpy())

    @abstractmethod
    def reader_state(self, reader: Any) -> Any:
        """Return a reader as plain values, or raise NotImplementedError if it holds code."""

    @classmethod
    @abstractmethod
    def restored(cls, reader_state: Any) -> tuple[Self, Reader]:
        """Return an adapter that only predicts, and the reader with that state."""

    def save_fitted(self, fitted: TorchNetwork, folder: Path) -> None:
        """Save a module that is made of torch's own layers, in torch's format."""
        reader = self.reader_state(fitted.reader)
        files.write_module(fitted.model, folder, self.own_module)
        storage.write_state(folder, fitted.head, reader=reader, batch_size=fitted.batch_size)

    @classmethod
    def load_fitted(cls, folder: Path, trust: bool) -> tuple[Self, TorchNetwork]:
        """Read what `save_fitted` wrote. It runs no code from the folder."""
        head, state = storage.read_state(folder)
        adapter, reader = cls.restored(state["reader"])
        module = files.read_module(folder, cls.own_module, trust)
        threads = torch.get_num_threads()
        return adapter, TorchNetwork(module, head, reader, state["batch_size"], threads)


def _around_one(examples: Examples) -> Examples:
    """Scale the weights to a mean of 1, so that their unit doesn't act as a learning rate."""
    weights = examples.weights
    if weights is None:
        return examples
    if not weights.any():
        raise ValueError("sample_weight is zero for all of the training rows or the stop rows.")
    return replace(examples, weights=weights / weights.mean())
