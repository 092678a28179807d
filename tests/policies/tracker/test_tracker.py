"""What callers can count on, however they call."""

import numpy as np
import pytest
from policy_driver import Driver
from scenario import SLOT_S, Scenario, curves

from linkpilot.api import Flag, InvalidError, Measurements, Outcomes, Profile, get_preset
from linkpilot.policies.interface import MEASUREMENT, Problem
from linkpilot.policies.tracker import tuning
from linkpilot.policies.tracker.lanes import LANES
from linkpilot.policies.tracker.layers import packed
from linkpilot.policies.tracker.network import LAYERS
from linkpilot.sim_client.channels.snr import SNR_CHANNELS, Fading, sample
from linkpilot.sim_client.oracle import best_map

SNR_DB = np.linspace(2, 23, 16)


def problem_of(preset_name="nr-table2", **fields):
    preset = get_preset(preset_name)
    return Problem(
        rates=np.array(preset.rates),
        thresholds_db=np.array(preset.thresholds_db),
        groups=np.array(preset.groups) if preset.groups else None,
        contended=preset.contended,
        **fields,
    )


def play_channel(scenario, name, slots):
    snr_db = sample(SNR_CHANNELS[name], slots, len(scenario.links), np.random.default_rng(5))
    goodput = excess = 0
    for now_db in snr_db:
        success = curves(now_db)
        played = scenario.play(success, 1)
        goodput += scenario.rates[played.arms[0]] * played.chances[0] / slots
        excess += (success[:, 0] - played.chances[0]) / slots
    return goodput, excess


def test_a_link_takes_under_2_kb(engine):
    engine.step("nr-table2", [1])
    assert engine.site.cells[""].tables["nr-table2"].bytes_per_link <= 2000


def test_needs_error_curves(engine):
    with pytest.raises(InvalidError, match="thresholds_db"):
        engine.put_profile(Profile(name="bare", rates=[1, 2], policy="tracker"))


@pytest.mark.parametrize(("channel", "max_outage"), [("rician", 0.2), ("bursts", 0.05)])
def test_keeps_targets_that_it_was_not_fitted_for(engine, channel, max_outage):
    _, excess = play_channel(Scenario(engine, 16, max_outage=max_outage), channel, 6000)
    assert excess.mean() <= 1.1 * max_outage
    assert excess.max() <= 1.25 * max_outage  # a run this short has a tenth of sampling noise


def test_the_network_improves_on_the_bank_in_fading(engine, monkeypatch):
    with_network = play_channel(Scenario(engine, 24), "rayleigh", 3000)[0].mean()
    engine.delete_profile("test")
    # One curve at the bank's forecast and about as wide, and a fixed, moderate worth of news.
    last = np.zeros(np.add(LAYERS["last"], (1, 0)))
    last[-1, 1:LANES], last[-1, 2 * LANES :] = -10, [0.9] * LANES + [0.5] * 6 + [0] * 10
    network = tuning.fitted_network("loose", "acks").copy()
    network["last"] = packed(last)
    monkeypatch.setattr(tuning, "fitted_network", lambda *_: network)
    assert with_network > 1.03 * play_channel(Scenario(engine, 24), "rayleigh", 3000)[0].mean()


def test_fades_below_the_safest_arm_are_flagged_and_leave_the_target_to_the_rest(engine):
    scenario = Scenario(engine, 12, max_outage=0.03)
    snr_db = 6 + sample(Fading(100), 8000, 12, np.random.default_rng(2))
    flagged, excess = [], []
    for now_db in snr_db:
        played = scenario.play(success := curves(now_db), 1)
        flagged.append(played.flags[0] & Flag.TARGET_UNREACHABLE > 0)
        excess.append(success[:, 0] - played.chances[0])
    assert np.mean(flagged[2000:]) > 0.8
    assert 0.5 * 0.03 < np.mean(excess) < 1.1 * 0.03


def test_held_advice_in_fast_fading_keeps_a_strict_target_on_every_link(engine):
    links, hold, rng = np.arange(24), 20, np.random.default_rng(4)
    engine.put_profile(Profile(name="held", preset="nr-table2", max_outage=0.01))
    snr_db = np.linspace(11, 20, 24) + sample(Fading(100), 100_000, 24, rng)
    outcomes, excess = None, 0
    for turn, held_db in enumerate(snr_db.reshape(-1, hold, 24)):
        arms = engine.step("held", links, outcomes=outcomes, time_s=turn * hold * SLOT_S).arm
        success = curves(held_db.ravel()).reshape(hold, 24, -1)
        acks = (rng.random((hold, 24)) < success[:, links, arms]).sum(axis=0)
        outcomes = Outcomes(links, arms, acks, hold - acks)
        excess += (success[:, links, 0] - success[:, links, arms]).sum(axis=0) / len(snr_db)
    assert excess.max() < 1.15 * 0.01


