"""The delete-a-group jackknife (Kott, 2001), for many slices of the rows at once.

A slice's independent units are dealt into blocks, and it is scored again without each block. That
needs nothing of a metric but its scores.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from cvkernel.kernels.folds.split import rows_by_id
from cvkernel.kernels.jit import Array


class Blocks(NamedTuple):
    """Each row's block, each slice's number of `blocks`, and its effective number of `units`."""

    of_rows: Array
    blocks: Array
    units: Array


def deal(slices: Array, n_slices: int, units: Array, weights: Array | None, most: int) -> Blocks:
    """Cut each slice's units, in the order of their numbers, into at most `most` even blocks.

    A row whose unit is -1 is in no block, and gets -1.
    """
    order = rows_by_id(units, int(units.max()) + 1)[0]
    within, bounds = rows_by_id(slices[order], n_slices)
    order = order[within]
    is_first = np.diff(units[order], prepend=-1) != 0
    is_first[bounds[:-1][np.diff(bounds) > 0]] = True
    starts = np.flatnonzero(is_first)
    edges = starts.searchsorted(bounds)
    counts, sizes = np.diff(edges), np.diff(starts, append=len(order))
    owners, blocks = np.arange(n_slices).repeat(counts), np.minimum(counts, most)
    places = np.arange(len(starts)) - edges[owners]
    of_rows = np.full(len(units), -1, np.int8)
    of_rows[order] = (places * blocks[owners] // counts[owners]).astype(np.int8).repeat(sizes)
    masses = sizes.astype(float) if weights is None else np.add.reduceat(weights[order], starts)
    totals, squares = (np.bincount(owners, m, n_slices) for m in (masses, masses**2))
    with np.errstate(invalid="ignore"):
        return Blocks(of_rows, blocks, totals**2 / squares)


def jackknife_ends(
    scores: Array, left_out: Array, blocks: Array, limits: tuple[float, float], level: float
) -> tuple[Array, Array]:
    """Return each slice's interval, from its scores without each of its `blocks`.

    It is NaN where one of those is undefined, or where they have no spread. Scores are skewed near
    a limit of their range, so the interval is made on a scale that allows for that.
    """
    is_used = np.arange(len(left_out))[:, None] < blocks
    with np.errstate(all="ignore"):
        centres = np.sum(left_out, axis=0, where=is_used) / blocks
        squares = np.where(is_used, left_out - centres, 0) ** 2
        errors = np.sqrt(squares.sum(axis=0) * (blocks - 1) / blocks)
        errors[~(errors > 1e-12 * np.abs(scores))] = np.nan
        reach = special.stdtrit(_freedom(squares, blocks), (1 + level) / 2) * errors
        least, most = limits
        if math.isfinite(least) and math.isfinite(most):
            shares, spans = (scores - least) / (most - least), reach / (most - least)
            trials = shares * (1 - shares) * (special.ndtri((1 + level) / 2) / spans) ** 2
            low, high = (least + (most - least) * end for end in share_ends(shares, trials, level))
        elif math.isfinite(limit := least if math.isfinite(least) else most):
            logs = reach / np.abs(scores - limit)
            # A few rows would give an end like 1e30, so past a factor of e it follows the tangent.
            factors = np.exp(-logs), np.where(logs < 1, np.exp(logs), math.e * logs)
            low, high = np.sort(limit + (scores - limit) * np.array(factors), axis=0)
        else:
            low, high = scores - reach, scores + reach
    return low, high


def _freedom(squares: Array, blocks: Array) -> Array:
    """Return Satterthwaite's degrees of freedom, which are few if a few blocks make the spread."""
    kurtosis = blocks * np.square(squares / squares.sum(axis=0)).sum(axis=0)
    return np.asarray(np.fmax(np.fmin(blocks - 1, 2 * blocks / np.fmax(kurtosis - 1, 1)), 1))


def share_ends(shares: Array, trials: Array, level: float) -> tuple[Array, Array]:
    """Return Clopper and Pearson's interval for an effective number of trials.

    That is how Korn and Graubard (1998) bound a share of clustered or weighted rows.
    """
    hits, misses, tail = shares * trials, (1 - shares) * trials, (1 - level) / 2
    low = np.where(hits == 0, 0.0, special.betaincinv(hits, misses + 1, tail))
    return low, np.where(misses == 0, 1.0, special.betaincinv(hits + 1, misses, 1 - tail))
