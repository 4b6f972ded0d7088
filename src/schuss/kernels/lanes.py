"""Eight float64 values as one Numba type, and a prefetch hint.

Rows of a table are short. LLVM's own vectoriser leaves most of such a row to a scalar remainder loop, so
row primitives spell their vectors out and mask the last one. LLVM splits them up on narrower processors.
Positions count elements from the start of a C-ordered array. With NUMBA_BOUNDSCHECK=1 they are checked.
"""

import operator
from collections.abc import Callable, Iterator
from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

WIDTH = 8
_INT32, _INT64 = ir.IntType(32), ir.IntType(64)
_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)
_FAST = ("reassoc", "contract")

_intrinsic: Callable[[Any], Callable[..., Any]] = intrinsic


class _Lanes(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__("Lanes")


_LANES = _Lanes()


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


def _call(builder: Any, name: str, result: Any, arguments: list[Any], **options: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments, **options)


def _repeat(builder: Any, value: Any) -> Any:
    empty = ir.Constant(ir.VectorType(value.type, WIDTH), ir.Undefined)
    first = builder.insert_element(empty, value, _INT32(0))
    return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(_INT32, WIDTH), None))


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> tuple[Any, Any, Any]:
    """The pointer for (array, position, count, ...), the type there, and the mask of the first `count` lanes."""
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    position, count = arguments[1:3]
    if config.BOUNDSCHECK:
        used = builder.select(builder.icmp_signed("<", count, _INT64(WIDTH)), count, _INT64(WIDTH))
        with builder.if_then(builder.icmp_signed(">", used, _INT64(0))):
            for end in (position, builder.add(position, builder.sub(used, _INT64(1)))):
                cgutils.do_boundscheck(context, builder, end, array.nitems)
    vector = ir.VectorType(context.get_data_type(signature.args[0].dtype), WIDTH)
    lanes = ir.Constant(ir.VectorType(_INT64, WIDTH), list(range(WIDTH)))
    mask = builder.icmp_signed("<", lanes, _repeat(builder, count))
    return builder.bitcast(builder.gep(array.data, [position]), vector.as_pointer()), vector, mask


@_intrinsic
def load(typing: Any, array: Any, position: Any, count: Any) -> Any:
    """Up to `count` values from a float32 or float64 array; the other lanes are zero."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer, vector, mask = _address(context, builder, signature, arguments)
        name = f"llvm.masked.load.v{WIDTH}f{array.dtype.bitwidth}.p0"
        values = _call(builder, name, vector, [pointer, _INT32(1), mask, ir.Constant(vector, None)])
        return values if vector == _VECTOR else builder.fpext(values, _VECTOR)

    return _LANES(array, types.int64, types.int64), generate


@_intrinsic
def store(typing: Any, array: Any, position: Any, count: Any, values: Any) -> Any:
    """Write up to `count` lanes to a float32 or float64 array."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer, vector, mask = _address(context, builder, signature, arguments)
        name = f"llvm.masked.store.v{WIDTH}f{array.dtype.bitwidth}.p0"
        values = arguments[3] if vector == _VECTOR else builder.fptrunc(arguments[3], vector)
        _call(builder, name, ir.VoidType(), [values, pointer, _INT32(1), mask])

    return types.void(array, types.int64, types.int64, _LANES), generate


@_intrinsic
def add_to_four(typing: Any, array: Any, position: Any, values: Any) -> Any:
    """Add a tuple of four numbers to neighbours in a float64 array, with one load and one store."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        four = ir.Constant(ir.VectorType(ir.DoubleType(), 4), None)
        pointer = _address(context, builder, signature, (*arguments[:2], _INT64(4)))[0]
        pointer = builder.bitcast(pointer, four.type.as_pointer())
        for lane, value in enumerate(cgutils.unpack_tuple(builder, arguments[2])):
            four = builder.insert_element(four, value, _INT32(lane))
        builder.store(builder.fadd(builder.load(pointer, align=1), four), pointer, align=1)

    return types.void(array, types.int64, types.UniTuple(types.float64, 4)), generate


def _each_lane(context: Any, builder: Any, signature: Any, arguments: Any) -> Iterator[tuple[Any, Any]]:
    """For (array, position, stride, count, ...), yield each lane's number and address inside its own `if`."""
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    position, stride, count = arguments[1:4]
    for lane in range(WIDTH):
        with builder.if_then(builder.icmp_signed(">", count, _INT64(lane))):
            place = builder.add(position, builder.mul(stride, _INT64(lane)))
            if config.BOUNDSCHECK:
                cgutils.do_boundscheck(context, builder, place, array.nitems)
            yield _INT32(lane), builder.gep(array.data, [place])


@_intrinsic
def gather(typing: Any, array: Any, position: Any, stride: Any, count: Any) -> Any:
    """Like `load`, from float64 values that lie `stride` apart."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = cgutils.alloca_once_value(builder, ir.Constant(_VECTOR, None))
        for lane, pointer in _each_lane(context, builder, signature, arguments):
            builder.store(builder.insert_element(builder.load(values), builder.load(pointer), lane), values)
        return builder.load(values)

    return _LANES(array, types.int64, types.int64, types.int64), generate


@_intrinsic
def scatter(typing: Any, array: Any, position: Any, stride: Any, count: Any, values: Any) -> Any:
    """Like `store`, to places that lie `stride` apart."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        for lane, pointer in _each_lane(context, builder, signature, arguments):
            builder.store(builder.extract_element(arguments[4], lane), pointer)

    return types.void(array, types.int64, types.int64, types.int64, _LANES), generate


@_intrinsic
def splat(typing: Any, value: Any) -> Any:
    """One number in every lane."""
    return _LANES(types.float64), lambda context, builder, signature, arguments: _repeat(builder, arguments[0])


@_intrinsic
def repeat(typing: Any, array: Any, position: Any) -> Any:
    """One value of a float64 array in every lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = _address(context, builder, signature, (*arguments, _INT64(1)))[0]
        return _repeat(builder, builder.load(builder.bitcast(pointer, ir.DoubleType().as_pointer())))

    return _LANES(array, types.int64), generate


@_intrinsic
def total(typing: Any, values: Any) -> Any:
    """The sum of the lanes."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        name = f"llvm.vector.reduce.fadd.v{WIDTH}f64"
        return _call(builder, name, ir.DoubleType(), [ir.DoubleType()(-0.0), arguments[0]], fastmath=_FAST)

    return types.float64(_LANES), generate


@_intrinsic
def where_nonzero(typing: Any, tested: Any, values: Any) -> Any:
    """`values` in the lanes where `tested` is not zero, and zero in the others."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        zero = ir.Constant(_VECTOR, None)
        return builder.select(builder.fcmp_unordered("!=", arguments[0], zero), arguments[1], zero)

    return _LANES(_LANES, _LANES), generate


@_intrinsic
def prefetch(typing: Any, array: Any, position: Any) -> Any:
    """Start loading a cache line. A hint never faults, so `position` may lie past the end."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        pointer = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), [pointer, _INT32(0), _INT32(3), _INT32(1)])

    return types.void(array, types.int64), generate


def _arithmetic(instruction: str, *operators: Callable[..., Any]) -> None:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return getattr(builder, instruction)(*arguments, flags=_FAST)

    def typer(context: Any) -> Any:
        return lambda a, b: _LANES if a == _LANES and b == _LANES else None

    for each in operators:
        type_callable(each)(typer)
        lower_builtin(each, _Lanes, _Lanes)(generate)


_arithmetic("fadd", operator.add, operator.iadd)
_arithmetic("fsub", operator.sub)
_arithmetic("fmul", operator.mul)
