"""Credits one UE's ACKs and NACKs to the grants that earned them.

A report gives a slot's grant, and counts of ACKs and NACKs for earlier grants, with nothing to join
them. But grants are answered in order, and the report sums the bytes that were acknowledged. So
this keeps every place in the list of grants at which the answers could have arrived, and strikes
out those whose sizes do not add up. One place is left in the steady state, and lost reports add
more. An outcome is credited only if all places give it the same MCS.
"""

from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

_LONGEST_WAIT_SLOTS = 64  # for an answer: k1 is at most 15 slots, plus the gNB's pipeline
_MOST_ANSWERS = 12  # in one report; the ways to split more into ACKs and NACKs are too many
_MOST_RETRANSMISSIONS = 4  # srsRAN's default
_UNSEEN_MCS = -1


class Grant(NamedTuple):
    slot: int
    time_s: float
    mcs: int
    size_bytes: int  # 0 stands for a slot whose report was lost, which may have had no grant
    attempt: int = 0  # 0 is the first transmission


class Answer(NamedTuple):
    grant: Grant
    acked: bool


class Harq:
    def __init__(self) -> None:
        self._grants: list[Grant] = []
        self._places = {0}  # where in the list the first unanswered grant may be
        self._failed: list[Grant] = []  # as their retransmissions will look
        self._largest_bundle = 1

    def grant(self, slot: int, time_s: float, mcs: int, size_bytes: int) -> Grant:
        """The scheduler retransmits first, with the same MCS and size, which gives it away."""
        attempt = 0
        for failed in self._failed:
            if (failed.mcs, failed.size_bytes) == (mcs, size_bytes):
                self._failed.remove(failed)
                attempt = failed.attempt
                break
        self._grants.append(Grant(slot, time_s, mcs, size_bytes, attempt))
        self._forget(slot - _LONGEST_WAIT_SLOTS)
        return self._grants[-1]

    def miss(self, slots: range) -> None:
        """These slots went unseen, with whatever grants and answers they held."""
        unseen = slots[-_LONGEST_WAIT_SLOTS:]
        self._grants += [Grant(slot, 0.0, _UNSEEN_MCS, 0) for slot in unseen]
        most_answers = len(slots) * self._largest_bundle
        if most_answers >= len(self._grants):
            self._places = set(range(min(self._places), len(self._grants) + 1))
        else:
            for _ in range(most_answers):
                self._places |= {end for _, end in self._windows(1)}
        self._forget(slots.stop - _LONGEST_WAIT_SLOTS)

    def answer(self, slot: int, acks: int, nacks: int, acked_bytes: int) -> list[Answer]:
        """The answers, or none if their MCS is in doubt."""
        self._forget(slot - _LONGEST_WAIT_SLOTS)
        count = acks + nacks
        windows = list(self._windows(count)) if count <= _MOST_ANSWERS else []
        self._largest_bundle = max(self._largest_bundle, min(count, _MOST_ANSWERS))
        fitting = [
            (answers, end)
            for grants, end in windows
            if (answers := _split(grants, nacks, acked_bytes))
        ]
        self._places = {end for _, end in fitting} or set(range(len(self._grants) + 1))
        if not fitting:
            return []
        answers = fitting[0][0]
        self._failed += [
            grant._replace(slot=slot, attempt=grant.attempt + 1)
            for grant, acked in answers
            if not acked and grant.attempt < _MOST_RETRANSMISSIONS
        ]
        # Judged before the sizes were checked. Sizes settle doubts about ACKs alone, so judging
        # after would drop more NACKs than ACKs.
        sequences = {tuple(grant.mcs for grant in grants) for grants, _ in windows}
        return answers if len(sequences) == 1 and _UNSEEN_MCS not in sequences.pop() else []

    def _windows(self, count: int) -> Iterator[tuple[list[Grant], int]]:
        """The next `count` grants from each place, and the place after them."""
        starts = set(self._places)
        for place in range(min(starts), len(self._grants)):
            if place in starts and not self._grants[place].size_bytes:
                starts.add(place + 1)
        for start in sorted(starts):
            if start + count <= len(self._grants):
                grants = self._grants[start : start + count]
                yield grants, start + count
                # Unseen slots within the window may have been idle, which moves its end.
                end, unseen = start + count, sum(not grant.size_bytes for grant in grants[1:])
                while unseen and end < len(self._grants):
                    unseen -= bool(self._grants[end].size_bytes)
                    end += 1
                    yield grants, end

    def _forget(self, before_slot: int) -> None:
        gone = 0
        while gone < len(self._grants) and self._grants[gone].slot < before_slot:
            gone += 1
        if gone:
            del self._grants[:gone]
            self._places = {max(place - gone, 0) for place in self._places}
        while self._failed and self._failed[0].slot < before_slot:
            del self._failed[0]


def _split(grants: list[Grant], nacks: int, acked_bytes: int) -> list[Answer]:
    """A choice of failures that leaves `acked_bytes`, if there is one."""
    sizes = [grant.size_bytes for grant in grants]
    lost_bytes = sum(sizes) - acked_bytes
    # Among grants of one size, first transmissions are the likelier to have failed.
    suspects = sorted(range(len(grants)), key=lambda index: grants[index].attempt)
    for failures in combinations(suspects, nacks):
        if 0 in sizes or sum(sizes[index] for index in failures) == lost_bytes:
            return [Answer(grant, index not in failures) for index, grant in enumerate(grants)]
    return []
