"""How long the gNB takes to hear the answer to a grant."""

LONGEST_WAIT_SLOTS = 40  # k1 is at most 15 slots, plus the gNB's pipeline
_PERIOD_SLOTS = 40  # at 30 kHz, every TDD pattern repeats within this
# No delay is ever ruled out, but the gNB takes the earliest uplink slot that it can.
_PRIOR_COUNTS = [0.1 * 0.9**delay for delay in range(LONGEST_WAIT_SLOTS + 1)]
_MEMORY = 100  # answers


class AnswerDelays:
    """A histogram of delays for each place in the TDD pattern. The UEs of a cell share it."""

    def __init__(self) -> None:
        self._counts = [[0.0] * (LONGEST_WAIT_SLOTS + 1) for _ in range(_PERIOD_SLOTS)]
        self._chances = [_chances(counts) for counts in self._counts]

    def chance_at(self, granted_in: int, slot: int) -> float:
        delay = slot - granted_in
        if not 0 < delay <= LONGEST_WAIT_SLOTS:
            return 0.0
        return self._chances[granted_in % _PERIOD_SLOTS][delay]

    def chance_after(self, granted_in: int, slot: int) -> float:
        return sum(self._chances[granted_in % _PERIOD_SLOTS][slot - granted_in + 1 :])

    def learn(self, granted_in: int, answered_in: int, weight: float) -> None:
        place = granted_in % _PERIOD_SLOTS
        counts = self._counts[place]
        counts[answered_in - granted_in] += weight
        if sum(counts) > _MEMORY:
            counts[:] = [count / 2 for count in counts]
        self._chances[place] = _chances(counts)


def _chances(counts: list[float]) -> list[float]:
    total = sum(counts) + sum(_PRIOR_COUNTS)
    return [(count + prior) / total for count, prior in zip(counts, _PRIOR_COUNTS, strict=True)]
