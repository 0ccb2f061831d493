"""Keras's own global state, which it keeps per thread and has no public way to restore."""

import importlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import keras

from cvkernel_adapters.networks.seeding import seeded, seeded_torch

BACKEND: str = keras.backend.backend()


def torch_device() -> str:
    """Return where the torch backend computes."""
    return str(keras.ops.zeros(()).device)


def _global_state() -> Any:
    """Return Keras's private module. If it moves, making an adapter fails, but no import does."""
    return importlib.import_module("keras.src.backend.common.global_state")


class Session:
    """The user's dtype policy and name counters, to build each fold's model with on any thread.

    Layers count on from the user's own, so that they can't clash with a shared frozen one. Metrics
    count from the start, so that "val_auc" is not "val_auc_1" in the second fold.
    """

    def __init__(self) -> None:
        self.policy: str = keras.config.dtype_policy().name
        metrics = {name.lower() for name in dir(keras.metrics)}
        self._counts = {
            name: count
            for name, count in (
                _global_state().get_global_attribute("object_name_uids") or {}
            ).items()
            if name.replace("_", "") not in metrics
        }

    @contextmanager
    def scope(self, seed: int, threads: int) -> Iterator[None]:
        """Seed Keras, which draws its seeds from Python's generator."""
        state = {
            "global_seed_generator": None,
            "object_name_uids": defaultdict(int, self._counts),
            "dtype_policy": keras.dtype_policies.get(self.policy),
        }
        with ExitStack() as undo:
            undo.enter_context(
                seeded_torch(seed, threads, torch_device()) if BACKEND == "torch" else seeded(seed)
            )
            own = _global_state()
            for name, value in state.items():
                undo.callback(own.set_global_attribute, name, own.get_global_attribute(name))
                own.set_global_attribute(name, value)
            yield
