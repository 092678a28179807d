"""Lanes to and from memory: runs of an array, single numbers, and space on the stack."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

from linkpilot.policies.jit import inlined
from linkpilot.policies.tracker.lanes import FLOATS, INTS, LANES, LANES_TYPE

SHORT_LANES_FIELD = np.dtype((np.int16, (LANES,)))
MOST_SHORT = 32_767.0
CACHE_LINE = 64

_MOST_FETCHED = 24 * CACHE_LINE


def _address(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    vector = ir.VectorType(context.get_data_type(array_type.dtype), LANES)
    return builder.bitcast(builder.gep(data, [index]), vector.as_pointer())


@intrinsic  # type: ignore[untyped-decorator]
def load(typing: Any, array: Any, index: Any) -> Any:
    """The 16 values from `index` on, of a contiguous array of float32, int16 or int8."""

    def emit(context: Any, builder: Any, called: Any, values: Any) -> Any:
        vector = builder.load(_address(context, builder, array, *values), align=1)
        return vector if array.dtype == types.float32 else builder.sitofp(vector, FLOATS)

    return LANES_TYPE(array, types.intp), emit


@intrinsic  # type: ignore[untyped-decorator]
def store(typing: Any, array: Any, index: Any, lanes: Any) -> Any:
    """The reverse of `load`. For whole numbers the lanes must fit, and are cut toward 0."""

    def emit(context: Any, builder: Any, called: Any, values: Any) -> Any:
        *place, vector = values
        if array.dtype != types.float32:
            narrow = ir.VectorType(context.get_data_type(array.dtype), LANES)
            vector = builder.trunc(builder.fptosi(vector, INTS), narrow)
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
def scratch(typing: Any, length: Any, kind: Any) -> Any:
    """An array of a constant length on the stack. It must not outlive its function."""
    array_type = types.Array(kind.dtype, 1, "C")

    def emit(context: Any, builder: Any, called: Any, values: Any) -> Any:
        sizes = length.literal_value, kind.dtype.bitwidth // 8
        data = cgutils.alloca_once(builder, context.get_data_type(kind.dtype), size=sizes[0])
        data.align = CACHE_LINE
        count, size = (context.get_constant(types.intp, each) for each in sizes)
        array = context.make_array(array_type)(context, builder)
        populate_array(array, data, [count], [size], size, meminfo=None)
        return array._getvalue()

    return array_type(length, kind), emit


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
