import math
import subprocess
import urllib.request
from functools import partial

import numpy as np
import pytest

from linkpilot.api import InvalidError, Kind, Outcomes, Profile
from linkpilot.service.settings import Settings
from support import metric, scrape


def test_with_no_feedback_counters_are_zero_and_outage_is_absent(server, client):
    client.step("lte", [1, 2])
    assert metric(server, "linkpilot_transmissions_total", profile="lte") == 0
    assert metric(server, "linkpilot_outage_ratio", profile="lte") is None
    samples = scrape(server)
    assert not any(math.isnan(each.value) or "link" in each.labels for each in samples)


@pytest.mark.filterwarnings("ignore::linkpilot.api.RejectedRowsWarning")
def test_metrics_add_up(server, client):
    client.put_profile(Profile(name="toy", rates=[1, 2, 3], max_outage=0.2))
    for link in (1, 2):
        client.set_allowed_arms("toy", link, [1], cell="m")
    client.step("toy", [1, 2], cell="m", schedule=3, time_s=10)
    outcomes = Outcomes(
        link=[1, 2, 2, 2, 2],
        arm=[1, 2, 1, 7, 1],
        acks=[90, 10, 0, 1, 1],
        nacks=[0, 0, 300, 0, 0],
        kind=[0, 0, 0, 0, Kind.RETRANSMISSION],
        time_s=[9, 10, 10, 10, 10],
    )
    client.step("toy", outcomes=outcomes, cell="m", time_s=10)
    read = partial(metric, server, cell="m", profile="toy")
    expected = {
        "decisions_total": 2,
        "transmissions_total": 400,
        "goodput_total": 90 * 2 + 10 * 3,
        "outage_ratio": 0.75,
        "outage_target_ratio": 0.2,
        "overridden_transmissions_total": 10,
        "late_transmissions_total": 90,
        "links": 2,
        "links_over_target": 1,
    }
    assert {name: read(f"linkpilot_{name}") for name in expected} == expected
    assert read("linkpilot_arm_choices_total", arm="1") == 6
    assert read("linkpilot_rejected_rows_total", reason="arm") == 1
    assert read("linkpilot_skipped_rows_total", reason="retransmission") == 1
    client.step("toy", [2], cell="m", time_s=0)
    assert read("linkpilot_links_target_unreachable") == read("linkpilot_clock_rebases_total") == 1
    assert metric(server, "linkpilot_request_duration_seconds_count", method="StepStream") >= 3


def test_the_regret_estimate_is_within_a_quarter_of_the_truth(server, client):
    rates, chances = np.array([1, 2, 3, 4]), np.array([0.99, 0.96, 0.75, 0.3])
    share = (chances[1] - 0.9) / (chances[1] - chances[2])
    best = (rates * chances)[1:3] @ [1 - share, share]
    client.put_profile(Profile(name="still", rates=rates, seed=1))
    random, links, outcomes, regret = np.random.default_rng(1), np.arange(256), None, 0
    for turn in range(2500):
        plan = client.step("still", links, outcomes=outcomes, schedule=8, time_s=turn / 250)
        arms = plan.schedule.ravel()
        acks = random.random(len(arms)) < chances[arms]
        outcomes = Outcomes(links.repeat(8), arms, acks, ~acks)
        regret += (best - (rates * chances)[arms]).sum()
    estimate = metric(server, "linkpilot_estimated_regret", profile="still")
    assert estimate == pytest.approx(regret, rel=0.25)


@pytest.mark.system
def test_names_follow_prometheus_conventions(server, client):
    client.step("lte", [1], outcomes=Outcomes([1], 0, 1))
    page = urllib.request.urlopen(f"http://{server.metrics_address}/metrics").read()
    assert subprocess.run(["promtool", "check", "metrics"], input=page).returncode == 0


def test_a_unix_socket_for_metrics_is_refused_before_the_server_starts():
    with pytest.raises(InvalidError, match="cannot scrape a Unix socket"):
        Settings(metrics="unix:metrics.sock")
