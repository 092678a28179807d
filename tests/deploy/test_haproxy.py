"""How the shipped HAProxy configuration finds and names its servers.

Every server is called `localhost`, which /etc/hosts knows, so no outside resolver is asked.
"""

import select
import socket
import socketserver
import struct
import threading
import time
from contextlib import contextmanager, suppress

import pytest
import trustme

from linkpilot.api import Client, Profile, UnavailableError
from linkpilot.api.addresses import host_and_port
from linkpilot.cli.server_process import ServerProcess
from programs import HAPROXY_CONFIG, Haproxy
from support import eventually, free_address

pytestmark = pytest.mark.system
CELLS = [f"cell-{number}" for number in range(24)]
NO_ERROR, SERVER_FAILURE, NO_SUCH_NAME, REFUSED, SILENCE = 0, 2, 3, 5, None


class Resolver(socketserver.BaseRequestHandler):
    """Answers every DNS query with its server's `code`, and one for IPv4 with its `host`."""

    def handle(self):
        (query, udp), code, host = self.request, self.server.code, self.server.host
        if code is SILENCE:
            return
        question = query[12 : query.index(0, 12) + 5]
        answer = b""
        if host and question.endswith(struct.pack("!HH", 1, 1)):
            answer = struct.pack("!HHHIH", 0xC00C, 1, 1, 1, 4) + socket.inet_aton(host)
        header = query[:2] + struct.pack("!5H", 0x8180 | code, 1, bool(answer), 0, 0)
        udp.sendto(header + question + answer, self.client_address)


class Relay(socketserver.BaseRequestHandler):
    """Passes a connection on to its server's `target`, and keeps its TLS hello in `hellos`."""

    def handle(self):
        with socket.create_connection(self.server.target) as onward, suppress(ConnectionError):
            self.server.hellos.append(self.request.recv(4096, socket.MSG_PEEK))
            other_end = {self.request: onward, onward: self.request}
            while data := (ready := select.select(list(other_end), [], [])[0][0]).recv(65536):
                other_end[ready].sendall(data)


@contextmanager
def serving(kind, handler, **attributes):
    with kind(("127.0.0.1", 0), handler) as server:
        vars(server).update(attributes)
        threading.Thread(target=server.serve_forever).start()
        try:
            yield server
        finally:
            server.shutdown()


@pytest.fixture
def resolver():
    with serving(socketserver.UDPServer, Resolver, code=NO_ERROR, host=None) as server:
        yield server


@pytest.fixture
def config(resolver, tmp_path):
    """Asks that resolver alone, and gives a name up at once, whatever time the file allows."""
    lines = [f"nameserver stub 127.0.0.1:{resolver.server_address[1]}"]
    lines += [f"hold {status} 100ms" for status in ("nx", "refused", "timeout", "other")]
    lines += ["timeout resolve 100ms", "timeout retry 100ms", "resolve_retries 1"]
    before, after = HAPROXY_CONFIG.read_text().split("parse-resolv-conf")
    section, rest = after.split("\n\n", 1)
    path = tmp_path / "haproxy.cfg"
    path.write_text(before + "\n".join([section, *lines, rest]))
    return path


def by_name(address):
    return f"localhost:{host_and_port(address)[1]}"


def answering(address):
    """The servers that answer for the cells, or none if any cell goes unanswered."""
    with Client(address, deadline_s=30, admin_deadline_s=1) as client:
        try:
            for cell in CELLS:
                client.list_links(cell=cell)
        except UnavailableError:
            return set()
        return {client.step("p", cell=cell).instance_id for cell in CELLS}


def start(address):
    server = ServerProcess("--listen", address, "--no-warm")
    with Client(server.address) as client:
        client.put_profile(Profile(name="p", rates=(1, 2)))
    return server


@pytest.fixture(scope="module")
def lone_server():
    with start(free_address()) as server:
        yield server


@pytest.mark.parametrize("code", [NO_SUCH_NAME, NO_ERROR, SERVER_FAILURE, REFUSED, SILENCE])
def test_a_server_that_only_the_hosts_file_knows_stays_up(lone_server, resolver, config, code):
    resolver.code = code
    with Haproxy([by_name(lone_server.address)], config) as proxy:
        time.sleep(1.5)
        assert answering(proxy.address) == answering(lone_server.address) != set()


def test_servers_are_followed_when_dns_moves_their_name(resolver, config):
    """Two share each host. Others answer at the address found at the start, as if it was reused."""
    ports = [host_and_port(free_address())[1] for _ in range(2)]
    with (
        start(f"127.0.0.1:{ports[0]}"),
        start(f"127.0.0.1:{ports[1]}"),
        Haproxy([f"localhost:{port}" for port in ports], config) as proxy,
    ):

        def move_to(host):
            with start(f"{host}:{ports[0]}") as first, start(f"{host}:{ports[1]}") as second:
                resolver.host = host
                both = answering(first.address) | answering(second.address)
                eventually(lambda: answering(proxy.address) == both)

        move_to("127.0.0.2")
        move_to("127.0.0.3")


def test_calls_and_checks_ask_for_the_servers_name_over_tls(tmp_path):
    """Not for the name by which the caller knows the proxy, which the certificate lacks."""
    name, authority = "fleet.example", trustme.CA()
    ca, pem = tmp_path / "ca.pem", tmp_path / "chain.pem"
    authority.cert_pem.write_to_path(ca)
    authority.issue_cert(name).private_key_and_cert_chain_pem.write_to_path(pem)
    settings = {"LINKPILOT_SERVER_CA_FILE": str(ca), "LINKPILOT_SERVER_NAME": name}
    hellos = []
    with ServerProcess("--no-warm", "--tls-cert-file", pem, "--tls-key-file", pem) as server:
        target = host_and_port(server.address)
        with (
            serving(socketserver.ThreadingTCPServer, Relay, target=target, hellos=hellos) as relay,
            Haproxy([f"127.0.0.1:{relay.server_address[1]}"], **settings) as proxy,
            Client(proxy.address, admin_deadline_s=2) as client,
        ):
            eventually(lambda: len(hellos) > 4)
            assert client.list_profiles() == []
    assert {name.encode() in hello for hello in hellos if hello} == {True}
