"""Lend the global generators and torch's threads to one fit at a time, and give them back."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any

from cvkernel.contract.seeds import global_seed
from cvkernel.kernels.threads import after_fork

_lock = [threading.RLock()]
after_fork(lambda: _lock.append(threading.RLock()))


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed the global generators of Python and NumPy, for this thread alone to draw from."""
    with _lock[-1], global_seed(seed):
        yield


@contextmanager
def seeded_torch(seed: int, threads: int, device: str) -> Iterator[None]:
    """Seed torch's generators too, those of the CPU and of `device`, and set its thread count."""
    import torch

    with seeded(seed), ExitStack() as undo:
        undo.callback(torch.set_rng_state, torch.get_rng_state())
        torch.default_generator.manual_seed(seed)
        if (place := torch.device(device)).type != "cpu":
            accelerator = torch.get_device_module(place)
            undo.callback(accelerator.set_rng_state, accelerator.get_rng_state(place), place)
            accelerator.set_rng_state(torch.Generator(place).manual_seed(seed).get_state(), place)
        if (own := torch.get_num_threads()) != threads:
            # The setter also changes what other threads start with, which only a new one can see.
            undo.callback(_on_new_thread, torch.set_num_threads, _default_threads())
            undo.callback(torch.set_num_threads, own)
            torch.set_num_threads(threads)
        yield


def _default_threads() -> int:
    import torch

    return int(_on_new_thread(torch.get_num_threads))


def _on_new_thread(function: Callable[..., Any], *args: Any) -> Any:
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function, *args).result()
