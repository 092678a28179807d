"""Episodes in which an arm is a rate, and a transmission is acknowledged or not."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from linkpilot.api.columns import Floats, Ints
from linkpilot.sim_client.episodes.base import Episode, Frame, Score, pick
from linkpilot.sim_client.objective import Objective
from linkpilot.sim_client.objective_oracle import best_shares
from linkpilot.sim_client.oracle import best_mixture, delayed, snr_bins, sum_by_context
from linkpilot.sim_client.radio import Radio, curve

UNHEARD_DB = -20.0  # a beam this weak goes unreported


@dataclass(frozen=True, kw_only=True)
class Rules:
    """What the oracle is held to, and how often receivers report."""

    objective: Objective | None  # None is goodput under `max_outage`
    max_outage: float
    delay_slots: int
    report_slots: int  # 0 for never


class RateEpisode(Episode):
    """Scores by each arm's true chance of an ACK, not by the ACKs that happened to come."""

    def __init__(self, frame: Frame, rates: Floats, safest: Floats, rng: Generator) -> None:
        """safest[slot, link] is the chance of the most reliable arm."""
        super().__init__(frame)
        self._rates, self._safest = rates, safest
        self._luck = rng.random((self.slots, self.links))
        self._oracle_goodput, self._oracle_chance = np.zeros((2, self.slots, self.links))

    @abstractmethod
    def chance(self, slots: slice, arms: Ints) -> Floats:
        """Of an ACK, for arms[slot, link]."""

    def score(self, slots: slice, arms: Ints) -> Score:
        chance, rate = self.chance(slots, arms), self._rates[arms % len(self._rates)]
        return self._score(slots, rate * chance, chance) | {"rate": rate}

    def oracle_score(self, slots: slice) -> Score:
        return self._score(slots, self._oracle_goodput[slots], self._oracle_chance[slots])

    def _score(self, slots: slice, goodput: Floats, chance: Floats) -> Score:
        return {
            "goodput": goodput,
            "outage": 1 - chance,
            "excess_outage": self._safest[slots] - chance,
            "regret": self._oracle_goodput[slots] - goodput,
        }

    def oracle_play(self, link: int) -> tuple[Floats, Floats]:
        """Under an objective: the share of each slot that goes to each rate, and its ACKs."""
        shares = self._oracle_shares[link][self._context[:, link]]
        return shares, shares * self._success_of(link)

    def _play_oracle(
        self, context: Ints, beam: Ints | int, success_of: Callable[[int], Floats], rules: Rules
    ) -> None:
        """It knows context[slot, link], and meets success_of(link)[slot, rate] on its beam."""
        self._context, self._success_of = context, success_of
        if rules.objective:
            self._play_for_objective(rules.objective)
        else:
            self._play_for_goodput(beam, rules.max_outage)

    def _acks_by_context(self) -> Iterator[tuple[Ints, Floats]]:
        """Links that share a map, as segments of one link do, and their acks[context, rate]."""
        for group in self._link[None] if self.frame.links_are_segments else self._link[:, None]:
            totals = np.zeros((self._context.max() + 1, len(self._rates)))
            for link in group:
                own = self.frame.counted[:, link]
                sum_by_context(self._context[own, link], self._success_of(link)[own], totals)
            yield group, totals

    def _play_for_objective(self, objective: Objective) -> None:
        self._oracle_shares: dict[int, Floats] = {}
        for group, totals in self._acks_by_context():
            met = self._context[:, group][self.frame.counted[:, group]]
            sent = np.bincount(met, minlength=len(totals)).astype(np.float64)
            shares = best_shares(objective, self._rates, sent, totals)
            for link in group:
                self._oracle_shares[link] = shares
                _, acks = self.oracle_play(link)
                self._oracle_chance[:, link] = acks.sum(axis=1)
                self._oracle_goodput[:, link] = acks @ self._rates

    def _play_for_goodput(self, beam: Ints | int, max_outage: float) -> None:
        context, counted = self._context, self.frame.counted
        bold, safe = np.empty((2, *context.shape), np.int64)
        bold_share = np.empty(self.links)
        for group, totals in self._acks_by_context():
            needed_acks = np.sum(self._safest[:, group] - max_outage, where=counted[:, group])
            mixture = best_mixture(totals, self._rates, needed_acks)
            bold[:, group], safe[:, group] = (arms[context[:, group]] for arms in mixture[:2])
            bold_share[group] = mixture.bold_share
        for rate, share in ((bold, bold_share), (safe, 1 - bold_share)):
            chance = share * self.chance(slice(None), beam * len(self._rates) + rate)
            self._oracle_chance += chance
            self._oracle_goodput += chance * self._rates[rate]


