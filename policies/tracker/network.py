"""The tracker's network, whose weights come from `benchmarks/fit_tracker`.

A slow part reads a link's long-run statistics now and then, and sums them up as its character.
The fast part runs at every decision. The character is among its inputs and also scales its first
layer, since what a dip or a report portends depends on the kind of channel.

There are four sets of weights, which cost a decision no more than one: for loose and for strict
targets, which care about different ends of a forecast, and for links with and without reports.
"""

from collections.abc import Mapping
from functools import cache
from importlib.resources import files

import numpy as np
from numpy.typing import NDArray

from linkpilot.policies.interface import Records
from linkpilot.policies.jit import inlined
from linkpilot.policies.tracker.lanes import LANES, Lanes, Row, rounded, within
from linkpilot.policies.tracker.layers import (
    MOST_ACTIVE,
    Shorts,
    activate,
    feed,
    layer_field,
    packed,
    weighed,
)
from linkpilot.policies.tracker.packing import load, scratch, store

STATISTICS, TRAITS, FEATURES, HIDDEN, OUTPUTS = 80, 32, 160, 128, 64
# Where each lies in the space that a caller provides.
STATISTICS_AT, TRAITS_AT, FEATURES_AT, HIDDEN_AT, SPACE = np.cumsum(
    [0, STATISTICS, TRAITS, FEATURES, HIDDEN]
).tolist()
MOST_INPUT = 4.0  # the network has seen little beyond it

LAYERS = {
    "surveying": (STATISTICS, HIDDEN),
    "characterising": (HIDDEN, TRAITS),
    "scaling": (TRAITS, HIDDEN),
    "first": (TRAITS + FEATURES, HIDDEN),
    "second": (HIDDEN, HIDDEN),
    "last": (HIDDEN, OUTPUTS),
}
NETWORK = np.dtype([(name, layer_field(*shape)) for name, shape in LAYERS.items()])
TARGETS, FEEDBACKS = ("loose", "strict"), ("acks", "reports")
CHARACTER_FIELD = np.dtype((np.int8, (TRAITS,)))

_TRAIT_STEP = MOST_INPUT / 127


def packed_network(matrices: Mapping[str, NDArray[np.floating]]) -> Records:
    return np.array(tuple(packed(matrices[name]) for name in LAYERS), NETWORK)


@cache
def fitted_network(target: str, feedback: str) -> Records:
    with files(__package__).joinpath(f"weights/{target}-{feedback}.npz").open("rb") as file:
        return packed_network(np.load(file))


@inlined
def characterise(layers: Row, space: Shorts, character: NDArray[np.int8]) -> None:
    activate(space, HIDDEN_AT, weighed(layers.surveying, space, STATISTICS_AT))
    for part, traits in enumerate(weighed(layers.characterising, space, HIDDEN_AT)):
        store(character, part * LANES, rounded(within(traits, MOST_INPUT) / _TRAIT_STEP))


@inlined
def evaluate(layers: Row, space: Shorts, character: NDArray[np.int8]) -> tuple[Lanes, ...]:
    for first in range(0, TRAITS, LANES):
        traits = load(character, first) * _TRAIT_STEP
        feed(space, TRAITS_AT + first, traits, -MOST_INPUT, MOST_INPUT)
    gains, hidden = weighed(layers.scaling, space, TRAITS_AT), scratch(HIDDEN, np.int16)
    for part, sums in enumerate(weighed(layers.first, space, TRAITS_AT)):
        feed(hidden, part * LANES, sums * gains[part], 0, MOST_ACTIVE)
    activate(space, HIDDEN_AT, weighed(layers.second, hidden, 0))
    outputs: tuple[Lanes, ...] = weighed(layers.last, space, HIDDEN_AT)
    return outputs
