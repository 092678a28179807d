"""The gate before every policy: turns callers' columns into checked rows.

Kernels do not check bounds, so every value that one will use as an index is checked here.
"""

import math
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from linkpilot.api.limits import MAX_COUNT, MAX_LOSS, MAX_SNR_DB, MAX_TIME_S
from linkpilot.api.rows import Kind
from linkpilot.policies.interface import Floats, Ints, Records
from linkpilot.policies.jit import inlined, kernel
from linkpilot.service.clock import TOLERANCE_S

Verdicts = NDArray[np.uint8]


class Verdict(IntEnum):
    ACCEPTED = 0
    EMPTY = 1
    RETRANSMISSION = 2
    DTX = 3
    # The rest are rejections.
    ARM = 4
    COUNT = 5
    KIND = 6
    TIME = 7
    LOSS = 8
    LOSS_BELOW_FLOOR = 9
    LOSS_UNEXPECTED = 10
    SNR = 11
    CQI = 12
    BEAM = 13


FIRST_REJECTION = int(Verdict.ARM)

# What a profile accepts, as one record so that it costs one argument.
RULES = np.dtype(
    [
        ("arms", np.int64),
        ("beams", np.int64),
        ("loss_floor", np.float64),  # NaN if the profile takes no losses
        ("learn_from_retransmissions", np.bool_),
        ("dtx_is_nack", np.bool_),
    ],
    align=True,
)

REASONS = {
    Verdict.ARM: "arm must be a whole number from 0 to {last_arm}",
    Verdict.COUNT: f"acks and nacks must be whole numbers from 0 to {MAX_COUNT:,}",
    Verdict.KIND: "unknown kind of outcome",
    Verdict.TIME: f"time_s must be finite seconds (not ms, µs or ns), at most {TOLERANCE_S:g} s "
    "after the step's",
    Verdict.LOSS: f"loss must be finite and within ±{MAX_LOSS:g}",
    Verdict.LOSS_BELOW_FLOOR: "loss is below the profile's loss_floor of {loss_floor}",
    Verdict.LOSS_UNEXPECTED: 'the profile learns from acks and nacks; a loss needs loss="reported"',
    Verdict.SNR: f"snr_db must be finite and within ±{MAX_SNR_DB:g}",
    Verdict.CQI: "{cqi_range}",
    Verdict.BEAM: "beam must be given, as a whole number from 0 to {last_beam}",
}


@inlined
def _row_time_s(times_s: Floats, row: int, now_s: float, offset_s: float) -> float:
    """As policies see it, or NaN if it cannot be right."""
    if len(times_s) == 0:
        return now_s
    time_s: float = times_s[row] + offset_s
    if abs(times_s[row]) <= MAX_TIME_S and time_s <= now_s + TOLERANCE_S:
        return min(time_s, now_s)
    return math.nan


@inlined
def _outcome_verdict(rules: Records, outcome: Records, kind: int, is_loss: bool) -> int:
    if not 0 <= outcome["arm"] < rules["arms"]:
        return Verdict.ARM.value
    if not (0 <= outcome["acks"] <= MAX_COUNT and 0 <= outcome["nacks"] <= MAX_COUNT):
        return Verdict.COUNT.value
    if not Kind.FIRST.value <= kind <= Kind.AGGREGATE.value:
        return Verdict.KIND.value
    if math.isnan(outcome["time_s"]):
        return Verdict.TIME.value
    if is_loss:
        if math.isnan(rules["loss_floor"]):
            return Verdict.LOSS_UNEXPECTED.value
        if not abs(outcome["loss"]) <= MAX_LOSS:
            return Verdict.LOSS.value
        if outcome["loss"] < rules["loss_floor"]:
            return Verdict.LOSS_BELOW_FLOOR.value
    elif outcome["acks"] + outcome["nacks"] == 0:
        return Verdict.EMPTY.value
    if kind == Kind.RETRANSMISSION.value and not rules["learn_from_retransmissions"]:
        return Verdict.RETRANSMISSION.value
    if kind == Kind.DTX.value and not rules["dtx_is_nack"]:
        return Verdict.DTX.value
    return Verdict.ACCEPTED.value


@kernel
def screen_outcomes(
    rules: Records,
    slots: Ints,
    arms: Ints,
    acks: Ints,
    nacks: Ints,
    losses: Floats,
    times_s: Floats,
    kinds: Ints,
    now_s: float,
    offset_s: float,
    accepted: Records,
    verdicts: Verdicts,
) -> int:
    """Pack the good rows into `accepted`, and count them. An absent column is empty."""
    count = 0
    for row in range(len(slots)):
        kind = kinds[row] if len(kinds) else Kind.FIRST.value
        outcome = accepted[count]
        outcome["slot"], outcome["arm"] = slots[row], arms[row]
        outcome["acks"] = acks[row] if len(acks) else 0
        outcome["nacks"] = nacks[row] if len(nacks) else 0
        outcome["loss"] = losses[row] if len(losses) else math.nan
        outcome["time_s"] = _row_time_s(times_s, row, now_s, offset_s)
        outcome["regret"] = 0.0
        outcome["aggregate"] = kind == Kind.AGGREGATE.value
        outcome["retransmission"] = kind == Kind.RETRANSMISSION.value
        verdicts[row] = _outcome_verdict(rules[0], outcome, kind, len(losses) > 0)
        count += verdicts[row] == Verdict.ACCEPTED.value
    return count


@kernel
def screen_measurements(
    rules: Records,
    cqi_bounds_db: Floats,
    slots: Ints,
    snrs_db: Floats,
    cqis: Ints,
    beams: Ints,
    times_s: Floats,
    now_s: float,
    offset_s: float,
    accepted: Records,
    verdicts: Verdicts,
) -> int:
    """As `screen_outcomes`. CQI c means an SNR between bounds c and c + 1."""
    count = 0
    beam_count = rules[0]["beams"]
    for row in range(len(slots)):
        measurement = accepted[count]
        measurement["slot"] = slots[row]
        measurement["beam"] = beams[row] if len(beams) else 0
        measurement["time_s"] = _row_time_s(times_s, row, now_s, offset_s)
        verdicts[row] = Verdict.ACCEPTED.value
        if not 0 <= measurement["beam"] < beam_count or (beam_count > 1 and len(beams) == 0):
            verdicts[row] = Verdict.BEAM.value
        elif math.isnan(measurement["time_s"]):
            verdicts[row] = Verdict.TIME.value
        elif len(snrs_db):
            measurement["low_db"] = measurement["high_db"] = snrs_db[row]
            if not abs(snrs_db[row]) <= MAX_SNR_DB:
                verdicts[row] = Verdict.SNR.value
        elif 0 <= cqis[row] < len(cqi_bounds_db) - 1:
            measurement["low_db"] = cqi_bounds_db[cqis[row]]
            measurement["high_db"] = cqi_bounds_db[cqis[row] + 1]
        else:
            verdicts[row] = Verdict.CQI.value
        count += verdicts[row] == Verdict.ACCEPTED.value
    return count
