"""Taking in losses: the sketch, change detection, forgetting and the estimate of regret.

With a moment bound the policy is the published one, which takes losses as independent and as they
are: it neither forgets nor looks for change.
"""

import math

import numpy as np

from linkpilot.policies.always_on.memory import OLDEST_ROW, weighed
from linkpilot.policies.always_on.regret import LARGEST_REVISION, REGRET_PERIOD, SETTLING_PERIODS
from linkpilot.policies.always_on.state import Record
from linkpilot.policies.interface import Barred, Blocked, Records, is_barred
from linkpilot.policies.jit import borrowing, inlined
from linkpilot.policies.klinf.dual import Objective, penalised
from linkpilot.policies.reported.ceiling import nack_loss, raise_ceiling, renew_ceiling
from linkpilot.policies.reported.forecast import track
from linkpilot.policies.reported.silence import note_outcome
from linkpilot.policies.reported.sketch import NACK, add, fade, surprise

_GROWTH_PER_SOLVE = 0.05  # this share of an arm's weight may be new before it is solved again
_ALARM_NATS = 12.0
_HINT = 1.0  # outcomes that survive a change
# An arm's half-life, in its link's outcomes, grows with its own count: close rivals keep the long
# records that telling them apart needs, while an arm dismissed on a few losses is soon retried.
_LEAST_HALF_LIFE, _HALF_LIFE_PER_COUNT, _MOST_HALF_LIFE = 1000.0, 32.0, 200_000.0
_FEW_IN_TAIL, _DRIFT = 5.0, 3.0  # outcomes; distances from an estimate to its bound
_ROOM = 1.5  # such distances by which a dismissed arm stays behind
_AGEING_PERIOD = 256.0  # outcomes
_MOST_COUNT = 2.0**22  # float32 weights stop growing at four times this


@inlined
def objective_of(settings: Record) -> Objective:
    return settings["mean_weight"], settings["cvar_weight"], settings["level"]


@borrowing
def observe(
    links: Records,
    arms: Records,
    atoms: Records,
    blocked: Blocked,
    outcomes: Records,
    all_settings: Records,
) -> None:
    settings = all_settings[0]
    for outcome in outcomes:
        slot, outcome["regret"] = outcome["slot"], 0.0
        link, arm, sketch = links[slot], arms[slot, outcome["arm"]], atoms[slot, outcome["arm"]]
        notice_settings(link, arms[slot], settings)
        note_outcome(link, arms[slot], outcome["arm"])
        if math.isnan(outcome["loss"]):
            acks, nacks = weighed(outcome)
            parts = (0.0, acks), (NACK if settings["power"] == 0 else 1.0, nacks)
        else:
            parts = (outcome["loss"] - settings["floor"], 1.0), (0.0, 0.0)
        if settings["power"] == 0 and _signals_change(arm, sketch, parts):
            outcome["regret"] = _book_regret(link, arms[slot], blocked[slot])
            fade(arm, sketch, _HINT / max(arm["count"], _HINT))
            arm["rise"] = arm["fall"] = arm["spike"] = arm["deviation"] = 0.0
            _clear_totals(link, arms[slot])
        for loss, weight in parts:
            if weight > 0:
                _learn(link, arms[slot], atoms[slot], outcome["arm"], settings, loss, weight)
        if _has_drifted(arm, settings["level"]):
            _clear_totals(link, arms[slot])
        if link["uncounted"] >= min(REGRET_PERIOD, link["outcomes"] / 4):
            outcome["regret"] += _book_regret(link, arms[slot], blocked[slot])
        # For a link that reports and never asks.
        if link["unaged"] >= 16 * (_AGEING_PERIOD + arms.shape[1]):
            age_if_due(link, arms[slot], atoms[slot], settings, 1.0)


@borrowing
def notice_settings(link: Record, arms: Records, settings: Record) -> None:
    if link["settings_key"] != settings["key"]:
        link["settings_key"] = settings["key"]
        _drop_indices(link, arms)
        _clear_totals(link, arms)


@borrowing
def _signals_change(
    arm: Record, sketch: Records, parts: tuple[tuple[float, float], tuple[float, float]]
) -> bool:
    if arm["size"] == 0:
        return False
    rise = fall = spike = row = 0.0
    for loss, weight in parts:
        if weight > 0:
            risen, fallen, spiked = surprise(arm, sketch, loss)
            rise, fall = rise + weight * risen, fall + weight * fallen
            spike, row = spike + weight * spiked, row + weight
    # A row can contradict only as much as was known before it.
    trust = arm["count"] / (arm["count"] + row)
    arm["rise"] = max(0.0, arm["rise"] + trust * rise)
    arm["fall"] = max(0.0, arm["fall"] + trust * fall)
    arm["spike"] = max(0.0, arm["spike"] + trust * spike)
    return bool(max(arm["rise"], arm["fall"], arm["spike"]) > _ALARM_NATS)


