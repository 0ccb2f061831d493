"""The training loop, and prediction in batches."""

import math
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import Optimizer, lr_scheduler

from cvkernel.kernels.jit import Array
from cvkernel_adapters.networks.adapter import Examples, Start, require_finite_loss
from cvkernel_adapters.networks.batches import Batching
from cvkernel_adapters.torch.feeding import Caller, Source
from cvkernel_adapters.torch.losses import Objective


class LinearDecay(lr_scheduler.LinearLR):
    """Lowers the learning rate after each batch, to reach zero after the last."""

    def __init__(self, optimizer: Optimizer, n_steps: int):
        super().__init__(optimizer, 1.0, 0.0, n_steps)


_PER_BATCH = (LinearDecay, lr_scheduler.OneCycleLR, lr_scheduler.CyclicLR)
_LEAST_PREDICTED = 128


def outputs_for(call: Caller, source: Source, batch_size: int) -> Tensor:
    """Return the module's output for all rows, in their order."""
    batching = Batching(1, max(batch_size, _LEAST_PREDICTED))
    if source.kinds is not None:
        batches = batching.cut_by_kind(source.kinds)
    elif source.lengths is not None:
        batches = batching.cut(np.argsort(source.lengths, kind="stable"))
    else:
        batches = batching.cut(np.arange(source.n_rows))
    call.module.eval()
    with torch.no_grad():
        outputs = torch.cat([call(source, rows).reshape(len(rows), -1) for rows in batches])
    return outputs[np.argsort(np.concatenate(batches))]


def as_targets(call: Caller, targets: Array, as_codes: bool) -> Tensor:
    """Return targets or weights on the module's device."""
    return torch.tensor(targets, dtype=torch.int64 if as_codes else call.dtype, device=call.device)


@dataclass(frozen=True, eq=False)
class Loop:
    """Everything that trains one module."""

    call: Caller
    objective: Objective
    as_codes: bool
    optimizer: Optimizer
    scheduler: Any
    batching: Batching
    patience: int | None
    clip_norm: float | None

    def run(self, start: Start) -> None:
        """Train for all epochs, or until patience runs out and then go back to the best."""
        module, network, history = self.call.module, start.network, start.network.history
        train, weigh = start.train, self._batch_loss(start.train)
        stop_loss = None if start.stop is None else self._stop_loss(start.stop, network.head.shape)
        least, best = math.inf, None
        for epoch, batches in enumerate(self._epochs(train.inputs, start.fold.seed), 1):
            loss = self._train_epoch(train.inputs, batches, weigh, start.fold.cancelled)
            if start.fold.cancelled.is_set():
                return
            require_finite_loss(loss, epoch)
            history.setdefault("train loss", []).append(loss)
            if stop_loss is None:
                network.best_epoch = epoch
            else:
                require_finite_loss(loss := stop_loss(), epoch)
                history.setdefault("stop loss", []).append(loss)
                if loss < least:
                    least, network.best_epoch = loss, epoch
                    best = {name: _copied(value) for name, value in module.state_dict().items()}
                elif self.patience is not None and epoch - network.best_epoch >= self.patience:
                    break
            if isinstance(self.scheduler, lr_scheduler.ReduceLROnPlateau):
                self.scheduler.step(loss)
            elif self.scheduler is not None and not isinstance(self.scheduler, _PER_BATCH):
                self.scheduler.step()
        if best is not None:
            module.load_state_dict(best)

    def _epochs(self, source: Source, seed: int) -> Iterator[list[Array]]:
        batching, layers = self.batching, self.call.module.modules()
        needs_pairs = any(isinstance(layer, nn.modules.batchnorm._BatchNorm) for layer in layers)
        for order in batching.orders(source.n_rows, seed):
            if source.lengths is None or not batching.shuffle:
                batches = batching.cut(order)
            else:
                batches = batching.cut_by_length(order, source.lengths)
            if needs_pairs and batching.size > 1:  # batch norm refuses a last batch of one row
                batches = [rows for rows in batches if len(rows) > 1]
            yield batches

    def _batch_loss(self, examples: Examples) -> Callable[[Tensor, Any], Tensor]:
        targets, weights = as_targets(self.call, examples.targets, self.as_codes), None
        if examples.weights is not None:
            weights = as_targets(self.call, examples.weights, False)

        def loss(output: Tensor, rows: Any) -> Tensor:
            return self.objective(output, targets[rows], None if weights is None else weights[rows])

        return loss

    def _stop_loss(self, stop: Examples, shape: tuple[int, ...]) -> Callable[[], float]:
        weigh = self._batch_loss(stop)

        def loss() -> float:
            output = outputs_for(self.call, stop.inputs, self.batching.size)
            return weigh(output.reshape(len(output), *shape), slice(None)).item()

        return loss

    def _train_epoch(
        self,
        source: Source,
        batches: list[Array],
        weigh: Callable[[Tensor, Any], Tensor],
        cancelled: threading.Event,
    ) -> float:
        module, optimizer = self.call.module, self.optimizer
        weights = [weight for group in optimizer.param_groups for weight in group["params"]]

        def differentiate() -> Any:
            for weight in weights:
                weight.grad = None
            loss = weigh(self.call(source, rows), torch.from_numpy(rows))
            loss.backward()  # type: ignore[no-untyped-call]
            if self.clip_norm is not None:
                nn.utils.clip_grad_norm_(weights, self.clip_norm)
            return loss.detach()

        module.train()
        losses: list[Any] = []
        for rows in batches:  # noqa: B007
            if cancelled.is_set():
                return math.nan
            losses.append(optimizer.step(differentiate))
            if isinstance(self.scheduler, _PER_BATCH):
                self.scheduler.step()
        values = torch.stack(losses).float().cpu().numpy()
        return float(np.average(values, weights=[len(batch) for batch in batches]))


def _copied(value: Any) -> Any:
    return value.detach().clone() if isinstance(value, Tensor) else value
