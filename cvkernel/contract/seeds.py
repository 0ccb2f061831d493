"""A seed for each fold and each part of a model, and for code that takes none."""

import random
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import numpy as np


def derive_seed(seed: int, number: int) -> int:
    """Return the seed of a fold or a part. Other seeds or numbers give unrelated ones."""
    # SplitMix64's mixer, cut to the 31 bits that every framework takes.
    state = ((seed << 32 | number % 2**32) + 0x9E3779B97F4A7C15) % 2**64
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        state = (state ^ state >> shift) * factor % 2**64
    return state >> 33


def nth_seed(seed: int, draw: int) -> int:
    """Return one of the seeds that a fold averages, of which the first is the fold's own."""
    return derive_seed(seed, draw) if draw else seed


@contextmanager
def global_seed(seed: int) -> Iterator[None]:
    """Seed the global generators of Python, NumPy and a loaded torch, and put them back after."""
    with ExitStack() as undo:
        undo.callback(random.setstate, random.getstate())
        undo.callback(np.random.set_state, np.random.get_state(legacy=False))
        random.seed(seed)
        np.random.seed(seed)
        if (torch := sys.modules.get("torch")) is not None:
            undo.callback(torch.set_rng_state, torch.get_rng_state())
            torch.default_generator.manual_seed(seed)
        yield
