import filecmp
import json
import subprocess
import sys
from pathlib import Path

import grpc
import numpy as np
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from linkpilot.api import Measurements, Outcomes, Profile
from linkpilot.api.request import checked_step
from linkpilot.api.step_codec import decode_step, encode_step
from linkpilot.v1 import pilot_pb2, pilot_pb2_grpc

PROTO = Path(__file__).parents[2] / "proto"


@pytest.fixture
def stub(server, client):
    with grpc.insecure_channel(server.address) as channel:
        yield pilot_pb2_grpc.PilotServiceStub(channel)


def test_the_committed_stubs_are_fresh(tmp_path):
    generator = Path(sys.prefix, "protoc/bin/python")  # `make test` installs it
    subprocess.run([generator, PROTO / "generate.py", tmp_path], check=True)
    fresh = list(tmp_path.rglob("*_pb2*"))
    assert fresh
    for file in fresh:
        assert filecmp.cmp(file, PROTO / file.relative_to(tmp_path), shallow=False), "make stubs"


def test_the_api_imports_neither_numba_nor_scipy():
    code = "import sys, linkpilot.api; print({'numba', 'scipy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.parametrize("rows", [1, 15, 16, 3000])
def test_columns_written_as_bytes_are_what_protobuf_would_write(rows):
    links = [2**64 - 1 - row for row in range(rows)]
    outcomes = {"link": links, "arm": [-1] * rows, "nacks": [2] * rows, "time_s": [0.5] * rows}
    measurements = {"link": links, "snr_db": [0.0] * rows}
    plain = {"time_s": 0.0, "cell": "é", "schedule": 2, "hold": 3, "reset": [4]}
    step = checked_step(
        "p",
        links,
        outcomes=Outcomes(**outcomes),
        measurements=Measurements(**measurements),
        **plain,
    )
    assert pilot_pb2.StepRequest.FromString(encode_step(step, "s", 7, 9)) == pilot_pb2.StepRequest(
        profile="p",
        links=links,
        outcomes=outcomes,
        measurements=measurements,
        retry_key={"source": "s", "sequence": 7},
        request_id=9,
        **plain,
    )


@pytest.mark.parametrize("count", [2, 1000])
def test_small_and_huge_ids_in_one_column_arrive_exactly(count):
    links = [1, *range(2**63 + 1, 2**63 + count)]
    assert decode_step(pilot_pb2.StepRequest(links=links)).links.tolist() == links


def test_a_column_split_in_two_is_read_whole():
    parts = [pilot_pb2.StepRequest(links=links).SerializeToString() for links in ([1, 2], [3])]
    assert decode_step(pilot_pb2.StepRequest.FromString(b"".join(parts))).links.tolist() == [
        1,
        2,
        3,
    ]


def test_one_time_serves_all_rows():
    request = pilot_pb2.StepRequest(
        outcomes={"link": [1, 2], "arm": [0, 0], "acks": [1, 1], "time_s": [5]}
    )
    assert np.array_equal(decode_step(request).outcomes.time_s, [5, 5])


def test_decide_and_report_serve_one_link(stub, client):
    report = pilot_pb2.ReportRequest(
        profile="lte", link=7, arm=0, acks=3, snr_db=0, retry_key={"source": "a"}
    )
    assert [stub.Report(report).duplicate for _ in range(2)] == [False, True]
    reply = stub.Decide(pilot_pb2.DecideRequest(profile="lte", link=7, schedule=4))
    assert reply.created
    assert len(reply.schedule) == 4
    assert reply.schedule[0] == reply.arm
    assert client.get_link("lte", 7).summary.acks == 3


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({}, "needs an outcome or a measurement"),
        ({"acks": 1}, "the arm that was used"),
        ({"arm": 99, "acks": 1}, "from 0 to 28"),
        ({"arm": 1, "acks": 1, "cqi": 16}, "from 0 to 15"),
    ],
)
def test_a_bad_report_fails_whole(stub, client, fields, cause):
    with pytest.raises(grpc.RpcError, match=cause) as failure:
        stub.Report(pilot_pb2.ReportRequest(profile="lte", **fields))
    assert failure.value.code() is grpc.StatusCode.INVALID_ARGUMENT
    assert client.list_links().links == ()


def test_a_report_of_no_transmissions_is_no_error(stub, client):
    stub.Report(pilot_pb2.ReportRequest(profile="lte", link=1, arm=3, cqi=7))
    assert client.get_link("lte", 1).summary.outage is None


def test_a_stream_answers_in_order_and_serves_one_cell(stub, client):
    client.put_profile(Profile(name="toy", rates=[1, 2]))
    requests = [
        pilot_pb2.StepStreamRequest(step={"profile": "toy", "cell": cell, "request_id": number})
        for number, cell in enumerate("aab")
    ]
    replies = stub.StepStream(iter(requests))
    assert [next(replies).step.request_id for _ in range(2)] == [0, 1]
    with pytest.raises(grpc.RpcError, match="a stream serves one cell"):
        next(replies)


def test_health_is_serving(server):
    with grpc.insecure_channel(server.address) as channel:
        reply = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
    assert reply.status == reply.SERVING


@pytest.mark.system
def test_the_contract_passes_buf_lint():
    assert subprocess.run(["buf", "lint", PROTO]).returncode == 0


@pytest.mark.system
def test_grpcurl_needs_only_reflection(server, client):
    request = '{"profile": "nr-table2", "link": 7}'
    rpc = "linkpilot.v1.PilotService/Decide"
    reply = subprocess.check_output(["grpcurl", "-plaintext", "-d", request, server.address, rpc])
    assert json.loads(reply)["created"]
