"""Find the points near each fold, by comparing boxes around runs of points.

The boxes form a binary heap, with the points as its second half. A pair of boxes that is wholly
within reach, or wholly out of it, is settled at once, so no pairs of points are ever listed.
"""

from collections.abc import Iterator

import numpy as np

from cvkernel.kernels.jit import Array, kernel


@kernel
def _fill_boxes(low: Array, high: Array) -> None:
    for box in range(len(low) // 2 - 1, 0, -1):
        for axis in range(low.shape[1]):
            low[box, axis] = min(low[2 * box, axis], low[2 * box + 1, axis])
            high[box, axis] = max(high[2 * box, axis], high[2 * box + 1, axis])


@kernel
def _compare(low: Array, high: Array, box: int, other: int) -> tuple[float, float, bool]:
    """Return the least and the greatest distance between two boxes, and if the first is larger."""
    least = most = width = other_width = 0.0
    for axis in range(low.shape[1]):
        below, above = low[other, axis] - high[box, axis], low[box, axis] - high[other, axis]
        least += max(below, above, 0.0) ** 2
        most += min(below, above) ** 2
        width += high[box, axis] - low[box, axis]
        other_width += high[other, axis] - low[other, axis]
    return np.sqrt(least), np.sqrt(most), width > other_width


@kernel
def _mark_near(low: Array, high: Array, reach: float, has_target: Array, is_near: Array) -> None:
    for box in range(len(low) // 2 - 1, 0, -1):
        has_target[box] = has_target[2 * box] | has_target[2 * box + 1]
        is_near[box] = is_near[2 * box] & is_near[2 * box + 1]
    pairs = [(1, 1)]
    while pairs:
        box, target = pairs.pop()
        if is_near[box] or not has_target[target]:
            continue
        least, most, is_larger = _compare(low, high, box, target)
        if most <= reach:
            is_near[box] = True
            while is_near[box ^ 1]:
                box //= 2
                is_near[box] = True
        elif least <= reach and is_larger:
            pairs.append((2 * box, target))
            pairs.append((2 * box + 1, target))
        elif least <= reach:  # the nearer half goes on top, since it may settle the box
            left, right = 2 * target, 2 * target + 1
            nearer = left + (_compare(low, high, box, right) < _compare(low, high, box, left))
            pairs.append((box, nearer ^ 1))
            pairs.append((box, nearer))
    for box in range(2, len(low)):
        is_near[box] |= is_near[box // 2]


def near_each_fold(points: Array, ids: Array, reach: float) -> Iterator[Array]:
    """Mark, fold by fold, the finite points that are within `reach` of one with that id."""
    from scipy.spatial import KDTree  # slow to import

    order = KDTree(points, 4, balanced_tree=False).indices  # which makes runs of points compact
    low, owners = np.tile(points.take(order, axis=0), (2, 1)), np.tile(ids[order], 2)
    high, leaves = low.copy(), np.empty_like(order)
    leaves[order] = np.arange(len(order), len(low))
    _fill_boxes(low, high)
    for fold in range(ids.max() + 1):
        has_target, is_near = owners == fold, owners == fold
        is_near[0] = False  # the root's missing sibling
        _mark_near(low, high, reach, has_target, is_near)
        yield is_near[leaves]