def test_fading_between_rare_transmissions_is_not_excused_as_a_floor(engine):
    scenario = Scenario(engine, 16, max_outage=0.01, slot_s=0.025, delay=1)
    snr_db = np.linspace(11, 18, 16) + sample(
        Fading(20), 20_000, 16, np.random.default_rng(6), 0.025
    )
    excess = 0
    for now_db in snr_db:
        played = scenario.play(success := curves(now_db), 1, now_db)
        excess += (success[:, 0] - played.chances[0]) / len(snr_db)
    assert excess.max() < 1.2 * 0.01  # a fifth of the promise's length


def test_a_low_floor_above_a_strict_target_does_not_sink_the_rate(engine):
    success = curves(SNR_DB[4:]) * np.linspace(0.93, 0.98, 12)[:, None]
    assert Scenario(engine, 12, max_outage=0.01).play(success, 12_000).share(4000).mean() > 0.8


def test_does_nearly_as_well_whatever_the_clock(engine):
    goodput = {}
    for clock in ("timed", "untimed", "still"):
        goodput[clock] = play_channel(Scenario(engine, 24, clock=clock), "rayleigh", 3000)[0].mean()
        engine.delete_profile("test")
    assert min(goodput.values()) >= 0.97 * goodput["timed"]


@pytest.mark.parametrize(
    "habits", [{"clock": "none"}, {"slot_s": 0.000125}, {"slot_s": 0.02, "delay": 1}]
)
def test_follows_a_step_at_any_pace(engine, habits):
    scenario = Scenario(engine, len(SNR_DB), **habits)
    scenario.play(curves(SNR_DB), 500)
    assert scenario.play(curves(SNR_DB[::-1]), 1500).share(700).mean() >= 0.93


def test_a_long_silence_makes_a_link_unsure(engine):
    scenario = Scenario(engine, 1)
    scenario.play(curves([15.0]), 500)
    sure = scenario.detail(0).details
    engine.step("test", time_s=500)
    assert sure["snr_db"] == pytest.approx(14, abs=1)  # the curves are 1 dB worse than the table
    assert scenario.detail(0).details["snr_deviation_db"] > 3 * sure["snr_deviation_db"]


@pytest.mark.parametrize("count", [20, 200, 2**24])
def test_learns_from_counts(engine, count):
    links, rng, success = np.arange(len(SNR_DB)), np.random.default_rng(0), curves(SNR_DB)
    goodput = np.array(get_preset("nr-table2").rates) * success
    outcomes, shares = None, []
    for turn in range(400):
        time_s = turn * min(count, 200) * SLOT_S
        arms = engine.step("nr-table2", links, outcomes=outcomes, time_s=time_s, hold=count).arm
        acks = rng.binomial(count, success[links, arms])
        outcomes = Outcomes(links, arms, acks, count - acks)
        shares.append(goodput[links, arms] / goodput.max(axis=1))
    assert np.mean(shares[100:]) >= 0.92


def test_a_schedule_spreads_its_probes_and_a_held_arm_is_safer(engine):
    scenario = Scenario(engine, 32)
    play_channel(scenario, "rayleigh", 1000)
    for link in scenario.links[:4]:
        assert sum(arm.share for arm in scenario.detail(link).arms) == pytest.approx(1)
    decisions = engine.step("test", scenario.links, schedule=64)
    assert decisions.exploring.mean() > 0.5
    assert (decisions.fallback <= decisions.schedule.max(axis=1)).all()
    held = engine.step("test", scenario.links, hold=200).arm
    assert held.std() < decisions.arm.std()  # it looks past the fade of the moment


def test_learns_from_arms_that_it_did_not_advise(engine):
    rng, success = np.random.default_rng(0), curves([14.0])[0]
    for turn, arm in enumerate(rng.choice([6, 10, 14, 17, 20, 23], 500)):
        acked = int(rng.random() < success[arm])
        outcomes = Outcomes([0], arm, acked, 1 - acked)
        engine.step("nr-table2", [0], outcomes=outcomes, time_s=turn * SLOT_S)
    arms = engine.get_link("nr-table2", 0).arms
    goodput = success * get_preset("nr-table2").rates
    assert goodput[max(arms, key=lambda arm: arm.share).arm] >= 0.9 * goodput.max()
    assert all(arm.lower <= arm.estimate + 1e-6 <= arm.upper + 2e-6 for arm in arms)


