"""The peers' results on one medium. A peer with settings gets its best, in hindsight."""

from itertools import product

from numpy.random import Generator

from linkpilot.api import Preset
from linkpilot.sim_client.arena.peers import Result, best_of
from linkpilot.sim_client.arena.wifi.medium import Medium, lossless_mbps
from linkpilot.sim_client.arena.wifi.rules import play_minstrel, play_thompson
from linkpilot.sim_client.arena.wifi.scoring import score
from linkpilot.sim_client.minstrel import new_minstrel
from linkpilot.sim_client.objective import Objective

BETTER_RULE = "better of the two rules"
TUNED_SAMPLER = "tuned sampler"
MINSTREL, SAMPLER = "Minstrel-HT's rule", "ns-3's sampler's rule"
_DECAYS_HZ = (1.0, 0.1, 0.3, 3.0, 10.0)  # the first is ns-3's own


def peer_results(
    medium: Medium, preset: Preset, rng: Generator, objective: Objective | None = None
) -> dict[str, Result]:
    rates = lossless_mbps(medium)
    rates[list(preset.excluded_arms)] = 0

    minstrels = (
        play_minstrel(medium, new_minstrel(rates, preset.groups, retries_slower=chain), lone, rng)
        for chain, lone in product((True, False), repeat=2)
    )
    minstrel = best_of(score(medium, each, objective) for each in minstrels)
    samplers = [
        score(medium, play_thompson(medium, rates, each, rng), objective) for each in _DECAYS_HZ
    ]
    return {
        BETTER_RULE: best_of([minstrel, samplers[0]]),
        MINSTREL: minstrel,
        SAMPLER: samplers[0],
        TUNED_SAMPLER: best_of(samplers),
    }
