"""The default recurrent network."""

from typing import Any, Self

import torch
from torch import Tensor, nn

CELLS: dict[str, type[nn.RNN | nn.GRU | nn.LSTM]] = {"rnn": nn.RNN, "gru": nn.GRU, "lstm": nn.LSTM}

_INITIAL_SPREAD = 0.3


class SequenceNetwork(nn.Module):
    """Recurrent layers on segments of tokens or on numeric steps, and a hidden layer on top.

    A segment is the sum of its n-grams' embeddings. The hidden layer reads the last state of each
    layer and direction, the top layer's mean state, and the mean of the segments or steps. The
    networks of format versions 1 and 2 embed single tokens, and have no hidden layer.

    Padding never reaches a result. Each direction is its own one-way layer, and the backward one
    reads each row reversed within its length, which on a CPU is faster than packing.
    """

    def __init__(
        self,
        ngram_weights: Tensor | None,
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
        if ngram_weights is not None:
            self.embedding = nn.EmbeddingBag(len(ngram_weights), embedding_size, mode="sum")
            nn.init.normal_(self.embedding.weight, std=_INITIAL_SPREAD)
            self.embedding.register_buffer("chances", ngram_weights * (1 - dropout))
        self.n_directions = 1 + bidirectional
        width, step_size = self.n_directions * hidden_size, n_features or embedding_size
        self.cells = nn.ModuleList(
            CELLS[cell](width if depth else step_size, hidden_size)
            for depth in range(num_layers)
            for _ in range(self.n_directions)
        )
        self.dropout = nn.Dropout(dropout)
        n_pooled = (num_layers + 1) * width + step_size
        self.hidden = nn.Sequential(
            nn.LayerNorm(n_pooled),
            nn.Dropout(dropout),
            nn.Linear(n_pooled, 2 * hidden_size),
            nn.ReLU(),
        )
        self.output = nn.Linear(2 * hidden_size, n_outputs)
        nn.init.normal_(self.output.weight, std=0.01)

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

    def forward(self, inputs: Any, lengths: Tensor) -> Tensor:
        """Return a row of outputs for each sequence of a `SequenceReader`'s batch."""
        if isinstance(self.embedding, nn.EmbeddingBag):
            values = self._embed_segments(*inputs).transpose(0, 1)
        else:
            values = self.embedding(inputs.transpose(0, 1))
        lengths = lengths.to(values.device)
        steps = torch.arange(len(values), device=values.device)[:, None]
        shares = ((steps < lengths) / lengths).to(values.dtype)[:, :, None]
        features, top = self._recur(values, steps, lengths)
        features += [(states * shares).sum(dim=0) for states in top]
        if hasattr(self, "hidden"):
            pooled = self.hidden(torch.cat([*features, (values * shares).sum(dim=0)], dim=1))
        else:
            pooled = self.dropout(torch.cat(features, dim=1))
        output: Tensor = self.output(pooled)
        return output

    def _embed_segments(self, ngrams: Tensor, n_tokens: Tensor) -> Tensor:
        """Return each segment's sum over the root of its size, as (rows, segments, features).

        In training, an n-gram is kept by chance. In prediction, it is weighted by that chance.
        """
        sizes, ngrams = n_tokens * ngrams.shape[1], ngrams.flatten()
        ends = sizes.flatten().cumsum(0)
        chances = self.embedding.get_buffer("chances").index_select(0, ngrams)
        if self.training:
            # Dropped n-grams are left out, not zeroed: their gradients are a step's largest cost.
            kept = (torch.rand_like(chances) < chances).nonzero()[:, 0]
            ngrams, ends = ngrams.index_select(0, kept), torch.searchsorted(kept, ends)
        starts = nn.functional.pad(ends[:-1], (1, 0)).int()
        sums: Tensor = self.embedding(ngrams, starts, None if self.training else chances)
        return sums.view(*sizes.shape, -1) / sizes.clamp(min=1).sqrt()[:, :, None]

    def _recur(
        self, values: Tensor, steps: Tensor, lengths: Tensor
    ) -> tuple[list[Tensor], list[Tensor]]:
        """Return the last state of each layer and direction, and all states of the top layer."""
        rows = torch.arange(len(lengths), device=values.device)
        is_real = steps < lengths
        mirror = (torch.where(is_real, lengths - 1 - steps, steps) * len(rows) + rows).flatten()

        def mirrored(values: Tensor) -> Tensor:
            return values.flatten(0, 1).index_select(0, mirror).view(values.shape)

        last: list[Tensor] = []
        ways: list[Tensor] = []
        for first in range(0, len(self.cells), self.n_directions):
            if ways:
                values = self.dropout(torch.cat([ways[0], *map(mirrored, ways[1:])], dim=2))
            ways = [self.cells[first](values)[0]]
            if self.n_directions == 2:
                ways.append(self.cells[first + 1](mirrored(values))[0])
            last += [states[lengths - 1, rows] for states in ways]
        return last, ways
