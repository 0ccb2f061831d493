"""What `TorchAdapter` and `RNNAdapter` share: all but the way that rows become batches."""

import numbers
import pickle
from abc import abstractmethod
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Self

import torch
from torch import nn
from torch.optim import Optimizer

from cvkernel.contract.fold import TrainingFold
from cvkernel.data.options import require_count
from cvkernel.kernels.jit import Array
from cvkernel_adapters.networks import storage
from cvkernel_adapters.networks.adapter import Examples, Network, NetworkAdapter, Start, make_start
from cvkernel_adapters.networks.heads import far_scale, make_head
from cvkernel_adapters.networks.seeding import seeded, seeded_torch
from cvkernel_adapters.torch import losses
from cvkernel_adapters.torch.feeding import Caller, Reader
from cvkernel_adapters.torch.losses import Ending, Loss, Objective
from cvkernel_adapters.torch.training import Loop, outputs_for

_FILE = "module.pt"
_RELEASED_PATH = "cvkernel_adapters.rnn.network.SequenceNetwork"
"""The name of the default module in the files of format versions 1 and 2."""
_TORCH_LAYERS = [
    layer
    for layer in vars(nn).values()
    if isinstance(layer, type) and layer.__module__.startswith("torch.nn.modules.")
]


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
        _check_settings(settings)
        self.task = losses.task_of(losses.fresh_loss(settings["loss"]))
        self.stops_early = settings["patience"] is not None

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
        return module

    def changing_parts(self, model: nn.Module) -> dict[int, str]:
        """Name the trainable weights and running statistics, by the memory that they are in."""
        tensors = {name: p for name, p in model.named_parameters() if p.requires_grad}
        statistics = {name: b for name, b in model.named_buffers() if "running_" in name}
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
            ending = losses.find_ending(Caller(module, self.device), source)
            loss = losses.fresh_loss(self.settings["loss"])
            gives_logits = ending.squashed is None and not isinstance(loss, nn.BCELoss)
            head = make_head(
                fold, ending.shape, gives_logits=gives_logits, loss_link=losses.link_of(loss)
            )
            loss = losses.default_loss(head, ending) if loss is None else loss
            scale = None
            may_scale = self.settings["scale_targets"] and type(loss) in (nn.MSELoss, nn.L1Loss)
            if may_scale and ending.linear is not None:
                bias = module.get_parameter(f"{ending.linear}.bias".lstrip("."))
                scale = far_scale(fold, bias.detach().cpu().double().numpy())
            size = self.batching(source.n_rows).size
            network = TorchNetwork(module, head, reader, size, fold.threads, loss, ending)
            as_codes = losses.takes_codes(loss, head)
            start = make_start(fold, network, source, reader.read, scale, as_codes=as_codes)
        return replace(
            start, train=_around_one(start.train), stop=start.stop and _around_one(start.stop)
        )

    def new_optimizer(self, module: nn.Module) -> Optimizer:
        """Return a fresh optimiser for the trainable weights."""
        weights = [weight for weight in module.parameters() if weight.requires_grad]
        make, rate = self.settings["optimizer"], self.settings["learning_rate"]
        if make is None:
            fused = all(weight.is_floating_point() for weight in weights)
            return torch.optim.Adam(weights, rate or self.default_rate, fused=fused)
        optimizer = make(weights)
        if not isinstance(optimizer, Optimizer):
            raise TypeError(f"optimizer must return an optimiser, not {type(optimizer).__name__}.")
        for group in optimizer.param_groups if rate is not None else ():
            group["lr"] = rate
        return optimizer

    def new_scheduler(self, optimizer: Optimizer, n_steps: int) -> Any:
        """Return a fresh scheduler for a run of `n_steps`, or None."""
        make = self.settings["scheduler"]
        return None if make is None else make(optimizer)

    def train(self, start: Start) -> None:
        """Run the training loop."""
        network, settings = start.network, self.settings
        optimizer, loss = self.new_optimizer(network.model), network.loss
        batching = self.batching(n_rows := start.train.inputs.n_rows)
        Loop(
            Caller(network.model, self.device),
            Objective(loss.to(self.device) if isinstance(loss, nn.Module) else loss),
            losses.takes_codes(loss, network.head),
            optimizer,
            self.new_scheduler(optimizer, batching.epochs * batching.steps(n_rows)),
            batching,
            settings["patience"],
            settings["clip_norm"],
        ).run(start)

    def finish(self, start: Start) -> TorchNetwork:
        """Put the targets' scale into the last layer, and free the accelerator."""
        network: TorchNetwork = start.network
        module = network.model.cpu().eval()
        module.zero_grad()
        if start.scale is not None:
            layer = module.get_submodule(start.network.ending.linear)
            spread, mean = torch.from_numpy(start.scale.spread), torch.from_numpy(start.scale.mean)
            with torch.no_grad():
                layer.weight.mul_(spread[:, None])
                layer.bias.mul_(spread).add_(mean)
        network.loss = network.ending = None
        return network

    def predict(self, fitted: TorchNetwork, X: Any) -> Array:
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
        reader, module = self.reader_state(fitted.reader), fitted.model
        is_default = type(module) is self.own_module
        if any(type(layer) not in _TORCH_LAYERS for layer in list(module.modules())[is_default:]):
            raise NotImplementedError("The module has classes of its own, which are code.")
        try:
            torch.save(module.state() if is_default else module, folder / _FILE)
            self._read_module(folder)
        except (pickle.PickleError, AttributeError) as error:
            (folder / _FILE).unlink(missing_ok=True)
            raise NotImplementedError("The module holds functions, which are code.") from error
        storage.write_state(folder, fitted.head, reader=reader, batch_size=fitted.batch_size)

    @classmethod
    def load_fitted(cls, folder: Path, trust: bool) -> tuple[Self, TorchNetwork]:
        """Read what `save_fitted` wrote. It runs no code from the folder."""
        head, state = storage.read_state(folder)
        adapter, reader = cls.restored(state["reader"])
        try:
            module = cls._read_module(folder)
        except pickle.UnpicklingError as error:
            if not trust:
                raise storage.needs_trust(folder / _FILE) from error
            module = torch.load(folder / _FILE, "cpu", weights_only=False)
        if isinstance(module, dict):
            module = cls.own_module.from_state(**module)
        threads = torch.get_num_threads()
        return adapter, TorchNetwork(module, head, reader, state["batch_size"], threads)

    @classmethod
    def _read_module(cls, folder: Path) -> Any:
        already = torch.serialization.get_safe_globals()
        added: list[Any] = [layer for layer in _TORCH_LAYERS if layer not in already]
        if cls.own_module is not None:
            added.append((cls.own_module, _RELEASED_PATH))
        # The list of safe classes is global, so this takes the lock that fits take.
        with seeded(0), torch.serialization.safe_globals(added):
            return torch.load(folder / _FILE, "cpu", weights_only=True)


