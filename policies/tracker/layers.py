"""One dense layer in whole numbers: weights of 8 bits, and inputs of 16.

That is about twice as quick as in floats, and sums exactly. The loop is written in the form that
LLVM turns into a processor's multiply-and-add of pairs.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from linkpilot.policies.jit import inlined
from linkpilot.policies.tracker.lanes import FLOATS, INTS, LANES, LANES_TYPE, Lanes, least, most
from linkpilot.policies.tracker.packing import store

Shorts = NDArray[np.int16]

INPUT_STEP = 1 / 1024
MOST_ACTIVE = 31.0  # what fits in 16 bits

_MOST_WEIGHT = 127
_FLOAT_ROWS = 4  # a scale and a bias for each unit follow the weights
_CHAINS = 8  # sums that are built side by side, or each addition would wait for the one before


def layer_field(inputs: int, units: int) -> np.dtype[Any]:
    """A row holds each unit's weights for two inputs. Both counts must be multiples of 16."""
    return np.dtype((np.int8, (inputs // 2 + _FLOAT_ROWS, 2 * units)))


def packed(matrix: NDArray[np.floating]) -> NDArray[np.int8]:
    """From [input, unit], with the biases as one more input."""
    weights, biases = matrix[:-1].astype(np.float32), matrix[-1]
    steps = np.abs(weights).max(axis=0, initial=1e-9) / _MOST_WEIGHT
    pairs = np.rint(weights / steps).astype(np.int8).reshape(-1, 2, len(steps)).swapaxes(1, 2)
    floats = np.array([steps * INPUT_STEP, biases], np.float32)
    return np.append(pairs, floats.view(np.int8)).reshape(-1, 2 * len(steps))


@intrinsic  # type: ignore[untyped-decorator]
def weighed(typing: Any, layer: Any, inputs: Any, start: Any) -> Any:
    """A tuple of Lanes with every unit's sum, for the inputs from `start` on."""
    rows, parts = layer.shape[0] - _FLOAT_ROWS, layer.shape[1] // (2 * LANES)
    rows_at_once = max(_CHAINS // parts, 1)

    def emit(context: Any, builder: Any, called: Any, values: Any) -> Any:
        def data(index: int) -> Any:
            return context.make_array(called.args[index])(context, builder, values[index]).data

        def read(pointer: Any, vector: Any, *offsets: Any) -> Any:
            pointer = builder.bitcast(pointer, vector.as_pointer())
            for offset in offsets:
                pointer = builder.gep(pointer, [offset])
            return builder.load(pointer, align=1)

        number, wide = values[2].type, ir.VectorType(INTS.element, 2 * LANES)
        weights, pairs = data(0), builder.gep(data(1), [values[2]])
        chains = [
            cgutils.alloca_once_value(builder, INTS(None)) for _ in range(parts * rows_at_once)
        ]
        with cgutils.for_range(builder, number(rows // rows_at_once)) as loop:
            first_row = builder.mul(loop.index, number(rows_at_once))
            first_part = builder.mul(first_row, number(parts))
            for index, chain in enumerate(chains):
                pair = read(pairs, _whole(16, 2), first_row, number(index // parts))
                spread = builder.shuffle_vector(pair, pair, wide([0, 1] * LANES))
                own = read(weights, _whole(8, 2 * LANES), first_part, number(index))
                products = builder.mul(builder.sext(own, wide), builder.sext(spread, wide))
                even, odd = (
                    builder.shuffle_vector(products, products, INTS([*range(side, 2 * LANES, 2)]))
                    for side in (0, 1)
                )
                builder.store(builder.add(builder.load(chain), builder.add(even, odd)), chain)

        floats, sums = builder.gep(weights, [number(rows * layer.shape[1])]), []
        for part in range(parts):
            whole = INTS(None)
            for chain in chains[part::parts]:
                whole = builder.add(whole, builder.load(chain))
            scale, bias = (read(floats, FLOATS, number(part + skip)) for skip in (0, parts))
            sums.append(builder.fadd(builder.fmul(builder.sitofp(whole, FLOATS), scale), bias))
        return context.make_tuple(builder, called.return_type, sums)

    return types.UniTuple(LANES_TYPE, parts)(layer, inputs, types.intp), emit


def _whole(bits: int, count: int) -> Any:
    return ir.VectorType(ir.IntType(bits), count)


@inlined
def feed(inputs: Shorts, start: int, values: Lanes, lowest: float, highest: float) -> None:
    store(inputs, start, least(most(values, lowest), highest) * (1 / INPUT_STEP))


@inlined
def activate(inputs: Shorts, start: int, sums: tuple[Lanes, ...]) -> None:
    for part, values in enumerate(sums):
        feed(inputs, start + part * LANES, values, 0, MOST_ACTIVE)
