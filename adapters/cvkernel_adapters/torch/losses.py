"""Find out what a module returns, and choose and weigh its loss."""

import copy
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from cvkernel.data.targets import TaskHint
from cvkernel_adapters.networks.heads import Head, Link
from cvkernel_adapters.torch.feeding import Caller, Source

Loss = Callable[[Tensor, Tensor], Tensor]

_AS_MODULES: dict[Any, type[nn.Module]] = {
    functional.mse_loss: nn.MSELoss,
    functional.l1_loss: nn.L1Loss,
    functional.huber_loss: nn.HuberLoss,
    functional.smooth_l1_loss: nn.SmoothL1Loss,
    functional.poisson_nll_loss: nn.PoissonNLLLoss,
    functional.cross_entropy: nn.CrossEntropyLoss,
    functional.nll_loss: nn.NLLLoss,
    functional.binary_cross_entropy: nn.BCELoss,
    functional.binary_cross_entropy_with_logits: nn.BCEWithLogitsLoss,
}
_FOR_AMOUNTS = (nn.MSELoss, nn.L1Loss, nn.HuberLoss, nn.SmoothL1Loss, nn.PoissonNLLLoss)
_FOR_CODES = (nn.CrossEntropyLoss, nn.NLLLoss, nn.MultiMarginLoss)
_FOR_FLAGS = (nn.BCELoss, nn.BCEWithLogitsLoss, nn.MultiLabelSoftMarginLoss)
_SQUASHES: dict[str, Link] = {"SigmoidBackward0": "sigmoid", "SoftmaxBackward0": "softmax"}
_RESHAPES = ("View", "Squeeze", "Unsqueeze", "Reshape", "Select", "Slice", "Clone", "ToCopy")


def fresh_loss(loss: Any) -> Loss | None:
    """Return a copy of the user's loss. torch's own functions and classes become its modules."""
    if loss is not None and not callable(loss):
        raise TypeError(f"loss must be a function of (output, target), but is {loss!r:.40}.")
    loss = _AS_MODULES.get(loss, loss) if inspect.isfunction(loss) else loss
    made: Loss | None = loss() if isinstance(loss, type) else copy.deepcopy(loss)
    return made


def task_of(loss: Loss | None) -> TaskHint | None:
    """Tell what a loss says about the task."""
    if isinstance(loss, _FOR_AMOUNTS):
        return "regression"
    return "classification" if isinstance(loss, _FOR_CODES + _FOR_FLAGS) else None


def link_of(loss: Loss | None) -> Link:
    """Tell how a loss reads the outputs."""
    if isinstance(loss, nn.PoissonNLLLoss):
        return "exp" if loss.log_input else None
    if isinstance(loss, _FOR_CODES):
        return "softmax"
    return "sigmoid" if isinstance(loss, _FOR_FLAGS) else None


@dataclass(frozen=True, eq=False)
class Ending:
    """A module's output for one row.

    `squashed` is set if it comes from a sigmoid or softmax, and `linear` names the layer if it
    comes straight from a linear one.
    """

    shape: tuple[int, ...]
    squashed: Link
    linear: str | None


def find_ending(call: Caller, source: Source) -> Ending:
    """Run the module on two rows, which also gives lazy layers their weights."""
    outputs: list[tuple[str, Tensor]] = []
    hooks = [
        layer.register_forward_hook(lambda _, __, out, name=name: outputs.append((name, out)))
        for name, layer in call.module.named_modules()
        if isinstance(layer, nn.Linear) and layer.bias is not None
    ]
    call.module.eval()
    with torch.enable_grad():
        output = call(source, np.arange(min(source.n_rows, 2)))
    for hook in hooks:
        hook.remove()
    step: Any = output.grad_fn
    if step is None:
        raise ValueError("The module's output depends on no trainable weights.")
    squashed = _SQUASHES.get(_step_before(step, (*_RESHAPES, "Clamp")).name())
    step = _step_before(step, _RESHAPES)
    names = [name for name, _ in outputs]
    linear = None
    if outputs and step.name() == "AddmmBackward0" and names.count(names[-1]) == 1:
        layer, last = call.module.get_submodule(names[-1]), outputs[-1][1]
        uses = [p is layer.weight for _, p in call.module.named_parameters(remove_duplicate=False)]
        is_plain = type(layer) is nn.Linear and sum(uses) == 1 and layer.weight.requires_grad
        if is_plain and last.grad_fn is step and last.numel() == output.numel():
            linear = names[-1]
    return Ending(tuple(output.shape[1:]), squashed, linear)


def _step_before(step: Any, skipped: tuple[str, ...]) -> Any:
    """Walk back through the gradient's graph, past the operations with these names."""
    while step.name().startswith(skipped):
        step = step.next_functions[0][0]
    return step


def default_loss(head: Head, ending: Ending) -> Loss:
    """Return squared error or cross-entropy, on logits or on probabilities."""
    if head.is_regression:
        return nn.MSELoss()
    if head.link is not None:
        return nn.CrossEntropyLoss() if head.link == "softmax" else nn.BCEWithLogitsLoss()
    is_choice = ending.squashed == "softmax" and head.columns is not None and head.width > 1
    return _log_loss if is_choice else nn.BCELoss()


def _log_loss(proba: Tensor, codes: Tensor, reduction: str = "mean") -> Tensor:
    return functional.nll_loss(proba.clamp_min(1e-30).log(), codes, reduction=reduction)


def takes_codes(loss: Loss, head: Head) -> bool:
    """Tell whether a loss takes class numbers, as opposed to a target for each output."""
    return head.columns is not None and head.width > 1 and not isinstance(loss, _FOR_FLAGS)


class Objective:
    """A loss with row weights."""

    def __init__(self, loss: Loss):
        self.loss = loss

    @cached_property
    def _unreduced(self) -> Loss:
        if hasattr(self.loss, "reduction"):
            twin: Any = copy.copy(self.loss)
            twin.reduction = "none"
            unreduced: Loss = twin
            return unreduced
        if "reduction" in inspect.signature(self.loss).parameters:
            return partial(self.loss, reduction="none")  # type: ignore[call-arg]
        return self.loss

    def per_row(self, output: Tensor, target: Tensor) -> Tensor:
        """Return each row's loss."""
        losses = self._unreduced(output, target)
        if losses.shape[:1] != target.shape[:1]:
            raise ValueError(
                "sample_weight needs a loss for each row, but loss returns one number. Leave the "
                "mean out of it, or give it an argument `reduction`."
            )
        return losses if losses.ndim == 1 else losses.flatten(1).mean(1)

    def __call__(self, output: Tensor, target: Tensor, weights: Tensor | None) -> Tensor:
        """Return a batch's loss."""
        if weights is None:
            loss = self.loss(output, target)
            return loss.mean() if loss.ndim else loss
        loss = (self.per_row(output, target) * weights).mean()
        return loss * target.numel() if getattr(self.loss, "reduction", "") == "sum" else loss
