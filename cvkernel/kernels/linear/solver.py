"""Cut fits into batches and rows into spans, and step each batch until its fits have stopped."""

import math
import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cvkernel.kernels.jit import Array, as_kernel_input
from cvkernel.kernels.linear import passes
from cvkernel.kernels.linear.batch import FIT, Batch, Samples, Scratch
from cvkernel.kernels.linear.lbfgs import CONVERGED, EXHAUSTED, N_VECTORS, POINT
from cvkernel.kernels.linear.matrix import Matrix
from cvkernel.kernels.linear.products import TILE
from cvkernel.kernels.linear.simd import LANES
from cvkernel.kernels.threads import chunks, map_threads, usable_cores

_SPAN_VALUES, _MOST_SPANS = 1 << 18, 32
_BLOCK_CELLS, _LEAST_ROWS, _MOST_ROWS = 3400, 32, 256
_LARGE_OFFSET = 30
"""In standard deviations."""
_CACHED_VALUES = 1 << 20
"""Up to this size `X` stays in cache, so each thread may as well make its own passes."""
_UNINTERRUPTED_VALUES = 1 << 27
"""The work between two looks at whether the run was given up."""


@dataclass(frozen=True, eq=False)
class Scaling:
    """What is subtracted from each column, and what it is then divided by."""

    shift: Array
    scale: Array

    @property
    def has_large_offset(self) -> bool:
        """Whether some column's shift would cost digits if it were left to the intercept."""
        return bool((np.abs(self.shift) > _LARGE_OFFSET * self.scale).any())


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
    is_float32: bool = False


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
    if X.less_modes is not None:
        X, modes = X.less_modes
        moved = {each.scaling: _less(each.scaling, modes) for each in problems}
        problems = [replace(each, scaling=moved[each.scaling]) for each in problems]
    (n_rows, width), n_values = X.source.shape, X.source.size
    samples = Samples(samples.n_classes, *map(as_kernel_input, samples[1:]))
    n_outputs = samples.n_classes if samples.n_classes > 2 else 1
    rows = X.rows if X.is_dense or n_outputs > 1 else X.rows_with_dense_part
    is_slope = X.packed(np.ones((n_outputs, width)), 0)
    n_spans = min(max(n_values // max(_SPAN_VALUES, 32 * is_slope.size), 1), _MOST_SPANS)
    bounds = np.arange(n_spans + 1) * n_rows // n_spans
    spans = np.column_stack([np.arange(n_spans), bounds[:-1], bounds[1:]])
    # A batch's own vectors should stay in cache, or else be small beside X.
    size = max(n_values // 4, _SPAN_VALUES) // (is_slope.size * (N_VECTORS + n_spans))
    if n_values <= _CACHED_VALUES:
        size = min(size, len(problems) // (4 * usable_cores()))

    def solve_batch(part: slice) -> list[Solution | None]:
        batch = _start(X, problems[part], is_slope, n_outputs, n_spans)
        _step(X, rows, samples, batch, spans, cancelled)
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


def _less(scaling: Scaling | None, modes: Array) -> Scaling:
    if scaling is None:
        return Scaling(-modes, np.ones(len(modes)))
    return Scaling(scaling.shift - modes, scaling.scale)


def _aligned(*shape: int) -> Array:
    room = np.empty(math.prod(shape) + 8)
    return room[-room.ctypes.data % 64 // 8 :][: len(room) - 8].reshape(shape)


def _first_twins(problems: Sequence[Problem]) -> list[int]:
    """Find for each problem the first that starts at the same point, with the same loss there."""
    starts = [(each.sample, each.scaling, each.power, each.intercept) for each in problems]
    first = {start: number for number, start in reversed(list(enumerate(starts)))}
    return [first[start] for start in starts]


def _start(
    X: Matrix, problems: Sequence[Problem], is_slope: Array, n_outputs: int, n_spans: int
) -> Batch:
    n_fits, width = len(problems), X.source.shape[1]
    scalings = list(dict.fromkeys(problem.scaling for problem in problems))
    factors = np.empty((len(scalings), is_slope.size))
    is_shifted = X.is_dense or any(each and each.shift.any() for each in scalings)
    shifts, offsets = np.zeros((2, len(scalings) + 1, width * is_shifted))
    for place, scaling in enumerate(scalings):
        scale = np.ones(width) if scaling is None else scaling.scale
        factors[place] = X.packed(np.tile(1 / scale, (n_outputs, 1)), 1).ravel()
        if scaling is not None and is_shifted:
            if X.is_dense and scaling.has_large_offset:
                shifts[place + 1] = scaling.shift
            else:
                offsets[place] = scaling.shift
    fits = np.zeros(n_fits, FIT)
    for name in ("sample", "mass", "penalty", "power", "tol", "max_iter", "is_float32"):
        fits[name] = [getattr(problem, name) for problem in problems]
    fits["scaling"] = [scalings.index(problem.scaling) for problem in problems]
    fits["shift"] = (fits["scaling"] + 1) * shifts.any(axis=1)[fits["scaling"] + 1]
    fits["is_sparse"] = not X.is_dense
    fits["twin"] = _first_twins(problems)
    fits["has_intercept"] = [problem.intercept is not None for problem in problems]
    vectors, slopes = _aligned(n_fits, N_VECTORS, is_slope.size), _aligned(n_fits, *is_slope.shape)
    for place, problem in enumerate(problems):
        slopes[place] = X.packed(np.zeros((n_outputs, width)), problem.intercept or 0)
        vectors[place, POINT] = slopes[place].ravel()
    sums, losses = _aligned(n_spans, *slopes.shape), np.empty((n_spans, n_fits))
    return Batch(fits, vectors, shifts, offsets, factors, is_slope.ravel(), slopes, sums, losses)


def _scratch(X: Matrix, rows: Any, samples: Samples, batch: Batch) -> Scratch:
    n_fits, height, width = batch.slopes.shape
    if X.is_dense:
        size = min(max(_BLOCK_CELLS // X.source.shape[1] // TILE * TILE, _LEAST_ROWS), _MOST_ROWS)
        n_scores, lines, spare = max(height, 2), (n_fits * height, width), (size, width - LANES)
    else:
        size, n_scores = _MOST_ROWS, samples.n_classes if width > 1 else 1
        lines, spare = (n_fits, rows.dense.shape[1] + LANES), (1, width)
    shapes = (lines, lines, (3, size), (n_scores, size), spare)
    slopes, sums, known, scores, room = (_aligned(*shape) for shape in shapes)
    slopes[:] = room[:] = 0
    due, listed = np.empty(n_fits, np.intp), np.empty(size, np.intp)
    return Scratch(due, _aligned(n_fits), slopes, sums, listed, known, scores, room)


def _step(
    X: Matrix, rows: Any, samples: Samples, batch: Batch, spans: Array, cancelled: threading.Event
) -> None:
    steps: Any = passes.dense_steps if X.is_dense else passes.sparse_steps
    work = len(batch.fits) * X.source.size * max(samples.n_classes - 1, 1) + batch.vectors.size
    is_shared = usable_cores() > 1 and len(spans) > 1 and work > 4 * _CACHED_VALUES
    own = threading.local()

    def pass_over(some: slice, n_moves: int = 0) -> bool:
        if not hasattr(own, "scratch"):
            own.scratch = _scratch(X, rows, samples, batch)
        return bool(steps(rows, samples, batch, own.scratch, spans[some], n_moves))

    is_running = True
    while is_running and not cancelled.is_set():
        if is_shared:
            map_threads(pass_over, chunks(len(spans), 1))
            is_running = passes.move(batch) > 0
        else:
            is_running = pass_over(slice(None), _UNINTERRUPTED_VALUES // work + 1)
