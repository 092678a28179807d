from dataclasses import fields, replace

import numpy as np
import pytest

from linkpilot.api import ConflictError, InvalidError, LimitError, NotFoundError, Outcomes, Profile
from linkpilot.v1 import admin_pb2

TOY = Profile(name="toy", rates=[1, 2, 3])


@pytest.mark.parametrize(
    ("given", "policy", "objective"),
    [
        ({"preset": "lte"}, "tracker", "goodput"),
        ({"rates": [1, 2], "thresholds_db": [0, 5]}, "tracker", "goodput"),
        ({"rates": np.array([1, 2], np.float32)}, "param-ucb-m", "goodput"),
        ({"rates": range(1, 4), "beams": 3, "neighbours": []}, "param-ucb-m", "goodput"),
        ({"preset": "lte", "objective": "power"}, "param-ucb-m", "power"),
        ({"preset": "lte", "objective": "power", "policy": "tracker"}, "tracker", "power"),
        ({"preset": "lte", "objective": "mean-cvar", "policy": "tracker"}, "tracker", "mean-cvar"),
        ({"preset": "lte", "cvar_level": 0.9, "policy": "tracker"}, "tracker", "mean-cvar"),
        ({"rates": [1, 2], "horizon": 100}, "param-ucb-m", "upper-tail"),
        ({"labels": ["5g", "lte"]}, "ra-klinf-lcb", "mean-cvar"),
        ({"preset": "lte", "cvar_level": 0.9}, "ra-klinf-lcb", "mean-cvar"),
    ],
)
def test_a_profile_needs_only_its_arms(pilot, given, policy, objective):
    stored = pilot.put_profile(Profile(name="p", **given))
    assert (stored.policy, stored.objective) == (policy, objective)
    assert stored.max_outage == (0.1 if objective == "goodput" else None)
    assert pilot.get_profile("p") == pilot.put_profile(stored) == stored
    assert pilot.list_profiles() == [stored]


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({}, "needs arms"),
        ({"preset": "nr-tabel2"}, "did you mean 'nr-table2'"),
        ({"preset": "lte", "rates": [1]}, "not both"),
        ({"rates": [1, -2]}, "each rate"),
        ({"rates": [1, float("nan")]}, "each rate"),
        ({"rates": [1, 2], "labels": ["a"]}, "2 arms but 1 labels"),
        ({"labels": "ab"}, "labels"),
        ({"labels": ["a\nb"]}, "control character"),
        ({"rates": [1], "max_outage": 10}, "max_outage must lie between"),
        ({"rates": [1], "max_outage": 0}, "max_outage must lie between"),
        ({"rates": [1], "policy": "param-ucb"}, "did you mean 'param-ucb-m'"),
        ({"rates": [1], "policy": "tracker"}, "needs error curves"),
        ({"labels": ["a"], "policy": "tracker", "objective": "mean-cvar"}, "tracker needs rates"),
        ({"preset": "lte", "policy": "tracker", "loss": "reported"}, "not serve the reported loss"),
        ({"preset": "lte", "policy": "tracker", "loss_floor": 0}, "not serve the reported loss"),
        ({"preset": "lte", "policy": "tracker", "objective": "mean", "max_outage": 0.1}, "caps"),
        ({"labels": ["a"], "max_outage": 0.1}, "caps nothing"),
        ({"rates": [1], "objective": "upper-tail", "max_outage": 0.1}, "caps nothing"),
        ({"rates": [1], "horizon": 10, "max_outage": 0.1}, "cannot keep max_outage"),
        ({"labels": ["a"], "policy": "param-ucb-m"}, "needs rates"),
        ({"labels": ["a"], "mean_weight": 0, "cvar_weight": 0}, "not both be 0"),
        ({"labels": ["a"], "cvar_level": 1}, "cvar_level"),
        ({"rates": [1], "beams": 0}, "beams"),
        ({"rates": [1], "beams": 2, "neighbours": [(0, 2)]}, "neighbours"),
        ({"rates": [1, 2], "excluded_arms": [0, 1]}, "leaves no arm"),
    ],
)
def test_a_bad_profile_is_refused_with_its_cause(pilot, given, cause):
    with pytest.raises(InvalidError, match=cause):
        pilot.put_profile(Profile(name="p", **given))
    assert pilot.list_profiles() == []


@pytest.mark.parametrize(
    "given",
    [{"rates": [1] * 20_000}, {"preset": "lte", "beams": 600}, {"labels": ["x" * 200]}],
)
def test_an_oversized_profile_names_the_limit(pilot, given):
    with pytest.raises(LimitError, match="over the limit"):
        pilot.put_profile(Profile(name="p", **given))


def test_targets_change_in_place_and_arms_do_not(pilot):
    pilot.put_profile(TOY)
    pilot.step("toy", outcomes=Outcomes([1], 0, acks=5), time_s=0)
    assert pilot.put_profile(replace(TOY, max_outage=0.01)).max_outage == 0.01
    with pytest.raises(ConflictError, match="other rates"):
        pilot.put_profile(replace(TOY, rates=[1, 2, 4]))
    with pytest.raises(ConflictError, match="policy"):
        pilot.put_profile(replace(TOY, policy="ra-klinf-lcb"))
    assert pilot.get_link("toy", 1).arms[0].count > 4


def test_deleting_a_profile_drops_its_links(pilot):
    pilot.put_profile(TOY)
    pilot.step("toy", [1])
    pilot.delete_profile("toy")
    with pytest.raises(NotFoundError, match="'toy'"):
        pilot.step("toy", [1])
    pilot.put_profile(TOY)
    assert pilot.step("toy", [1]).created.all()


def test_adjacent_beams_are_neighbours_unless_told_otherwise(pilot):
    assert pilot.put_profile(replace(TOY, beams=3)).neighbours == ((0, 1), (1, 2))
    ring = replace(TOY, name="ring", beams=3, neighbours=[(2, 0), (0, 2)])
    assert pilot.put_profile(ring).neighbours == ((0, 2),)


def test_the_wire_carries_every_field():
    wire = admin_pb2.Profile.DESCRIPTOR.fields_by_name
    assert set(wire) == {field.name for field in fields(Profile)}
