"""What the Engine itself keeps per link, whatever the policy, and the kernels that update it."""

import heapq
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from linkpilot.api.rows import Flag
from linkpilot.policies.interface import Floats, Ints, Records
from linkpilot.policies.jit import inlined, kernel
from linkpilot.service.clock import UNDATED

LEDGER = np.dtype(
    [
        ("link", np.uint64),
        ("seen_s", np.float64),  # `active_s` of its clock
        ("live", np.bool_),  # the slot holds a link
        ("dirty", np.bool_),  # changed since it was last stored
        ("clock", np.uint8),  # the one that last dated it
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


@inlined
def _touch(link: Records, clocks: Records, dated_by: int) -> None:
    if dated_by != UNDATED:
        link["clock"] = dated_by
    link["seen_s"], link["dirty"] = clocks[link["clock"]]["active_s"], True


@inlined
def has_expired(link: Records, clocks: Records, idle_s: float) -> bool:
    return bool(link["seen_s"] < clocks[link["clock"]]["active_s"] - idle_s)


@kernel
def record_outcomes(
    ledger: Records,
    totals: Floats,
    outcomes: Records,
    arm_rates: Floats,
    recent_window: float,
    now_s: float,
    clocks: Records,
    dated_by: int,
) -> None:
    for row in outcomes:
        link = ledger[row["slot"]]
        _touch(link, clocks, dated_by)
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
    ledger: Records, totals: Floats, measurements: Records, clocks: Records, dated_by: int
) -> None:
    for row in measurements:
        link = ledger[row["slot"]]
        _touch(link, clocks, dated_by)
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
    now_s: float,
    clocks: Records,
    dated_by: int,
    is_new: bool,
) -> None:
    """Also writes `fallback` and `flags`, the columns of the reply.

    A later part of a schedule is no new decision.
    """
    generation = np.uint16(now_s / _ADVICE_GENERATION_S % 2**16)
    for row in range(len(choices)):
        choice = choices[row]
        link = ledger[choice["slot"]]
        fallback[row] = choice["fallback"]
        flags[row] = (
            _CREATED * (link["decisions"] == 0)
            + _EXPLORING * choice["exploring"]
            + _UNREACHABLE * choice["unreachable"]
        )
        _touch(link, clocks, dated_by)
        link["unreachable"] = choice["unreachable"]
        if is_new:
            link["last_arm"] = arms[row, 0]
            link["decisions"] += 1
            totals[Total.DECISIONS.value] += 1
            totals[Total.EXPLORING.value] += choice["exploring"]
        if link["generation"] != generation:
            link["advised_before"], link["advised"] = link["advised"], 0
            link["generation"] = generation
        for turn in range(arms.shape[1]):
            link["advised"] |= _arm_bit(arms[row, turn])
            arm_choices[arms[row, turn]] += 1


@kernel
def is_over_target(recent_sent: float, recent_nacks: float, max_outage: float) -> bool:
    """Beyond the promised 1.1 × max_outage by three standard deviations."""
    allowed = 1.1 * max_outage * recent_sent
    return bool(recent_nacks > allowed + 3.0 * np.sqrt(allowed) + 1.0)


@kernel
def highest_outages(
    ledger: Records, clocks: Records, idle_s: float, count: int, above: float
) -> list[tuple[float, int]]:
    """(recent outage, slot) in no order. The slot is -1 where there are too few links above."""
    worst = [(above, -1)] * min(count, len(ledger) + 1)
    for slot, link in enumerate(ledger):
        # A few ACKs in advance, so that one early NACK does not top the list.
        outage = link["recent_nacks"] / (link["recent_sent"] + 10.0)
        if outage > worst[0][0] and link["live"] and not has_expired(link, clocks, idle_s):
            heapq.heapreplace(worst, (outage, slot))
    return worst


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
