"""The one decorator for kernels, and the array layout that they are compiled for.

Numba's cache misses edits to a helper in another file, so each kernel's helpers and constants
stay in its own file.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeAlias, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
_Function = TypeVar("_Function", bound=Callable[..., Any])


def kernel(function: _Function, *, reorder_sums: bool = False) -> _Function:
    """Compile `function` on its first call, without the GIL, and cache it on disk."""
    # "reassoc" is enough to vectorise a sum. Full fastmath would also hide NaNs.
    fastmath = {"reassoc"} if reorder_sums else False
    compiled = numba.njit(nogil=True, fastmath=fastmath, error_model="numpy")(function)
    with suppress(RuntimeError):  # a read-only install has nowhere to cache
        compiled.enable_caching()
    return cast(_Function, compiled)


def summing_kernel(function: _Function) -> _Function:
    """Compile a `kernel` whose floating-point sums may be reordered into vector lanes."""
    return kernel(function, reorder_sums=True)


def frozen(array: Array) -> Array:
    """Return a read-only view."""
    view = array.view()
    view.setflags(write=False)
    return view


def as_kernel_input(array: Array) -> Array:
    """Return `array` as kernels read it: contiguous, read-only, and of a dtype Numba knows.

    Numba compiles once per layout and read-only flag, so all inputs take this one form. The
    common dtypes are not copied.
    """
    dtype = array.dtype
    if dtype.char == "?":
        array = array.view(np.uint8)
    elif dtype.char in "eg":
        array = array.astype(np.float64)
    elif not (dtype.isnative and array.flags.aligned):
        array = array.astype(dtype.newbyteorder("="))
    return frozen(np.ascontiguousarray(array))


def plain_part(array: Array | None, rows: slice) -> Array | None:
    """Return some rows of an optional array, such as weights, as a kernel input."""
    return None if array is None else as_kernel_input(array[rows])
