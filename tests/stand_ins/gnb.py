"""A gNB that speaks EdgeRIC for srsRAN 25.10. Unaided, it follows srsRAN's OLLA rule.

Every UE has data in every downlink slot. The channel, HARQ and timing are modelled; the messages,
their queue, the two-slot limit on overrides and the lower MCS in CSI-RS slots follow the real
one's source.
"""

from collections import defaultdict, deque
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from linkpilot.adapters.edgeric.bridge import Bridge
from linkpilot.adapters.edgeric.sockets import REFRESH_S
from linkpilot.adapters.edgeric.wire import Control, Slot
from linkpilot.api import get_preset
from linkpilot.sim_client import olla
from linkpilot.sim_client.channels.snr import SLOT_S, SNR_CHANNELS, sample
from linkpilot.sim_client.radio import Radio, curve

PRESET = get_preset("nr-table2")
FIRST_RNTI = 0x4601
FDD, TDD = "X", "DDDDDDDSUU"
_LADDER = olla.ladder_of(PRESET.rates, PRESET.thresholds_db)
_START_US = 1_800_000_000_000_000
_ELEMENTS_PER_BLOCK = 132
_LEAST_K1, _PIPELINE_SLOTS = 4, 4
_CSI_PERIOD_SLOTS, _CSI_RS_TOP_MCS = 40, 24
_MOST_RETRANSMISSIONS = 4


class Block(NamedTuple):
    mcs: int
    resource_blocks: int
    attempt: int = 0
    energy: float = 0.0  # linear SNR, summed over attempts as chase combining does
    by_olla: bool = False

    @property
    def size_bytes(self):
        return int(PRESET.rates[self.mcs] * self.resource_blocks * _ELEMENTS_PER_BLOCK / 8)


@dataclass
class Score:
    bits: int = 0
    elements: int = 0
    sent: int = 0  # first transmissions
    failed: int = 0
    overridden: int = 0

    @property
    def goodput(self):
        """Delivered bits per resource element, counting those spent on retransmissions."""
        return self.bits / self.elements

    @property
    def outage(self):
        return self.failed / self.sent


class Gnb:
    def __init__(self, channel, slots, *, ues=4, pattern=TDD, olla_target=0.01, seed=0):
        rng = np.random.default_rng(seed)
        self.slots, self.index, self.score = slots, -1, Score()
        self.attached = list(range(ues))
        self.truth = []  # (rnti, mcs, acked, attempt) of every answer
        self._pattern = pattern
        self._snr_db = sample(SNR_CHANNELS[channel], slots, ues, rng)
        self._luck = rng.random((slots, ues))
        self._shares = rng.integers(12, 14, (slots, ues))
        self._radios = [Radio.draw(PRESET.thresholds_db, rng) for _ in range(ues)]
        biases_db = [radio.report_bias_db for radio in self._radios]
        self._seen_db = rng.normal(self._snr_db + biases_db, 0.5)
        self._cqi = [0] * ues
        self._olla = olla.new_olla([olla.srsran_rule(olla_target)] * ues, _LADDER)
        self._answers = defaultdict(list)  # (slot, UE) -> (block, acked)
        self._failed = [deque() for _ in range(ues)]
        self._control, self.inbox = Control(), deque()

    def overrides(self):
        """Those in force in this slot."""
        if not 0 <= self.index - self._control.index <= 2:
            return {}
        return {each.rnti: each.mcs for each in self._control.overrides if each.mcs < 255}

    def run_slot(self):
        """Returns its report."""
        self.index += 1
        if self.inbox:  # the real one asks for conflation after connecting, which is too late
            self._control = Control.FromString(self.inbox.popleft())
        report = Slot(index=self.index, unix_us=_START_US + round(self.index * SLOT_S * 1e6))
        overrides = self.overrides()
        for ue in self.attached:
            mac = report.ues.add(rnti=FIRST_RNTI + ue).mac
            self._measure(ue)
            mac.cqi = self._cqi[ue]
            self._hear(ue, mac)
            if self._cqi[ue] and self._pattern[self.index % len(self._pattern)] in "DX":
                block = self._send(ue, overrides.get(FIRST_RNTI + ue))
                mac.mcs, mac.granted_bytes = block.mcs, block.size_bytes
        return report.SerializeToString()

    def _measure(self, ue):
        if self.index % _CSI_PERIOD_SLOTS == 2 * _LEAST_K1:
            seen_db = self._seen_db[self.index - 2 * _LEAST_K1, ue]
            self._cqi[ue] = max(int(np.searchsorted(PRESET.cqi_edges_db, seen_db)), 1)
            olla.olla_measure(self._olla, ue, PRESET.cqi_edges_db[self._cqi[ue] - 1])

    def _hear(self, ue, mac):
        for block, acked in self._answers.pop((self.index, ue), ()):
            self.truth.append((FIRST_RNTI + ue, block.mcs, acked, block.attempt))
            mac.acks += acked
            mac.nacks += not acked
            mac.acked_bytes += acked * block.size_bytes
            if block.by_olla:
                olla.olla_observe(self._olla, ue, _LADDER, block.mcs, int(acked), 1 - acked)
            if not acked and block.attempt < _MOST_RETRANSMISSIONS:
                self._failed[ue].append(block._replace(attempt=block.attempt + 1, by_olla=False))

    def _send(self, ue, override):
        block = self._failed[ue].popleft() if self._failed[ue] else self._new_block(ue, override)
        block = block._replace(energy=block.energy + 10 ** (self._snr_db[self.index, ue] / 10))
        radio = self._radios[ue]
        margin_db = 10 * np.log10(block.energy) - radio.thresholds_db[block.mcs]
        acked = bool(self._luck[self.index, ue] < curve(margin_db, radio.width_db))
        self._answers[self._answer_slot(), ue].append((block, acked))
        self.score.bits += 8 * block.size_bytes * acked
        self.score.elements += block.resource_blocks * _ELEMENTS_PER_BLOCK
        self.score.sent += not block.attempt
        self.score.failed += not (block.attempt or acked)
        return block

    def _new_block(self, ue, override):
        own = olla.olla_choose(self._olla, ue, _LADDER)
        mcs = own if override is None else override
        self.score.overridden += override is not None
        if self.index % _CSI_PERIOD_SLOTS == 0:
            mcs = min(max(mcs - 1, 0), _CSI_RS_TOP_MCS)
        return Block(mcs, int(self._shares[self.index, ue]), by_olla=mcs == own)

    def _answer_slot(self):
        slot = self.index + _LEAST_K1
        while self._pattern[slot % len(self._pattern)] not in "UX":
            slot += 1
        return slot + _PIPELINE_SLOTS


def run_unaided(gnb):
    for _ in range(gnb.slots):
        gnb.run_slot()
    return gnb.score


def run_bridged(gnb, pilot, profile="nr-table2", *, report_loss=0.0, shadow=False):
    """In simulated time, with each of the server's replies two slots late."""
    bridge, replies, rng = Bridge(), {}, np.random.default_rng(0)
    for index in range(gnb.slots):
        report = Slot.FromString(gnb.run_slot())
        if index in replies:
            bridge.advise(*replies.pop(index))
        if rng.random() >= report_loss:
            if not shadow and (reply := bridge.control(report)):
                gnb.inbox.append(reply)
            bridge.observe(report)
        if index % (round(REFRESH_S / SLOT_S) + 2) == 0 and (batch := bridge.take_batch()).links:
            replies[index + 2] = batch, batch.send(pilot, profile, "")
    return bridge.account
