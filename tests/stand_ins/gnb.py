"""A gNB that speaks EdgeRIC for srsRAN 25.10. Unaided, it follows srsRAN's OLLA rule.

The channel and the delay of feedback are modelled. These follow the real one's source and defaults:
the messages and their queue, the two-slot limit on overrides, one UE a slot, block sizes, the lower
MCS in CSI-RS slots, cancelled retransmissions, and overrides that nothing checks.
"""

from collections import defaultdict, deque
from dataclasses import dataclass, field

import numpy as np

from linkpilot.adapters.edgeric.bridge import Bridge, Settings
from linkpilot.adapters.edgeric.mcs_tables import QAM256, block_bytes
from linkpilot.adapters.edgeric.sockets import REFRESH_S
from linkpilot.adapters.edgeric.wire import Control, Slot
from linkpilot.api import get_preset
from linkpilot.sim_client.channels.snr import SLOT_S, SNR_CHANNELS, sample
from linkpilot.sim_client.radio import Radio, curve

FIRST_RNTI = 0x4601
FDD, TDD = "X", "DDDDDDSUUU"
_START_US = 1_800_000_000_000_000
_PRBS = 51  # 20 MHz
_ELEMENTS_PER_PRB = {"D": 126, "X": 126, "S": 60}  # less control and DM-RS
_LEAST_K1, _MOST_K1, _PIPELINE_SLOTS = 4, 15, 4
_LATE_FEEDBACK_CHANCE = 0.1  # that an uplink slot is decoded one slot later than usual
_CSI_PERIOD_SLOTS, _CSI_RS_SLOTS, _CSI_REPORT_SLOT = 40, (2, 12, 13), 13
_MOST_RETRANSMISSIONS, _CANCELLING_CQI_DROP = 4, 3
_OLLA_STEP_CQI, _OLLA_LIMIT_CQI = 0.001, 4
_TWO_LAYERS_FROM_DB, _LAYER_COST_DB = 14, 4


class GnbAbortedError(Exception):
    pass


@dataclass(eq=False)
class Block:
    mcs: int
    prbs: int
    elements: int  # per PRB and layer
    layers: int
    size_bytes: int
    cqi: int
    by_olla: bool
    attempt: int = 0
    energy: float = 0.0  # linear SNR, summed over attempts as chase combining does
    is_cancelled: bool = False


@dataclass
class Score:
    bits: int = 0
    seconds: float = 0.0
    sent: int = 0  # first transmissions
    failed: int = 0
    overridden: int = 0
    with_csi_rs: int = 0
    cancelled: int = 0  # retransmissions
    highest_mcs: int = 0

    @property
    def goodput(self):
        """Of the cell, in Mbit/s."""
        return self.bits / self.seconds / 1e6

    @property
    def outage(self):
        return self.failed / self.sent


@dataclass
class Ue:
    rnti: int
    snr_db: np.ndarray
    seed: int
    cqi: int = 3  # until its first report
    layers: int = 1
    offset_cqi: float = 0.0
    blocks: list = field(default_factory=list)  # that hold a HARQ process
    answered_in: int = 0

    def use(self, table):
        self.table, self.preset = table, get_preset(table.preset)
        self.radio = Radio.draw(self.preset.thresholds_db, np.random.default_rng(self.seed))
        above = np.searchsorted(self.preset.thresholds_db, self.preset.cqi_edges_db)
        self.mcs_of_cqi = np.maximum(above - 1, 0)


