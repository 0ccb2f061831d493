"""Choose, check and weigh a module's loss."""

import copy
import inspect
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

from torch import Tensor, nn
from torch.nn import functional

from cvkernel.contract.fold import TrainingFold
from cvkernel.data.targets import TaskHint
from cvkernel_adapters.networks.heads import Head, Link, make_head
from cvkernel_adapters.networks.torch.last_layer import Ending, Meaning, read_scores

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


def fresh_loss(loss: Any) -> Loss | None:
    """Return a copy of the user's loss. torch's own functions and classes become its modules."""
    if loss is not None and not callable(loss):
        raise TypeError(f"loss must be a function of (output, target), but is {loss!r:.40}.")
    if type(loss) is partial and not loss.args and inspect.isfunction(loss.func):
        with suppress(KeyError, TypeError):  # another function, or a keyword that only it has
            return _AS_MODULES[loss.func](**copy.deepcopy(loss.keywords))
    loss = _AS_MODULES.get(loss, loss) if inspect.isfunction(loss) else loss
    made: Loss | None = loss() if isinstance(loss, type) else copy.deepcopy(loss)
    return made


def meaning_of(loss: Loss | None) -> Meaning | None:
    """Tell what a loss takes the outputs for."""
    if isinstance(loss, nn.PoissonNLLLoss) and loss.log_input:
        return "log_rate"
    if isinstance(loss, _FOR_AMOUNTS):
        return "values"
    if isinstance(loss, nn.BCELoss | nn.NLLLoss):
        return "probabilities" if isinstance(loss, nn.BCELoss) else "log_probabilities"
    return "logits" if isinstance(loss, _FOR_CODES + _FOR_FLAGS) else None


def task_of(meaning: Meaning | None) -> TaskHint | None:
    """Tell what the meaning of the outputs says about the task."""
    return meaning and ("regression" if meaning in ("values", "log_rate") else "classification")


def link_of(loss: Loss | None) -> Link:
    """Tell whether a loss is for one class among several, or for a yes or no per output."""
    if isinstance(loss, _FOR_CODES):
        return "softmax"
    return "sigmoid" if isinstance(loss, _FOR_FLAGS) else None


def head_and_loss(
    fold: TrainingFold, ending: Ending, said: Meaning | None, given: Any
) -> tuple[Head, Loss]:
    """Match the outputs to the task, and choose the loss. `said` is the user's `output`."""
    loss = fresh_loss(given)
    if isinstance(loss, nn.Module) and any(weight.requires_grad for weight in loss.parameters()):
        raise ValueError(
            "loss has trainable weights, but only the module's are trained. Move them into the "
            "module, or freeze them with loss.requires_grad_(False)."
        )
    by_loss = meaning_of(loss)
    head = make_head(fold, ending.shape, gives_logits=True, loss_link=link_of(loss))
    if head.is_raw:
        if loss is None:
            raise ValueError("A custom task has no default loss. Pass one as loss=.")
        return head, loss
    if head.is_regression:
        meaning = said or by_loss or "values"
        if said is None and meaning == "log_rate" and ending.squashes_in_eval:
            raise ValueError(
                "The module does more to its log rates in eval mode, so its outputs could be log "
                'rates or rates. Pass output="log_rate" or "values".'
            )
        head = replace(head, link="exp" if meaning == "log_rate" else None)
    else:
        meaning = read_scores(ending, said, by_loss, head.link == "softmax")
        if meaning == "probabilities":
            head = replace(head, link=None)
        elif meaning == "log_probabilities" and head.link != "softmax":
            head = replace(head, link="exp")
        meaning = "logits" if ending.squashes_in_eval else meaning
    return head, _default_loss(head, meaning, ending) if loss is None else loss


def _default_loss(head: Head, meaning: Meaning, ending: Ending) -> Loss:
    """Return squared error, Poisson's loss or cross-entropy, for outputs that mean this."""
    if head.is_regression:
        return nn.PoissonNLLLoss() if meaning == "log_rate" else nn.MSELoss()
    is_choice = head.columns is not None and head.width > 1
    if meaning == "probabilities":
        return _log_loss if is_choice and ending.sums_to_one else nn.BCELoss()
    if is_choice:
        return nn.CrossEntropyLoss()
    return nn.BCEWithLogitsLoss() if meaning == "logits" else _loss_of_logs


def _loss_of_logs(logs: Tensor, flags: Tensor, reduction: str = "mean") -> Tensor:
    return functional.binary_cross_entropy(logs.exp(), flags, reduction=reduction)


def _log_loss(proba: Tensor, codes: Tensor, reduction: str = "mean") -> Tensor:
    return functional.nll_loss(proba.clamp_min(1e-30).log(), codes, reduction=reduction)


def as_trained(output: Tensor, head: Head, ending: Ending, loss: Loss) -> Tensor:
    """Undo what a module does to its outputs in eval mode only, so that its loss takes them."""
    if not ending.squashes_in_eval or head.link in ("sigmoid", "softmax"):
        return output
    if head.is_regression:
        return output.log() if head.link is None and meaning_of(loss) == "log_rate" else output
    proba = output.exp() if head.link == "exp" else output
    is_choice = head.width > 1 and ending.sums_to_one
    return proba.clamp_min(1e-30).log() if is_choice else proba.logit(1e-7)


def is_known(loss: Loss) -> bool:
    """Tell whether a loss is a default, or one of torch's that says what the outputs are."""
    return type(loss) in _FOR_AMOUNTS + _FOR_CODES + _FOR_FLAGS or loss in (
        _log_loss,
        _loss_of_logs,
    )


def takes_codes(loss: Loss, head: Head) -> bool:
    """Tell whether a loss takes class numbers, as opposed to a target for each output."""
    return (
        head.columns is not None
        and head.width > 1
        and not isinstance(loss, _FOR_FLAGS + _FOR_AMOUNTS)
    )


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
        reduction = getattr(self.loss, "reduction", "")
        if reduction in ("sum", "batchmean"):
            return loss * (target if reduction == "sum" else target[0]).numel()
        if reduction == "mean" and isinstance(self.loss, nn.CrossEntropyLoss | nn.NLLLoss):
            # These divide by the rows' class weights, where the others count the rows.
            shares = (target != self.loss.ignore_index).to(loss)
            by_class = self.loss.weight
            return loss / (shares if by_class is None else shares * by_class[target]).mean()
        return loss
