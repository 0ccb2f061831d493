"""Walk grown trees. Many rows take each step together, so none waits on a jump or a load."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cvkernel.kernels.jit import Array, as_kernel_input, kernel
from cvkernel.kernels.trees.pointers import at, pick

_BLOCK_ROWS, _BLOCK_CELLS = 256, 1 << 16


@dataclass(frozen=True, eq=False)
class Trees:
    """Some trees' nodes and values, one tree after another, and a `REPORT` on each."""

    nodes: Array
    values: Array
    reports: Array

    def add_predictions(self, X: Any, totals: Array, weights: Array | None = None) -> None:
        """Add each tree's values for float32 rows, dense or CSR, but not for those it weighed."""
        width, is_dense, none = X.shape[1], isinstance(X, np.ndarray), np.empty(0, np.int32)
        block = _BLOCK_ROWS if is_dense else min(_BLOCK_ROWS, _BLOCK_CELLS // width + 1)
        cells = (X.ravel(), none, none) if is_dense else (X.data, X.indices, X.indptr)
        skipped = np.empty((0, 0)) if weights is None else weights
        inputs = map(as_kernel_input, (self.nodes, self.values, self.reports["size"], skipped))
        room = np.zeros(0 if is_dense else block * width, np.float32), np.empty((3, block), int)
        _add_predictions(tuple(inputs), tuple(map(as_kernel_input, cells)), width, *room, totals)


@kernel
def _add_predictions(
    trees: Any, X: Any, width: int, spread: Array, room: Array, totals: Array
) -> None:
    (nodes, values, sizes, skipped), (cells, columns, starts) = trees, X
    walking, places, leaves = at(room[0], 0), at(room[1], 0), at(room[2], 0)
    for first in range(0, len(totals), room.shape[1]):
        n_rows, root = min(room.shape[1], len(totals) - first), 0
        for row in range(n_rows if len(starts) else 0):
            for cell in range(starts[first + row], starts[first + row + 1]):
                spread[row * width + columns[cell]] = cells[cell]
        block = at(spread, 0) if len(starts) else at(cells, first * width)
        for tree in range(len(sizes)):
            own, left = nodes[root:], n_rows if sizes[tree] > 1 else 0
            for row in range(n_rows):
                walking[row], places[row], leaves[row] = row, 0, 0
            while left:
                count, left = left, 0
                for i in range(count):
                    row, node = walking[i], own[np.uint64(places[i])]
                    x = block[row * width + node.feature]
                    is_left = (x <= node.threshold) | ((x != x) & (node.missing_go_to_left != 0))
                    place = pick(is_left, node.left_child, node.right_child)
                    walking[left], places[left], leaves[row] = row, place, place
                    left += own[np.uint64(place)].feature >= 0
            for row in range(n_rows):
                if not (len(skipped) and skipped[tree, first + row]):
                    for k in range(totals.shape[1]):
                        totals[first + row, k] += values[root + leaves[row], k]
            root += sizes[tree]
        for row in range(n_rows if len(starts) else 0):
            for cell in range(starts[first + row], starts[first + row + 1]):
                spread[row * width + columns[cell]] = 0
