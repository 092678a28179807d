"""Whatever arrives, a real server answers or refuses, with and without numba's bounds checks."""

import math

import grpc
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from linkpilot.api import Client, Outcomes, Profile
from linkpilot.cli.server_process import ServerProcess
from linkpilot.v1 import admin_pb2, admin_pb2_grpc, pilot_pb2, pilot_pb2_grpc
from support import scrape

PROFILES = [
    Profile(name="tracker", preset="nr-table2"),
    Profile(name="wifi", preset="802.11ac-upto-80mhz-3ss-gi400", max_outage=0.01),
    Profile(name="beams", preset="lte", beams=3),
    Profile(name="one", rates=[1], thresholds_db=[0]),
    Profile(name="ucb", rates=[3, 1, 3, 2]),
    Profile(name="power", rates=[3, 1, 2], objective="power"),
    Profile(name="published", rates=[1, 2], horizon=20),
    Profile(name="acks", rates=[1, 2], loss="delivery-time"),
    Profile(name="floor", labels=["a", "b"]),
    Profile(name="moment", labels=["a", "b"], moment_bound=10),
]
REFUSALS = {"INVALID_ARGUMENT", "NOT_FOUND", "RESOURCE_EXHAUSTED", "FAILED_PRECONDITION"}
SEEDED = settings(max_examples=300, derandomize=True, phases=[Phase.generate], deadline=None)

links = st.integers(0, 3)
small = st.integers(0, 2)
whole = small | st.integers(-1, 100) | st.sampled_from([2**24, 2**24 + 1, 2**63 - 1, -(2**63)])
real = st.floats(-50, 50) | st.floats() | st.sampled_from([0.0, 1e-300, 200.0, 1e11, 1e30, -1e30])


@st.composite
def columns(draw, required, optional):
    rows = draw(st.integers(0, 6))
    ragged = draw(st.integers(0, 19)) == 19

    def lists(kinds):
        size = {"min_size": 0 if ragged else rows, "max_size": rows}
        return {name: st.lists(kind, **size) for name, kind in kinds.items()}

    return draw(st.fixed_dictionaries(lists(required), optional=lists(optional)))


extras = {"time_s": real, "kind": st.integers(0, 4)}
steps = st.fixed_dictionaries(
    {"links": st.lists(links, max_size=5)},
    optional={
        "outcomes": columns({"link": links, "arm": whole, "acks": whole, "nacks": whole}, extras)
        | columns({"link": links, "arm": small, "loss": real}, extras),
        "measurements": columns({"link": links, "snr_db": real}, {"beam": small, "time_s": real})
        | columns({"link": links, "cqi": whole}, {"beam": whole}),
        "reset": st.lists(links, max_size=1),
        "time_s": real,
        "schedule": st.integers(0, 9),
        "hold": st.sampled_from([0, 7, 2**24]),
    },
)
profiles = st.fixed_dictionaries(
    {"rates": st.lists(st.sampled_from([1e-11, 1, 2, 1e14]) | real, min_size=2, max_size=2)},
    optional={
        "thresholds_db": st.lists(real, min_size=2, max_size=2),
        "groups": st.lists(small, min_size=2, max_size=2),
        "beams": small,
        "contended": st.booleans(),
    },
).flatmap(
    lambda arms: st.one_of(
        st.fixed_dictionaries({"max_outage": st.floats(0, 1)}),
        st.fixed_dictionaries({"cvar_level": st.floats(0, 1), "mean_weight": small}),
        st.fixed_dictionaries({"moment_bound": real, "moment_epsilon": st.floats(0, 8)}),
        st.fixed_dictionaries({"loss_floor": real}),
        st.fixed_dictionaries({"horizon": st.integers(0, 2**60), "grid_step": st.floats(0, 1)}),
        st.fixed_dictionaries(
            {"objective": st.sampled_from(["power", "dual-power"]), "objective_parameter": real}
        ),
    ).map(lambda objective: arms | objective)
)


@pytest.fixture(scope="module", params=["0", "1"], ids=["unchecked", "bounds-checked"])
def served(request):
    with (
        ServerProcess(environment={"NUMBA_BOUNDSCHECK": request.param}) as server,
        Client(server.address, deadline_s=60) as pilot,
        grpc.insecure_channel(server.address) as channel,
    ):
        for profile in PROFILES:
            pilot.put_profile(profile)
        yield pilot, channel
        assert all(math.isfinite(sample.value) for sample in scrape(server))


def answer(rpc, request):
    try:
        return rpc(request, timeout=60)
    except grpc.RpcError as error:
        if error.code().name not in REFUSALS:
            raise


def check_step(pilot, channel, name, step):
    request = pilot_pb2.StepRequest(profile=name, **step)
    if reply := answer(pilot_pb2_grpc.PilotServiceStub(channel).Step, request):
        assert len(reply.arms) == len(request.links) * max(1, request.schedule)
        if request.links:
            arms = pilot.get_link(name, request.links[0]).arms
            assert all(arms[arm].allowed for arm in (*reply.arms, *reply.fallback_arms))
            assert sum(arm.share for arm in arms) == pytest.approx(1, abs=1e-3)


@SEEDED
@given(profile=st.sampled_from(PROFILES), steps=st.lists(steps, min_size=1, max_size=3))
def test_any_step_gets_valid_arms_or_a_refusal(served, profile, steps):
    for step in steps:
        check_step(*served, profile.name, step)


@SEEDED
@given(profile=profiles, step=steps)
def test_any_profile_that_is_accepted_can_serve(served, profile, step):
    pilot, channel = served
    request = admin_pb2.PutProfileRequest(profile={"name": "any", **profile})
    if answer(admin_pb2_grpc.AdminServiceStub(channel).PutProfile, request):
        try:
            check_step(pilot, channel, "any", step)
            assert pilot.step("any", [9], outcomes=Outcomes([9], 1, 5, 5)).rejected == ()
        finally:
            pilot.delete_profile("any")


@settings(SEEDED, max_examples=100)
@given(payload=st.binary(max_size=40))
def test_any_bytes_get_an_answer_or_a_refusal(served, payload):
    pilot, channel = served
    for file in (pilot_pb2, admin_pb2):
        for service in file.DESCRIPTOR.services_by_name.values():
            for rpc in service.methods:
                answer(channel.unary_unary(f"/{service.full_name}/{rpc.name}"), payload)
    assert len(pilot.step("ucb", [1])) == 1
