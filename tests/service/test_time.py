import numpy as np
import pytest

from linkpilot.api import InvalidError, Measurements, Outcomes, RejectedRowsWarning
from linkpilot.service import Engine, Limits
from linkpilot.service.ledger import Total


class Wall:
    now_s = 1000.0

    def __call__(self):
        return self.now_s


@pytest.fixture
def wall():
    return Wall()


@pytest.fixture
def engine(wall):
    return Engine(server_clock_s=wall)


def sweep(engine):
    for _ in range(2):  # the first may finish a round that steps began
        while engine.sweep_a_little():
            pass


def idle_s(engine, link=1):
    return engine.get_link("lte", link).summary.idle_s


def now_s(engine):
    return engine.site.cells[""].times["lte"].now_s


def acks(engine, link=1, profile="lte"):
    return engine.get_link(profile, link).summary.acks


def ack(engine, link=1, profile="lte", row_s=None, **time):
    return engine.step(profile, [link], outcomes=Outcomes([link], 9, 1, time_s=row_s), **time)


def test_links_expire_on_the_servers_clock_until_the_caller_gives_one(engine, wall):
    engine.step("lte", [1])
    wall.now_s += 599
    assert not engine.step("lte", [1]).created.any()
    wall.now_s += 601
    assert engine.step("lte", [1], time_s=None).created.all()
    engine.step("lte", [1], time_s=0)
    wall.now_s += 5000
    assert not engine.step("lte", [1]).created.any()
    engine.step("lte", time_s=300)
    assert engine.step("lte", [1], time_s=601).created.all()


def test_a_long_gap_counts_at_once_if_the_servers_clock_bears_it_out(engine, wall):
    engine.step("lte", [1], time_s=0)
    wall.now_s += 900
    assert engine.step("lte", [1], time_s=900).created.all()


def test_a_small_step_back_is_waited_out_and_a_large_one_rebases(engine):
    engine.step("lte", [1], time_s=100)
    for time_s, expected_s in [(102, 2), (101.5, 2), (102.5, 2.5), (0, 2.5), (1, 3.5)]:
        engine.step("lte", time_s=time_s)
        assert now_s(engine) == expected_s
    assert engine.site.cells[""].tables["lte"].tally.totals[Total.REBASES] == 1


@pytest.mark.parametrize("on_rows", [False, True])
@pytest.mark.parametrize("wrong_s", [4200, 4.2e6, 1.8e9, 300, -1e9, 0])
@pytest.mark.parametrize("wrong_link", [1, 2])
def test_one_wrong_time_costs_no_link_its_learning(engine, on_rows, wrong_s, wrong_link):
    def send(link, time_s):
        return ack(engine, link, **{"row_s" if on_rows else "time_s": time_s})

    send(1, 4.0)
    send(1, 4.2)
    send(wrong_link, wrong_s)
    before_s = now_s(engine)
    sweep(engine)
    for time_s in (4.201, 4.202, 4.203):
        assert not send(1, time_s).created.any()
    assert acks(engine) == 5 + (wrong_link == 1)
    assert before_s < now_s(engine) < before_s + 0.004  # it follows the right clock again


def test_a_step_that_was_overtaken_leaves_the_clock_alone(engine):
    for sequence, time_s in [(1, 10), (3, 30), (2, 11), (4, 31)]:
        ack(engine, time_s=time_s, source="radio", sequence=sequence)
    assert (acks(engine), now_s(engine)) == (4, 21)
    assert engine.site.cells[""].tables["lte"].tally.totals[Total.REBASES] == 0


def test_a_row_in_milliseconds_among_good_ones_is_refused_by_name(engine):
    ack(engine, row_s=4.2)
    with pytest.warns(RejectedRowsWarning, match="not ms"):
        decisions = engine.step("lte", outcomes=Outcomes([1, 1], 0, 1, time_s=[4201, 4.201]))
    assert ([each.row for each in decisions.rejected], acks(engine)) == ([0], 2)


@pytest.mark.parametrize("profile", ["lte", "nr-table2"])
@pytest.mark.parametrize(("origin_s", "speed"), [(1.8e9, 1), (100, 1), (-1e6, 1), (50, 1e5)])
@pytest.mark.parametrize("other_first", [False, True])
def test_another_callers_clock_costs_a_link_nothing(engine, profile, origin_s, speed, other_first):
    if other_first:
        ack(engine, 2, profile, time_s=origin_s)
    for slot in range(300):
        ack(engine, 1, time_s=slot * 0.001)
        for turn in range(3):
            ack(engine, 2, profile, time_s=origin_s + speed * (slot + turn / 3) * 0.001)
        sweep(engine)
    assert (acks(engine), acks(engine, 2, profile)) == (300, 900 + other_first)
    if speed == 1 or profile != "lte":
        assert now_s(engine) == pytest.approx(0.3, abs=0.002 + 100 * (origin_s == 100))


