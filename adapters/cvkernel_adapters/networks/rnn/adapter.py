"""The adapter for recurrent networks."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import asdict
from typing import Any, Self

from torch import nn
from torch.optim import Optimizer

from cvkernel.contract.fold import TrainingFold
from cvkernel.data.options import require_choice, require_count, require_share
from cvkernel_adapters.networks import storage
from cvkernel_adapters.networks.batches import Batching
from cvkernel_adapters.networks.rnn.network import CELLS, SequenceNetwork
from cvkernel_adapters.networks.rnn.sequences import (
    TOKENIZERS,
    SequenceReader,
    Tokenizer,
    rows_of,
    step_width,
)
from cvkernel_adapters.networks.torch.schedules import LinearDecay
from cvkernel_adapters.networks.torch.trainer import TorchTrainer

_USUAL_STEPS = 1000
"""With many fewer batches the default network misses interactions, and with more it overfits."""


class RNNAdapter(TorchTrainer):
    """Trains a fresh recurrent network in each fold, on strings, tokens or numeric sequences.

    The vocabulary and the scaling come from the training fold. A row's prediction doesn't depend
    on its batch.

    Parameters
    ----------
    build
        A function or class that returns your own module, in place of the default network. It may
        ask for `vocabulary_size`, `n_features`, `n_outputs`, `n_classes` and `fold`. The module is
        called with the padded batch, and with the lengths if `forward` has a second argument.
    cell, bidirectional
        "rnn", "gru" or "lstm", and whether sequences are also read backwards.
    hidden_size, num_layers, dropout, embedding_size
        Passed to `build` if set. The default network has 64, 1, 0.1 and 32.
    tokenizer
        "char", "word", "smiles", or a function from a string to its tokens.
    min_count, max_length
        Tokens rarer than `min_count` are unknown, and steps past `max_length` are dropped.
    max_segments
        The default network cuts a row of tokens into at most this many segments, which are the
        steps of its cell. With None, each token is a step.
    integers
        "tokens" or "amounts": what sequences of integers hold. They are refused without it.
    epochs, batch_size
        The default network gets about 1,000 batches in 5 to 15 epochs, and your own module 10
        epochs. The default batch grows with the training fold, from 16 to 128.
    loss, optimizer, learning_rate, scheduler, patience, clip_norm, scale_targets, device
        As in `TorchAdapter`, but by default the learning rate falls from 0.005 to zero.
    output, class_weight, monitor, scheduler_step
        As in `TorchAdapter`.
    **build_params
        Passed to `build`.

    Examples
    --------
    >>> from cvkernel.adapters import RNNAdapter
    >>> rng = np.random.default_rng(0)
    >>> words = ["".join(rng.choice(list("abcd"), rng.integers(2, 7))) for _ in range(150)]
    >>> y = ["a" in word for word in words]
    >>> result = cvk.evaluate(RNNAdapter(epochs=5), words, y, cv=2, scoring="accuracy")
    >>> bool(result.pooled["accuracy"] > 0.9)
    True
    """

    size_names = ("vocabulary_size", "n_features", "ngram_weights", "n_outputs", "n_classes")
    default_rate = 5e-3
    own_module = SequenceNetwork

    def __init__(
        self,
        build: Callable[..., nn.Module] = SequenceNetwork,
        *,
        cell: str = "gru",
        tokenizer: str | Tokenizer = "char",
        hidden_size: int | None = None,
        num_layers: int | None = None,
        bidirectional: bool = True,
        dropout: float | None = None,
        embedding_size: int | None = None,
        min_count: int = 1,
        max_length: int | None = None,
        max_segments: int | None = 8,
        integers: str | None = None,
        loss: Callable[..., Any] | None = None,
        optimizer: Callable[..., Any] | None = None,
        learning_rate: float | None = None,
        scheduler: Callable[..., Any] | None = None,
        epochs: int | None = None,
        batch_size: int | None = None,
        patience: int | None = None,
        clip_norm: float | None = 1.0,
        scale_targets: bool = True,
        device: Any = "auto",
        output: str | None = None,
        class_weight: Mapping[Any, float] | str | None = None,
        monitor: Any = None,
        scheduler_step: str | None = None,
        **build_params: Any,
    ):
        require_choice(cell, "cell", CELLS)
        require_choice(integers, "integers", ("tokens", "amounts", None))
        if not callable(tokenizer):
            require_choice(tokenizer, "tokenizer", TOKENIZERS)
        sizes = {
            "hidden_size": hidden_size,
            "num_layers": num_layers,
            "embedding_size": embedding_size,
        }
        build_params |= {k: require_count(v, k, 1) for k, v in sizes.items() if v is not None}
        if dropout is not None:
            build_params["dropout"] = require_share(dropout, "dropout", ends=True)
        named = inspect.signature(build).parameters if callable(build) else {}
        for name, value, usual in (("cell", cell, "gru"), ("bidirectional", bidirectional, True)):
            if name in named or value != usual:
                build_params[name] = value
        limits = {"max_length": max_length, "max_segments": max_segments}
        settings = {
            "tokenizer": tokenizer,
            "min_count": require_count(min_count, "min_count", 1),
            **{k: v if v is None else require_count(v, k, 1) for k, v in limits.items()},
            "integers": integers,
            "loss": loss,
            "optimizer": optimizer,
            "learning_rate": learning_rate,
            "scheduler": scheduler,
            "epochs": epochs,
            "batch_size": batch_size,
            "patience": patience,
            "clip_norm": clip_norm,
            "scale_targets": scale_targets,
            "device": device,
            "output": output,
            "class_weight": class_weight,
            "monitor": monitor,
            "scheduler_step": scheduler_step,
        }
        super().__init__(build, settings, build_params)
        if build is SequenceNetwork:
            self.name = cell.upper()

    def check_inputs(self, X: Any) -> None:
        """Refuse rows that aren't sequences of one kind."""
        step_width(rows_of(X), self.settings["integers"])

    def batching(self, n_rows: int) -> Batching:
        """Return the epochs and batches. Small folds get small batches, to have enough steps."""
        size = self.settings["batch_size"] or min(max(n_rows // 64, 16), 128)
        epochs = min(max(round(_USUAL_STEPS * size / n_rows), 5), 15)
        return Batching(
            self.settings["epochs"] or (epochs if self.build is SequenceNetwork else 10), size
        )

    def new_scheduler(self, optimizer: Optimizer, n_steps: int) -> Any:
        """Decay by default, or the model would lean towards the lengths of its last batches."""
        return super().new_scheduler(optimizer, n_steps) or LinearDecay(optimizer, n_steps)

    def reader(self, fold: TrainingFold) -> SequenceReader:
        """Learn the vocabulary or the scale from the training rows."""
        settings, is_default = self.settings, self.build is SequenceNetwork
        reader = SequenceReader(
            settings["tokenizer"],
            settings["max_length"],
            is_default,
            max_segments=settings["max_segments"],
        )
        return reader.learn(
            fold.X, settings["min_count"], settings["integers"], with_ngrams=is_default
        )

    def reader_state(self, reader: SequenceReader) -> dict[str, Any]:
        """Return the reader's fields, if they are plain values."""
        has_plain_tokens = all(isinstance(token, str | int) for token in reader.vocabulary or ())
        if callable(reader.tokenizer) or not has_plain_tokens:
            raise NotImplementedError("The tokeniser is code.")
        return asdict(reader)

    @classmethod
    def restored(cls, reader_state: dict[str, Any]) -> tuple[Self, SequenceReader]:
        """Return an adapter that only predicts, and its reader."""
        return cls(storage.loaded), SequenceReader(**reader_state)