@borrowing
def _learn(
    link: Record,
    arms: Records,
    atoms: Records,
    index: int,
    settings: Record,
    loss: float,
    weight: float,
) -> None:
    arm, sketch = arms[index], atoms[index]
    counted = loss if settings["power"] > 0 else _counted(link, loss)
    if arm["count"] * (1 - settings["level"]) < 0.1:
        arm["value_at_risk"] = max(counted, arm["value_at_risk"]) if arm["size"] else counted
    add(arm, sketch, loss, weight, settings)
    if settings["power"] == 0 and 0 < loss < NACK:
        raise_ceiling(link, arms, atoms, index, loss)
        track(link, arm, _counted(link, loss))
    arm["total_cost"] += weight * penalised(objective_of(settings), arm["value_at_risk"], counted)
    arm["total"] += weight
    arm["in_flight"] = max(arm["in_flight"] - math.ceil(weight), 0)
    arm["staleness"] += weight / (arm["count"] * _GROWTH_PER_SOLVE)
    if arm["staleness"] >= 1:
        link["is_current"] = False
    if arm["count"] > _MOST_COUNT:
        fade(arm, sketch, 0.5 * _MOST_COUNT / arm["count"])
    link["outcomes"] += weight
    link["uncounted"] += weight
    link["unaged"] += min(weight, OLDEST_ROW)


@inlined
def _counted(link: Record, loss: float) -> float:
    return min(loss, nack_loss(link)) if link["ceiling"] > 0 or loss == NACK else loss


@borrowing
def age_if_due(
    link: Record, arms: Records, atoms: Records, settings: Record, optimism: float
) -> None:
    """Called before a decision, so that a history sent in one go fades evenly.

    Records fade more slowly where retrying costs more: with many arms, or under a `hold`.
    """
    if link["outcomes"] > link["epoch"]:
        link["epoch"] = 2.0 ** max(math.ceil(math.log2(link["outcomes"])), 2)
        _drop_indices(link, arms)
    crowd = max(1.0, len(arms) / 16) / optimism
    if link["unaged"] < _AGEING_PERIOD * crowd:
        return
    unaged, link["unaged"] = min(link["unaged"], _LEAST_HALF_LIFE * crowd), 0.0
    if settings["power"] == 0:
        link["is_current"] = False
        best = arms[link["fallback"]]
        for index, arm in enumerate(arms):
            half_life = min(
                max(_HALF_LIFE_PER_COUNT * arm["count"], _LEAST_HALF_LIFE), _MOST_HALF_LIFE
            )
            kept = min(0.5 ** (unaged / (half_life * crowd)), _needed_to_dismiss(arm, best))
            fade(arm, atoms[index], kept)
            arm["staleness"] += (1 - kept) / _GROWTH_PER_SOLVE
        renew_ceiling(link, arms, atoms)


@inlined
def _needed_to_dismiss(arm: Record, best: Record) -> float:
    """The share of its record that keeps an arm behind the best, with room to spare.

    A former leader would otherwise go untried for as long as its whole record takes to fade.
    """
    gap, doubt = arm["estimate"] - best["estimate"], arm["estimate"] - arm["index"]
    if arm["staleness"] >= 1 or not gap > 0:
        return 1.0
    return float(max((_ROOM * doubt / gap) ** 2, 0.25))


@borrowing
def _drop_indices(link: Record, arms: Records) -> None:
    link["is_current"] = False
    for arm in arms:
        arm["staleness"] = 1.0


@inlined
def _has_drifted(arm: Record, level: float) -> bool:
    """Whether an arm's totals describe a past that forgetting has left behind, with no alarm."""
    if arm["staleness"] >= 1 or min(arm["total"], arm["count"]) * (1 - level) < _FEW_IN_TAIL:
        return False
    drift = abs(arm["total_cost"] / arm["total"] - arm["estimate"])
    return bool(drift > _DRIFT * (arm["estimate"] - arm["index"]) and arm["total"] > arm["count"])


@borrowing
def _book_regret(link: Record, arms: Records, barred: Barred) -> float:
    """Revise Σ pulls × (the arm's objective − the best arm's), and return what that adds."""
    cost, pulls, most_pulls, least = 0.0, 0.0, 0.0, np.inf
    for index, arm in enumerate(arms):
        cost, pulls = cost + arm["total_cost"], pulls + arm["total"]
        most_pulls = most_pulls if is_barred(barred, index) else max(most_pulls, arm["total"])
    for index, arm in enumerate(arms):
        # A few losses miss the tail, so a seldom used arm is not taken for the best.
        if arm["total"] > most_pulls / 4 and not is_barred(barred, index):
            least = min(least, arm["total_cost"] / arm["total"])
    gain, link["least_cost"] = link["least_cost"] - least, least
    if gain > LARGEST_REVISION * abs(least) and pulls > SETTLING_PERIODS * REGRET_PERIOD:
        _clear_totals(link, arms)  # the optimum has moved, which is no regret of the past
        return 0.0
    before, link["uncounted"] = link["regret"], 0.0
    link["regret"] = cost - pulls * least if most_pulls > 0 else before
    return float(link["regret"] - before)


@borrowing
def _clear_totals(link: Record, arms: Records) -> None:
    link["regret"] = link["uncounted"] = 0.0
    for arm in arms:
        arm["total"] = arm["total_cost"] = 0.0
