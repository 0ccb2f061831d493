"""Drop the candidates that are clearly behind."""

import numpy as np
from scipy import special

from cvkernel.kernels.jit import Array

BURN_IN = 2
"""The folds that every candidate runs."""
_LEVEL = 0.1
"""Dropping a candidate that is as good as the leader costs little, so the test is not strict."""


def stages(n_folds: int, race: bool) -> list[list[int]]:
    """Return the folds to run between one cut and the next."""
    first = min(BURN_IN, n_folds) if race else n_folds
    step = max(n_folds // 20, 1)
    return [
        [*range(first)],
        *([*range(f, min(f + step, n_folds))] for f in range(first, n_folds, step)),
    ]


def clearly_behind(merits: Array) -> Array:
    """Mark the candidates (rows) that trail the leader by a one-sided paired t test over folds."""
    known = merits[:, np.isfinite(merits).all(axis=0)]
    n_folds = known.shape[1]
    if n_folds < BURN_IN:
        return np.zeros(len(merits), bool)
    gaps = known[known.mean(axis=1).argmax()] - known
    margin = special.stdtrit(n_folds - 1, 1 - _LEVEL) * gaps.std(axis=1, ddof=1) / n_folds**0.5
    return np.asarray(gaps.mean(axis=1) > margin)
