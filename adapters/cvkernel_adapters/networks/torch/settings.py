"""Refuse training settings that no fold could use."""

import numbers
from collections.abc import Mapping
from typing import Any, get_args

import torch

from cvkernel.contract.monitor import read_monitor
from cvkernel.data.options import require_choice, require_count
from cvkernel_adapters.networks.torch.epochs import check_loader
from cvkernel_adapters.networks.torch.last_layer import Meaning


def check_settings(settings: Mapping[str, Any]) -> None:
    """Check what `TorchAdapter` and `RNNAdapter` both take."""
    require_choice(settings.get("output"), "output", (*get_args(Meaning), None))
    require_choice(settings.get("scheduler_step"), "scheduler_step", ("epoch", "batch", None))
    if not isinstance(settings.get("class_weight"), Mapping):
        require_choice(settings.get("class_weight"), "class_weight", ("balanced", None))
    if settings.get("monitor") is not None:
        read_monitor(settings["monitor"])
    check_loader(settings.get("loader"))
    for name, least in (("epochs", 1), ("batch_size", 1), ("patience", 0)):
        if settings[name] is not None:
            require_count(settings[name], name, least)
    for name in ("learning_rate", "clip_norm"):
        value = settings[name]
        if value is not None and not (isinstance(value, numbers.Real) and float(value) > 0):
            raise ValueError(f"{name} must be a positive number, but is {value!r:.40}.")
    for name, argument in (("optimizer", "weights"), ("scheduler", "optimizer")):
        if settings[name] is not None and not callable(settings[name]):
            raise TypeError(
                f"{name} must be a function that takes the {argument} and returns a new {name} "
                f"for each fold, not a {type(settings[name]).__name__}."
            )
    if settings["device"] != "auto":
        try:
            kind = torch.device(settings["device"]).type
        except RuntimeError as error:
            raise ValueError(f'device must be "auto" or one of torch\'s: {error}') from error
        if not torch.get_device_module(kind).is_available():
            raise ValueError(f"device is {settings['device']!r}, but torch finds no such device.")
