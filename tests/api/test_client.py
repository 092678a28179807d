import asyncio
import inspect
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, wait

import pytest

from linkpilot.api import (
    AsyncClient,
    Client,
    DeadlineError,
    InvalidError,
    LinkpilotError,
    NotFoundError,
    Outcomes,
    Pilot,
    Profile,
    UnavailableError,
)
from linkpilot.cli.server_process import ServerProcess
from linkpilot.service import Engine
from support import eventually, free_address, metric, paused

ONE_ACK = Outcomes([1], 0, acks=1)


@pytest.mark.parametrize("kind", [Engine, Client, AsyncClient])
def test_every_pilot_takes_the_same_arguments(kind):
    def names(function):
        return list(inspect.signature(function).parameters)

    for name, declared in vars(Pilot).items():
        if not name.startswith("_"):
            assert names(getattr(kind, name)) == names(declared)


def test_threads_share_a_client_and_each_gets_its_own_reply(client):
    def work(links):
        sizes = {len(client.step("lte", range(links), outcomes=ONE_ACK)) for _ in range(50)}
        return sizes == {links}

    with ThreadPoolExecutor(8) as threads:
        assert all(threads.map(work, range(1, 9)))
    assert client.get_link("lte", 1).summary.acks == 400


def test_tasks_share_an_async_client(server, client):
    async def run():
        async with AsyncClient(server.address, deadline_s=60) as pilot:
            await pilot.put_profile(Profile(name="toy", rates=[1, 2]))
            with pytest.raises(NotFoundError, match="did you mean 'toy'"):
                await pilot.step("tooy", [1])
            steps = (pilot.step("toy", range(n), outcomes=ONE_ACK) for n in range(20))
            assert list(map(len, await asyncio.gather(*steps))) == list(range(20))
            return await pilot.get_link("toy", 1)

    assert asyncio.run(run()).summary.acks == 20


def test_a_late_reply_is_never_taken_for_the_next(server, client):
    with Client(server.address, deadline_s=1) as pilot:
        pilot.step("lte", [1])
        with paused(server), pytest.raises(DeadlineError, match="within 1 s"):
            pilot.step("lte", [1, 2, 3])
        assert len(pilot.step("lte", [1, 2])) == 2


def test_the_async_client_falls_back_on_a_miss(server, client):
    async def run():
        async with AsyncClient(server.address, deadline_s=1, on_miss="fallback") as pilot:
            live = await pilot.step("lte", [1, 2], outcomes=Outcomes([1], 20, acks=500))
            with paused(server):
                missed = await pilot.step("lte", [2, 1])
            return live, missed, await pilot.step("lte", [1])

    live, missed, after = asyncio.run(run())
    assert missed.offline.all()
    assert missed.arm.tolist() == live.fallback.tolist()[::-1]
    assert not after.offline.any()


def test_a_reset_outlasts_a_miss_and_a_refusal(server, client, monkeypatch):
    def fail(*_):
        raise DeadlineError

    with Client(server.address, on_miss="fallback") as pilot:
        assert pilot.step("lte", [1], outcomes=Outcomes([1], 25, acks=500)).fallback[0] > 0
        with monkeypatch.context() as patch:
            patch.setattr(Client, "_exchange", fail)
            assert pilot.step("lte", [1], reset=[1]).arm[0] == 0
        with pytest.raises(InvalidError):
            pilot.step("lte", [1], source="a\nb", sequence=1)
        assert [pilot.step("lte", [1]).created[0] for _ in range(2)] == [True, False]


def test_a_lost_reply_is_retried_and_counted_once(server, client, monkeypatch):
    exchange, lost = Client._exchange, []

    def lose_the_first_reply(*arguments):
        reply = yield from exchange(*arguments)
        if not lost:
            lost.append(reply)
            raise UnavailableError("the connection broke")
        return reply

    monkeypatch.setattr(Client, "_exchange", lose_the_first_reply)
    assert client.step("lte", [1], outcomes=ONE_ACK).duplicate
    assert client.get_link("lte", 1).summary.acks == 1
    assert metric(server, "linkpilot_duplicate_requests_total", profile="lte") == 1


