"""The peers' results in one case. A peer with settings to choose gets its best, in hindsight."""

from collections.abc import Iterable
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from linkpilot.api import Preset
from linkpilot.api.columns import Floats, Ints
from linkpilot.policies.mixtures import falling_rate_order
from linkpilot.sim_client.arena.cases import Case
from linkpilot.sim_client.arena.rules import (
    play_constrained_thompson,
    play_latent_thompson,
    play_oai,
    play_olla,
    play_salad,
)
from linkpilot.sim_client.olla import OllaRule, ladder_of, new_olla, sionna_rule, srsran_rule
from linkpilot.sim_client.oracle import best_map, snr_bins

BEST_SHIPPED = "best shipped rule"
TUNED_OLLA = "tuned OLLA"
TOLERANCE = 1.15  # a peer counts as keeping the target up to this many times it

SHIPPED = ("Sionna's OLLA rule", "srsRAN's OLLA rule", "SALAD's rule", "OpenAirInterface's rule")
_SALAD_LEARNING_RATES = (0.1, 0.2, 0.4, 0.7, 1.0, 1.4, 1.9)  # the range that its authors tune in
_OLLA_STEPS_DB = (0.003, 0.01, 0.03, 0.06, 0.125, 0.25, 0.5, 1.0, 2.0, 4.0)
_OLLA_TARGET_SHARES = (0.1, 0.2, 0.35, 0.5, 0.75, 1.0)
_LATENT_BLURS = (0.001, 0.02, 0.3)
_LATENT_BACK_OFFS_DB = (0.0, 1.5, 4.0)
_THOMPSON_KEPT = (1.0, 0.999)


class Result(NamedTuple):
    goodput: float
    outage: float  # excess: beyond what the most reliable arm would have lost


class Referee:
    """Scores arms against one case's truth, by expectation: luck only steers the learning."""

    def __init__(self, case: Case, preset: Preset, max_outage: float) -> None:
        self.case, self.preset, self.max_outage = case, preset, max_outage
        self.rates: Floats = np.array(preset.rates)
        self.success = case.radio.success(case.snr_db)
        self._best_success = self.success.max(axis=1).mean()

    def score(self, arms: Ints) -> Result:
        chance = self.success[np.arange(len(arms)), arms]
        return Result((self.rates[arms] * chance).mean(), self._best_success - chance.mean())

    def oracle(self) -> Result:
        best = best_map(snr_bins(self.case.earlier_db), self.success, self.rates, self.max_outage)
        return Result(best.goodput.mean(), best.excess_outage.mean())

    def best(self, results: Iterable[Result]) -> Result:
        """The most goodput among those that keep the target, or else the least outage."""
        limit = TOLERANCE * self.max_outage
        return min(results, key=lambda each: (max(each.outage, limit), -each.goodput))

    def best_of(self, runs: Iterable[Ints]) -> Result:
        return self.best(map(self.score, runs))


def peer_results(referee: Referee, rng: Generator, *, bandits: bool = True) -> dict[str, Result]:
    """`bandits` adds the Thompson samplers, which take most of the time."""
    target, rates = referee.max_outage, referee.rates
    run = referee.case.script, referee.success
    thresholds_db = np.array(referee.preset.thresholds_db)
    ladder = ladder_of(rates, thresholds_db)

    def olla(rules: Iterable[OllaRule]) -> Result:
        return referee.best_of(play_olla(*run, ladder, new_olla(list(rules), ladder)))

    shipped = (
        olla([sionna_rule(target)]),
        olla(
            srsran_rule(aim, downlink=downlink)
            for aim, downlink in product((target, srsran_rule().target), (True, False))
        ),
        referee.best_of(
            play_salad(*run, ladder, target, learning_rate, reports, rng)
            for learning_rate, reports in product(_SALAD_LEARNING_RATES, (True, False))
        ),
        referee.best_of(play_oai(*run, ladder, target, each) for each in (True, False)),
    )
    settings = product(_OLLA_TARGET_SHARES, _OLLA_STEPS_DB)
    results = {
        BEST_SHIPPED: referee.best(shipped),
        TUNED_OLLA: olla(OllaRule(share * target, step_db) for share, step_db in settings),
        **dict(zip(SHIPPED, shipped, strict=True)),
    }
    if bandits:
        results["latent Thompson"] = referee.best_of(
            play_latent_thompson(*run, rates, thresholds_db, blur, back_off_db, rng)
            for blur, back_off_db in product(_LATENT_BLURS, _LATENT_BACK_OFFS_DB)
        )
        results["constrained Thompson"] = referee.best_of(
            play_constrained_thompson(*run, rates, falling_rate_order(rates), target, kept, rng)
            for kept in _THOMPSON_KEPT
        )
    return results
