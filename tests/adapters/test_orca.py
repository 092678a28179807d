import select
import signal
import socket
import time

import pytest

from linkpilot.adapters.orca import wire
from linkpilot.adapters.orca.rates import RateTable
from linkpilot.api import InvalidError, UnavailableError
from linkpilot.service import Engine
from stand_ins.access_point import LAPTOP, SENSOR, AccessPoint, Bridged, run_unaided
from stand_ins.process import bridge_process, ending
from support import free_address

MAC = "02:00:00:00:00:01"
LINK = 0x020000000001


def modes(access_point):
    return [station.mode for station in access_point.stations]


def test_lines_are_read_as_the_kernel_writes_them():
    status = wire.parse(f"wl2;3b9aca00;txs;{MAC};10;f;1;266,2,1f;272,1,;,,;,,")
    assert status == wire.Status("wl2", MAC, 1.0, 16, 15, True, ((0x266, 2), (0x272, 1)))
    group = wire.parse("*;0;group;1e;1e0;vht;1;1;1;a;b;;")
    assert group == wire.Group(30, "vht", 1, 40, True, (10, 11))
    station = wire.parse(f"wl2;0;sta;add;{MAC};ap0;manual;auto;6c;3c;14;32;0;205")
    assert station == wire.Station("wl2", MAC, "ap0", True, frozenset({0x10, 0x12, 0x19}))
    assert wire.parse(f"wl2;1;sta;remove;{MAC};;;") == wire.Departure("wl2", MAC)
    assert wire.parse("*;0;#txs;macaddr;num_frames") is None


def test_the_profile_has_every_announced_rate(engine):
    events = map(wire.parse, AccessPoint("still", 0.1).greeting())
    table = RateTable(each for each in events if isinstance(each, wire.Group))
    profile = engine.put_profile(table.profile("orca", 0.1))
    assert (profile.arm_count, profile.policy) == (384, "tracker")
    slow, fast = (table.rates[table.arms[number]] for number in (0x120, 0x279))
    assert (slow.label, fast.label) == ("120 vht20 1ss MCS 0", "279 vht80 2ss MCS 9 sgi")
    assert slow.mbps == pytest.approx(6.5, rel=0.01)
    assert 400 < fast.mbps < 866


def test_only_the_last_try_earns_the_acks(engine):
    loop = Bridged(AccessPoint("still", 0.1), engine)
    loop.tell([loop.access_point.event(f"txs;{MAC};8;5;0;125,2,;121,2,;,,;,,")])
    loop.bridge.refresh()
    summary = engine.get_link("orca", LINK).summary
    assert (summary.acks, summary.nacks) == (5, 27)
    rates = dict(
        zip(
            *(getattr(engine.get_profile("orca"), each) for each in ("labels", "rates")),
            strict=True,
        )
    )
    assert summary.goodput == pytest.approx(5 * rates["121 vht20 1ss MCS 1"] / 32)


def test_bad_lines_are_counted_and_teach_nothing(engine):
    loop = Bridged(AccessPoint("still", 0.1), engine)
    bad = [f"{MAC};2;3;0;120,1,;,,;,,;,,", f"{MAC};1;1;0;120,ffffff,;,,;,,;,,", f"{MAC};1;1", "x;1"]
    loop.tell([*(f"phy0;1;txs;{each}" for each in bad), "", "*;0;group;0;0;ht;0;0;0;0"])
    loop.tell([f"phy0;1;txs;{MAC};2;0;0;,,;,,;,,;,,", f"phy1;1;txs;{MAC};1;1;0;120,1,;,,;,,;,,"])
    loop.bridge.refresh()
    assert loop.bridge.account.malformed_reports == 6
    assert engine.list_links().links == ()


def test_closed_loop_beats_minstrel_with_chains_and_probes_that_the_kernel_takes(engine):
    def access_point():
        return AccessPoint("steps", 4, kinds=(LAPTOP, SENSOR, LAPTOP))

    loop = Bridged(access_point(), engine)
    score, unaided = loop.run(4), run_unaided(access_point())
    assert score.goodput > unaided.goodput
    assert score.outage < 0.11
    assert score.dropped < 0.001 * score.delivered
    assert loop.access_point.refused == []
    assert any(";set_probe;" in each for each in loop.access_point.commands)
    sensor = engine.get_link("orca", LINK + 1)
    assert sum(arm.allowed for arm in sensor.arms) == 16


def test_shadow_only_asks_for_status(engine):
    loop = Bridged(AccessPoint("still", 1), engine, shadow=True)
    loop.run(1)
    assert loop.access_point.commands == ["phy0;start;phy0-ap0;txs"]
    assert loop.bridge.account.advised_same > 0


def test_other_stations_are_left_alone(engine):
    loop = Bridged(AccessPoint("still", 1, kinds=(LAPTOP, LAPTOP)), engine, only={MAC})
    loop.run(0.2)
    assert modes(loop.access_point) == ["manual", "auto"]


