import select
import signal
import socket
import time

import pytest

from linkpilot.adapters.orca import wire
from linkpilot.adapters.orca.rates import RateTable
from linkpilot.api import InvalidError, UnavailableError
from linkpilot.service import Engine
from stand_ins.access_point import (
    LAPTOP,
    OLD,
    PHONE,
    SENSOR,
    UNLIMITED,
    AccessPoint,
    Bridged,
    run_unaided,
)
from stand_ins.process import bridge_process, ending
from support import free_address

MAC = "02:00:00:00:00:01"
LINK = 0x020000000001
TAKEOVER_S = 1.5  # Minstrel has a station until its A-MSDU limit settles


def modes(access_point):
    return [station.mode for station in access_point.stations]


def allowed_arms(pilot, link=LINK):
    return sum(arm.allowed for arm in pilot.get_link("orca", link).arms)


def test_lines_are_read_as_the_kernel_writes_them():
    status = wire.parse(f"wl2;3b9aca00;txs;{MAC};10;f;1;266,2,1f;272,1,;,,;,,")
    assert status == wire.Status("wl2", MAC, 1.0, 16, 15, True, ((0x266, 2), (0x272, 1)))
    group = wire.parse("*;0;group;1e;1e0;vht;1;1;1;a;b;;")
    assert group == wire.Group(30, "vht", 1, 40, True, (10, 11))
    station = wire.parse(f"wl2;0;sta;add;{MAC};ap0;manual;auto;6c;3c;14;32;0;205")
    assert station == wire.Station("wl2", MAC, "ap0", True, frozenset({0x10, 0x12, 0x19}))
    assert wire.parse(f"wl2;1;sta;remove;{MAC};;;") == wire.Departure("wl2", MAC)
    assert wire.parse(f"wl2;1;stats;{MAC};c4;2ee;1;1;1;1;1") == ("wl2", MAC, 0xC4, 0.75)
    assert wire.parse(f"wl2;1;best_rates;{MAC};c7;c6;c5;c4;b3") == ("wl2", MAC, 0xC7, 0xB3)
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
    assert allowed_arms(engine, LINK + 1) == 16


@pytest.mark.parametrize(
    ("kind", "channel", "gain_db"),
    [(LAPTOP, "steps", 0), (PHONE, "shadowing", 0), (PHONE, "shadowing", -10)],
)
def test_the_retry_chain_keeps_aggregates_and_drops_few_frames(engine, kind, channel, gain_db):
    def access_point():
        return AccessPoint(channel, 5, kinds=(kind,), gain_db=gain_db)

    score, unaided = Bridged(access_point(), engine).run(5), run_unaided(access_point())
    assert score.goodput > unaided.goodput
    assert score.dropped < 0.002 * score.delivered


def test_a_chain_has_a_legacy_stage_only_where_nothing_would_be_aggregated():
    access_point = AccessPoint("still", 0.1, kinds=(PHONE, OLD))
    events = map(wire.parse, access_point.greeting())
    table = RateTable(each for each in events if isinstance(each, wire.Group))
    phone, old = ([table.arms[rate] for rate in each.rates] for each in access_point.stations)
    legacy = {arm for arm in phone if "cck" in table.rates[arm].label}
    for arm in set(phone) - legacy:
        assert legacy.isdisjoint(table.retry_chain(arm, min(legacy), table.retry_arms(arm, phone)))
    assert table.retry_chain(old[-1], old[3], table.retry_arms(old[-1], old))[-1] == old[0]


def steady(snr_db):
    access_point = AccessPoint("still", 1)
    access_point.stations[0].snr_db[:] = snr_db
    return access_point, access_point.stations[0]


@pytest.mark.parametrize("found_in", ["auto", "manual"])
def test_a_station_is_taken_over_only_with_the_amsdu_limit_that_it_deserves(engine, found_in):
    access_point, station = steady(30)
    station.mode = found_in
    loop = Bridged(access_point, engine)
    loop.run(0.01)
    while station.mode == "auto" and access_point.score.seconds < 2:
        loop.run(access_point.score.seconds + 0.01)
    assert (station.mode, station.amsdu_limit) == ("manual", UNLIMITED)


def test_the_amsdu_limit_follows_a_station_that_comes_closer(engine):
    access_point, station = steady(6)
    loop = Bridged(access_point, engine)
    loop.run(3)
    assert station.mode == "manual"
    assert 1 < station.amsdu_limit <= 3200
    station.snr_db[:] = 30
    loop.run(6)
    assert (station.mode, station.amsdu_limit) == ("manual", UNLIMITED)


