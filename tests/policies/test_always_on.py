"""Both papers' policies under their defaults, on ACK/NACK."""

from dataclasses import replace

import numpy as np
import pytest
from policy_driver import (
    NR,
    Driver,
    goodput_problem,
    nr_problem,
    nr_success,
    optimal_goodput,
    risk_problem,
)

from linkpilot.policies.mean_cvar import MeanCvar
from linkpilot.policies.preference import Distortion

FOUR, STILL = [1, 2, 3, 4], [0.99, 0.95, 0.7, 0.2]


@pytest.fixture(params=["param-ucb-m", "ra-klinf-lcb"])
def start(request):
    problem = goodput_problem if request.param == "param-ucb-m" else risk_problem
    return lambda rates, **fields: Driver(request.param, problem(rates, **fields))


def share_of_optimum(driver, success, run):
    """By each link's own objective: goodput, or the highest rate's worth less mean + CVaR."""
    if driver.name == "param-ucb-m":
        best = optimal_goodput(driver.rates, success, driver.policy.problem.max_outage)
        return run.goodput.mean(axis=0) / best
    objective = MeanCvar(level=0.8)
    arms = zip(success, driver.rates, strict=True)
    worth = np.array([-objective.two_point(1 - chance, -rate, 0) for chance, rate in arms])
    return worth[run.arms].mean(axis=0) / worth.max()


