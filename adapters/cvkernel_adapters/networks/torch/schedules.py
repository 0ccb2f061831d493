"""Make a fold's optimiser and scheduler from the user's functions, and tell when it steps."""

import inspect
from collections.abc import Callable, Iterator
from typing import Any

from torch import nn
from torch.optim import Optimizer, lr_scheduler

from cvkernel.contract.monitor import Monitor


class LinearDecay(lr_scheduler.LinearLR):
    """Lowers the learning rate after each batch, to reach zero after the last."""

    def __init__(self, optimizer: Optimizer, n_steps: int):
        super().__init__(optimizer, 1.0, 0.0, n_steps)


_PER_BATCH = (LinearDecay, lr_scheduler.OneCycleLR, lr_scheduler.CyclicLR)
_OF_ANY_FUNCTION = (lr_scheduler.LambdaLR, lr_scheduler.MultiplicativeLR)
_LENGTHS = ("T_max", "T_0", "total_iters", "step_size")


def asks_for(make: Any, name: str) -> bool:
    """Tell whether a function has an argument of this name that it has no value for."""
    found = inspect.signature(make).parameters.get(name) if callable(make) else None
    has_length = "steps_per_epoch" in getattr(make, "keywords", ())  # OneCycleLR's other way
    return found is not None and found.default in (found.empty, None) and not has_length


def own_optimizer(
    make: Callable[..., Any], module: nn.Module, weights: list[Any], rate: float | None
) -> Optimizer:
    """Call the user's function with the weights, the module or both."""
    if not asks_for(make, "module"):
        optimizer = make(weights)
    else:
        takes_weights = next(iter(inspect.signature(make).parameters)) != "module"
        optimizer = make(*[weights] * takes_weights, module=module)
    if not isinstance(optimizer, Optimizer):
        raise TypeError(f"optimizer must return an optimiser, not {type(optimizer).__name__}.")
    trained = {id(weight) for group in optimizer.param_groups for weight in group["params"]}
    if not trained <= set(map(id, module.parameters())):
        raise ValueError(
            "optimizer returned an optimiser for weights that are not in this fold's module. Make "
            "a new one from the function's argument."
        )
    if rate is not None:
        if len({float(group["lr"]) for group in optimizer.param_groups}) > 1:
            raise ValueError(
                "learning_rate would replace the optimiser's rates, which differ between layers. "
                "Leave it out."
            )
        for group in optimizer.param_groups:
            group["lr"] = rate
    return optimizer


def own_scheduler(make: Callable[..., Any], optimizer: Optimizer, n_steps: int) -> Any:
    """Call the user's function with the optimiser, and the number of steps if it asks for that."""
    scheduler = make(optimizer, **{"total_steps": n_steps} if asks_for(make, "total_steps") else {})
    if getattr(scheduler, "optimizer", optimizer) is not optimizer:
        raise ValueError(
            "scheduler returned a scheduler for another optimiser than this fold's. Make a new one "
            "from the function's argument."
        )
    return scheduler


def steps_per_batch(scheduler: Any, make: Any, said: str | None, epochs: int) -> bool:
    """Tell whether a scheduler steps after each batch, as opposed to each epoch."""
    if isinstance(scheduler, lr_scheduler.ReduceLROnPlateau):
        if said == "batch":
            raise ValueError("ReduceLROnPlateau follows whole epochs. Leave out scheduler_step.")
        return False
    if said is not None and make is not None:
        return said == "batch"
    if isinstance(scheduler, _PER_BATCH) or asks_for(make, "total_steps"):
        return True
    if scheduler is not None and not all(_counts_epochs(s, epochs) for s in _parts(scheduler)):
        raise ValueError(
            f"This {type(scheduler).__name__} could count epochs or batches. Pass "
            'scheduler_step="epoch" or "batch".'
        )
    return False


def _parts(scheduler: Any) -> Iterator[Any]:
    yield scheduler
    for inner in getattr(scheduler, "_schedulers", ()):
        yield from _parts(inner)


def _counts_epochs(scheduler: Any, epochs: int) -> bool:
    """Tell whether a schedule is one of torch's fixed ones, and fits into the epochs."""
    is_known = type(scheduler).__module__ == lr_scheduler.__name__
    if not is_known or isinstance(scheduler, _OF_ANY_FUNCTION + _PER_BATCH):
        return False
    milestones = [*getattr(scheduler, "milestones", ()), *getattr(scheduler, "_milestones", ())]
    lengths = [min(milestones, default=0), *(getattr(scheduler, name, 0) for name in _LENGTHS)]
    return bool(max(lengths) <= epochs)


def require_direction(scheduler: Any, monitor: Monitor | None) -> None:
    """Refuse a plateau scheduler that would read an improvement as a setback."""
    mode = "max" if monitor and monitor.scorer.greater_is_better else "min"
    if isinstance(scheduler, lr_scheduler.ReduceLROnPlateau) and scheduler.mode != mode:
        followed = "loss" if monitor is None else monitor.scorer.name
        raise ValueError(
            f'ReduceLROnPlateau has mode="{scheduler.mode}", but it is given the {followed}. Use '
            f'mode="{mode}", or name another metric in monitor=.'
        )
