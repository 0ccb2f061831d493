"""Four float64 values in one vector register, for loops too short for the compiler to vectorise.

`Lanes` mix with plain numbers in `+ - * /`. LLVM lowers them to whatever the processor has.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar, cast

import numba
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, models, overload, register_model

LANES = 4
Lanes: TypeAlias = Any
_Function = TypeVar("_Function", bound=Callable[..., Any])
_VECTOR, _INDEX = ir.VectorType(ir.DoubleType(), LANES), ir.IntType(32)


def helper(function: _Function) -> _Function:
    """Compile a part of a kernel, which is cached with its caller and can't make new arrays.

    So it need not count references, which would cost a tenth of a pass.
    """
    options = dict.fromkeys(("no_cpython_wrapper", "no_cfunc_wrapper", "forceinline"), True)
    compile_ = numba.njit(error_model="numpy", fastmath={"contract"}, _nrt=False, **options)
    return cast(_Function, compile_(function))


class _LanesType(types.Type):  # type: ignore[misc]
    pass


_lanes = _LanesType("Lanes")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _shuffle(builder: Any, left: Any, right: Any, *order: int) -> Any:
    return builder.shuffle_vector(left, right, ir.VectorType(_INDEX, LANES)(list(order)))


def _as_vector(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    if kind == _lanes:
        return value
    number = context.cast(builder, value, kind, types.float64)
    first = builder.insert_element(_VECTOR(None), number, _INDEX(0))
    return _shuffle(builder, first, first, 0, 0, 0, 0)


def _operation(emit: Callable[..., Any], *kinds: Any, gives: Any = _lanes) -> Any:
    """Type an operation that `emit` builds from vectors. A number stands for four of itself."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, *(_as_vector(context, builder, *pair) for pair in pairs))

    return gives(*kinds), generate


def _define(symbol: Any, instruction: str) -> None:
    def emit(builder: Any, left: Any, right: Any) -> Any:
        return getattr(builder, instruction)(left, right, flags=("contract",))

    apply = intrinsic(lambda _, left, right: _operation(emit, left, right))
    overload(symbol)(lambda a, b: (lambda a, b: apply(a, b)) if _lanes in (a, b) else None)


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define(getattr(operator, _name), _instruction)
_define(operator.iadd, "fadd")


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    kind, index = signature.args[0], list(values[1:3])
    array = context.make_array(kind)(context, builder, values[0])
    if context.enable_boundscheck:
        start = builder.add(builder.mul(index[0], builder.extract_value(array.shape, 1)), index[1])
        for place in (start, builder.add(start, start.type(LANES - 1))):
            cgutils.do_boundscheck(context, builder, place, array.nitems)
    first = cgutils.get_item_pointer(context, builder, kind, array, index)
    vector = ir.VectorType(context.get_data_type(kind.dtype), LANES)
    return builder.bitcast(first, vector.as_pointer())


def _load(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """Read four values of a C-ordered float matrix, which may run on into the next rows."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        found = builder.load(_address(context, builder, signature, values), align=1)
        return found if matrix.dtype == types.float64 else builder.fpext(found, _VECTOR)

    return _lanes(matrix, types.intp, types.intp), generate


def _store(_: Any, matrix: Any, row: Any, column: Any, lanes: Any) -> Any:
    """Write `matrix[row, column : column + 4]` in a C-ordered float64 matrix."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[3], _address(context, builder, signature, values), align=1)

    return types.void(matrix, types.intp, types.intp, lanes), generate


def _prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Start to fetch the memory `offset` bytes into an array. Past its end, nothing happens."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        start = context.make_array(array)(context, builder, values[0]).data
        address = cgutils.pointer_add(builder, start, values[1], cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [address.type, _INDEX, _INDEX, _INDEX])
        fetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(fetch, [address, _INDEX(0), _INDEX(2), _INDEX(1)])

    return types.void(array, types.intp), generate


def _repeat(_: Any, number: Any) -> Any:
    """Put a number in each lane."""
    return _operation(lambda builder, vector: vector, number)


def _if_greater(_: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    """Choose `then if left > right else otherwise`, lane by lane."""

    def emit(builder: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", left, right), then, otherwise)

    return _operation(emit, left, right, then, otherwise)


def _as_exponent(_: Any, lanes: Any) -> Any:
    """Move the low bits of each lane to where a float keeps its exponent."""

    def emit(builder: Any, vector: Any) -> Any:
        words = ir.VectorType(ir.IntType(64), LANES)
        shifted = builder.shl(builder.bitcast(vector, words), words([52] * LANES))
        return builder.bitcast(shifted, _VECTOR)

    return _operation(emit, lanes)


def _totals(_: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """Return the sums of four vectors, one in each lane."""

    def emit(builder: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
        def add(left: Any, right: Any, *orders: tuple[int, ...]) -> Any:
            return builder.fadd(*(_shuffle(builder, left, right, *order) for order in orders))

        pairs = (0, 4, 2, 6), (1, 5, 3, 7)
        return add(add(a, b, *pairs), add(c, d, *pairs), (0, 1, 4, 5), (2, 3, 6, 7))

    return _operation(emit, a, b, c, d)


def _total(_: Any, lanes: Any) -> Any:
    """Return the sum of the lanes."""

    def emit(builder: Any, vector: Any) -> Any:
        a, b, c, d = (builder.extract_element(vector, _INDEX(lane)) for lane in range(LANES))
        return builder.fadd(builder.fadd(a, b), builder.fadd(c, d))

    return _operation(emit, lanes, gives=types.float64)


load, store, prefetch, repeat = map(intrinsic, (_load, _store, _prefetch, _repeat))
if_greater, as_exponent, totals, total = map(
    intrinsic, (_if_greater, _as_exponent, _totals, _total)
)
