"""Hash the rows of a numeric matrix, a block of columns at a time."""

import numpy as np

from cvkernel.kernels.jit import Array, as_kernel_input, kernel
from cvkernel.kernels.threads import map_chunks

_CHUNK_CELLS = 1 << 17


@kernel
def _absorb(words: Array, hashes: Array) -> None:
    for row in range(min(len(words), len(hashes))):
        state = hashes[row]
        for column in range(words.shape[1]):
            state = (state ^ words[row, column]) + np.uint64(0x9E3779B97F4A7C15)
            state = (state ^ (state >> np.uint64(32))) * np.uint64(0xBF58476D1CE4E5B9)
            state = (state ^ (state >> np.uint64(29))) * np.uint64(0x94D049BB133111EB)
        hashes[row] = state ^ (state >> np.uint64(31))


def hash_rows(matrix: Array, hashes: Array | None) -> Array:
    """Mix each row of `matrix` into its entry of `hashes`, in place, and return them.

    Zero and minus zero hash alike, and so do all NaNs.
    """
    out = np.zeros(len(matrix), np.uint64) if hashes is None else hashes

    def absorb(rows: slice) -> None:
        if matrix.dtype.kind == "f":
            block = np.add(matrix[rows], 0.0, dtype=np.float64, order="C")
            block[np.isnan(block)] = np.nan
        else:
            block = matrix[rows].astype(np.int64, order="C")
        _absorb(as_kernel_input(block.view(np.uint64)), out[rows])

    map_chunks(absorb, len(matrix), max(_CHUNK_CELLS // max(matrix.shape[1], 1), 1))
    return out
