"""An Engine and its keeper, driven from plain test code."""

import asyncio
from contextlib import closing, contextmanager

import numpy as np

from linkpilot.api import Measurements, Outcomes, Profile
from linkpilot.service import Engine
from linkpilot.service.state.keeper import StoreKeeper
from linkpilot.service.state.sqlite_store import SqliteStore

# One for each layout of link state.
PROFILES = (
    Profile(name="tracker", preset="nr-table2", seed=1),
    Profile(name="beams", rates=(1, 2, 3), thresholds_db=(0, 6, 12), beams=4, seed=1),
    Profile(name="always-on", rates=(1, 2, 3), seed=1),
    Profile(name="distortion", rates=(1, 2, 3), objective="power", seed=1),
    Profile(name="published", rates=(1, 2, 3), horizon=1000, seed=1),
    Profile(name="acks", rates=(1, 2, 3), policy="ra-klinf-lcb", seed=1),
    Profile(name="floor", labels=("a", "b"), seed=1),
    Profile(name="moment", labels=("a", "b"), moment_bound=100, seed=1),
    Profile(name="tail", preset="lte", policy="tracker", objective="lower-tail", seed=1),
    Profile(name="risk", preset="lte", policy="tracker", objective="mean-cvar", seed=1),
)
wait = asyncio.run


@contextmanager
def started(file, *engine_arguments):
    """Leaving the block stores nothing more, as if the process were killed."""
    with closing(SqliteStore(file)) as store:
        keeper = StoreKeeper(Engine(*engine_arguments), store, checkpoint_every_s=2)
        wait(keeper.start())
        yield keeper


def play(pilot, profile, slots, links=(0, 1, 2)):
    """Decisions over these slots. Feedback depends on the slot and the decision alone."""
    profile, links, arms = pilot.get_profile(profile), np.array(links), []
    for slot in slots:
        chance = np.random.default_rng(slot).random(len(links))
        where = {"cell": "c", "time_s": slot * 5e-4}
        arm = pilot.step(profile.name, links, **where).arm
        acks = chance > 0.9 * (arm % len(profile.labels) / len(profile.labels)) ** 2
        if profile.loss == "reported":
            outcomes = Outcomes(links, arm, loss=chance * (1 + arm))
        else:
            outcomes = Outcomes(links, arm, acks=acks, nacks=~acks)
        measured = Measurements(links, snr_db=8 + 4 * chance, beam=slot % profile.beams)
        pilot.step(profile.name, outcomes=outcomes, measurements=measured, **where)
        arms.append(arm.tolist())
    return arms
