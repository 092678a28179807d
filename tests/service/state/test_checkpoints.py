import asyncio
import time

import numpy as np
import pytest

from keeping import PROFILES, play, started, wait
from linkpilot.api import Outcomes, Profile
from linkpilot.api.errors import LimitError
from linkpilot.service import Engine, Limits
from linkpilot.service.state.arena import Arena
from linkpilot.service.state.records import Edit
from linkpilot.service.state.snapshot import take_snapshot
from linkpilot.service.state.store import Change

PRESET = "nr-table2"


def rows_by_link(engine):
    found = {}
    for cell in engine.site.cells.values():
        for name, table in cell.tables.items():
            table.ledger["dirty"] = False
            for slot in np.flatnonzero(table.ledger["live"]):
                row = [array[slot : slot + 1].tobytes() for array in table.arrays().values()]
                found[cell.name, name, int(table.ledger["link"][slot])] = row
    return found


def ack(engine, links, **options):
    return engine.step(PRESET, links, outcomes=Outcomes(links, arm=3, acks=1), **options)


@pytest.mark.parametrize("profile", PROFILES, ids=lambda profile: profile.name)
def test_every_policy_continues_with_identical_decisions(profile, file):
    plain = Engine()
    plain.put_profile(profile)
    with started(file) as keeper:
        wait(keeper.put_profile(profile))
        arms = play(keeper.engine, profile.name, range(100))
        wait(keeper.stop())
    with started(file) as keeper:
        arms += play(keeper.engine, profile.name, range(100, 200))
        arms += play(keeper.engine, profile.name, range(200, 220), links=[9, 1])
        learnt = keeper.engine.get_link(profile.name, 1, cell="c").arms
    expected = play(plain, profile.name, range(200))
    assert arms == expected + play(plain, profile.name, range(200, 220), links=[9, 1])
    assert learnt == plain.get_link(profile.name, 1, cell="c").arms


class Meddler:
    """Takes the place of `Turns`, and changes the cell in every way between any two blocks."""

    def __init__(self, engine):
        self.engine, self.turns, self.random = engine, 0, np.random.default_rng(0)

    async def make_way(self):
        self.turns += 1
        some = self.random.integers(0, 3000, 50)
        ack(self.engine, some, time_s=700 + self.turns, source="late", sequence=self.turns)
        self.engine.step(PRESET, reset=self.random.integers(0, 3000, 5))
        self.engine.reset_link(PRESET, 1400 - self.turns)
        self.engine.delete_link(PRESET, 1300 - self.turns)
        self.engine.set_allowed_arms(PRESET, 1200 - self.turns, [1])
        self.engine.sweep_a_little()
        ack(self.engine, 10_000 * self.turns + np.arange(100))  # into the slots just freed


def test_a_snapshot_is_of_one_instant_whatever_happens_while_it_is_copied(file):
    with started(file) as keeper:
        engine = keeper.engine
        ack(engine, np.arange(2000), time_s=0)
        ack(engine, np.arange(1500), time_s=500, source="early", sequence=1)
        before, meddler = rows_by_link(engine), Meddler(engine)
        cell = engine.site.cells[""]
        records, _ = wait(
            take_snapshot(cell, cell.called_s, keeper.profiles.generation_of, {}, Arena(), meddler)
        )
        assert meddler.turns > 3
        wait(keeper.profiles.store_new())
        keeper.store.write_cells([Change("", records)])
    with started(file) as keeper:
        assert rows_by_link(keeper.engine) == before
        assert ack(keeper.engine, np.arange(1500), source="early", sequence=1).duplicate
        assert not ack(keeper.engine, [0], source="late", sequence=1).duplicate


def test_what_changes_during_one_checkpoint_is_in_the_next(file):
    with started(file) as keeper:
        ack(keeper.engine, np.arange(2000), time_s=0)
        ack(keeper.engine, np.arange(1500), time_s=500)
        turns, keeper.checkpoints.turns = keeper.checkpoints.turns, Meddler(keeper.engine)
        wait(keeper.checkpoint())
        keeper.checkpoints.turns = turns
        wait(keeper.checkpoint())
        expected = rows_by_link(keeper.engine)
    with started(file) as keeper:
        assert rows_by_link(keeper.engine) == expected


def test_a_profile_deleted_during_a_checkpoint_stays_deleted(file):
    class Deleter:
        async def make_way(self):
            if table.before_change:
                await keeper.delete_profile(PRESET)
                ack(keeper.engine, [5000])

    with started(file) as keeper:
        ack(keeper.engine, np.arange(1000))
        table, keeper.checkpoints.turns = keeper.engine.site.cells[""].tables[PRESET], Deleter()
        wait(keeper.checkpoint())
        wait(keeper.profiles.store_new())
    with started(file) as keeper:
        assert keeper.engine.list_links(PRESET).links == ()


def test_only_what_changed_is_stored_again_however_it_is_scattered(file):
    with started(file) as keeper:
        ack(keeper.engine, np.arange(5000))
        sizes = []
        for links in ([], [], np.arange(0, 5000, 100), np.arange(1, 5000, 100)):
            if len(links):
                ack(keeper.engine, links)
            keeper.health.stored_bytes = 0
            wait(keeper.checkpoint())
            sizes.append(keeper.health.stored_bytes)
    assert sizes[1] == 0 < max(sizes[2:]) < 1.1 * sizes[0] / 100