def _around_one(examples: Examples) -> Examples:
    """Scale the weights to a mean of 1, so that their unit doesn't act as a learning rate."""
    weights = examples.weights
    if weights is None:
        return examples
    if not weights.any():
        raise ValueError("sample_weight is zero for all of the training rows or the stop rows.")
    return replace(examples, weights=weights / weights.mean())


def _check_settings(settings: Mapping[str, Any]) -> None:
    require_count(settings["epochs"], "epochs", 1)
    for name, least in (("batch_size", 1), ("patience", 0)):
        if settings[name] is not None:
            require_count(settings[name], name, least)
    for name in ("learning_rate", "clip_norm"):
        value = settings[name]
        if value is not None and not (isinstance(value, numbers.Real) and float(value) > 0):
            raise ValueError(f"{name} must be a positive number, but is {value!r:.40}.")
    for name, argument in (("optimizer", "weights"), ("scheduler", "optimizer")):
        if settings[name] is not None and not callable(settings[name]):
            raise TypeError(
                f"{name} must be a function that takes the {argument} and returns a new {name} "
                f"for each fold, not a {type(settings[name]).__name__}."
            )
    if settings["device"] != "auto":
        try:
            kind = torch.device(settings["device"]).type
        except RuntimeError as error:
            raise ValueError(f'device must be "auto" or one of torch\'s: {error}') from error
        if not torch.get_device_module(kind).is_available():
            raise ValueError(f"device is {settings['device']!r}, but torch finds no such device.")
