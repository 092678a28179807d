"""The step's contract, in-process and over gRPC."""

from dataclasses import replace

import numpy as np
import pytest

from linkpilot.api import (
    InvalidError,
    Kind,
    LimitError,
    LinkpilotError,
    Measurements,
    NotFoundError,
    Outcomes,
    Profile,
    RejectedRowsWarning,
)

pytestmark = pytest.mark.filterwarnings("ignore::linkpilot.api.RejectedRowsWarning")
NAN, INF = float("nan"), float("inf")


def counts(pilot, link=1, profile="lte", **where):
    summary = pilot.get_link(profile, link, **where).summary
    return summary.acks, summary.nacks


def test_a_link_is_created_once_within_its_cell_and_profile(pilot):
    links = [0, 2**64 - 1]
    assert pilot.step("lte", links).created.all()
    assert not pilot.step("lte", np.array(links, np.uint64)).created.any()
    assert pilot.step("lte", links, cell="b").created.all()
    assert pilot.step("nr-table1", links).created.all()


def test_outcomes_are_applied_before_decisions(pilot):
    outcomes = Outcomes(link=[1, 2], arm=[25, 3], acks=[200, 0], nacks=[0, 200])
    good, bad = pilot.step("lte", [1, 2], outcomes=outcomes).arm
    assert good > 20
    assert bad <= 3


@pytest.mark.parametrize(
    "form",
    [
        list,
        lambda values: np.array(values, np.int16),
        lambda values: np.array(values, ">i8"),
        lambda values: np.repeat(values, 2)[::2],
        lambda values: np.frombuffer(np.array(values, np.uint64).tobytes(), np.uint64),
    ],
)
def test_columns_may_have_any_layout(pilot, form):
    outcomes = Outcomes(form([1, 2]), form([0, 3]), form([4, 5]), form([6, 7]), time_s=form([1, 1]))
    assert len(pilot.step("lte", form([2, 1, 2]), outcomes=outcomes)) == 3
    assert counts(pilot, 2) == (5, 7)


def test_one_link_may_stand_for_all_rows_and_masked_ones_do_not_count(pilot):
    nacks = np.ma.array([1, 2, 4], mask=[False, True, False])
    assert len(pilot.step("lte", outcomes=Outcomes(1, [0, 1, 2], nacks=nacks)).rejected) == 1
    pilot.step("lte", outcomes=Outcomes(*[np.empty(0, object)] * 3))
    assert counts(pilot) == (0, 5)


def test_bad_rows_come_back_and_the_others_count(pilot):
    decisions = pilot.step(
        "lte",
        outcomes=Outcomes(
            link=[1, 2, 2, 2, 2, 2, 2, 2, 1],
            arm=[0, 29, -1, 0, 0, 0, 0, 0, 0],
            acks=[1, 1, 1, -1, 0.5, 2**40, 1, 1, 2],
            kind=[0, 0, 0, 0, 0, 0, 9, 0, 0],
            time_s=[0, 0, 0, 0, 0, 0, 0, NAN, 0],
        ),
        measurements=Measurements([2, 1, 2], cqi=[16, 0, -1]),
        time_s=0,
    )
    causes = [(each.table[0], each.row, each.reason.split()[0]) for each in decisions.rejected]
    assert causes == [
        *[("o", 1, "arm"), ("o", 2, "arm"), ("o", 3, "acks"), ("o", 4, "acks"), ("o", 5, "acks")],
        *[("o", 6, "unknown"), ("o", 7, "time_s"), ("m", 0, "cqi"), ("m", 2, "cqi")],
    ]
    assert counts(pilot) == (3, 0)
    with pytest.raises(NotFoundError):
        pilot.get_link("lte", 2)


def test_bad_losses_are_refused_by_row(pilot):
    pilot.put_profile(Profile(name="path", labels=["5g", "lte"], loss_floor=5))
    outcomes = Outcomes([1] * 5, 0, loss=[NAN, INF, 4.9, 5, 1e9])
    rejected = pilot.step("path", outcomes=outcomes).rejected
    assert [each.row for each in rejected] == [0, 1, 2]
    assert "loss_floor of 5" in rejected[2].reason
    assert pilot.get_link("path", 1).summary.losses == 2
    assert 'loss="reported"' in pilot.step("lte", outcomes=outcomes).rejected[3].reason


def test_bad_rows_are_warned_of_at_the_callers_line(pilot):
    with pytest.warns(RejectedRowsWarning, match="snr_db must be finite") as caught:
        pilot.step("lte", measurements=Measurements([1], snr_db=NAN))
    assert caught[0].filename == __file__


