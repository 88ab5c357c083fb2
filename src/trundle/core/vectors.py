"""`core.lanes` in LLVM's vector instructions, and three functions of lanes that only kernels have.

LLVM's own vectoriser gives up at a look-up or a conditional store, and leaves much of a short loop to scalar code.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils, imputils
from numba.core.datamodel import models
from numba.core.typeconv import Conversion
from numba.core.typing.npydecl import parse_dtype

from trundle.core import lanes
from trundle.core.lanes import WIDTH

_KINDS: dict[Any, ir.Type] = {
    types.boolean: ir.IntType(1),
    types.int32: ir.IntType(32),
    types.float32: ir.FloatType(),
    types.float64: ir.DoubleType(),
}
"""What a lane may hold. Of two operands, the later kind wins."""
_I32 = ir.IntType(32)
_STEPS = ir.VectorType(_I32, WIDTH)(list(range(WIDTH)))
_numba: Any = extending


class _Vector(types.Type):
    def __init__(self, kind: Any) -> None:
        self.kind, self.is_float = kind, isinstance(kind, types.Float)
        super().__init__(f"Vector({kind})")

    def unify(self, typing: Any, other: Any) -> Any:
        return _common(self, other)

    def can_convert_from(self, typing: Any, other: Any) -> Any:
        return Conversion.safe if _common(other) else None


class _Lanes(types.Type):
    """An index: a `row` if the array has rows, the first item, and the end of the loop."""

    def can_convert_from(self, typing: Any, other: Any) -> Any:
        return Conversion.safe if isinstance(other, types.Tuple) and other.types[1:] == (self,) else None


class _Loop(types.SimpleIteratorType):
    pass


_LANES, _MASK, _INDICES = _Lanes("Lanes"), _Vector(types.boolean), _Vector(types.int32)
_LOOP = _Loop("Loop", _LANES)


@_numba.register_model(_Vector)
def _vector_model(manager: Any, vector: _Vector) -> Any:
    return models.PrimitiveModel(manager, vector, ir.VectorType(_KINDS[vector.kind], WIDTH))


@_numba.register_model(_Lanes)
def _lanes_model(manager: Any, index: _Lanes) -> Any:
    return models.StructModel(manager, index, [(name, types.intp) for name in ("row", "first", "stop")])


@_numba.register_model(_Loop)
def _loop_model(manager: Any, loop: _Loop) -> Any:
    return models.StructModel(manager, loop, [("first", types.EphemeralPointer(types.intp)), ("stop", types.intp)])


def _lane_kind(number: Any, wide: Any = types.float32) -> Any:
    if isinstance(number, types.Float):
        return min(number, wide)
    return types.boolean if isinstance(number, types.Boolean) else types.int32


def _common(*operands: Any, least: Any = types.boolean) -> Any:
    """The vector that these vectors and numbers make together, or None."""
    if not all(isinstance(operand, _Vector | types.Float | types.Integer | types.Boolean) for operand in operands):
        return None
    kinds = [operand.kind if isinstance(operand, _Vector) else _lane_kind(operand) for operand in operands]
    return _Vector(max(least, *kinds, key=list(_KINDS).index))


def _splat(builder: Any, number: Any) -> Any:
    vector = builder.insert_element(ir.VectorType(number.type, WIDTH)(None), number, _I32(0))
    return builder.shuffle_vector(vector, vector, _STEPS.type(None))


def _convert(builder: Any, value: Any, element: Any, signed: bool = True) -> Any:
    held, to = value.type.element, ir.VectorType(element, WIDTH)
    if held == element:
        return value
    if not isinstance(held, ir.IntType):
        name = "fptosi" if isinstance(element, ir.IntType) else "fpext" if held == ir.FloatType() else "fptrunc"
    elif not isinstance(element, ir.IntType):
        name = "sitofp" if held.width > 1 else "uitofp"
    else:
        name = "trunc" if held.width > element.width else "sext" if signed and held.width > 1 else "zext"
    return getattr(builder, name)(value, to)


@_numba.lower_cast(types.Number, _Vector)
@_numba.lower_cast(types.Boolean, _Vector)
def _from_number(context: Any, builder: Any, given: Any, to: _Vector, value: Any) -> Any:
    return _splat(builder, context.cast(builder, value, given, to.kind))


@_numba.lower_cast(_Vector, _Vector)
def _from_vector(context: Any, builder: Any, given: _Vector, to: _Vector, value: Any) -> Any:
    return _convert(builder, value, _KINDS[to.kind])


def _call(builder: Any, name: str, result: Any, *arguments: Any, pointer: str = "") -> Any:
    """An LLVM intrinsic, for the first vector among `result` and `arguments`."""
    kinds = [argument.type for argument in arguments]
    element = next(kind for kind in (result, *kinds) if isinstance(kind, ir.VectorType)).element
    name = f"llvm.{name}.v{WIDTH}{element.intrinsic_name}{pointer}"
    return builder.call(cgutils.get_or_insert_function(builder.module, ir.FunctionType(result, kinds), name), arguments)


def _define(function: Any, signature: Callable[..., Any], *taken: Any) -> Callable[[Any], Any]:
    """Let kernels call `function` where `signature` gives one. Its code gets the arguments cast to that."""
    _numba.type_callable(function)(lambda typing: signature)
    return _numba.lower_builtin(function, *taken)


def _elementwise(function: Any, count: int, code: Callable[..., Any], least: Any, result: Any = None) -> None:
    def signature(*operands: Any) -> Any:
        if len(operands) == count and any(isinstance(operand, _Vector) for operand in operands):
            return (both := _common(*operands, least=least)) and (result or both)(*[both] * count)
        return None

    typer = (lambda one: signature(one)) if count == 1 else (lambda one, other: signature(one, other))
    lowering = _define(function, typer, *[_Vector] * count)
    lowering(lambda context, builder, types, values: code(builder, types.args[0].is_float, *values))


def _instruction(whole: str, floating: str, builder: Any, is_float: bool, *values: Any) -> Any:
    return getattr(builder, floating if is_float else whole)(*values)


def _compare(symbol: str, builder: Any, is_float: bool, one: Any, other: Any) -> Any:
    return (builder.fcmp_ordered if is_float else builder.icmp_signed)(symbol, one, other)


def _extreme(symbol: str, builder: Any, is_float: bool, one: Any, other: Any) -> Any:
    return builder.select(_compare(symbol, builder, is_float, other, one), other, one)


def _rounding(name: str, builder: Any, is_float: bool, value: Any) -> Any:
    return _call(builder, name, value.type, value)


for _name, _whole, _floating, _least in (
    ("add", "add", "fadd", types.int32),
    ("sub", "sub", "fsub", types.int32),
    ("mul", "mul", "fmul", types.int32),
    ("truediv", "", "fdiv", types.float32),
    ("and", "and_", "", types.boolean),
    ("or", "or_", "", types.boolean),
):
    for _function in getattr(operator, f"__{_name}__"), getattr(operator, f"__i{_name}__"):
        _elementwise(_function, 2, functools.partial(_instruction, _whole, _floating), _least)
for _name, _symbol in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "=="}.items():
    _elementwise(getattr(operator, _name), 2, functools.partial(_compare, _symbol), types.int32, _MASK)
for _function, _symbol in (np.minimum, "<"), (lanes.lower, "<"), (np.maximum, ">"):
    _elementwise(_function, 2, functools.partial(_extreme, _symbol), types.int32)
for _function, _name in (abs, "fabs"), (np.sqrt, "sqrt"), (np.floor, "floor"):
    _elementwise(_function, 1, functools.partial(_rounding, _name), types.float32)
_elementwise(operator.neg, 1, functools.partial(_instruction, "neg", "fneg"), types.int32)
_elementwise(operator.invert, 1, functools.partial(_instruction, "not_", ""), types.boolean)
_elementwise(lanes.truncate, 1, lambda builder, _, value: _convert(builder, value, _I32), types.float32, _INDICES)


@_define(lanes.pick, lambda mask, yes, no: (both := _common(yes, no)) and both(_MASK, both, both), *[_Vector] * 3)
def _pick(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.select(*values)


@_define(lanes.spread, lambda number: _common(number)(_common(number)), _Vector)
def _spread(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return values[0]


def _reduce(step: Callable[..., Any], context: Any, builder: Any, signature: Any, values: Any) -> Any:
    vector, apart = values[0], WIDTH
    while apart := apart // 2:
        swapped = builder.shuffle_vector(vector, vector, _STEPS.type([lane ^ apart for lane in range(WIDTH)]))
        vector = step(builder, signature.args[0].is_float, vector, swapped)
    return builder.extract_element(vector, _I32(0))


for _function, _step in (
    (lanes.smallest, functools.partial(_extreme, "<")),
    (lanes.total, functools.partial(_instruction, "add", "fadd")),
):
    _define(_function, lambda vector: vector.kind(vector), _Vector)(functools.partial(_reduce, _step))


def _index(context: Any, builder: Any, first: Any, stop: Any) -> Any:
    at = context.make_helper(builder, _LANES)
    at.first, at.stop = first, stop
    return at._getvalue()


@_define(lanes.lanes, lambda count: _LOOP(types.intp), types.intp)
def _begin_loop(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    loop = context.make_helper(builder, _LOOP)
    loop.first, loop.stop = cgutils.alloca_once_value(builder, values[0].type(0)), values[0]
    return loop._getvalue()


@_numba.lower_builtin("iternext", _Loop)
@imputils.iternext_impl(imputils.RefType.UNTRACKED)
def _next(context: Any, builder: Any, signature: Any, values: Any, result: Any) -> None:
    loop = context.make_helper(builder, _LOOP, values[0])
    first = builder.load(loop.first)
    result.set_valid(builder.icmp_signed("<", first, loop.stop))
    result.yield_(_index(context, builder, first, loop.stop))
    builder.store(builder.add(first, first.type(WIDTH), flags=["nsw"]), loop.first)


@_define(lanes.numbers, lambda at: _INDICES(_LANES), _Lanes)
def _numbers(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    first = builder.trunc(context.make_helper(builder, _LANES, values[0]).first, _I32)
    return builder.add(_splat(builder, first), _STEPS)


@_numba.lower_cast(types.BaseTuple, _Lanes)
def _in_row(context: Any, builder: Any, given: Any, to: _Lanes, value: Any) -> Any:
    row, at = cgutils.unpack_tuple(builder, value)
    return builder.insert_value(at, context.cast(builder, row, given[0], types.intp), 0)


def _held(array: Any, index: Any) -> Any:
    """The vector that `array[index]` gives, if the index is of lanes."""
    if not isinstance(array, types.Array) or array.layout != "C":
        return None
    in_row = array.ndim == 2 and _LANES.can_convert_from(None, index)
    fits = in_row or index == _LANES or (index == _INDICES and array.ndim == 1)
    return _Vector(_lane_kind(array.dtype, types.float64)) if fits else None


def _loading(array: Any, index: Any) -> Any:
    if isinstance(array, _Vector):
        return array.kind(array, types.intp)
    return (vector := _held(array, index)) and vector(array, _INDICES if index == _INDICES else _LANES)


def _storing(array: Any, index: Any, value: Any) -> Any:
    return (vector := _held(array, index)) and types.none(array, _LANES, vector)


def _locate(context: Any, builder: Any, signature: Any, values: Any) -> tuple[Any, Any, Any]:
    """A pointer to the first lane's item, whether all lanes have one, and a mask of those that do."""
    array = context.make_array(signature.args[0])(context, builder, values[0])
    at = context.make_helper(builder, _LANES, values[1])
    start = builder.mul(at.row, builder.extract_value(array.shape, signature.args[0].ndim - 1))
    left = builder.sub(at.stop, at.first)
    mask = builder.icmp_signed("<", _STEPS, _splat(builder, builder.trunc(left, _I32)))
    return (
        builder.gep(array.data, [builder.add(start, at.first)]),
        builder.icmp_signed(">=", left, left.type(WIDTH)),
        mask,
    )


