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
from linkpilot.sim_client.entrants import USUAL_MAX_OUTAGE
from linkpilot.sim_client.objective import Objective
from linkpilot.sim_client.objective_oracle import best_shares
from linkpilot.sim_client.olla import OllaRule, ladder_of, new_olla, sionna_rule, srsran_rule
from linkpilot.sim_client.oracle import best_map, snr_bins, sum_by_context
from linkpilot.sim_client.scoring import sent_and_acks, value_of

BEST_SHIPPED = "best shipped rule"
TUNED_OLLA = "tuned OLLA"
TOLERANCE = 1.15  # a peer counts as keeping the target up to this many times it

SHIPPED = ("Sionna's OLLA rule", "srsRAN's OLLA rule", "SALAD's rule", "OpenAirInterface's rule")
_SALAD_LEARNING_RATES = (0.1, 0.2, 0.4, 0.7, 1.0, 1.4, 1.9)  # the range that its authors tune in
BOLD_TARGET_SHARES = (2.0, 3.5, 5.0, 7.0)  # for objectives, some of which favour more outage
_OLLA_STEPS_DB = (0.003, 0.01, 0.03, 0.06, 0.125, 0.25, 0.5, 1.0, 2.0, 4.0)
_OLLA_TARGET_SHARES = (0.1, 0.2, 0.35, 0.5, 0.75, 1.0)
_LATENT_BLURS = (0.001, 0.02, 0.3)
_LATENT_BACK_OFFS_DB = (0.0, 1.5, 4.0)
_THOMPSON_KEPT = (1.0, 0.999)


class Result(NamedTuple):
    goodput: float
    outage: float  # excess: beyond what the most reliable arm would have lost
    merit: float = 0.0  # the value of an objective other than goodput, negated if it is a loss

    @property
    def rank(self) -> tuple[float, float]:
        return self.merit, self.goodput


def best_of(results: Iterable[Result]) -> Result:
    return max(results, key=lambda each: each.rank)


def merit_of(
    objective: Objective | None,
    rates: Floats,
    arms: Ints,
    chance: Floats,
    weight: Floats | None = None,
) -> float:
    if objective is None:
        return 0.0
    sent, acks = sent_and_acks(arms, chance, len(rates), weight)
    return objective.sense * value_of(objective, rates, sent, acks)


def objective_oracle(objective: Objective, context: Ints, success: Floats, rates: Floats) -> Result:
    """It knows context[transmission], and meets success[transmission, rate]."""
    sent = np.bincount(context).astype(np.float64)
    totals = sum_by_context(context, success, np.zeros((len(sent), len(rates))))
    shares = best_shares(objective, rates, sent, totals)
    acks = (shares * totals).sum(axis=0)
    return Result(
        rates @ acks / len(context),
        success.max(axis=1).mean() - acks.sum() / len(context),
        objective.sense * value_of(objective, rates, sent @ shares, acks),
    )


class Referee:
    """Scores arms against one case's truth, by expectation: luck only steers the learning."""

    def __init__(
        self, case: Case, preset: Preset, max_outage: float, objective: Objective | None = None
    ) -> None:
        self.case, self.preset, self.objective = case, preset, objective
        self.max_outage, self.aim = max_outage, USUAL_MAX_OUTAGE if objective else max_outage
        self.rates: Floats = np.array(preset.rates)
        self.success = case.radio.success(case.snr_db)
        self._best_success = self.success.max(axis=1).mean()

    def score(self, arms: Ints) -> Result:
        chance = self.success[np.arange(len(arms)), arms]
        return Result(
            (self.rates[arms] * chance).mean(),
            self._best_success - chance.mean(),
            merit_of(self.objective, self.rates, arms, chance),
        )

    def oracle(self) -> Result:
        context = snr_bins(self.case.earlier_db)
        if self.objective:
            return objective_oracle(self.objective, context, self.success, self.rates)
        best = best_map(context, self.success, self.rates, self.max_outage)
        return Result(best.goodput.mean(), best.excess_outage.mean())

    def best(self, results: Iterable[Result]) -> Result:
        """The best among those that keep the target, or else the least outage."""
        limit = TOLERANCE * self.max_outage
        return max(results, key=lambda each: (-max(each.outage, limit), each.rank))

    def best_of(self, runs: Iterable[Ints]) -> Result:
        return self.best(map(self.score, runs))


def peer_results(referee: Referee, rng: Generator, *, bandits: bool = True) -> dict[str, Result]:
    """`bandits` adds the Thompson samplers, which take most of the time."""
    target, rates = referee.aim, referee.rates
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
    shares = _OLLA_TARGET_SHARES + (BOLD_TARGET_SHARES if referee.objective else ())
    settings = product(shares, _OLLA_STEPS_DB)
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
