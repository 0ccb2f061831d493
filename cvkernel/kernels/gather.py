"""Copy chosen rows of a large array, on several threads."""

import numpy as np

from cvkernel.kernels.jit import Array, as_kernel_input, kernel
from cvkernel.kernels.threads import map_chunks

_CHUNK_BYTES = 1 << 21
_WORDS = {8: np.uint64, 4: np.uint32, 2: np.uint16, 1: np.uint8}


@kernel
def _gather(source: Array, rows: Array, out: Array) -> bool:
    """Copy `source[:, rows, :]` into `out`. Stops and returns False at a row out of range."""
    for i in range(len(rows)):
        if np.uint64(rows[i]) >= np.uint64(source.shape[1]):
            return False
    width = source.shape[2]
    for plane in range(len(source)):
        if width == 1:
            for i in range(len(rows)):
                out[plane, i, 0] = source[plane, np.uint64(rows[i]), 0]
        else:
            for i in range(len(rows)):
                old, new = source[plane, np.uint64(rows[i])], out[plane, i]
                for word in range(width):
                    new[word] = old[word]
    return True


def gather(array: Array, rows: Array) -> Array:
    """Return `array[rows]` as a new array, in the memory order that `array` has."""
    row_bytes = array.nbytes // max(len(array), 1)
    by_column = array.ndim == 2 and array.flags.f_contiguous and not array.flags.c_contiguous
    if not (by_column or array.flags.c_contiguous):
        return np.asarray(array)[rows]  # `take` would first copy the whole
    if row_bytes * len(rows) <= _CHUNK_BYTES or array.dtype.hasobject or array.dtype.kind == "T":
        return np.asarray(array.T.take(rows, axis=1).T if by_column else array.take(rows, axis=0))
    out = np.empty((len(rows), *array.shape[1:]), array.dtype, "F" if by_column else "C")
    item_bytes = array.itemsize if by_column else row_bytes
    word = next(kind for size, kind in _WORDS.items() if item_bytes % size == 0)

    def as_words(values: Array) -> Array:
        planes = values.T[:, :, None] if by_column else values.reshape(1, len(values), -1)
        return np.asarray(planes).view(np.uint8).view(word)

    source, target = as_kernel_input(as_words(array)), as_words(out)
    indices = as_kernel_input(rows.astype(np.intp, copy=False))
    if by_column:
        step = max(_CHUNK_BYTES // (item_bytes * len(rows)), 1)
        done = map_chunks(lambda c: _gather(source[c], indices, target[c]), len(source), step)
    else:
        step = max(_CHUNK_BYTES // row_bytes, 1)
        done = map_chunks(lambda r: _gather(source, indices[r], target[:, r]), len(rows), step)
    if not all(done):
        raise IndexError(f"Row numbers must be between 0 and {len(array) - 1}.")
    return out
