"""A vectorised exponential. NumPy's own takes one float64 at a time on most processors."""

import numpy as np

from cvkernel.kernels.jit import Array, kernel
from cvkernel.kernels.linear.losses import exp
from cvkernel.kernels.linear.simd import LANES, load, store


@kernel
def _exponentiate(line: Array) -> None:
    whole = line.shape[1] - line.shape[1] % LANES
    for i in range(0, whole, LANES):
        store(line, 0, i, exp(load(line, 0, i)))
    for i in range(whole, line.shape[1]):
        line[0, i] = np.exp(line[0, i])


def exponentiate(values: Array) -> Array:
    """Apply `exp` to a contiguous float64 array, in place. It levels off short of underflow."""
    _exponentiate(values.reshape(1, -1))
    return values
