"""Faults that users of other link adapters met. Each link plays the fault with other numbers."""

from itertools import product

import numpy as np
import pytest
from scenario import GOOD, SLOT_S, Scenario, curves

from linkpilot.api import PRESET_NAMES, Flag, Kind, Measurements, Outcomes, get_preset

HIGH_DB = np.array([20.0, 17.3, 23.6, 25.1, 15.2, 21.4, 18.8, 22.2])
LOW_DB = np.array([3.0, 6.4, 1.2, 11.5, 4.7, 9.1, 0.3, 13.8])
LINKS = len(HIGH_DB)
WIDE = "802.11ac-upto-80mhz-2ss-gi400"


def assert_good(stretch, within, length=300):
    """Every link is good from then on, and on average they are good over the next 100 slots."""
    assert stretch.share(within, within + length).min() >= GOOD
    assert stretch.share(within, within + 100).mean() >= GOOD


def test_follows_a_fall_that_the_reports_deny(engine):
    scenario = Scenario(engine, LINKS)
    scenario.play(curves(HIGH_DB), 2000, HIGH_DB)
    assert_good(scenario.play(curves(LOW_DB), 1200, HIGH_DB), within=200, length=1000)


def test_follows_a_fall_that_also_stops_the_reports(engine):
    scenario = Scenario(engine, LINKS)
    scenario.play(curves(HIGH_DB), 2000, HIGH_DB)
    assert_good(scenario.play(curves(LOW_DB), 400), within=100)


@pytest.mark.parametrize("reports", [False, True])
def test_a_long_spell_above_the_ladder_winds_nothing_up(engine, reports):
    scenario = Scenario(engine, LINKS)
    above_db, after_db = np.linspace(31, 45, LINKS), np.linspace(8, 19, LINKS)
    scenario.play(curves(above_db), 5000, above_db if reports else None)
    assert_good(scenario.play(curves(after_db), 350, after_db if reports else None), within=50)


@pytest.mark.parametrize("reports", [False, True])
@pytest.mark.parametrize("slots", [700, 6000])
def test_recovers_from_a_blackout(engine, reports, slots):
    scenario = Scenario(engine, LINKS)
    dark_db, after_db = np.full(LINKS, -30.0), np.roll(HIGH_DB, 1) - np.arange(LINKS)
    scenario.play(curves(HIGH_DB), 500, HIGH_DB if reports else None)
    dark = scenario.play(curves(dark_db), slots, dark_db if reports else None)
    assert (dark.flags[-1] & Flag.TARGET_UNREACHABLE).all()
    after = scenario.play(curves(after_db), 600, after_db if reports else None)
    assert_good(after, within=300)
    assert not (after.flags[-1] & Flag.TARGET_UNREACHABLE).any()


@pytest.mark.parametrize("reports", [False, True])
@pytest.mark.parametrize("max_outage", [0.1, 0.05])
def test_loss_at_every_rate_is_flagged_and_does_not_sink_the_rate(engine, reports, max_outage):
    success = curves(HIGH_DB) * np.linspace(0.68, 0.84, LINKS)[:, None]
    scenario = Scenario(engine, LINKS, max_outage=max_outage)
    played = scenario.play(success, 6000, HIGH_DB if reports else None)
    assert played.share(2000).min() >= GOOD
    assert (played.flags[2000:] & Flag.TARGET_UNREACHABLE > 0).mean(axis=0).min() > 0.9


@pytest.mark.parametrize("reports", [False, True])
def test_steps_over_a_hole_in_the_ladder(engine, reports):
    holes = [(19, 22, 0.4), (10, 12, 0.1), (14, 18, 0.6)]
    cases = list(product(holes, (-2, 1, 2, 3, 5, 6)))  # the best sound arm, from the hole's first
    thresholds_db = get_preset("nr-table2").thresholds_db
    snr_db = np.array([thresholds_db[hole[0] + best] + 1.9 for hole, best in cases])
    success = curves(snr_db)
    for link, ((first, end, kept), _) in enumerate(cases):
        success[link, first:end] *= kept
    played = Scenario(engine, len(cases)).play(success, 6000, snr_db if reports else None)
    assert played.share(3000).min() >= GOOD


def test_nothing_is_advised_above_a_cap_that_moves(engine):
    scenario = Scenario(engine, LINKS)
    for caps in (np.full(LINKS, 16), np.arange(LINKS) * 2, np.full(LINKS, 27)):
        for link, cap in enumerate(caps):
            engine.set_allowed_arms("test", link, range(cap + 1))
        success = curves(HIGH_DB) * (np.arange(28) <= caps[:, None])
        played = scenario.play(success, 1000, HIGH_DB)
        assert (played.arms <= caps).all()
        assert (played.fallbacks <= caps).all()
        assert_good(played, within=200)
    engine.set_allowed_arms("test", 0, [3, 9])
    assert set(engine.step("test", [0], schedule=1000).schedule[0]) <= {3, 9}


@pytest.mark.parametrize(("feedback", "delay"), [(False, 6), (True, 1000), (True, 300)])
def test_follows_reports_when_outcomes_are_absent_or_very_late(engine, feedback, delay):
    scenario = Scenario(engine, LINKS, delay=delay)
    shares = []
    for fallen_db in np.linspace(0, 17, 200):
        snr_db = HIGH_DB - fallen_db
        shares.append(scenario.play(curves(snr_db + 1), 20, snr_db, feedback).share())
    assert np.mean(shares, axis=0).min() >= 0.8
    assert np.mean(shares[-20:]) >= 0.7
    assert (scenario.detail(0).summary.outage is None) == (not feedback)


