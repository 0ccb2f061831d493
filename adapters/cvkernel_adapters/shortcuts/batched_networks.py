"""Train the small networks of several folds at once, as one stacked model.

The folds don't wait for each other at the end of an epoch. Step t of the stack is step t of each
fold's own run, so optimisers that count steps agree with the ordinary path also for unequal folds.

An adapter takes part with `layout(start)`, which describes a network that it can stack and is None
for any other, and `stack(starts, examples, ends)`, which returns a `Stack`.
"""

from collections.abc import Iterator, Sequence
from typing import Any, Protocol

import numpy as np

from cvkernel.contract.shortcut import Answer, FoldSet, Shortcut
from cvkernel.data.rows import count_bytes
from cvkernel.kernels.jit import Array
from cvkernel_adapters.networks.base import Examples, Start, require_finite_loss
from cvkernel_adapters.networks.batches import Batching

NAME = "stacked networks"
_MAX_FOLDS = 32
_MAX_BYTES = 1 << 28
_MAX_WEIGHTS = 50_000
_MAX_STEP_WORK = 4_000_000
"""Weights times batch size. Past it a step is arithmetic, not overhead, and stacking saves none."""
_ROWS_PER_CHUNK = 1 << 17


class Stack(Protocol):
    """The networks of some folds, with all their rows. `ends` has each fold's number of steps."""

    def advance(self, rows: Array, shares: Array) -> Array:
        """Take steps, and return their losses. The axes are step, fold and place in the batch.

        A step's loss is the sum of its rows' losses times their `shares`, which are 0 for padding.
        """

    def unstack(self) -> None:
        """Give each fold's own model the weights from after its last step."""


def is_small(n_weights: int, batching: Batching, n_rows: int) -> bool:
    """Tell whether a network is small enough to gain from stacking."""
    return n_weights <= _MAX_WEIGHTS and n_weights * min(batching.size, n_rows) <= _MAX_STEP_WORK


def stack_shortcuts(adapters: Sequence[Any], folds: FoldSet) -> list[Shortcut]:
    """Find the candidates whose folds can be stacked."""
    n_folds = len(folds.numbers)
    if n_folds < 2 or count_bytes(folds.job.X) * min(n_folds, _MAX_FOLDS) > _MAX_BYTES:
        return []
    return [
        Shortcut(NAME, (member,), _answer, joins_folds=True)
        for member, adapter in enumerate(adapters)
        if adapter.may_stack and _can_stack(adapter, folds)
    ]


def _can_stack(adapter: Any, folds: FoldSet) -> bool:
    try:
        return adapter.layout(adapter.start(folds.training(folds.numbers[0]))) is not None
    except Exception:
        return False  # the ordinary path meets the same fault, and reports it with its fold


def _answer(adapters: Sequence[Any], folds: FoldSet) -> Iterator[Answer]:
    (adapter,) = adapters
    for group in np.array_split(folds.numbers, -(-len(folds.numbers) // _MAX_FOLDS)):
        starts = [adapter.start(folds.training(fold)) for fold in group.tolist()]
        layouts = [adapter.layout(start) for start in starts]
        if layouts[0] is None or layouts.count(layouts[0]) < len(layouts):
            return
        with adapter.scope(folds.job.seed, folds.threads):
            _train(adapter, starts, folds)
            if folds.cancelled.is_set():
                return
            networks = [adapter.finish(start) for start in starts]
        for fold, network in zip(group.tolist(), networks, strict=True):
            yield Answer(0, fold, network)


def _train(adapter: Any, starts: list[Start], folds: FoldSet) -> None:
    sizes = np.array([len(start.train.targets) for start in starts])
    asked = adapter.batching(int(sizes.max()))
    batching = Batching(asked.epochs, min(asked.size, int(sizes.max())), asked.shuffle)
    per_epoch = np.array([batching.steps(size) for size in sizes])
    total = batching.epochs * int(per_epoch.max())
    n_chunks = -(-total * batching.size * len(starts) // _ROWS_PER_CHUNK)
    length = -(-total // n_chunks)

    examples = _joined([start.train for start in starts])
    stack: Stack = adapter.stack(starts, examples, (batching.epochs * per_epoch).tolist())
    streams = [
        _chunks(batching, size, start.fold.seed, length)
        for size, start in zip(sizes, starts, strict=True)
    ]
    offsets = (np.cumsum(sizes) - sizes)[:, None]
    sums = np.zeros((batching.epochs, len(starts)))
    for first in range(0, total, length):
        if folds.cancelled.is_set():
            return
        own = np.stack([next(stream) for stream in streams], axis=1)
        present, rows = own >= 0, own.clip(0) + offsets
        counts = present.sum(axis=2)
        shares = present / counts.clip(1)[:, :, None]
        losses = stack.advance(
            rows, shares if examples.weights is None else shares * examples.weights[rows]
        )
        steps, members = np.nonzero(counts)
        epochs = (first + steps) // per_epoch[members]
        np.add.at(sums, (epochs, members), losses[steps, members] * counts[steps, members])
        require_finite_loss(sums.sum(), int(epochs.max()) + 1)
    stack.unstack()
    for start, curve in zip(starts, (sums / sizes).T, strict=True):
        start.network.history["train loss"] = (curve * start.loss_unit).tolist()
        start.network.best_epoch = batching.epochs


def _joined(parts: list[Examples]) -> Examples:
    weights = [part.weights for part in parts if part.weights is not None]
    return Examples(
        [part.inputs for part in parts],
        np.concatenate([part.targets for part in parts]),
        np.concatenate(weights) if weights else None,
    )


def _chunks(batching: Batching, n_rows: int, seed: int, length: int) -> Iterator[Array]:
    """Yield one fold's batches, `length` at a time and for ever, with -1 where there is no row."""
    wanted = length * batching.size
    padding = np.full(-n_rows % batching.size, -1)
    orders = batching.orders(n_rows, seed)
    left = padding[:0]
    while True:
        pieces, count = [left], len(left)
        while count < wanted:
            order = next(orders, None)
            order = np.full(wanted, -1) if order is None else np.concatenate([order, padding])
            pieces.append(order)
            count += len(order)
        joined = np.concatenate(pieces) if len(pieces) > 1 else left
        left = joined[wanted:]
        yield joined[:wanted].reshape(length, batching.size)
