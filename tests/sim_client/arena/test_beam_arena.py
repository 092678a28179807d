import math

import numpy as np
import pytest

from linkpilot.api import InvalidError, get_preset
from linkpilot.service import Engine
from linkpilot.sim_client.arena.beams import contest
from linkpilot.sim_client.arena.beams.cases import SILENT, build_beam_cases
from linkpilot.sim_client.arena.beams.channels import BEAM_CHANNELS
from linkpilot.sim_client.arena.beams.peers import BETTER_PEER, SWEEPS, THOMPSON, peer_results
from linkpilot.sim_client.arena.beams.rules import Sweeping, play_sweeps
from linkpilot.sim_client.arena.cases import Traffic
from linkpilot.sim_client.arena.cellular import Contest
from linkpilot.sim_client.olla import OllaRule, ladder_of, new_olla
from linkpilot.sim_client.radio import Radio

PRESET = get_preset("nr-table2")
LADDER = ladder_of(PRESET.rates, PRESET.thresholds_db)


def cases_with_best_beams(best):
    """Sixteen beams, of which best[slot] is at 20 dB and beam 0 at 10."""
    snr_db = np.full((len(best), 16), -10.0)
    snr_db[:, 0], snr_db[np.arange(len(best)), best] = 10, 20
    radio = Radio(thresholds_db=np.array(PRESET.thresholds_db))
    return build_beam_cases(snr_db, radio, Traffic(slots=len(best)), np.random.default_rng(0))


def sweep(case, rule):
    return play_sweeps(case.course, LADDER, new_olla([OllaRule(0.1, 0.2)], LADDER), rule, True)


def test_each_kind_of_report_holds_its_beams():
    cases = cases_with_best_beams([5] * 400)
    held = {name: ~np.isnan(case.course.reports_db) for name, case in cases.items()}
    assert held["ACKs alone"].size == 0
    assert held["all beams reported"].all()
    assert (held["best 4 reported"].sum(axis=1) == 4).all()
    assert held["best 4 reported"][:, [0, 5]].all()
    assert (held["beams reported in turn"][:8].sum(axis=0) == 1).all()
    assert cases["all beams reported"].course.reports_known[[5, 6, 45, 46]].tolist() == [0, 1, 1, 2]


def test_a_sweep_costs_a_slot_for_each_beam_but_no_outage():
    case = cases_with_best_beams([5] * 4000)["ACKs alone"]
    arms = sweep(case, Sweeping(0.1, 1.0, 0.0))
    assert np.mean(arms == SILENT) == pytest.approx(16 / 200, abs=0.005)
    assert set(arms[100:][arms[100:] != SILENT] // 28) == {5}
    assert case.score(arms).outage < 0.12
    assert 0.8 < case.score(arms).goodput / case.oracle(0.1) < 0.92


def test_recovery_does_not_wait_for_the_next_sweep():
    case = cases_with_best_beams([5] * 500 + [11] * 500)["ACKs alone"]
    plain = Sweeping(1.0, 1.0, 0.0)
    assert sweep(case, plain)[600] // 28 == 5
    assert sweep(case, plain._replace(failures=8.0))[600] // 28 == 11


def test_free_reports_make_sweeps_needless():
    case = cases_with_best_beams([5] * 500 + [11] * 500)["best 4 reported"]
    assert (sweep(case, Sweeping(math.inf, 1.0, 0.0))[[100, 600]] // 28).tolist() == [5, 11]


def test_tuned_peers_come_near_the_oracle_on_a_still_channel():
    case = cases_with_best_beams([5] * 8000)["ACKs alone"]
    results = peer_results(case, 0.1, declared=True)
    assert 0.95 < results[SWEEPS].goodput / case.oracle(0.1) < 1
    assert 0.85 < results[THOMPSON].goodput / case.oracle(0.1) < 1


def test_the_tracker_loses_far_less_than_the_peers_under_blockage():
    channel = contest.Channel("synthetic", "blocked", BEAM_CHANNELS["blocked"])
    results = contest.run_contest(Engine(), Contest(channels=[channel], targets=[0.1], seeds=[7]))
    loss = (1 - results.goodput / results.oracle).groupby(results.contestant).mean()
    assert 0 < loss["tracker"] < 0.7 * loss[BETTER_PEER]
    assert results.outage[results.contestant == "tracker"].max() < 0.11


def test_reads_a_folder_of_beam_logs(tmp_path):
    (tmp_path / "snr.csv").write_text("time_s,snr_db\n0,10\n1,11\n2,12\n")
    with pytest.raises(InvalidError, match="no CSV log of beams"):
        contest.measured_channels(tmp_path)
    (tmp_path / "walk.csv").write_text("time_s,beam_0,beam_1\n0,20,\n1,10,12\n2,,21\n")
    (channel,), left_out = contest.measured_channels(tmp_path)
    assert list(left_out) == ["snr.csv"]
    snr_db = channel.beams.snr_db(8000, np.random.default_rng(0))
    assert snr_db.shape == (8000, 2)
    assert np.mean(snr_db[:, 1] > snr_db[:, 0]) == pytest.approx(0.5, abs=0.1)
