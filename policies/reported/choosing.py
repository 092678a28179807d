"""Playing the least index, and solving an arm's index only when enough about it has changed."""

import math

import numpy as np

from linkpilot.policies.always_on.ladders import optimism_at
from linkpilot.policies.always_on.plan import IN_FLIGHT_HALF_LIFE, plan_key
from linkpilot.policies.always_on.state import Record
from linkpilot.policies.bernoulli import anytime_radius
from linkpilot.policies.interface import Barred, Blocked, Floats, Ints, Records, is_barred
from linkpilot.policies.jit import borrowing, inlined, kernel
from linkpilot.policies.klinf.bounds import (
    least,
    mean_plus_cvar,
    misses_class,
    published_radius,
    quantile_index,
)
from linkpilot.policies.reported.learning import age_if_due, notice_settings, objective_of
from linkpilot.policies.reported.sketch import MOST_ATOMS, unpack


@kernel
def choose(
    links: Records,
    arms: Records,
    atoms: Records,
    blocked: Blocked,
    choices: Records,
    chosen: Ints,
    hold: int,
    all_settings: Records,
) -> None:
    settings, scratch = all_settings[0], np.empty((3, MOST_ATOMS))
    for row in range(len(choices)):
        choice = choices[row]
        slot, choice["exploring"], choice["unreachable"] = choice["slot"], False, False
        link, known = links[slot], arms[slot]
        notice_settings(link, known, settings)
        age_if_due(link, known, atoms[slot], settings)
        key = plan_key(settings["key"], blocked, slot, hold)
        if key != link["plan_key"]:
            link["plan_key"], link["is_current"] = key, False
        for turn in range(chosen.shape[1]):
            if not link["is_current"]:
                for index, arm in enumerate(known):
                    if arm["staleness"] >= 1 and arm["size"] > 0:
                        _solve(arm, atoms[slot, index], settings, link["epoch"], scratch)
                _rank(link, known, blocked[slot], optimism_at(hold))
            chosen[row, turn], choice["fallback"] = link["best"], link["fallback"]
            choice["exploring"] |= (
                link["best"] != link["fallback"] or not known[link["best"]]["size"]
            )
            _issue(link, known)


@borrowing
def _solve(arm: Record, sketch: Records, settings: Record, epoch: float, scratch: Floats) -> None:
    size, count, power = arm["size"], np.float64(arm["count"]), settings["power"]
    losses, weights, heights = scratch[0, :size], scratch[1, :size], scratch[2, :size]
    objective, unit = objective_of(settings), settings["unit"]
    radius = anytime_radius(count, 1 / epoch)
    unpack(arm, sketch, unit, losses, weights)
    if power > 0:
        radius = published_radius(count, math.log(epoch) + 2 * math.log(math.log(epoch)))
        arm["contradicts"] = misses_class((losses, weights, radius, heights), power)
        if arm["contradicts"]:
            # The published index would be infinite, and the arm never tried again.
            unit *= _moment_unit(losses, weights, power)
            unpack(arm, sketch, unit, losses, weights)
    arm["index"] = unit * least(objective, (losses, weights, radius, heights), (0.0, power))
    arm["estimate"] = unit * mean_plus_cvar(objective, losses, weights)
    # A few dozen losses place the quantile badly; the regret needs it steadier than that.
    quantile = unit * losses[quantile_index(weights, settings["level"])]
    arm["value_at_risk"] += (quantile - arm["value_at_risk"]) * max(0.1, 1 / (arm["total"] + 1))
    arm["staleness"] = 0.0


@borrowing
def _moment_unit(losses: Floats, weights: Floats, power: float) -> float:
    """The root of the losses' own moment. Taken in steps, since the moment itself may overflow."""
    largest, moment = max(abs(losses[0]), abs(losses[-1])), 0.0
    for index, loss in enumerate(losses):
        moment += weights[index] * math.pow(abs(loss) / largest, power)
    return float(largest * math.pow(moment, 1 / power))


@borrowing
def _rank(link: Record, arms: Records, barred: Barred, optimism: float) -> None:
    """Set the arm with the least index, and as the fallback the one that looks best for sure."""
    lowest, fewest, safest = math.inf, math.inf, math.inf
    for index, arm in enumerate(arms):
        if is_barred(barred, index):
            continue
        hope, fear = (math.inf if _is_swamped(arm) else -math.inf), math.inf
        if arm["size"] > 0:
            doubt = arm["estimate"] - arm["index"]
            hope = arm["estimate"] - (0.0 if _is_swamped(arm) else optimism * doubt)
            fear = arm["estimate"] + doubt
        tries = arm["count"] + arm["in_flight"]
        if fear < safest or fewest == math.inf:
            link["fallback"], safest = index, fear
        if hope < lowest or (hope == lowest and tries < fewest) or fewest == math.inf:
            link["best"], lowest, fewest = index, hope, tries
    link["is_current"] = lowest < math.inf


@inlined
def _is_swamped(arm: Record) -> bool:
    return bool(arm["in_flight"] >= max(1.0, arm["count"]))


@borrowing
def _issue(link: Record, arms: Records) -> None:
    arm = arms[link["best"]]
    arm["in_flight"] += 1
    link["since_expiry"] += 1
    if _is_swamped(arm):
        link["is_current"] = False
    if link["since_expiry"] >= IN_FLIGHT_HALF_LIFE:
        link["since_expiry"], link["is_current"] = 0, False
        for each in arms:
            each["in_flight"] //= 2
