"""Race our call against its peers under pytest-benchmark. `conftest.py` prints the ratios."""

import math
import os
import timeit
import tracemalloc
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache

import pytest

from tests.rivals import assert_same

OURS = "cvkernel"
NAMES = "cvkernel, by scikit-learn's names"
"""A second side of ours, which is no peer."""
DEFAULT, PARALLEL = "scikit-learn", "scikit-learn, n_jobs=-1"
FIGURES = []
"""Rows of (work, measured, goal, met) that are not a ratio of times, such as memory."""


@dataclass(frozen=True, eq=False)
class Race:
    """One piece of work.

    `setup()` returns a call for `OURS` and for each of `peers`, by name. `goals` maps a peer, or
    "fastest", to the speed-up wanted over it. `same(ours, peer's)` asserts that the answers agree.
    Each side runs for about `seconds`, and at least twice. With 0, a slow peer runs once, as do
    those named in `once`, which have no workers to start.
    """

    work: str
    setup: Callable[[], dict[str, Callable]]
    peers: tuple[str, ...] = ("scikit-learn",)
    goals: dict[str, float] = field(default_factory=dict)
    same: Callable = assert_same
    seconds: float = 0.5
    once: tuple[str, ...] = ()


def allocated(call, *, is_compiled=False):
    """Return the bytes that the value of `call` holds, and the peak, once compiled."""
    if not is_compiled:
        call()
    tracemalloc.start()
    try:
        value = call()  # noqa: F841 (it must be alive to be counted)
        return tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()


@lru_cache(maxsize=1)
def _prepared(race):
    calls = race.setup()
    return calls, calls[OURS]()  # which also compiles our kernels


def racing(*races):
    """Return a test that times each side of each race."""
    sides = [(race, side) for race in races for side in (OURS, *race.peers)]

    @pytest.mark.parametrize(("race", "side"), sides, ids=[f"{r.work}: {s}" for r, s in sides])
    def test(benchmark, race, side):
        # pytest sets this anew for each test, and a changed environment restarts our workers.
        os.environ.pop("PYTEST_CURRENT_TEST")
        calls, answer = _prepared(race)
        rounds, once = 1, math.inf
        if side == OURS or (race.seconds and side not in race.once):
            once = timeit.timeit(calls[side], number=1)
            rounds = min(max(int(race.seconds / once), 1), 2000)
        benchmark.group = race.work
        benchmark.extra_info.update(side=side, goals=race.goals, first=once)
        found = benchmark.pedantic(calls[side], rounds=rounds)
        if side != OURS:
            race.same(answer, found)

    return test
