"""Sixteen float32 values as one value in a kernel, which is one AVX-512 register or a few smaller.

numba vectorises only simple loops, and silently stops when one grows a branch. With this type the
bank's equations are written once, as for a single filter, and always compile to vector code.
In a kernel `Lanes` has +, -, *, /, abs and the functions below; a number stands for all 16 lanes.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global, signature
from numba.extending import lower_builtin, models, register_model, type_callable
from numpy.typing import NDArray

from linkpilot.policies.jit import Function, inlined

LANES = 16
LANES_FIELD = np.dtype((np.float32, (LANES,)))
Lanes = Any
"""float32[LANES] in Python, and a vector in a kernel."""
Row = Any
"""One record of a structured array, by reference."""

FLOATS = ir.VectorType(ir.FloatType(), LANES)
INTS = ir.VectorType(ir.IntType(32), LANES)
_FLAGS = ("contract", "nsz", "arcp")
_MANTISSA_BITS, _EXPONENT_BIAS = 23, 127


class _LanesType(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__("Lanes")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, FLOATS)


LANES_TYPE = _LanesType()


def _as_vector(context: Any, builder: Any, value: Any, numba_type: Any) -> Any:
    if numba_type == LANES_TYPE:
        return value
    number = context.cast(builder, value, numba_type, types.float32)
    first = builder.insert_element(FLOATS(ir.Undefined), number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, INTS(None))


def compiles_to(
    emit: Callable[..., Any], result: Any = LANES_TYPE
) -> Callable[[Function], Function]:
    """Make a function, given any Lanes in a kernel, the code that `emit(builder, ...)` writes."""

    def register(function: Function) -> Function:
        class Typing(AbstractTemplate):  # type: ignore[misc]
            key = function

            def generic(self, args: Any, kwargs: Any) -> Any:
                return signature(result, *args) if LANES_TYPE in args else None

        def lower(context: Any, builder: Any, called: Any, values: Any) -> Any:
            pairs = zip(values, called.args, strict=True)
            return emit(builder, *(_as_vector(context, builder, *pair) for pair in pairs))

        infer_global(function, types.Function(Typing))
        for leading in range(3):
            numbers = [types.Number] * leading
            lower_builtin(function, *numbers, _LanesType, types.VarArg(types.Any))(lower)
        return function

    return register


def _llvm(name: str) -> Callable[..., Any]:
    def emit(builder: Any, vector: Any) -> Any:
        declared = ir.FunctionType(FLOATS, [FLOATS])
        callee = cgutils.get_or_insert_function(builder.module, declared, f"llvm.{name}.v16f32")
        return builder.call(callee, [vector])

    return emit


def _arithmetic(name: str) -> Callable[..., Any]:
    return lambda builder, left, right: getattr(builder, name)(left, right, flags=_FLAGS)


def _pick(comparison: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(comparison, a, b), a, b)


for _name, _instruction in (("add", "fadd"), ("sub", "fsub"), ("mul", "fmul"), ("truediv", "fdiv")):
    compiles_to(_arithmetic(_instruction))(getattr(operator, _name))
    compiles_to(_arithmetic(_instruction))(getattr(operator, "i" + _name))
compiles_to(lambda builder, vector: builder.fneg(vector))(operator.neg)
compiles_to(_llvm("fabs"))(abs)


@compiles_to(_llvm("sqrt"))
def sqrt(x: Lanes) -> Lanes:
    return np.sqrt(x)


@compiles_to(_llvm("rint"))
def rounded(x: Lanes) -> Lanes:
    return np.rint(x)


@compiles_to(_pick("<"))
def least(a: Lanes, b: Lanes) -> Lanes:
    return np.minimum(a, b)


@compiles_to(_pick(">"))
def most(a: Lanes, b: Lanes) -> Lanes:
    return np.maximum(a, b)


@inlined
def within(x: Lanes, bound: float) -> Lanes:
    return least(most(x, -bound), bound)


def _emit_select(builder: Any, test: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", test, FLOATS(None)), then, otherwise)


@compiles_to(_emit_select)
def if_positive(test: Lanes, then: Lanes, otherwise: Lanes) -> Lanes:
    return np.where(test > 0, then, otherwise)


def _emit_power_of_two(builder: Any, whole: Any) -> Any:
    exponent = builder.add(builder.fptosi(whole, INTS), INTS([_EXPONENT_BIAS] * LANES))
    return builder.bitcast(builder.shl(exponent, INTS([_MANTISSA_BITS] * LANES)), FLOATS)


@compiles_to(_emit_power_of_two)
def power_of_two(whole: Lanes) -> Lanes:
    """For whole numbers from -126 to 127."""
    return np.exp2(whole)


def _emit_exponent(builder: Any, vector: Any) -> Any:
    biased = builder.lshr(builder.bitcast(vector, INTS), INTS([_MANTISSA_BITS] * LANES))
    return builder.sitofp(builder.sub(biased, INTS([_EXPONENT_BIAS] * LANES)), FLOATS)


@compiles_to(_emit_exponent)
def exponent(x: Lanes) -> Lanes:
    """floor(log2(x)), for normal positive numbers."""
    return np.floor(np.log2(x))


def _emit_total(builder: Any, vector: Any) -> Any:
    for apart in (8, 4, 2, 1):
        partners = INTS([lane ^ apart for lane in range(LANES)])
        vector = builder.fadd(vector, builder.shuffle_vector(vector, vector, partners))
    return builder.fpext(builder.extract_element(vector, ir.IntType(32)(0)), ir.DoubleType())


@compiles_to(_emit_total, types.float64)
def total(x: Lanes) -> float:
    return float(np.sum(x))


class _LanesRecord(types.Record):  # type: ignore[misc]
    def __init__(self, plain: Any) -> None:
        self.plain = plain
        field_type = types.NestedArray(types.float32, (LANES,))
        fields = [
            (name, {"type": LANES_TYPE if kind == field_type else kind, "offset": offset})
            for name, (kind, offset, *_) in plain.fields.items()
        ]
        super().__init__(fields, plain.size, aligned=False)

    @property
    def dtype(self) -> Any:
        return self.plain.dtype


def with_lanes(record: Row) -> Row:
    """The same record, whose LANES_FIELD fields read and write as Lanes."""
    return record


@register_model(_LanesRecord)
class _LanesRecordModel(models.PrimitiveModel):  # type: ignore[misc]
    """Always a pointer, so that unlike numba's own records it can be returned in a tuple."""

    def __init__(self, manager: Any, record: Any) -> None:
        super().__init__(manager, record, ir.ArrayType(ir.IntType(8), record.size).as_pointer())


@type_callable(with_lanes)  # type: ignore[untyped-decorator]
def _type_with_lanes(context: Any) -> Any:
    return lambda record: _LanesRecord(record)


@lower_builtin(with_lanes, types.Record)  # type: ignore[untyped-decorator]
def _lower_with_lanes(context: Any, builder: Any, called: Any, values: Any) -> Any:
    return values[0]


def borrowed(array: NDArray[Any]) -> NDArray[Any]:
    """A view that counts no references, for an array that outlives the kernel.

    Otherwise each helper that takes the array pays two atomic operations.
    """
    return array


@type_callable(borrowed)  # type: ignore[untyped-decorator]
def _type_borrowed(context: Any) -> Any:
    return lambda array: array


@lower_builtin(borrowed, types.Array)  # type: ignore[untyped-decorator]
def _lower_borrowed(context: Any, builder: Any, called: Any, values: Any) -> Any:
    view = context.make_array(called.args[0])(context, builder, values[0])
    view.meminfo = view.meminfo.type(None)
    return view._getvalue()
