"""Three servers behind a real HAProxy, on a real Valkey."""

import json
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
import trustme
from valkey import Valkey as Connection

from keeping import PROFILES, play
from linkpilot.api import Client, Outcomes, Profile
from linkpilot.api.errors import AccessError, ConflictError, NotFoundError, UnavailableError
from linkpilot.cli.server_process import ServerProcess
from linkpilot.cli.soak.watching import await_checkpoint
from linkpilot.service import Engine
from programs import Haproxy, Valkey
from support import eventually, free_address, metric

pytestmark = pytest.mark.system
CELLS = ["", "セル 1", *(f"cell-{number}" for number in range(22))]
PROFILE = Profile(name="p", rates=(1, 2, 3))


class Fleet:
    def __init__(self, valkey, cleanup):
        self.valkey, self._cleanup = valkey, cleanup
        self.servers = [self.start(free_address()) for _ in range(3)]
        self.proxy = cleanup.enter_context(Haproxy([each.address for each in self.servers]))
        self.client = self.connect()
        self.client.put_profile(PROFILE)

    def start(self, address):
        server = ServerProcess("--listen", address, "--state", self.valkey.url)
        self._cleanup.callback(server.kill)
        return server

    def connect(self, server=None, **options):
        client = Client((server or self.proxy).address, **{"deadline_s": 20, **options})
        return self._cleanup.enter_context(client)

    def ack(self, cells=CELLS, client=None):
        """One ACK in each cell. Returns who answered."""
        step, outcomes = (client or self.client).step, Outcomes([1], arm=0, acks=1)
        return {cell: step("p", [1], outcomes=outcomes, cell=cell).instance_id for cell in cells}

    def acks(self, cells=CELLS):
        return {self.client.get_link("p", 1, cell=cell).summary.acks for cell in cells}

    def cells_of(self, server):
        return [link.cell for link in self.connect(server).list_links().links]

    def await_checkpoints(self):
        for server in self.servers:
            await_checkpoint(server)


@pytest.fixture
def fleet(valkey):
    with ExitStack() as cleanup:
        yield Fleet(valkey, cleanup)


def lease_changes(server, change):
    return metric(server, "linkpilot_lease_changes_total", change=change)


def test_each_cell_has_one_server_and_every_server_knows_the_profiles(fleet):
    owners = fleet.ack()
    assert len(set(owners.values())) == 3
    for _ in range(3):
        assert fleet.ack(client=fleet.connect()) == owners
    assert fleet.acks() == {4}
    assert sum(metric(server, "linkpilot_leases") for server in fleet.servers) == len(CELLS)
    assert sum(lease_changes(server, "acquired") for server in fleet.servers) == len(CELLS)

    with pytest.raises(ConflictError):
        fleet.connect(fleet.servers[1]).put_profile(Profile(name="p", rates=(5,)))
    fleet.client.delete_profile("p")
    fleet.client.put_profile(Profile(name="p", rates=(5,)))
    for cell in CELLS:
        decisions = fleet.client.step("p", [1], cell=cell)
        assert (decisions.arm[0], decisions.created[0]) == (0, True)

    with pytest.raises(NotFoundError):  # and not taken for an outage
        fleet.connect(on_miss="fallback").step("misspelt", [1])

    many = [f"many-{number}" for number in range(200)]  # past HAProxy's default count of streams
    assert len(set(fleet.ack(many).values())) == 3


