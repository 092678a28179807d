import signal
import tempfile
import time
from collections import Counter

import numpy as np
import pytest
import zmq

from linkpilot.adapters.edgeric.answer_delays import AnswerDelays
from linkpilot.adapters.edgeric.bridge import Bridge, Settings
from linkpilot.adapters.edgeric.harq import Harq
from linkpilot.adapters.edgeric.mcs_tables import QAM64, QAM256, TABLES, block_bytes
from linkpilot.adapters.edgeric.wire import Control, Slot, encode_overrides, stamped
from linkpilot.api import AccessError, InvalidError, Kind, Profile, get_preset
from linkpilot.cli.server_process import ServerProcess
from stand_ins.gnb import FDD, FIRST_RNTI, Bridged, Gnb, GnbAbortedError, run_unaided
from stand_ins.process import bridge_process, ending


def test_messages_have_edgerics_field_numbers():
    mac = "0809 150000a041 2864 3802 4001 5811 6833 b00132"  # with an SNR, which is skipped
    slot = Slot.FromString(bytes.fromhex(f"0807 1005 1a1a 08818c01 1214 {mac}"))
    (ue,) = slot.ues
    assert (slot.index, slot.unix_us, ue.rnti) == (7, 5, 0x4601)
    assert [value for _, value in ue.mac.ListFields()] == [9, 100, 2, 1, 17, 51, 50]
    assert stamped(encode_overrides({0x4601: 9}), 7) == bytes.fromhex("1007 1a06 08818c01 1009")


def answered(harq, *feedback):
    return [(grant.mcs, grant.attempt, acked) for grant, acked in harq.answer(*feedback)]


def test_bytes_tell_which_grant_of_a_bundle_failed_and_its_repeat_is_marked():
    harq = Harq(AnswerDelays())
    for slot, mcs in enumerate([10, 14, 11]):
        harq.grant(slot, 0.0, mcs, 100 * mcs)
    assert answered(harq, 8, 2, 1, 2100) == [(10, 0, True), (14, 0, False), (11, 0, True)]
    harq.grant(9, 0.0, 14, 1400)
    harq.grant(10, 0.0, 14, 1400)
    assert answered(harq, 18, 2, 0, 2800) == [(14, 1, True), (14, 0, True)]


def test_an_answer_that_fits_no_grant_is_dropped_and_the_next_ones_find_their_place():
    harq = Harq(AnswerDelays())
    for slot in range(4):
        harq.grant(slot, 0.0, slot, 100 + slot)
    assert answered(harq, 5, 1, 0, 77) == []
    assert answered(harq, 6, 1, 0, 101) == []
    assert answered(harq, 7, 0, 1, 0) == [(2, 0, False)]
    assert answered(harq, 8, 2**31, 2**31, 0) == []


@pytest.mark.parametrize("falls_before_the_nack", [False, True])
@pytest.mark.parametrize(("cqi", "attempt"), [(8, 1), (7, 0)])
def test_a_fall_of_three_in_cqi_cancels_a_retransmission(falls_before_the_nack, cqi, attempt):
    harq = Harq(AnswerDelays())
    harq.measure(10)
    harq.grant(0, 0.0, 14, 1400)
    harq.measure(cqi if falls_before_the_nack else 10)
    harq.answer(8, 0, 1, 0)
    harq.measure(cqi)
    assert harq.grant(9, 0.0, 14, 1400).attempt == attempt


def outcomes_of(bridge):
    return [row for batch in bridge.take_batches().values() for row in batch.outcomes]


