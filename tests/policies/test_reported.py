"""RA-KLinf-LCB on reported losses."""

import math
from dataclasses import replace

import numpy as np
import pytest
from policy_driver import Driver, risk_problem
from scipy import stats

from linkpilot.api import Outcomes, Profile
from linkpilot.policies.mean_cvar import MeanCvar, MomentBound

OBJECTIVE = MeanCvar()
QUANTILES = (np.arange(20_000) + 0.5) / 20_000


def start(arms, links=8, **fields):
    problem = risk_problem(np.ones(arms), loss="reported", cvar_level=0.95, **fields)
    return Driver("ra-klinf-lcb", problem, links)


def lognormal(median, sigma=0.5):
    return stats.lognorm(sigma, scale=median).ppf(QUANTILES)


def pareto(scale, index):
    return stats.pareto(index, scale=scale).ppf(QUANTILES)


def play(driver, populations, steps):
    """Each arm's losses are drawn from its population. Returns the arms, [step, link]."""
    table = np.array(populations)
    return driver.run_losses(
        lambda rng, arms: table[arms, rng.integers(20_000, size=len(arms))], steps
    )


def feed(driver, arm, losses):
    for row in losses:
        driver.observe(driver.outcomes(arm, loss=row))


@pytest.mark.parametrize(
    "population",
    [lognormal(1e-9, 0.3), lognormal(5, 2), pareto(1e20, 1.5), 1000 + lognormal(5, 1)],
    ids=["nanoseconds", "lognormal", "infinite variance", "offset"],
)
def test_the_sketch_keeps_the_objective_within_half_a_percent(population):
    driver = start(1, links=1)
    losses = driver.rng.choice(population, 4000)
    for block in losses.reshape(-1, 20):
        feed(driver, 0, block)
        driver.choose()
        driver.state.links["unaged"] = 0  # so that nothing fades
    told, exact = driver.explain(), OBJECTIVE.intervals(losses)
    assert told.arm_details["mean"][0] == pytest.approx(exact.mean.estimate, rel=1e-4)
    assert told.estimates[0] == pytest.approx(exact.objective.estimate, rel=0.005)
    assert told.lower[0] == pytest.approx(exact.objective.lower, rel=0.02)


@pytest.mark.parametrize("unit", [1e-6, 3.7, 1e9])
def test_arms_2_percent_apart_are_ranked_right_in_any_unit(unit):
    driver = start(2)
    arms = play(driver, [lognormal(1.02 * unit, 0.1), lognormal(unit, 0.1)], 12_000)
    assert arms[-4000:].mean(axis=0).min() > 0.75
    assert all(np.argmin(driver.explain(link).estimates) == 1 for link in range(8))


@pytest.mark.parametrize("fields", [{}, {"moment_bound": 50.0}], ids=["floor", "published"])
def test_a_low_mean_does_not_hide_a_heavy_tail_and_regret_is_estimated(fields):
    populations = [pareto(2, 2.2), pareto(3, 4), pareto(4, 3)]
    driver, values = start(3, **fields), np.array([OBJECTIVE.value(each) for each in populations])
    arms = play(driver, populations, 20_000)
    assert populations[0].mean() < populations[1].mean()
    assert (arms[10_000:] == 1).mean() > 0.9
    assert driver.regret == pytest.approx((values - values.min())[arms].sum() / 8, rel=0.25)


@pytest.mark.parametrize(
    "phases",
    [
        pytest.param([(5, 7), (7, 5)], id="a swap"),
        pytest.param([(5, 5000), (5, 3)], id="a failed arm heals"),
        pytest.param([(5, 9), (5, 2), (1, 2)], id="a former leader returns"),
    ],
)
def test_is_back_at_90_percent_within_5000_of_a_change(phases):
    driver = start(2)
    for medians in phases[:-1]:
        play(driver, [lognormal(median) for median in medians], 10_000)
    arms = play(driver, [lognormal(median) for median in phases[-1]], 5000)
    assert min(phases[-1]) / np.array(phases[-1])[arms[4000:]].mean(axis=0).max() >= 0.9


