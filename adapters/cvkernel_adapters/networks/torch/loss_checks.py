"""Try the user's own loss on made-up outputs, to refuse one that would be misread."""

import copy
import math
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from cvkernel_adapters.networks.heads import Head, is_lower, prefers_flags
from cvkernel_adapters.networks.torch.losses import Loss, is_known

_PROBED_ROWS = 13


def check_own_loss(loss: Loss, targets: Tensor, like: Tensor, assumed: Head | None) -> None:
    """Refuse a loss that broadcasts, or reads outputs `like` these otherwise than `assumed`."""
    if is_known(loss):
        return
    target = _varied(targets)
    _refuse_broadcast(loss, target, like)
    if assumed is None or assumed.is_raw:
        return
    if assumed.is_regression:
        _require_values(loss, target)
    elif assumed.link in ("sigmoid", "softmax"):
        _require_logits(loss, target, like)


def _varied(targets: Tensor) -> Tensor:
    """Pick some targets that differ, also where nearly all rows have the same one."""
    distinct: Tensor = torch.unique(targets.cpu(), dim=0)
    return distinct[torch.linspace(0, len(distinct) - 1, _PROBED_ROWS).round().long()].to(targets)


def _tried(loss: Loss, output: Tensor, target: Tensor) -> float:
    """Return a loss's value, or NaN if it doesn't take these outputs."""
    try:
        return copy.deepcopy(loss)(output.clone(), target.clone()).mean().item()
    except Exception:  # training reports what is wrong with real ones
        return math.nan


class _Shapes(TorchFunctionMode):
    """Notes the first two sizes of each tensor that is computed."""

    def __init__(self) -> None:
        super().__init__()
        self.seen: set[tuple[int, ...]] = set()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **kwargs or {})
        if isinstance(result, Tensor):
            self.seen.add(tuple(result.shape[:2]))
        return result


def _refuse_broadcast(loss: Loss, target: Tensor, like: Tensor) -> None:
    """Such a loss computes n × n values, and is the same whichever row has which target."""
    if (target == target[0]).all():
        return
    if target.is_floating_point():  # beside large targets, the outputs would be lost in rounding
        target = target / target.abs().max()
    size = _PROBED_ROWS * like[0].numel()
    output = torch.linspace(0.3, 0.9, size).square().reshape(-1, *like.shape[1:]).to(like)
    with _Shapes() as shapes:
        paired = _tried(loss, output, target)
    shifted = (_tried(loss, output, target.roll(shift, 0)) for shift in (1, 4))
    if (_PROBED_ROWS,) * 2 in shapes.seen and all(
        math.isclose(value, paired, rel_tol=1e-5) for value in shifted
    ):
        raise ValueError(
            "loss broadcasts n rows to n × n, so it compares each output with every target. "
            f"output has the shape {('n', *like.shape[1:])} and target has "
            f"{('n', *target.shape[1:])}: reshape both alike, or neither."
        )


def _require_values(loss: Loss, target: Tensor) -> None:
    exact, step = _tried(loss, target, target), target.std()
    others = target + step, target - step, target / 2, target.clamp(min=0).log1p()
    if any(is_lower(_tried(loss, output, target), exact) for output in others):
        raise ValueError(
            "loss is not lowest where the outputs equal the targets, so they may be on another "
            'scale. Pass output="log_rate" or "values".'
        )


def _require_logits(loss: Loss, target: Tensor, like: Tensor) -> None:
    flags = target
    if not target.is_floating_point():
        flags = torch.eye(like[0].numel()).to(like)[target].reshape(-1, *like.shape[1:])
    if prefers_flags(lambda output: _tried(loss, output, target), flags):
        raise ValueError(
            "loss is lower for outputs of 0 and 1 than for logits, but the module doesn't end in a "
            'sigmoid or softmax. Add one, or say what the outputs are: output="values" for a '
            'regression, or output="logits".'
        )
    if target.is_floating_point() and flags.min() < flags.max():
        right = _tried(loss, 6 * flags - 3, target)
        if any(_tried(loss, torch.full_like(flags, same), target) <= right for same in (3, -3)):
            raise ValueError(
                "loss is no lower for right logits than for a constant. Its targets are 0 and 1: "
                "if it needs -1 and 1, wrap it in a function that passes it 2 * target - 1. To use "
                'it as it is, pass output="logits".'
            )
