"""Peers that stop answering. The limits on time here only tell a wait from a hang."""

import asyncio
import inspect
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress

import grpc
import numpy as np
import pytest

from linkpilot.api import AsyncClient, Client, LinkpilotError, Outcomes, UnavailableError
from linkpilot.api.client.connection import Connection
from linkpilot.api.client.thread_transport import ThreadTransport
from linkpilot.cli.server_process import ServerProcess
from linkpilot.v1 import pilot_pb2
from support import eventually, metric, paused

HANG_S = 2
# Far more than a socket holds, and little work for the server.
FLOOD = Outcomes(np.ones(131_072, np.uint64), 0, acks=1, nacks=0, time_s=0, kind=0)
both_clients = pytest.mark.parametrize("kind", [Client, AsyncClient])


async def promptly(method, *arguments, **options):
    """The result of either client's method, or None if there was no service."""
    started_s, result = time.monotonic(), None
    with suppress(UnavailableError):
        returned = method(*arguments, **options)
        result = await returned if inspect.isawaitable(returned) else returned
    assert time.monotonic() - started_s < HANG_S
    return result


async def step_until_answered(pilot, *arguments, **options):
    async with asyncio.timeout(30):
        while True:
            decisions = await promptly(pilot.step, *arguments, **options)
            if decisions is not None and not decisions.offline.any():
                return decisions
            await asyncio.sleep(0.01)


@pytest.fixture(scope="module")
def two_sockets(tmp_path_factory):
    path = tmp_path_factory.mktemp("stalls") / "pilot.sock"
    with ServerProcess("--listen", "127.0.0.1:0", "--listen", f"unix:{path}") as server:
        yield server


@both_clients
@pytest.mark.parametrize(("listener", "on_miss"), [(0, "raise"), (1, "fallback")])
def test_nothing_waits_for_a_full_socket(two_sockets, kind, listener, on_miss):
    async def run():
        options = {"deadline_s": 0.1, "admin_deadline_s": 0.1, "on_miss": on_miss}
        pilot = kind(two_sockets.addresses[listener], **options)
        await step_until_answered(pilot, "lte", [1])
        with paused(two_sockets):
            for cell in "abcd":
                missed = await promptly(pilot.step, "lte", [1], outcomes=FLOOD, cell=cell)
                assert missed is None if on_miss == "raise" else missed.offline.all()
            assert await promptly(pilot.list_profiles) is None
            await promptly(pilot.close)

    asyncio.run(run())


def test_a_program_ends_though_its_socket_is_full(two_sockets):
    program = f"""
import os, signal
from linkpilot.api import Client, Outcomes
pilot = Client("{two_sockets.addresses[1]}", deadline_s=0.2, on_miss="fallback")
while pilot.step("lte", [1]).offline.any():
    pass
os.kill({two_sockets.process.pid}, signal.SIGSTOP)
print(pilot.step("lte", [1], outcomes=Outcomes([1] * 100_000, 0, acks=1)).offline)
"""
    try:
        ran = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=20)
    finally:
        two_sockets.process.send_signal(signal.SIGCONT)
    assert (ran.returncode, ran.stdout.strip(), ran.stderr) == (0, b"[ True]", b"")


@both_clients
def test_a_stalled_server_resumes_with_no_backlog(server, client, kind):
    cell = f"stalled {kind.__name__}"  # with a clock of its own

    async def run():
        pilot = kind(server.address, deadline_s=0.001, on_miss="fallback")
        await step_until_answered(pilot, "lte", [1], time_s=0, cell=cell)
        threads = threading.active_count()
        with paused(server):
            for time_s in np.linspace(0, 100, 1500):
                ack = Outcomes([1], 0, acks=1)
                missed = await promptly(
                    pilot.step, "lte", [1], outcomes=ack, time_s=time_s, cell=cell
                )
                assert missed.offline.all()
            assert threading.active_count() <= threads + 2
        await step_until_answered(pilot, "lte", [1], time_s=100, cell=cell)
        await promptly(pilot.close)

    asyncio.run(run())
    assert client.get_link("lte", 1, cell=cell).summary.acks <= 1
    assert not metric(server, "linkpilot_clock_rebases_total", profile="lte")


