"""Simulations that serve an objective other than goodput, and are scored by it."""

import numpy as np
import pytest

from linkpilot.api import InvalidError, Profile
from linkpilot.sim_client.entrants import GOODPUT_TRACKER, POLICIES
from linkpilot.sim_client.objective import Objective
from linkpilot.sim_client.run import Run, Setting
from linkpilot.sim_client.scenario import Conditions
from linkpilot.sim_client.synthetic import synthetic_scenario

ASKED = [{"objective": "power"}, {"objective": "lower-tail"}, {"objective": "mean-cvar"}]


def new_run(channel, fields, duration_s=0.1, setting=None):
    conditions = Conditions(objective=Objective(**fields) if fields else None)
    scenario = synthetic_scenario([channel], 2, duration_s, 0.0005, "nr-table2", conditions)
    return Run(scenario, setting or Setting())


def results(pilot, run):
    run.play(pilot)
    return {each.name: each for each in run.report().results}


@pytest.mark.parametrize("fields", ASKED)
def test_a_run_enters_what_a_server_accepts_and_the_goodput_tracker(engine, fields):
    results(engine, new_run("still", fields, 0.01, Setting(name="kept")))
    served = {each.name: each.objective for each in engine.list_profiles()}
    expected = {"kept-goodput-tracker": "goodput"}
    for policy in POLICIES:
        try:
            engine.put_profile(Profile(name=policy, preset="nr-table2", policy=policy, **fields))
        except InvalidError:
            with pytest.raises(
                InvalidError, match=f"{fields['objective']} objective; give --policy"
            ):
                new_run("still", fields, setting=Setting(policies=[policy]))
        else:
            expected[f"kept-{policy}"] = fields["objective"]
    assert served == expected


@pytest.mark.parametrize("channel", ["rayleigh", "beams"])
@pytest.mark.parametrize("fields", [*ASKED, {"loss": "delivery-time"}])
def test_the_oracle_leads_and_gains_are_over_the_best_baseline(engine, channel, fields):
    run = new_run(channel, fields)
    found, report = results(engine, run), run.report()
    sense, oracle = report.objective.sense, found.pop("oracle")
    for each in found.values():
        assert each.regret == sense * (oracle.value - each.value) > 0
    baselines = [found[name].gain for name in (GOODPUT_TRACKER, "olla-sionna", "olla-srsran")]
    assert max(baselines) == found[report.reference].gain == 0 < oracle.gain


def test_the_mean_is_goodput_over_several_episodes(engine):
    setting = Setting(policies=["param-ucb-m"], refresh_s=0.1)
    for each in results(engine, new_run("shadowing", {"objective": "mean"}, 10, setting)).values():
        assert each.value == pytest.approx(each.goodput)


def test_each_link_is_scored_by_itself_and_the_plotted_series_ends_at_the_score(engine):
    run = new_run("still", {"objective": "lower-tail"})
    together = results(engine, run)["oracle"].value
    apart = [run.report(slice(link, link + 1)).results[-1].value for link in range(2)]
    assert abs(apart[0] - apart[1]) > 0.1
    assert together == pytest.approx(np.mean(apart))
    assert run.tally.series("oracle", "value")[1][-1] == pytest.approx(together)


def test_the_bandit_nears_the_optimum_of_its_paper_which_the_goodput_tracker_misses(engine):
    found = results(engine, new_run("two-state", {"objective": "power"}, 2))
    assert 0.97 * found["oracle"].value < found["param-ucb-m"].value
    assert found["param-ucb-m"].value > 1.02 * found[GOODPUT_TRACKER].value


def test_the_weights_decide_which_path_is_best(engine):
    usual, by_mean = (
        results(engine, new_run("latency-pareto", fields, 1))["oracle"]
        for fields in ({"objective": "mean-cvar"}, {"cvar_weight": 0, "cvar_level": 0.5})
    )
    assert usual.value == usual.latency + usual.cvar
    assert by_mean.value == by_mean.latency < usual.latency
    assert by_mean.cvar < usual.cvar


def test_naming_goodput_changes_nothing(engine):
    runs = [new_run("still", fields, 0.02) for fields in ({}, {"objective": "goodput"})]
    assert results(engine, runs[0]) == results(engine, runs[1])


@pytest.mark.parametrize(
    ("channel", "fields", "message"),
    [
        ("still", {"objective": "lower-tale"}, "did you mean 'lower-tail'"),
        ("still", {"objective": "power", "objective_parameter": 2}, "^--objective-parameter must"),
        ("still", {"objective_parameter": 0.5}, "^--objective-parameter does not apply"),
        ("still", {"objective": "power", "loss": "shortfall"}, "^--loss does not apply"),
        ("still", {"cvar_level": float("nan")}, "--cvar-level"),
        ("still", {"mean_weight": 0, "cvar_weight": 0}, "--mean-weight and --cvar-weight"),
        ("still", {"loss": "reported"}, "--loss reported needs latencies"),
        ("latency-pareto", {"loss": "shortfall"}, "needs rates"),
        ("latency-pareto", {"objective": "power"}, "^--objective power needs rates"),
    ],
)
def test_a_mistake_is_named_by_its_option(channel, fields, message):
    with pytest.raises(InvalidError, match=message):
        new_run(channel, fields)