def settles(driver, success, within=5000, **feedback):
    """Each link's share of the optimum, over the last fifth of `within` transmissions."""
    hold = feedback.get("hold", 1)
    driver.run(success, within * 4 // 5 // hold, **feedback)
    return share_of_optimum(driver, success, driver.run(success, within // 5 // hold, **feedback))


@pytest.mark.parametrize("success", [STILL, [1, 0.98, 0.85, 0.4], [0.95, 0.8, 0.6, 0.45]])
def test_a_still_channel_reaches_96_percent_and_keeps_the_target(success):
    driver = Driver("param-ucb-m", goodput_problem(FOUR))
    early, late = driver.run(success, 5000), driver.run(success, 5000)
    assert share_of_optimum(driver, success, late).mean() >= 0.96
    assert 1 - (early.success + late.success).mean(axis=0).min() / 2 <= 0.11
    assert not late.choices["unreachable"].any()


@pytest.mark.parametrize("max_outage", [0.02, 0.3])
def test_other_targets_are_kept_and_used(max_outage):
    driver = Driver("param-ucb-m", nr_problem(max_outage=max_outage), links=4)
    run = driver.run(nr_success(14, width_db=10), int(1000 / max_outage), delay=6)
    assert 0.7 * max_outage < 1 - run.success.mean() <= 1.1 * max_outage


@pytest.mark.parametrize(
    ("before", "after"),
    [
        pytest.param(nr_success(22), nr_success(5), id="a fall"),
        pytest.param(nr_success(5), nr_success(22), id="a rise"),
        pytest.param(np.zeros(28), nr_success(14), id="a blackout ends"),
        pytest.param(nr_success(8), np.maximum(nr_success(8), np.eye(28)[24]), id="one arm heals"),
    ],
)
def test_is_back_at_90_percent_within_5000_of_a_change(start, before, after):
    driver = start(NR.rates)
    driver.run(before, 12_000, delay=6)
    assert settles(driver, after, delay=6).min() >= 0.9


def test_an_arm_that_failed_a_million_times_is_found_again(start):
    driver = start(FOUR)
    driver.observe(driver.outcomes(3, nacks=10**6))
    driver.run([1, 0.98, 0, 0], 2000)
    assert settles(driver, [1, 0.98, 0, 0.97]).min() >= 0.9


def test_a_blackout_leaves_no_long_debt():
    driver = Driver("param-ucb-m", nr_problem())
    assert driver.run(np.zeros(28), 5000).choices["unreachable"][200:].all()
    assert settles(driver, nr_success(14), within=600).mean() >= 0.9


@pytest.mark.parametrize("ceiling", [0.5, 0.75, 0.85])
def test_an_unreachable_target_is_flagged_and_applies_to_excess_outage(ceiling):
    driver, success = Driver("param-ucb-m", nr_problem()), ceiling * nr_success(14)
    driver.run(success, 2000, delay=6)
    run = driver.run(success, 8000, delay=6)
    assert run.choices["unreachable"].mean() > 0.95
    assert ceiling - run.success.mean() <= 0.11
    assert share_of_optimum(driver, success, run).mean() >= 0.9
    assert not driver.run(nr_success(14), 1000).choices["unreachable"][-1].any()


@pytest.mark.parametrize(
    ("rates", "success"),
    [([1, 2, 5, 6], [0.64, 0.96, 0.85, 0.88]), ([2, 3, 3, 5], [0.99, 0.48, 0.87, 0.33])],
)
def test_the_one_arm_that_keeps_the_target_is_found_wherever_it_lies(rates, success):
    run = Driver("param-ucb-m", goodput_problem(rates)).run(success, 10_000, delay=3)
    assert run.choices["unreachable"].mean() < 0.02
    assert 1 - run.success.mean() <= 0.11


def test_the_target_holds_on_a_channel_too_fast_to_follow():
    driver, rng = Driver("param-ucb-m", nr_problem()), np.random.default_rng(0)
    fades = [nr_success(snr_db) for snr_db in 17 + 10 * np.log10(rng.exponential(size=250))]
    excess = [fade.max() - driver.run(fade, 40, delay=6).success.mean() for fade in fades]
    assert np.mean(excess) <= 0.11


@pytest.mark.parametrize(
    "feedback",
    [{"delay": 500}, {"lost": 0.9}, {"hold": 100, "delay": 1}, {"frames": 64}],
    ids=lambda feedback: next(iter(feedback)),
)
def test_learns_from_late_lost_or_bundled_feedback(start, feedback):
    assert settles(start(NR.rates), nr_success(14), 10_000, **feedback).mean() >= 0.93


def test_with_no_feedback_it_stays_low_and_learns_nothing(start):
    driver = start(NR.rates)
    run = driver.run(nr_success(14), 1000, lost=1.0)
    assert (run.arms == 0).mean() > 0.9
    assert not run.choices["unreachable"].any()
    assert not run.choices["fallback"].any()
    assert driver.explain().counts.sum() == 0


def test_one_bad_aggregate_is_one_failure(start):
    driver = start(FOUR)
    driver.run([1, 1, 1, 0], 300, frames=64)
    driver.observe(driver.outcomes(2, nacks=64, aggregate=True))
    assert driver.explain().estimates[2] > 0.99
    assert (driver.choose(count=20)[0] == 2).mean() >= 0.9


def test_holding_an_arm_tempers_exploration(start):
    tries_of_a_doubtful_arm = []
    for hold in (1, 1000):
        driver = start([1, 2])
        driver.observe(driver.outcomes(0, acks=1000))
        driver.observe(driver.outcomes(1, acks=2, nacks=3))
        tries_of_a_doubtful_arm.append(driver.choose(count=5, hold=hold)[0].sum())
    assert tries_of_a_doubtful_arm[1] < tries_of_a_doubtful_arm[0] / 2


def with_history(driver, success):
    for arm, chance in enumerate(success):
        driver.observe(driver.outcomes(arm, round(chance * 1e6), round((1 - chance) * 1e6)))
    return driver


def test_a_schedule_realises_the_mixture_evenly_from_outcomes_never_advised():
    driver = with_history(Driver("param-ucb-m", goodput_problem([2, 10]), 1), [1, 0.5])
    assert driver.explain().mixture == pytest.approx([0.8, 0.2], abs=0.01)
    schedule, choices = driver.choose(count=200)
    assert set(schedule.reshape(-1, 10).sum(axis=1)) <= {1, 2, 3}
    assert schedule.mean() == pytest.approx(0.2, abs=0.01)
    assert choices["fallback"] == 0


def test_overridden_advice_runs_up_no_debt():
    driver, rng = Driver("param-ucb-m", goodput_problem(FOUR), 1), np.random.default_rng(0)
    driver.run(STILL, 2000)
    for acked in rng.random(2000) < STILL[3]:
        driver.choose()
        driver.observe(driver.outcomes(3, acked, not acked))
    assert driver.explain().mixture[1:3].sum() == pytest.approx(1)
    assert driver.explain().details["outage_debt"] < 48


def test_a_new_target_or_new_weights_act_on_the_next_decision():
    driver = with_history(Driver("param-ucb-m", goodput_problem([2, 10]), 1), [1, 0.5])
    driver.choose()
    driver.retarget(replace(driver.policy.problem, max_outage=0.6))
    assert driver.choose(count=9)[0].all()
    driver = with_history(Driver("ra-klinf-lcb", risk_problem([2, 5]), 1), [1, 0.5])
    assert not driver.choose()[0].any()
    driver.retarget(replace(driver.policy.problem, cvar_weight=0.0))
    assert driver.choose()[0].all()


def test_the_fallback_keeps_the_target_by_itself():
    run = Driver("param-ucb-m", goodput_problem(FOUR)).run(STILL, 2000)
    assert (run.choices["fallback"][-500:] == 1).all()


def test_unsorted_and_tied_rates_and_a_poor_lowest_rate(start):
    success = [0.3, 0.5, 0.97, 0.6, 0.05]
    assert settles(start([2, 1, 2, 2, 3]), success).min() >= 0.9


@pytest.mark.parametrize(("beams", "rates"), [(32, 12), (64, 28)], ids=["384", "1792"])
def test_many_arms_do_not_make_an_endless_start(start, beams, rates):
    gains_db = np.maximum(-25, -3.0 * (np.arange(beams) - 20) ** 2)
    success = np.concatenate([nr_success(20 + gain_db)[:rates] for gain_db in gains_db])
    driver = start(NR.rates[:rates], beams=beams)
    assert settles(driver, success, delay=6).mean() >= 0.9


@pytest.mark.parametrize(
    ("name", "parameter"),
    [
        ("mean", None),
        ("upper-tail", 0.1),
        ("lower-tail", 0.2),
        ("power", 0.5),
        ("dual-power", 3),
        ("quadratic", 0.5),
    ],
)
def test_each_preference_is_approached_and_its_regret_estimated(name, parameter):
    problem = goodput_problem(FOUR, objective=name, objective_parameter=parameter)
    driver, h, success = (
        Driver("param-ucb-m", problem),
        Distortion(name, parameter),
        [1, 0.95, 0.55, 0.3],
    )
    pulls = driver.run(success, 8000).arms.T
    values = [h.of_rates(FOUR, success, np.bincount(arms, minlength=4)).value for arms in pulls]
    best = h.best_mixture(FOUR, success).value
    assert np.mean(values) >= 0.96 * best
    assert driver.regret == pytest.approx(8000 * (best - np.mean(values)), rel=0.25, abs=10)


def test_delivery_time_picks_the_quickest_arm_and_estimates_its_regret():
    driver = Driver("ra-klinf-lcb", risk_problem(FOUR, loss="delivery-time", cvar_level=0.95))
    arms = zip(STILL, FOUR, strict=True)
    times = np.array([MeanCvar().delivery_time(1 - chance, rate) for chance, rate in arms])
    run = driver.run(STILL, 15_000)
    assert times[run.arms].mean() < 1.05 * times.min()
    assert driver.regret == pytest.approx(15_000 * (times[run.arms].mean() - times.min()), rel=0.25)


def test_estimated_regret_is_within_a_quarter_of_the_truth(start):
    driver, success = start(NR.rates), nr_success(14, width_db=5)
    share = share_of_optimum(driver, success, driver.run(success, 30_000)).mean()
    best = optimal_goodput(NR.rates, success)
    if driver.name == "ra-klinf-lcb":
        best = max(NR.rates * (success + np.maximum(1 - (1 - success) / 0.2, 0)))
    assert driver.regret == pytest.approx(30_000 * best * (1 - share), rel=0.25)


def test_an_explanation_brackets_mean_and_cvar():
    told = with_history(Driver("ra-klinf-lcb", risk_problem([2, 5]), 1), [0.9, 0.5]).explain()
    assert told.arm_details["mean"] == pytest.approx([3.2, 2.5])
    assert told.arm_details["cvar"] == pytest.approx([4, 5])
    assert told.estimates == pytest.approx([7.2, 7.5])
    assert (told.lower < told.estimates).all()
    assert told.upper - told.lower == pytest.approx([0, 0], abs=0.05)
