"""Lanes to and from memory: runs of an array, single numbers, and two 16-bit floats in a lane."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

from linkpilot.policies.jit import inlined
from linkpilot.policies.tracker.lanes import FLOATS, INTS, LANES, LANES_TYPE, Lanes, compiles_to

SHORT_LANES_FIELD = np.dtype((np.int16, (LANES,)))
MOST_SHORT = 32_767.0
CACHE_LINE = 64

_SHORTS = ir.VectorType(ir.IntType(16), LANES)
_MOST_FETCHED = 24 * CACHE_LINE
_HALF_BITS = 16
_UPPER_HALF = 0xFFFF0000


def _address(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    vector = _SHORTS if array_type.dtype == types.int16 else FLOATS
    return builder.bitcast(builder.gep(data, [index]), vector.as_pointer())


@intrinsic  # type: ignore[untyped-decorator]
def load(typing: Any, array: Any, index: Any) -> Any:
    """The 16 values from `index` on, of a contiguous float32 or int16 array."""

    def emit(context: Any, builder: Any, called: Any, values: Any) -> Any:
        vector = builder.load(_address(context, builder, array, *values), align=1)
        return builder.sitofp(vector, FLOATS) if array.dtype == types.int16 else vector

    return LANES_TYPE(array, types.intp), emit


@intrinsic  # type: ignore[untyped-decorator]
def store(typing: Any, array: Any, index: Any, lanes: Any) -> Any:
    """The reverse of `load`. For int16, the lanes must be whole numbers that fit."""

    def emit(context: Any, builder: Any, called: Any, values: Any) -> Any:
        *place, vector = values
        if array.dtype == types.int16:
            vector = builder.trunc(builder.fptosi(vector, INTS), _SHORTS)
        builder.store(vector, _address(context, builder, array, *place), align=1)
        return context.get_dummy_value()

    return types.none(array, types.intp, LANES_TYPE), emit


@intrinsic  # type: ignore[untyped-decorator]
def gathered(typing: Any, numbers: Any) -> Any:
    """A tuple of up to 16 numbers as Lanes. Those that are left over are 0."""

    def emit(context: Any, builder: Any, called: Any, values: Any) -> Any:
        vector = FLOATS(None)
        for lane, number in enumerate(cgutils.unpack_tuple(builder, values[0])):
            single = context.cast(builder, number, numbers[lane], types.float32)
            vector = builder.insert_element(vector, single, ir.IntType(32)(lane))
        return vector

    return LANES_TYPE(numbers), emit


@intrinsic(prefer_literal=True)  # type: ignore[untyped-decorator]
def scratch(typing: Any, length: Any) -> Any:
    """A float32 array of a constant length on the stack. It must not outlive its function."""
    array_type = types.Array(types.float32, 1, "C")

    def emit(context: Any, builder: Any, called: Any, values: Any) -> Any:
        data = cgutils.alloca_once(builder, ir.FloatType(), size=length.literal_value)
        data.align = 4 * LANES
        count, size = (context.get_constant(types.intp, n) for n in (length.literal_value, 4))
        array = context.make_array(array_type)(context, builder)
        populate_array(array, data, [count], [size], size, meminfo=None)
        return array._getvalue()

    return array_type(length), emit


@intrinsic  # type: ignore[untyped-decorator]
def _prefetch(typing: Any, address: Any) -> Any:
    def emit(context: Any, builder: Any, called: Any, values: Any) -> Any:
        pointer, word = builder.inttoptr(values[0], cgutils.voidptr_t), ir.IntType(32)
        declared = ir.FunctionType(ir.VoidType(), [pointer.type, word, word, word])
        callee = cgutils.get_or_insert_function(builder.module, declared, "llvm.prefetch.p0")
        builder.call(callee, [pointer, word(0), word(2), word(1)])  # read, second cache, data
        return context.get_dummy_value()

    return types.none(types.intp), emit


@inlined
def fetch_soon(array: Any, row: int) -> None:
    """Have the processor fetch the start of a row while it works on another."""
    start = np.intp(array.ctypes.data) + row * array.strides[0]
    for offset in range(0, min(array.strides[0], _MOST_FETCHED) + CACHE_LINE - 1, CACHE_LINE):
        _prefetch(start + offset)


@inlined
def in_steps(steps: float) -> int:
    """The nearest that fits in 16 bits. NaN, from damaged state, has none."""
    return int(np.rint(min(steps, MOST_SHORT) if steps > -MOST_SHORT else -MOST_SHORT))


def _emit_upper(builder: Any, vector: Any) -> Any:
    masked = builder.and_(builder.bitcast(vector, INTS), INTS([_UPPER_HALF] * LANES))
    return builder.bitcast(masked, FLOATS)


def _emit_lower(builder: Any, vector: Any) -> Any:
    shifted = builder.shl(builder.bitcast(vector, INTS), INTS([_HALF_BITS] * LANES))
    return builder.bitcast(shifted, FLOATS)


@compiles_to(_emit_upper)
def upper_half(pairs: Lanes) -> Lanes:
    return (pairs.view(np.uint32) & _UPPER_HALF).view(np.float32)


@compiles_to(_emit_lower)
def lower_half(pairs: Lanes) -> Lanes:
    return (pairs.view(np.uint32) << _HALF_BITS).view(np.float32)


def paired(upper: Lanes, lower: Lanes) -> Lanes:
    """Two float32 arrays in the space of one, each rounded to its leading 16 bits."""
    high, low = ((each.view(np.uint32) + 0x8000) >> _HALF_BITS for each in (upper, lower))
    return (high << _HALF_BITS | low).view(np.float32)
