"""The outage promise at its full length, where the arena's runs are shorter.

`python benchmarks/promise.py [TRACES]` prints excess outage over the target for the tracker.
"""

import sys
from dataclasses import replace
from itertools import product
from pathlib import Path

from linkpilot.service import Engine
from linkpilot.sim_client.arena.cases import TRAFFIC
from linkpilot.sim_client.arena.cellular import (
    Contest,
    measured_channels,
    run_contest,
    synthetic_channels,
)

TARGETS = (0.1, 0.01)
WAYS = ("every-slot", "late", "refresh-10ms", "refresh-100ms", "sparse")

channels = synthetic_channels()
if len(sys.argv) > 1:
    channels += measured_channels(Path(sys.argv[1]))[0]
for target, way in product(TARGETS, WAYS):
    TRAFFIC[way] = replace(TRAFFIC[way], slots=round(1000 / target / TRAFFIC[way].duty))
    contest = Contest(channels=channels, targets=[target], traffic=[way], seeds=[7], bandits=False)
    runs = run_contest(Engine(), contest).query("contestant == 'tracker'")
    ratios = runs.outage / target
    over = (ratios > 1.1).sum()
    print(f"{target:.0%} {way}: {len(runs)} runs, worst {ratios.max():.2f}, over 1.1: {over}")