def test_control_resumes_on_an_interface_that_is_recreated(engine):
    loop = Bridged(AccessPoint("still", 1), engine)
    loop.run(TAKEOVER_S)
    loop.tell(loop.access_point.recreate_interface())
    before = loop.bridge.account.reports
    loop.run(2 * TAKEOVER_S)
    assert loop.bridge.account.reports > before + 100
    assert modes(loop.access_point) == ["manual"]


def test_shadow_only_asks_for_status(engine):
    loop = Bridged(AccessPoint("still", 1), engine, shadow=True)
    loop.run(1)
    assert loop.access_point.commands == ["phy0;start;phy0-ap0;txs"]
    assert loop.bridge.account.advised_same > 0


def test_other_stations_are_left_alone(engine):
    loop = Bridged(AccessPoint("still", 1, kinds=(LAPTOP, LAPTOP)), engine, only={MAC})
    loop.run(TAKEOVER_S)
    assert modes(loop.access_point) == ["manual", "auto"]


def test_a_station_whose_rates_shrink_or_whose_link_is_deleted_gets_only_its_own(engine):
    loop = Bridged(AccessPoint("still", 1), engine)
    loop.run(TAKEOVER_S)
    loop.access_point.stations = AccessPoint("still", 1, kinds=(SENSOR,)).stations
    loop.tell([loop.access_point.event(f"sta;update;{loop.access_point.stations[0].described()}")])
    loop.run(2 * TAKEOVER_S)
    loop.access_point.refused.clear()  # commands that were already on their way
    engine.delete_link("orca", LINK)
    loop.run(3 * TAKEOVER_S)
    assert (loop.access_point.refused, modes(loop.access_point)) == ([], ["manual"])
    assert allowed_arms(engine) == 16


def test_status_that_another_client_turns_off_is_turned_on_again(engine):
    loop = Bridged(AccessPoint("still", 1), engine)
    loop.run(0.1)
    loop.tell(loop.access_point.command("phy0;stop;phy0-ap0;txs"))
    loop.run(0.2)
    assert "txs" in loop.access_point.monitored


def test_release_frees_what_a_killed_bridge_left_and_keeps_others_monitoring(engine):
    access_point = AccessPoint("still", 1)
    access_point.stations[0].mode, access_point.monitored = "manual", {"txs"}
    bridge = Bridged(access_point, engine).bridge
    bridge.release()
    assert bridge.take_commands() == ["phy0;stop;phy0-ap0;stats", f"phy0;rc_mode;{MAC};auto"]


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
        (TAKEOVER_S, Engine(), "manual"),
        (TAKEOVER_S + 0.1, None, "auto"),
        (2 * TAKEOVER_S, Engine(), "manual"),
    ):
        server.engine = engine
        loop.run(until_s)
        assert modes(loop.access_point) == [mode]
    assert ["server is back" in each for each in loop.notices].count(True) == 2  # gone, and back


def test_the_limit_of_a_station_that_leaves_is_lifted_once_the_server_can_be_reached():
    server = Server()
    loop = Bridged(AccessPoint("still", 1, kinds=(LAPTOP, SENSOR)), server)
    loop.run(0.1)
    engine, server.engine = server.engine, None
    loop.tell([loop.access_point.event(f"sta;remove;{MAC};;;")])
    loop.bridge.refresh()
    assert allowed_arms(engine) == 120
    server.engine = engine
    loop.bridge.refresh()
    assert (allowed_arms(engine), allowed_arms(engine, LINK + 1)) == (384, 16)


@pytest.mark.parametrize("is_restarted", [False, True])
def test_stopping_tolerates_a_server_that_is_away_or_has_forgotten(is_restarted):
    server = Server()
    loop = Bridged(AccessPoint("still", 1), server)
    loop.run(0.1)
    server.engine = Engine() if is_restarted else None
    loop.bridge.leave_server()
    assert ("keeps the allowed arms" in loop.notices[-1]) != is_restarted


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
def test_command_restores_auto_on_a_signal(daemon, in_control, client, number):
    assert allowed_arms(client, LINK + 1) == 16
    in_control.send_signal(number)
    daemon.run_until(lambda: in_control.poll() is not None)
    assert ending(in_control)[0]["acks"] > 0
    assert modes(daemon.access_point) == ["auto", "auto"]
    assert not daemon.access_point.monitored
    assert daemon.access_point.refused == []
    assert allowed_arms(client) == allowed_arms(client, LINK + 1) == 384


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
