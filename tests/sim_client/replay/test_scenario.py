from pathlib import Path

import numpy as np
import pytest

from linkpilot.api import InvalidError
from linkpilot.sim_client.logs.columns import Hints
from linkpilot.sim_client.logs.log import read_log
from linkpilot.sim_client.objective import Objective
from linkpilot.sim_client.replay.scenario import replay_scenario
from linkpilot.sim_client.run import Run, Setting
from linkpilot.sim_client.scenario import Conditions

TRACES = Path(__file__).parents[4] / "shared" / "traces"


@pytest.fixture
def replay(engine, tmp_path):
    def replay(source, hints=None, policies=(), objective=None, **options):
        if isinstance(source, dict):
            rows = np.column_stack(list(source.values()))
            np.savetxt(tmp_path / "log.csv", rows, "%g", ",", header=",".join(source), comments="")
            source = tmp_path / "log.csv"
        with read_log(source, hints) as log:
            scenario = replay_scenario(log, Conditions(objective=objective), **options)
            run = Run(scenario, Setting(policies=policies))
            run.play(engine)
        report = run.report()
        return report, {each.name: each for each in report.results}

    return replay


def test_segments_come_to_what_one_link_does(replay):
    time_s = np.arange(12_000) * 0.002
    log = {"time_s": time_s, "snr_db": 12 + 6 * np.sin(time_s) + 2 * np.sin(9 * time_s)}
    cut, by_segments = replay(log, policies=["tracker"])
    whole, by_one_link = replay(log, policies=["tracker"], one_link=True)
    assert cut.transmissions == whole.transmissions == 12_000
    assert "5 segments" in cut.modelled[-1]
    assert "segments" not in " ".join(whole.modelled)
    for name in ("tracker", "olla-sionna", "oracle"):
        assert by_segments[name].goodput == pytest.approx(by_one_link[name].goodput, rel=0.01)


def test_an_objective_is_taken_of_the_whole_log_and_not_of_each_segment(replay):
    time_s = np.arange(10_000) * 0.002
    log = {"time_s": time_s, "snr_db": np.where(time_s < 8, 5, 25)}
    report, results = replay(log, objective=Objective(objective="lower-tail"))
    assert "segments" in report.modelled[-1]
    _, weak = replay({"time_s": [0, 1, 2], "snr_db": [5] * 3}, objective=report.objective)
    assert weak["oracle"].value <= results["oracle"].value < 1.1 * weak["oracle"].value


def test_a_log_of_packets_with_no_error_curves_is_scored_without_the_tracker(replay):
    row = np.arange(3000)
    rates, acked = np.array([2.0, 3.0])[row % 2], (row % 2 == 0) | (row % 10 < 6)
    log = {"time_s": row * 0.001, "rate_mbps": 1001 * rates, "ack": acked}
    _, results = replay(log, objective=Objective(objective="upper-tail"))
    assert list(results) == ["param-ucb-m", "minstrel-ht", "oracle"]
    assert results["oracle"].value / 1001 == pytest.approx(2.1667, rel=0.01)  # the paper's example


def test_a_dead_link_never_delivers(replay, recwarn):
    log = {"time_s": [0, 1, 2], "snr_db": [-45] * 3}
    _, results = replay(log, objective=Objective(loss="delivery-time"))
    assert {(each.value, each.gain) for each in results.values()} == {(np.inf, None)}
    assert not recwarn.list


def test_nothing_is_sent_in_a_gap_and_the_report_says_so(replay):
    report, _ = replay({"time_s": [0, 1, 2, 3, 1003, 1004], "cqi": [7, 7, 7, 7, 9, 9]})
    assert report.transmissions == 501
    assert "Gaps cut out: 1, of 1,000 s" in " ".join(report.measured)


def test_a_beam_log_is_followed_from_beam_to_beam(replay):
    log = {"time_s": range(6), "beam_0": [20] * 3 + [np.nan] * 3, "beam_1": [5] * 3 + [20] * 3}
    _, results = replay(log, policies=["tracker"])
    assert results["tracker"].goodput > 0.85 * results["oracle"].goodput > 3.5


def packets(rates, chances, name="rate_mbps"):
    rng = np.random.default_rng(0)
    tried = rng.integers(len(rates), size=3000)
    acked = rng.random(3000) < np.array(chances)[tried]
    return {"time_s": np.arange(3000) / 100, name: np.array(rates)[tried], "ack": acked}


def test_a_packet_log_is_played_on_the_rates_that_it_tried(replay):
    report, results = replay(packets([6, 24, 54], [1, 1, 0]))
    assert "802.11a" in report.modelled[0]
    assert results["oracle"].goodput == pytest.approx(24)
    assert 22 < results["tracker"].goodput <= 24
    assert 22 < results["minstrel-ht"].goodput <= 24


def test_rates_of_no_preset_are_left_to_the_bandits(replay):
    _, results = replay(packets([3.3, 77.7], [1, 1]))
    assert "tracker" not in results
    assert results["param-ucb-m"].goodput > 70
    with pytest.raises(InvalidError, match="rate_mbps"):
        replay(packets([3.3, 77.7], [1, 1], name="rate"))
    with pytest.raises(InvalidError, match=r"no rate of 3\.3"):
        replay(packets([3.3, 6], [1, 1]), preset="802.11a")


def test_a_latency_log_ends_up_on_the_path_with_the_better_tail(replay):
    rng = np.random.default_rng(0)
    spiky_ms = np.where(rng.random(3000) < 0.04, 200, 10)
    _, results = replay({"spiky_rtt_ms": spiky_ms, "steady_rtt_ms": rng.normal(22, 1, 3000)})
    assert dict(results["oracle"].path_shares)["steady_rtt_ms"] == 1
    assert dict(results["ra-klinf-lcb"].path_shares)["steady_rtt_ms"] > 0.7
    assert dict(results["lowest-smoothed"].path_shares)["steady_rtt_ms"] < 0.95


@pytest.mark.skipif(not TRACES.is_dir(), reason=f"no measured traces in {TRACES}")
@pytest.mark.parametrize(
    ("name", "hints", "rows"),
    [
        ("tidy/cell_edgeric_car_10mph.csv", None, "60,000"),
        ("tidy/wifi_wsr_robot_los.csv", None, "1,547"),
        ("tidy/beam_uav_alt6m.csv", None, "8"),
        ("tidy/wifiack_ath9k_corner.csv", None, "1,569"),
        ("tidy/latency_cicv5g.csv", None, "1,310"),
        ("raw/gnettrack_ucc.csv", None, "258"),
        ("raw/edgeric_cqi.txt", Hints(period_s=0.001), "800"),
        (
            "raw/dds_context_noheader.txt",
            Hints(signal="snr", columns=["13"], time_column="1"),
            "295",
        ),
    ],
)
def test_measured_logs_replay(replay, name, hints, rows):
    report, _ = replay(TRACES / name, hints)
    assert f": {rows} rows" in report.measured[0]
    assert report.transmissions >= int(rows.replace(",", ""))
