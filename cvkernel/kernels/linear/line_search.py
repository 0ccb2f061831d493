"""The line search of Moré and Thuente (1994), with the tolerances that L-BFGS-B gives it.

A point on the line is a tuple of its step, the loss there, and the slope of the loss.
"""

from typing import Any

import numpy as np

from cvkernel.kernels.linear.simd import helper

LONGEST_STEP = 1e10
_DECREASE, _CURVATURE, _NARROW = 1e-3, 0.9, 0.1
Point = tuple[float, float, float]

FIELDS = [
    *((name, np.float64) for name in ("step", "loss", "slope", "low", "high", "width", "wider")),
    ("best", np.float64, 3),
    ("other", np.float64, 3),
    ("trials", np.int64),
    ("is_bracketed", np.bool_),
    ("has_risen", np.bool_),
]
"""A search's record: the `step` to try, the `loss` and `slope` at step 0, and the interval."""


@helper
def _put(end: Any, point: Point) -> None:
    end[0], end[1], end[2] = point


@helper
def _tilted(point: Point, tilt: float) -> Point:
    return point[0], point[1] - point[0] * tilt, point[2] - tilt


@helper
def begin_search(line: Any, loss: float, slope: float, step: float) -> None:
    """Start from a point of this `loss` and `slope`, with `step` as the first to try."""
    line.step, line.loss, line.slope, line.trials = step, loss, slope, 1
    line.low, line.high, line.width, line.wider = 0.0, 5 * step, LONGEST_STEP, 2 * LONGEST_STEP
    line.is_bracketed = line.has_risen = False
    _put(line.best, (0.0, loss, slope))
    _put(line.other, (0.0, loss, slope))


@helper
def _cubic(start: Point, end: Point) -> tuple[float, bool]:
    """Return the minimum of the cubic through two points, and whether it lies behind `start`."""
    length = end[0] - start[0]
    bend = 3 * (start[1] - end[1]) / length + start[2] + end[2]
    size = max(abs(bend), abs(start[2]), abs(end[2]))
    root = size * np.sqrt(max((bend / size) ** 2 - (start[2] / size) * (end[2] / size), 0.0))
    root = -root if length < 0 else root
    share = (root - start[2] + bend) / (root - start[2] + root + end[2])
    return start[0] + share * length, share < 0 and root != 0


@helper
def _interpolate(line: Any, best: Point, other: Point, trial: Point) -> float:
    step, back = trial[0], best[0] - trial[0]
    if trial[1] > best[1]:
        cubic = _cubic(best, trial)[0]
        parabola = best[0] - best[2] / ((trial[1] - best[1]) / back + best[2]) / 2 * back
        is_nearer = abs(cubic - best[0]) < abs(parabola - best[0])
        return cubic if is_nearer else cubic + (parabola - cubic) / 2
    cubic, is_beyond = _cubic(trial, best)
    secant = step + trial[2] / (trial[2] - best[2]) * back
    if trial[2] * np.sign(best[2]) < 0:
        return cubic if abs(cubic - step) > abs(secant - step) else secant
    farthest: float = line.high if back < 0 else line.low
    if abs(trial[2]) >= abs(best[2]):
        return _cubic(trial, other)[0] if line.is_bracketed else farthest
    cubic = cubic if is_beyond else farthest
    if line.is_bracketed:
        nearer = cubic if abs(cubic - step) < abs(secant - step) else secant
        limit = step + 0.66 * (other[0] - step)
        return min(limit, nearer) if back < 0 else max(limit, nearer)
    farther = cubic if abs(cubic - step) > abs(secant - step) else secant
    return float(max(line.low, min(line.high, farther)))


@helper
def _is_stuck(line: Any, step: float) -> bool:
    is_narrow = line.high - line.low <= _NARROW * line.high
    return bool(line.is_bracketed and (is_narrow or step <= line.low or step >= line.high))


@helper
def accepts_step(line: Any, loss: float, slope: float) -> bool:
    """Tell whether `line.step`, which gave this loss and slope, ends the search, or replace it."""
    step, wanted = line.step, _DECREASE * line.slope
    is_lower = loss <= line.loss + step * wanted
    if (
        (is_lower and abs(slope) <= -_CURVATURE * line.slope)
        or _is_stuck(line, step)
        or (step == LONGEST_STEP and is_lower and slope <= wanted)
        or (step == 0 and (not is_lower or slope >= wanted))
    ):
        return True
    line.has_risen |= is_lower and slope >= 0
    best = line.best[0], line.best[1], line.best[2]
    other = line.other[0], line.other[1], line.other[2]
    # Until a step lowers the loss enough, the search is on its distance from that demand.
    tilt = wanted if not (line.has_risen or is_lower) and loss <= best[1] else 0.0
    lowest, trial = _tilted(best, tilt), _tilted((step, loss, slope), tilt)
    following = _interpolate(line, lowest, _tilted(other, tilt), trial)
    if trial[1] > lowest[1]:
        other, line.is_bracketed = (step, loss, slope), True
    else:
        if trial[2] * np.sign(lowest[2]) < 0:
            other, line.is_bracketed = best, True
        best = step, loss, slope
    _put(line.best, best)
    _put(line.other, other)
    if line.is_bracketed:
        if abs(other[0] - best[0]) >= 0.66 * line.wider:
            following = best[0] + (other[0] - best[0]) / 2
        line.wider, line.width = line.width, abs(other[0] - best[0])
        line.low, line.high = min(best[0], other[0]), max(best[0], other[0])
    else:
        line.low = following + 1.1 * (following - best[0])
        line.high = following + 4 * (following - best[0])
    following = min(max(following, 0.0), LONGEST_STEP)
    line.step = best[0] if _is_stuck(line, following) else following
    line.trials += 1
    return False
