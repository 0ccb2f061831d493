"""The training loop, and prediction in batches."""

import inspect
import math
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import Optimizer, lr_scheduler

from cvkernel.contract.monitor import Monitor
from cvkernel.kernels.jit import Array
from cvkernel_adapters.networks.base import Examples, Start, require_finite_loss
from cvkernel_adapters.networks.batches import Batching
from cvkernel_adapters.networks.torch.epochs import Batches
from cvkernel_adapters.networks.torch.feeding import Caller, Source
from cvkernel_adapters.networks.torch.losses import Objective, as_trained

_NORMS = nn.modules.batchnorm._NormBase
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


def frozen_norms(module: nn.Module) -> list[nn.Module]:
    """List the normalisation layers in parts whose weights are all frozen."""
    weights = list(module.parameters())
    if weights and not any(weight.requires_grad for weight in weights):
        return [layer for layer in module.modules() if isinstance(layer, _NORMS)]
    return [layer for child in module.children() for layer in frozen_norms(child)]


@dataclass(frozen=True, eq=False)
class Loop:
    """Everything that trains one module."""

    call: Caller
    objective: Objective
    as_codes: bool
    optimizer: Optimizer
    scheduler: Any
    steps_per_batch: bool
    batching: Batching
    patience: int | None
    clip_norm: float | None
    monitor: Monitor | None

    def run(self, start: Start, epochs: Iterator[Batches]) -> None:
        """Train for all epochs, or until patience runs out and then go back to the best."""
        module, network, history = self.call.module, start.network, start.network.history
        weigh = self._batch_loss(start.train)
        stop_scores = None if start.stop is None else self._stop_scores(start, start.stop)
        sign = -1 if self.monitor and self.monitor.scorer.greater_is_better else 1
        least, best = math.inf, None
        for epoch, batches in enumerate(epochs, 1):
            value = self._train_epoch(start.train.inputs, batches, weigh, start.fold.cancelled)
            if start.fold.cancelled.is_set():
                return
            require_finite_loss(value := value * start.loss_unit, epoch)
            history.setdefault("train loss", []).append(value)
            if stop_scores is None:
                network.best_epoch = epoch
            else:
                for name, value in stop_scores(epoch):  # the last one decides
                    history.setdefault(f"stop {name}", []).append(value)
                if sign * value < least:
                    least, network.best_epoch = sign * value, epoch
                    best = {name: _copied(part) for name, part in module.state_dict().items()}
                elif self.patience is not None and epoch - network.best_epoch >= self.patience:
                    break
            if isinstance(self.scheduler, lr_scheduler.ReduceLROnPlateau):
                self.scheduler.step(value)
            elif self.scheduler is not None and not self.steps_per_batch:
                self.scheduler.step()
        if best is not None:
            module.load_state_dict(best)

    def _batch_loss(self, examples: Examples) -> Callable[[Tensor, Any], Tensor]:
        targets, weights = as_targets(self.call, examples.targets, self.as_codes), None
        if examples.weights is not None:
            weights = as_targets(self.call, examples.weights, False)

        def loss(output: Tensor, rows: Any) -> Tensor:
            return self.objective(output, targets[rows], None if weights is None else weights[rows])

        return loss

    def _stop_scores(
        self, start: Start, stop: Examples
    ) -> Callable[[int], Iterator[tuple[str, float]]]:
        weigh, head, ending = self._batch_loss(stop), start.network.head, start.network.ending

        def scores(epoch: int) -> Iterator[tuple[str, float]]:
            output = outputs_for(self.call, stop.inputs, self.batching.size)
            trained = as_trained(output, head, ending, self.objective.loss)
            loss = weigh(trained.reshape(len(output), *head.shape), slice(None)).item()
            require_finite_loss(loss, epoch)
            yield "loss", loss * start.loss_unit
            if self.monitor is not None:
                values = output.cpu().double().numpy()
                values = values if start.scale is None else start.scale.restore(values)
                yield self.monitor.scorer.name, self.monitor(head.predictions(values))

        return scores

    def _train_epoch(
        self,
        source: Source,
        batches: Batches,
        weigh: Callable[[Tensor, Any], Tensor],
        cancelled: threading.Event,
    ) -> float:
        module, optimizer = self.call.module, self.optimizer
        weights = [weight for group in optimizer.param_groups for weight in group["params"]]

        def differentiate() -> Any:
            for weight in weights:
                weight.grad = None
            loss = weigh(self.call.on_batch(batch, source.last, len(rows)), torch.from_numpy(rows))
            loss.backward()  # type: ignore[no-untyped-call]
            if self.clip_norm is not None:
                nn.utils.clip_grad_norm_(weights, self.clip_norm)
            return loss.detach()

        module.train()
        for layer in frozen_norms(module):
            layer.eval()
        needs_pairs = self.batching.size > 1 and any(
            isinstance(layer, nn.modules.batchnorm._BatchNorm) and layer.training
            for layer in module.modules()
        )
        closure = inspect.signature(type(optimizer).step).parameters.get("closure")
        needs_closure = closure is not None and closure.default is closure.empty
        losses: list[Any] = []
        sizes = []
        for rows, batch in batches:  # noqa: B007
            if cancelled.is_set():
                return math.nan
            if needs_pairs and len(rows) == 1:  # batch norm refuses a last batch of one row
                continue
            if needs_closure:
                losses.append(optimizer.step(differentiate))
            else:  # hooks and many optimisers read the gradients before they call a closure
                losses.append(differentiate())
                optimizer.step()
            sizes.append(len(rows))
            if self.steps_per_batch:
                self.scheduler.step()
        if not losses:
            raise ValueError(f"An epoch over {source.n_rows} rows has no batch to train on.")
        return float(np.average(torch.stack(losses).float().cpu().numpy(), weights=sizes))


def _copied(value: Any) -> Any:
    return value.detach().clone() if isinstance(value, Tensor) else value