def test_the_published_index_is_the_one_that_is_played():
    driver, samples = start(2, links=1, moment_bound=40.0), [[1, 2, 6] * 20, [3, 4] * 34]
    for arm, losses in enumerate(samples):
        feed(driver, arm, losses)
    chosen, indices = driver.choose()[0][0, 0], []
    for losses in samples:
        threshold = math.log(128) + 2 * math.log(math.log(128)) + 2 * math.log(1 + len(losses)) + 1
        radius = threshold / len(losses)
        indices.append(OBJECTIVE.lower_bound(losses, radius=radius, known=MomentBound(40)))
    assert driver.state.arms["index"][0] == pytest.approx(indices)
    assert chosen == np.argmin(indices)


def test_a_contradicted_bound_is_reported_and_starves_no_arm():
    driver = start(2, moment_bound=1.0)
    assert play(driver, [lognormal(50), lognormal(20)], 2000)[-500:].mean() > 0.9
    assert driver.policy.moment_bound_violations(driver.state, driver.slots) == 8
    told = driver.explain()
    assert "Arm 1 contradicts moment_bound=1" in " ".join(told.notes)
    assert told.estimates[1] == pytest.approx(OBJECTIVE.value(lognormal(20)), rel=0.1)


def test_a_true_bound_is_not_reported_and_gives_both_ends():
    driver, population = start(1, moment_bound=50.0), lognormal(5)
    play(driver, [population], 3000)
    told = driver.explain()
    assert driver.policy.moment_bound_violations(driver.state, driver.slots) == 0
    assert told.notes == ()
    mean, cvar, both = (part.value(population) for part in OBJECTIVE.parts())
    assert told.lower[0] < both < told.upper[0] < 2 * both
    assert told.arm_details["mean_lower"][0] < mean < told.arm_details["mean_upper"][0]
    assert told.arm_details["cvar_lower"][0] < cvar < told.arm_details["cvar_upper"][0]


@pytest.mark.parametrize("fields", [{"loss_floor": -20.0}, {"moment_bound": 300.0}])
def test_losses_may_be_negative(fields):
    populations = [-lognormal(2, 0.2), -lognormal(8, 0.2)]
    assert play(start(2, **fields), populations, 1000)[-200:].mean() > 0.9


def test_counts_are_losses_of_the_floor_and_one_more():
    driver = start(2, links=1, loss_floor=10.0)
    driver.observe(driver.outcomes(0, acks=990, nacks=10))
    assert driver.explain().arm_details["mean"][0] == pytest.approx(10.01)


def test_untried_arms_share_decisions_while_feedback_is_awaited():
    assert np.bincount(start(4, links=1).choose(count=40)[0][0]).tolist() == [10] * 4


def test_new_weights_act_on_the_next_decision():
    driver = start(2, links=1)
    for pair in zip(
        *(driver.rng.permutation(x)[:3000] for x in (lognormal(3, 1), lognormal(8, 0.1))),
        strict=True,
    ):
        feed(driver, 0, pair[:1])
        feed(driver, 1, pair[1:])
    assert driver.choose()[0] == 1
    driver.retarget(replace(driver.policy.problem, cvar_weight=0.0))
    assert driver.choose()[0] == 0


@pytest.mark.filterwarnings("ignore::linkpilot.api.RejectedRowsWarning")
def test_bad_losses_are_refused_by_row_and_the_rest_count(pilot):
    pilot.put_profile(Profile(name="path", labels=["5g", "lte"], loss_floor=1))
    outcomes = Outcomes(link=[7] * 5, arm=[0] * 5, loss=[math.nan, 4, math.inf, 0.5, 6])
    decisions = pilot.step("path", [7], outcomes=outcomes)
    assert [each.row for each in decisions.rejected] == [0, 2, 3]
    arm = pilot.get_link("path", 7).arms[0]
    assert (arm.count, arm.details["mean"], arm.details["cvar"]) == pytest.approx((2, 5, 6))
    assert 2 <= arm.lower < arm.estimate <= arm.details["upper_if_no_worse"] < arm.upper
