"""Eight numbers in one vector register, for loops that are too short for LLVM to vectorise.

`Lanes` mix with plain numbers in arithmetic and comparisons, and round as plain numbers do. A load
or a store takes all eight, so each buffer has that many to spare.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 8
Lanes: TypeAlias = Any
_INDEX = ir.IntType(32)


class _Lanes(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any):
        self.dtype = dtype
        super().__init__(f"TreeLanes({dtype})")


def _model(manager: Any, kind: _Lanes) -> Any:
    vector = ir.VectorType(manager.lookup(kind.dtype).get_value_type(), LANES)
    return models.PrimitiveModel(manager, kind, vector)


register_model(_Lanes)(_model)
_MASK = _Lanes(types.boolean)


def _on_vectors(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Lower an operation, in which a number stands for eight of itself, of the last lanes' type."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kinds = [kind for kind in signature.args if isinstance(kind, _Lanes) and kind != _MASK]
        own, vectors = (kinds or [signature.return_type])[-1], list(values)
        for i, kind in enumerate(signature.args):
            if not isinstance(kind, _Lanes):
                number = context.cast(builder, values[i], kind, own.dtype)
                first = builder.insert_element(context.get_value_type(own)(None), number, _INDEX(0))
                vectors[i] = builder.shuffle_vector(
                    first, first, ir.VectorType(_INDEX, LANES)(None)
                )
        return emit(builder, *vectors)

    return generate


def _compare(symbol: str, builder: Any, left: Any, right: Any) -> Any:
    is_whole = isinstance(left.type.element, ir.IntType)
    return (builder.icmp_signed if is_whole else builder.fcmp_ordered)(symbol, left, right)


def _define(function: Any, emit: Callable[..., Any], gives: Any = None) -> None:
    def result(left: Any, right: Any) -> Any:
        return next((gives or kind for kind in (left, right) if isinstance(kind, _Lanes)), None)

    type_callable(function)(lambda _: result)
    for kinds in ((_Lanes, _Lanes), (_Lanes, types.Number), (types.Number, _Lanes)):
        lower_builtin(function, *kinds)(_on_vectors(emit))


for _name, _emit in {
    "add": "fadd",
    "sub": "fsub",
    "mul": "fmul",
    "truediv": "fdiv",
    "and_": "and_",
}.items():
    _define(getattr(operator, _name), getattr(ir.IRBuilder, _emit))
for _name, _symbol in {"lt": "<", "le": "<=", "eq": "==", "ge": ">=", "gt": ">"}.items():
    _define(getattr(operator, _name), partial(_compare, _symbol), _MASK)


def _address(context: Any, builder: Any, kind: Any, source: Any, start: Any, size: int) -> Any:
    if isinstance(kind, types.Array):  # as with bounds checks on
        array = context.make_array(kind)(context, builder, source)
        for place in (start, builder.add(start, start.type(size - 1))):
            cgutils.do_boundscheck(context, builder, place, array.nitems)
        source = array.data
    vector = ir.VectorType(context.get_data_type(kind.dtype), size)
    return builder.bitcast(builder.gep(source, [start]), vector.as_pointer())


def _load(_: Any, source: Any, start: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(
            _address(context, builder, source, values[0], values[1], LANES), align=1
        )

    return _Lanes(source.dtype)(source, types.intp), generate


def _store(_: Any, target: Any, start: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        array, place, vector = values
        builder.store(vector, _address(context, builder, target, array, place, LANES), align=1)

    return types.void(target, types.intp, _Lanes(target.dtype)), generate


def _gather(_: Any, source: Any, places: Any) -> Any:
    """Read `source[place]` for each lane. The processor's own instruction for that is slower."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        found = context.get_value_type(signature.return_type)(None)
        for lane in map(_INDEX, range(LANES)):
            place = builder.sext(builder.extract_element(values[1], lane), ir.IntType(64))
            one = builder.load(_address(context, builder, source, values[0], place, 1), align=1)
            found = builder.insert_element(found, builder.extract_element(one, _INDEX(0)), lane)
        return found

    return _Lanes(source.dtype)(source, places), generate


def _first(_: Any, count: Any) -> Any:
    """Mark the first `count` lanes."""

    def emit(builder: Any, counts: Any) -> Any:
        return builder.icmp_signed("<", counts.type(list(range(LANES))), counts)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _on_vectors(emit)(context, builder, _Lanes(types.int32)(types.intp), values)

    return _MASK(types.intp), generate


def _where(_: Any, mask: Any, yes: Any, no: Any) -> Any:
    kind = yes if isinstance(yes, _Lanes) else no
    return kind(mask, yes, no), _on_vectors(ir.IRBuilder.select)


def _repeat(_: Any, number: Any) -> Any:
    return _Lanes(number)(number), _on_vectors(lambda builder, lanes: lanes)


def _extreme(symbol: str, builder: Any, left: Any, right: Any) -> Any:
    return builder.select(_compare(symbol, builder, left, right), left, right)


def _reduction(combine: Callable[..., Any]) -> Any:
    def emit(builder: Any, lanes: Any) -> Any:
        for step in (4, 2, 1):
            order = ir.VectorType(_INDEX, LANES)([lane ^ step for lane in range(LANES)])
            lanes = combine(builder, lanes, builder.shuffle_vector(lanes, lanes, order))
        return builder.extract_element(lanes, _INDEX(0))

    return intrinsic(lambda _, lanes: (lanes.dtype(lanes), _on_vectors(emit)))


load, store, gather = map(intrinsic, (_load, _store, _gather))
first, where, repeat = map(intrinsic, (_first, _where, _repeat))
total, least, most = map(
    _reduction, (ir.IRBuilder.fadd, partial(_extreme, "<"), partial(_extreme, ">"))
)
