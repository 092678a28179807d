import signal
import tempfile
import time
from collections import Counter

import numpy as np
import pytest
import zmq

from linkpilot.adapters.edgeric.bridge import Bridge
from linkpilot.adapters.edgeric.harq import Harq
from linkpilot.adapters.edgeric.wire import Control, Slot, encode_overrides, stamped
from linkpilot.api import InvalidError, Kind, Profile
from linkpilot.cli.server_process import ServerProcess
from stand_ins.gnb import FDD, FIRST_RNTI, TDD, Gnb, run_bridged, run_unaided
from stand_ins.process import bridge_process, ending


def test_messages_have_edgerics_field_numbers():
    mac = "0809 150000a041 2864 3802 4001 5811 b00132"  # with an SNR, which is skipped
    slot = Slot.FromString(bytes.fromhex(f"0807 1005 1a18 08818c01 1212 {mac}"))
    (ue,) = slot.ues
    assert (slot.index, slot.unix_us, ue.rnti) == (7, 5, 0x4601)
    assert [value for _, value in ue.mac.ListFields()] == [9, 100, 2, 1, 17, 50]
    assert stamped(encode_overrides({0x4601: 9}), 7) == bytes.fromhex("1007 1a06 08818c01 1009")


def answered(harq, *feedback):
    return [(grant.mcs, grant.attempt, acked) for grant, acked in harq.answer(*feedback)]


def test_bytes_tell_which_grant_of_a_bundle_failed_and_its_repeat_is_marked():
    harq = Harq()
    for slot, mcs in enumerate([10, 14, 11]):
        harq.grant(slot, 0.0, mcs, 100 * mcs)
    assert answered(harq, 8, 2, 1, 2100) == [(10, 0, True), (14, 0, False), (11, 0, True)]
    harq.grant(9, 0.0, 14, 1400)
    harq.grant(10, 0.0, 14, 1400)
    assert answered(harq, 18, 2, 0, 2800) == [(14, 1, True), (14, 0, True)]


def test_an_answer_that_fits_no_grant_is_dropped_and_the_next_ones_find_their_place():
    harq = Harq()
    for slot in range(4):
        harq.grant(slot, 0.0, slot, 100 + slot)
    assert answered(harq, 5, 1, 0, 77) == []
    assert answered(harq, 6, 1, 0, 101) == []
    assert answered(harq, 7, 0, 1, 0) == [(2, 0, False)]
    assert answered(harq, 8, 2**31, 2**31, 0) == []


@pytest.mark.parametrize("pattern", [FDD, TDD])
@pytest.mark.parametrize(("report_loss", "least_credited"), [(0, 0.97), (0.01, 0.7)])
def test_outcomes_are_credited_to_the_mcs_that_earned_them(pattern, report_loss, least_credited):
    gnb, bridge = Gnb("rician", 3000, ues=1, pattern=pattern), Bridge()
    rng, credited, lost = np.random.default_rng(1), 0, 0
    for index in range(gnb.slots):
        gnb.inbox.append(stamped(encode_overrides({FIRST_RNTI: int(rng.integers(4, 16))}), index))
        gnb.truth.clear()
        report = Slot.FromString(gnb.run_slot())
        if 20 < index < gnb.slots - 1 and rng.random() < report_loss:
            lost += 1
        elif index >= 20:  # it joins with grants in flight
            bridge.observe(report)
        if rows := bridge.take_batch().outcomes:
            assert Counter(row[:3] for row in rows) == Counter(each[:3] for each in gnb.truth)
            credited += len(rows)
    assert credited > least_credited * (credited + bridge.account.unattributed) > 1000
    assert bridge.account.lost_reports == lost


def test_retransmissions_do_not_flatter_the_outage():
    gnb, bridge = Gnb("rayleigh", 4000, olla_target=0.3), Bridge()
    for _ in range(gnb.slots):
        bridge.observe(Slot.FromString(gnb.run_slot()))
    firsts = [row[3] for row in bridge.take_batch().outcomes if row[4] == Kind.FIRST]
    assert np.mean(firsts) == pytest.approx(gnb.score.outage, rel=0.05)


def test_closed_loop_beats_olla_and_keeps_the_target(engine):
    gnb = Gnb("steps", 6000)
    run_bridged(gnb, engine)
    assert gnb.score.goodput > 1.03 * run_unaided(Gnb("steps", 6000, olla_target=0.1)).goodput
    assert gnb.score.outage < 0.11
    assert gnb.score.overridden > 0.99 * gnb.score.sent


def test_a_backlog_of_replies_at_the_gnb_drains(engine):
    gnb = Gnb("steps", 3000)
    gnb.inbox.extend([stamped(b"", 0)] * 20)
    run_bridged(gnb, engine)
    assert gnb.score.overridden > 0.9 * gnb.score.sent


def test_shadow_learns_and_shows_that_olla_is_timid(engine):
    account = run_bridged(Gnb("rician", 3000), engine, shadow=True)
    assert account.advised_faster > 3 * account.advised_slower
    assert engine.get_link("nr-table2", FIRST_RNTI).summary.acks > 1500


def report(index, *rntis, time_s=1.0):
    return Slot(index=index, unix_us=int(time_s * 1e6), ues=[{"rnti": each} for each in rntis])


