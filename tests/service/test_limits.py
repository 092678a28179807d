import queue
import resource

import grpc
import numpy as np
import pytest

from linkpilot.api import Client, LimitError, Outcomes, Profile
from linkpilot.cli.server_process import ServerProcess
from linkpilot.service import Engine, Limits
from linkpilot.v1 import pilot_pb2, pilot_pb2_grpc
from support import eventually, metric, scrape


def test_past_the_link_limit_nothing_changes_and_known_links_go_on():
    engine = Engine(Limits(max_links=10))
    engine.step("lte", range(8), time_s=0)
    with pytest.raises(LimitError, match="max_links"):
        engine.step(
            "lte", range(11), outcomes=Outcomes([1], 0, 1), time_s=50, source="a", sequence=1
        )
    summary = engine.get_link("lte", 1).summary
    assert (summary.acks, summary.decisions, engine.site.usage.links) == (0, 1, 8)
    assert not engine.step("lte", range(10), source="a", sequence=1).duplicate


def test_a_full_table_makes_room_from_its_idle_links():
    engine = Engine(Limits(max_links=10))
    engine.step("lte", range(10), time_s=0)
    with pytest.raises(LimitError, match="max_links"):
        engine.step("lte", range(10, 20), time_s=300)
    assert engine.step("lte", range(10, 20), time_s=601).created.all()


def test_cells_and_profiles_are_limited():
    engine = Engine(Limits(max_cells=1, max_profiles=1))
    engine.step("lte", [1])
    with pytest.raises(LimitError, match="max_cells"):
        engine.step("lte", [1], cell="another")
    with pytest.raises(LimitError, match="max_profiles"):
        engine.step("nr-table1", [1])
    with pytest.raises(LimitError, match="max_profiles"):
        engine.put_profile(Profile(name="toy", rates=[1]))


@pytest.fixture(scope="module")
def capped():
    """A small server that the kernel would refuse another 600 MB."""
    flags = "--max-memory-mb 50 --max-streams 4 --max-labelled-cells 3 --write-timeout-s 1"
    with ServerProcess(*flags.split(), environment={"MALLOC_ARENA_MAX": "2"}) as server:
        with Client(server.address) as pilot:
            pilot.step("lte", [1])
        cap = int(metric(server, "process_virtual_memory_bytes")) + 600 * 2**20
        resource.prlimit(server.process.pid, resource.RLIMIT_AS, (cap, cap))
        yield server


@pytest.fixture
def stub(capped):
    with grpc.insecure_channel(capped.address) as channel:
        yield pilot_pb2_grpc.PilotServiceStub(channel)
    eventually(lambda: metric(capped, "linkpilot_open_streams") == 0)


def test_a_request_for_gigabytes_is_refused_before_any_is_allocated(capped):
    with Client(capped.address, deadline_s=60) as pilot:
        pilot.put_profile(Profile(name="wide", rates=range(1, 16_001)))
        with pytest.raises(LimitError, match="max_memory_mb"):
            pilot.step("wide", np.arange(100_000))
        assert len(pilot.step("wide", [1])) == 1


@pytest.mark.parametrize(
    ("fields", "limit"),
    [
        ({"links": range(200_000)}, "rows per request"),
        ({"links": range(100_000), "schedule": 1000}, "scheduled arms"),
        ({"links": [1], "schedule": 2**32 - 1}, "schedule length"),
        ({"cell": "x" * 10**6}, "bytes in cell"),
        ({"cell": "x" * 2 * 10**7}, "larger than max"),
    ],
)
def test_the_server_holds_its_limits_against_any_client(stub, fields, limit):
    with pytest.raises(grpc.RpcError, match=limit) as refusal:
        stub.Step(pilot_pb2.StepRequest(profile="lte", **fields))
    assert refusal.value.code() is grpc.StatusCode.RESOURCE_EXHAUSTED


def test_open_streams_are_limited(capped, stub):
    feeds = [queue.SimpleQueue() for _ in range(5)]
    streams = [stub.StepStream(iter(feed.get, None)) for feed in feeds[:4]]
    eventually(lambda: metric(capped, "linkpilot_open_streams") == len(streams))
    with pytest.raises(grpc.RpcError, match="max_streams"):
        next(stub.StepStream(iter(feeds[4].get, None)))
    with Client(capped.address) as pilot:
        assert len(pilot.step("lte", [1])) == 1  # a Client then does without one
    for feed in feeds:
        feed.put(None)


def test_a_client_that_never_reads_is_cut_off_and_holds_nobody_up(capped, stub):
    before = metric(capped, "process_resident_memory_bytes")
    request = pilot_pb2.StepStreamRequest(
        step={"profile": "lte", "links": [1] * 50, "schedule": 1000}
    )
    flood = stub.StepStream(request for _ in range(5000))  # a gigabyte of replies
    with Client(capped.address, deadline_s=30) as pilot:

        def cut_off():
            assert len(pilot.step("lte", [2])) == 1
            return metric(capped, "linkpilot_request_errors_total", code="DEADLINE_EXCEEDED")

        eventually(cut_off)
    assert metric(capped, "process_resident_memory_bytes") - before < 60 * 2**20
    flood.cancel()


def test_metric_labels_stay_bounded_and_names_stay_text(capped, stub):
    names = ['a"},x="\\', *map(str, range(50))]
    for name in names:
        stub.Decide(pilot_pb2.DecideRequest(profile="nr-table3", cell=name))
    cells = {each.labels["cell"] for each in scrape(capped) if "cell" in each.labels}
    assert {names[0], "(other)"} <= cells
    assert len(cells) <= 4
    assert metric(capped, "linkpilot_decisions_total", profile="nr-table3") == len(names)
