import numpy as np

from linkpilot.api import Profile
from linkpilot.api.expansion import expand
from linkpilot.sim_client.baselines import LowestSmoothed, Olla
from linkpilot.sim_client.contenders import Feedback
from linkpilot.sim_client.olla import sionna_rule


def test_olla_takes_the_strongest_beam_and_ignores_lost_results():
    olla = Olla(sionna_rule(), expand(Profile(name="x", preset="nr-table2", beams=3)), links=2)
    olla.restart()
    arms, nacks = olla.step(None, 0), np.zeros(2, bool)
    reports_db = np.array([[np.nan, 4, 12], [3, 12, np.nan]])
    first = olla.step(Feedback(0, arms, nacks, np.zeros(2, bool), reports_db), 1)
    assert (first // 28).tolist() == [2, 1]
    for _ in range(3):
        arms = olla.step(Feedback(1, first, nacks, np.array([True, False]), None), 2)
    assert arms[0] < first[0]
    assert arms[1] == first[1]


def test_the_lowest_smoothed_path_is_used_and_a_recovered_one_found_again():
    chooser = LowestSmoothed(paths=2, links=1)
    chooser.restart()
    feedback, chosen = None, []
    for latencies in [np.array([10.0, 20.0])] * 200 + [np.array([10.0, 2.0])] * 600:
        arms = chooser.step(feedback, 0)
        feedback = Feedback(0, arms, latencies[arms], np.ones(1, bool), None)
        chosen.append(arms[0])
    assert np.mean(chosen[:200]) < 0.05
    assert np.mean(chosen[-200:]) > 0.95
