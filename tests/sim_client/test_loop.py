import threading

import numpy as np
import pytest

from linkpilot.sim_client.contenders import Contender
from linkpilot.sim_client.loop import play
from linkpilot.sim_client.scenario import Conditions
from linkpilot.sim_client.synthetic import synthetic_scenario
from linkpilot.sim_client.tally import Tally

SLOT_S = 0.001


class Listener:
    """Sends one arm, and keeps what it hears."""

    def __init__(self, arm, links):
        self.arms, self.heard, self.restarts = np.full(links, arm), [], 0

    def restart(self):
        self.restarts += 1

    def step(self, feedback, time_s):
        if feedback:
            self.heard.append((time_s, feedback))
        return self.arms.copy()

    def column(self, name):
        return np.array([getattr(feedback, name) for _, feedback in self.heard])


def listen(arms, channel="rician", duration_s=2, links=8, **conditions):
    scenario = synthetic_scenario(
        [channel], links, duration_s, SLOT_S, "nr-table2", Conditions(**conditions)
    )
    listeners, tally = [Listener(arm, links) for arm in arms], Tally(scenario)
    for window in play(scenario, [Contender(str(n), "", each) for n, each in enumerate(listeners)]):
        tally.add(window)
    return listeners, tally


def test_feedback_is_late_by_the_delay_even_across_episodes():
    (listener,), tally = listen([10], duration_s=20, links=1, delay_s=0.007)
    assert listener.restarts == 1
    assert len(listener.heard) == tally.transmissions() - 7 == 20_000 - 7
    np.testing.assert_allclose([now_s - each.sent_s for now_s, each in listener.heard], 0.007)


def test_feedback_is_lost_and_reports_come_as_often_as_asked():
    (listener,), _ = listen([10], feedback_loss=0.3, report_period_s=0.02)
    assert listener.column("heard").mean() == pytest.approx(0.7, abs=0.01)
    assert sum(each.reports_db is not None for _, each in listener.heard) == 100


def test_contenders_meet_the_same_luck():
    (first, second), _ = listen([14, 14])
    assert 0.2 < first.column("results").mean() < 0.8
    np.testing.assert_array_equal(first.column("results"), second.column("results"))


@pytest.mark.parametrize(("channel", "arm"), [("rayleigh", 14), ("beams", 8 * 28 + 2)])
def test_the_score_agrees_with_the_acks_that_came(channel, arm):
    (listener,), tally = listen([arm], channel)
    assert 1 - listener.column("results").mean() == pytest.approx(
        tally.means("0")["outage"], abs=0.005
    )


def test_the_two_state_channel_is_the_papers_example():
    _, tally = listen(range(6), "two-state")
    outages = [tally.means(str(arm))["outage"] for arm in range(6)]
    np.testing.assert_allclose(outages, [0, 0, 0, 0.4, 0.4, 1], atol=0.01)
    assert tally.means("oracle")["goodput"] == pytest.approx(2, abs=0.005)


def test_latency_is_scored_by_its_mean_and_its_slowest_twentieth():
    (spiky, _), tally = listen([0, 1], "latency-lognormal", delay_s=0)
    met_ms = np.sort(spiky.column("results"), axis=None)
    means = tally.means("0")
    assert means["latency"] == pytest.approx(met_ms.mean(), rel=0.002)
    assert means["cvar"] == pytest.approx(met_ms[-len(met_ms) // 20 :].mean(), rel=0.01)
    steady = tally.means("1")
    assert steady == tally.means("oracle")
    assert means["regret"] == pytest.approx(
        means["latency"] + means["cvar"] - steady["latency"] - steady["cvar"]
    )


def test_a_run_without_end_stops_when_told_and_scores_what_it_played():
    scenario = synthetic_scenario(["still"], 2, None, SLOT_S, "nr-table2", Conditions())
    stop, tally = threading.Event(), Tally(scenario)

    def wait(time_s):
        if time_s > 0.3325:
            stop.set()

    for window in play(scenario, scenario.baselines, wait=wait, stop=stop):
        tally.add(window)
    assert tally.transmissions() == 2 * 334
