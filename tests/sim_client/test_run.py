import pytest

from linkpilot.api import ConflictError, InvalidError, Outcomes, Profile
from linkpilot.sim_client.run import Run, Setting
from linkpilot.sim_client.scenario import Conditions
from linkpilot.sim_client.synthetic import CHANNELS, synthetic_scenario


def new_run(channel="shadowing", duration_s=0.1, conditions=None, **setting):
    scenario = synthetic_scenario(
        [channel], 4, duration_s, 0.0005, "nr-table2", conditions or Conditions()
    )
    return Run(scenario, Setting(**setting))


def played(pilot, *arguments, **options):
    run = new_run(*arguments, **options)
    run.play(pilot)
    return run


def results(run):
    return {each.name: each for each in run.report().results}


@pytest.mark.parametrize("channel", CHANNELS)
def test_every_channel_is_served_and_the_oracle_is_beaten_only_by_breaking_the_target(
    engine, channel, recwarn
):
    run = played(engine, channel)
    assert list(results(run))[: len(run.scenario.policies)] == list(run.scenario.policies)
    for each in results(run).values():
        assert each.regret > -1e-3 or each.excess_outage > 0.1
    assert not recwarn.list  # no row was rejected


def test_the_result_is_the_same_in_process_over_grpc_and_in_several_cells(engine, client):
    expected = played(engine).report()
    assert played(client).report() == expected
    assert played(client, cells=["a", "b"]).report() == expected
    assert played(engine, conditions=Conditions(seed=1)).report() != expected


@pytest.mark.parametrize("refresh_s", [0, 0.01])
def test_the_tracker_beats_olla_within_the_target(engine, refresh_s):
    run = played(engine, duration_s=1.5, policies=["tracker"], refresh_s=refresh_s)
    assert results(run)["tracker"].gain > 0.02
    assert results(run)["tracker"].excess_outage < 0.11


def test_lost_feedback_reaches_the_server_as_nothing(engine):
    conditions = Conditions(feedback_loss=0.5)
    played(engine, "still", 0.5, conditions, policies=["tracker"], name="kept", refresh_s=0.005)
    links = engine.list_links().links
    assert sum(each.acks + each.nacks for each in links) == pytest.approx(2000, rel=0.06)
    assert sum(each.nacks for each in links) < 200


def test_metrics_add_up_to_the_report(engine):
    run = played(engine, duration_s=0.25, name="sim", cells=["a", "b"], metrics=True)

    def total(name, policy, profile):
        labels = {"policy": policy, "profile": profile}
        sample = run.metrics.registry.get_sample_value
        return sum(sample(f"linkpilot_sim_{name}", labels | {"cell": cell}) for cell in "ab")

    for labels in (("tracker", "sim-tracker"), ("olla-sionna", ""), ("oracle", "")):
        result = results(run)[labels[0]]
        assert total("transmissions_total", *labels) == 2000
        assert total("goodput_total", *labels) == pytest.approx(2000 * result.goodput)
        assert total("failures_total", *labels) == pytest.approx(2000 * result.outage)
        assert total("regret", *labels) == pytest.approx(2000 * result.regret)


def test_a_users_profiles_and_links_are_left_as_they_were(engine):
    profile = engine.put_profile(Profile(name="sim-tracker", preset="nr-table2", max_outage=0.01))
    engine.step("sim-tracker", [0], outcomes=Outcomes([0], [5], [9], [1]), time_s=500, cell="live")
    link = engine.get_link("sim-tracker", 0, cell="live")

    played(engine)
    with pytest.raises(ConflictError, match="--name"):
        played(engine, name="sim")
    with pytest.raises(ConflictError, match="--cell"):
        played(engine, cells=["live"])

    assert engine.list_profiles() == [profile]
    assert engine.list_links().links == (link.summary,)
    assert engine.get_link("sim-tracker", 0, cell="live") == link


def test_profiles_go_even_if_the_run_is_interrupted(engine):
    def interrupt(slots):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        new_run().play(engine, interrupt)
    assert engine.list_profiles() == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"channel": "raleigh"}, "did you mean 'rayleigh'"),
        ({"policies": ["traker"]}, "did you mean 'tracker'"),
        ({"channel": "latency-pareto", "policies": ["tracker"]}, "--policy ra-klinf-lcb"),
        ({"duration_s": float("nan")}, "--duration"),
        ({"cells": [""]}, "--cell needs a name"),
        ({"refresh_s": 60}, "--refresh"),
        ({"conditions": Conditions(delay_s=60)}, "--delay"),
    ],
)
def test_a_mistake_is_named_before_any_server_is_needed(options, message):
    with pytest.raises(InvalidError, match=message):
        new_run(**options)
