"""Credits one UE's ACKs and NACKs to the grants that earned them.

A report gives a slot's grant, and counts of ACKs and NACKs for earlier grants, with nothing to join
them. But grants are answered in order, after a delay that the TDD pattern mostly fixes, and the
report sums the bytes that were acknowledged. So this runs the forward algorithm of a hidden Markov
model whose state is the first unanswered grant. A lost report may have held a grant, answers, or
both.
"""

import math
from bisect import bisect
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations
from typing import NamedTuple

from linkpilot.adapters.edgeric.answer_delays import LONGEST_WAIT_SLOTS, AnswerDelays

_MOST_ANSWERS = 12  # in one report; the ways to split more into ACKs and NACKs are too many
_MOST_RETRANSMISSIONS, _CANCELLING_CQI_DROP = 4, 3  # srsRAN's defaults
_LEAST_CONFIDENCE = 0.8
_UNEXPLAINED_CHANCE = 1e-5  # that a grant goes unanswered though no report was lost
_UNSEEN_SIZE_CHANCE = 0.1  # that an unseen grant has just the size that is missing
_NEGLIGIBLE = 1e-9


@dataclass(slots=True)
class Grant:
    slot: int
    time_s: float
    mcs: int
    size_bytes: int
    cqi: int  # at the first transmission
    attempt: int = 0  # 0 is the first transmission
    is_cancelled: bool = False  # it will not be sent again


class Answer(NamedTuple):
    grant: Grant
    acked: bool


class _Join(NamedTuple):
    """A run of grants that one report may answer. Any further answers are to unseen grants."""

    grants: list[Grant]
    end: int
    weight: float
    chance: float  # also counts that the later grants are still unanswered


class Harq:
    def __init__(self, delays: AnswerDelays) -> None:
        self._delays = delays
        self._grants: list[Grant] = []
        self._weights = [1.0]  # that each is the first unanswered one, or last, that none is
        self._failed: list[Grant] = []  # as their retransmissions will look
        self._unseen: list[int] = []  # slots
        self._answered_in = -math.inf
        self._cqi = 0

    def measure(self, cqi: int) -> None:
        if cqi < self._cqi:
            for grant in self._grants + self._failed:
                grant.is_cancelled |= cqi + _CANCELLING_CQI_DROP <= grant.cqi
        self._cqi = cqi

    def grant(self, slot: int, time_s: float, mcs: int, size_bytes: int) -> Grant:
        """The scheduler retransmits first, with the same MCS and size, which gives it away."""
        self._forget(slot)
        grant = Grant(slot, time_s, mcs, size_bytes, self._cqi)
        for failed in self._failed:
            if (failed.mcs, failed.size_bytes) == (mcs, size_bytes) and not failed.is_cancelled:
                self._failed.remove(failed)
                grant.cqi, grant.attempt = failed.cqi, failed.attempt
                break
        self._grants.append(grant)
        self._weights.append(0.0)
        return grant

    def miss(self, slots: range) -> None:
        """These slots went unseen, with whatever grants and answers they held."""
        self._unseen += slots[-LONGEST_WAIT_SLOTS:]
        self._forget(slots.stop)

    def answer(self, slot: int, acks: int, nacks: int, acked_bytes: int) -> list[Answer]:
        """The answers, or none if their MCS is in doubt."""
        self._forget(slot)
        count = acks + nacks
        joins = list(self._joins(slot, count)) if count <= _MOST_ANSWERS else []
        self._answered_in = slot
        fitting = [
            _Join(join.grants, join.end, join.weight * fit, join.chance * fit)
            for join in joins
            if (fit := _chance_of_bytes(join.grants, acks, nacks, acked_bytes))
        ]
        if not fitting:
            self._weights = [1.0] * len(self._weights)
            return []
        total = sum(join.chance for join in fitting)
        total_weight = sum(join.weight for join in fitting)
        self._weights = [0.0] * len(self._weights)
        for join in fitting:
            self._weights[join.end] += join.weight / total_weight
        best = max(fitting, key=lambda join: join.chance)
        if len(best.grants) < count:
            return []
        if acks:  # otherwise no size has borne the join out
            for grant in best.grants:
                self._delays.learn(grant.slot, slot, best.chance / total)
        answers = _split(best.grants, nacks, acked_bytes)
        self._failed += [
            replace(grant, slot=slot, attempt=grant.attempt + 1)
            for grant, acked in answers
            if not acked and grant.attempt < _MOST_RETRANSMISSIONS
        ]
        # Judged as before the sizes were checked. Sizes settle doubts about ACKs alone, so judging
        # after would drop more NACKs than ACKs.
        return answers if _is_mcs_clear(joins, count) else []

    def _joins(self, slot: int, count: int) -> Iterator[_Join]:
        grants, delays = self._grants, self._delays
        first = next(place for place, weight in enumerate(self._weights) if weight > _NEGLIGIBLE)
        waiting = {len(grants): 1.0}
        for place in reversed(range(first, len(grants))):
            later = delays.chance_after(grants[place].slot, slot) + _UNEXPLAINED_CHANCE
            waiting[place] = waiting[place + 1] * later
        share = (len(grants) + 1) / LONGEST_WAIT_SLOTS  # of the slots that go to this UE
        unseen = {each: share * delays.chance_at(each, slot) for each in self._unseen}
        reached = 0.0
        for start in range(first, len(grants) + 1):
            reached += self._weights[start]
            if reached <= _NEGLIGIBLE:
                continue
            after, weight = grants[start - 1].slot if start else -math.inf, reached
            for end in range(start, min(start + count, len(grants)) + 1):
                before = grants[end].slot if end < len(grants) else slot
                between = [chance for each, chance in unseen.items() if after < each < before]
                if own := weight * _chance_of_unseen(between, count - (end - start)):
                    yield _Join(grants[start:end], end, own, own * waiting[end])
                weight *= delays.chance_at(before, slot)
            if start < len(grants):
                reached *= self._chance_of_lost_answer(grants[start])

    def _chance_of_lost_answer(self, grant: Grant) -> float:
        lost = self._unseen[bisect(self._unseen, self._answered_in) :]
        return sum(self._delays.chance_at(grant.slot, slot) for slot in lost) + _UNEXPLAINED_CHANCE

    def _forget(self, slot: int) -> None:
        oldest = slot - LONGEST_WAIT_SLOTS
        while self._grants and self._grants[0].slot < oldest:
            grant, unanswered = self._grants.pop(0), self._weights.pop(0)
            if unanswered:
                self._weights[0] += unanswered * self._chance_of_lost_answer(grant)
                total = sum(self._weights)
                self._weights = [weight / total for weight in self._weights]
        while self._failed and self._failed[0].slot < oldest:
            del self._failed[0]
        while self._unseen and self._unseen[0] < oldest:
            del self._unseen[0]


