"""What is known of one UE, and the override that follows from it."""

from dataclasses import dataclass, field

from linkpilot.adapters.edgeric.harq import Harq
from linkpilot.adapters.edgeric.mcs_tables import TABLES, McsTable, tables_that_give

# MCS 28 is reserved in qam256, where it aborts the gNB, and a UE can change tables unannounced.
HIGHEST_OVERRIDE = 27
_TABLE_PROBES = range(30, 46)  # which of its grants, if the earlier ones have not told its table
_CAPPED_GRANTS_PER_TURN = 4
_JUDGED_GRANTS = 200
_LEAST_SHARE_LEARNT, _SHARE_TO_RESUME = 1 / 3, 1 / 2


@dataclass
class LearntShare:
    """Judges whether enough of a UE's outcomes are credited to steer it by."""

    first_slot: int
    is_enough: bool = True
    lost_slots: int = 0
    grants: int = 0
    credited: int = 0

    def note_grant(self, slot: int) -> float | None:
        """Returns the share when it changes the verdict."""
        self.grants += 1
        seen = 1 - self.lost_slots / (slot + 1 - self.first_slot)
        if self.grants < seen * _JUDGED_GRANTS:
            return None
        share, was_enough = seen * self.credited / self.grants, self.is_enough
        self.is_enough = share >= (_LEAST_SHARE_LEARNT if was_enough else _SHARE_TO_RESUME)
        self.first_slot, self.lost_slots, self.grants, self.credited = slot + 1, 0, 0, 0
        return None if self.is_enough == was_enough else share


@dataclass
class Ue:
    harq: Harq
    learnt: LearntShare
    is_new: bool  # its RNTI may have been another's
    tables: frozenset[McsTable] = TABLES  # that fit its grants
    table_grants: int = 0  # since it came, or changed its table
    profile: str | None = None
    former_profiles: set[str] = field(default_factory=set)
    advice: int | None = None
    override: int | None = None
    last_mcs: int = 0  # outside CSI-RS slots
    cqi: int | None = None
    cqi_at_s: float = 0.0
    unheeded_grants: int = 0
    _probed_from_mcs: int = 0
    _capped_grants_left: int = 0

    @property
    def table(self) -> McsTable | None:
        return next(iter(self.tables)) if len(self.tables) == 1 else None

    def note_size(self, mcs: int, prbs: int, size_bytes: int) -> None:
        fitting = tables_that_give(mcs, prbs, size_bytes)
        if fitting and not self.tables & fitting:
            self.tables, self.table_grants = fitting, 0
        self.tables &= fitting or TABLES
        self.table_grants += 1
        if self.table_grants <= _TABLE_PROBES.start:
            self._probed_from_mcs = mcs

    def note_mcs(self, mcs: int, highest: int) -> None:
        self.last_mcs = mcs
        if self.override is not None:
            self._capped_grants_left = max(self._capped_grants_left - 1, 0)
        elif mcs < highest:
            self._capped_grants_left = _CAPPED_GRANTS_PER_TURN

    def choose_override(self, highest: int, may_be_higher: bool) -> int | None:
        """At most `highest`. None leaves the choice to the gNB."""
        if self.table is None and self.table_grants in _TABLE_PROBES:
            # Blocks at one steady MCS may fit two tables for ever, and lower ones are safe.
            below = 1 + (self.table_grants - _TABLE_PROBES.start) // 2
            return min(max(self._probed_from_mcs - below, 0), highest)
        if self.advice is None or not self.learnt.is_enough:
            return None
        # Only the gNB can show that it allows more, and its OLLA climbs only on its own choices.
        # So it gets a turn now and then, and keeps it while it does no worse than the cap.
        if self.advice > highest and may_be_higher and not self._capped_grants_left:
            return None
        return min(self.advice, highest)
