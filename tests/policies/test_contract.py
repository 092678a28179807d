"""What the Engine relies on, for every registered policy in each of its modes."""

from dataclasses import replace

import numpy as np
import pytest
from policy_driver import Driver, nr_problem, nr_success

from linkpilot.policies.registry import POLICIES

RISK = {"objective": "mean-cvar", "loss": "shortfall", "cvar_level": 0.8}
MODES = {
    "tracker": ("tracker", {}),
    "tracker, beams": ("tracker", {"beams": 3, "neighbours": np.array([[0, 1], [1, 2]])}),
    "tracker, power": ("tracker", {"objective": "power", "objective_parameter": 0.5}),
    "tracker, shortfall": ("tracker", RISK),
    "tracker, delivery-time, beams": ("tracker", RISK | {"loss": "delivery-time", "beams": 3}),
    "goodput": ("param-ucb-m", {}),
    "goodput, beams": ("param-ucb-m", {"beams": 3}),
    "upper-tail": ("param-ucb-m", {"objective": "upper-tail", "objective_parameter": 0.1}),
    "power": ("param-ucb-m", {"objective": "power", "objective_parameter": 0.5}),
    "published": (
        "param-ucb-m",
        {"objective": "power", "objective_parameter": 0.5, "horizon": 500},
    ),
    "shortfall": ("ra-klinf-lcb", RISK),
    "delivery-time": ("ra-klinf-lcb", RISK | {"loss": "delivery-time"}),
    "floor": ("ra-klinf-lcb", RISK | {"loss": "reported", "loss_floor": 0.0}),
    "moment": ("ra-klinf-lcb", RISK | {"loss": "reported", "moment_bound": 1.0}),
}


@pytest.fixture(params=MODES)
def start(request):
    name, fields = MODES[request.param]
    return lambda links=3: Driver(name, nr_problem(**fields), links)


def channel(driver, snr_db=14):
    return np.tile(nr_success(snr_db), driver.policy.problem.beams)


def contents(state, slot=slice(None)):
    """Field by field, since padding between fields means nothing."""
    return [
        (array[name] if name else array)[slot].tobytes()
        for array in state
        for name in array.dtype.names or [None]
    ]


def assert_within_ranges(driver):
    for key, (low, high) in driver.policy.state_ranges().items():
        array, _, field = key.partition(".")
        values = getattr(driver.state, array)
        values = values[field] if field else values
        assert ((low <= values) & (values <= high)).all(), key


def test_every_policy_is_covered():
    assert {name for name, _ in MODES.values()} == set(POLICIES)


def test_state_is_contiguous_arrays_by_link(start):
    for array in start(5).state:
        assert len(array) == 5
        assert array.flags.c_contiguous
        assert not array.dtype.hasobject


@pytest.mark.parametrize("mode", ["tracker", "goodput", "power", "published", "shortfall"])
def test_a_link_of_28_arms_is_small(mode):
    name, fields = MODES[mode]
    assert sum(array.nbytes for array in Driver(name, nr_problem(**fields), 1).state) <= 1868


def test_no_decision_or_fallback_is_blocked_as_the_allowed_arms_change(start):
    driver, rng = start(), np.random.default_rng(0)
    arm_count = len(driver.rates)
    for allowed in [range(17), range(arm_count), [arm_count - 1], range(9), [0, 20], range(20, 28)]:
        driver.allow(allowed)
        run = driver.run(channel(driver, rng.uniform(5, 30)), 150, delay=3)
        assert np.isin(run.arms, allowed).all()
        assert np.isin(run.choices["fallback"], allowed).all()
        assert np.isin(driver.choose(count=40, hold=7)[0], allowed).all()


def test_the_same_seed_and_outcomes_give_the_same_decisions(start):
    first, second = start(), start()
    assert (first.run(channel(first), 300).arms == second.run(channel(second), 300).arms).all()


