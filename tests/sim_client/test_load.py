import time

import pytest

from linkpilot.api import InvalidError, NotFoundError, Profile
from linkpilot.sim_client.load import Load, run_load

PROFILE = Profile(name="load", preset="nr-table2", seed=0)


def test_every_link_is_reached_and_every_decision_gets_its_outcome(engine):
    load = Load(links=100, batch=16, streams=2, cells=3, duration_s=0.5)
    profile = engine.put_profile(PROFILE)
    engine.step("load", [0], cell="a")  # compiles
    report = run_load([engine] * 2, profile, "abc", load)
    links = engine.list_links(page_size=1000).links
    assert sorted(each.link for each in links) == list(range(100))
    assert {each.cell for each in links} == set("abc")
    assert sum(each.acks + each.nacks for each in links) == report.decisions
    assert sum(each.nacks for each in links) == round(report.outage * report.decisions)
    assert list(report.latency_s.values()) == sorted(report.latency_s.values())


class Stalling:
    """A pilot whose fifth step takes a fifth of a second."""

    def __init__(self, pilot):
        self.pilot, self.steps = pilot, 0

    def step(self, *arguments, **options):
        self.steps += 1
        time.sleep(0.2 * (self.steps == 5))
        return self.pilot.step(*arguments, **options)


def test_a_stall_counts_against_the_paced_steps_that_waited_behind_it(engine):
    load = Load(links=1, batch=1, duration_s=0.6, steps_per_s=100)
    report = run_load([Stalling(engine)], engine.put_profile(PROFILE), "a", load)
    assert report.latency_s["p90"] > 0.1


def test_a_failure_ends_the_run_at_once(engine):
    profile = engine.put_profile(PROFILE)
    load = Load(links=2, batch=1, streams=2, duration_s=3600)
    deleted = []

    def delete_once(seconds):
        deleted.append(deleted or engine.delete_profile("load"))

    with pytest.raises(NotFoundError):
        run_load([engine] * 2, profile, "a", load, delete_once)


def test_every_stream_needs_links():
    with pytest.raises(InvalidError, match="smaller --batch"):
        Load(links=10, batch=10, streams=2)