def test_the_radio_goes_on_through_a_restart(tmp_path):
    address = f"unix:{tmp_path}/pilot.sock"
    with Client(address, on_miss="fallback") as pilot, Client(address, deadline_s=60) as patient:
        with ServerProcess("--listen", address) as first:
            pilot.put_profile(Profile(name="unsorted", rates=[5, 1, 9]))
            before = patient.step("lte", [1])
            live = pilot.step("lte", [1, 2], outcomes=Outcomes([1], 20, acks=500))
            pilot.set_allowed_arms("lte", 2, [9, 7])
            first.kill()
        offline = pilot.step("lte", [1, 2], schedule=2)
        assert offline.offline.all()
        assert offline.schedule.tolist() == [[live.fallback[0]] * 2, [7, 7]]
        assert pilot.step("unsorted", [3]).arm.tolist() == [1]
        with ServerProcess("--listen", address):
            assert patient.step("lte", [1]).instance_id != before.instance_id
            eventually(lambda: not pilot.step("lte", [1]).offline.any())


def test_an_absent_server_is_named():
    address = free_address()
    with Client(address, deadline_s=0.2, admin_deadline_s=0.2) as pilot:
        for call in (lambda: pilot.step("lte", [1]), pilot.list_profiles):
            with pytest.raises(UnavailableError, match=address):
                call()


def test_a_mistake_raises_even_when_falling_back(server):
    with Client(server.address, on_miss="fallback") as pilot, pytest.raises(NotFoundError):
        pilot.step("nothing", [1])


def test_a_client_of_many_cells_stays_within_the_stream_limit(server, client):
    for cell in range(300):
        client.step("lte", [1], cell=str(cell))
    eventually(lambda: metric(server, "linkpilot_open_streams") <= 256)


def test_a_client_that_is_dropped_gives_up_its_streams(server, client):
    eventually(lambda: metric(server, "linkpilot_open_streams") == 0)
    pilot = Client(server.address)
    for cell in "abc":
        pilot.step("lte", [1], cell=cell)
    assert metric(server, "linkpilot_open_streams") == 3
    del pilot
    eventually(lambda: metric(server, "linkpilot_open_streams") == 0)


def test_closing_ends_a_step_that_another_thread_waits_for(server, client):
    with ThreadPoolExecutor(1) as thread, Client(server.address, deadline_s=60) as pilot:
        pilot.step("lte", [1])
        with paused(server):
            waiting = thread.submit(pilot.step, "lte", [1])
            assert not wait([waiting], timeout=0.2).done
            pilot.close()
            with pytest.raises(LinkpilotError, match="closed"):
                waiting.result(timeout=10)


def test_a_client_goes_on_after_a_signal_handler_raises_in_a_step(server, client):
    program = f"""
import os, signal
from linkpilot.api import Client
signal.signal(signal.SIGALRM, signal.default_int_handler)
with Client("{server.address}", deadline_s=60) as pilot:
    pilot.step("lte", [1])
    os.kill({server.process.pid}, signal.SIGSTOP)
    signal.setitimer(signal.ITIMER_REAL, 0.1)
    try:
        pilot.step("lte", [1, 2, 3])
    except KeyboardInterrupt:
        os.kill({server.process.pid}, signal.SIGCONT)
        print(len(pilot.step("lte", [1, 2])))
"""
    ran = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=60)
    server.process.send_signal(signal.SIGCONT)
    assert (ran.returncode, ran.stdout.strip(), ran.stderr) == (0, b"2", b"")


def test_a_closed_client_says_so(server):
    with Client(server.address) as pilot:
        pass
    with pytest.raises(LinkpilotError, match="closed"):
        pilot.step("lte", [1])


@pytest.mark.parametrize("address", ["localhost", "http://localhost:1", "127.0.0.1:port"])
def test_a_bad_address_shows_the_form(address):
    with pytest.raises(InvalidError, match="HOST:PORT"):
        Client(address)
