"""Sum Tweedie deviances and squared log errors, on a logarithm that vectorises, unlike C's.

A block of rows goes through several short loops, which overlap better than one long loop.
"""

import math

import numpy as np

from cvkernel.kernels.jit import Array, as_kernel_input, kernel, plain_part, summing_kernel
from cvkernel.kernels.linear.losses import exp
from cvkernel.kernels.linear.simd import LANES, helper, load, store
from cvkernel.kernels.threads import CHUNK_ROWS, sum_segments

_BLOCK = 512
_ATANH_SERIES = tuple(2 / (2 * power + 1) for power in range(10))
"""With s = (x - 1) / (x + 1), log(x) is s times this series in the square of s."""
_ROOT_HALF = int(np.float64(math.sqrt(0.5)).view(np.int64))
_SMALLEST_NORMAL = float(np.finfo(np.float64).tiny)


@helper
def _series(s: float) -> float:
    square = s * s
    fourth, even, odd = square * square, _ATANH_SERIES[-2], _ATANH_SERIES[-1]
    for power in range(len(_ATANH_SERIES) - 4, -1, -2):
        even, odd = even * fourth + _ATANH_SERIES[power], odd * fourth + _ATANH_SERIES[power + 1]
    return s * (odd * square + even)


@kernel
def _logs(values: Array, spare: Array, out: Array) -> None:
    """For positive, finite values: split off a power of two, which leaves 0.71 to 1.41."""
    for row in range(len(values)):
        value = values[row]
        is_tiny = value < _SMALLEST_NORMAL
        bits = np.float64(value * 2.0**54 if is_tiny else value).view(np.int64)
        offset = bits - _ROOT_HALF
        rest = np.int64(bits - (offset & (-1 << 52))).view(np.float64)
        out[row] = np.float64(np.int32(offset >> 52)) - (54.0 if is_tiny else 0.0)
        spare[row] = (rest - 1) / (rest + 1)
    for row in range(len(values)):
        out[row] = out[row] * math.log(2) + _series(spare[row])


@kernel
def _by_ratio(power: float, truth: Array, guess: Array, room: Array) -> None:
    """Leave half of each Poisson or gamma deviance in `room[0]`."""
    out, ratios = room[0], room[1, : len(truth)]
    for row in range(len(truth)):
        ratios[row] = truth[row] / guess[row]
    _logs(ratios, room[2], out)
    for row in range(len(truth)):
        true, mean = truth[row], guess[row]
        out[row] = true * out[row] - true + mean if power == 1 else ratios[row] - 1 - out[row]


@kernel
def _by_roots(truth: Array, guess: Array, out: Array) -> None:
    """Write half of each deviance for the usual power, 1.5, which needs no logarithm."""
    for row in range(len(truth)):
        root = np.sqrt(guess[row])
        out[row] = 2 * (np.sqrt(truth[row]) - root) ** 2 / root


@kernel
def _by_powers(power: float, truth: Array, guess: Array, room: Array) -> None:
    """Leave half of each deviance in `room[0]`, for any other power."""
    _logs(truth, room[2], room[0])
    _logs(guess, room[2], room[1])
    for row in range(0, len(truth), LANES):
        store(room, 0, row, exp(load(room, 0, row) * (2 - power)))
    for row in range(0, len(truth), LANES):
        store(room, 1, row, exp(load(room, 1, row) * (1 - power)))
    of_truth, of_guess, first, second = room[0], room[1], 1 / (1 - power), 1 / (2 - power)
    for row in range(len(truth)):
        true, mean = truth[row], guess[row]
        own = of_truth[row] * (first * second) * (true > 0)
        of_truth[row] = own + of_guess[row] * (mean * second - true * first)


@kernel
def _log_gaps(truth: Array, guess: Array, spare: Array, out: Array) -> None:
    for row in range(len(truth)):
        true, said = np.float64(truth[row]), np.float64(guess[row])
        high, low = np.float64(1 + max(true, said)), np.float64(1 + min(true, said))
        # Divide the greater by the power of two that brings it closest to the other.
        shift = (high.view(np.int64) - low.view(np.int64) + (1 << 51)) & (-1 << 52)
        near = np.int64(high.view(np.int64) - shift).view(np.float64)
        gap = near - low if shift else abs(true - said)  # adding 1 drops a small value's digits
        is_allowed = (true > -1) & (said > -1) & (high < np.inf)
        out[row] = np.float64(np.int32(shift >> 52)) if is_allowed else np.nan
        spare[row] = gap / 2 / (near / 2 + low / 2)
    for row in range(len(truth)):
        out[row] = out[row] * math.log(2) + _series(spare[row])


@kernel
def _all_log_gaps(truth: Array, guess: Array, out: Array) -> None:
    spare = np.empty(_BLOCK)
    for start in range(0, len(out), _BLOCK):
        stop = start + _BLOCK
        _log_gaps(truth[start:stop], guess[start:stop], spare, out[start:stop])


def log_gaps(truth: Array, guess: Array) -> Array:
    """Return |log(1 + truth) - log(1 + guess)|, flat. It is NaN where either has no logarithm."""
    out = np.empty(truth.size)
    true, said = (as_kernel_input(np.asarray(side, float)).ravel() for side in (truth, guess))
    _all_log_gaps(true, said, out)
    return out


@summing_kernel
def _total(
    halves: Array, truth: Array, guess: Array, weights: Array | None, lowest: float
) -> tuple[float, float]:
    total = mass = 0.0
    for row in range(len(truth)):
        weight = 1.0 if weights is None else weights[row]
        is_allowed = (truth[row] >= lowest) & (guess[row] > 0) & (guess[row] < np.inf)
        total += weight * (halves[row] if is_allowed else np.nan)
        mass += weight
    return 2 * total, mass


@kernel
def _sum_deviances(
    power: float, truth: Array, guess: Array, weights: Array | None, bounds: Array, out: Array
) -> None:
    room = np.zeros((3, _BLOCK))
    lowest = -np.inf if power < 0 else 0.0 if power < 2 else 5e-324
    for segment in range(len(out)):
        for start in range(bounds[segment], bounds[segment + 1], _BLOCK):
            stop = min(start + _BLOCK, bounds[segment + 1])
            true, mean = truth[start:stop], guess[start:stop]
            if power in (1.0, 2.0):
                _by_ratio(power, true, mean, room)
            elif power == 1.5:
                _by_roots(true, mean, room[0])
            else:
                _by_powers(power, true, mean, room)
            part = None if weights is None else weights[start:stop]
            total, mass = _total(room[0], true, mean, part, lowest)
            out[segment, 0] += total
            out[segment, 1] += mass


def sum_deviances(
    power: float, truth: Array, guess: Array, weights: Array | None, bounds: Array
) -> Array:
    """Return each segment's weighted sum of deviances, and its weight, for a power other than 0.

    A value outside the distribution's range makes its sum NaN.
    """

    def work(rows: slice, segments: slice, local: Array) -> Array:
        out = np.zeros((len(local) - 1, 2))
        # One compiled form serves all types, and the logarithms cost more than a copy.
        true, mean = (as_kernel_input(np.asarray(side[rows], float)) for side in (truth, guess))
        _sum_deviances(float(power), true, mean, plain_part(weights, rows), local, out)
        return out

    return sum_segments(work, bounds, CHUNK_ROWS // 4)
