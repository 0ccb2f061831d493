"""The values that the kernels work on."""

from typing import NamedTuple

import numpy as np

from cvkernel.kernels.jit import Array
from cvkernel.kernels.linear import lbfgs

FIT = np.dtype(
    [
        *lbfgs.FIELDS,
        *((name, np.int64) for name in ("sample", "scaling", "shift", "twin")),
        *((name, np.float64) for name in ("power", "penalty", "mass")),
        *((name, np.bool_) for name in ("has_intercept", "is_float32", "is_sparse")),
    ],
    align=True,
)
"""A fit's record. Its `twin` is the fit whose pass serves it, which is mostly itself."""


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
    """Some `fits`, each with its solver's `vectors` and the `slopes` that its next pass applies.

    The rows are never scaled. Instead the slopes are a fit's point times `factors[fit.scaling]`,
    and its intercepts make up for `offsets[fit.scaling]`. Only `shifts[fit.shift]` is subtracted
    from the rows, and `shifts[0]` is zero. `is_slope` is 0 at the intercepts of a point. `sums` and
    `losses` have an entry per span of rows and fit.
    """

    fits: Array
    vectors: Array
    shifts: Array
    offsets: Array
    factors: Array
    is_slope: Array
    slopes: Array
    sums: Array
    losses: Array


class Scratch(NamedTuple):
    """What a thread works in: room to list the fits that are `due`, their `losses`, and a block.

    `slopes` and `sums` are those of the dense columns, with a row per output of each fit.
    """

    due: Array
    losses: Array
    slopes: Array
    sums: Array
    rows: Array
    known: Array
    scores: Array
    spare: Array
