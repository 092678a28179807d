"""A change is stored before its reply, and one that cannot be stored does not happen."""

import asyncio
from dataclasses import replace

import pytest

from keeping import started, wait
from linkpilot.api import Outcomes, Profile, presets
from linkpilot.api.errors import ConflictError, InvalidError, LimitError, NotFoundError
from linkpilot.service import Limits
from linkpilot.service.state.records import Edit
from linkpilot.service.state.store import StoreError

PROFILE = Profile(name="p", rates=(1, 2, 3))
CHANGES = {
    "put": lambda keeper: keeper.put_profile(replace(PROFILE, name="q")),
    "adjust": lambda keeper: keeper.put_profile(replace(PROFILE, max_outage=0.3)),
    "delete": lambda keeper: keeper.delete_profile("p"),
    "reset link": lambda keeper: keeper.edit("c", Edit("reset", "p", 1)),
    "delete link": lambda keeper: keeper.edit("c", Edit("delete", "p", 1)),
    "allow": lambda keeper: keeper.edit("c", Edit("allow", "p", 1, [0, 2])),
    "allow in a new cell": lambda keeper: keeper.edit("d", Edit("allow", "p", 5, [1])),
    "allow in a preset": lambda keeper: keeper.edit("c", Edit("allow", "nr-table2", 5, [1])),
}
every_change = pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)


def learn(keeper):
    wait(keeper.put_profile(PROFILE))
    keeper.engine.step("p", outcomes=Outcomes([1, 2], arm=0, acks=5), cell="c")
    wait(keeper.checkpoint())


def described(engine):
    links = {
        (each.cell, each.profile, each.link, each.acks): [
            arm.allowed for arm in engine.get_link(each.profile, each.link, cell=each.cell).arms
        ]
        for each in engine.list_links().links
    }
    return engine.list_profiles(), links


def refuse_writes(keeper, refuse=True):
    keeper.store._database.execute(f"PRAGMA query_only = {refuse}")


@every_change
@pytest.mark.parametrize("checkpoints", [0, 1])
def test_a_change_outlives_a_kill(file, change, checkpoints):
    with started(file) as keeper:
        learn(keeper)
        before = described(keeper.engine)
        wait(change(keeper))
        after = described(keeper.engine)
        if checkpoints:
            wait(keeper.checkpoint())
    for _ in range(2):
        with started(file) as keeper:
            assert described(keeper.engine) == after != before
            wait(keeper.checkpoint())


@every_change
def test_a_change_that_cannot_be_stored_does_not_happen(file, change):
    with started(file) as keeper:
        learn(keeper)
        before = described(keeper.engine)
        refuse_writes(keeper)
        with pytest.raises(StoreError, match=file.name):
            wait(change(keeper))
        assert described(keeper.engine) == before
        refuse_writes(keeper, False)
        wait(keeper.checkpoint())
    with started(file) as keeper:
        assert described(keeper.engine) == before


@every_change
def test_a_caller_that_hangs_up_leaves_memory_and_store_alike(file, change):
    async def hang_up(keeper):
        call = asyncio.create_task(change(keeper))
        for _ in range(3):
            await asyncio.sleep(0)
        call.cancel()
        await asyncio.gather(
            *asyncio.all_tasks() - {asyncio.current_task()}, return_exceptions=True
        )

    with started(file) as keeper:
        learn(keeper)
        wait(hang_up(keeper))
        in_memory = described(keeper.engine)
    with started(file) as keeper:
        assert described(keeper.engine) == in_memory


def test_a_reset_is_not_repeated_on_what_was_learnt_after_it(file):
    with started(file) as keeper:
        learn(keeper)
        wait(CHANGES["reset link"](keeper))
        keeper.engine.step("p", outcomes=Outcomes([1], arm=0, acks=2), cell="c")
        wait(keeper.checkpoint())
    with started(file) as keeper:
        assert keeper.engine.get_link("p", 1, cell="c").summary.acks == 2


def test_edits_are_replayed_in_order_even_between_two_kills(file):
    with started(file) as keeper:
        learn(keeper)
        for turn in range(12):
            wait(keeper.edit("c", Edit("allow", "p", 1, [turn % 3])))
    with started(file) as keeper:
        assert described(keeper.engine)[1]["c", "p", 1, 5] == [False, False, True]
        wait(keeper.edit("c", Edit("allow", "p", 1, [0])))
    with started(file) as keeper:
        assert described(keeper.engine)[1]["c", "p", 1, 5] == [True, False, False]


@pytest.mark.parametrize(
    ("edit", "error"),
    [
        (Edit("reset", "p", 9), NotFoundError),
        (Edit("allow", "unknown", 1, [0]), NotFoundError),
        (Edit("allow", "p", 1, [3]), InvalidError),
        (Edit("allow", "p", 9, [0]), LimitError),
    ],
)
def test_a_refused_edit_leaves_nothing_behind(file, edit, error):
    with started(file, Limits(max_links=2)) as keeper:
        learn(keeper)
        stored = keeper.store.read_cell("c")
        with pytest.raises(error):
            wait(keeper.edit("c", edit))
        assert keeper.store.read_cell("c") == stored


def test_learning_that_failed_to_be_stored_is_in_the_next_checkpoint(file):
    with started(file) as keeper:
        learn(keeper)
        keeper.engine.step("p", outcomes=Outcomes([1], arm=0, acks=2), cell="c")
        refuse_writes(keeper)
        wait(keeper.checkpoint())
        assert keeper.health.failing
        refuse_writes(keeper, False)
        wait(keeper.checkpoint())
        assert not keeper.health.failing
    with started(file) as keeper:
        assert keeper.engine.get_link("p", 1, cell="c").summary.acks == 7


def test_a_stored_profile_does_not_follow_its_preset(file, monkeypatch):
    with started(file) as keeper:
        keeper.engine.step("nr-table2", [1])
        stored = keeper.engine.get_profile("nr-table2")
        wait(keeper.stop())
    monkeypatch.setattr(
        "linkpilot.api.expansion.get_preset", lambda _: presets.get_preset("nr-table1")
    )
    with started(file) as keeper:
        assert keeper.engine.get_profile("nr-table2") == stored
        assert not keeper.engine.step("nr-table2", [1]).created[0]
        with pytest.raises(ConflictError, match="other rates"):
            wait(keeper.put_profile(Profile(name="nr-table2", preset="nr-table2")))
