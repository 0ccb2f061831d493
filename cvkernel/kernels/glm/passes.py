"""The kernels that step a batch of fits: a pass over some rows, and the move that follows it."""

from typing import Any, NamedTuple

import numpy as np

from cvkernel.kernels.glm import lbfgs
from cvkernel.kernels.glm.lanes import helper
from cvkernel.kernels.glm.lbfgs import FAILED, GRADIENT, POINT, RUNNING, advance, dot
from cvkernel.kernels.glm.losses import TARGET, WEIGHT, binomial, multinomial, tweedie
from cvkernel.kernels.glm.products import (
    TILE,
    Csr,
    dense_gradient,
    dense_scores,
    fill_block,
    sparse_gradient,
    sparse_scores,
)
from cvkernel.kernels.jit import Array, kernel

HELPERS_DIGEST = ""
"""Numba's cache sees edits to this file alone, so a test ties this to the files that it calls."""

FIT = np.dtype(
    [
        *lbfgs.FIELDS,
        *((name, np.int64) for name in ("sample", "scaling")),
        *((name, np.float64) for name in ("power", "penalty", "mass", "largest_loss")),
        ("has_intercept", np.bool_),
    ],
    align=True,
)
_BLOCK_CELLS, _LEAST_ROWS, _MOST_ROWS = 3400, 32, 256


class Samples(NamedTuple):
    """The targets, any weights, and some samples of the rows.

    Sample `s` holds each row `counts[count_of[s]]` times, and weighs the classes by
    `class_weights[s]`. Weights of either kind may be empty. A regression has 0 classes.
    """

    n_classes: int
    y: Array
    weights: Array
    counts: Array
    count_of: Array
    class_weights: Array


class Batch(NamedTuple):
    """Some `fits` with their `vectors`. Each picks its row of `shifts` and `factors` by `scaling`.

    `slopes` holds each fit's point times its factors, which apply to rows that are not scaled.
    `sums` and `losses` have an entry per span of rows and fit. `is_slope` is 0 for an intercept.
    """

    fits: Array
    vectors: Array
    shifts: Array
    factors: Array
    is_slope: Array
    slopes: Array
    sums: Array
    losses: Array


@helper
def _aligned(n_rows: int, width: int) -> Array:
    """Return zeros that start on a cache line, since a load across two lines costs double."""
    room = np.zeros(n_rows * width + 8)
    skipped = (64 - np.intp(room.ctypes.data % 64)) % 64 // 8
    return room[skipped : skipped + n_rows * width].reshape(n_rows, width)


