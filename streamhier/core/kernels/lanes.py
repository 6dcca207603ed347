"""Eight float32 lanes as one value inside kernels, and a few other instructions that numba does not expose.

LLVM keeps such a value in a register on any processor. Written as loops, the same sums go through memory at every
step. Multiplies and adds are never fused, so that all machines compute the same model.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic as _intrinsic
from numba.extending import lower_builtin, models, register_model, type_callable

LANES = 8
intrinsic: Any = _intrinsic
_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_INT = ir.IntType(32)
_PERMUTE = "llvm.x86.avx2.permd"


class _Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Lanes")


_lanes = _Lanes()


@register_model(_Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


def _address(context: Any, builder: Any, signature: Any, arguments: Any, at: int = 0) -> Any:
    """Of the item that the arguments `at` and `at + 1`, an array and an index, name."""
    data = context.make_array(signature.args[at])(context, builder, arguments[at]).data
    return builder.gep(data, [context.cast(builder, arguments[at + 1], signature.args[at + 1], types.intp)])


def _broadcast(builder: Any, scalar: Any) -> Any:
    vector = builder.insert_element(ir.VectorType(scalar.type, LANES)(ir.Undefined), scalar, _INT(0))
    return builder.shuffle_vector(vector, vector, ir.VectorType(_INT, LANES)([0] * LANES))


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """array.flat[index : index + 8]"""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = builder.bitcast(_address(context, builder, signature, arguments), _VECTOR.as_pointer())
        return builder.load(pointer, align=4, typ=_VECTOR)

    return (_lanes(array, index), emit) if array.dtype == types.float32 else None


@intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    """array.flat[index : index + 8] = value"""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer = builder.bitcast(_address(context, builder, signature, arguments), _VECTOR.as_pointer())
        builder.store(arguments[2], pointer, align=4)

    return (types.void(array, index, _lanes), emit) if array.dtype == types.float32 else None


@intrinsic
def spread(_: Any, number: Any) -> Any:
    """The number in every lane."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _broadcast(builder, context.cast(builder, arguments[0], signature.args[0], types.float32))

    return _lanes(number), emit


@intrinsic
def larger(_: Any, left: Any, right: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *arguments), *arguments)

    return _lanes(_lanes, _lanes), emit


@intrinsic
def root(_: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(_VECTOR, [_VECTOR])
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, "llvm.sqrt.v8f32"), arguments)

    return _lanes(_lanes), emit


@intrinsic
def above(_: Any, left: Any, right: Any) -> Any:
    """A mask with bit i set where lane i of `left` is the greater."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.zext(builder.bitcast(builder.fcmp_ordered(">", *arguments), ir.IntType(LANES)), ir.IntType(64))

    return types.int64(_lanes, _lanes), emit


@intrinsic
def matching(_: Any, words: Any, index: Any, shift: Any, tag: Any) -> Any:
    """A mask with bit i set where words[index + i] >> shift == tag, for eight uint32 words."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.VectorType(_INT, LANES)
        pointer = builder.bitcast(_address(context, builder, signature, arguments), kind.as_pointer())
        shifts, tags = (_broadcast(builder, argument) for argument in arguments[2:])
        equal = builder.icmp_unsigned("==", builder.lshr(builder.load(pointer, align=4, typ=kind), shifts), tags)
        return builder.zext(builder.bitcast(equal, ir.IntType(LANES)), ir.IntType(64))

    return (types.int64(words, index, types.uint32, types.uint32), emit) if words.dtype == types.uint32 else None


@intrinsic
def permute(_: Any, words: Any, index: Any, orders: Any, order: Any, target: Any, at: Any) -> Any:
    """target[at + i] = words[index + orders[order + i]], for eight uint32 words and orders below 8."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        kind = ir.VectorType(_INT, LANES)
        source, order, target = (
            builder.bitcast(_address(context, builder, signature, arguments, first), kind.as_pointer())
            for first in (0, 2, 4)
        )
        found, lanes = (builder.load(pointer, align=4, typ=kind) for pointer in (source, order))
        if "+avx2" in context.codegen().magic_tuple()[2].split(","):  # LLVM has no portable name for this.
            declared = ir.FunctionType(kind, [kind, kind])
            kept = builder.call(cgutils.get_or_insert_function(builder.module, declared, _PERMUTE), [found, lanes])
        else:
            kept = kind(ir.Undefined)
            for lane in map(_INT, range(LANES)):
                word = builder.extract_element(found, builder.extract_element(lanes, lane))
                kept = builder.insert_element(kept, word, lane)
        builder.store(kept, target, align=4)

    return types.void(words, index, orders, order, target, at), emit


@intrinsic
def lowest_bit(_: Any, mask: Any) -> Any:
    """The position of the lowest set bit."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.IntType(1)(0))

    return types.int64(types.int64), emit


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start fetching array.flat[index]. Any index is safe."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer = builder.bitcast(_address(context, builder, signature, arguments), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT, _INT, _INT])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [pointer, _INT(0), _INT(3), _INT(1)])

    return types.void(array, index), emit


def _define(operation: Any, instruction: str) -> None:
    """At numba's lowest level: `overload` would compile a function for each use."""

    @type_callable(operation)
    def typer(_: Any) -> Any:
        return lambda left, right: _lanes if left == right == _lanes else None

    @lower_builtin(operation, _Lanes, _Lanes)
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return getattr(builder, instruction)(*arguments)


for _operation, _instruction in ("add", "fadd"), ("sub", "fsub"), ("mul", "fmul"), ("truediv", "fdiv"):
    _define(getattr(operator, _operation), _instruction)