def test_a_cqi_at_either_end_is_only_a_bound(engine):
    for turn in range(50):
        reports = Measurements([0, 1], cqi=[0, 15])
        decisions = engine.step("nr-table2", [0, 1], measurements=reports, time_s=turn * 0.01)
        assert decisions.arm[0] == 0 or decisions.exploring[0]
    assert decisions.arm[1] >= 25


@pytest.mark.parametrize("max_outage", [0.1, 0.01])
def test_estimated_regret_is_near_the_true_one(max_outage):
    problem, slots = problem_of(max_outage=max_outage), 10_000
    driver, success = Driver("tracker", problem, 64), curves(np.linspace(2, 23, 64))
    delivered = 0.0
    for _ in range(slots):
        arms = driver.choose()[0][:, 0]
        chances = success[driver.slots, arms]
        delivered += np.mean(problem.rates[arms] * chances)
        acked = driver.rng.random(driver.links) < chances
        rows = driver.outcomes(arms, acked, ~acked)
        driver.now_s += SLOT_S
        driver.observe(rows)
    once = np.zeros(1, np.int64)
    best = [best_map(once, each[None], problem.rates, max_outage).goodput for each in success]
    assert driver.regret == pytest.approx(slots * np.mean(best) - delivered, rel=0.25)


@pytest.mark.parametrize("preset", ["nr-table1", "802.11ax-upto-160mhz-4ss-gi800"])
@pytest.mark.parametrize("max_outage", [1e-6, 0.1, 0.99])
def test_survives_any_feedback_and_recovers(preset, max_outage):
    problem = problem_of(preset, max_outage=max_outage)
    driver, rng = Driver("tracker", problem, 64), np.random.default_rng(0)
    allowed = rng.choice(problem.arm_count, 9, replace=False)
    driver.allow(allowed)
    for _ in range(400):
        driver.now_s += rng.choice([0, 1e-9, 1e-3, 1, 1e7])
        acks, nacks = rng.choice([0, 1, 64, 2**24], (2, driver.links))
        rows = driver.outcomes(rng.integers(problem.arm_count, size=64), acks, nacks + (acks == 0))
        rows["aggregate"], rows["time_s"] = (
            rng.random(64) < 0.3,
            driver.now_s - rng.choice([0, 1e-3, 1e5], 64),
        )
        driver.observe(rows)
        reports = np.zeros(32, MEASUREMENT)
        reports["slot"], reports["time_s"] = np.arange(32), rows["time_s"][32:]
        reports["low_db"] = reports["high_db"] = rng.choice([-200, 0, 12.3, 200], 32)
        driver.policy.measure(driver.state, reports, driver.now_s)
        arms, choices = driver.choose(count=3, hold=int(rng.choice([1, 2**24])))
        assert np.isin([*arms.ravel(), *choices["fallback"]], allowed).all()
    for array in driver.state:
        assert [name for name in array.dtype.names if not np.isfinite(array[name]).all()] == []
    assert np.isfinite(driver.regret)


@pytest.mark.parametrize("field", ["lf", "ls", "fs"])
def test_a_bank_that_runs_away_starts_again(engine, field):
    scenario, success = Scenario(engine, len(SNR_DB)), curves(SNR_DB)
    scenario.play(success, 300)
    links = engine.site.cells[""].tables["test"].state.links
    links[field][:, 9] = np.geomspace(1e3, 1e30, len(links))  # no distribution has these
    assert scenario.play(success, 2000).share(1000).min() >= 0.9
    assert [name for name in links.dtype.names if not np.isfinite(links[name]).all()] == []


def test_on_wifi_a_slower_rate_that_escapes_the_loss_is_found(engine):
    success = np.tile([0.6, 0.7, 0.75, 0.85, 0.5, 0.45, 0.45, 0.4, 0, 0, 0, 0], (12, 1))
    played = Scenario(engine, 12, preset="802.11g", delay=1, slot_s=0.001).play(success, 6000)
    assert played.outage(2000).mean() - (1 - success.max()) <= 0.11
    assert played.share(2000).mean() >= 0.9


def test_at_a_strict_target_bursts_of_one_depth_are_not_feared_to_be_deeper(engine):
    scenario, rng = Scenario(engine, 16, max_outage=0.01), np.random.default_rng(0)
    high_db = np.linspace(14, 22, 16)
    for _ in range(40):
        scenario.play(curves(high_db), 20 * rng.integers(1, 20), high_db)
        burst = scenario.play(curves(high_db - 8), 20 * rng.integers(3, 6), high_db - 8)
    assert burst.share(20).mean() > 0.7