def overridden(bridge, slot):
    return [each.rnti for each in Control.FromString(bridge.control(slot)).overrides]


def advised(engine, profile="nr-table2"):
    bridge = Bridge()
    bridge.observe(report(5, 1, 2))
    batch = bridge.take_batch()
    assert batch.resets == []  # a bridge that restarts keeps what was learnt
    bridge.advise(batch, batch.send(engine, profile, ""))
    return bridge


def test_an_rnti_that_comes_back_is_a_new_link(engine):
    bridge = advised(engine)
    bridge.observe(report(6, 1))
    bridge.observe(report(7, 1, 2))
    assert (bridge.take_batch().resets, overridden(bridge, report(8))) == ([2], [1])
    bridge.observe(report(0, 1))  # the gNB restarted
    assert (bridge.take_batch().resets, overridden(bridge, report(1))) == ([1], [])


def test_old_advice_is_not_republished(engine):
    bridge = advised(engine)
    assert overridden(bridge, report(6, time_s=1.1)) == [1, 2]
    assert overridden(bridge, report(7, time_s=1.5)) == []


def test_a_profile_that_is_no_mcs_table_is_refused(engine):
    engine.put_profile(Profile(name="long", rates=range(1, 41), excluded_arms=range(30)))
    with pytest.raises(InvalidError, match="not an MCS table"):
        advised(engine, "long")


class LiveGnb:
    """The stand-in on ZeroMQ. It waits for each slot's reply, so that load cannot fail a test."""

    def __init__(self, context, folder):
        self.gnb = Gnb("still", 60_000, ues=2)
        self.metrics, self.control = f"ipc://{folder}/metrics", f"ipc://{folder}/control"
        self.arguments = ("edgeric", "--metrics", self.metrics, "--control", self.control)
        self.publisher, self.subscriber = context.socket(zmq.PUB), context.socket(zmq.SUB)
        self.publisher.bind(self.metrics)
        self.subscriber.subscribe(b"")
        self.subscriber.connect(self.control)
        self.replies = 0

    def listen(self, wait_ms):
        while self.subscriber.poll(wait_ms):
            self.gnb.inbox.append(self.subscriber.recv())
            self.replies, wait_ms = self.replies + 1, 0

    def run_until(self, condition, wait_ms=20):
        ends_s = time.monotonic() + 60
        while not condition():
            assert time.monotonic() < ends_s
            self.publisher.send(self.gnb.run_slot())
            time.sleep(0.0005)
            self.listen(wait_ms)


@pytest.fixture
def live():
    with tempfile.TemporaryDirectory() as folder:  # pytest's is too long for a socket's path
        context = zmq.Context()
        yield LiveGnb(context, folder)
        context.destroy(linger=0)


def test_command_takes_over_and_releases_on_sigterm(live, server, client):
    with bridge_process(*live.arguments, "--server", server.address, "--cell", "lab") as bridge:
        live.run_until(lambda: live.gnb.score.overridden > 1000)
        live.publisher.send(b"\xff not protobuf")
        live.run_until(lambda: live.gnb.score.overridden > 1200 and live.gnb.overrides())

        with bridge_process(*live.arguments, "--server", server.address) as rival:
            assert "another controller is bound" in ending(rival)[1]
        bridge.send_signal(signal.SIGTERM)
        account, _ = ending(bridge)
    live.listen(1000)
    assert not Control.FromString(live.gnb.inbox[-1]).overrides
    assert account["malformed_reports"] == 1
    assert client.get_link("nr-table2", FIRST_RNTI, cell="lab").summary.acks > 200


def test_command_releases_while_the_server_is_away_and_resumes(live):
    with (
        ServerProcess() as server,
        bridge_process(*live.arguments, "--server", server.address) as bridge,
    ):
        live.run_until(live.gnb.overrides)
        server.kill()
        live.run_until(lambda: not live.gnb.overrides())
        before, replies = live.gnb.score.overridden, live.replies
        live.run_until(lambda: live.replies > replies + 1000)
        assert live.gnb.score.overridden - before < 1000
        assert not live.gnb.overrides()
        with ServerProcess("--listen", server.address):
            live.run_until(live.gnb.overrides)
            bridge.send_signal(signal.SIGINT)
            account, messages = ending(bridge)
    assert account["missed_steps"] > 0
    assert "the server is back" in messages


def test_command_in_shadow_sends_nothing(live, server, client):
    with bridge_process(*live.arguments, "--server", server.address, "--shadow") as bridge:
        live.run_until(lambda: any(each.acks > 200 for each in client.list_links().links), 2)
        bridge.terminate()
        account, _ = ending(bridge)
    assert live.replies == 0
    assert account["advised_faster"] + account["advised_same"] + account["advised_slower"] > 0


def test_command_ends_on_an_unknown_profile(live, server):
    with bridge_process(*live.arguments, "--server", server.address, "--profile", "x") as bridge:
        live.run_until(lambda: bridge.poll() is not None)
        account, messages = ending(bridge)
    assert account is None
    assert "'x'" in messages


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [((), "give --control"), (("--shadow",), "An endpoint is ipc://PATH")],
)
def test_command_names_a_missing_or_bad_endpoint(server, arguments, cause):
    with bridge_process(
        "edgeric", "--metrics", "nowhere", "--server", server.address, *arguments
    ) as bridge:
        assert cause in ending(bridge)[1]
