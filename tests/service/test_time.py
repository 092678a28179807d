import numpy as np
import pytest

from linkpilot.api import Measurements, Outcomes
from linkpilot.service import Engine, Limits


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


def test_links_expire_on_the_servers_clock_until_the_caller_gives_one(engine, wall):
    engine.step("lte", [1])
    wall.now_s += 599
    assert not engine.step("lte", [1]).created.any()
    wall.now_s += 601
    assert engine.step("lte", [1], time_s=None).created.all()
    engine.step("lte", [1], time_s=0)
    wall.now_s += 5000
    assert not engine.step("lte", [1]).created.any()
    assert engine.step("lte", [1], time_s=601).created.all()


def test_a_small_step_back_is_waited_out_and_a_large_one_rebases(engine):
    engine.step("lte", [1], time_s=100)
    for time_s, expected_s in [(102, 2), (101.5, 2), (102.5, 2.5), (0, 2.5), (1, 3.5)]:
        engine.step("lte", time_s=time_s)
        assert idle_s(engine) == expected_s
    assert engine.site.cells[""].clock.rebases == 1


def test_times_on_rows_alone_drive_the_clock_but_late_ones_do_not_rebase_it(engine):
    engine.step("lte", [1], time_s=100)
    for time_s, expected_s in [(103, 3), (50, 3), (104, 4)]:
        assert engine.step("lte", outcomes=Outcomes([2], 0, 1, time_s=time_s)).rejected == ()
        assert idle_s(engine) == expected_s


def test_with_times_on_rows_alone_only_a_restart_rebases(engine):
    def report(time_s):
        engine.step("lte", outcomes=Outcomes([2], 0, 1, time_s=time_s))

    report(100)
    engine.step("lte", [1])
    for time_s in np.linspace(100, 103, 301):
        report(time_s)
        report(time_s - 2)
    assert idle_s(engine) == pytest.approx(3)
    for time_s in np.linspace(0, 3, 301):
        report(time_s)
    assert idle_s(engine) == pytest.approx(5, abs=0.02)


def test_one_wild_row_expires_nothing(engine):
    engine.step("lte", [1], time_s=10)
    assert engine.step("lte", outcomes=Outcomes([2], 0, 1, time_s=10_000)).rejected
    assert not engine.step("lte", [1], time_s=10.001).created.any()


def test_queued_feedback_does_not_use_up_the_time_spent_stopped(engine):
    engine.step("lte", [1], time_s=10)
    cell = engine.site.cells[""]
    cell.clock = cell.clock._replace(stopped_s=3600)
    for time_s in (9.5, 10.5, 3612):
        engine.step("lte", time_s=time_s)
    assert idle_s(engine) == 2


def test_a_row_from_the_future_is_refused(engine):
    decisions = engine.step(
        "lte", measurements=Measurements([1, 1], 5, time_s=[10.5, 12]), time_s=10
    )
    assert [each.row for each in decisions.rejected] == [1]


def test_wild_times_leave_a_clock_that_still_resolves_microseconds(engine):
    for time_s in [1e11, -1e11] * 500:
        engine.step("lte", [1], time_s=time_s)
    engine.step("lte", [1], time_s=0)
    engine.step("lte", time_s=1e-6)
    assert idle_s(engine) == pytest.approx(1e-6, rel=1e-3)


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
