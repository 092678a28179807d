"""Finds the slots that carry CSI-RS, which the gNB does not report but lowers the MCS in."""

from linkpilot.adapters.edgeric.mcs_tables import McsTable

_PERIOD_SLOTS = 160  # 80 ms at 30 kHz, the longest that srsRAN allows
_MOST_VOTES = 4


class CsiRsSlots:
    def __init__(self) -> None:
        self._votes = [0] * _PERIOD_SLOTS

    def __contains__(self, slot: int) -> bool:
        return self._votes[slot % _PERIOD_SLOTS] > 0

    def note(self, slot: int, table: McsTable, expected_mcs: int, used_mcs: int) -> None:
        vote = (used_mcs == table.with_csi_rs(expected_mcs)) - (used_mcs == expected_mcs)
        votes = self._votes[slot % _PERIOD_SLOTS] + vote
        self._votes[slot % _PERIOD_SLOTS] = min(max(votes, -_MOST_VOTES), _MOST_VOTES)
