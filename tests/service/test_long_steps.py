"""Costly calls are served in parts, with the same results, while others go on."""

import asyncio
import queue
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest

from keeping import PROFILES, started, wait
from linkpilot.api import LimitError, Measurements, Outcomes, Profile
from linkpilot.api.request import checked_step
from linkpilot.cli.server_process import ServerProcess
from linkpilot.service import Engine, Limits, slices
from linkpilot.service.listing import Listing
from linkpilot.service.long_steps import run_in_parts
from linkpilot.service.state.keeper import Keeper
from linkpilot.v1 import pilot_pb2, pilot_pb2_grpc
from support import metric

WIDE = Profile(name="wide", preset="nr-table2", policy="param-ucb-m", beams=64)


@pytest.fixture
def tiny_parts(monkeypatch):
    monkeypatch.setattr(slices, "_PART_NS", 20_000.0)


def busy_step(profile, turn):
    random, rows = np.random.default_rng(turn), 150
    links, arms = random.integers(0, 12, rows), random.integers(-1, profile.arm_count, rows)
    results = {"acks": random.integers(0, 2, rows), "nacks": random.integers(0, 2, rows)}
    if profile.loss == "reported":
        results = {"loss": random.random(rows)}
    return checked_step(
        profile.name,
        np.arange(5, 15),
        outcomes=Outcomes(links, arms, **results, time_s=turn - random.random(rows)),
        measurements=Measurements(links, np.where(arms == 1, np.nan, 9.0), beam=0),
        reset=[3, 99],
        time_s=turn,
        schedule=700,
        source="radio",
        sequence=turn,
    )


@pytest.mark.parametrize("profile", PROFILES, ids=lambda profile: profile.name)
def test_parts_give_what_the_whole_gives(profile, tiny_parts):
    whole, parted = Engine(), Engine()
    for engine in (whole, parted):
        profile = engine.put_profile(profile)
    for turn in (1, 2, 2):
        step = busy_step(profile, turn)
        expected = whole.run(step)
        parts, run_part, _ = parted.begin(step)
        for part in (*parts.feedback(), *parts.deciding()):
            run_part(part)
        for name in ("schedule", "fallback", "flags", "rejected", "duplicate"):
            np.testing.assert_array_equal(getattr(parts.decisions, name), getattr(expected, name))
    assert set(parted.list_links().links) == set(whole.list_links().links)


def test_a_step_past_a_limit_changes_nothing_though_its_first_parts_would_fit(tiny_parts):
    keeper = Keeper(Engine(Limits(max_links=100)))
    with pytest.raises(LimitError, match="max_links"):
        wait(run_in_parts(keeper, checked_step("lte", np.arange(101))))
    assert keeper.engine.list_links().links == ()
    assert len(wait(run_in_parts(keeper, checked_step("lte", np.arange(200) % 100)))) == 200


def test_a_step_in_parts_keeps_the_room_that_it_was_accepted_for(tiny_parts):
    engine = Engine(Limits(max_links=100))
    parts, run_part, end = engine.begin(checked_step("lte", np.arange(90)))
    with pytest.raises(LimitError, match="max_links"):
        engine.step("lte", np.arange(20), cell="other")
    for part in parts.deciding():
        run_part(part)
    end()
    assert parts.decisions.created.all()
    assert len(engine.step("lte", np.arange(10), cell="other")) == 10


def test_a_checkpoint_holds_all_of_a_step_whose_caller_hung_up_halfway(tmp_path, tiny_parts):
    file = tmp_path / "state.db"
    step = checked_step("lte", outcomes=Outcomes([1] * 5000, 0, 1), source="radio", sequence=1)

    async def hang_up_and_save(keeper):
        call = asyncio.create_task(run_in_parts(keeper, step))
        while not keeper.engine.list_links().links:
            await asyncio.sleep(0)
        assert keeper.engine.get_link("lte", 1).summary.acks < 5000
        call.cancel()
        await keeper.checkpoint()

    with started(file) as keeper:
        wait(hang_up_and_save(keeper))
    with started(file) as keeper:
        assert keeper.engine.run(step).duplicate
        assert keeper.engine.get_link("lte", 1).summary.acks == 5000


@pytest.mark.parametrize("call", ["step", "get_link"])
def test_others_are_served_during_a_costly_call(server, client, call):
    client.put_profile(WIDE)
    client.put_profile(Profile(name="widest", preset="nr-table2", beams=512))
    client.step("widest", [1])
    costly = {
        "step": lambda: client.step("wide", np.arange(32), schedule=1024),
        "get_link": lambda: client.get_link("widest", 1),
    }
    rpc = {"step": "StepStream", "get_link": "GetLink"}[call]
    with ThreadPoolExecutor(1) as thread, grpc.insecure_channel(server.address) as channel:
        stub = pilot_pb2_grpc.PilotServiceStub(channel)
        done = {"name": "linkpilot_request_duration_seconds_count", "method": rpc}
        before, served = metric(server, **done), 0
        running = thread.submit(costly[call])
        while metric(server, **done) == before:
            for _ in range(5):
                stub.Decide(pilot_pb2.DecideRequest(profile="lte"))
            served += 5
        running.result()
    assert served > 15


@pytest.mark.parametrize("worst_first", [False, True])
def test_a_listing_takes_turns_and_survives_what_changes_between_them(engine, worst_first):
    for cell in range(40):
        engine.step("lte", outcomes=Outcomes([1, 2], 0, nacks=cell + 1), cell=f"{cell:02}")
    listing = Listing(200, "", worst_first)
    for turn, _ in enumerate(listing.fill(engine.site, None, None)):
        engine.drop_cell(f"{39 - turn:02}" if turn < 10 else "")
    assert turn >= 60
    listed = [(int(each.cell), each.link) for each in listing.page().links]
    assert listed == sorted(
        ((cell, link) for cell in range(30) for link in (1, 2)), reverse=worst_first
    )


def test_an_idle_stream_keeps_nothing_of_its_last_request():
    rows = 131_072
    columns = dict.fromkeys(("link", "arm", "acks", "nacks", "time_s", "kind"), [0] * rows)
    request = pilot_pb2.StepStreamRequest(step={"profile": "lte", "outcomes": columns})
    feeds, streams, used = [queue.SimpleQueue() for _ in range(30)], [], []
    with ServerProcess() as server, grpc.insecure_channel(server.address) as channel:
        for feed in feeds:
            feed.put(request)
            streams.append(
                pilot_pb2_grpc.PilotServiceStub(channel).StepStream(iter(feed.get, None))
            )
            next(streams[-1])
            used.append(metric(server, "process_resident_memory_bytes"))
        for feed in feeds:
            feed.put(None)
    assert used[-1] - used[4] < 25 * request.ByteSize() / 4
