"""Turns the gNB's reports into steps, and decisions into its table of overrides. No I/O."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from linkpilot.adapters.bridging import DEADLINE_S, Account, Batch, Notify
from linkpilot.adapters.edgeric.answer_delays import LONGEST_WAIT_SLOTS, AnswerDelays
from linkpilot.adapters.edgeric.csi_rs import CsiRsSlots
from linkpilot.adapters.edgeric.harq import Harq
from linkpilot.adapters.edgeric.profiles import Profiles
from linkpilot.adapters.edgeric.ue import HIGHEST_OVERRIDE, LearntShare, Ue
from linkpilot.adapters.edgeric.wire import encode_overrides, stamped
from linkpilot.api import Decisions, Kind

_CQI_PERIOD_S = 0.02  # srsRAN's default; every report repeats the last CQI
_MOST_UNHEEDED_GRANTS = 4  # to one UE in a row; new advice explains fewer
_DRAIN_EVERY_SLOTS = 4
_ATTACHING_GRANTS = 200  # a UE that has had more is taken to be on its lasting table
_SHORTEST_RESTART_S = 1.0


@dataclass(frozen=True, kw_only=True)
class Settings:
    profile: str | None = None  # None means the preset of each UE's table
    cell: str = ""
    max_mcs: int | None = None  # the gNB's max_ue_mcs; None means the highest that it has sent
    shadow: bool = False


class Bridge:
    def __init__(self, settings: Settings, notify: Notify) -> None:
        self.account = Account()
        self.profiles = Profiles(settings.profile, notify)
        self._settings, self._notify = settings, notify
        self._ues: dict[int, Ue] = {}
        self._delays, self._csi_rs = AnswerDelays(), CsiRsSlots()
        self._highest_sent = 0  # no override passes it, so only the gNB's own choice raises it
        self._overrides = b""
        self._advised_at_s: float | None = None
        self._batches: dict[str, Batch] = defaultdict(Batch)  # by profile
        self._index: int | None = None
        self._now_s = 0.0
        self._is_ignored = False

    def control(self, slot: Any) -> bytes | None:
        """The reply to a report. The gNB ignores overrides that are not renewed in two slots.

        It reads one reply a slot from a queue, so after a hiccup every later one would be too old
        as well. While it ignores them, one is left out now and then for the queue to drain.
        """
        if self._is_ignored and self._overrides and slot.index % _DRAIN_EVERY_SLOTS == 0:
            self._is_ignored = False
            return None
        is_fresh = abs(slot.unix_us / 1e6 - self._now_s) <= DEADLINE_S
        return stamped(self._overrides if is_fresh else b"", slot.index)

    def observe(self, slot: Any) -> None:
        is_first, missed = self._index is None, self._advance(slot.index, slot.unix_us / 1e6)
        known, self._ues = self._ues, {}
        for report in slot.ues:
            if ue := known.pop(report.rnti, None):
                ue.learnt.lost_slots += len(missed)
            else:
                ue = Ue(Harq(self._delays), LearntShare(slot.index), is_new=not is_first)
            self._ues[report.rnti] = ue
            if missed:
                ue.harq.miss(missed)
            self._observe_ue(report.rnti, ue, slot.index, report.mac)
        if known:
            self._encode_overrides()
        if self._advised_at_s is not None and abs(self._now_s - self._advised_at_s) > DEADLINE_S:
            self.release()

    def take_batches(self) -> dict[str, Batch]:
        batches, self._batches = self._batches, defaultdict(Batch)
        for batch in batches.values():
            batch.time_s = self._now_s
        return batches

    def advise(self, profile: str, batch: Batch, decisions: Decisions) -> None:
        for rnti, mcs in zip(batch.links, decisions.arm.tolist(), strict=True):
            if (ue := self._ues.get(rnti)) and ue.profile == profile:
                ue.advice = mcs
                self._choose_override(ue)
        self._advised_at_s = batch.time_s
        self._encode_overrides()

    def release(self) -> None:
        for ue in self._ues.values():
            ue.advice = ue.override = None
        self._advised_at_s, self._overrides = None, b""

    @property
    def _highest(self) -> int:
        stated = self._settings.max_mcs
        return min(self._highest_sent if stated is None else stated, HIGHEST_OVERRIDE)

    def _choose_override(self, ue: Ue) -> bool:
        """Returns whether it changed."""
        if self._settings.shadow:
            return False
        before, may_be_higher = ue.override, self._settings.max_mcs != self._highest
        ue.override = ue.choose_override(self._highest, may_be_higher)
        return ue.override != before

    def _encode_overrides(self) -> None:
        self._overrides = encode_overrides(
            {rnti: ue.override for rnti, ue in self._ues.items() if ue.override is not None}
        )

    def _advance(self, index: int, now_s: float) -> range:
        """The slots before this one that went unseen."""
        previous, self._index = self._index, index
        silence_s, self._now_s = now_s - self._now_s, now_s
        self.account.reports += 1
        if previous is None:
            return range(index - LONGEST_WAIT_SLOTS, index)
        if index <= previous or silence_s > _SHORTEST_RESTART_S:
            self._highest_sent = 0  # it may have a new configuration
            self.release()
        if index <= previous:  # it restarted, and gives out the same RNTIs again
            self._ues, self._delays, self._csi_rs = {}, AnswerDelays(), CsiRsSlots()
            return range(0)
        self.account.lost_reports += index - previous - 1
        return range(previous + 1, index)

    def _observe_ue(self, rnti: int, ue: Ue, index: int, mac: Any) -> None:
        # In the scheduler's order: a block can fail, and be sent again or cancelled, in one slot.
        if mac.acks or mac.nacks:
            self._credit(rnti, ue, index, mac)
        if mac.cqi != ue.cqi or abs(self._now_s - ue.cqi_at_s) > _CQI_PERIOD_S:
            ue.cqi, ue.cqi_at_s = mac.cqi, self._now_s
            ue.harq.measure(mac.cqi)
            if ue.profile:
                self._batch_of(rnti, ue.profile).cqis.append((rnti, mac.cqi, self._now_s))
        if mac.granted_bytes:
            if not ue.harq.grant(index, self._now_s, mac.mcs, mac.granted_bytes).attempt:
                self._highest_sent = max(self._highest_sent, mac.mcs)
                ue.note_size(mac.mcs, mac.prbs, mac.granted_bytes)
                self._choose_profile(rnti, ue)
                self._compare(ue, index, mac.mcs)
            self._judge_learning(rnti, ue, index)
            if self._choose_override(ue):
                self._encode_overrides()

    def _batch_of(self, rnti: int, profile: str) -> Batch:
        batch = self._batches[profile]
        batch.links[rnti] = None
        return batch

    def _choose_profile(self, rnti: int, ue: Ue) -> None:
        table = ue.table
        profile = table and self.profiles.choose(table, ue.table_grants >= _ATTACHING_GRANTS)
        if profile is None and ue.table_grants == _ATTACHING_GRANTS:
            cause = f"no profile fits {table.name}" if table else "its MCS table is not yet clear"
            self._notify(f"UE {rnti:#x} is left to the gNB: {cause}")
        if profile == ue.profile:
            return
        ue.profile, ue.advice, ue.cqi = profile, None, None
        if profile:
            batch = self._batch_of(rnti, profile)
            if ue.is_new and profile not in ue.former_profiles:
                batch.resets.append(rnti)
            ue.former_profiles.add(profile)

    def _compare(self, ue: Ue, index: int, mcs: int) -> None:
        if table := ue.table:
            self._csi_rs.note(
                index, table, ue.last_mcs if ue.override is None else ue.override, mcs
            )
        if index in self._csi_rs:
            return
        ue.note_mcs(mcs, self._highest)
        if ue.override is not None:
            ue.unheeded_grants = (ue.unheeded_grants + 1) * (mcs != ue.override)
            self._is_ignored |= ue.unheeded_grants > _MOST_UNHEEDED_GRANTS
        if ue.advice is None:
            return
        is_cap_in_force = not self._settings.shadow or self._settings.max_mcs is not None
        if is_cap_in_force and ue.advice > max(self._highest, mcs):
            self.account.capped += 1
        else:
            self.account.compare(ue.advice, mcs)

    def _judge_learning(self, rnti: int, ue: Ue, index: int) -> None:
        if (share := ue.learnt.note_grant(index)) is None:
            return
        if ue.learnt.is_enough:
            self._notify(f"UE {rnti:#x} has enough outcomes to learn from again: {share:.0%}")
        else:
            self.account.hand_backs += 1
            self._notify(
                f"the gNB chooses for UE {rnti:#x}, since only {share:.0%} of its outcomes can be"
                f" learnt from; {self.account.lost_reports:,} reports have been lost"
            )

    def _credit(self, rnti: int, ue: Ue, index: int, mac: Any) -> None:
        answers = ue.harq.answer(index, mac.acks, mac.nacks, mac.acked_bytes)
        ue.learnt.credited += len(answers)
        if ue.profile is None:
            self.account.unattributed += mac.acks + mac.nacks
            return
        self.account.unattributed += mac.acks + mac.nacks - len(answers)
        outcomes = self._batch_of(rnti, ue.profile).outcomes
        for grant, acked in answers:
            if grant.attempt:
                self.account.retransmissions += 1
            else:
                self.account.acks += acked
                self.account.nacks += not acked
            kind = Kind.RETRANSMISSION if grant.attempt else Kind.FIRST
            outcomes.append((rnti, grant.mcs, int(acked), 1 - acked, kind, grant.time_s))
