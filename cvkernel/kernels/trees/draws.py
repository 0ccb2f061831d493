"""What scikit-learn draws from each tree's seed, by NumPy's `RandomState`: a Mersenne Twister.

To seed one from Python takes longer than to grow a small tree.
"""

from collections.abc import Sequence

import numpy as np

from cvkernel.kernels.jit import Array, kernel
from cvkernel.kernels.trees.pointers import Pointer, at, helper, pick

_WORDS, _LAG = 624, 397


@helper
def _twist(state: Pointer, words: Pointer) -> None:
    """Make the next 624 words."""
    for i in range(_WORDS):
        joined = state[i] & 0x80000000 | state[i + 1] & 0x7FFFFFFF
        state[_WORDS + i] = state[_LAG + i] ^ joined >> 1 ^ -(joined & 1) & 0x9908B0DF
    for i in range(_WORDS):
        word = state[i] = state[_WORDS + i]
        word ^= word >> 11
        word ^= word << 7 & 0x9D2C5680
        word ^= word << 15 & 0xEFC60000
        words[i] = word ^ word >> 18


@kernel
def _draw(
    seeds: Array, size: int, cdf: Array, guide: Array, room: Array, states: Array, counts: Array
) -> None:
    state, words, n_rows = at(room, 0), at(room, 2 * _WORDS), counts.shape[1]
    mask = 0
    while mask < n_rows - 1:
        mask = 2 * mask + 1
    for tree in range(len(seeds)):
        state[0] = seeds[tree]
        for i in range(1, _WORDS):
            state[i] = (1812433253 * (state[i - 1] ^ state[i - 1] >> 30) + i) & 0xFFFFFFFF
        _twist(state, words)
        i, left, out = 0, size, at(counts[tree], 0)
        while words[i] & 0x7FFFFFFF == 0x7FFFFFFF:
            i += 1
        states[tree] = words[i] & 0x7FFFFFFF
        while left:
            for i in range(0 if len(cdf) else _WORDS):  # as `randint`, which rejects some words
                row = words[i] & mask
                is_drawn = (row < n_rows) & (left > 0)
                out[pick(row < n_rows, row, row - n_rows)] += is_drawn
                left -= is_drawn
            for i in range(min(left, _WORDS // 2) if len(cdf) else 0):  # as `choice`
                uniform = ((words[2 * i] >> 5) * 2.0**26 + (words[2 * i + 1] >> 6)) * 2.0**-53
                row = guide[int(uniform * len(guide))]
                row += cdf[row] <= uniform
                while cdf[row] <= uniform:
                    row += 1
                out[row] += 1
                left -= 1
            _twist(state, words)


def draw_samples(
    seeds: Sequence[int], n_rows: int = 0, size: int = 0, weights: Array | None = None
) -> tuple[Array, Array]:
    """Return each tree's start for its draws of columns, and how often its sample has each row."""
    cdf, guide = np.empty(0), np.empty(0, np.intp)
    if weights is not None:
        cdf = (weights / weights.sum()).cumsum()
        cdf /= cdf[-1]
        steps = 2 << n_rows.bit_length()
        guide = cdf.searchsorted(np.arange(steps) / steps, side="right")
    states, counts = np.empty(len(seeds), np.int64), np.zeros((len(seeds), n_rows))
    room = np.empty(3 * _WORDS, np.int64)
    _draw(np.array(seeds, np.int64), size, cdf, guide, room, states, counts)
    return states, counts
