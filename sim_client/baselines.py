"""The rules that linkpilot is shown beside, as Choosers."""

from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from linkpilot.api import Profile
from linkpilot.api.columns import Floats, Ints
from linkpilot.policies.jit import kernel
from linkpilot.sim_client.contenders import Contender, Feedback
from linkpilot.sim_client.minstrel import Minstrel, minstrel_choose, minstrel_observe, new_minstrel
from linkpilot.sim_client.olla import (
    Ladder,
    OllaRule,
    Records,
    ladder_of,
    new_olla,
    olla_choose,
    olla_measure,
    olla_observe,
    sionna_rule,
    srsran_rule,
)
from linkpilot.sim_client.scenario import Conditions


class Olla:
    """With several beams, it keeps to the one that was last reported strongest."""

    def __init__(self, rule: OllaRule, profile: Profile, links: int) -> None:
        self._ladder = ladder_of(profile.rates, profile.thresholds_db, profile.excluded_arms)
        self._rules = [rule] * links
        self._rate_count = len(profile.rates)

    def restart(self) -> None:
        self._state = new_olla(self._rules, self._ladder)
        self._beam = np.zeros(len(self._rules), np.int64)

    def step(self, feedback: Feedback | None, time_s: float) -> Ints:
        if feedback is not None:
            rates = feedback.arms % self._rate_count
            _observe_all(self._state, self._ladder, rates, feedback.results, feedback.heard)
            if feedback.reports_db is not None:
                _measure_all(self._state, self._beam, feedback.reports_db)
        return _choose_all(self._state, self._ladder, self._beam * self._rate_count)


@kernel
def _observe_all(
    state: Records, ladder: Ladder, arms: Ints, acked: NDArray[np.bool_], heard: NDArray[np.bool_]
) -> None:
    for link in range(len(state)):
        if heard[link]:
            olla_observe(state, link, ladder, arms[link], int(acked[link]), 1 - int(acked[link]))


@kernel
def _measure_all(state: Records, beams: Ints, reports_db: Floats) -> None:
    for link in range(len(state)):
        for beam in range(reports_db.shape[1]):
            report_db, best_db = reports_db[link, beam], reports_db[link, beams[link]]
            if report_db > best_db or (np.isnan(best_db) and not np.isnan(report_db)):
                beams[link] = beam
        olla_measure(state, link, reports_db[link, beams[link]])


@kernel
def _choose_all(state: Records, ladder: Ladder, arms: Ints) -> Ints:
    for link in range(len(state)):
        arms[link] += olla_choose(state, link, ladder)
    return arms


class MinstrelHt:
    """Every slot is a first try, so its retry chain has no part here."""

    def __init__(self, profile: Profile, links: int, rng: Generator) -> None:
        rates = np.array(profile.rates)
        rates[list(profile.excluded_arms)] = 0
        self._fresh = new_minstrel(rates, profile.groups or None, retries_slower=False)
        self._links, self._rng = links, rng

    def restart(self) -> None:
        own = (self._fresh.counts, self._fresh.success, self._fresh.chain, self._fresh.timers)
        self._stacked = tuple(np.stack([each] * self._links) for each in own)

    def step(self, feedback: Feedback | None, time_s: float) -> Ints:
        arms = np.zeros(self._links, np.int64)
        acked = heard = np.zeros(self._links, np.bool_)
        if feedback is not None:
            arms, acked, heard = feedback.arms.copy(), feedback.results, feedback.heard
        return _step_minstrels(self._fresh, self._stacked, arms, acked, heard, time_s, self._rng)


@kernel
def _step_minstrels(
    shared: Minstrel,
    stacked: tuple[NDArray[Any], ...],
    arms: Ints,
    acked: NDArray[np.bool_],
    heard: NDArray[np.bool_],
    time_s: float,
    rng: Generator,
) -> Ints:
    """Learn from `arms`, and overwrite them with the next."""
    counts, success, chain, timers = stacked
    for link in range(len(arms)):
        own = Minstrel(
            shared.rates,
            shared.groups,
            False,
            counts[link],
            success[link],
            chain[link],
            timers[link],
        )
        if heard[link]:
            minstrel_observe(own, arms[link], int(acked[link]), 1 - int(acked[link]))
        arms[link] = minstrel_choose(own, time_s, rng)[0]
    return arms


class LowestSmoothed:
    """The path with the lowest smoothed latency, as multipath schedulers pick by default.

    By default smoothing is TCP's (RFC 6298). Every 20th packet probes the next path in turn, or a
    path that once looked slow would never be measured again.
    """

    def __init__(self, paths: int, links: int, gain: float = 1 / 8, probe_every: int = 20) -> None:
        self._shape, self._gain, self._probe_every = (links, paths), gain, probe_every

    def restart(self) -> None:
        self._smoothed = np.full(self._shape, np.nan)
        self._sent = 0

    def step(self, feedback: Feedback | None, time_s: float) -> Ints:
        links, paths = self._shape
        if feedback is not None:
            used = (np.flatnonzero(feedback.heard), feedback.arms[feedback.heard])
            latency, before = feedback.results[feedback.heard], self._smoothed[used]
            smoothed = before + self._gain * (latency - before)
            self._smoothed[used] = np.where(np.isnan(before), latency, smoothed)
        probes, since_probe = divmod(self._sent, self._probe_every)
        self._sent += 1
        if since_probe == 0:
            return np.full(links, probes % paths)
        return np.asarray(self._smoothed.argmin(axis=1))  # NaN, never measured, goes first


def olla_baselines(profile: Profile, conditions: Conditions, links: int) -> list[Contender]:
    if profile.beams > 1 and not conditions.report_period_s:
        return []  # OLLA has no way of its own to find a beam
    target = conditions.max_outage
    rules = [
        ("olla-sionna", "OLLA, Sionna's rule", sionna_rule(target)),
        # srsRAN's steps are sized for its own target of 1%, and crawl at a higher one.
        ("olla-srsran", "OLLA, srsRAN's rule", srsran_rule(min(target, srsran_rule().target))),
    ]
    if step_db := conditions.olla_step_db:
        rules.append(("olla-own", f"OLLA, {step_db:g} dB step", OllaRule(target, step_db)))
    return [Contender(name, label, Olla(rule, profile, links)) for name, label, rule in rules]


def wifi_baselines(profile: Profile, conditions: Conditions, links: int) -> list[Contender]:
    chooser = MinstrelHt(profile, links, np.random.default_rng([conditions.seed, 2]))
    return [Contender("minstrel-ht", "Minstrel-HT's rule", chooser)]


def latency_baselines(profile: Profile, links: int) -> list[Contender]:
    chooser = LowestSmoothed(len(profile.labels), links)
    return [Contender("lowest-smoothed", "lowest smoothed latency", chooser)]