@helper
def _pick(samples: Samples, sample: int, start: int, stop: int, rows: Array, known: Array) -> int:
    """List a sample's rows in a block with their targets and weights, and count them, padded."""
    _, y, weights, counts, count_of, class_weights = samples
    own, n = np.uintp(count_of[sample]), np.uintp(0)
    for i in range(stop - start):
        row = np.uintp(start + i)
        # Store each and advance past some: on shuffled folds a branch would be mispredicted.
        rows[n], known[TARGET, n], known[WEIGHT, n] = i, y[row], counts[own, row]
        n += np.uintp(counts[own, row] > 0)
    used = np.intp(n)
    if len(weights):
        for i in range(used):
            known[WEIGHT, i] *= weights[np.uintp(start + rows[i])]
    if class_weights.size:
        for i in range(used):
            known[WEIGHT, i] *= class_weights[sample, np.uintp(known[TARGET, i])]
    padded = -(-used // TILE) * TILE
    for i in range(used, padded):
        rows[i], known[TARGET, i], known[WEIGHT, i] = rows[0], known[TARGET, 0], 0.0
    return int(padded)


@helper
def _loss(scores: Array, known: Array, n: int, n_classes: int, power: float) -> float:
    if n_classes > 2:
        return multinomial(scores, known, n, n_classes)
    return binomial(scores, known, n) if n_classes else tweedie(scores, known, n, power)


@kernel
def dense_pass(X: Array, samples: Samples, batch: Batch, span: int, first: int, end: int) -> None:
    """Total each running fit's loss and gradient over the rows `first:end`, as entry `span`."""
    fits, shifts, n_classes = batch.fits, batch.shifts, samples.n_classes
    n_fits, n_outputs, width = batch.slopes.shape
    slopes = batch.slopes.reshape(-1, width)
    sums, losses = batch.sums[span].reshape(-1, width), np.zeros(n_fits)
    sums[:] = 0.0
    size = min(max(_BLOCK_CELLS // width // TILE * TILE, _LEAST_ROWS), _MOST_ROWS)
    block, scores, known = _aligned(size, width), _aligned(n_outputs, size), _aligned(3, size)
    block[:, X.shape[1]] = 1.0
    rows = np.empty(size, np.intp)
    for start in range(first, end, size):
        stop, sample, scaling, n = min(start + size, end), -1, -1, 0
        ahead, enough = stop * X.strides[0], (stop + size) * X.strides[0]
        for number in range(n_fits):
            fit = fits[number]
            if fit.status != RUNNING:
                continue
            if fit.sample != sample:
                sample, n = fit.sample, _pick(samples, fit.sample, start, stop, rows, known)
            if n == 0:
                continue
            if fit.scaling != scaling:
                scaling = fit.scaling
                fill_block(X, start, stop, shifts, scaling, block)
            for k in range(n_outputs):
                dense_scores(block, rows, n, slopes, number * n_outputs + k, scores, k)
            losses[number] += _loss(scores, known, n, n_classes, fit.power)
            for k in range(n_outputs):
                line = number * n_outputs + k
                ahead = min(dense_gradient(block, rows, n, sums, line, scores, k, X, ahead), enough)
    for number in range(n_fits):
        batch.losses[span, number] = losses[number]


@kernel
def sparse_pass(X: Csr, samples: Samples, batch: Batch, span: int, first: int, end: int) -> None:
    """Do what `dense_pass` does, for sparse rows."""
    fits, n_classes, size = batch.fits, samples.n_classes, _MOST_ROWS
    scores, known = _aligned(n_classes if n_classes > 2 else 1, size), _aligned(3, size)
    rows, spare = np.empty(size, np.intp), np.zeros((1, batch.slopes.shape[2]))
    losses = np.zeros(len(fits))
    batch.sums[span].reshape(-1)[:] = 0.0
    for start in range(first, end, size):
        sample, n = -1, 0
        for number in range(len(fits)):
            fit = fits[number]
            if fit.status != RUNNING:
                continue
            if fit.sample != sample:
                sample = fit.sample
                n = _pick(samples, sample, start, min(start + size, end), rows, known)
            sparse_scores(X, start, rows, n, batch.slopes[number], scores, spare)
            losses[number] += _loss(scores, known, n, n_classes, fit.power)
            sparse_gradient(X, start, rows, n, batch.sums[span, number], scores, spare)
    for number in range(len(fits)):
        batch.losses[span, number] = losses[number]


@kernel
def move(batch: Batch) -> int:
    """Give each running fit its penalised loss and gradient, and count those that go on."""
    running, is_slope = 0, batch.is_slope
    for number in range(len(batch.fits)):
        fit, vectors = batch.fits[number], batch.vectors[number]
        if fit.status != RUNNING:
            continue
        point, gradient, factors = vectors[POINT], vectors[GRADIENT], batch.factors[fit.scaling]
        slopes, sums = batch.slopes[number].reshape(-1), batch.sums[0, number].reshape(-1)
        loss = batch.losses[0, number]
        for span in range(1, len(batch.sums)):
            loss += batch.losses[span, number]
            more = batch.sums[span, number].reshape(-1)
            for j in range(len(sums)):
                sums[j] += more[j]
        penalty, share, floor = fit.penalty, 1 / fit.mass, 1.0 * fit.has_intercept
        for j in range(len(point)):
            slopes[j] = penalised = point[j] * is_slope[j]
            is_free = max(is_slope[j], floor)
            gradient[j] = sums[j] * factors[j] * share * is_free + penalty * penalised
        loss = loss / fit.mass + penalty / 2 * dot(slopes, slopes)
        fit.status = advance(fit, vectors, loss) if abs(loss) < fit.largest_loss else FAILED
        for j in range(len(point)):
            slopes[j] = point[j] * factors[j]
        running += fit.status == RUNNING
    return running


@kernel
def dense_steps(X: Any, samples: Samples, batch: Batch, bounds: Array, most: int) -> bool:
    """Pass and move `most` times without the GIL, and tell whether any fit is still running."""
    for _ in range(most):
        for span in range(len(bounds) - 1):
            dense_pass(X, samples, batch, span, bounds[span], bounds[span + 1])
        if not move(batch):
            return False
    return True


@kernel
def sparse_steps(X: Any, samples: Samples, batch: Batch, bounds: Array, most: int) -> bool:
    """Do what `dense_steps` does, for sparse rows."""
    for _ in range(most):
        for span in range(len(bounds) - 1):
            sparse_pass(X, samples, batch, span, bounds[span], bounds[span + 1])
        if not move(batch):
            return False
    return True