def test_an_engine_closes_as_a_client_does(engine):
    with engine as pilot:
        pilot.step("lte", [1])
    for call in (lambda: pilot.step("lte", [1]), pilot.list_links, pilot.list_profiles):
        with pytest.raises(LinkpilotError, match="closed"):
            call()
    pilot.close()


@pytest.mark.parametrize(
    ("arguments", "error", "cause"),
    [
        ({"links": [-1]}, InvalidError, "links must be whole numbers"),
        ({"links": [1.5]}, InvalidError, "links must be whole numbers"),
        ({"links": np.arange(-1, 99)}, InvalidError, "links must be whole numbers"),
        ({"links": np.array([True, False])}, InvalidError, "not a mask"),
        ({"links": np.ones((3, 1), int)}, InvalidError, "one column"),
        ({"source": "radio"}, InvalidError, "give both"),
        ({"time_s": NAN}, InvalidError, "time_s must be finite"),
        ({"time_s": 1.8e12}, InvalidError, "seconds"),
        ({"schedule": 0}, InvalidError, "at least 1"),
        ({"cell": "a\x1b[2J"}, InvalidError, "control character"),
        ({"cell": "x" * 129}, LimitError, "bytes in cell"),
        ({"source": "x" * 129, "sequence": 1}, LimitError, "bytes in source"),
        ({"schedule": 1025}, LimitError, "schedule length"),
        ({"links": np.arange(2000), "schedule": 1000}, LimitError, "scheduled arms"),
        ({"links": np.arange(131_073)}, LimitError, "rows per request"),
    ],
)
def test_a_malformed_request_changes_nothing(pilot, arguments, error, cause):
    with pytest.raises(error, match=cause):
        pilot.step("lte", **{"links": [1], "outcomes": Outcomes([1], 0, 1), **arguments})
    assert pilot.list_links().links == ()
    assert pilot.list_profiles() == []


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"arm": [0], "acks": 1}, "arm has 1 rows but link has 2"),
        ({"arm": 0}, "either acks and nacks, or loss"),
        ({"arm": 0, "acks": 1, "loss": 1}, "not both"),
        ({"arm": ["a", "b"], "acks": 1}, "must hold numbers"),
        ({"arm": [[0], [1]], "acks": 1}, "one column"),
    ],
)
def test_malformed_columns_name_the_cause(columns, cause):
    with pytest.raises(InvalidError, match=cause):
        Outcomes(link=[1, 2], **columns)


def test_retransmissions_and_dtx_train_only_if_asked(pilot):
    plain = Profile(name="plain", rates=[1, 2])
    eager = replace(plain, name="eager", learn_from_retransmissions=True, dtx_is_nack=True)
    outcomes = Outcomes([1, 1], [0, 1], [9, 0], [0, 4], kind=[Kind.RETRANSMISSION, Kind.DTX])
    for profile, trained, nacks in ((plain, False, 0), (eager, True, 4)):
        pilot.put_profile(profile)
        assert pilot.step(profile.name, [1], outcomes=outcomes).rejected == ()
        assert [arm.count > 0 for arm in pilot.get_link(profile.name, 1).arms] == [trained] * 2
        assert counts(pilot, profile=profile.name) == (0, nacks)


def test_repeats_count_once_in_any_order(pilot):
    def send(sequence, source="radio"):
        return pilot.step(
            "lte", [1], outcomes=Outcomes([1], 0, 1), source=source, sequence=sequence
        )

    repeats = [send(sequence).duplicate for sequence in (5, 3, 5, 0, 3, 4, 0)]
    assert repeats == [False, False, True, False, True, False, True]
    assert not send(5, source="other").duplicate
    assert len(send(5)) == 1
    assert counts(pilot) == (5, 0)
    send(2**63)
    with pytest.raises(InvalidError, match="needs a new source"):
        send(6)


def run_source(engine, sequences, arm=0, start_s=None):
    return [
        engine.step(
            "lte",
            outcomes=Outcomes([1], arm, 1),
            time_s=start_s and start_s + sequence / 1000,
            source="radio",
            sequence=sequence,
        )
        for sequence in sequences
    ]


@pytest.mark.parametrize("first_run", [20, 3000, 5000])
def test_a_source_that_restarts_from_1_loses_nothing(engine, first_run):
    run_source(engine, range(1, first_run + 1))
    assert not any(each.duplicate for each in run_source(engine, range(1, 3001), arm=1))
    assert run_source(engine, [1, 3000], arm=1)[1].duplicate
    assert counts(engine) == (first_run + 3000, 0)


def test_a_source_that_restarts_from_an_old_number_is_noticed_within_64(engine):
    run_source(engine, range(1, 3001))
    assert sum(each.duplicate for each in run_source(engine, range(1000, 3001), arm=1)) < 64


