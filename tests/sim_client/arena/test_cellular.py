import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from linkpilot.api import InvalidError, Profile, get_preset
from linkpilot.sim_client.arena.cases import TRAFFIC, Traffic, build_case
from linkpilot.sim_client.arena.cellular import (
    PRESET,
    Contest,
    draw_case,
    measured_channels,
    run_contest,
    synthetic_channels,
)
from linkpilot.sim_client.arena.entrant import play_pilot
from linkpilot.sim_client.arena.peers import BEST_SHIPPED, TUNED_OLLA, Referee, Result, peer_results
from linkpilot.sim_client.arena.rules import play_oai, play_olla, play_salad
from linkpilot.sim_client.arena.standings import CASE, FIGURES, GROUP, standings
from linkpilot.sim_client.olla import ladder_of, new_olla, srsran_rule
from linkpilot.sim_client.radio import STEEP_DB, Radio

TRACES = Path(__file__).parents[4] / "shared/traces/tidy"
STILL = synthetic_channels()[0]
LADDER = ladder_of(get_preset(PRESET).rates, get_preset(PRESET).thresholds_db)


def by_name(results):
    return {each.contestant: each for each in standings(results)}


def test_nothing_is_heard_before_the_delay_or_between_decisions():
    rng, slots = np.random.default_rng(0), np.arange(40)
    reports_db = np.where(slots % 4 == 0, slots, np.nan)
    radio = Radio(thresholds_db=np.zeros(1))
    case = build_case(1.0 * slots, radio, reports_db, Traffic(6, hold=10), slots, rng)
    assert case.script.heard.tolist() == np.repeat([0, 5, 15, 25], 10).tolist()
    assert np.flatnonzero(~np.isnan(case.script.report_db)).tolist() == [10, 20, 30]
    assert case.script.report_db[10::10].tolist() == [4, 12, 24]
    assert (case.earlier_db[6:] == slots[:-6]).all()


def test_a_pilot_hears_just_the_outcomes_that_a_peer_would(engine, monkeypatch):
    cases = [draw_case(each, True, "refresh-10ms", 0) for each in synthetic_channels()[2:4]]
    monkeypatch.setattr(engine, "delete_profile", lambda name: None)
    played = play_pilot(engine, Profile(name="x", preset=PRESET), cases)
    for link, (case, arms) in enumerate(zip(cases, played, strict=True)):
        acked = case.script.luck < case.radio.success(case.snr_db)[np.arange(len(arms)), arms]
        summary = engine.get_link("x", link, cell="x").summary
        heard = case.script.heard[-1]
        assert (summary.acks, summary.acks + summary.nacks) == (acked[:heard].sum(), heard)


def test_every_peer_learns_a_still_channel():
    referee = Referee(draw_case(STILL, True, "every-slot", 1), get_preset(PRESET), 0.1)
    results = peer_results(referee, np.random.default_rng(0))
    shares = {name: each.goodput / referee.oracle().goodput for name, each in results.items()}
    assert min(shares.values()) > 0.7, shares
    assert 0.9 < shares[TUNED_OLLA] <= 1.02
    assert results["Sionna's OLLA rule"].outage == pytest.approx(0.1, rel=0.1)


def test_srsran_and_salad_get_the_settings_that_suit_a_still_channel_with_steep_curves():
    referee = Referee(draw_case(STILL, True, "every-slot", 0), get_preset(PRESET), 0.1)
    assert referee.case.radio.width_db == STEEP_DB
    run, rng = (referee.case.script, referee.success, LADDER), np.random.default_rng(0)
    results = peer_results(referee, rng, bandits=False)
    rules = new_olla([srsran_rule(0.1), srsran_rule(0.01)], LADDER)
    at_the_target, at_its_own = map(referee.score, play_olla(*run, rules))
    assert results["srsRAN's OLLA rule"].goodput >= at_its_own.goodput > at_the_target.goodput
    untuned = referee.best_of(play_salad(*run, 0.1, 1.0, each, rng) for each in (True, False))
    assert results["SALAD's rule"].goodput > 1.01 * untuned.goodput
    assert results[BEST_SHIPPED].goodput >= at_its_own.goodput


