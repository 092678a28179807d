"""RA-KLinf-LCB's default form on paths that die, lose packets, spike and change."""

from collections import deque
from pathlib import Path

import numpy as np
import pytest
from policy_driver import Driver, risk_problem

from linkpilot.api import Outcomes, Profile
from linkpilot.policies.mean_cvar import MeanCvar
from linkpilot.sim_client.baselines import LowestSmoothed
from linkpilot.sim_client.channels.latency import LATENCY_CHANNELS
from linkpilot.sim_client.channels.snr import sample
from linkpilot.sim_client.contenders import Feedback

TRACE = Path(__file__).parents[3] / "shared/traces/tidy/latency_cicv5g.csv"
LINKS = 8
ACK, NACK, NOTHING = -np.inf, np.inf, np.nan
TIMESTAMP = 1.8e12
DEATHS = pytest.mark.parametrize("death", [NACK, NOTHING], ids=["nacks", "nothing"])


def start(paths=3, links=LINKS, **fields):
    problem = risk_problem(np.ones(paths), loss="reported", cvar_level=0.95, **fields)
    return Driver("ra-klinf-lcb", problem, links)


def still(packets, medians=(10, 20, 40), seed=0):
    """Latency as [packet, link, path]."""
    return medians * np.random.default_rng(seed).lognormal(0, 0.3, (packets, LINKS, len(medians)))


def sometimes(chance, packets):
    return np.random.default_rng(1).random((packets, LINKS)) < chance


