"""`ra-klinf-lcb` against lowest smoothed latency, by the mean + CVaR of the latencies met.

Usage: python benchmarks/paths.py [FOLDER...]

Each folder is a set of measured cases: CSV files with a header, a column per path and a row per
packet. The tuned peer has the gain and probing period that suit each set best, in hindsight.
"""

import sys
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import numpy as np

from linkpilot.api import Profile
from linkpilot.api.columns import Floats
from linkpilot.cli.output import print_table
from linkpilot.policies.mean_cvar import MeanCvar
from linkpilot.service import Engine
from linkpilot.sim_client.baselines import LowestSmoothed
from linkpilot.sim_client.channels.latency import LATENCY_CHANNELS
from linkpilot.sim_client.channels.snr import SLOT_S, sample
from linkpilot.sim_client.contenders import Chooser, Feedback
from linkpilot.sim_client.controller import Controller

SEED, LINKS, PACKETS = 7, 48, 10_000
GAINS, PROBE_PERIODS = (0.125, 0.25, 0.5, 0.75), (20, 50, 100, 200)
LEVEL_WITHIN = 0.02


def objectives(chooser: Chooser, cases: list[Floats]) -> Floats:
    """Play each case as a link. A result is known before the next packet is sent."""
    links, packets = np.arange(len(cases)), max(map(len, cases))
    latency = np.stack([np.resize(case, (packets, case.shape[1])) for case in cases], 1)
    met, heard, feedback = np.empty(latency.shape[:2]), np.ones(len(cases), bool), None
    chooser.restart()
    for packet in range(packets):
        arms = chooser.step(feedback, packet * SLOT_S)
        met[packet] = latency[packet, links, arms]
        feedback = Feedback(packet * SLOT_S, arms, met[packet], heard, None)
    return np.array([MeanCvar().value(met[: len(case), link]) for link, case in enumerate(cases)])


def contest(cases: list[Floats]) -> Floats:
    """Objectives as [contender, case]: linkpilot, the usual peer, then every tuning of it."""
    parts = []
    for paths in sorted({case.shape[1] for case in cases}):
        alike, engine = [case for case in cases if case.shape[1] == paths], Engine()
        profile = engine.put_profile(Profile(name="paths", labels=list(map(str, range(paths)))))
        choosers: list[Chooser] = [
            Controller(engine, profile, ["paths"], len(alike)),
            LowestSmoothed(paths, len(alike)),
            *(LowestSmoothed(paths, len(alike), *each) for each in product(GAINS, PROBE_PERIODS)),
        ]
        parts.append([objectives(chooser, alike) for chooser in choosers])
    return np.hstack(parts)


def sets_of_cases() -> Iterator[tuple[str, list[Floats]]]:
    for name, channel in LATENCY_CHANNELS.items():
        yield (
            name,
            list(sample(channel, PACKETS, LINKS, np.random.default_rng(SEED)).swapaxes(0, 1)),
        )
    for folder in map(Path, sys.argv[1:]):
        files = sorted(folder.glob("*.csv"))
        yield folder.name, [np.loadtxt(file, delimiter=",", skiprows=1) for file in files]


def row(name: str, cases: list[Floats]) -> list[str]:
    ours, usual, *tunings = np.log(contest(cases))
    tuned = min(tunings, key=np.mean)
    ratios = np.exp(ours - usual)
    return [
        name,
        str(len(cases)),
        f"{np.exp(np.mean(ours - usual)):.3f}",
        f"{np.median(ratios):.3f}",
        f"{np.mean(ratios < 1 - LEVEL_WITHIN):.0%}",
        f"{np.mean(ratios > 1 + LEVEL_WITHIN):.0%}",
        f"{np.exp(np.mean(ours - tuned)):.3f}",
    ]


if __name__ == "__main__":
    print_table(
        ["", "cases", "geometric mean", "median", "ahead", "behind", "over the tuned peer"],
        [row(*each) for each in sets_of_cases()],
        title="Mean + CVaR, over that of lowest smoothed latency",
    )