def _chance_of_unseen(chances: list[float], count: int) -> float:
    """That `count` answers are to grants in unseen slots, which have these chances. As Poisson."""
    return sum(chances) ** count / math.factorial(count) if count <= len(chances) else 0.0


def _is_mcs_clear(joins: list[_Join], count: int) -> bool:
    chances: dict[tuple[int, ...], float] = defaultdict(float)
    for join in joins:
        if len(join.grants) == count:
            chances[tuple(grant.mcs for grant in join.grants)] += join.chance
    return max(chances.values()) >= _LEAST_CONFIDENCE * sum(join.chance for join in joins)


def _chance_of_bytes(grants: list[Grant], acks: int, nacks: int, acked_bytes: int) -> float:
    if len(grants) == acks + nacks:
        return 1.0 if _split(grants, nacks, acked_bytes) else 0.0
    surely_acked = sorted(grant.size_bytes for grant in grants)[: max(len(grants) - nacks, 0)]
    return (sum(surely_acked) <= acked_bytes) * (_UNSEEN_SIZE_CHANCE if acks else 1.0)


def _split(grants: list[Grant], nacks: int, acked_bytes: int) -> list[Answer]:
    """A choice of failures that leaves `acked_bytes`, if there is one."""
    sizes = [grant.size_bytes for grant in grants]
    lost_bytes = sum(sizes) - acked_bytes
    # Among grants of one size, first transmissions are the likelier to have failed.
    suspects = sorted(range(len(grants)), key=lambda index: grants[index].attempt)
    for failures in combinations(suspects, nacks):
        if sum(sizes[index] for index in failures) == lost_bytes:
            return [Answer(grant, index not in failures) for index, grant in enumerate(grants)]
    return []