def test_a_station_whose_rates_shrink_or_whose_link_is_deleted_gets_only_its_own(engine):
    loop = Bridged(AccessPoint("still", 1), engine)
    loop.run(0.2)
    loop.access_point.stations = AccessPoint("still", 1, kinds=(SENSOR,)).stations
    loop.tell([loop.access_point.event(f"sta;update;{loop.access_point.stations[0].described()}")])
    loop.run(0.3)
    loop.access_point.refused.clear()  # commands that were already on their way
    engine.delete_link("orca", LINK)
    loop.run(0.6)
    assert (loop.access_point.refused, modes(loop.access_point)) == ([], ["manual"])
    assert sum(arm.allowed for arm in engine.get_link("orca", LINK).arms) == 16


def test_status_that_another_client_turns_off_is_turned_on_again(engine):
    loop = Bridged(AccessPoint("still", 1), engine)
    loop.run(0.1)
    loop.tell(loop.access_point.command("phy0;stop;phy0-ap0;txs"))
    loop.run(0.2)
    assert loop.access_point.reports_status


def test_release_frees_what_a_killed_bridge_left_and_keeps_others_monitoring(engine):
    access_point = AccessPoint("still", 1)
    access_point.stations[0].mode, access_point.reports_status = "manual", True
    bridge = Bridged(access_point, engine).bridge
    bridge.release()
    assert bridge.take_commands() == [f"phy0;rc_mode;{MAC};auto"]


class Server:
    """An Engine that can go away, and come back with nothing."""

    def __init__(self):
        self.engine = Engine()

    def __getattr__(self, name):
        if self.engine is None:
            raise UnavailableError("no service")
        return getattr(self.engine, name)


def test_stations_go_back_to_auto_while_the_server_is_away():
    server = Server()
    loop = Bridged(AccessPoint("still", 1), server)
    for until_s, engine, mode in (
        (0.1, Engine(), "manual"),
        (0.2, None, "auto"),
        (0.3, Engine(), "manual"),
    ):
        server.engine = engine
        loop.run(until_s)
        assert modes(loop.access_point) == [mode]
    assert ["server is back" in each for each in loop.notices].count(True) == 2  # gone, and back


def test_another_api_version_is_refused(engine):
    with pytest.raises(InvalidError, match="version 2"):
        Bridged(AccessPoint("still", 0.1, version=2), engine)


class Daemon:
    """The stand-in on a TCP port, for one client at a time."""

    def __init__(self, listener):
        self.access_point = AccessPoint("still", 1, kinds=(LAPTOP, SENSOR))
        self.listener, self.client, self._unfinished = listener, None, b""
        self.address = f"127.0.0.1:{listener.getsockname()[1]}"

    def hang_up(self):
        if self.client:
            self.client.close()
        self.client = None

    def run_until(self, condition):
        ends_s = time.monotonic() + 60
        while not condition():
            assert time.monotonic() < ends_s
            try:
                self._turn()
            except ConnectionError:
                self.hang_up()

    def _turn(self):
        lines = []
        if select.select([self.client or self.listener], [], [], 0.002)[0]:
            if not self.client:
                self.client, self._unfinished = self.listener.accept()[0], b""
                lines += self.access_point.greeting()
            elif received := self.client.recv(65536):
                *commands, self._unfinished = (self._unfinished + received).split(b"\n")
                lines += [
                    line for each in commands for line in self.access_point.command(each.decode())
                ]
            else:
                self.hang_up()
        if self.client:
            lines += self.access_point.transmit()
            self.client.sendall("".join(f"{line}\n" for line in lines).encode())


@pytest.fixture
def daemon():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        running = Daemon(listener)
        yield running
        running.hang_up()


@pytest.fixture
def in_control(daemon, server, client):
    with bridge_process("orca", daemon.address, "--server", server.address) as bridge:
        daemon.run_until(lambda: modes(daemon.access_point) == ["manual", "manual"])
        yield bridge


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_command_restores_auto_on_a_signal(daemon, in_control, number):
    in_control.send_signal(number)
    daemon.run_until(lambda: in_control.poll() is not None)
    assert ending(in_control)[0]["acks"] > 0
    assert modes(daemon.access_point) == ["auto", "auto"]
    assert not daemon.access_point.reports_status
    assert daemon.access_point.refused == []


def test_command_comes_back_to_restore_auto_when_its_connection_breaks(daemon, in_control):
    daemon.hang_up()
    daemon.run_until(lambda: in_control.poll() is not None)
    assert "lost orca-rcd" in ending(in_control)[1]
    assert modes(daemon.access_point) == ["auto", "auto"]


def test_command_names_the_stations_that_it_could_not_restore(daemon, in_control):
    daemon.listener.close()
    daemon.hang_up()
    assert f"{MAC}, 02:00:00:00:00:02 may be left in manual mode" in ending(in_control)[1]


def test_command_sends_nothing_to_a_port_that_is_not_orca(daemon, server):
    with (
        bridge_process("orca", daemon.address, "--server", server.address) as bridge,
        daemon.listener.accept()[0] as peer,
    ):
        peer.sendall(b"\x28\xb5\x2f\xfd" * 2000)
        assert "does not speak ORCA's text protocol" in ending(bridge)[1]
        assert peer.recv(1) == b""


def test_command_says_when_nothing_listens(server):
    with bridge_process("orca", free_address(), "--server", server.address) as bridge:
        assert "no orca-rcd at" in ending(bridge)[1]