@pytest.mark.parametrize(
    "cell", [{}, {"ues": 1}, {"ues": 1, "pattern": FDD}, {"load": 0.5, "most_layers": 2}]
)
@pytest.mark.parametrize(("report_loss", "least_share"), [(0, 0.97), (0.05, 0.75), (0.1, 0.6)])
def test_most_outcomes_go_to_the_mcs_that_earned_them(cell, report_loss, least_share):
    gnb, bridge = Gnb("rician", 6000, **cell), Bridge(Settings(), print)
    rng, credited, misjoined, lost = np.random.default_rng(1), [], 0, 0
    for index in range(gnb.slots):
        advice = {ue.rnti: int(rng.integers(7, 13)) for ue in gnb.ues}
        gnb.inbox.append(stamped(encode_overrides(advice), index))
        gnb.truth.clear()
        report = Slot.FromString(gnb.run_slot())
        if 20 < index < gnb.slots - 1 and rng.random() < report_loss:
            lost += 1
        elif index >= 20:  # it joins with grants in flight
            bridge.observe(report)
        rows = outcomes_of(bridge)
        misjoined += (Counter(r[:3] for r in rows) - Counter(t[:3] for t in gnb.truth)).total()
        credited += [row[3] for row in rows if row[4] == Kind.FIRST]
    assert len(credited) > least_share * gnb.score.sent
    # Even with nothing lost, two blocks of one size in a bundle cannot be told apart.
    assert misjoined <= (0.01 if report_loss else 0.002) * len(credited)
    assert np.mean(credited) == pytest.approx(gnb.score.outage, rel=0.1)
    assert bridge.account.lost_reports == lost


def test_first_transmissions_are_told_from_repeats_though_many_are_cancelled():
    gnb, bridge = Gnb("rayleigh", 6000), Bridge(Settings(), print)
    mistaken = 0
    for index in range(gnb.slots):
        gnb.inbox.append(stamped(encode_overrides({ue.rnti: 14 for ue in gnb.ues}), index))
        gnb.truth.clear()
        bridge.observe(Slot.FromString(gnb.run_slot()))
        taken = Counter((row[0], row[4] == Kind.FIRST) for row in outcomes_of(bridge))
        mistaken += (taken - Counter((each[0], not each[3]) for each in gnb.truth)).total()
    assert gnb.score.cancelled > 100
    assert mistaken < 0.02 * gnb.score.cancelled


@pytest.mark.parametrize("report_loss", [0, 0.05, 0.1])
def test_closed_loop_beats_olla_and_keeps_the_target(engine, report_loss):
    gnb = Gnb("steps", 6000)
    Bridged(gnb, engine, report_loss=report_loss).run()
    assert gnb.score.goodput > 1.03 * run_unaided(Gnb("steps", 6000, olla_target=0.1)).goodput
    assert gnb.score.outage < 0.11
    assert gnb.score.overridden > 0.97 * gnb.score.sent


def test_control_goes_back_to_the_gnb_while_too_few_outcomes_are_learnt_from(engine):
    loop = Bridged(Gnb("steps", 9000), engine)
    for report_loss, is_in_control in ((0, True), (0.6, False), (0, True)):
        loop.report_loss = report_loss
        loop.run(2500)
        before = loop.gnb.score.overridden
        loop.run(500)
        assert (loop.gnb.score.overridden > before) == is_in_control
    assert loop.bridge.account.hand_backs == 4
    assert sum("the gNB chooses for UE" in each for each in loop.notices) == 4
    assert sum("to learn from again" in each for each in loop.notices) == 4


def test_a_backlog_of_replies_at_the_gnb_drains(engine):
    gnb = Gnb("steps", 3000)
    gnb.inbox.extend([stamped(b"", 0)] * 20)
    Bridged(gnb, engine).run()
    assert gnb.score.overridden > 0.9 * gnb.score.sent


def test_shadow_learns_and_shows_that_olla_is_timid(engine):
    account = Bridged(Gnb("rician", 6000), engine, shadow=True).run()
    assert account.advised_faster > 3 * account.advised_slower
    assert engine.get_link("nr-table2", FIRST_RNTI).summary.acks > 800


@pytest.mark.parametrize(("shadow", "gain_db"), [(False, 0), (True, 30)])
def test_csi_rs_slots_do_not_count_as_faster_advice(engine, shadow, gain_db):
    gnb = Gnb("still", 6000, gain_db=gain_db)
    account = Bridged(gnb, engine, shadow=shadow).run()
    assert gnb.score.with_csi_rs / gnb.score.sent == pytest.approx(0.107, abs=0.005)
    assert gnb.score.sent / 4 / gnb.score.seconds == pytest.approx(351, rel=0.05)
    assert account.advised_faster < 0.02 * account.advised_same


def test_cqi_0_tells_the_policy_that_a_ue_is_out_of_range(engine):
    loop = Bridged(Gnb("still", 2000, ues=1, gain_db=10), engine)
    loop.run(1000)
    loop.gnb.ues[0].snr_db[:] = -20
    loop.run(200)
    for _ in range(50):
        loop.bridge.observe(Slot.FromString(loop.gnb.run_slot()))
    assert {cqi for _, cqi, _ in loop.bridge.take_batches()["nr-table2"].cqis} == {0}