class SnrEpisode(RateEpisode):
    """From snr_db[slot, link, beam], through each link's radio.

    The oracle takes the beam that was strongest one feedback delay ago.
    """

    def __init__(
        self,
        frame: Frame,
        snr_db: Floats,
        radios: Sequence[Radio],
        rates: Floats,
        rules: Rules,
        rng: Generator,
    ) -> None:
        self._snr_db, self._report_slots = snr_db, rules.report_slots
        self._thresholds_db = np.array([radio.thresholds_db for radio in radios])
        self._width_db = np.array([radio.width_db for radio in radios])
        self._clear = 1 - np.array([radio.collision_chance for radio in radios])
        best_db = snr_db.max(axis=2)
        super().__init__(frame, rates, self._curve(best_db - self._thresholds_db.min(axis=1)), rng)
        self._reports_db = _reports_db(snr_db[:: rules.report_slots or self.slots], radios, rng)
        beam = delayed(snr_db.argmax(axis=2), rules.delay_slots)
        met_db = pick(snr_db, beam)
        context = snr_bins(delayed(best_db, rules.delay_slots))
        self._play_oracle(context, beam, lambda link: radios[link].success(met_db[:, link]), rules)

    def results(self, slot: int, arms: Ints) -> NDArray[np.bool_]:
        beam, rate = np.divmod(arms, len(self._rates))
        margin_db = self._snr_db[slot, self._link, beam] - self._thresholds_db[self._link, rate]
        return np.asarray(self._luck[slot] < self._curve(margin_db))

    def reports_db(self, slot: int) -> Floats | None:
        if not self._report_slots or slot % self._report_slots:
            return None
        return np.asarray(self._reports_db[slot // self._report_slots])

    def oracle_score(self, slots: slice) -> Score:
        return super().oracle_score(slots) | {"snr_db": self._snr_db[slots].max(axis=2)}

    def chance(self, slots: slice, arms: Ints) -> Floats:
        beam, rate = np.divmod(arms, len(self._rates))
        return self._curve(pick(self._snr_db[slots], beam) - self._thresholds_db[self._link, rate])

    def _curve(self, margin_db: Floats) -> Floats:
        return np.asarray(self._clear * curve(margin_db, self._width_db))


def _reports_db(seen_db: Floats, radios: Sequence[Radio], rng: Generator) -> Floats:
    by_link = [radio.reports_db(seen_db[:, link], 1, rng) for link, radio in enumerate(radios)]
    reports_db = np.stack(by_link, axis=1)
    if seen_db.shape[2] > 1:
        reports_db[seen_db <= UNHEARD_DB] = np.nan
    return reports_db


class TableEpisode(RateEpisode):
    """From success[slot, link, arm]. The oracle picks afresh every `block_slots`."""

    def __init__(
        self,
        frame: Frame,
        success: Floats,
        rates: Floats,
        rules: Rules,
        block_slots: int,
        rng: Generator,
    ) -> None:
        super().__init__(frame, rates, success.max(axis=2), rng)
        self._success = success
        block = (frame.position - frame.position.min()) // block_slots
        self._play_oracle(block, 0, lambda link: success[:, link], rules)

    def results(self, slot: int, arms: Ints) -> NDArray[np.bool_]:
        return np.asarray(self._luck[slot] < self._success[slot, self._link, arms])

    def chance(self, slots: slice, arms: Ints) -> Floats:
        return pick(self._success[slots], arms)
