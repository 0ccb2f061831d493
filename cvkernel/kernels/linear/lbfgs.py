"""L-BFGS, one evaluation at a time, so that many fits can wait for the same pass.

Without bounds, L-BFGS-B (Byrd, Lu, Nocedal and Zhu, 1995) takes the steps of the two-loop
recursion. These are those steps, with its stop rules as scikit-learn sets them. Where it would
start afresh or give up, a fit here ends as `FAILED`.
"""

from typing import Any

import numba
import numpy as np

from cvkernel.kernels.jit import Array
from cvkernel.kernels.linear import line_search
from cvkernel.kernels.linear.line_search import LONGEST_STEP, accepts_step, begin_search
from cvkernel.kernels.linear.simd import helper

RUNNING, CONVERGED, EXHAUSTED, FAILED = range(4)
_MEMORY, _MOST_TRIALS, _MOST_EVALUATIONS = 10, 50, 15_000
_EPSILON = float(np.finfo(np.float64).eps)

POINT, GRADIENT, _LAST_POINT, _LAST_GRADIENT, _DIRECTION, _MOVES = range(6)
_CHANGES = _MOVES + _MEMORY
N_VECTORS = _CHANGES + _MEMORY
"""The rows of a fit's `vectors`. They end in the last moves and the changes of the gradient."""

FIELDS = [
    *line_search.FIELDS,
    *((name, np.int64) for name in ("status", "n_iter", "max_iter", "evaluations", "updates")),
    *((name, np.float64) for name in ("tol", "scale")),
    ("curvatures", np.float64, _MEMORY),
    ("shares", np.float64, _MEMORY),
]
"""A fit's record. It starts as zeros, but for `tol` and `max_iter`."""

_summing = numba.njit(fastmath={"reassoc", "contract"}, error_model="numpy")


@_summing  # type: ignore[untyped-decorator]
def dot(left: Array, right: Array) -> float:
    """Return the inner product."""
    product = 0.0
    for j in range(len(left)):
        product += left[j] * right[j]
    return product


@_summing  # type: ignore[untyped-decorator]
def _add_then_dot(vector: Array, share: float, added: Array, scale: float, other: Array) -> float:
    product = 0.0
    for j in range(len(vector)):
        vector[j] = value = (vector[j] + share * added[j]) * scale
        product += value * other[j]
    return product


@helper
def _is_flat(gradient: Array, tol: float) -> bool:
    for value in gradient:  # noqa: SIM110
        if not abs(value) <= tol:
            return False
    return True


@helper
def _remember(fit: Any, vectors: Array, slope: float) -> None:
    """Keep the move just made, unless the loss hardly curved along it."""
    step = fit.step
    curvature = (slope - fit.slope) * step
    if curvature > _EPSILON * -fit.slope * step:
        slot = fit.updates % _MEMORY
        move, change = vectors[_MOVES + slot], vectors[_CHANGES + slot]
        direction, new, old = vectors[_DIRECTION], vectors[GRADIENT], vectors[_LAST_GRADIENT]
        for j in range(len(move)):
            move[j], change[j] = step * direction[j], new[j] - old[j]
        fit.curvatures[slot], fit.scale = curvature, curvature / dot(change, change)
        fit.updates += 1


@helper
def _turn(fit: Any, vectors: Array) -> float:
    """Set the direction from the current point, and return the slope of the loss along it."""
    point, gradient, direction = vectors[POINT], vectors[GRADIENT], vectors[_DIRECTION]
    last_point, last_gradient = vectors[_LAST_POINT], vectors[_LAST_GRADIENT]
    for j in range(len(point)):
        last_point[j], last_gradient[j], direction[j] = point[j], gradient[j], -gradient[j]
    newest, oldest = fit.updates - 1, max(fit.updates - _MEMORY, 0)
    # Each sweep also takes the product that the next one needs, which saves reading it again.
    product: float = dot(direction, vectors[_MOVES + newest % _MEMORY if newest >= 0 else GRADIENT])
    for update in range(newest, oldest - 1, -1):
        slot, is_last = update % _MEMORY, update == oldest
        fit.shares[slot] = share = product / fit.curvatures[slot]
        following = vectors[_CHANGES + slot if is_last else _MOVES + (update - 1) % _MEMORY]
        scale = fit.scale if is_last else 1.0
        product = _add_then_dot(direction, -share, vectors[_CHANGES + slot], scale, following)
    for update in range(oldest, newest + 1):
        slot = update % _MEMORY
        share = fit.shares[slot] - product / fit.curvatures[slot]
        following = vectors[GRADIENT if update == newest else _CHANGES + (update + 1) % _MEMORY]
        product = _add_then_dot(direction, share, vectors[_MOVES + slot], 1.0, following)
    return product


@helper
def advance(fit: Any, vectors: Array, loss: float) -> int:
    """Take the loss and the `GRADIENT` at the `POINT`, move that on, and return the status."""
    fit.evaluations += 1
    is_first = fit.evaluations == 1
    slope = 0.0 if is_first else dot(vectors[GRADIENT], vectors[_DIRECTION])
    if not np.isfinite(loss + slope):
        return FAILED
    if is_first or accepts_step(fit, loss, slope):
        fit.n_iter += not is_first
        if fit.n_iter >= fit.max_iter or fit.evaluations > _MOST_EVALUATIONS:
            return EXHAUSTED
        if _is_flat(vectors[GRADIENT], fit.tol):
            return CONVERGED
        if not is_first:
            if fit.loss - loss <= 64 * _EPSILON * max(abs(fit.loss), abs(loss), 1.0):
                return CONVERGED
            _remember(fit, vectors, slope)
        slope = _turn(fit, vectors)
        if not -np.inf < slope < 0:
            return FAILED
        begin_search(fit, loss, slope, min(1 / np.sqrt(-slope), LONGEST_STEP) if is_first else 1.0)
    elif fit.trials > _MOST_TRIALS:
        return FAILED
    point, start, direction = vectors[POINT], vectors[_LAST_POINT], vectors[_DIRECTION]
    step = fit.step
    for j in range(len(point)):
        point[j] = start[j] + step * direction[j]
    return RUNNING