@_define(operator.getitem, _loading, types.Array, _Lanes)
def _load(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    (item, full, mask), dtype = _locate(context, builder, signature, values), signature.args[0].dtype
    stored = ir.VectorType(context.get_data_type(dtype), WIDTH)
    place, loaded = builder.bitcast(item, stored.as_pointer()), cgutils.alloca_once(builder, stored)
    with builder.if_else(full, likely=True) as (whole, partly):
        with whole:
            builder.store(builder.load(place, align=1), loaded)
        with partly:
            spare = _splat(builder, builder.load(item))
            builder.store(_call(builder, "masked.load", stored, place, _I32(1), mask, spare, pointer=".p0"), loaded)
    return _convert(builder, builder.load(loaded), _KINDS[signature.return_type.kind], getattr(dtype, "signed", False))


@_numba.lower_builtin(operator.getitem, types.Array, _Vector)
def _gather(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Item by item, since many processors' own gathers are slower. Indices are not negative."""
    array, dtype = context.make_array(signature.args[0])(context, builder, values[0]), signature.args[0].dtype
    kind = signature.return_type.kind
    loaded = ir.VectorType(_KINDS[kind], WIDTH)(None)
    for lane in map(_I32, range(WIDTH)):
        index = builder.zext(builder.extract_element(values[1], lane), cgutils.intp_t)
        item = context.unpack_value(builder, dtype, builder.gep(array.data, [index]))
        loaded = builder.insert_element(loaded, context.cast(builder, item, dtype, kind), lane)
    return loaded


@_numba.lower_builtin(operator.getitem, _Vector, types.intp)
def _extract(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.extract_element(*values)


class _Volatile(ir.StoreInstr):
    """Or LLVM makes a masked store of `a[at] = pick(mask, new, a[at])`, which is slow on AMD's Zen 2."""

    def descr(self, text: list[str]) -> None:
        super().descr(text)
        text[-1] = text[-1].replace("store", "store volatile", 1)


@_define(operator.setitem, _storing, types.Array, _Lanes, _Vector)
def _store(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    item, full, mask = _locate(context, builder, signature, values)
    value = _convert(builder, values[2], context.get_data_type(signature.args[0].dtype))
    place = builder.bitcast(item, value.type.as_pointer())
    with builder.if_else(full, likely=True) as (whole, partly):
        with whole:
            builder.store(value, place, align=1).__class__ = _Volatile
        with partly:
            _call(builder, "masked.store", ir.VoidType(), value, place, _I32(1), mask, pointer=".p0")
    return context.get_dummy_value()


def _making(shape: Any, kind: Any) -> Any:
    flat = isinstance(shape, types.Integer)
    return types.Array(parse_dtype(kind), 1 if flat else 2, "C")(
        types.intp if flat else types.UniTuple(types.intp, 2), kind
    )


@_define(lanes.local, _making, types.Any, types.Any)
def _local(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    kind = signature.return_type
    shape, item = (
        [values[0]] if kind.ndim == 1 else cgutils.unpack_tuple(builder, values[0]),
        context.get_data_type(kind.dtype),
    )
    array, size = context.make_array(kind)(context, builder), cgutils.intp_t(context.get_abi_sizeof(item))
    data = builder.alloca(item, functools.reduce(builder.mul, shape))
    data.align = 4 * WIDTH
    strides = [builder.mul(shape[-1], size), size][-kind.ndim :]
    context.populate_array(array, data=data, shape=shape, strides=strides, itemsize=size, meminfo=None)
    return array._getvalue()


@_numba.intrinsic
def lanes_from(typing: Any, first: Any, stop: Any) -> Any:
    """One vector's index, from the item `first`. Items from `stop` on are spare."""
    return _LANES(types.intp, types.intp), lambda context, builder, _, values: _index(context, builder, *values)


@_numba.intrinsic
def block(typing: Any, first: Any) -> Any:
    """A full vector's index, from the item `first`."""

    def code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _index(context, builder, values[0], builder.add(values[0], values[0].type(WIDTH)))

    return _LANES(types.intp), code


@_numba.intrinsic
def bits(typing: Any, mask: Any) -> Any:
    """An integer with a bit set for each true lane."""

    def code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.zext(builder.bitcast(values[0], ir.IntType(WIDTH)), cgutils.intp_t)

    return types.intp(_MASK), code
