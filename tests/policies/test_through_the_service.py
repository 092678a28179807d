"""Faults from the field that need the service as well as a policy."""

import numpy as np
import pytest
from policy_driver import NR, nr_success, optimal_goodput

from linkpilot.api import Kind, Outcomes, Profile

pytestmark = pytest.mark.parametrize("policy", ["param-ucb-m", "ra-klinf-lcb"])


def test_the_highest_allowed_mcs_changes_mid_run(pilot, policy):
    pilot.put_profile(Profile(name="dl", preset="nr-table2", policy=policy))
    rng, success, outcomes = np.random.default_rng(0), nr_success(30), None
    for highest in (16, 27, 9):
        pilot.set_allowed_arms("dl", 1, range(highest + 1))
        for _ in range(30):
            decisions = pilot.step("dl", [1], outcomes=outcomes, schedule=10)
            arms = decisions.schedule[0]
            acked = rng.random(10) < success[arms]
            outcomes = Outcomes(link=[1] * 10, arm=arms, acks=acked, nacks=~acked)
            assert max(arms.max(), decisions.fallback[0]) <= highest
        best = optimal_goodput(NR.rates[: highest + 1], success[: highest + 1])
        assert (NR.rates * success)[arms].mean() >= 0.9 * best


def test_retransmissions_and_repeated_requests_do_not_train(pilot, policy):
    pilot.put_profile(Profile(name="dl", preset="nr-table2", policy=policy))
    kinds = [Kind.FIRST, Kind.RETRANSMISSION]
    outcomes = Outcomes(link=[1, 1], arm=0, acks=[2, 8], nacks=[8, 0], kind=kinds)
    for _ in range(3):
        pilot.step("dl", outcomes=outcomes, source=policy, sequence=1)
    link = pilot.get_link("dl", 1)
    assert (link.arms[0].count, link.summary.outage) == pytest.approx((10, 0.8))
