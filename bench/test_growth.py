"""Every public call at ten times the rows, once both sizes are out of cache.

Each call is timed in a new process. Below 32 MB, and in a heap that earlier work has grown, arrays
reuse memory that is already mapped, which would flatter the smaller size alone.
"""

import multiprocessing
import timeit
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
import pytest
from sklearn.linear_model import Ridge

import cvkernel as cvk
from bench.harness import FIGURES, allocated
from bench.test_folds import glance
from bench.test_wide import own_calls, run_calls
from tests.rivals import METRICS, SPLITTERS, Sample, SplitterRival

ROUNDS = 8
"""The same at both sizes: a virtual machine's cost of fresh memory swings widely between rounds."""
SHUFFLES = ("permutation", "ShuffleSplit", "StratifiedShuffleSplit")
"""These jump about in four bytes per row, so the cache serves much of a smaller size."""


def growing_calls(n_rows):
    """Yield each public call's name, and a maker of the call at this size."""
    for rival in METRICS + SPLITTERS:
        if not rival.variant and rival.name != "LeaveOneOut":  # whose output is quadratic
            keywords = {"consume": glance} if isinstance(rival, SplitterRival) else {}
            yield (
                rival.name,
                lambda r=rival, k=keywords: r.calls(
                    Sample(n_rows, classes=r.classes), r.options[0], **k
                )[0],
            )

    def inputs():
        X = np.random.default_rng(0).random((n_rows, 4))
        return X, (X[:, 0] > X[:, 1]).astype(int)

    def analysis(call):
        (X, y), plan = inputs(), cvk.make_folds(n_rows)
        results = {column: cvk.from_predictions(y, X[:, column], plan) for column in (0, 2)}
        return partial(call, X=X, y=y, plan=plan, results=results)

    for name in run_calls(None, None, None, None):
        yield name, lambda name=name: partial(run_calls(Ridge(), *inputs(), 5)[name], cvk)
    for name in own_calls(10):
        yield name, lambda name=name: own_calls(n_rows)[name][0]
    for name, call in {
        "summary": lambda results, **_: results[0].summary(),
        "compare": lambda results, **_: cvk.compare(results, "brier"),
        "blend": lambda results, **_: cvk.blend(results, "log_loss"),
        "tune_threshold": lambda results, **_: results[0].tune_threshold("f1"),
        "audit": lambda X, y, plan, **_: cvk.audit(X, y, plan),
    }.items():
        yield name, partial(analysis, call)


def measure(name, n_rows):
    """Return the best time and the peak memory."""
    call = dict(growing_calls(n_rows))[name]()
    seconds = min(timeit.repeat(call, number=1, repeat=ROUNDS))
    return seconds, max(allocated(call, is_compiled=True)[1], 2**20)


@pytest.mark.parametrize("name", [name for name, _ in growing_calls(10)])
def test_growth(name):
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__])
    with ProcessPoolExecutor(1, context) as pool:

        def at(millions):
            return pool.submit(measure, name, millions * 10**6).result()

        millions = 30 if name in SHUFFLES else 5
        small = at(millions)
        if small[0] < 0.002:  # so quick that the cache must have served much of it
            small = at(millions := 10)
        slower, larger = np.divide(at(10 * millions), small)
    measured = f"{slower:.1f}× the time, {larger:.1f}× the memory"
    work = f"`{name}`, {millions}M to {10 * millions}M"
    FIGURES.append((work, measured, "13× and 11×", slower <= 13 and larger <= 11))
