"""An arm's losses as a few weighted atoms, in any unit and range.

When there is one atom too many, two neighbours merge at their joint mean. That keeps the mean
exact, and CVaR too unless the pair straddles the value at risk, so pairs near it merge last.
"""

import math

import numpy as np

from linkpilot.policies.always_on.state import Record
from linkpilot.policies.interface import Floats, Records
from linkpilot.policies.jit import borrowing, kernel

MOST_ATOMS = 23  # one more slot holds the newcomer until a pair has merged
_SPIKES, _VERY_TOP = 0.015, 0.002  # shares of all losses
NACK = 2.0**110  # the atom that holds NACKs, far above any loss that can be reported
FAR_APART = 4.0  # a ratio of two losses
ATOM = np.dtype([("loss", np.float32), ("weight", np.float32)], align=True)


@borrowing
def add(arm: Record, atoms: Records, loss: float, weight: float, settings: Record) -> None:
    """`arm` keeps the `size` in use, their total `count`, and a recent `value_at_risk`."""
    size, place, rounded = arm["size"], 0, np.float32(loss)
    arm["count"] += weight
    while place < size and atoms[place]["loss"] < rounded:
        place += 1
    if place < size and atoms[place]["loss"] == rounded:
        atoms[place]["weight"] += weight
        return
    for index in range(size, place, -1):
        _copy(atoms[index - 1], atoms[index])
    atoms[place]["loss"], atoms[place]["weight"] = rounded, weight
    if size < MOST_ATOMS:
        arm["size"] += 1
    else:
        _merge(atoms, _cheapest_pair(arm, atoms, settings))


@borrowing
def _cheapest_pair(arm: Record, atoms: Records, settings: Record) -> int:
    level, top = settings["level"], atoms[MOST_ATOMS]
    lone = 1 + (top["weight"] if top["loss"] == NACK else 0.0) if settings["power"] == 0 else 0.0
    tail = (1 - level) * arm["count"]
    near = min(level, 1 - level) * arm["count"] / 2
    best, least_harm, least_room, above = 0, math.inf, 1.0, 0.0
    for index in range(MOST_ATOMS - 1, -1, -1):
        low, high = np.float64(atoms[index]["loss"]), np.float64(atoms[index + 1]["loss"])
        light, heavy = np.float64(atoms[index]["weight"]), np.float64(atoms[index + 1]["weight"])
        above += heavy
        if high == NACK or (above <= lone and high > FAR_APART * low):
            continue  # NACKs and a lone outlier stay apart, so that the ceiling can apply to them
        harm = light * heavy * (high - low)
        room = (light + heavy) * (abs(above - tail) + near)
        room *= abs(low) + abs(high) + 2 * abs(arm["value_at_risk"])
        if harm * least_room < least_harm * room:
            best, least_harm, least_room = index, harm, room
    return best


@borrowing
def _merge(atoms: Records, index: int) -> None:
    kept, gone = atoms[index], atoms[index + 1]
    kept["weight"] += gone["weight"]
    kept["loss"] += (gone["loss"] - kept["loss"]) * (gone["weight"] / kept["weight"])
    for later in range(index + 1, MOST_ATOMS):
        _copy(atoms[later + 1], atoms[later])


@kernel
def _copy(source: Record, target: Record) -> None:
    target["loss"], target["weight"] = source["loss"], source["weight"]


@borrowing
def fade(arm: Record, atoms: Records, kept: float) -> None:
    """Scale every weight. None falls to zero, so none is divided by."""
    arm["count"] = 0.0
    for index in range(arm["size"]):
        atoms[index]["weight"] = max(atoms[index]["weight"] * kept, 1e-30)
        arm["count"] += atoms[index]["weight"]


@borrowing
def unpack(arm: Record, atoms: Records, unit: float, losses: Floats, weights: Floats) -> None:
    """Write the atoms in this unit, with weights that sum to 1."""
    total = 0.0
    for index in range(arm["size"]):
        total += atoms[index]["weight"]
    for index in range(arm["size"]):
        losses[index], weights[index] = atoms[index]["loss"] / unit, atoms[index]["weight"] / total


@borrowing
def nack_share(arm: Record, atoms: Records) -> float:
    """The arm must have an atom."""
    top = atoms[arm["size"] - 1]
    return float(top["weight"] / arm["count"]) if top["loss"] == NACK else 0.0


@borrowing
def surprise(arm: Record, atoms: Records, loss: float) -> tuple[float, float, float]:
    """Log likelihood ratios of a loss, from its rank alone, for a rise, a fall and new spikes.

    After a rise or a fall, half of all losses have their tail share s drawn with density
    1 / (2√s). With new spikes, a few losses come from the very top of what was known.
    """
    place, below = 0, 0.0
    while place + 1 < arm["size"] and 2 * loss > atoms[place]["loss"] + atoms[place + 1]["loss"]:
        below += atoms[place]["weight"]
        place += 1
    total, own = arm["count"] + 1.0, atoms[place]["weight"] + 1.0
    above = max(total - below - own, 0.0)
    risen = math.sqrt(total) / (math.sqrt(above) + math.sqrt(above + own))
    fallen = math.sqrt(total) / (math.sqrt(below) + math.sqrt(below + own))
    spiked = min(max(_VERY_TOP * total - above, 0.0), own) / (own * _VERY_TOP)
    spike = math.log(1 - _SPIKES + _SPIKES * spiked) if spiked else math.log(1 - _SPIKES)
    return math.log((1 + risen) / 2), math.log((1 + fallen) / 2), spike