@pytest.mark.parametrize(
    ("bits_per_element", "elements", "size_bits"),
    [(0.2, 138 * 6, 160), (1.8, 138 * 6, 1544), (7.40625, 126 * 51, 47112)],
)
def test_block_sizes_are_the_standards(bits_per_element, elements, size_bits):
    assert 8 * block_bytes(bits_per_element, elements) == size_bits


def test_the_stand_in_aborts_on_a_reserved_mcs():
    gnb = Gnb("still", 10)
    gnb.inbox.append(stamped(encode_overrides({FIRST_RNTI: 28}), 0))
    with pytest.raises(GnbAbortedError):
        gnb.run_slot()


@pytest.mark.parametrize("table", sorted(TABLES))
@pytest.mark.parametrize("most_layers", [1, 2])
def test_the_preset_follows_the_cells_table(engine, table, most_layers):
    Bridged(Gnb("still", 800, table=table, most_layers=most_layers), engine).run()
    assert [link.profile for link in engine.list_links().links] == [table.preset] * 4


@pytest.mark.parametrize("table", [QAM64, QAM256])
def test_the_table_is_told_at_any_steady_mcs(engine, table):
    for mcs in range(4, 28):
        gnb = Gnb("still", 120, ues=1, table=table, max_ue_mcs=mcs, pattern=FDD, gain_db=40)
        gnb.ues[0].cqi = 15
        Bridged(gnb, engine).run()
        assert [link.profile for link in engine.list_links().links] == [table.preset]
        engine.delete_link(table.preset, FIRST_RNTI)


def test_a_ue_that_moves_to_qam256_at_its_top_mcs_does_not_abort_the_gnb(engine):
    loop = Bridged(Gnb("still", 3000, table=QAM64, gain_db=30), engine, max_mcs=28)
    loop.run(1500)
    assert Counter(each[1] for each in loop.gnb.truth).most_common(1)[0][0] == 28
    loop.gnb.ues[0].use(QAM256)
    loop.run()
    assert engine.get_link("nr-table2", FIRST_RNTI).summary.acks > 200
    assert loop.gnb.overrides()[FIRST_RNTI] == 27


@pytest.mark.parametrize(
    ("table", "preset"), [(QAM256, "nr-table1"), (QAM64, "nr-table2"), (QAM64, "nr-table3")]
)
@pytest.mark.parametrize("is_own", [False, True])
def test_a_profile_for_another_table_is_refused_by_name(engine, table, preset, is_own):
    name = engine.put_profile(Profile(name="dl", preset=preset)).name if is_own else preset
    gnb = Gnb("still", 2000, table=table, gain_db=30)
    with pytest.raises(
        InvalidError, match=f"'{name}' is for .* sends {table.name}.*{table.preset}"
    ):
        Bridged(gnb, engine, profile=name).run()
    assert gnb.score.overridden == 0


def test_a_ue_without_256qam_is_left_to_the_gnb_under_a_profile_for_qam256(engine):
    loop = Bridged(Gnb("still", 2000), engine, profile="nr-table2")
    loop.gnb.ues[0].use(QAM64)
    loop.run()
    assert FIRST_RNTI not in loop.gnb.overrides() != {}
    assert loop.notices == ["UE 0x4601 is left to the gNB: no profile fits qam64"]


def test_a_profile_that_is_no_mcs_table_is_refused(engine):
    engine.put_profile(Profile(name="long", rates=range(1, 41), excluded_arms=range(30)))
    with pytest.raises(InvalidError, match="not an MCS table"):
        Bridged(Gnb("still", 10), engine, profile="long")


def test_a_profile_that_the_token_may_not_read_is_used_and_aborts_nothing(engine, monkeypatch):
    def refuse(_):
        raise AccessError("administration needs the admin token")

    engine.put_profile(Profile(name="dl", preset="nr-table1"))
    monkeypatch.setattr(engine, "get_profile", refuse)
    loop = Bridged(Gnb("still", 2000, gain_db=30), engine, profile="dl", max_mcs=28)
    assert loop.run().capped > 0
    assert "only the admin token" in loop.notices[0]