def test_a_killed_servers_cells_resume_elsewhere_and_come_back_when_it_does(fleet):
    owners, victim = fleet.ack(), fleet.servers[0]
    moved = fleet.cells_of(victim)
    others = [cell for cell in CELLS if cell not in moved]
    fleet.await_checkpoints()
    fleet.client.set_allowed_arms("p", 1, [2], cell=moved[0])
    bystander = fleet.connect(on_miss="fallback")  # shows any failure, where others would retry
    fleet.ack(others, bystander)

    victim.kill()
    killed_s = time.monotonic()
    with ThreadPoolExecutor(len(moved)) as pool:
        resuming = [pool.submit(fleet.ack, [cell]) for cell in moved]
        while not all(each.done() for each in resuming):
            assert fleet.ack(others, bystander).items() <= owners.items()
    assert time.monotonic() - killed_s < 3
    assert fleet.acks(moved) == {2}
    assert fleet.client.step("p", [1], cell=moved[0]).arm[0] == 2
    assert sum(lease_changes(server, "handed_over") for server in fleet.servers[1:]) == 0

    # The first client's streams stay on the stand-ins, while new ones go to the home server.
    back = fleet.servers[0] = fleet.start(victim.address)
    stand_ins, sent = fleet.ack(moved), 3
    while True:
        homes, sent = fleet.ack(moved, fleet.connect()), sent + 1
        if not homes.items() & stand_ins.items():
            break
    assert fleet.ack(moved) == homes
    assert fleet.acks(moved) == {sent + 1}
    assert sorted(fleet.cells_of(back)) == sorted(moved)
    assert not set(moved) & {cell for each in fleet.servers[1:] for cell in fleet.cells_of(each)}


def test_a_server_that_wakes_from_a_pause_stores_nothing_and_lets_go(fleet):
    fleet.ack()
    sleeper = fleet.servers[0]
    cell = fleet.cells_of(sleeper)[0]
    fleet.await_checkpoints()
    direct = fleet.connect(sleeper)
    direct.step("p", [99], cell=cell)  # in its memory, on a stream that no proxy will cut
    sleeper.process.send_signal(signal.SIGSTOP)
    fleet.proxy.kill()  # or the cell would be sent straight back when it wakes

    stand_in = fleet.connect(fleet.servers[1])
    fleet.ack([cell] * 5, stand_in)
    stand_in.set_allowed_arms("p", 1, [1], cell=cell)
    await_checkpoint(fleet.servers[1])
    database = Connection.from_url(fleet.valkey.url)
    stored = database.hgetall(f"linkpilot:cell:{cell}")

    sleeper.process.send_signal(signal.SIGCONT)
    eventually(lambda: lease_changes(sleeper, "lost") == 1)
    await_checkpoint(sleeper)
    assert database.hgetall(f"linkpilot:cell:{cell}") == stored
    assert cell not in fleet.cells_of(sleeper)
    eventually(lambda: metric(sleeper, "linkpilot_open_streams") == 0)
    assert direct.step("p", [1], cell=cell).arm[0] == 1
    assert direct.get_link("p", 1, cell=cell).summary.acks == 6


def test_a_request_that_waited_out_a_pause_is_not_answered_from_the_stale_copy(fleet):
    fleet.ack()
    sleeper = fleet.servers[0]
    cell, direct = fleet.cells_of(sleeper)[0], fleet.connect(sleeper)
    direct.set_allowed_arms("p", 1, [0], cell=cell)
    direct.step("p", [1], cell=cell)
    sleeper.process.send_signal(signal.SIGSTOP)
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(direct.step, "p", [1], cell=cell)
        assert fleet.client.step("p", [1], cell=cell).arm[0] == 0  # the proxy gives up on it
        fleet.client.set_allowed_arms("p", 1, [2], cell=cell)
        sleeper.process.send_signal(signal.SIGCONT)
    assert waiting.result().arm[0] == 2


def test_a_clean_stop_hands_cells_over_with_identical_decisions(fleet):
    plain, profile = Engine(), PROFILES[0]
    assert fleet.client.put_profile(profile) == plain.put_profile(profile)
    assert play(fleet.client, profile.name, range(50)) == play(plain, profile.name, range(50))
    [owner] = [server for server in fleet.servers if fleet.cells_of(server)]
    assert owner.stop() == 0
    later = range(50, 100)
    assert play(fleet.client, profile.name, later) == play(plain, profile.name, later)


