"""A network with one hidden layer, whose weights come from `benchmarks/fit_tracker`.

Weights are held in 16 bits, so that all of them stay in a processor's first cache.
"""

from functools import cache
from importlib.resources import files

import numpy as np
from numpy.typing import NDArray

from linkpilot.policies.jit import inlined
from linkpilot.policies.tracker.lanes import LANES, Lanes, most
from linkpilot.policies.tracker.packing import load, lower_half, paired, scratch, store, upper_half

Singles = NDArray[np.float32]

INPUTS, HIDDEN, OUTPUTS = 120, 128, 64
_BLOCK = 4 * LANES  # units that are worked out together
_ROW = _BLOCK // 2  # the floats that hold one input's weights for a block
_BLOCK_OF_HIDDEN = (INPUTS + 1) * _ROW
_LAST_LAYER = HIDDEN // _BLOCK * _BLOCK_OF_HIDDEN
WEIGHTS_FIELD = np.dtype((np.float32, (_LAST_LAYER + (HIDDEN + 1) * _ROW,)))


@cache
def fitted_weights() -> Singles:
    with files(__package__).joinpath("network.npz").open("rb") as file:
        return packed(**np.load(file))


def packed(hidden: Singles, output: Singles) -> Singles:
    """Each layer is [input, unit], with the biases as one more input."""
    blocks = np.hsplit(hidden, HIDDEN // _BLOCK)
    rows = np.concatenate([*blocks, output], dtype=np.float32).reshape(-1, 2, LANES)
    return np.asarray(paired(rows[:, 0], rows[:, 1]).ravel())


@inlined
def evaluate(weights: Singles, inputs: Singles) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    hidden = scratch(HIDDEN)
    for block in range(HIDDEN // _BLOCK):
        for part, sums in enumerate(_weighed(weights, block * _BLOCK_OF_HIDDEN, inputs, INPUTS)):
            store(hidden, block * _BLOCK + part * LANES, most(sums, 0))
    return _weighed(weights, _LAST_LAYER, hidden, HIDDEN)


@inlined
def _weighed(
    weights: Singles, start: int, inputs: Singles, count: int
) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """Even and odd inputs are summed apart, or each addition would wait for the one before."""
    zero = 0 * load(inputs, 0)
    odd = zero, zero, zero, zero
    even = _added(odd, np.float32(1), weights, start + count * _ROW)
    for index in range(0, count, 2):
        even = _added(even, inputs[index], weights, start + index * _ROW)
        odd = _added(odd, inputs[index + 1], weights, start + (index + 1) * _ROW)
    return even[0] + odd[0], even[1] + odd[1], even[2] + odd[2], even[3] + odd[3]


@inlined
def _added(
    sums: tuple[Lanes, Lanes, Lanes, Lanes], value: np.float32, weights: Singles, row: int
) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    first, second = load(weights, row), load(weights, row + LANES)
    return (
        sums[0] + value * upper_half(first),
        sums[1] + value * lower_half(first),
        sums[2] + value * upper_half(second),
        sums[3] + value * lower_half(second),
    )
