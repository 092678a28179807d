"""The outage promise, on channels that watch the decisions and spare only the safest arm."""

from collections import deque
from typing import NamedTuple

import numpy as np
import pytest

from linkpilot.api import Measurements, Outcomes, Profile

LINKS = np.arange(24)
PROFILES = {
    "tracker": {"preset": "nr-table2"},
    "beams": {"preset": "nr-table2", "beams": 4},
    "wi-fi": {"preset": "802.11ac-upto-40mhz-2ss-gi800"},
    "bandit": {"preset": "nr-table2", "policy": "param-ucb-m"},
    "bandit, beams": {"rates": [4, 1, 2], "beams": 3},
}


class Caller(NamedTuple):
    max_outage: float = 0.1
    per_round: int = 1
    tells: str = ""  # "hold" or "schedule"
    delay: int = 6  # transmissions
    slot_s: float = 0.0005
    dates_outcomes: bool = True


CALLERS = {
    "every slot": Caller(),
    "undated outcomes": Caller(dates_outcomes=False),
    "late": Caller(delay=19),
    "sparse": Caller(delay=0, slot_s=0.05),
    "held for 10 ms, untold": Caller(0.05, 20),
    "held for 100 ms": Caller(0.1, 200, "hold"),
    "held for 100 ms, untold, strict": Caller(0.01, 200),
    "schedule of 100 ms": Caller(0.1, 200, "schedule"),
}


class Adversary:
    """Each link has a way of its own to lure a policy up and then fail it."""

    def __init__(self, profile, max_outage):
        self.random = random = np.random.default_rng(0)
        risks = profile.thresholds_db or profile.rates
        self.ranks = np.tile(np.argsort(np.argsort(risks, kind="stable")), profile.beams)
        self.way, self.top = LINKS % 4, self.ranks.max()
        self.patience = np.exp(random.uniform(np.log(10), np.log(1500), len(LINKS)))
        self.floor = max_outage * random.uniform(1.2, 4, len(LINKS))
        self.calm, self.ceiling = np.zeros(len(LINKS)), np.full(len(LINKS), self.top)

    def acks(self, arms):
        ranks, way = self.ranks[arms], self.way
        self.calm += ranks <= self.ceiling
        strikes = self.calm > self.patience
        self.calm[strikes] = 0
        # 0: a blackout until the link retreats. 1: the ceiling falls to just under the arm in use.
        # 2: both, by turns. 3: steady loss on every arm but the safest.
        lowered = np.where((way == 0) | (way == 2) & (self.ceiling < self.top), 0, ranks - 1)
        self.ceiling = np.where(strikes & (way < 3), np.maximum(lowered, 0), self.ceiling)
        self.ceiling[ranks == 0] = self.top
        is_unlucky = (way == 3) & (self.random.random(len(arms)) < self.floor)
        return (ranks == 0) | (ranks <= self.ceiling) & ~is_unlucky


def nacks_so_far(engine, fields, caller, transmissions):
    """[transmission, link]. Half the links also report a fine SNR throughout."""
    profile = engine.put_profile(Profile(name="p", max_outage=caller.max_outage, seed=0, **fields))
    channel, in_flight, nacks = Adversary(profile, caller.max_outage), deque(), []
    told = {caller.tells: caller.per_round} if caller.tells else {}
    for turn in range(transmissions):
        if turn % caller.per_round == 0:
            heard = [in_flight.popleft() for _ in range(len(in_flight) - caller.delay)]
            outcomes = None
            if heard:
                sent_s, arms, acked = (np.ravel(each) for each in zip(*heard, strict=True))
                sent_s = sent_s.repeat(len(LINKS)) if caller.dates_outcomes else None
                outcomes = Outcomes(np.tile(LINKS, len(heard)), arms, acked, ~acked, time_s=sent_s)
            reports = Measurements(LINKS[12:], 25.0, beam=0) if turn % 20 == 0 else None
            rows = {"outcomes": outcomes, "measurements": reports}
            advice = engine.step("p", LINKS, time_s=turn * caller.slot_s, **rows, **told).schedule
        arms = advice[:, turn % advice.shape[1]]
        acked = channel.acks(arms)
        in_flight.append((turn * caller.slot_s, arms, acked))
        nacks.append(~acked)
    return np.cumsum(nacks, axis=0)


@pytest.mark.parametrize("caller", CALLERS.values(), ids=CALLERS)
@pytest.mark.parametrize("fields", PROFILES.values(), ids=PROFILES)
def test_nacks_stay_within_both_bounds_at_every_moment(engine, fields, caller):
    length = round(1000 / caller.max_outage)
    nacks = nacks_so_far(engine, fields, caller, length + 2000)
    allowed = caller.max_outage * np.arange(1, len(nacks) + 1)[:, None]
    assert (nacks - allowed).max() <= 80 + 2 * caller.per_round + caller.delay
    assert (nacks / allowed)[length:].max() <= 1.1
    assert (nacks[-1] / allowed[-1]).max() > 0.75  # or the channel was too kind to test anything
