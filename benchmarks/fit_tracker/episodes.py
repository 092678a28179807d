"""Cellular links to fit on: a series from the pool, a radio, and a controller's habits."""

from functools import cache

import numpy as np
from numpy.random import Generator

from linkpilot.api import get_preset
from linkpilot.policies.interface import Problem
from linkpilot.policies.tracker.policy import Tracker
from linkpilot.sim_client.radio import logistic_scale_db

MOST_RUNGS = 32
EPISODE = np.dtype(
    [
        ("series", "i8"),
        ("first_slot", "i8"),  # the series is played back again when it ends
        ("raised_db", "f8"),
        ("motion", "?"),  # without it, the series stays at its first value
        ("spell_slots", "i8", (2,)),  # the start and end of a blackout or a surge
        ("spell_db", "f8"),
        ("slot_s", "f8"),
        ("seed", "u8"),
        ("decisions", "i8"),
        ("thresholds_db", "f4", (MOST_RUNGS,)),  # the true ones, by rung
        ("ceilings", "f4", (MOST_RUNGS,)),  # the chance of an ACK at a very high SNR
        ("scale_db", "f8"),
        ("report_slots", "i8"),  # 0 for no reports
        ("report_bias_db", "f8"),
        ("report_noise_db", "f8"),
        ("report_step_db", "f8"),
        ("last_report_slot", "i8"),
        ("reports_cqi", "?"),
        ("reports_stuck", "?"),
        ("untimed", "?"),
        ("overridden", "?"),  # in rollouts, a scheduler sends rates of its own
        ("slot", "i8"),  # of the first transmission, by which a report may have come
        ("delay_slots", "i8"),
        ("feedback_loss", "f8"),
        ("hold", "i8"),
        ("schedule", "i8"),
        ("duty", "f8"),
        ("pause_chance", "f8"),  # after each decision's transmissions
        ("price", "f8"),  # in rollouts, as a multiple of the link's usual rate
    ],
    align=True,
)

# A preset, and the step between the rates that are kept of it.
LADDERS = {("nr-table2", 1): 14, ("nr-table1", 1): 1, ("lte", 1): 1, ("nr-table2", 3): 0.5}
TRAFFIC = {"slot": 61, "scheduled": 6, "held": 16, "long held": 9, "sparse": 8}
PRICES = {"loose": (0.015, 3), "strict": (1, 45)}  # in rollouts


@cache
def tracker_of(ladder: tuple[str, int], max_outage: float = 0.1) -> Tracker:
    preset, every = get_preset(ladder[0]), slice(None, None, ladder[1])
    rates, thresholds_db = np.array(preset.rates[every]), np.array(preset.thresholds_db[every])
    return Tracker(Problem(rates=rates, thresholds_db=thresholds_db, max_outage=max_outage))


class _Draws:
    """Columns of random values."""

    def __init__(self, rng: Generator, count: int) -> None:
        self.rng, self.count = rng, count

    def pick(self, odds: dict) -> np.ndarray:
        weights = np.array(list(odds.values()), float)
        return self.rng.choice(list(odds), self.count, p=weights / weights.sum())

    def between(self, low: float, high: float) -> np.ndarray:
        return np.exp(self.rng.uniform(np.log(low), np.log(high), self.count))

    def chance(self, share: float) -> np.ndarray:
        return self.rng.random(self.count) < share


def draw_episodes(
    rng: Generator, count: int, tracker: Tracker, traffic: str, reported: bool, pool: np.ndarray
) -> np.ndarray:
    episodes, draws = np.zeros(count, EPISODE), _Draws(rng, count)
    nominal_db = tracker.ladder["threshold_db"]
    episodes["series"] = rng.integers(0, len(pool), count)
    episodes["first_slot"] = rng.integers(0, 2 * pool.shape[1], count)
    episodes["raised_db"] = rng.uniform(-2, 2, count) + 0.7 * (nominal_db.mean() - 11)
    episodes["raised_db"] += draws.chance(0.08) * rng.uniform(-25, 18, count)  # off the ladder
    episodes["slot_s"] = draws.pick({0.0005: 17, 0.001: 2, 0.00025: 1})
    episodes["seed"] = rng.integers(0, 2**63, count)
    episodes["price"] = draws.between(*PRICES["strict" if tracker.tuning["strict"][0] else "loose"])
    _draw_radios(episodes, draws, nominal_db)
    if reported:
        _draw_reports(episodes, draws)
    _draw_habits(episodes, draws, traffic)
    _draw_faults(episodes, draws)
    return episodes


def _draw_radios(episodes: np.ndarray, draws: _Draws, nominal_db: np.ndarray) -> None:
    rng, column = draws.rng, (len(episodes), 1)
    tilt_db = rng.normal(0, 0.015, column) * (nominal_db - nominal_db.mean())
    apart_db = rng.normal(size=tilt_db.shape) * draws.pick({0.15: 4, 0.35: 1, 0: 0.5})[:, None]
    true_db = nominal_db + rng.uniform(-1.5, 3, column) + tilt_db + apart_db
    episodes["thresholds_db"][:, : len(nominal_db)] = true_db
    episodes["scale_db"] = logistic_scale_db(draws.between(0.7, 2.8))