@pytest.mark.parametrize("origin_s", [None, 1.8e9, -980])
@pytest.mark.parametrize("episode_s", [700, 10**6])
def test_a_fast_simulator_never_expires_a_live_callers_link(engine, wall, origin_s, episode_s):
    """Undated, on a clock that the episodes push out, or on one that the simulator's crosses."""
    for turn in range(4):
        ack(engine, time_s=origin_s and origin_s + wall.now_s)
        for time_s in range(8000 * turn, 8000 * (turn + 1), 4):
            wall.now_s += 1e-4
            engine.step("lte", [2], time_s=time_s % episode_s)
    assert acks(engine) == 4


def test_an_undated_callers_links_expire_beside_a_slow_simulator(engine, wall):
    for second in range(1000):
        wall.now_s += 1
        engine.step("lte", [0], time_s=second * 5e-4)
        engine.step("lte", [1 + second])
    sweep(engine)
    assert engine.site.usage.links == 1 + 601


def test_a_long_stop_makes_no_wrong_time_credible(engine):
    ack(engine, time_s=3)
    cell = engine.site.cells[""]
    cell.times["lte"] = cell.times["lte"].after_stop(40_000)
    for link, time_s in [(1, 3.001), (2, 3002), (1, 3.003)]:
        ack(engine, link, time_s=time_s)
    assert acks(engine) == 3


def test_a_second_caller_that_dates_only_rows_gets_a_clock_of_its_own(engine):
    with pytest.warns(RejectedRowsWarning):  # noqa: PT031
        for tenth in range(50):
            ack(engine, 1, time_s=tenth / 10)
            ack(engine, 2, row_s=1.8e9 + tenth / 10)
    assert (acks(engine), acks(engine, 2) > 35) == (50, True)


@pytest.mark.parametrize("profile", ["lte", "nr-table2"])
@pytest.mark.parametrize("dated_first", [False, True])
def test_one_dated_step_does_not_stop_expiry_for_undated_callers(
    engine, wall, profile, dated_first
):
    for dated in (dated_first, not dated_first):
        engine.step(profile, [9], time_s=5) if dated else engine.step("lte", [1, 2])
    for _ in range(8):
        wall.now_s += 100
        assert not engine.step("lte", [2]).created.any()
    sweep(engine)
    assert [each.link for each in engine.list_links("lte").links] == [2]
    assert now_s(engine) > 500


def test_a_simulator_that_dates_only_some_steps_may_pause_anywhere(engine, wall):
    for slot in range(30):
        for time_s in (slot * 0.001, None, None):
            wall.now_s += 5000 * (slot > 10)
            ack(engine, time_s=time_s)
    assert (acks(engine), now_s(engine)) == (90, pytest.approx(0.029))


def test_the_links_of_a_clock_that_has_ended_expire(engine, wall):
    engine.step("lte", [1], time_s=1000)
    for second in range(700):
        wall.now_s += 1
        engine.step("lte", [2], time_s=second)
    assert [each.link for each in engine.list_links().links] == [2]


def test_a_simulator_whose_frames_are_far_apart_ages_its_channel(engine):
    for frame in range(5):
        ack(engine, time_s=900 * frame)
    assert (acks(engine), now_s(engine)) == (5, 2700)


@pytest.mark.parametrize("on_rows", [False, True])
@pytest.mark.parametrize(("ticks", "unit"), [(1e3, "milli"), (1e6, "micro"), (1e9, "nano")])
def test_a_clock_in_another_unit_is_named(engine, wall, ticks, unit, on_rows):
    def run(ticks):
        for gap_s in np.random.default_rng(0).exponential(0.01, 300):
            wall.now_s += gap_s
            ack(engine, **{"row_s" if on_rows else "time_s": (wall.now_s - 1000) * ticks})

    run(1)
    with pytest.raises(InvalidError, match=f"is in {unit}seconds"):
        run(ticks)
    with pytest.raises(InvalidError, match=f"{unit}seconds"):
        engine.step("lte", [1], time_s=1.8e9 * ticks)
    run(1)


