"""Runs a costly step on the event loop in parts, so that other callers hardly notice it."""

import asyncio
from collections.abc import Callable

from linkpilot.api.request import Step
from linkpilot.api.rows import Decisions
from linkpilot.service.slices import Part, Slices
from linkpilot.service.state.keeper import Keeper
from linkpilot.service.turns import Turns


async def run_in_parts(keeper: Keeper, step: Step) -> Decisions:
    """If its caller hangs up, all its feedback still counts, but its deciding stops."""
    turns, lock = Turns(serving=True), keeper.learning.of(step.cell)
    await lock.acquire()
    try:
        if not keeper.is_ready(step.cell, step.profile):
            await keeper.prepare(step.cell, step.profile)
        slices, run_part, end = keeper.engine.begin(step)
    except BaseException:
        lock.release()
        raise
    learning = asyncio.create_task(_learn(slices, run_part, turns))
    learning.add_done_callback(lambda _: lock.release())
    try:
        await asyncio.shield(learning)
        for part in slices.deciding():
            await turns.make_way()
            run_part(part)
    finally:
        learning.add_done_callback(lambda _: end())
    return slices.decisions


async def _learn(slices: Slices, run_part: Callable[[Part], None], turns: Turns) -> None:
    for part in slices.feedback():
        await turns.make_way()
        run_part(part)