def _draw_reports(episodes: np.ndarray, draws: _Draws) -> None:
    periods = {20: 7, 3: 0.3, 5: 0.5, 10: 1, 40: 2, 80: 0.6, 160: 0.5}
    episodes["report_slots"] = draws.pick(periods)
    episodes["report_bias_db"] = draws.rng.normal(0, 1.3, len(episodes))
    episodes["report_noise_db"] = draws.pick({0: 3, 0.5: 4, 1: 1.5, 2: 0.5})
    episodes["report_step_db"] = draws.pick({2: 6, 1: 1, 0.01: 1.5})
    episodes["reports_cqi"] = draws.chance(0.3) & (episodes["report_step_db"] == 2)


def _draw_habits(episodes: np.ndarray, draws: _Draws, traffic: str) -> None:
    delays = {1: 1.5, 2: 1, 4: 2, 6: 6, 8: 2, 12: 1, 20: 0.6, 60: 0.1, 400: 0.1}
    episodes["delay_slots"] = draws.pick(delays)
    episodes["slot"] = draws.chance(0.4) * episodes["delay_slots"]
    episodes["untimed"] = draws.chance(0.12)
    episodes["feedback_loss"] = draws.chance(0.04) * draws.between(0.05, 0.7)
    episodes["feedback_loss"][draws.chance(0.04) & (episodes["report_slots"] > 0)] = 1
    episodes["hold"] = episodes["schedule"] = episodes["duty"] = 1
    episodes["pause_chance"] = draws.chance(0.06) * draws.between(0.001, 0.05)
    episodes["decisions"] = draws.between(3000, 24_000)
    if traffic == "slot":
        # A link-level simulator, which hides nothing.
        exact = {"report_noise_db": 0, "report_step_db": 0.01, "reports_cqi": False}
        chosen = draws.chance(0.04) & (episodes["report_slots"] > 0)
        for name, value in (exact | {"report_slots": 1, "delay_slots": 1}).items():
            episodes[name][chosen] = value
    elif traffic == "scheduled":
        episodes["schedule"] = draws.pick({4: 1, 10: 1, 20: 3, 50: 1, 200: 1})
    elif traffic == "held":
        episodes["hold"] = draws.pick({2: 0.5, 5: 1, 10: 1, 20: 4, 50: 1})
        episodes["duty"] = np.where(draws.chance(0.15), draws.between(0.05, 0.7), 1)
        episodes["decisions"] = draws.between(8000, 48_000) / episodes["hold"]
    elif traffic == "long held":
        episodes["hold"] = draws.pick({100: 1, 200: 4, 400: 0.3, 1000: 0.1})
        episodes["decisions"] = draws.between(80, 600)
    else:
        episodes["duty"] = draws.between(0.003, 0.3)
        episodes["decisions"] = draws.between(500, 6000)


def _draw_faults(episodes: np.ndarray, draws: _Draws) -> None:
    """Half are on a still channel, where there is no other loss to hide behind."""
    rng, count = draws.rng, len(episodes)
    odds = {"none": 83, "floor": 4.5, "spell": 5, "hole": 3.5, "overridden": 2}
    fault = draws.pick(odds | ({"stuck": 6, "silent": 2} if episodes["report_slots"].any() else {}))
    episodes["motion"] = (fault == "none") | draws.chance(0.5)
    floor = np.where(draws.chance(0.3), draws.between(0.002, 0.2), draws.between(0.12, 0.4))
    episodes["ceilings"] = 1 - ((fault == "floor") * floor)[:, None]
    into_hole = np.arange(MOST_RUNGS) - rng.integers(4, 26, (count, 1))
    is_hole = (
        (fault == "hole")[:, None] & (into_hole >= 0) & (into_hole < rng.integers(1, 5, (count, 1)))
    )
    episodes["ceilings"] *= np.where(is_hole, rng.uniform(0, 0.7, (count, 1)), 1)
    slots = episodes["decisions"] * episodes["hold"] / episodes["duty"]
    start = draws.chance(0.8) * rng.uniform(0, 0.5, count) * slots
    episodes["spell_slots"] = np.column_stack([start, start + draws.between(0.03, 0.5) * slots])
    depth_db = np.where(fault == "spell", draws.between(12, 50), draws.between(4, 20))
    has_spell = np.isin(fault, ["spell", "stuck", "silent"])
    episodes["spell_db"] = has_spell * draws.pick({-1: 3, 0.6: 1}) * depth_db
    episodes["reports_stuck"], episodes["overridden"] = fault == "stuck", fault == "overridden"
    episodes["last_report_slot"] = np.where(fault == "silent", start + 20, 2**40)
