"""Turns the gNB's reports into steps, and decisions into its table of overrides. No I/O."""

from dataclasses import dataclass, field
from typing import Any

from linkpilot.adapters.bridging import DEADLINE_S, Account, Batch
from linkpilot.adapters.edgeric.harq import Harq
from linkpilot.adapters.edgeric.wire import encode_overrides, stamped
from linkpilot.api import Decisions, InvalidError, Kind

_HIGHEST_MCS = 28
_CQI_PERIOD_S = 0.02  # srsRAN's default; every report repeats the last CQI
_IN_FLIGHT_SLOTS = 32  # when the bridge starts, grants of this many slots may await an answer
_MOST_UNHEEDED_GRANTS = 4  # to one UE in a row; new advice and CSI-RS slots explain fewer
_DRAIN_EVERY_SLOTS = 4


@dataclass
class _Ue:
    harq: Harq = field(default_factory=Harq)
    cqi: int = 0
    cqi_at_s: float = 0.0
    unheeded_grants: int = 0


class Bridge:
    def __init__(self) -> None:
        self.account = Account()
        self._ues: dict[int, _Ue] = {}
        self._advice: dict[int, int] = {}  # RNTI -> MCS
        self._overrides = b""
        self._advised_at_s = 0.0
        self._batch = Batch()
        self._index: int | None = None
        self._now_s = 0.0
        self._is_ignored = False

    def control(self, slot: Any) -> bytes | None:
        """The reply to a report. The gNB ignores overrides that are not renewed in two slots.

        It reads one reply a slot from a queue, so after a hiccup every later one would be too old
        as well. While it ignores them, one is left out now and then for the queue to drain.
        """
        if self._is_ignored and self._advice and slot.index % _DRAIN_EVERY_SLOTS == 0:
            self._is_ignored = False
            return None
        is_fresh = abs(slot.unix_us / 1e6 - self._advised_at_s) <= DEADLINE_S
        return stamped(self._overrides if is_fresh else b"", slot.index)

    def observe(self, slot: Any) -> None:
        is_first, missed = self._index is None, self._advance(slot.index)
        self._now_s = slot.unix_us / 1e6
        known, self._ues = self._ues, {}
        for report in slot.ues:
            rnti = report.rnti
            self._ues[rnti] = ue = known.pop(rnti, None) or self._admit(rnti, is_first)
            if missed:
                ue.harq.miss(missed)
            self._observe_ue(rnti, ue, slot.index, report.mac)
        if known:
            self._set_advice(self._advice)

    def take_batch(self) -> Batch:
        batch, self._batch = self._batch, Batch()
        batch.time_s = self._now_s
        return batch

    def advise(self, batch: Batch, decisions: Decisions) -> None:
        if decisions.arm.max(initial=0) > _HIGHEST_MCS:
            raise InvalidError(f"the profile's arms are not an MCS table, 0 to {_HIGHEST_MCS}")
        self._set_advice(self._advice | dict(zip(batch.links, decisions.arm.tolist(), strict=True)))
        self._advised_at_s = batch.time_s

    def release(self) -> None:
        self._set_advice({})

    def _set_advice(self, advice: dict[int, int]) -> None:
        self._advice = {rnti: mcs for rnti, mcs in advice.items() if rnti in self._ues}
        self._overrides = encode_overrides(self._advice)

    def _advance(self, index: int) -> range:
        """The slots before this one that went unseen."""
        previous, self._index = self._index, index
        self.account.reports += 1
        if previous is None:
            return range(index - _IN_FLIGHT_SLOTS, index)
        if index <= previous:  # the gNB restarted, and gives out the same RNTIs again
            self._ues = {}
            self.release()
            return range(0)
        self.account.lost_reports += index - previous - 1
        return range(previous + 1, index)

    def _admit(self, rnti: int, was_there_before_us: bool) -> _Ue:
        if not was_there_before_us:
            self._batch.resets.append(rnti)
        self._batch.links[rnti] = None
        return _Ue()

    def _observe_ue(self, rnti: int, ue: _Ue, index: int, mac: Any) -> None:
        # Answers come first: a block that failed can be sent again in the same slot.
        if mac.acks or mac.nacks:
            self._credit(rnti, ue, index, mac)
        if mac.granted_bytes:
            grant = ue.harq.grant(index, self._now_s, mac.mcs, mac.granted_bytes)
            if not grant.attempt and rnti in self._advice:
                self.account.compare(self._advice[rnti], grant.mcs)
                ue.unheeded_grants = (ue.unheeded_grants + 1) * (grant.mcs != self._advice[rnti])
                self._is_ignored |= ue.unheeded_grants > _MOST_UNHEEDED_GRANTS
        # CQI 0 means that none is known.
        if mac.cqi and (mac.cqi != ue.cqi or abs(self._now_s - ue.cqi_at_s) > _CQI_PERIOD_S):
            ue.cqi, ue.cqi_at_s = mac.cqi, self._now_s
            self._batch.cqis.append((rnti, mac.cqi, self._now_s))
            self._batch.links[rnti] = None

    def _credit(self, rnti: int, ue: _Ue, index: int, mac: Any) -> None:
        answers = ue.harq.answer(index, mac.acks, mac.nacks, mac.acked_bytes)
        self.account.unattributed += mac.acks + mac.nacks - len(answers)
        for grant, acked in answers:
            if grant.attempt:
                self.account.retransmissions += 1
            else:
                self.account.acks += acked
                self.account.nacks += not acked
            kind = Kind.RETRANSMISSION if grant.attempt else Kind.FIRST
            self._batch.outcomes.append(
                (rnti, grant.mcs, int(acked), 1 - acked, kind, grant.time_s)
            )
        self._batch.links[rnti] = None