def test_each_first_transmission_counts_once(engine):
    rng, firsts = np.random.default_rng(0), 300
    success = curves([-5.6])[0]
    acks = 0
    for turn in range(firsts):
        arm = engine.step("nr-table2", [7], time_s=turn * 0.001).arm[0]
        acked = int(rng.random() < success[arm])
        acks += acked
        outcomes = Outcomes(
            [7, 7],
            arm,
            [acked, 3],
            [1 - acked, 0],
            kind=[Kind.FIRST, Kind.RETRANSMISSION],
            time_s=max(turn * 0.001 - rng.uniform(0, 0.05), 0),
        )
        for _ in range(rng.integers(1, 4)):
            engine.step("nr-table2", outcomes=outcomes, source="gnb", sequence=turn + 1)
    summary = engine.get_link("nr-table2", 7).summary
    assert (summary.acks, summary.nacks) == (acks, firsts - acks)
    assert summary.outage == pytest.approx(1 - acks / firsts)


@pytest.mark.filterwarnings("ignore::linkpilot.api.RejectedRowsWarning")
def test_every_preset_takes_or_rejects_every_cqi(engine):
    cqis = np.arange(-1, 33)
    links = np.arange(len(cqis))
    for name in PRESET_NAMES:
        preset = get_preset(name)
        decisions = engine.step(name, links, measurements=Measurements(links, cqi=cqis))
        known = (cqis >= 0) & (cqis <= len(preset.cqi_edges_db)) & bool(preset.cqi_edges_db)
        assert [each.row for each in decisions.rejected] == np.flatnonzero(~known).tolist()
        assert set(decisions.arm) <= set(range(len(preset.rates))) - set(preset.excluded_arms)
        assert (np.diff(decisions.arm[known]) >= 0).all()
        engine.delete_profile(name)


def test_settles_between_arms_of_nearly_equal_rate(engine):
    preset = "802.11n-20mhz-2ss-gi800"
    snr_db = np.linspace(7, 24, LINKS)
    success = curves(snr_db, preset, 0.4)
    success[:, 8:] = curves(snr_db - np.resize([0, 1.5, -1], LINKS), preset, 0.4)[:, 8:]
    played = Scenario(engine, LINKS, preset=preset, delay=1).play(success, 6000)
    rates = np.array(get_preset(preset).rates)
    best_within_target = (rates * success * (success >= 0.9)).max(axis=1)
    goodput = (rates[played.arms] * played.chances)[2000:].mean(axis=0)
    assert (goodput / best_within_target).min() >= 0.95
    assert (np.diff(played.arms[2000:], axis=0) != 0).mean(axis=0).max() < 0.1


def test_leaves_a_width_that_fails_and_returns_when_it_heals(engine):
    healthy = curves(HIGH_DB + 10, WIDE, 0.4)
    wide = np.array([label.startswith("80") for label in get_preset(WIDE).labels])
    scenario = Scenario(engine, LINKS, preset=WIDE, delay=1)
    assert scenario.play(healthy, 2000).share(1000).min() >= GOOD
    assert_good(scenario.play(healthy * ~wide, 3000), within=500, length=2500)
    assert scenario.play(healthy, 6000).share(4000).min() >= GOOD


@pytest.mark.parametrize("frames", [16, 64, 256])
def test_one_lost_aggregate_is_one_loss(engine, frames):
    preset = "802.11ac-80mhz-1ss-gi400"
    success = curves(HIGH_DB, preset, 0.4)
    scenario = Scenario(engine, LINKS, preset=preset, delay=1, slot_s=0.004, frames=frames)
    scenario.play(success * 0.97, 500)
    scenario.play(success * 0, 1)
    assert scenario.play(success * 0.97, 30).share().mean() >= GOOD


@pytest.mark.parametrize("max_outage", [0.1, 0.03])
def test_a_link_for_each_size_of_grant_keeps_the_target_for_each(engine, max_outage):
    snr_db = np.concatenate([HIGH_DB, HIGH_DB - 3])
    scenario = Scenario(engine, len(snr_db), delay=3, slot_s=0.001, max_outage=max_outage)
    played = scenario.play(curves(snr_db), 5000, np.tile(HIGH_DB, 2))
    assert played.outage().max() <= 1.1 * max_outage
    assert played.share().min() >= GOOD


@pytest.mark.parametrize("policy", ["tracker", "param-ucb-m", "ra-klinf-lcb"])
def test_an_arm_that_failed_early_is_found_again(engine, policy):
    fields = {"rates": (1, 2, 3, 4), "thresholds_db": (0, 5, 10, 15), "policy": policy}
    best = np.resize([1, 2, 3], LINKS)
    later = np.where(np.arange(4) <= best[:, None], 0.99, 0.0)
    scenario = Scenario(engine, LINKS, **fields)
    scenario.play(later * (np.arange(4) != best[:, None]), 2000)
    played = scenario.play(later, 5500)
    assert (played.arms[5000:] == best).mean(axis=0).min() > 0.8


@pytest.mark.parametrize("late_slots", [0, 6])
def test_acks_overrule_a_report_that_is_far_too_high_in_every_slot(engine, late_slots):
    scenario, success, shares = Scenario(engine, LINKS), curves(HIGH_DB - 6), []
    for slot in range(256):
        taken_s = (slot - late_slots) * SLOT_S
        reports = Measurements(scenario.links, 40.0, time_s=taken_s)
        engine.step("test", measurements=reports, time_s=slot * SLOT_S)
        shares.append(scenario.play(success, 1).shares[0])
    assert np.mean(shares[56:]) >= GOOD
