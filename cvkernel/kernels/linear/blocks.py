"""Add a block of rows, small enough to stay in cache, to the losses and gradients of a batch."""

from typing import Any

import numpy as np

from cvkernel.kernels.jit import Array
from cvkernel.kernels.linear import products
from cvkernel.kernels.linear.batch import Batch, Samples, Scratch
from cvkernel.kernels.linear.losses import TARGET, WEIGHT, binomial, multinomial, tweedie
from cvkernel.kernels.linear.products import TILE, Csr, Dense
from cvkernel.kernels.linear.simd import LANES, helper, prefetch


@helper
def _pick(samples: Samples, sample: int, start: int, stop: int, rows: Array, known: Array) -> int:
    """List a sample's rows in a block with their targets and weights, and count them, padded."""
    y, counts = samples.y[start:stop], samples.counts[samples.count_of[sample]][start:stop]
    prefetch(counts, 4 * len(counts))
    if counts[0] and counts[-1] and _least(counts):
        used = len(counts)
        for i in range(used):
            rows[i], known[TARGET, i], known[WEIGHT, i] = i, y[i], counts[i]
    else:
        place = np.uintp(0)
        for i in range(len(counts)):
            # Store each and advance past some: on shuffled folds a branch would be mispredicted.
            count = counts[i]
            rows[place], known[TARGET, place], known[WEIGHT, place] = i, y[i], count
            place += np.uintp(count > 0)
        used = int(np.intp(place))
    if len(samples.weights):
        for i in range(used):
            known[WEIGHT, i] *= samples.weights[np.uintp(start + rows[i])]
    if samples.class_weights.size:
        for i in range(used):
            known[WEIGHT, i] *= samples.class_weights[sample, np.uintp(known[TARGET, i])]
    padded = -(-used // TILE) * TILE
    for i in range(used, padded):
        rows[i], known[TARGET, i], known[WEIGHT, i] = rows[0], known[TARGET, 0], 0.0
    return padded


@helper
def _least(counts: Array) -> int:
    least = counts[0]
    for i in range(len(counts)):
        least = min(least, counts[i])
    return int(least)


@helper
def _loss(work: Scratch, out: int, n: int, n_classes: int, power: float) -> float:
    if n_classes > 2:
        return multinomial(work.scores, work.known, n)
    if n_classes == 2:
        return binomial(work.scores, out, work.known, n)
    return tweedie(work.scores, out, work.known, n, power)


@helper
def has_same_rows(fit: Any, other: Any) -> bool:
    """Tell whether two fits see the same rows, weighed and scaled alike."""
    return bool(fit.sample == other.sample and fit.scaling == other.scaling)


@helper
def add_dense_block(
    X: Dense, samples: Samples, batch: Batch, work: Scratch, due: Array, start: int, stop: int
) -> None:
    """Add the rows `start:stop` for each fit that is due."""
    _, losses, slopes, sums, rows, known, scores, copied = work
    fits, n_outputs, block = batch.fits, batch.slopes.shape[1], X.in_place
    sample, shift, n, place = -1, -1, 0, 0
    ahead, enough = stop * X.values.strides[0], (2 * stop - start) * X.values.strides[0]
    for row in range(stop, 2 * stop - start, 8):
        prefetch(samples.y, 8 * row)
    while place < len(due):
        number, other = due[place], due[min(place + 1, len(due) - 1)]
        fit = fits[number]
        is_pair = n_outputs == 1 and other != number and has_same_rows(fit, fits[other])
        place += 1 + is_pair
        if fit.sample != sample:
            sample, n = fit.sample, _pick(samples, fit.sample, start, stop, rows, known)
        if n == 0:
            continue
        if fit.shift != shift:
            shift, block = fit.shift, X.in_place[start:]
            if shift or stop + LANES > len(X.in_place):  # the last rows have no next to read into
                products.fill_block(X.values, start, stop, batch.shifts, shift, copied)
                block = copied
        # The outputs are those of this fit, or one of this fit and one of the other.
        line, gap, last = number * n_outputs, other - number if is_pair else 1, n_outputs - 1
        last += is_pair
        for k in range(0, last, 2):
            products.two_scores(block, rows, n, slopes, (line + k, line + k + gap), scores, k)
        if last % 2 == 0:
            products.one_score(block, rows, n, slopes, line + last, scores, last)
        for k in range(1 + is_pair):
            own = number + k * gap
            losses[own] += _loss(work, k, n, samples.n_classes, fits[own].power)
        for k in range(0, last, 2):
            products.two_gradients(block, rows, n, sums, (line + k, line + k + gap), scores, k)
        if last % 2 == 0:
            upcoming = X.values, min(ahead, enough)
            ahead = products.one_gradient(block, rows, n, sums, line + last, scores, last, upcoming)


@helper
def add_sparse_block(
    X: Csr,
    samples: Samples,
    batch: Batch,
    work: Scratch,
    due: Array,
    span: int,
    start: int,
    stop: int,
) -> None:
    """Add the rows `start:stop` for each fit that is due, in the totals of this `span`."""
    _, losses, dense_slopes, dense_sums, rows, known, scores, spare = work
    sample, n, block = -1, 0, X.dense[start:]
    for number in due:
        fit, slopes, sums = batch.fits[number], batch.slopes[number], batch.sums[span, number]
        if fit.sample != sample:
            sample, n = fit.sample, _pick(samples, fit.sample, start, stop, rows, known)
        if len(scores) > 1:
            products.sparse_scores(X, start, rows, n, slopes, scores, spare)
        else:
            products.one_score(block, rows, n, dense_slopes, number, scores, 0)
            products.add_sparse_score(X, start, rows, n, slopes.reshape(slopes.size), scores[0])
        losses[number] += _loss(work, 0, n, samples.n_classes, fit.power)
        if len(scores) > 1:
            products.sparse_gradients(X, start, rows, n, sums, scores, spare)
        else:
            upcoming = X.dense, stop * X.dense.strides[0]
            products.one_gradient(block, rows, n, dense_sums, number, scores, 0, upcoming)
            products.sparse_gradient(X, start, rows, n, sums.reshape(sums.size), scores[0])
