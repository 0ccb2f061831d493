"""One pass of Newton's method for a logistic curve of one score."""

import math

import numpy as np

from cvkernel.kernels.jit import Array, kernel


@kernel
def logistic_sums(
    scores: Array, targets: Array, weights: Array, slope: float, intercept: float
) -> tuple[float, Array, Array]:
    """Return the weighted log loss, with its gradient and Hessian in (slope, intercept)."""
    loss = by_slope = by_intercept = xx = x1 = ones = 0.0
    for row in range(len(scores)):
        x, weight = scores[row], weights[row]
        z = slope * x + intercept
        tail = math.exp(-abs(z))
        larger = 1 / (1 + tail)
        loss += weight * (max(z, 0.0) - targets[row] * z - math.log(larger))
        error = weight * ((larger if z > 0 else tail * larger) - targets[row])
        curvature = weight * tail * larger * larger
        by_slope += error * x
        by_intercept += error
        xx += curvature * x * x
        x1 += curvature * x
        ones += curvature
    return loss, np.array((by_slope, by_intercept)), np.array(((xx, x1), (x1, ones)))
