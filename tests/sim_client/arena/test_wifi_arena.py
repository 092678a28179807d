import numpy as np
import pytest

from linkpilot.api import InvalidError, get_preset
from linkpilot.service import Engine
from linkpilot.sim_client.arena.cellular import Contest
from linkpilot.sim_client.arena.wifi import contest
from linkpilot.sim_client.arena.wifi.channels import WIFI_CHANNELS
from linkpilot.sim_client.arena.wifi.medium import build_medium, lossless_mbps, new_attempts, send
from linkpilot.sim_client.arena.wifi.peers import BETTER_RULE
from linkpilot.sim_client.arena.wifi.rules import play_minstrel, play_thompson
from linkpilot.sim_client.arena.wifi.scoring import oracle_mbps, score
from linkpilot.sim_client.minstrel import new_minstrel

RATES = np.array([6.0, 12, 24, 36, 48, 54])
UNORDERED = [0.5, 0.95, 0.3, 0.9, 0.4, 0.05]


def medium_of(success, collision_chance=0.0, aggregates=False):
    overhead_s, rng = np.full(len(RATES), 180e-6), np.random.default_rng(0)
    return build_medium(np.array(success), collision_chance, RATES, overhead_s, aggregates, rng)


def minstrel(medium):
    link = new_minstrel(lossless_mbps(medium))
    return play_minstrel(medium, link, False, np.random.default_rng(0))


def thompson(medium):
    return play_thompson(medium, lossless_mbps(medium), 1.0, np.random.default_rng(0))


def test_airtime_limits_what_a_fast_rate_delivers():
    assert lossless_mbps(medium_of([UNORDERED]))[-1] == pytest.approx(29.8, abs=0.1)
    assert lossless_mbps(medium_of([UNORDERED], aggregates=True))[-1] > 51


def test_a_collision_loses_a_whole_aggregate():
    medium = medium_of([[1.0] * 6] * 4000, 0.3, aggregates=True)
    attempts = new_attempts(medium)
    acks = np.array([send(medium, attempts, turn, 5, 18) for turn in range(900)])
    assert set(acks) == {0, 18}
    assert np.mean(acks == 0) == pytest.approx(0.3, abs=0.05)


@pytest.mark.parametrize("play", [minstrel, thompson])
def test_a_rule_finds_the_best_of_unordered_rates(play):
    medium = medium_of([UNORDERED] * 10_000)
    assert 0.92 < score(medium, play(medium)).goodput / oracle_mbps(medium) < 1


@pytest.mark.parametrize("play", [minstrel, thompson])
def test_a_rule_moves_up_when_a_faster_rate_heals(play):
    attempts = play(medium_of([UNORDERED] * 3000 + [[0.98] * 6] * 7000))
    assert np.mean(attempts.arms[attempts.time_s > 8] == 5) > 0.9


def test_minstrel_probes_every_20_ms():
    attempts = minstrel(medium_of([[1, 1, 1, 1, 0, 0]] * 10_000))
    assert 250 < np.sum(attempts.arms[attempts.time_s > 2] > 3) <= 400


@pytest.mark.parametrize("name", WIFI_CHANNELS)
def test_each_channel_gives_chances_for_its_preset(name):
    channel = WIFI_CHANNELS[name]
    success = channel.draw(np.random.default_rng(0)).success
    assert success.shape[1] == len(get_preset(channel.preset).rates)
    assert 0 <= success.min() < 0.5 < success.max() <= 1


def test_the_tracker_beats_both_rules_while_walking():
    channel = contest.Channel("synthetic", "walking", WIFI_CHANNELS["g-walking"])
    results = contest.run_contest(Engine(), Contest(channels=[channel], targets=[0.1], seeds=[0]))
    goodput = results.set_index("contestant").goodput
    assert goodput[BETTER_RULE] < goodput["tracker"] < results.oracle[0]


def test_a_log_of_packets_is_mapped_onto_the_presets_rates(tmp_path):
    rows = [f"{row / 20},{(6, 11)[row % 2]},{row % 2}" for row in range(400)]
    log = "\n".join(["time_s,rate_mbps,first_try_ack", *rows])
    (tmp_path / "fast.csv").write_text(log.replace(",11,", ",300,"))
    with pytest.raises(InvalidError, match="no CSV log"):
        contest.measured_channels(tmp_path)
    (tmp_path / "desk.csv").write_text(log)
    (channel,), left_out = contest.measured_channels(tmp_path)
    assert "has rates that" in left_out["fast.csv"]
    success = channel.wifi.draw(np.random.default_rng(0)).success.mean(axis=0)
    assert success == pytest.approx([float(rate == 11) for rate in get_preset("802.11g").rates])
