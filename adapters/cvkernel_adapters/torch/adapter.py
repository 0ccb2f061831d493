"""The adapter for a torch module."""

from collections.abc import Callable, Sequence
from typing import Any, Self

from torch import nn

from cvkernel.contract.fold import TrainingFold
from cvkernel.contract.shortcut import FoldSet, Shortcut
from cvkernel.data import containers
from cvkernel.data.options import require_count
from cvkernel_adapters.networks import storage
from cvkernel_adapters.networks.adapter import Examples, Start
from cvkernel_adapters.networks.batches import Batching
from cvkernel_adapters.networks.inputs import require_numbers
from cvkernel_adapters.shortcuts.stacking import is_small, stack_shortcuts
from cvkernel_adapters.torch.feeding import RowReader
from cvkernel_adapters.torch.stacked import TorchStack, describe
from cvkernel_adapters.torch.trainer import TorchTrainer


class TorchAdapter(TorchTrainer):
    """Trains a fresh `torch.nn.Module` in each fold.

    Parameters
    ----------
    build
        A function or class that returns a new module. Its arguments without a default are filled
        in by name: `n_features`, `input_shape`, `n_outputs`, `n_classes` and `fold`.
    loss
        A function of `(output, target)`. The default is squared error or cross-entropy.
    optimizer, learning_rate
        A function from the weights to a new optimiser, and a rate that replaces its own. The
        default is Adam at 0.001.
    scheduler
        A function from the optimiser to a new scheduler.
    epochs, batch_size, shuffle
        The most passes over the training fold, the rows per step, and whether their order varies.
    patience
        Stop after this many epochs with no lower loss on the stop rows, and keep the best weights.
    clip_norm
        The largest norm of a step's gradient.
    collate_fn
        A function from a list of rows of `X` to the module's input.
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
        scale_targets: bool = True,
        device: Any = "auto",
        **build_params: Any,
    ):
        settings = {
            "loss": loss,
            "optimizer": optimizer,
            "learning_rate": learning_rate,
            "scheduler": scheduler,
            "epochs": epochs,
            "batch_size": require_count(batch_size, "batch_size", 1),
            "shuffle": shuffle,
            "patience": patience,
            "clip_norm": clip_norm,
            "collate_fn": collate_fn,
            "scale_targets": scale_targets,
            "device": device,
        }
        super().__init__(build, settings, build_params)
        self.may_stack = all(each is None for each in (scheduler, patience, collate_fn))

    def check_inputs(self, X: Any) -> None:
        """Refuse what isn't finite numbers, unless the user's own code reads the rows."""
        if self.settings["collate_fn"] is None and not containers.is_dataset(X):
            require_numbers(X)

    def batching(self, n_rows: int) -> Batching:
        """Return the epochs and batches."""
        settings = self.settings
        return Batching(settings["epochs"], settings["batch_size"], settings["shuffle"])

    def reader(self, fold: TrainingFold) -> RowReader:
        """Return a reader, which learns nothing from the fold."""
        return RowReader(self.settings["collate_fn"])

    def reader_state(self, reader: RowReader) -> None:
        """Refuse to save a `collate_fn`."""
        if reader.collate_fn is not None:
            raise NotImplementedError("collate_fn is code.")

    @classmethod
    def restored(cls, reader_state: None) -> tuple[Self, RowReader]:
        """Return an adapter that only predicts, and its reader."""
        return cls(storage.loaded), RowReader()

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