def test_a_new_time_makes_an_old_request_new_but_not_a_recent_one(engine):
    run_source(engine, range(1, 321), start_s=10)
    assert run_source(engine, [320], start_s=11)[0].duplicate
    assert not any(each.duplicate for each in run_source(engine, range(1, 321), start_s=20))


def test_a_retry_whose_rows_are_dated_afresh_counts_once(engine):
    for time_s, sequences in [(1, range(1, 71)), (1.1, range(60, 71))]:
        for sequence in sequences:
            outcomes = Outcomes([1], 0, 1, time_s=time_s)
            engine.step("lte", outcomes=outcomes, source="radio", sequence=sequence)
    assert counts(engine) == (70, 0)


@pytest.mark.parametrize("start_s", [None, 50])
def test_a_restarted_source_may_begin_with_no_feedback(engine, start_s):
    for arm, time_s in enumerate([start_s, start_s and 2 * start_s]):
        engine.step("lte", [1], time_s=time_s, source="radio", sequence=0)
        run_source(engine, range(1, 4200), arm, time_s)
    assert counts(engine) == (2 * 4199, 0)


def test_a_source_that_says_just_the_same_again_is_told_that_it_is_skipped(engine):
    run_source(engine, range(1, 3001))
    again = run_source(engine, range(1, 3001))
    assert "a restarted caller needs a new source" in again[0].rejected[0].reason
    assert counts(engine) == (3000, 0)


def test_a_reset_forgets_learning_and_keeps_allowed_arms(pilot):
    pilot.set_allowed_arms("lte", 1, [2, 3])
    pilot.step("lte", [1], outcomes=Outcomes([1], 3, acks=50))
    decisions = pilot.step("lte", [1], reset=[1, 99], outcomes=Outcomes([1], 3, nacks=2))
    assert decisions.created.all()
    assert counts(pilot) == (0, 2)
    pilot.reset_link("lte", 1)
    assert counts(pilot) == (0, 0)
    assert [arm.arm for arm in pilot.get_link("lte", 1).arms if arm.allowed] == [2, 3]


@pytest.mark.parametrize("policy", ["tracker", "param-ucb-m", "ra-klinf-lcb"])
def test_allowed_arms_bind_beyond_the_first_64(pilot, policy):
    pilot.put_profile(Profile(name="ax", preset="802.11ax-upto-160mhz-4ss-gi800", policy=policy))
    pilot.set_allowed_arms("ax", 1, np.array([70, 191]))
    decisions = pilot.step("ax", [1], schedule=50)
    assert {*decisions.schedule[0], decisions.fallback[0]} <= {70, 191}
    pilot.set_allowed_arms("ax", 1, None)
    assert all(arm.allowed for arm in pilot.get_link("ax", 1).arms)
    for arms in ([], [192], [-1], [False, True]):
        with pytest.raises(InvalidError, match="allowed arm"):
            pilot.set_allowed_arms("ax", 1, arms)


@pytest.mark.parametrize("policy", ["tracker", "param-ucb-m", "ra-klinf-lcb"])
def test_a_seed_and_a_clock_give_the_same_decisions_everywhere(engine, client, policy):
    def run(pilot, links):
        pilot.put_profile(Profile(name="p", preset="nr-table2", policy=policy, seed=4))
        outcomes, history = None, []
        for slot in range(200):
            arms = pilot.step("p", links, outcomes=outcomes, time_s=slot / 2000, cell=policy).arm
            outcomes = Outcomes(links, arms, arms < 9 + slot % 5, arms >= 9 + slot % 5)
            history.append(arms[links.index(7)])
        return history

    assert run(engine, [7]) == run(client, [3, 7, 5])


def test_a_listing_holds_each_link_once_while_others_come_and_go(pilot):
    for cell in ("", "b"):
        pilot.step("lte", range(300), cell=cell)
    listed, token, newcomer = [], "", 1000
    while True:
        page = pilot.list_links(page_size=70, page_token=token)
        listed += [(each.cell, each.link) for each in page.links if each.link < 1000]
        pilot.step("lte", [newcomer, newcomer + 1])
        pilot.delete_link("lte", newcomer)
        newcomer += 2
        if not (token := page.next_page_token):
            break
    assert sorted(listed) == [(cell, link) for cell in ("", "b") for link in range(300)]
    assert {each.cell for each in pilot.list_links(cell="b").links} == {"b"}
    with pytest.raises(InvalidError, match="page_token"):
        pilot.list_links(page_token="?")


def test_the_worst_links_come_first(pilot):
    pilot.step("lte", outcomes=Outcomes(range(5), 9, acks=100, nacks=[0, 90, 5, 60, 1]))
    worst = pilot.list_links(page_size=3, worst_first=True).links
    assert [(each.link, each.over_target) for each in worst] == [(1, True), (3, True), (2, False)]