class Gnb:
    def __init__(
        self,
        channel,
        slots,
        *,
        ues=4,
        table=QAM256,
        max_ue_mcs=28,
        most_layers=1,
        pattern=TDD,
        most_bundled=16,  # answers that one UE may send in an uplink slot
        uplink_load=0.0,  # the share of uplink slots that a UE's PUSCH keeps from its answers
        load=1.0,  # below 1, this share of slots has data, in grants of any size
        gain_db=0.0,
        olla_target=0.01,
        seed=0,
    ):
        self._rng = rng = np.random.default_rng(seed)
        self.slots, self.index, self.score = slots, -1, Score()
        self.truth = []  # (rnti, mcs, acked, attempt) of every answer
        self._pattern, self._most_bundled, self._load = pattern, most_bundled, load
        self._max_ue_mcs, self._most_layers = max_ue_mcs, most_layers
        self._step_on_nack_cqi = _OLLA_STEP_CQI * (1 - olla_target) / olla_target
        snr_db = sample(SNR_CHANNELS[channel], slots, ues, rng) + gain_db
        self.ues = [Ue(FIRST_RNTI + ue, snr_db[:, ue], rng.integers(2**32)) for ue in range(ues)]
        for ue in self.ues:
            ue.use(table)
        self._luck = rng.random(slots)
        self._report_noise_db = rng.normal(0, 0.5, (slots // _CSI_PERIOD_SLOTS + 1, ues))
        self._is_late = rng.random(slots + 100) < _LATE_FEEDBACK_CHANCE
        self._has_pusch = rng.random((slots + 100, ues)) < uplink_load
        self._turns, self._failed = deque(self.ues), []
        self._bundled = defaultdict(int)  # (uplink slot, RNTI) -> answers
        self._answers = defaultdict(list)  # slot -> (UE, block, acked)
        self._control, self.inbox = Control(), deque()

    def overrides(self):
        """Those in force in this slot."""
        if not 0 <= self.index - self._control.index <= 2:
            return {}
        return {each.rnti: each.mcs for each in self._control.overrides if each.mcs < 255}

    def run_slot(self):
        """Returns its report."""
        self.index += 1
        self.score.seconds += SLOT_S
        if self.inbox:  # the real one asks for conflation after connecting, which is too late
            self._control = Control.FromString(self.inbox.popleft())
        report = Slot(index=self.index, unix_us=_START_US + round(self.index * SLOT_S * 1e6))
        macs = {ue.rnti: report.ues.add(rnti=ue.rnti).mac for ue in self.ues}
        for ue, block, acked in self._answers.pop(self.index, ()):
            self._hear(ue, block, acked, macs[ue.rnti])
        for ue in self.ues:
            if self.index % _CSI_PERIOD_SLOTS == _CSI_REPORT_SLOT:
                self._measure(ue)
            macs[ue.rnti].cqi = ue.cqi
        elements = _ELEMENTS_PER_PRB.get(self._pattern[self.index % len(self._pattern)])
        if elements and (scheduled := self._retransmission(elements) or self._new_block(elements)):
            ue, block = scheduled
            self._send(ue, block)
            mac = macs[ue.rnti]
            mac.mcs, mac.prbs, mac.granted_bytes = block.mcs, block.prbs, block.size_bytes
        return report.SerializeToString()

    def _measure(self, ue):
        noise_db = self._report_noise_db[self.index // _CSI_PERIOD_SLOTS, ue.rnti - FIRST_RNTI]
        measured_in = self.index - _CSI_REPORT_SLOT + _CSI_RS_SLOTS[0]
        seen_db = ue.snr_db[measured_in] + ue.radio.report_bias_db + noise_db
        ue.layers = self._most_layers if seen_db > _TWO_LAYERS_FROM_DB else 1
        seen_db -= _LAYER_COST_DB * (ue.layers - 1)
        ue.cqi = int(np.searchsorted(ue.preset.cqi_edges_db, seen_db))
        for block in ue.blocks:
            if ue.cqi + _CANCELLING_CQI_DROP <= block.cqi or ue.layers < block.layers:
                block.is_cancelled = True

    def _hear(self, ue, block, acked, mac):
        self.truth.append((ue.rnti, block.mcs, acked, block.attempt))
        mac.acks += acked
        mac.nacks += not acked
        mac.acked_bytes += acked * block.size_bytes
        if block.by_olla and not block.attempt:
            if acked and block.mcs < min(self._max_ue_mcs, ue.mcs_of_cqi[-1]):
                ue.offset_cqi = min(ue.offset_cqi + _OLLA_STEP_CQI, _OLLA_LIMIT_CQI)
            elif not acked and block.mcs:
                ue.offset_cqi = max(ue.offset_cqi - self._step_on_nack_cqi, -_OLLA_LIMIT_CQI)
        if acked or block.attempt == _MOST_RETRANSMISSIONS:
            ue.blocks.remove(block)
        else:
            self._failed.append((ue, block))

    def _retransmission(self, elements):
        for ue, block in list(self._failed):
            if block.is_cancelled:
                self._failed.remove((ue, block))
                ue.blocks.remove(block)
                self.score.cancelled += 1
            elif ue.cqi and block.elements <= elements:
                self._failed.remove((ue, block))
                block.attempt += 1
                return ue, block
        return None

    def _new_block(self, elements):
        ue = next((each for each in self._turns if each.cqi), None)  # CQI 0 is out of range
        if ue is None or (self._load < 1 and self._rng.random() >= self._load):
            return None
        self._turns.remove(ue)
        self._turns.append(ue)
        own = int(np.interp(ue.cqi + ue.offset_cqi, range(1, 16), ue.mcs_of_cqi))
        own, overrides = min(own, self._max_ue_mcs), self.overrides()
        mcs = overrides.get(ue.rnti, own)
        self.score.overridden += ue.rnti in overrides
        if self.index % _CSI_PERIOD_SLOTS in _CSI_RS_SLOTS:
            mcs = ue.table.with_csi_rs(mcs)
            self.score.with_csi_rs += 1
        if mcs >= len(ue.preset.rates):
            raise GnbAbortedError(f"MCS {mcs} is reserved in {ue.table.name}")
        self.score.highest_mcs = max(self.score.highest_mcs, mcs)
        prbs = _PRBS if self._load == 1 else int(self._rng.integers(2, _PRBS + 1))
        size_bytes = block_bytes(ue.preset.rates[mcs], elements * prbs * ue.layers)
        ue.blocks.append(Block(mcs, prbs, elements, ue.layers, size_bytes, ue.cqi, mcs == own))
        return ue, ue.blocks[-1]

    def _send(self, ue, block):
        block.energy += 10 ** ((ue.snr_db[self.index] - _LAYER_COST_DB * (block.layers - 1)) / 10)
        margin_db = 10 * np.log10(block.energy) - ue.radio.thresholds_db[block.mcs]
        acked = bool(self._luck[self.index] < curve(margin_db, ue.radio.width_db))
        self._answers[self._answer_slot(ue)].append((ue, block, acked))
        self.score.bits += 8 * block.size_bytes * acked
        self.score.sent += not block.attempt
        self.score.failed += not (block.attempt or acked)

    def _answer_slot(self, ue):
        slot = max(self.index + _LEAST_K1, ue.answered_in)
        while (
            self._pattern[slot % len(self._pattern)] not in "UX"
            or self._bundled[slot, ue.rnti] == self._most_bundled
            or (self._has_pusch[slot, ue.rnti - FIRST_RNTI] and slot < self.index + _MOST_K1)
        ):
            slot += 1
        ue.answered_in = slot
        self._bundled[slot, ue.rnti] += 1
        return slot + _PIPELINE_SLOTS + int(self._is_late[slot])


def run_unaided(gnb):
    for _ in range(gnb.slots):
        gnb.run_slot()
    return gnb.score


class Bridged:
    """A gNB and a bridge in simulated time, with each of the server's replies two slots late."""

    def __init__(self, gnb, pilot, *, report_loss=0.0, **settings):
        self.gnb, self.report_loss, self.notices = gnb, report_loss, []
        self._pilot, self._settings = pilot, Settings(**settings)
        self.bridge = Bridge(self._settings, self.notices.append)
        self.bridge.profiles.look_up(pilot)
        self._replies, self._rng = defaultdict(list), np.random.default_rng(0)

    def run(self, slots=None):
        """For that many slots, or to the end."""
        gnb, bridge = self.gnb, self.bridge
        for _ in range(slots or gnb.slots - gnb.index - 1):
            report = Slot.FromString(gnb.run_slot())
            for reply in self._replies.pop(gnb.index, ()):
                bridge.advise(*reply)
            if self._rng.random() >= self.report_loss:
                if not self._settings.shadow and (control := bridge.control(report)):
                    gnb.inbox.append(control)
                bridge.observe(report)
            if gnb.index % (round(REFRESH_S / SLOT_S) + 2) == 0:
                for profile, batch in bridge.take_batches().items():
                    decisions = batch.send(self._pilot, profile, "")
                    self._replies[gnb.index + 2].append((profile, batch, decisions))
        return bridge.account
