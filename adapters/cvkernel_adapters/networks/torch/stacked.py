"""Feed-forward modules of several folds as one: each linear layer becomes a batched product."""

import inspect
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn, optim

from cvkernel.kernels.jit import Array
from cvkernel_adapters.networks.base import Examples, Start
from cvkernel_adapters.networks.torch.feeding import Caller
from cvkernel_adapters.networks.torch.losses import Objective, takes_codes
from cvkernel_adapters.networks.torch.training import as_targets

_ELEMENTWISE = (
    *(nn.Identity, nn.ReLU, nn.ReLU6, nn.LeakyReLU, nn.ELU, nn.SELU, nn.CELU, nn.GELU),
    *(nn.SiLU, nn.Mish, nn.Softplus, nn.Softsign, nn.Sigmoid, nn.Tanh, nn.LogSigmoid),
)
# These treat each weight by itself, so one optimiser over the stack equals one per fold.
_OPTIMIZERS = (
    *(optim.SGD, optim.Adam, optim.AdamW, optim.Adamax, optim.NAdam, optim.RAdam),
    *(optim.RMSprop, optim.Adagrad, optim.Adadelta),
)
# Absolute errors are left out: their gradients can cancel, and Adam would amplify the rounding.
_LOSSES = (nn.MSELoss, nn.CrossEntropyLoss, nn.NLLLoss, nn.BCELoss, nn.BCEWithLogitsLoss)
_GLOBAL_HOOKS = (nn.modules.module, sys.modules[optim.Optimizer.__module__])


def _layers(module: nn.Module) -> Iterator[Any]:
    if type(module) is nn.Sequential:
        for child in module:
            yield from _layers(child)
    else:
        yield module


def _is_per_row(layer: Any) -> bool:
    """Tell whether a layer without weights is the same function of each row by itself."""
    if type(layer) is nn.Dropout:
        return bool(layer.p == 0)
    if type(layer) in (nn.Softmax, nn.LogSoftmax):
        return layer.dim in (1, -1)
    return type(layer) in _ELEMENTWISE or (type(layer) is nn.Flatten and layer.start_dim == 1)


def _is_altered(owner: Any) -> bool:
    """Tell whether an object has a hook of any kind, or a method of its own."""
    return any(
        ("hook" in name and bool(value)) or callable(getattr(type(owner), name, None))
        for name, value in vars(owner).items()
    )


def _has_global_hooks() -> bool:
    return any(
        name.startswith("_global_") and isinstance(value, dict) and value
        for home in _GLOBAL_HOOKS
        for name, value in vars(home).items()
    )


def _is_plain(weight: Any) -> bool:
    has_hooks = weight._backward_hooks or weight._post_accumulate_grad_hooks
    return type(weight) is nn.Parameter and not has_hooks and not vars(weight)


def _options(optimizer: optim.Optimizer) -> dict[str, Any]:
    accepted = inspect.signature(type(optimizer)).parameters.keys() - {"params"}
    return {name: value for name, value in optimizer.param_groups[0].items() if name in accepted}


def _is_as_new(optimizer: optim.Optimizer) -> bool:
    """Tell whether its options alone make the same optimiser again."""
    twin = type(optimizer)(optimizer.param_groups[0]["params"], **_options(optimizer))
    return repr(twin.state_dict()) == repr(optimizer.state_dict())


def describe(start: Start, optimizer: optim.Optimizer) -> Any:
    """Describe a fold's module, loss and optimiser if they are known to stack, or return None."""
    module, loss, inputs = start.network.model, start.network.loss, start.train.inputs.arrays
    layers = list(_layers(module))
    weights = [w for layer in layers if type(layer) is nn.Linear for w in layer.parameters()]
    trained = [weight for group in optimizer.param_groups for weight in group["params"]]
    if not (
        isinstance(inputs, np.ndarray | Tensor)
        and (inputs.ndim == 2 or (type(layers[0]) is nn.Flatten and layers[0].end_dim == -1))
        and all(type(layer) is nn.Linear or _is_per_row(layer) for layer in layers)
        and type(loss) in _LOSSES
        and loss.reduction == "mean"
        and getattr(loss, "weight", None) is None
        and getattr(loss, "ignore_index", -1) < 0
        and not any(map(_is_altered, [*module.modules(), loss, optimizer]))
        and not _has_global_hooks()
        and type(optimizer) in _OPTIMIZERS
        and len(optimizer.param_groups) == 1
        and list(map(id, trained)) == list(map(id, weights))  # none is frozen, tied or left out
        and all(map(_is_plain, weights))
        and _is_as_new(optimizer)
    ):
        return None
    settings = repr(module), repr(loss), repr(_options(optimizer))
    return settings, weights[0].dtype, start.network.head.shape


