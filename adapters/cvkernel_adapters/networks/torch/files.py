"""A module in torch's own format, which loads without running code."""

import pickle
from pathlib import Path
from typing import Any

import torch
from torch import nn

from cvkernel_adapters.networks import storage
from cvkernel_adapters.networks.seeding import seeded

_FILE = "module.pt"
_RELEASED_PATH = "cvkernel_adapters.rnn.network.SequenceNetwork"
"""The name of the default module in the files of format versions 1 and 2."""
_TORCH_LAYERS = [
    layer
    for layer in vars(nn).values()
    if isinstance(layer, type) and layer.__module__.startswith("torch.nn.modules.")
]


def write_module(module: Any, folder: Path, own_module: Any) -> None:
    """Write a module of torch's own layers, or the `state` of the adapter's `own_module`."""
    is_default = type(module) is own_module
    if any(type(layer) not in _TORCH_LAYERS for layer in list(module.modules())[is_default:]):
        raise NotImplementedError("The module has classes of its own, which are code.")
    try:
        torch.save(module.state() if is_default else module, folder / _FILE)
        _read_safely(folder, own_module)
    except (pickle.PickleError, AttributeError) as error:
        (folder / _FILE).unlink(missing_ok=True)
        raise NotImplementedError("The module holds functions, which are code.") from error


def read_module(folder: Path, own_module: Any, trust: bool) -> Any:
    """Read what `write_module` wrote, or with `trust` any module."""
    try:
        module = _read_safely(folder, own_module)
    except pickle.UnpicklingError as error:
        if not trust:
            raise storage.needs_trust(folder / _FILE) from error
        module = torch.load(folder / _FILE, "cpu", weights_only=False)
    return own_module.from_state(**module) if isinstance(module, dict) else module


def _read_safely(folder: Path, own_module: Any) -> Any:
    already = torch.serialization.get_safe_globals()
    added: list[Any] = [layer for layer in _TORCH_LAYERS if layer not in already]
    if own_module is not None:
        added.append((own_module, _RELEASED_PATH))
    # The list of safe classes is global, so this takes the lock that fits take.
    with seeded(0), torch.serialization.safe_globals(added):
        return torch.load(folder / _FILE, "cpu", weights_only=True)