def play(driver, results, *, delay=0, heard=1.0, batch=1, schedule=1, hold=1):
    """Returns the paths taken, [packet, link]. Outcomes are sent after every `batch` packets."""
    arms, waiting = np.empty(results.shape[:2], int), deque()
    for packet, result in enumerate(results):
        if packet % (schedule * hold) == 0:
            plan = driver.choose(schedule, hold)[0]
        arms[packet] = plan[:, packet // hold % schedule]
        met = result[driver.slots, arms[packet]]
        losses = np.where(np.isfinite(met), met, np.nan)
        rows = driver.outcomes(arms[packet], met == ACK, met == NACK, losses)
        waiting.append(rows[~np.isnan(met) & (driver.rng.random(len(met)) < heard)])
        while (packet + 1) % batch == 0 and len(waiting) > delay:
            driver.observe(waiting.popleft())
    return arms


def share(arms, path=0):
    return (arms == path).mean(axis=0)


def over_lowest_smoothed(latency):
    """Each link's mean + CVaR, over what the peer gets."""
    _, links, paths = latency.shape
    peer, feedback, theirs = LowestSmoothed(paths, links), None, []
    peer.restart()
    for row in latency:
        arms = peer.step(feedback, 0.0)
        theirs.append(row[np.arange(links), arms])
        feedback = Feedback(0.0, arms, theirs[-1], np.ones(links, bool), None)
    ours = np.take_along_axis(latency, play(start(paths, links), latency)[..., None], 2)[..., 0]
    ours, theirs = (np.apply_along_axis(MeanCvar().value, 0, each) for each in (ours, theirs))
    return ours / theirs


@DEATHS
@pytest.mark.parametrize(
    ("unit", "medians", "habits"),
    [
        (1, (10, 20, 40), {}),
        (1e-6, (10, 20, 40), {}),
        (1e6, (10, 1000), {}),
        (1, (10, 20, 40), {"delay": 6}),
        (1, (10, 20, 40), {"schedule": 8}),
        (1, (10, 20, 40), {"hold": 8}),
    ],
)
def test_a_dead_path_is_left_and_found_again_when_it_heals(death, unit, medians, habits):
    latency = unit * still(7000, medians)
    latency[2000:4000, :, 0] = death
    arms = play(start(len(medians)), latency, **habits)
    assert share(arms[1000:2000]).min() > 0.95
    assert share(arms[2000:3000]).max() < 0.05
    assert share(arms[6000:]).min() > 0.9


@DEATHS
def test_paths_that_are_dead_from_the_start_are_left_and_each_is_found(death):
    latency = still(5000)
    latency[..., 0] = latency[:2000, :, 1] = death
    arms = play(start(), latency)
    assert share(arms[:1000], 2).min() > 0.95
    assert share(arms[4000:], 1).min() > 0.9


@DEATHS
def test_a_path_that_keeps_dying_is_left_as_soon_the_last_time(death):
    latency = still(16_000).reshape(8, 2000, LINKS, 3)
    latency[:, 1000:, :, 0] = death
    assert share(play(start(), np.concatenate(latency))[-1000:]).max() < 0.05


@DEATHS
@pytest.mark.parametrize("habits", [{"delay": 300}, {"heard": 0.1}], ids=str)
def test_a_dead_path_is_left_when_feedback_is_late_or_sampled(death, habits):
    latency = still(6000)
    latency[4000:, :, 0] = death
    assert share(play(start(), latency, **habits)[5000:]).max() < 0.05


@pytest.mark.parametrize(
    "habits",
    [
        {"delay": 500},
        {"heard": 0.05},
        {"batch": 1000},
        {"schedule": 256},
        {"hold": 50},
        {"delay": 200, "heard": 0.2, "schedule": 10},
    ],
    ids=str,
)
def test_a_healthy_path_is_not_taken_for_dead(habits):
    assert share(play(start(), still(10_000), **habits)[5000:]).min() > 0.95


def test_a_late_caller_moves_all_its_traffic_to_a_path_that_has_become_best():
    latency = still(6000)
    latency[3000:, :, 0] *= 5
    assert share(play(start(), latency, delay=300)[4000:], 1).min() > 0.9


def test_a_new_link_with_sampled_feedback_does_not_settle_on_a_silent_path():
    driver, latency = start(links=64), np.tile(still(2000), (1, 8, 1))
    for row in latency[:20]:
        for path in range(3):
            driver.observe(driver.outcomes(path, loss=row[:, path]))
    latency[..., 0] = NOTHING
    assert share(play(driver, latency, heard=0.1)[1000:]).mean() < 0.05


def test_a_link_that_gets_no_more_feedback_keeps_to_its_best_path():
    latency = still(3000)
    latency[1000:] = NOTHING
    assert share(play(start(), latency)[1000:]).min() > 0.95


@pytest.mark.parametrize("clock", [0, 2**32 - 1100])
def test_a_silent_path_is_named_and_is_neither_the_fallback_nor_probed_while_barred(clock):
    driver, latency = start(), still(1500)
    driver.state.links["clock"] = clock
    latency[1000:, :, 0] = NOTHING
    assert share(play(driver, latency)[1100:]).min() > 0
    assert (driver.choose()[1]["fallback"] == 1).all()
    assert "Arm 0 is silent" in " ".join(driver.explain().notes)
    driver.allow([1, 2])
    assert share(play(driver, latency[1000:])).max() == 0


@pytest.mark.parametrize(
    ("lost", "rival", "best"), [(0.001, 30, 0), (0.1, 30, 1), (0.1, 1000, 1), (0.5, 1e6, 1)]
)
def test_a_lossy_path_is_kept_only_while_its_losses_are_rare(lost, rival, best):
    latency = still(4000, (10, rival))
    latency[sometimes(lost, 4000), 0] = NACK
    assert share(play(start(2), latency)[1000:], best).min() > 0.9


def test_the_forecast_does_not_hide_nacks():
    drift = np.exp(0.3 * np.sin(np.arange(5000)[:, None, None] / [50, 70]))
    latency = drift * np.full((LINKS, 2), [10, 300])
    latency[sometimes(0.2, 5000), 0] = NACK
    driver = start(2)
    assert share(play(driver, latency)[1000:]).max() < 0.05
    assert driver.explain().details["forecast_weight"] > 0.8


def test_paths_that_report_only_acks_and_nacks_are_ranked_by_their_losses():
    lost = np.repeat([[0.2, 0.01, 0.5], [0.01, 1.0, 0.5]], 4000, axis=0)[:, None]
    results = np.where(np.random.default_rng(0).random((8000, LINKS, 3)) < lost, NACK, ACK)
    arms = play(start(), results)
    assert share(arms[1000:4000], 1).min() > 0.9
    assert share(arms[4000:5000], 1).max() < 0.05
    assert share(arms[6000:], 0).min() > 0.9


@pytest.mark.parametrize("medians", [(10, 20, 40), (10, 13, 600)])
@pytest.mark.parametrize("before", [0, 5, 100, 3000, 20_000])
def test_a_timestamp_sent_as_a_loss_is_forgiven_within_2000_decisions(medians, before):
    driver = start()
    play(driver, still(before, medians))
    driver.observe(driver.outcomes(0, loss=TIMESTAMP))
    assert share(play(driver, still(2000, medians, seed=1))[1500:]).min() > 0.85


def test_a_timestamp_is_named_and_stays_out_of_the_regret():
    driver = start()
    play(driver, still(1000))
    driver.observe(driver.outcomes(0, loss=TIMESTAMP))
    play(driver, still(1000, seed=1))
    assert "Arm 0 has a lone loss of 1.8e+12" in " ".join(driver.explain().notes)
    assert 0 < driver.regret < 5000


@pytest.mark.parametrize(("chance", "height"), [(0.02, 20), (0.002, 300)])
def test_spikes_that_recur_count_in_full(chance, height):
    latency = still(15_000, (10, 20))
    latency[sometimes(chance, 15_000), 0] *= height
    assert latency[..., 0].mean() < latency[..., 1].mean()
    assert share(play(start(2), latency)[5000:]).mean() < 0.1


def test_the_forecast_counts_only_where_losses_persist():
    weights = []
    for name in "latency-lognormal", "latency-drift":
        driver = start()
        play(driver, sample(LATENCY_CHANNELS[name], 3000, LINKS, driver.rng))
        weights.append([driver.explain(link).details["forecast_weight"] for link in range(LINKS)])
    assert max(weights[0]) < 0.1 < min(weights[1])


@pytest.mark.parametrize("unit", [2.0**-30, 2.0**30])
def test_the_unit_makes_no_difference(unit):
    latency = sample(LATENCY_CHANNELS["latency-bursts"], 1000, LINKS, np.random.default_rng(0))
    latency[sometimes(0.02, 1000), 0] = NACK
    assert (play(start(), latency) == play(start(), unit * latency)).mean() > 0.95


@pytest.mark.parametrize("name", LATENCY_CHANNELS)
def test_is_ahead_of_lowest_smoothed_latency(name):
    latency = sample(LATENCY_CHANNELS[name], 5000, 24, np.random.default_rng(3))
    assert np.median(over_lowest_smoothed(latency)) < 0.99


@pytest.mark.skipif(not TRACE.is_file(), reason=f"no measured trace at {TRACE}")
def test_is_level_with_lowest_smoothed_latency_on_a_measured_trace():
    """One spike is worth a tenth of this trace's score, so it is played in many column orders."""
    trace, rng = np.loadtxt(TRACE, delimiter=",", skiprows=1), np.random.default_rng(0)
    latency = np.stack([rng.permutation(trace, axis=1) for _ in range(200)], 1)
    assert over_lowest_smoothed(latency).mean() < 1.02


def test_the_published_form_keeps_a_nack_at_1_and_heeds_no_silence():
    driver, latency = start(moment_bound=2000.0), still(2000)
    latency[1500:, :, 0] = NOTHING
    assert share(play(driver, latency)[1500:1600]).min() > 0.5
    driver = start(moment_bound=2000.0)
    for rows in driver.outcomes(0, loss=9.0), driver.outcomes(0, nacks=1):
        driver.observe(rows)
    assert driver.explain().arm_details["mean"][0] == pytest.approx(5)


def test_a_nack_sent_to_the_service_costs_more_than_any_latency(pilot):
    pilot.put_profile(Profile(name="path", labels=["5g", "lte"]))
    pilot.step("path", [7], outcomes=Outcomes([7] * 4, arm=1, loss=[300, 320, 350, 900]))
    decisions = pilot.step("path", [7], outcomes=Outcomes([7], arm=0, nacks=20))
    assert pilot.get_link("path", 7).arms[0].details["mean"] > 900
    assert decisions.fallback[0] == 1
