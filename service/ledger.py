"""What the Engine itself keeps per link, whatever the policy, and the kernels that update it."""

import heapq
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from linkpilot.api.rows import Flag
from linkpilot.policies.interface import Floats, Ints, Records
from linkpilot.policies.jit import inlined, kernel

LEDGER = np.dtype(
    [
        ("link", np.uint64),
        ("seen_s", np.float64),  # on the cell's active clock
        ("live", np.bool_),  # the slot holds a link
        ("dirty", np.bool_),  # changed since it was last stored
        ("announced", np.bool_),  # a decision has carried the CREATED flag
        ("unreachable", np.bool_),
        ("last_arm", np.int16),
        ("generation", np.uint16),  # of `advised`
        ("decisions", np.int64),
        ("acks", np.int64),
        ("nacks", np.int64),
        ("losses", np.int64),
        ("goodput", np.float64),
        ("recent_sent", np.float32),
        ("recent_nacks", np.float32),
        # Arms advised lately, modulo 64, in two generations. Outcomes name no decision, so an
        # override can only be recognised as an arm that is in neither.
        ("advised", np.uint64),
        ("advised_before", np.uint64),
    ],
    align=True,
)


class Total(IntEnum):
    """Places in an array of running totals over many links."""

    ACKS = 0
    NACKS = 1
    GOODPUT = 2
    LOSSES = 3
    LOSS_SUM = 4
    REGRET = 5
    OVERRIDDEN = 6
    LATE = 7
    MEASUREMENTS = 8
    DECISIONS = 9
    EXPLORING = 10
    DUPLICATES = 11
    CREATED = 12
    EXPIRED = 13
    REBASES = 14


LATE_AFTER_S = 0.1
_ADVICE_GENERATION_S = 1.0
_CREATED, _EXPLORING = int(Flag.CREATED), int(Flag.EXPLORING)
_UNREACHABLE = int(Flag.TARGET_UNREACHABLE)


@inlined
def _arm_bit(arm: int) -> np.uint64:
    return np.uint64(1) << np.uint64(arm & 63)


@kernel
def record_outcomes(
    ledger: Records,
    totals: Floats,
    outcomes: Records,
    arm_rates: Floats,
    recent_window: float,
    now_s: float,
    active_s: float,
) -> None:
    for row in outcomes:
        link = ledger[row["slot"]]
        link["seen_s"], link["dirty"] = active_s, True
        if row["retransmission"]:
            continue
        sent = row["acks"] + row["nacks"]
        totals[Total.REGRET.value] += row["regret"]
        if link["decisions"] and not (link["advised"] | link["advised_before"]) & _arm_bit(
            row["arm"]
        ):
            totals[Total.OVERRIDDEN.value] += max(sent, 1)
        if now_s - row["time_s"] > LATE_AFTER_S:
            totals[Total.LATE.value] += max(sent, 1)
        if sent == 0:
            link["losses"] += 1
            totals[Total.LOSSES.value] += 1
            totals[Total.LOSS_SUM.value] += row["loss"]
            continue
        goodput = row["acks"] * arm_rates[row["arm"]]
        link["acks"] += row["acks"]
        link["nacks"] += row["nacks"]
        link["goodput"] += goodput
        kept = max(0.0, 1.0 - sent / recent_window)
        link["recent_sent"] = link["recent_sent"] * kept + sent
        link["recent_nacks"] = link["recent_nacks"] * kept + row["nacks"]
        totals[Total.ACKS.value] += row["acks"]
        totals[Total.NACKS.value] += row["nacks"]
        totals[Total.GOODPUT.value] += goodput


@kernel
def record_measurements(
    ledger: Records, totals: Floats, measurements: Records, active_s: float
) -> None:
    for row in measurements:
        link = ledger[row["slot"]]
        link["seen_s"], link["dirty"] = active_s, True
    totals[Total.MEASUREMENTS.value] += len(measurements)


@kernel
def record_decisions(
    ledger: Records,
    totals: Floats,
    arm_choices: Ints,
    choices: Records,
    arms: Ints,
    fallback: Ints,
    flags: NDArray[np.uint8],
    active_s: float,
) -> None:
    """Also writes `fallback` and `flags`, the columns of the reply."""
    generation = np.uint16(active_s / _ADVICE_GENERATION_S % 2**16)
    for row in range(len(choices)):
        choice = choices[row]
        link = ledger[choice["slot"]]
        fallback[row] = choice["fallback"]
        flags[row] = (
            _CREATED * (not link["announced"])
            + _EXPLORING * choice["exploring"]
            + _UNREACHABLE * choice["unreachable"]
        )
        link["seen_s"], link["dirty"], link["announced"] = active_s, True, True
        link["unreachable"] = choice["unreachable"]
        link["last_arm"] = arms[row, 0]
        link["decisions"] += 1
        if link["generation"] != generation:
            link["advised_before"], link["advised"] = link["advised"], 0
            link["generation"] = generation
        for turn in range(arms.shape[1]):
            link["advised"] |= _arm_bit(arms[row, turn])
            arm_choices[arms[row, turn]] += 1
        totals[Total.EXPLORING.value] += choice["exploring"]
    totals[Total.DECISIONS.value] += len(choices)


@kernel
def is_over_target(recent_sent: float, recent_nacks: float, max_outage: float) -> bool:
    """Beyond the promised 1.1 × max_outage by three standard deviations."""
    allowed = 1.1 * max_outage * recent_sent
    return bool(recent_nacks > allowed + 3.0 * np.sqrt(allowed) + 1.0)


@kernel
def highest_outages(
    ledger: Records, expired_before_s: float, count: int
) -> list[tuple[float, int]]:
    """(recent outage, slot) in no order. The slot is -1 where there are too few links."""
    worst = [(-1.0, -1)] * min(count, len(ledger) + 1)
    for slot, link in enumerate(ledger):
        # A few ACKs in advance, so that one early NACK does not top the list.
        outage = link["recent_nacks"] / (link["recent_sent"] + 10.0)
        if outage > worst[0][0] and link["live"] and link["seen_s"] >= expired_before_s:
            heapq.heapreplace(worst, (outage, slot))
    return worst


@kernel
def take_changes(
    ledger: Records, block_slots: int
) -> tuple[NDArray[np.int16], Ints, NDArray[np.bool_]]:
    """Each live link's rank in its block (else -1), each block's links, and whether it is dirty.

    None is dirty afterwards.
    """
    blocks = -(-len(ledger) // block_slots)
    ranks = np.empty(len(ledger), np.int16)
    counts, dirty = np.zeros(blocks, np.int64), np.zeros(blocks, np.bool_)
    for block in range(blocks):
        for slot in range(block * block_slots, min((block + 1) * block_slots, len(ledger))):
            link = ledger[slot]
            ranks[slot] = counts[block] if link["live"] else -1
            counts[block] += link["live"]
            if link["dirty"]:
                dirty[block], link["dirty"] = True, False
    return ranks, counts, dirty


@kernel
def count_troubled(ledger: Records, max_outage: float) -> tuple[int, int]:
    """Links over a target that they could keep, and links that cannot keep it."""
    over_target = unreachable = 0
    for link in ledger:
        if link["live"] and link["unreachable"]:
            unreachable += 1
        elif link["live"]:
            over_target += is_over_target(link["recent_sent"], link["recent_nacks"], max_outage)
    return over_target, unreachable