def test_openairinterface_starts_at_mcs_9_and_only_a_report_takes_it_below_6():
    slots, reports_db = np.arange(8000), np.full(8000, np.nan)
    reports_db[6000] = LADDER.thresholds_db[2] + 0.6
    radio = Radio(thresholds_db=LADDER.thresholds_db)
    case = build_case(
        -20.0 + 0 * slots, radio, reports_db, Traffic(), slots, np.random.default_rng(0)
    )
    arms = play_oai(case.script, radio.success(case.snr_db), LADDER, 0.1, True)
    assert arms[[0, 6005, 6006, -1]].tolist() == [9, 6, 2, 2]


def test_a_peer_that_breaks_the_target_is_passed_over():
    referee = Referee(draw_case(STILL, False, "every-slot", 0), get_preset(PRESET), 0.1)
    assert referee.best([Result(3, 0.2), Result(2, 0.11), Result(1, 0.01)]).goodput == 2
    assert referee.best([Result(3, 0.3), Result(2, 0.2)]).goodput == 2


def test_standings_from_known_results():
    goodput = {"ours": (9, 8), BEST_SHIPPED: (7, 7), TUNED_OLLA: (8, 8)}
    rows = [
        ("suite", "traffic", 0.1, "channel", False, seed, name, each[seed], 0.05 + 0.02 * seed, 10)
        for name, each in goodput.items()
        for seed in (0, 1)
    ]
    ours = by_name(pd.DataFrame(rows, columns=[*GROUP, *CASE, "seed", "contestant", *FIGURES]))[
        "ours"
    ]
    assert (ours.loss.value, ours.loss.margin) == pytest.approx((0.15, 12.706 * 0.05), rel=1e-3)
    assert (ours.ratio.value, ours.over_tuned.value) == pytest.approx((2, 0.0625))
    assert (ours.worst_outage, ours.worst_run_outage) == pytest.approx((0.6, 0.7))


@pytest.mark.parametrize("traffic", ["every-slot", "refresh-10ms", "refresh-100ms", "sparse"])
def test_the_tracker_leads_and_keeps_the_target(engine, traffic, monkeypatch):
    promised_slots = max(TRAFFIC[traffic].slots, round(10_000 / TRAFFIC[traffic].duty))
    monkeypatch.setitem(TRAFFIC, traffic, replace(TRAFFIC[traffic], slots=promised_slots))
    contest = Contest(
        channels=synthetic_channels(), targets=[0.1], traffic=[traffic], seeds=[50], bandits=False
    )
    tracker = by_name(run_contest(engine, contest))["tracker"]
    assert tracker.ratio.value > {"every-slot": 2, "refresh-100ms": 0.95}.get(traffic, 1)
    assert tracker.over_tuned.value > 0
    assert tracker.worst_outage <= 1.1
    assert engine.list_profiles() == []


@pytest.mark.skipif(not TRACES.is_dir(), reason=f"no measured traces in {TRACES}")
def test_the_tracker_leads_on_traces_that_it_was_not_fitted_on(engine):
    channels, left_out = measured_channels(TRACES)
    assert "fitted" in left_out["cell_dds_campus.csv"]
    contest = Contest(channels=channels, targets=[0.1], seeds=[50], bandits=False)
    tracker = by_name(run_contest(engine, contest))["tracker"]
    assert tracker.ratio.value > 1.5
    assert tracker.worst_outage <= 1.1


def test_bad_settings_are_named(tmp_path):
    with pytest.raises(InvalidError, match="sparse"):
        Contest(channels=[], traffic=["sparce"])
    (tmp_path / "notes.csv").write_text("who,what\n")
    with pytest.raises(InvalidError, match="no CSV log"):
        measured_channels(tmp_path)


def test_the_command_plays_a_users_own_log(tmp_path):
    time_s = np.arange(0, 3, 0.01)
    pd.DataFrame({"time_s": time_s, "snr_db": 12 + 5 * np.sin(time_s)}).to_csv(
        tmp_path / "mine.csv", index=False
    )
    options = [
        "--seeds",
        "1",
        "--max-outage",
        "0.1",
        "--traffic",
        "refresh-10ms",
        "--no-bandits",
        "--against",
        TUNED_OLLA,
        "--json",
    ]
    paths = ["--traces", tmp_path, "--plot", tmp_path / "arena.png"]
    printed = subprocess.check_output(
        [sys.executable, "-m", "linkpilot.cli", "arena", *options, *paths]
    )
    assert {each["channel"] for each in json.loads(printed)["runs"]} >= {"mine", "still"}
    level = {
        each["contestant"]
        for each in json.loads(printed)["standings"]
        if each["ratio"]["value"] == 1
    }
    assert level == {TUNED_OLLA}
    assert (tmp_path / "arena.png").stat().st_size > 10_000
