"""The losses of a block of rows, and their derivatives.

Each function reads `scores`, which has a row per output, and leaves the weighted derivatives there.
`known` holds the targets and the weights, padded to `n` with rows of no weight.
"""

import math

import numpy as np

from cvkernel.kernels.jit import Array
from cvkernel.kernels.linear.simd import (
    LANES,
    Lanes,
    as_exponent,
    helper,
    if_greater,
    load,
    repeat,
    store,
    total,
)

TARGET, WEIGHT, SPARE = range(3)
"""The rows of `known`."""

_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(14))
_ATANH_SERIES = tuple(2 / (2 * power + 1) for power in range(16))
"""With x = odds / (2 + odds), log(1 + odds) is x times this series in the square of x."""
_LOG2_HIGH = float(np.float32(math.log(2)))
_LOG2_LOW = -1.904654299957768e-09
_ROUNDER = 1.5 * 2**52 + 1023
"""Adding this rounds to a whole number, and leaves that in the low bits as a biased exponent."""


@helper
def _series(x: Lanes, terms: tuple[float, ...]) -> Lanes:
    # The even and the odd powers are two chains, which the processor runs side by side.
    square, even, odd = x * x, repeat(terms[-2]), repeat(terms[-1])
    for power in range(len(terms) - 4, -1, -2):
        even, odd = even * square + terms[power], odd * square + terms[power + 1]
    return odd * x + even


@helper
def _exp_of_low(x: Lanes) -> Lanes:
    x = if_greater(-700.0, x, -700.0, x)
    rounded = x * (1 / math.log(2)) + _ROUNDER
    twos = rounded - _ROUNDER
    return _series(x - twos * _LOG2_HIGH - twos * _LOG2_LOW, _EXP_SERIES) * as_exponent(rounded)


@helper
def exp(x: Lanes) -> Lanes:
    """Return the exponential, which levels off where float64 would underflow or overflow."""
    return _exp_of_low(if_greater(x, 700.0, 700.0, x))


@helper
def binomial(scores: Array, out: int, known: Array, n: int) -> float:
    """The logistic loss of `scores[out]`, for targets of 0 and 1."""
    loss = growth = unevenness = repeat(0.0)
    for i in range(0, n, LANES):  # short loops overlap better than a long one
        score = load(scores, out, i)
        store(known, SPARE, i, _exp_of_low(if_greater(score, 0.0 - score, 0.0 - score, score)))
    for i in range(0, n, LANES):
        sign, weight = 1.0 - 2.0 * load(known, TARGET, i), load(known, WEIGHT, i)
        error, odds = load(scores, out, i) * sign, load(known, SPARE, i)
        loss += weight * if_greater(error, 0.0, error, 0.0)
        store(scores, out, i, if_greater(error, 0.0, 1.0, odds) / (1.0 + odds) * (sign * weight))
        # What is left is log(1 + odds). With weights of 0 and 1, one log of the product serves.
        growth = growth * (1.0 + weight * odds) + weight * odds
        excess = weight * weight - weight
        unevenness += if_greater(excess, 0.0 - excess, excess, 0.0 - excess)
    if total(unevenness) == 0:
        store(known, SPARE, 0, growth)
        joint = 0.0
        for lane in range(LANES):
            joint += known[SPARE, lane] * (1.0 + joint)
        return float(total(loss) + np.log1p(joint))
    for i in range(0, n, LANES):
        ratio = load(known, SPARE, i) / (2.0 + load(known, SPARE, i))
        loss += load(known, WEIGHT, i) * ratio * _series(ratio * ratio, _ATANH_SERIES)
    return float(total(loss))


@helper
def multinomial(scores: Array, known: Array, n: int) -> float:
    """The cross-entropy of the softmax, for targets that number the classes."""
    loss, n_classes = 0.0, len(scores)
    for i in range(0, n, LANES):
        top, mass = load(scores, 0, i), repeat(0.0)
        for k in range(1, n_classes):
            top = if_greater(load(scores, k, i), top, load(scores, k, i), top)
        store(known, SPARE, i, top)
        for row in range(i, i + LANES):
            own = scores[np.uintp(known[TARGET, row]), row]
            loss += known[WEIGHT, row] * (known[SPARE, row] - own)
        for k in range(n_classes):
            odds = _exp_of_low(load(scores, k, i) - top)
            store(scores, k, i, odds)
            mass += odds
        store(known, SPARE, i, mass)
        share = load(known, WEIGHT, i) / mass
        for k in range(n_classes):
            store(scores, k, i, load(scores, k, i) * share)
    for row in range(n):
        scores[np.uintp(known[TARGET, row]), row] -= known[WEIGHT, row]
        loss += known[WEIGHT, row] * np.log(known[SPARE, row])
    return loss


@helper
def tweedie(scores: Array, out: int, known: Array, n: int, power: float) -> float:
    """Half the deviance, up to a constant. Power 0 has the identity link, and others the log."""
    loss = repeat(0.0)
    for i in range(0, n, LANES):
        score, y, weight = load(scores, out, i), load(known, TARGET, i), load(known, WEIGHT, i)
        if power == 0:
            slope = score - y
            value = 0.5 * slope * slope
        elif power == 1:
            mean = exp(score)
            value, slope = mean - y * score, mean - y
        elif power == 2:
            ratio = y * exp(0.0 - score)
            value, slope = score + ratio, 1.0 - ratio
        else:
            fitted, seen = exp((2 - power) * score), y * exp((1 - power) * score)
            value, slope = fitted / (2 - power) - seen / (1 - power), fitted - seen
        loss += weight * value
        store(scores, out, i, weight * slope)
    return float(total(loss))
