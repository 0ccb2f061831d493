"""Choose weights that are zero or more and add up to one."""

from collections.abc import Callable
from itertools import product

import numpy as np

from cvkernel.kernels.jit import Array

_STEPS = 0.5 ** np.arange(2, 9)
_MOST_PASSES = 3


def least_squares(gram: Array) -> Array:
    """Minimise `w @ gram @ w`, where `gram` holds the products of the members' errors."""
    from scipy.optimize import nnls

    # Each member is scaled by its own errors, so that a wild one can't drown the others, and a
    # trace of ridge splits the weight evenly between identical members.
    sizes = np.sqrt(gram.diagonal())
    if not sizes.all():
        return np.asarray((sizes == 0) / np.count_nonzero(sizes == 0))
    shrink = sizes.min() / sizes
    root = np.linalg.cholesky(gram / np.outer(sizes, sizes) + 1e-9 * np.eye(len(gram))).T
    # The sum is only asked to be near one, which changes the solution's scale and nothing else.
    wanted = np.append(np.zeros(len(gram)), 1)
    weights = nnls(np.vstack([root, shrink]), wanted)[0] * shrink
    return np.asarray(weights / weights.sum())


def climb(gain: Callable[[Array], float], start: Array) -> Array:
    """Raise `gain` by moving towards or away from one member at a time, in ever smaller steps.

    It needs no gradient, so any metric will do. The end is no worse than `start`, the plain mean,
    or any member alone.
    """
    corners = np.eye(len(start))
    openings = [start, corners.mean(axis=0), *corners]
    gains = np.fmax([gain(weights) for weights in openings], -np.inf)
    weights, best = openings[gains.argmax()], gains.max()
    tried = {weights.round(9).tobytes() for weights in openings}
    for step in _STEPS:
        for _ in range(_MOST_PASSES):
            before = best
            for member, move in product(range(len(start)), (step, -step)):
                # The others give or take their part in proportion, so the sum stays one.
                rest = weights * (1 - corners[member])
                if not rest.any():
                    continue
                own = min(max(weights[member] + move, 0), 1)
                trial = own * corners[member] + (1 - own) * rest / rest.sum()
                if (key := trial.round(9).tobytes()) not in tried:
                    tried.add(key)
                    if (value := gain(trial)) > best:
                        weights, best = trial, value
            if best == before:
                break
    return np.asarray(weights)
