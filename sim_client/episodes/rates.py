"""Episodes in which an arm is a rate, and a transmission is acknowledged or not."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from linkpilot.api.columns import Floats, Ints
from linkpilot.sim_client.episodes.base import Episode, Frame, Score, pick
from linkpilot.sim_client.oracle import Expected, best_map, hindsight_oracle
from linkpilot.sim_client.radio import Radio, curve

UNHEARD_DB = -20.0  # a beam this weak goes unreported


class RateEpisode(Episode):
    """Scores by each arm's true chance of an ACK, not by the ACKs that happened to come."""

    def __init__(self, frame: Frame, rates: Floats, oracles: Sequence[Expected]) -> None:
        super().__init__(frame)
        self._rates = rates
        self._oracle_goodput = np.column_stack([each.goodput for each in oracles])
        self._oracle_outage = np.column_stack([each.outage for each in oracles])

    @abstractmethod
    def _chance(self, slots: slice, arms: Ints) -> Floats: ...

    @abstractmethod
    def _safest_chance(self, slots: slice) -> Floats: ...

    def score(self, slots: slice, arms: Ints) -> Score:
        chance, rate = self._chance(slots, arms), self._rates[arms % len(self._rates)]
        return self._score(slots, rate * chance, 1 - chance) | {"rate": rate}

    def oracle_score(self, slots: slice) -> Score:
        return self._score(slots, self._oracle_goodput[slots], self._oracle_outage[slots])

    def _score(self, slots: slice, goodput: Floats, outage: Floats) -> Score:
        return {
            "goodput": goodput,
            "outage": outage,
            "excess_outage": outage - (1 - self._safest_chance(slots)),
            "regret": self._oracle_goodput[slots] - goodput,
        }


@dataclass(frozen=True, kw_only=True)
class Rules:
    """What the oracle is held to, and how often receivers report."""

    max_outage: float
    delay_slots: int
    report_slots: int  # 0 for never


class SnrEpisode(RateEpisode):
    """From snr_db[slot, link, beam], through each link's radio."""

    def __init__(
        self,
        frame: Frame,
        snr_db: Floats,
        radios: Sequence[Radio],
        rates: Floats,
        rules: Rules,
        rng: Generator,
    ) -> None:
        oracles = [
            _beam_oracle(snr_db[:, link], radio, rates, rules) for link, radio in enumerate(radios)
        ]
        super().__init__(frame, rates, oracles)
        self._snr_db = snr_db
        self._thresholds_db = np.array([radio.thresholds_db for radio in radios])
        self._width_db = np.array([radio.width_db for radio in radios])
        self._clear = 1 - np.array([radio.collision_chance for radio in radios])
        self._safest = self._curve(snr_db.max(axis=2) - self._thresholds_db.min(axis=1))
        self._luck = rng.random((self.slots, self.links))
        self._report_slots = rules.report_slots
        seen_db = snr_db[:: rules.report_slots or self.slots]
        self._reports_db = np.stack(
            [radio.reports_db(seen_db[:, link], 1, rng) for link, radio in enumerate(radios)], 1
        )
        if snr_db.shape[2] > 1:
            self._reports_db[seen_db <= UNHEARD_DB] = np.nan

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

    def _chance(self, slots: slice, arms: Ints) -> Floats:
        beam, rate = np.divmod(arms, len(self._rates))
        margin_db = pick(self._snr_db[slots], beam) - self._thresholds_db[self._link, rate]
        return self._curve(margin_db)

    def _curve(self, margin_db: Floats) -> Floats:
        return np.asarray(self._clear * curve(margin_db, self._width_db))

    def _safest_chance(self, slots: slice) -> Floats:
        return np.asarray(self._safest[slots])


def _beam_oracle(snr_db: Floats, radio: Radio, rates: Floats, rules: Rules) -> Expected:
    """Take the beam that was strongest one feedback delay ago, then the best rate on it."""
    slot = np.arange(len(snr_db))
    beam = snr_db[np.maximum(slot - rules.delay_slots, 0)].argmax(axis=1)
    success = radio.success(snr_db[slot, beam])
    return hindsight_oracle(snr_db.max(axis=1), success, rates, rules.max_outage, rules.delay_slots)


class TableEpisode(RateEpisode):
    """From success[slot, link, arm]. The oracle picks afresh every `block_slots`."""

    def __init__(
        self,
        frame: Frame,
        success: Floats,
        rates: Floats,
        max_outage: float,
        block_slots: int,
        rng: Generator,
    ) -> None:
        block = np.arange(len(success)) // block_slots
        oracles = [best_map(block, each, rates, max_outage) for each in success.swapaxes(0, 1)]
        super().__init__(frame, rates, oracles)
        self._success = success
        self._luck = rng.random((self.slots, self.links))

    def results(self, slot: int, arms: Ints) -> NDArray[np.bool_]:
        return np.asarray(self._luck[slot] < self._success[slot, self._link, arms])

    def _chance(self, slots: slice, arms: Ints) -> Floats:
        return pick(self._success[slots], arms)

    def _safest_chance(self, slots: slice) -> Floats:
        return np.asarray(self._success[slots].max(axis=2))