@pytest.mark.parametrize("how", ["killed", "frozen", "emptied"])
def test_without_valkey_decisions_go_on_and_administration_is_refused(fleet, how):
    owners = fleet.ack()
    fleet.await_checkpoints()
    if how == "frozen":
        fleet.valkey.process.send_signal(signal.SIGSTOP)
    else:
        fleet.valkey.kill()
    for server in fleet.servers:
        eventually(lambda: metric(server, "linkpilot_store_up") == 0)  # noqa: B023
    time.sleep(2)  # longer than a lease
    assert fleet.ack(CELLS[1:], fleet.connect(on_miss="fallback")).items() < owners.items()
    hasty = fleet.connect(deadline_s=0.5, admin_deadline_s=0.5)
    for change in (
        lambda: hasty.put_profile(Profile(name="q", rates=(1,))),
        lambda: hasty.delete_profile("p"),
        lambda: hasty.delete_link("p", 1),
        lambda: hasty.step("p", [1], cell="not in memory"),
    ):
        with pytest.raises(UnavailableError):
            change()

    if how == "frozen":
        fleet.valkey.process.send_signal(signal.SIGCONT)
    else:
        for each in fleet.valkey.folder.glob("appendonlydir/*") if how == "emptied" else ():
            each.unlink()
        fleet.valkey.start()
    for server in fleet.servers:
        eventually(lambda: metric(server, "linkpilot_store_up") == 1)  # noqa: B023
    fleet.await_checkpoints()
    for server in fleet.servers:
        server.kill()
    fleet.client = fleet.connect(fleet.start(free_address()))
    assert (fleet.acks(CELLS[:1]), fleet.acks(CELLS[1:])) == ({1}, {2})
    assert [profile.name for profile in fleet.client.list_profiles()] == ["p"]


def test_a_back_up_holds_every_servers_cells_and_a_restore_reaches_them_all(fleet, tmp_path):
    def run(*arguments):
        command = [sys.executable, "-m", "linkpilot.cli", *arguments, "--json"]
        return json.loads(subprocess.check_output([*command, "--server", fleet.proxy.address]))

    fleet.ack()
    fleet.await_checkpoints()
    assert run("backup", tmp_path / "backup.db") == {"profiles": 1, "cells": len(CELLS)}
    fleet.ack([*CELLS, "later"])
    run("restore", tmp_path / "backup.db", "--yes")
    fleet.ack()
    assert fleet.acks() == {2}
    with pytest.raises(NotFoundError):
        fleet.acks(["later"])


def test_tls_and_secrets_from_caller_to_valkey(tmp_path):
    authority, token, password = trustme.CA(), "a-token-of-some-length", "valkeys-own-password"
    ca, pem, tls_address = tmp_path / "ca.pem", tmp_path / "chain.pem", free_address()
    authority.cert_pem.write_to_path(ca)
    authority.issue_cert("127.0.0.1", "linkpilot").private_key_and_cert_chain_pem.write_to_path(pem)
    tls = ["--tls-port", tls_address.split(":")[1], "--tls-auth-clients", "no"]
    tls += ["--tls-cert-file", pem, "--tls-key-file", pem, "--tls-ca-cert-file", ca]

    def start(host, password):
        return ServerProcess(
            *("--state", f"valkeys://{tls_address.replace('127.0.0.1', host)}?ssl_ca_certs={ca}"),
            *("--tls-cert-file", pem, "--tls-key-file", pem, "--log-level", "debug"),
            environment={"LINKPILOT_TOKEN": token, "LINKPILOT_STATE_PASSWORD": password},
        )

    files = {"LINKPILOT_PROXY_CERT_FILE": str(pem), "LINKPILOT_SERVER_CA_FILE": str(ca)}
    with Valkey(tmp_path, "--requirepass", password, *tls):
        with pytest.raises(UnavailableError, match="password") as refusal:
            start("127.0.0.1", "a-wrong-one")
        assert "a-wrong-one" not in str(refusal.value)
        with pytest.raises(UnavailableError, match="not valid for 'localhost'"):
            start("localhost", password)
        with start("127.0.0.1", password) as server, Haproxy([server.address], **files) as proxy:
            time.sleep(1.5)  # health checks must pass too
            with Client(proxy.address, ca_file=ca, token=token) as client:
                assert client.step("nr-table2", [1]).created[0]
            with Client(proxy.address, ca_file=ca) as stranger, pytest.raises(AccessError):
                stranger.step("nr-table2", [1])
    assert password not in "".join(server.log)
