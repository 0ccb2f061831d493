"""Spread tasks over the cores: on threads, in processes, or one at a time.

A framework's thread count can change its result. So the threads of each task follow from the core
budget and the job alone, and timing only decides where a task runs.
"""

import numbers
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Any, NamedTuple

from cvkernel.engine.fitting import Fit
from cvkernel.engine.job import Job
from cvkernel.engine.lanes import Lanes
from cvkernel.engine.limits import is_thread_safe, process_settings, run_in_turn, thread_settings
from cvkernel.engine.memory import fits_that_fit
from cvkernel.engine.processes import run_in_processes, start_up_seconds
from cvkernel.engine.sharing import Task
from cvkernel.kernels.threads import usable_cores

_TINY_SECONDS = 0.004
"""Fits quicker than this are mostly Python, and would only queue for the GIL."""


class Budget(NamedTuple):
    """The cores of a run. If `serial`, fits run one at a time on the caller's thread."""

    cores: int
    serial: bool = False


class Wave(NamedTuple):
    """Tasks that run `width` at a time, with `threads` each."""

    tasks: Sequence[Task]
    width: int
    threads: int


def read_budget(n_jobs: Any, executor: Any = None) -> Budget:
    """Read "auto", a number of cores, or a negative number that counts back from all of them.

    An executor decides how many fits run at once, so the budget is then that of each fit.
    """
    if n_jobs == "auto":
        return Budget(usable_cores() if executor is None else 1)
    if isinstance(n_jobs, bool) or not isinstance(n_jobs, numbers.Integral) or n_jobs == 0:
        raise ValueError(f'n_jobs must be "auto" or a non-zero integer, but is {n_jobs!r}.')
    cores = int(n_jobs) if int(n_jobs) > 0 else max(usable_cores() + 1 + int(n_jobs), 1)
    return Budget(min(cores, usable_cores()) if executor is None else cores, serial=n_jobs == 1)


def plan_waves(job: Job, tasks: Sequence[Task], budget: Budget) -> list[Wave]:
    """Share out the cores. The tasks left over after the full rounds get the idle cores too."""
    adapters = [adapter for task in tasks for adapter in task.adapters.values()]
    fixed = min(max(getattr(adapter, "threads", None) or 0 for adapter in adapters), budget.cores)
    if budget.serial:
        return [Wave(tasks, 1, fixed or budget.cores)]
    if fixed:
        return [Wave(tasks, budget.cores // fixed, fixed)]
    width = fits_that_fit(job, min(len(tasks), budget.cores), now=False)
    if any(getattr(adapter, "exclusive", False) for adapter in adapters):
        width = 1
    spare = len(tasks) % width
    # A wave ends with its slowest task, so a second one must be a real part of the run.
    if not spare or len(tasks) > 8 * width or budget.cores // spare == budget.cores // width:
        return [Wave(tasks, width, budget.cores // width)]
    return [
        Wave(tasks[:-spare], width, budget.cores // width),
        Wave(tasks[-spare:], spare, budget.cores // spare),
    ]


def run_wave(job: Job, wave: Wave, serial: bool) -> Iterator[Fit]:
    """Run a wave, and yield its fits in any order."""
    with process_settings(wave.threads):
        if serial:
            with thread_settings(wave.threads):
                for task in wave.tasks:
                    yield from run_in_turn(job, task, wave.threads, threading.Event())
            return
        width = fits_that_fit(job, min(wave.width, len(wave.tasks)), now=True)
        with closing(Lanes(job, wave.tasks, wave.threads)) as lanes:
            lanes.open(1)
            if width > 1:
                yield from _widen(job, lanes, wave._replace(width=width))
            yield from lanes.results()


def _widen(job: Job, lanes: Lanes, wave: Wave) -> Iterator[Fit]:
    """Watch the first lane, and bring in the other cores once the fits prove worth it."""
    on_threads = all(map(is_thread_safe, wave.tasks))
    started = time.perf_counter()
    while lanes.running and lanes.waiting:
        yield from lanes.results(2 * _TINY_SECONDS if on_threads else 0.05)
        elapsed = time.perf_counter() - started
        each = elapsed / (lanes.finished + 1)
        if on_threads and each > _TINY_SECONDS:
            lanes.open(wave.width - 1)
            return
        saved = each * lanes.waiting * (1 - 1 / wave.width)
        if (not on_threads or elapsed > 1) and saved > start_up_seconds():
            left = yield from run_in_processes(job, lanes, wave.width, wave.threads)
            with closing(Lanes(job, left, wave.threads)) as rest:
                rest.open(1)
                yield from rest.results()
            return
