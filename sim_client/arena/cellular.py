"""The cellular arena: every contestant in every case, as one table of results."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

import numpy as np
import pandas as pd
from numpy.random import Generator

from linkpilot.api import InvalidError, Pilot, Profile, get_preset
from linkpilot.api.columns import Floats
from linkpilot.api.errors import suggestion
from linkpilot.sim_client.arena.cases import TRAFFIC, Case, build_case
from linkpilot.sim_client.arena.entrant import play_pilot
from linkpilot.sim_client.arena.peers import Referee, peer_results
from linkpilot.sim_client.arena.standings import NO_TARGET, result_rows, results_table
from linkpilot.sim_client.arena.traces import FITTED_ON, TraceChannel, read_folder
from linkpilot.sim_client.channels.snr import SNR_CHANNELS, Effect, sample
from linkpilot.sim_client.entrants import USUAL_MAX_OUTAGE, entered_profiles
from linkpilot.sim_client.guest import unique_name
from linkpilot.sim_client.objective import Objective
from linkpilot.sim_client.radio import SHALLOW_DB, STEEP_DB, Radio

PRESET = "nr-table2"
ARMS = Profile(name="arena", preset=PRESET)
_REPORT_PERIOD_SLOTS = 20
_BATCH_LINKS = 160

AnyChannel = TypeVar("AnyChannel")


class Channel(NamedTuple):
    suite: str
    name: str
    snr_db: Callable[[int, Generator], Floats]  # for this many slots


@dataclass(frozen=True, kw_only=True)
class Contest(Generic[AnyChannel]):
    channels: Sequence[AnyChannel]
    objective: Objective | None = None  # filled; None is goodput
    policies: Sequence[str] = ()  # none means the tracker, or all that serve an objective
    targets: Sequence[float] = (0.1, 0.01)  # for goodput
    traffic: Sequence[str] = ("every-slot",)
    seeds: Sequence[int] = range(4)
    bandits: bool = True  # whether the Thompson samplers take part

    def __post_init__(self) -> None:
        for name in self.traffic:
            if name not in TRAFFIC:
                raise InvalidError(f"unknown traffic {name!r}{suggestion(name, TRAFFIC)}")

    @property
    def played_targets(self) -> Sequence[float]:
        return (NO_TARGET,) if self.objective else self.targets

    def aim(self, target: float) -> float:
        """What peers that need an outage target are given."""
        return USUAL_MAX_OUTAGE if self.objective else target

    def profiles(self, arms: Profile, target: float) -> dict[str, Profile]:
        wanted = self.policies or (() if self.objective else ("tracker",))
        named = replace(arms, name=unique_name("arena"))
        return entered_profiles(named, self.objective, wanted, self.aim(target), seed=0)

    @property
    def case_count(self) -> int:
        runs = len(self.played_targets) * len(self.traffic) * len(self.seeds)
        return 2 * len(self.channels) * runs


def synthetic_channels() -> list[Channel]:
    def first_link(effect: Effect, slots: int, rng: Generator) -> Floats:
        return sample(effect, slots, 1, rng)[:, 0]

    return [
        Channel("synthetic", name, partial(first_link, each)) for name, each in SNR_CHANNELS.items()
    ]


def measured_channels(folder: Path) -> tuple[list[Channel], dict[str, str]]:
    """The folder's logs of SNR or CQI, and for each other CSV file why it was left out."""
    logs, left_out = read_folder(folder, TraceChannel.read, FITTED_ON, "SNR or CQI")
    return [Channel("measured", name, log.snr_db) for name, log in logs.items()], left_out


def draw_radio(channel_name: str, seed: int) -> tuple[Radio, Generator]:
    """A case's radio, steep and shallow by turns, and the generator for the rest of the case."""
    identity = zlib.crc32(channel_name.encode())
    rng = np.random.default_rng([seed, identity])
    width_db = (STEEP_DB, SHALLOW_DB)[(seed + identity) % 2]
    return Radio.draw(get_preset(PRESET).thresholds_db, rng, width_db), rng


def draw_case(channel: Channel, reports: bool, traffic_name: str, seed: int) -> Case:
    """All cases of a traffic send together."""
    traffic = TRAFFIC[traffic_name]
    radio, rng = draw_radio(channel.name, seed)
    snr_db = channel.snr_db(traffic.slots, rng)
    reports_db = radio.reports_db(snr_db, _REPORT_PERIOD_SLOTS * reports, rng)
    sent = traffic.sent_slots(np.random.default_rng(0))
    return build_case(snr_db, radio, reports_db, traffic, sent, rng)


def run_contest(
    pilot: Pilot, contest: Contest[Channel], advance: Callable[[float], None] = lambda cases: None
) -> pd.DataFrame:
    """One row per case and contestant, with its goodput, its outage and the oracle's goodput."""
    rows = []
    for traffic, target, seeds in product(
        contest.traffic, contest.played_targets, _batches(contest)
    ):
        keys = list(product(contest.channels, (False, True), seeds))
        cases = [draw_case(channel, reports, traffic, seed) for channel, reports, seed in keys]
        played = {
            policy: play_pilot(pilot, profile, cases)
            for policy, profile in contest.profiles(ARMS, target).items()
        }
        for index, (channel, reports, seed) in enumerate(keys):
            referee = Referee(cases[index], get_preset(PRESET), target, contest.objective)
            results = {policy: referee.score(arms[index]) for policy, arms in played.items()}
            results |= peer_results(referee, np.random.default_rng(seed), bandits=contest.bandits)
            case = (channel.suite, traffic, target, channel.name, reports, seed)
            rows += result_rows(case, results, referee.oracle())
            advance(1)
    return results_table(rows, contest.objective)


def _batches(contest: Contest[Channel]) -> list[Sequence[int]]:
    """Seeds, a few at a time, so that memory does not grow with their number."""
    size = max(_BATCH_LINKS // (2 * len(contest.channels)), 1)
    return [contest.seeds[first : first + size] for first in range(0, len(contest.seeds), size)]
