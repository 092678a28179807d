"""One link's run, fixed in advance so that every contestant meets the same channel and luck."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from linkpilot.api.columns import Floats, Ints
from linkpilot.sim_client.channels.snr import SLOT_S
from linkpilot.sim_client.radio import Radio

RUN_SLOTS = 16_000


@dataclass(frozen=True)
class Traffic:
    """When a link sends, and how its controller hears back and asks again."""

    delay_slots: int = 6  # until an outcome or a report is known
    hold: int = 1  # transmissions from one decision to the next
    duty: float = 1.0  # the share of slots in which the link sends
    slots: int = RUN_SLOTS

    def sent_slots(self, rng: Generator) -> Ints:
        return np.flatnonzero(rng.random(self.slots) < self.duty)


TRAFFIC = {
    "every-slot": Traffic(),
    "prompt": Traffic(delay_slots=1),
    "late": Traffic(delay_slots=16),
    "refresh-10ms": Traffic(hold=20),
    "refresh-100ms": Traffic(hold=200, slots=4 * RUN_SLOTS),
    "sparse": Traffic(duty=0.02, slots=16 * RUN_SLOTS),
}


class Script(NamedTuple):
    """All that is settled before a run, for each transmission. Kernels take it as it is."""

    time_s: Floats
    heard: Ints  # how many outcomes are known by now
    decides: Ints  # 1 if a decision is made now, 0 if the last is held
    report_db: Floats  # the newest report, if one arrived since the last decision, else NaN
    report_time_s: Floats
    luck: Floats  # a transmission succeeds if this is below its chance


@dataclass(frozen=True)
class Case:
    script: Script
    radio: Radio
    snr_db: Floats  # at each transmission
    earlier_db: Floats  # one feedback delay before it, which the oracle knows


def build_case(
    snr_db: Floats, radio: Radio, reports_db: Floats, traffic: Traffic, sent: Ints, rng: Generator
) -> Case:
    """From the SNR and the reports (NaN where none) of every slot, and the slots that send."""
    decides = np.arange(len(sent)) % traffic.hold == 0
    known_slot = np.maximum.accumulate(sent * decides) - traffic.delay_slots
    taken = np.concatenate([[-1], np.flatnonzero(~np.isnan(reports_db))])
    newest = taken[np.searchsorted(taken[1:], known_slot, side="right")]
    script = Script(
        time_s=sent.astype(np.float64) * SLOT_S,
        heard=np.searchsorted(sent, known_slot, side="right"),
        decides=decides.astype(np.int64),
        report_db=np.where(np.diff(newest, prepend=-1) > 0, reports_db[newest], np.nan),
        report_time_s=newest * SLOT_S,
        luck=rng.random(len(sent)),
    )
    return Case(script, radio, snr_db[sent], snr_db[np.maximum(sent - traffic.delay_slots, 0)])