class TorchStack:
    """The weights of each fold's linear layers, with the fold as their first axis."""

    def __init__(
        self,
        starts: list[Start],
        examples: Examples,
        ends: list[int],
        optimizer: optim.Optimizer,
        clip_norm: float | None,
        device: str,
    ):
        first = starts[0].network
        self._modules = [start.network.model for start in starts]
        self._call, self._ends, self._clip_norm = Caller(first.model, device), ends, clip_norm
        self._objective, self._step = Objective(first.loss.to(device)), 0
        inputs = [torch.as_tensor(_owned(source.arrays)) for source in examples.inputs]
        self._inputs = torch.cat([part.to(device, self._call.dtype) for part in inputs]).flatten(1)
        self._targets = as_targets(
            self._call, examples.targets, takes_codes(first.loss, first.head)
        )
        self._shape = first.head.shape
        own = zip(*(module.parameters() for module in self._modules), strict=True)
        self._weights = [torch.stack(weights).detach().requires_grad_() for weights in own]
        self._layers = list(_layers(first.model))
        self._optimizer = type(optimizer)(self._weights, **_options(optimizer))

    def _forward(self, values: Tensor) -> Tensor:
        """Take and return the rows of all folds, one fold after the other."""
        weights, n_folds = iter(self._weights), len(self._modules)
        for layer in self._layers:
            if type(layer) is not nn.Linear:
                values = layer(values)
                continue
            values, matrices = values.view(n_folds, -1, layer.in_features), next(weights).mT
            if layer.bias is None:
                values = torch.bmm(values, matrices)
            else:
                values = torch.baddbmm(next(weights)[:, None], values, matrices)
            values = values.flatten(0, 1)
        return values.reshape(len(values), *self._shape)

    def advance(self, rows: Array, shares: Array) -> Array:
        """Take steps, and return their losses."""
        count = max(self._ends) - self._step
        picks = as_targets(self._call, rows[:count].reshape(len(rows[:count]), -1), True)
        losses = []
        for picked, share in zip(picks, as_targets(self._call, shares, False), strict=False):
            output = self._forward(self._inputs.index_select(0, picked))
            per_row = self._objective.per_row(output, self._targets.index_select(0, picked))
            gradients = torch.autograd.grad(per_row, self._weights, share.flatten())
            for weight, gradient in zip(self._weights, self._clipped(gradients), strict=True):
                weight.grad = gradient.contiguous()
            self._optimizer.step()
            losses.append(per_row.detach())
            self._step += 1
            if self._step in self._ends:
                self._keep_finished()
        done = torch.stack(losses).cpu().double().numpy().reshape(shares[:count].shape)
        return np.asarray((done * shares[:count]).sum(axis=2))

    def _clipped(self, gradients: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        if self._clip_norm is None:
            return gradients
        norms = torch.cat([gradient.flatten(1) for gradient in gradients], 1).square().sum(1).sqrt()
        factors = (self._clip_norm / (norms + 1e-6)).clamp(max=1)
        return tuple(g * factors.view(-1, *[1] * (g.ndim - 1)) for g in gradients)

    def _keep_finished(self) -> None:
        with torch.no_grad():
            for fold, (module, end) in enumerate(zip(self._modules, self._ends, strict=True)):
                if end == self._step:
                    for own, stacked in zip(module.parameters(), self._weights, strict=True):
                        own.copy_(stacked[fold])

    def unstack(self) -> None:
        """Do nothing: each module got its weights as its fold ended, before the stack moved on."""


def _owned(inputs: Any) -> Any:
    return np.array(inputs) if isinstance(inputs, np.ndarray) else inputs