def test_a_simulator_that_passes_through_a_thousand_times_real_time_is_served(engine, wall):
    time_s = 0.0
    for speed in np.linspace(900, 1100, 3000):
        wall.now_s, time_s = wall.now_s + 0.01, time_s + 0.01 * speed
        ack(engine, time_s=time_s)
    assert acks(engine) == 3000


def test_allowed_arms_outlast_a_links_expiry_and_its_cells(engine, wall):
    engine.set_allowed_arms("lte", 1, [0, 1, 2])
    for away_s in (601, 3 * 86_400):
        engine.step("lte", [1, 2], outcomes=Outcomes([1], 2, 100))
        wall.now_s += away_s
        sweep(engine)
        assert [each.link for each in engine.list_links().links] == [1]
        decisions = engine.step("lte", [1, 2], schedule=50)
        assert decisions.created.all()
        assert decisions.schedule[0].max() <= 2 < decisions.schedule[1].max()
    engine.set_allowed_arms("lte", 1, None)
    wall.now_s += 86_401
    sweep(engine)
    assert engine.site.cells == {}


def test_a_profile_that_nobody_steps_any_more_is_freed_in_a_busy_cell(engine, wall):
    engine.step("nr-table2", [1], time_s=0)
    wall.now_s += 86_401
    engine.step("lte", [1])
    sweep(engine)
    assert [each.profile for each in engine.list_links().links] == ["lte"]


def test_times_on_rows_alone_drive_the_clock_but_late_ones_do_not_rebase_it(engine):
    engine.step("lte", [1], time_s=100)
    for time_s, expected_s in [(103, 3), (50, 3), (104, 4)]:
        assert engine.step("lte", outcomes=Outcomes([2], 0, 1, time_s=time_s)).rejected == ()
        assert idle_s(engine) == expected_s


def test_with_times_on_rows_alone_only_a_restart_rebases(engine):
    def report(time_s):
        engine.step("lte", outcomes=Outcomes([2], 0, 1, time_s=time_s))

    report(100)
    for time_s in np.linspace(100, 103, 301):
        report(time_s)
        report(time_s - 2)
    assert now_s(engine) == pytest.approx(3)
    for time_s in np.linspace(0, 3, 301):
        report(time_s)
    assert now_s(engine) == pytest.approx(5, abs=0.02)


def test_one_wild_row_expires_nothing(engine):
    engine.step("lte", [1], time_s=10)
    with pytest.warns(RejectedRowsWarning):
        engine.step("lte", outcomes=Outcomes([2], 0, 1, time_s=10_000))
    assert not engine.step("lte", [1], time_s=10.001).created.any()


def test_queued_feedback_does_not_use_up_the_time_spent_stopped(engine):
    engine.step("lte", [1], time_s=10)
    cell = engine.site.cells[""]
    cell.times["lte"] = cell.times["lte"].after_stop(3600)
    for time_s in (9.5, 10.5, 3612):
        engine.step("lte", time_s=time_s)
    assert idle_s(engine) == 2


def test_a_row_from_the_future_is_refused(engine):
    rows = Measurements([1, 1], 5, time_s=[10.5, 12])
    with pytest.warns(RejectedRowsWarning):
        decisions = engine.step("lte", measurements=rows, time_s=10)
    assert [each.row for each in decisions.rejected] == [1]


def test_wild_times_leave_a_clock_that_still_resolves_microseconds(engine):
    for time_s in [1e11, -1e11] * 500:
        engine.step("lte", [1], time_s=time_s)
    engine.step("lte", [1], time_s=0)
    before_s = now_s(engine)
    engine.step("lte", time_s=1e-6)
    assert now_s(engine) - before_s == pytest.approx(1e-6, rel=1e-3)


def test_sweeping_frees_idle_links_and_then_the_cell(engine, wall):
    engine.step("lte", np.arange(10_000), time_s=0)
    engine.step("lte", [5], time_s=400)
    engine.step("lte", time_s=700)
    sweep(engine)
    assert [each.link for each in engine.list_links().links] == [5]
    assert engine.site.usage.links == 1
    wall.now_s += 86_401
    sweep(engine)
    assert (engine.site.cells, engine.site.usage.links, engine.site.usage.bytes) == ({}, 0, 0)


def test_churn_needs_no_server_to_stay_bounded():
    engine = Engine(Limits(link_idle_s=1))
    for second in range(200):
        engine.step("lte", np.arange(1000) + 1000 * second, time_s=second)
    assert engine.site.usage.links < 8000
