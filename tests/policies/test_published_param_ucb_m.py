import itertools
import math

import numpy as np
import pytest
from policy_driver import Driver, goodput_problem

from linkpilot.api import Outcomes, Profile
from linkpilot.policies.preference import Distortion

RATES, SUCCESS = np.array([2.0, 3.0, 4.0]), np.array([1, 0.6, 0])


def published(horizon, links=1, **fields):
    objective = {"objective": "upper-tail", "objective_parameter": 0.1} | fields
    return Driver("param-ucb-m", goodput_problem(RATES, horizon=horizon, **objective), links)


def algorithm_1(h, horizon, steps, exploration, acked):
    """Straight from the paper. acked[t, arm] is what each arm would get."""
    grid = [each for each in itertools.product(range(steps + 1), repeat=3) if sum(each) == steps]
    grid = np.array(sorted(grid, key=lambda each: each[::-1], reverse=True)) / steps
    pulls, rewards, arms = np.zeros(3), np.zeros(3), []
    for t in range(1, horizon + 1):
        arm = (t - 1) % 3
        if t > 3 * math.ceil(exploration * horizon / steps / 4):
            upper = np.minimum(
                (rewards / pulls + np.sqrt(2 * math.log(horizon) / pulls)) / RATES, 1
            )
            tails = np.cumsum((grid * upper)[:, ::-1], axis=1)[:, ::-1]
            values = h(tails) @ np.diff(RATES, prepend=0)
            arm = np.argmax((t * grid[np.argmax(values.round(10))] - pulls).round(9))
        pulls[arm] += 1
        rewards[arm] += RATES[arm] * acked[t - 1, arm]
        arms.append(arm)
    return arms


@pytest.mark.parametrize(("name", "parameter"), [("upper-tail", 0.1), ("dual-power", 2)])
def test_every_decision_matches_algorithm_1(name, parameter):
    acked = np.random.default_rng(0).random((600, 3)) < SUCCESS
    fields = {"grid_step": 0.125, "forced_exploration": 0.5}
    driver, arms = published(600, objective=name, objective_parameter=parameter, **fields), []
    for fates in acked:
        arms.append(arm := driver.choose()[0][0, 0])
        driver.observe(driver.outcomes(arm, fates[arm], not fates[arm]))
    assert arms == algorithm_1(Distortion(name, parameter), 600, 8, 0.5, acked)


def test_it_nears_the_mixture_and_estimates_its_regret():
    driver, h = published(10_000, links=4), Distortion("upper-tail", 0.1)
    shares = np.bincount(driver.run(SUCCESS, 10_000).arms.ravel())
    regret = 13 / 6 - h.of_rates(RATES, SUCCESS, shares).value
    assert regret < 0.06
    assert driver.regret == pytest.approx(10_000 * regret, rel=0.25)


def test_a_horizon_in_a_profile_selects_it(pilot):
    pilot.put_profile(Profile(name="paper", rates=[2, 3, 4], horizon=750))
    decisions = [pilot.step("paper", [1]) for _ in range(6)]
    assert [each.arm[0] for each in decisions] == [0, 1, 2, 0, 1, 2]
    pilot.step("paper", [], outcomes=Outcomes(link=[1], arm=[1], acks=[6], nacks=[4]))
    link = pilot.get_link("paper", 1)
    assert link.details == {"grid_step": 0.2, "forced_pulls": 34}
    assert link.arms[1].lower == pytest.approx(0.6 - math.sqrt(2 * math.log(750) / 10) / 3)
