"""The one decorator for kernels, and the array layout that they are compiled for.

Numba's cache misses edits to a helper in another file, so each kernel's helpers and constants
stay in its own file.
"""

import gc
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar, cast

import numba
import numpy as np
from numba.core.compiler import Compiler
from numpy.typing import NDArray

from cvkernel.kernels import waiting
from cvkernel.kernels.cache import KernelCache

Array: TypeAlias = NDArray[Any]
_Function = TypeVar("_Function", bound=Callable[..., Any])


class _Compiler(Compiler):  # type: ignore[misc]
    def compile_extra(self, function: Callable[..., Any]) -> Any:
        collects = gc.isenabled()
        gc.disable()  # it would take an eighth of the time, to find little
        try:
            with waiting.explained():
                return super().compile_extra(function)
        finally:
            if collects:
                gc.enable()


def kernel(function: _Function, *, reorder_sums: bool = False) -> _Function:
    """Compile `function` on its first call, without the GIL, and cache it on disk."""
    compiled = numba.njit(
        nogil=True,
        # "reassoc" is enough to vectorise a sum. Full fastmath would also hide NaNs.
        fastmath={"reassoc"} if reorder_sums else False,
        error_model="numpy",
        no_cfunc_wrapper=True,  # no kernel is passed as a value, and this compiles sooner
        pipeline_class=_Compiler,
    )(function)
    compiled._cache = KernelCache(function)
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
