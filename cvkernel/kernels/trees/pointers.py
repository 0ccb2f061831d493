"""Bare pointers and a few single instructions for the tree kernel.

Most nodes hold a handful of rows, so an array's reference counts and its test for a negative index
would cost as much as the work, and they double the time to compile. With Numba's bounds checks on,
a pointer is an array again, and is checked.
"""

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar, cast

import numba
from llvmlite import ir
from numba.core import types
from numba.core.compiler import Compiler
from numba.extending import intrinsic

Pointer: TypeAlias = Any
BLOCK = 16
_Function = TypeVar("_Function", bound=Callable[..., Any])
_CHECKED = bool(numba.config.BOUNDSCHECK)


class _Unoptimised(Compiler):  # type: ignore[misc]
    """Leaves LLVM's passes to the kernel. Numba would run them again at each level of calls."""

    def compile_extra(self, function: Any) -> Any:
        self.state.library = self.state.targetctx.codegen().create_library(function.__name__)
        self.state.library._optimize_final_module = lambda: None
        return super().compile_extra(function)


def helper(function: _Function) -> _Function:
    """Compile a part of a kernel, which is cached with its caller and can't make new arrays."""
    options = dict.fromkeys(("no_cpython_wrapper", "no_cfunc_wrapper", "forceinline"), True)
    compile_ = numba.njit(
        error_model="numpy", _nrt=_CHECKED, pipeline_class=_Unoptimised, **options
    )
    return cast(_Function, compile_(function))


def _at(_: Any, source: Any, start: Any) -> Any:
    """Point at `source[start:]`, for a flat array or a pointer."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = values[0]
        if isinstance(source, types.Array):
            first = context.make_array(source)(context, builder, first).data
        return builder.gep(first, [values[1]])

    return types.CPointer(source.dtype)(source, types.intp), generate


def _pointers(_: Any, arrays: Any) -> Any:
    """Copy a named tuple, with a pointer in place of each flat array."""
    kinds = [types.CPointer(k.dtype) if isinstance(k, types.Array) else k for k in arrays]

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        parts = [builder.extract_value(values[0], i) for i in range(len(arrays))]
        for i, kind in enumerate(arrays):
            if isinstance(kind, types.Array):
                parts[i] = context.make_array(kind)(context, builder, parts[i]).data
        return context.make_tuple(builder, signature.return_type, parts)

    return types.BaseTuple.from_types(kinds, arrays.instance_class)(arrays), generate


def _count_below(_: Any, source: Any, bound: Any) -> Any:
    """Count the next `BLOCK` integers that are less than `bound`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind, lanes = ir.VectorType(values[1].type, BLOCK), ir.VectorType(ir.IntType(32), BLOCK)
        block = builder.load(builder.bitcast(values[0], kind.as_pointer()), align=1)
        first = builder.insert_element(kind(None), values[1], ir.IntType(32)(0))
        below = builder.icmp_signed("<", block, builder.shuffle_vector(first, first, lanes(None)))
        count = builder.ctpop(builder.bitcast(below, ir.IntType(BLOCK)))
        return builder.zext(count, context.get_value_type(types.intp))

    return types.intp(source, source.dtype), generate


def _count_bits(_: Any, word: Any) -> Any:
    return types.int64(types.int64), lambda _, builder, __, values: builder.ctpop(values[0])


def _pick(_: Any, test: Any, yes: Any, no: Any) -> Any:
    """Choose without a jump, where the test is as good as random."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        chosen = builder.select(*values)
        chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
        return chosen

    return types.int64(types.boolean, types.int64, types.int64), generate


at, pointers = intrinsic(_at), intrinsic(_pointers)
count_below, count_bits, pick = map(intrinsic, (_count_below, _count_bits, _pick))
if _CHECKED:
    at = helper(lambda source, start: source[start:])
    pointers = helper(lambda arrays: arrays)
    count_below = helper(lambda source, bound: sum([source[i] < bound for i in range(BLOCK)]))
