"""The adapter for a torch module."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

from torch import nn

from cvkernel.contract.fold import TrainingFold
from cvkernel.contract.shortcut import FoldSet, Shortcut
from cvkernel.data import containers
from cvkernel.data.options import require_count
from cvkernel_adapters.networks import storage
from cvkernel_adapters.networks.base import Examples, Start
from cvkernel_adapters.networks.batches import Batching
from cvkernel_adapters.networks.inputs import require_numbers
from cvkernel_adapters.networks.torch.feeding import Entries, RowReader, Source
from cvkernel_adapters.networks.torch.items import input_entries, require_steady
from cvkernel_adapters.networks.torch.stacked import TorchStack, describe
from cvkernel_adapters.networks.torch.trainer import TorchTrainer
from cvkernel_adapters.shortcuts.batched_networks import is_small, stack_shortcuts

_STACKABLE = (
    *("loss", "output", "class_weight", "optimizer", "learning_rate", "clip_norm"),
    *("epochs", "batch_size", "shuffle", "scale_targets", "device"),
)


class TorchAdapter(TorchTrainer):
    """Trains a fresh `torch.nn.Module` in each fold.

    Parameters
    ----------
    build
        A function or class that returns a new module. Its arguments without a default are filled
        in by name: `n_features`, `input_shape`, `n_outputs`, `n_classes` and `fold`.
    loss
        A function of `(output, target)`. The default is squared error or cross-entropy.
    output
        "logits", "probabilities", "log_probabilities", "log_rate" or "values", for where neither
        the loss nor a plain last layer says what the outputs are.
    class_weight
        A dict by label, or "balanced" for the training fold.
    optimizer, learning_rate
        A function from the weights, or from `module`, to a new optimiser, and a rate that replaces
        its own. The default is Adam at 0.001.
    scheduler, scheduler_step
        A function from the optimiser to a new scheduler, which may ask for `total_steps`, and
        whether that steps after each "epoch" or "batch".
    epochs, batch_size, shuffle
        The most passes over the training fold, the rows per step, and whether their order varies.
    patience, monitor
        Stop after this many epochs with no better loss, or no better value of this metric, on the
        stop rows, and keep the best weights.
    augment
        A function from one row's input to a changed one, for training rows only.
    loader
        A dict of `DataLoader` arguments, or a function of the fold that returns one.
    clip_norm
        The largest norm of a step's gradient.
    collate_fn
        A function from a list of rows of `X` to the module's input.
    item_inputs
        The positions or keys of the inputs in a batch of items, where that is not plain.
    scale_targets
        Train on standardised targets if they are far from unit scale, as prices are.
    device
        "auto" takes CUDA or MPS if there is one.
    **build_params
        Passed to `build`.

    Examples
    --------
    >>> from torch import nn
    >>> from cvkernel.adapters import TorchAdapter
    >>> def build(n_features, n_outputs):
    ...     return nn.Sequential(nn.Linear(n_features, 8), nn.ReLU(), nn.Linear(8, n_outputs))
    >>> X = np.random.default_rng(0).normal(size=(200, 3))
    >>> adapter = TorchAdapter(build, learning_rate=0.02)
    >>> result = cvk.evaluate(adapter, X, X[:, 0] > 0, scoring="accuracy")
    >>> bool(result.pooled["accuracy"] > 0.9)
    True
    """

    def __init__(
        self,
        build: Callable[..., nn.Module],
        *,
        loss: Callable[..., Any] | None = None,
        optimizer: Callable[..., Any] | None = None,
        learning_rate: float | None = None,
        scheduler: Callable[..., Any] | None = None,
        epochs: int = 20,
        batch_size: int = 32,
        shuffle: bool = True,
        patience: int | None = None,
        clip_norm: float | None = None,
        collate_fn: Callable[[list[Any]], Any] | None = None,
        output: str | None = None,
        class_weight: Mapping[Any, float] | str | None = None,
        scheduler_step: str | None = None,
        monitor: Any = None,
        augment: Callable[[Any], Any] | None = None,
        loader: Mapping[str, Any] | Callable[[TrainingFold], Any] | None = None,
        item_inputs: Sequence[int | str] | None = None,
        scale_targets: bool = True,
        device: Any = "auto",
        **build_params: Any,
    ):
        settings = {
            "loss": loss,
            "optimizer": optimizer,
            "learning_rate": learning_rate,
            "scheduler": scheduler,
            "epochs": require_count(epochs, "epochs", 1),
            "batch_size": require_count(batch_size, "batch_size", 1),
            "shuffle": shuffle,
            "patience": patience,
            "clip_norm": clip_norm,
            "collate_fn": collate_fn,
            "output": output,
            "class_weight": class_weight,
            "scheduler_step": scheduler_step,
            "monitor": monitor,
            "augment": augment,
            "loader": loader,
            "item_inputs": item_inputs,
            "scale_targets": scale_targets,
            "device": device,
        }
        super().__init__(build, settings, build_params)
        if augment is not None and not callable(augment):
            raise TypeError(f"augment must be a function of one row, not {augment!r:.40}.")
        if item_inputs is not None and not (isinstance(item_inputs, list | tuple) and item_inputs):
            raise TypeError(f"item_inputs must list positions or keys, not {item_inputs!r:.40}.")
        self.may_stack = type(self) is TorchAdapter and all(
            name in _STACKABLE or value is None for name, value in settings.items()
        )

    def check_inputs(self, X: Any) -> None:
        """Refuse items that are read with random changes, and arrays that aren't finite numbers."""
        if not self._has_items(X):
            require_numbers(X)
            return
        with self.scope(0, 1):
            require_steady(self.reader(None), X)

    def _has_items(self, X: Any) -> bool:
        return containers.is_dataset(X) or self.settings["collate_fn"] is not None

    def batching(self, n_rows: int) -> Batching:
        """Return the epochs and batches."""
        settings = self.settings
        return Batching(settings["epochs"], settings["batch_size"], settings["shuffle"])

    def reader(self, fold: TrainingFold | None) -> RowReader:
        """Return a reader, which learns nothing from the fold."""
        return RowReader(
            self.settings["collate_fn"], tuple(self.settings["item_inputs"] or ()) or None
        )

    def match(
        self, reader: RowReader, source: Source, module: nn.Module, fold: TrainingFold
    ) -> tuple[RowReader, Source]:
        """Find the inputs among the entries of the items."""
        if reader.entries is not None or not self._has_items(fold.X):
            return reader, source
        if (entries := input_entries(module, source, fold)) is None:
            return reader, source
        reader = replace(reader, entries=entries)
        return reader, reader.read(fold.X)

    def training_rows(self, start: Start) -> Source:
        """Return the rows, augmented anew each time that they are taken."""
        augment = self.settings["augment"]
        source: Source = (
            start.network.reader.read(start.fold.X, augment) if augment else start.train.inputs
        )
        return source

    def reader_state(self, reader: RowReader) -> Entries | None:
        """Return the entries that are inputs. Refuses to save a `collate_fn`."""
        if reader.collate_fn is not None:
            raise NotImplementedError("collate_fn is code.")
        return reader.entries

    @classmethod
    def restored(cls, reader_state: list[Any] | None) -> tuple[Self, RowReader]:
        """Return an adapter that only predicts, and its reader."""
        return cls(storage.loaded), RowReader(None, tuple(reader_state or ()) or None)

    def shortcuts(self, adapters: Sequence[Self], folds: FoldSet) -> list[Shortcut]:
        """Train all folds of a small feed-forward module at once."""
        return stack_shortcuts(adapters, folds)

    def layout(self, start: Start) -> Any:
        """Describe a module that can be stacked, or return None."""
        module, n_rows = start.network.model, start.train.inputs.n_rows
        n_weights = sum(weight.numel() for weight in module.parameters())
        if not is_small(n_weights, self.batching(n_rows), n_rows):
            return None
        return describe(start, self.new_optimizer(module))

    def stack(self, starts: list[Start], examples: Examples, ends: list[int]) -> TorchStack:
        """Join the folds' modules."""
        optimizer = self.new_optimizer(starts[0].network.model)
        return TorchStack(
            starts, examples, ends, optimizer, self.settings["clip_norm"], self.device
        )
