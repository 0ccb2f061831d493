"""The default recurrent network."""

from typing import Any, Self

import torch
from torch import Tensor, nn

from cvkernel_adapters.rnn.sequences import PADDING, UNKNOWN

CELLS: dict[str, type[nn.RNN | nn.GRU | nn.LSTM]] = {"rnn": nn.RNN, "gru": nn.GRU, "lstm": nn.LSTM}


class SequenceNetwork(nn.Module):
    """Recurrent layers, and a linear one on their last states and the top layer's mean state.

    Padding never reaches a result. Each direction is its own one-way layer, and the backward one
    reads each row reversed within its length, which on a CPU is faster than packing.
    """

    def __init__(
        self,
        vocabulary_size: int | None,
        n_features: int | None,
        n_outputs: int,
        cell: str = "gru",
        bidirectional: bool = True,
        hidden_size: int = 64,
        num_layers: int = 1,
        dropout: float = 0.1,
        embedding_size: int = 32,
    ):
        super().__init__()
        self.embedding: nn.Module = nn.Identity()
        if vocabulary_size is not None:
            self.embedding = nn.Embedding(vocabulary_size, embedding_size, PADDING)
            # No training row may have an unknown token, so it must not start as noise.
            nn.init.zeros_(self.embedding.weight[UNKNOWN])
        self.n_directions = 1 + bidirectional
        width = self.n_directions * hidden_size
        self.cells = nn.ModuleList(
            CELLS[cell](width if depth else n_features or embedding_size, hidden_size)
            for depth in range(num_layers)
            for _ in range(self.n_directions)
        )
        self.dropout = nn.Dropout(dropout)
        self.output = nn.Linear((num_layers + 1) * width, n_outputs)

    def state(self) -> dict[str, Any]:
        """Return what is stored, which is made of torch's own layers."""
        return {"layers": dict(self.named_children()), "directions": self.n_directions}

    @classmethod
    def from_state(cls, layers: dict[str, nn.Module], directions: int) -> Self:
        """Undo `state`, drawing no random weights."""
        self = object.__new__(cls)
        nn.Module.__init__(self)
        self.n_directions = directions
        for name, layer in layers.items():
            self.add_module(name, layer)
        return self.eval()

    def forward(self, padded: Tensor, lengths: Tensor) -> Tensor:
        """Return a row of outputs for each sequence, which is padded at its end."""
        lengths = lengths.to(padded.device)
        steps = torch.arange(padded.shape[1], device=padded.device)[:, None]
        rows = torch.arange(len(padded), device=padded.device)
        is_real = steps < lengths
        mirror = (torch.where(is_real, lengths - 1 - steps, steps) * len(rows) + rows).flatten()

        def mirrored(values: Tensor) -> Tensor:
            return values.flatten(0, 1).index_select(0, mirror).view(values.shape)

        values, features = self.embedding(padded.transpose(0, 1)), []
        ways: list[Tensor] = []
        for first in range(0, len(self.cells), self.n_directions):
            if ways:
                values = self.dropout(torch.cat([ways[0], *map(mirrored, ways[1:])], dim=2))
            ways = [self.cells[first](values)[0]]
            if self.n_directions == 2:
                ways.append(self.cells[first + 1](mirrored(values))[0])
            features += [states[lengths - 1, rows] for states in ways]
        shares = (is_real / lengths).to(values.dtype)[:, :, None]
        features += [(states * shares).sum(dim=0) for states in ways]
        output: Tensor = self.output(self.dropout(torch.cat(features, dim=1)))
        return output
