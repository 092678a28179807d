"""The three arenas, behind one interface."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from linkpilot.api import InvalidError, Pilot
from linkpilot.sim_client.arena import cellular, peers
from linkpilot.sim_client.arena.beams import contest as beams
from linkpilot.sim_client.arena.beams.peers import BETTER_PEER, RECOVERY, SWEEPS
from linkpilot.sim_client.arena.wifi import contest as wifi
from linkpilot.sim_client.arena.wifi.peers import BETTER_RULE, MINSTREL, SAMPLER, TUNED_SAMPLER


@dataclass(frozen=True, kw_only=True)
class Suite:
    synthetic_channels: Callable[[], Sequence[Any]]
    measured_channels: Callable[[Path], tuple[Sequence[Any], dict[str, str]]]
    run: Callable[[Pilot, cellular.Contest[Any], Callable[[float], None]], pd.DataFrame]
    targets: Sequence[float]  # by default
    baseline: str  # the peer whose loss is divided by each contestant's
    rival: str  # the strongest peer, tuned in hindsight
    rules: Sequence[str]  # the other peers that play in every contest
    has_traffic: bool = True

    def check_peer(self, name: str) -> None:
        known = (self.baseline, self.rival, *self.rules)
        if name not in known:
            listed = ", ".join(f'"{each}"' for each in known)
            raise InvalidError(f"--against must be one of {listed}, not {name[:100]!r}")


SUITES = {
    "cellular": Suite(
        synthetic_channels=cellular.synthetic_channels,
        measured_channels=cellular.measured_channels,
        run=cellular.run_contest,
        targets=cellular.Contest.targets,
        baseline=peers.BEST_SHIPPED,
        rival=peers.TUNED_OLLA,
        rules=peers.SHIPPED,
    ),
    "beams": Suite(
        synthetic_channels=beams.synthetic_channels,
        measured_channels=beams.measured_channels,
        run=beams.run_contest,
        targets=(0.1,),
        baseline=BETTER_PEER,
        rival=RECOVERY,
        rules=(SWEEPS,),
    ),
    "wifi": Suite(
        synthetic_channels=wifi.synthetic_channels,
        measured_channels=wifi.measured_channels,
        run=wifi.run_contest,
        targets=(0.1,),
        baseline=BETTER_RULE,
        rival=TUNED_SAMPLER,
        rules=(MINSTREL, SAMPLER),
        has_traffic=False,
    ),
}