@pytest.mark.parametrize("stated", [None, 10])
@pytest.mark.parametrize("channel", ["steps", "rayleigh"])
def test_overrides_stay_within_max_ue_mcs(engine, channel, stated):
    def gnb():
        return Gnb(channel, 4000, max_ue_mcs=10)

    loop = Bridged(gnb(), engine, max_mcs=stated, report_loss=0.05)
    assert loop.run().capped > 0
    assert loop.gnb.score.highest_mcs == 10
    assert loop.gnb.score.goodput > run_unaided(gnb()).goodput


def test_a_ue_that_starts_low_is_not_held_there(engine):
    loop = Bridged(Gnb("still", 8000, ues=1), engine)
    ue = loop.gnb.ues[0]
    ue.snr_db[:2000], ue.snr_db[2000:] = 5, ue.radio.thresholds_db[22] + 1.5
    loop.run(2000)
    assert loop.gnb.score.highest_mcs < 10
    loop.run()
    assert np.median([each[1] for each in loop.gnb.truth[-200:]]) >= 22


def test_the_cap_rises_though_ollas_offset_has_sunk(engine):
    loop = Bridged(Gnb("still", 16_000, ues=1), engine)
    ue = loop.gnb.ues[0]
    ue.snr_db[:], ue.offset_cqi = ue.radio.thresholds_db[18] + 1.5, -3
    loop.run()
    assert np.median([each[1] for each in loop.gnb.truth[-200:]]) >= 18


def test_a_gnb_that_restarts_with_a_lower_max_ue_mcs_is_held_to_it(engine):
    loop = Bridged(Gnb("still", 1000, gain_db=20), engine)
    loop.run()
    loop.gnb = Gnb("still", 1000, gain_db=20, max_ue_mcs=10)
    loop.run()
    assert loop.gnb.score.highest_mcs == 10


def report(index, *rntis, time_s=1.0):
    size_bytes = block_bytes(get_preset("nr-table2").rates[27], 126 * 273)
    mac = {"cqi": 15, "mcs": 27, "prbs": 273, "granted_bytes": size_bytes}
    ues = [{"rnti": each, "mac": mac} for each in rntis]
    return Slot(index=index, unix_us=int(time_s * 1e6), ues=ues)


def overridden(bridge, slot):
    return [each.rnti for each in Control.FromString(bridge.control(slot)).overrides]


def advised(engine):
    bridge = Bridge(Settings(), print)
    bridge.observe(report(5, 1, 2))
    batch = bridge.take_batches()["nr-table2"]
    assert batch.resets == []  # a bridge that restarts keeps what was learnt
    bridge.advise("nr-table2", batch, batch.send(engine, "nr-table2", ""))
    return bridge


def test_an_rnti_that_comes_back_is_a_new_link(engine):
    bridge = advised(engine)
    bridge.observe(report(6, 1))
    bridge.observe(report(7, 1, 2))
    assert (bridge.take_batches()["nr-table2"].resets, overridden(bridge, report(8))) == ([2], [1])
    bridge.observe(report(0, 1))  # the gNB restarted
    assert (bridge.take_batches()["nr-table2"].resets, overridden(bridge, report(1))) == ([1], [])


def test_old_advice_is_not_republished(engine):
    bridge = advised(engine)
    assert overridden(bridge, report(6, time_s=1.1)) == [1, 2]
    assert overridden(bridge, report(6, time_s=1.5)) == []
    bridge.observe(report(6, 1, 2, time_s=1.3))
    assert overridden(bridge, report(7, time_s=1.3)) == []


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


@pytest.mark.parametrize("name", ["x", "nr-table1"])
def test_command_ends_on_an_unknown_or_contradicting_profile(live, server, name):
    with bridge_process(*live.arguments, "--server", server.address, "--profile", name) as bridge:
        live.run_until(lambda: bridge.poll() is not None)
        account, messages = ending(bridge)
    assert account is None
    assert f"'{name}'" in messages


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [((), "give --control"), (("--shadow",), "An endpoint is ipc://PATH")],
)
def test_command_names_a_missing_or_bad_endpoint(server, arguments, cause):
    with bridge_process(
        "edgeric", "--metrics", "nowhere", "--server", server.address, *arguments
    ) as bridge:
        assert cause in ending(bridge)[1]