def test_random_changes_are_stored_exactly_within_twice_the_space_and_writes(file):
    random, changed = np.random.default_rng(0), 0
    with started(file) as keeper:
        engine = keeper.engine
        ack(engine, np.arange(3000))
        wait(keeper.checkpoint())
        link_bytes, keeper.health.stored_bytes = keeper.health.stored_bytes / 3000, 0
        for count in [*random.integers(1, 400, 60), *[1] * 100]:
            links = random.choice(3000, count, replace=False)
            ack(engine, links)
            engine.delete_link(PRESET, links[0])
            changed += count
            wait(keeper.checkpoint())
            stored = keeper.store.read_cell("")
            assert sum(map(len, stored.values())) < 2 * 3000 * link_bytes
            assert len(stored) < 120
        assert keeper.health.stored_bytes < 2.1 * changed * link_bytes
        expected = rows_by_link(engine)
    with started(file) as keeper:
        assert rows_by_link(keeper.engine) == expected


def test_a_cell_is_disposable_only_while_it_limits_no_link(file):
    with started(file) as keeper:
        ack(keeper.engine, [1])
        for arms in (None, [1], None):
            wait(keeper.edit("", Edit("allow", PRESET, 1, arms)))
            assert "disposable" not in keeper.store.read_cell("")
            wait(keeper.checkpoint())
            assert ("disposable" in keeper.store.read_cell("")) == (arms is None)


def test_expired_links_and_cells_leave_the_store(file):
    now_s = [0.0]
    with started(file, Limits(cell_idle_s=1000), lambda: now_s[0]) as keeper:
        ack(keeper.engine, np.arange(1000))
        for now_s[0], keys in ((0, None), (700, {"cell", "disposable"}), (1100, set())):
            while keeper.engine.sweep_a_little():
                pass
            wait(keeper.checkpoint())
            assert keys is None or keeper.store.read_cell("").keys() == keys
        wait(keeper.checkpoint())
        assert keeper.checkpoints.names() == keeper.store.cell_names() == []


@pytest.mark.parametrize("callers_clock", [False, True])
def test_time_spent_stopped_makes_nothing_idle(file, monkeypatch, callers_clock):
    week_s, now_s = 7 * 86_400, [0.0]
    with started(file, None, lambda: now_s[0]) as keeper:
        ack(keeper.engine, [1, 2], time_s=0 if callers_clock else None)
        now_s[0] = 400
        wait(keeper.stop())
    stopped_at_s = time.time()
    monkeypatch.setattr(time, "time", lambda: stopped_at_s + week_s)
    now_s[0] = 12_345  # another boot's monotonic clock
    with started(file, None, lambda: now_s[0]) as keeper:
        engine = keeper.engine
        while engine.sweep_a_little():
            pass
        assert not ack(engine, [1], time_s=week_s + 400 if callers_clock else None).created[0]
        assert engine.get_link(PRESET, 2).summary.idle_s == pytest.approx(400, abs=5)
        assert engine.site.cells[""].times[PRESET].now_s > 1000  # but the channel has aged


def test_lowered_limits_lose_no_stored_link(file):
    with started(file) as keeper:
        for cell in "abc":
            ack(keeper.engine, np.arange(100), cell=cell)
        wait(keeper.stop())
    with started(file, Limits(max_links=10, max_cells=1)) as keeper:
        assert not ack(keeper.engine, np.arange(100), cell="c").created.any()
        with pytest.raises(LimitError, match="max_links"):
            ack(keeper.engine, [100], cell="c")


def test_a_deleted_profiles_links_do_not_pass_to_its_namesake(file):
    profile = Profile(name="p", rates=(1, 2))
    with started(file) as keeper:
        wait(keeper.put_profile(profile))
        keeper.engine.step("p", [1])
        wait(keeper.checkpoint())
        wait(keeper.delete_profile("p"))
        wait(keeper.put_profile(profile))
    with started(file) as keeper:
        assert keeper.engine.list_links("p").links == ()


def test_steps_run_while_a_checkpoint_is_copied(file):
    async def count_turns(keeper):
        keeper.checkpoints.turns.serving = True
        table, turns = keeper.engine.site.cells[""].tables[PRESET], 0
        saving = asyncio.create_task(keeper.checkpoint())
        while not saving.done():
            turns += table.before_change is not None
            await asyncio.sleep(0)
        return turns

    with started(file) as keeper:
        ack(keeper.engine, np.arange(20_000))
        assert wait(count_turns(keeper)) > 0


def test_an_arena_that_has_gone_unused_gives_its_memory_back_in_turns():
    arena, size = Arena(), 20 * 2**20
    copied = np.frombuffer(arena.take(size), np.uint8)
    copied[:] = 1
    arena.clear()
    assert not list(arena.trim())
    assert copied.all()
    assert len(list(arena.trim())) >= 5
    assert not copied.any()
