"""Train on standardised targets where nothing else knows their unit, and predict in the user's."""

from collections.abc import Callable
from typing import Any

import torch
from torch import nn, optim

from cvkernel.contract.fold import TrainingFold
from cvkernel_adapters.networks.heads import Scale, far_scale, is_fresh
from cvkernel_adapters.networks.torch.last_layer import Ending

_ERROR_POWERS: dict[type, int] = {nn.MSELoss: 2, nn.L1Loss: 1}
_UNIT_FREE = (optim.Adam, optim.AdamW, optim.Adamax, optim.NAdam, optim.RMSprop, optim.Adagrad)
"""Their steps don't depend on the unit of the loss, so a rate suits standardised targets too."""


def scale_for(
    fold: TrainingFold,
    network: Any,
    new_optimizer: Callable[[nn.Module], optim.Optimizer],
    again: Callable[[], nn.Module],
) -> Scale | None:
    """Return the scale of far targets, if it is harmless. `again` builds with another seed."""
    module, ending, power = network.model, network.ending, _ERROR_POWERS.get(type(network.loss))
    if not power or ending.linear is None or network.head.link:
        return None
    layer = module.get_submodule(ending.linear)
    scale = far_scale(fold, ending.output.cpu().double().numpy(), power)
    if scale is None or layer.out_features != len(scale.mean):
        return None
    if not _is_unit_free(new_optimizer(module)):
        return None
    layers = layer, again().get_submodule(ending.linear)
    if any(map(nn.parameter.is_lazy, layers[1].parameters())):
        return scale
    own, other = ([w.detach().cpu().double().numpy() for w in each.parameters()] for each in layers)
    return scale if is_fresh(own, other) else None


def _is_unit_free(optimizer: optim.Optimizer) -> bool:
    """A weight decay that is added to the gradient would weigh more beside a smaller loss."""
    return type(optimizer) in _UNIT_FREE and all(
        not group["weight_decay"] or group.get("decoupled_weight_decay")
        for group in optimizer.param_groups
    )


def absorb(module: nn.Module, ending: Ending, scale: Scale) -> None:
    """Put the targets' scale into the last layer of a module on the CPU."""
    layer: Any = module.get_submodule(str(ending.linear))
    spread, mean = torch.from_numpy(scale.spread), torch.from_numpy(scale.mean)
    with torch.no_grad():
        layer.weight.mul_(spread[:, None])
        layer.bias.mul_(spread).add_(mean)
