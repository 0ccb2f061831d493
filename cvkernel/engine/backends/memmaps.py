"""Let a worker map the file behind an array, once that file has proved to hold the same values."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cvkernel.kernels.jit import Array
from cvkernel.kernels.threads import chunks

_COMPARED_BYTES = 1 << 22


class _View(NamedTuple):
    """An array's place in a file. `version` changes when the file is replaced or written to."""

    path: str
    version: tuple[int, ...]
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: np.dtype[Any]


def reduce_mapped(array: Array) -> Any:
    """Pickle any view of a memmap as its place in the file, if that holds the same values."""
    whole = array
    while isinstance(whole.base, np.ndarray):
        whole = whole.base
    if not isinstance(whole, np.memmap) or whole.filename is None or not array.size * array.ndim:
        return NotImplemented
    offset = whole.offset + array.ctypes.data - whole.ctypes.data
    with suppress(OSError, TypeError, ValueError):  # the file is gone, or shorter than it was
        path = os.fspath(whole.filename)
        view = _View(
            path, _version(Path(path).stat()), offset, array.shape, array.strides, array.dtype
        )
        if _has_same_bytes(array, _open(view)):
            return _open, (view,)
    return np.asarray(array).__reduce_ex__(5) if isinstance(array, np.memmap) else NotImplemented


def _version(status: os.stat_result) -> tuple[int, ...]:
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns


def _open(view: _View) -> Array:
    with Path(view.path).open("rb") as file:
        if _version(os.fstat(file.fileno())) != view.version:
            raise OSError(f"{view.path} has changed since the run began.")
        memory = np.memmap(file, np.uint8, "r")
    return np.ndarray(view.shape, view.dtype, memory, view.offset, view.strides)


def _has_same_bytes(first: Array, second: Array) -> bool:
    if abs(first.strides[0]) < abs(first.strides[-1]):
        first, second = first.T, second.T
    size = max(_COMPARED_BYTES * len(first) // first.nbytes, 1)
    return all(first[rows].tobytes() == second[rows].tobytes() for rows in chunks(len(first), size))