def test_the_state_is_all_that_a_link_remembers(start):
    original, restored = start(), start()
    original.run(channel(original), 200)
    for source, target in zip(original.state, restored.state, strict=True):
        target[...] = source
    restored.now_s, restored.rng = original.now_s, np.random.default_rng(1)
    original.rng = np.random.default_rng(1)
    runs = [driver.run(channel(driver), 200).arms for driver in (original, restored)]
    assert (runs[0] == runs[1]).all()


def test_reset_leaves_nothing_behind_and_touches_no_other_link(start):
    used, fresh = start(), start()
    used.run(channel(used), 200)
    neighbours = contents(used.state, slice(0, None, 2))
    used.policy.reset(used.state, np.array([1]), np.array([1], np.uint64), 0.0)
    assert contents(used.state, 1) == contents(fresh.state, 1)
    assert contents(used.state, slice(0, None, 2)) == neighbours


def test_a_link_changes_only_when_named(start):
    driver = start()
    driver.run(channel(driver), 50)
    before = contents(driver.state, 2)
    driver.slots, driver.links = driver.slots[:2], 2
    driver.run(channel(driver), 200)
    assert contents(driver.state, 2) == before


@pytest.mark.parametrize("steps", [0, 1, 300])
def test_an_explanation_is_coherent_and_changes_nothing(start, steps):
    driver = start()
    driver.allow(range(2, 20))
    driver.run(channel(driver), steps)
    before, told = contents(driver.state), driver.explain(1)
    assert contents(driver.state) == before
    columns = told.counts, told.estimates, told.lower, told.upper, told.mixture
    assert {each.shape for each in (*columns, *told.arm_details.values())} == {driver.rates.shape}
    assert told.mixture[2:20].sum() == pytest.approx(1, abs=1e-5)
    assert (told.mixture >= 0).all()
    assert not (told.lower > told.estimates + 1e-6).any()
    assert not (told.upper < told.estimates - 1e-6).any()


def test_any_valid_outcomes_leave_a_link_sound(start):
    """Huge counts, aggregates, arms never advised or blocked, and a clock that leaps."""
    driver, rng = start(8), np.random.default_rng(2)
    driver.allow(range(1, 25))
    assert_within_ranges(driver)
    for _ in range(300):
        acks, nacks = rng.choice([0, 1, 64, 2**24], (2, 8))
        arms = rng.integers(len(driver.rates), size=8)
        rows = driver.outcomes(arms, acks, nacks + (acks == 0), aggregate=rng.random(8) < 0.3)
        driver.observe(rows)
        driver.now_s += rng.choice([0, 1e-3, 1e7])
        chosen, _ = driver.choose(count=rng.choice([1, 9]), hold=rng.choice([1, 2**24]))
        assert np.isfinite(rows["regret"]).all()
        assert ((chosen >= 1) & (chosen < 25)).all()
        assert_within_ranges(driver)


def test_a_slot_may_repeat_within_a_call(start):
    driver = start()
    driver.slots = np.zeros(3, np.int64)
    assert (driver.run(channel(driver), 50).arms >= 0).all()
    assert driver.explain(0).counts.sum() > 0 == driver.explain(1).counts.sum()


def test_a_new_target_keeps_the_state_and_what_was_learnt(start):
    driver = start()
    driver.run(channel(driver), 200)
    counts, layout = driver.explain().counts, [(each.dtype, each.shape) for each in driver.state]
    targets = {
        "max_outage": 0.01,
        "objective_parameter": 0.3,
        "cvar_level": 0.6,
        "mean_weight": 2.0,
    }
    driver.retarget(replace(driver.policy.problem, **targets))
    assert [(each.dtype, each.shape) for each in driver.policy.new_state(3)] == layout
    assert driver.explain().counts == pytest.approx(counts)


def test_arms_that_never_work_are_left(start):
    driver = start()
    driver.run(channel(driver), 2500)
    assert driver.run(channel(driver), 300).success.mean() > 0.3
