"""The peers' results on one medium. A peer with settings gets its best, in hindsight."""

from collections.abc import Iterable
from itertools import product

from numpy.random import Generator

from linkpilot.api import Preset
from linkpilot.sim_client.arena.peers import Result
from linkpilot.sim_client.arena.wifi.medium import Attempts, Medium, lossless_mbps
from linkpilot.sim_client.arena.wifi.rules import play_minstrel, play_thompson
from linkpilot.sim_client.arena.wifi.scoring import score
from linkpilot.sim_client.minstrel import new_minstrel

BETTER_RULE = "better of the two rules"
TUNED_SAMPLER = "tuned sampler"
MINSTREL, SAMPLER = "Minstrel-HT's rule", "ns-3's sampler's rule"
_DECAYS_HZ = (1.0, 0.1, 0.3, 3.0, 10.0)  # the first is ns-3's own


def peer_results(medium: Medium, preset: Preset, rng: Generator) -> dict[str, Result]:
    rates = lossless_mbps(medium)
    rates[list(preset.excluded_arms)] = 0

    def best_of(runs: Iterable[Attempts]) -> Result:
        return max(score(medium, attempts) for attempts in runs)

    minstrel = best_of(
        play_minstrel(medium, new_minstrel(rates, preset.groups, retries_slower=chain), lone, rng)
        for chain, lone in product((True, False), repeat=2)
    )
    samplers = [score(medium, play_thompson(medium, rates, each, rng)) for each in _DECAYS_HZ]
    return {
        BETTER_RULE: max(minstrel, samplers[0]),
        MINSTREL: minstrel,
        SAMPLER: samplers[0],
        TUNED_SAMPLER: max(samplers),
    }
