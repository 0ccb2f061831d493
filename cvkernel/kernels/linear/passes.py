"""The kernels that step a batch of fits: a pass over some rows, and the move that follows it."""

import numpy as np

from cvkernel.kernels.jit import Array, kernel
from cvkernel.kernels.linear.batch import Batch, Samples, Scratch
from cvkernel.kernels.linear.blocks import add_dense_block, add_sparse_block, has_same_rows
from cvkernel.kernels.linear.lbfgs import FAILED, GRADIENT, POINT, RUNNING, advance, dot
from cvkernel.kernels.linear.products import Csr, Dense
from cvkernel.kernels.linear.simd import helper

HELPERS_DIGEST = "9994fca65300"
"""Numba's cache sees edits to this file alone, so a test ties this to the files that it calls."""

_LARGEST_LOSS = (1e150, 1e19)
"""In float64 and float32. Beyond it, a plain fit's sums may overflow where these don't."""


@helper
def _are_equal(left: Array, right: Array) -> bool:
    for j in range(left.size):  # noqa: SIM110
        if left.flat[j] != right.flat[j]:
            return False
    return True


@helper
def _find_twins(batch: Batch) -> int:
    """Let each running fit at the same point as the one before share its pass, and count all.

    Candidates that differ in their penalty alone take the same first step.
    """
    fits, slopes, last, running = batch.fits, batch.slopes, -1, 0
    for number in range(len(fits)):
        fit, other = fits[number], fits[last]
        if fit.status == RUNNING:
            is_alike = last >= 0 and has_same_rows(fit, other) and fit.power == other.power
            last = last if is_alike and _are_equal(slopes[number], slopes[last]) else number
            fit.twin, running = last, running + 1
    return running


@helper
def _join_spans(batch: Batch, number: int, offsets: Array) -> None:
    """Add a fit's spans up in the first, and make its sums those of the rows less `offsets`."""
    sums = batch.sums[0, number]
    for span in range(1, len(batch.sums)):
        batch.losses[0, number] += batch.losses[span, number]
        more = batch.sums[span, number]
        for j in range(sums.size):
            sums.flat[j] += more.flat[j]
    if batch.fits[number].is_sparse:
        for k in range(sums.shape[1]):
            for j in range(len(offsets)):
                sums[j, k] -= offsets[j] * sums[-1, k]
    else:
        for k in range(len(sums)):
            for j in range(len(offsets)):
                sums[k, j] -= offsets[j] * sums[k, -1]


@helper
def _offset_intercepts(slopes: Array, offsets: Array, is_sparse: bool) -> None:
    if not is_sparse:
        for k in range(len(slopes)):
            slopes[k, -1] -= dot(offsets, slopes[k])
    elif slopes.shape[1] == 1:
        slopes[-1, 0] -= dot(offsets, slopes.reshape(slopes.size))
    else:
        for j in range(len(offsets)):
            for k in range(slopes.shape[1]):
                slopes[-1, k] -= offsets[j] * slopes[j, k]


@helper
def _rounded(value: float, is_float32: bool) -> float:
    """A fit in float32 sees its point and its loss rounded, and may stop early for that reason."""
    return np.float64(np.float32(value)) if is_float32 else value


@kernel
def move(batch: Batch) -> int:
    """Give each running fit its penalised loss and gradient, and count those that go on."""
    is_slope, size = batch.is_slope, len(batch.is_slope)
    for number in range(len(batch.fits)):
        fit, vectors = batch.fits[number], batch.vectors[number]
        if fit.status != RUNNING:
            continue
        factors, offsets = batch.factors[fit.scaling], batch.offsets[fit.scaling]
        if fit.twin == number:
            _join_spans(batch, number, offsets)
        point, gradient, is_float32 = vectors[POINT], vectors[GRADIENT], fit.is_float32
        slopes, sums = batch.slopes[number].reshape(size), batch.sums[0, fit.twin].reshape(size)
        penalty, share, floor = fit.penalty, 1 / fit.mass, 1.0 * fit.has_intercept
        for j in range(len(point)):
            slopes[j] = penalised = _rounded(point[j], is_float32) * is_slope[j]
            is_free = max(is_slope[j], floor)
            gradient[j] = sums[j] * factors[j] * share * is_free + penalty * penalised
        loss = _rounded(batch.losses[0, fit.twin] / fit.mass, is_float32)
        loss += _rounded(penalty / 2 * dot(slopes, slopes), is_float32)
        is_tame = abs(loss) < _LARGEST_LOSS[1 if is_float32 else 0]
        fit.status = advance(fit, vectors, loss) if is_tame else FAILED
        for j in range(len(point)):
            slopes[j] = _rounded(point[j], is_float32) * factors[j]
        _offset_intercepts(batch.slopes[number], offsets, fit.is_sparse)
    return _find_twins(batch)


@helper
def _list_due(batch: Batch, work: Scratch, span: int) -> int:
    """List and count the fits to pass for, and clear their totals."""
    fits, n = batch.fits, 0
    for number in range(len(fits)):
        if fits[number].status == RUNNING and fits[number].twin == number:
            work.due[n], work.losses[number], n = number, 0.0, n + 1
            sums = batch.sums[span, number]
            for j in range(sums.size):
                sums.flat[j] = 0.0
    for j in range(work.sums.size):
        work.sums.flat[j] = 0.0
    return n


@kernel
def dense_steps(
    X: Dense, samples: Samples, batch: Batch, work: Scratch, spans: Array, n_moves: int
) -> bool:
    """Pass over some `spans`, each a number, a first row and an end, and move after each pass.

    Tells whether any fit is still running after `n_moves`. With 0 there is one pass, and no move.
    """
    size, cells = len(work.rows), batch.slopes[0].size
    for _ in range(max(n_moves, 1)):
        for j in range(work.slopes.size):
            work.slopes.flat[j] = batch.slopes.flat[j]
        for place in range(len(spans)):
            span, end = spans[place, 0], spans[place, 2]
            due = work.due[: _list_due(batch, work, span)]
            for start in range(spans[place, 1], end, size):
                add_dense_block(X, samples, batch, work, due, start, min(start + size, end))
            for number in due:
                batch.losses[span, number], sums = work.losses[number], batch.sums[span, number]
                for j in range(cells):
                    sums.flat[j] = work.sums.flat[number * cells + j]
        if n_moves and not move(batch):
            return False
    return True


@kernel
def sparse_steps(
    X: Csr, samples: Samples, batch: Batch, work: Scratch, spans: Array, n_moves: int
) -> bool:
    """Do what `dense_steps` does, for sparse rows."""
    size, columns = len(work.rows), X.columns
    for _ in range(max(n_moves, 1)):
        for number in range(len(batch.fits)):
            work.slopes[number, -1] = batch.slopes[number, -1, 0]
            for j in range(len(columns)):
                work.slopes[number, j] = batch.slopes[number, columns[j], 0]
        for place in range(len(spans)):
            span, end = spans[place, 0], spans[place, 2]
            due = work.due[: _list_due(batch, work, span)]
            for start in range(spans[place, 1], end, size):
                add_sparse_block(X, samples, batch, work, due, span, start, min(start + size, end))
            for number in due:
                batch.losses[span, number], sums = work.losses[number], batch.sums[span, number]
                sums[-1, 0] += work.sums[number, -1]
                for j in range(len(columns)):
                    sums[columns[j], 0] += work.sums[number, j]
        if n_moves and not move(batch):
            return False
    return True