@contextmanager
def silent_listener(backlog_is_full):
    with ExitStack() as stack:
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0), backlog=1))
        for _ in range(4 * backlog_is_full):
            filler = stack.enter_context(socket.socket())
            filler.setblocking(False)
            filler.connect_ex(listener.getsockname())
        yield f"127.0.0.1:{listener.getsockname()[1]}"


@both_clients
@pytest.mark.parametrize("backlog_is_full", [False, True])
def test_nothing_waits_for_a_listener_that_never_speaks(kind, backlog_is_full):
    async def run(address):
        pilot = kind(address, deadline_s=0.002, admin_deadline_s=0.05, on_miss="fallback")
        for _ in range(50):
            assert (await promptly(pilot.step, "lte", [1])).offline.all()
        assert await promptly(pilot.list_profiles) is None
        await promptly(pilot.close)

    with silent_listener(backlog_is_full) as address:
        asyncio.run(run(address))


@both_clients
def test_a_silent_stream_is_given_up_when_new_calls_get_through(kind):
    streams = []

    def answer_all_but_the_first_stream(requests, context):
        streams.append(context)
        for request in map(pilot_pb2.StepStreamRequest.FromString, requests):
            if context is not streams[0]:
                step = {"arms": [5], "fallback_arms": [5], "flags": [0]}
                step["request_id"] = request.step.request_id
                yield pilot_pb2.StepStreamResponse(step=step).SerializeToString()

    async def run():
        pilot = kind(f"127.0.0.1:{port}", deadline_s=0.1)
        assert (await step_until_answered(pilot, "lte", [1])).arm.tolist() == [5]
        await promptly(pilot.close)

    methods = {"StepStream": grpc.stream_stream_rpc_method_handler(answer_all_but_the_first_stream)}
    handler = grpc.method_handlers_generic_handler("linkpilot.v1.PilotService", methods)
    balancer = grpc.server(ThreadPoolExecutor(4), [handler])
    port = balancer.add_insecure_port("127.0.0.1:0")
    balancer.start()
    try:
        asyncio.run(run())
    finally:
        balancer.stop(0).wait()


def test_a_frozen_server_is_noticed_long_before_a_minute(two_sockets):
    transport = ThreadTransport(Connection(two_sockets.address).open_channel())
    stream = transport.open_stream(())
    request = pilot_pb2.StepStreamRequest(step={"profile": "lte"}).SerializeToString()
    stream.send(request).wait(30)
    assert not stream.ended
    with paused(two_sockets):
        reply = stream.send(request)
        reply.wait(30)
    transport.close()
    assert isinstance(reply.outcome, UnavailableError)


@pytest.mark.parametrize("on_miss", ["raise", "fallback"])
@pytest.mark.parametrize("turns", [1, 2, 4, 1000])
def test_closing_an_async_client_ends_its_calls_and_cancels_no_task(server, client, on_miss, turns):
    async def run():
        pilot = AsyncClient(server.address, deadline_s=60, on_miss=on_miss)
        await pilot.step("lte", [1])
        with paused(server):
            calls = pilot.step("lte", [1]), pilot.step("lte", [1], cell="b"), pilot.list_profiles()
            tasks = list(map(asyncio.create_task, calls))
            for _ in range(turns):
                await asyncio.sleep(0)
            await pilot.close()
            for task in tasks:
                with pytest.raises(LinkpilotError, match="the client is closed"):
                    await asyncio.wait_for(task, HANG_S)

    asyncio.run(run())


def test_a_cancelled_call_is_cancelled_and_the_async_client_goes_on(server, client):
    async def run():
        async with AsyncClient(server.address, deadline_s=60, on_miss="fallback") as pilot:
            with paused(server):
                for call in (pilot.step("lte", [1, 2, 3]), pilot.list_profiles()):
                    task = asyncio.create_task(call)
                    await asyncio.sleep(0.05)
                    task.cancel()
                    await asyncio.wait([task])
                    assert task.cancelled()
            return await pilot.step("lte", [1, 2])

    assert asyncio.run(run()).offline.tolist() == [False, False]


def test_an_async_client_that_is_dropped_gives_up_its_streams(server, client):
    async def run():
        await AsyncClient(server.address).step("lte", [1])
        await asyncio.to_thread(eventually, lambda: metric(server, "linkpilot_open_streams") == 0)

    asyncio.run(run())
