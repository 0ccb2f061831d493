"""Cut fits into batches and rows into spans, and step each batch until its fits have stopped."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cvkernel.kernels.glm import passes
from cvkernel.kernels.glm.lbfgs import CONVERGED, EXHAUSTED, N_VECTORS, POINT
from cvkernel.kernels.glm.matrix import Matrix
from cvkernel.kernels.glm.passes import FIT, Batch, Samples
from cvkernel.kernels.jit import Array, as_kernel_input
from cvkernel.kernels.threads import chunks, map_threads, usable_cores

_SPAN_VALUES, _MOST_SPANS = 1 << 18, 32
_CACHED_VALUES = 1 << 20
"""Up to this size `X` stays in cache, so each thread may as well make its own passes."""
_UNINTERRUPTED_VALUES = 1 << 27
"""The work between two looks at whether the run was given up."""


@dataclass(frozen=True, eq=False)
class Scaling:
    """What is subtracted from each column, and what it is then divided by."""

    shift: Array
    scale: Array


@dataclass(frozen=True, eq=False)
class Problem:
    """One fit: its mean loss over a `sample` of total weight `mass`, plus an L2 `penalty`.

    It starts from slopes of 0 and this `intercept`, or has none. `power` picks a regression's loss.
    """

    sample: int
    mass: float
    penalty: float
    power: float
    intercept: float | None
    tol: float
    max_iter: int
    scaling: Scaling | None


@dataclass(frozen=True, eq=False)
class Solution:
    """The `coefficients` have a row per output, which ends in its intercept."""

    coefficients: Array
    n_iter: int
    has_converged: bool


def solve(
    X: Matrix, samples: Samples, problems: Sequence[Problem], cancelled: threading.Event
) -> list[Solution | None]:
    """Solve each problem, or give None where a value overflowed or a line search failed.

    Problems with the same sample and scaling share most work if they are next to each other.
    """
    (n_rows, width), n_values = X.source.shape, X.source.size
    samples = Samples(samples.n_classes, *map(as_kernel_input, samples[1:]))
    n_outputs = samples.n_classes if samples.n_classes > 2 else 1
    is_slope = X.packed(np.ones((n_outputs, width)), 0)
    n_spans = min(max(n_values // max(_SPAN_VALUES, 32 * is_slope.size), 1), _MOST_SPANS)
    bounds = np.arange(n_spans + 1) * n_rows // n_spans
    # A batch's own vectors should stay in cache, or else be small beside X.
    size = max(n_values // 4, _SPAN_VALUES) // (is_slope.size * (N_VECTORS + n_spans))
    if n_values <= _CACHED_VALUES:
        size = min(size, len(problems) // (4 * usable_cores()))

    def solve_batch(part: slice) -> list[Solution | None]:
        batch = _start(X, problems[part], is_slope, n_outputs, n_spans)
        _step(X, samples, batch, bounds, cancelled)
        return [
            Solution(
                X.unpacked(vectors[POINT].reshape(is_slope.shape), n_outputs),
                int(fit["n_iter"]),
                bool(fit["status"] == CONVERGED),
            )
            if fit["status"] in (CONVERGED, EXHAUSTED)
            else None
            for fit, vectors in zip(batch.fits, batch.vectors, strict=True)
        ]

    batches = map_threads(solve_batch, chunks(len(problems), max(size, 1)))
    return [solution for batch in batches for solution in batch]


def _aligned(*shape: int) -> Array:
    room = np.empty(np.prod(shape) + 8)
    return room[-room.ctypes.data % 64 // 8 :][: len(room) - 8].reshape(shape)


def _start(
    X: Matrix, problems: Sequence[Problem], is_slope: Array, n_outputs: int, n_spans: int
) -> Batch:
    n_fits, width = len(problems), X.source.shape[1]
    scalings = list(dict.fromkeys(problem.scaling for problem in problems))
    shifts, factors = np.zeros((len(scalings), width)), np.ones((len(scalings), is_slope.size))
    for place, scaling in enumerate(scalings):
        if scaling is not None:
            shifts[place] = scaling.shift
            factors[place] = X.packed(np.tile(1 / scaling.scale, (n_outputs, 1)), 1).ravel()
    fits = np.zeros(n_fits, FIT)
    for name in ("sample", "mass", "penalty", "power", "tol", "max_iter"):
        fits[name] = [getattr(problem, name) for problem in problems]
    fits["scaling"] = [scalings.index(problem.scaling) for problem in problems]
    fits["has_intercept"] = [problem.intercept is not None for problem in problems]
    # Beyond this, a plain fit's sums may overflow, and what it does next is its own affair.
    fits["largest_loss"] = np.finfo(X.source.dtype).max ** 0.5
    vectors, slopes = _aligned(n_fits, N_VECTORS, is_slope.size), _aligned(n_fits, *is_slope.shape)
    for place, problem in enumerate(problems):
        slopes[place] = X.packed(np.zeros((n_outputs, width)), problem.intercept or 0)
        vectors[place, POINT] = slopes[place].ravel()
    sums, losses = _aligned(n_spans, *slopes.shape), np.empty((n_spans, n_fits))
    return Batch(fits, vectors, shifts, factors, is_slope.ravel(), slopes, sums, losses)


def _step(
    X: Matrix, samples: Samples, batch: Batch, bounds: Array, cancelled: threading.Event
) -> None:
    one_pass = passes.dense_pass if X.is_dense else passes.sparse_pass
    steps = passes.dense_steps if X.is_dense else passes.sparse_steps
    work = len(batch.fits) * X.source.size * max(samples.n_classes - 1, 1) + batch.vectors.size
    is_shared = usable_cores() > 1 and len(bounds) > 2 and work > 4 * _CACHED_VALUES

    def pass_over(span: int) -> None:
        one_pass(X.rows, samples, batch, span, bounds[span], bounds[span + 1])

    is_running = True
    while is_running and not cancelled.is_set():
        if is_shared:
            map_threads(pass_over, range(len(bounds) - 1))
            is_running = passes.move(batch) > 0
        else:
            is_running = steps(X.rows, samples, batch, bounds, _UNINTERRUPTED_VALUES // work + 1)
