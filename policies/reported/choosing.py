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
from linkpilot.policies.reported.ceiling import limit_losses, nack_loss, renew_ceiling
from linkpilot.policies.reported.forecast import decay_deviations, forecast_ratio, forecast_weight
from linkpilot.policies.reported.learning import age_if_due, notice_settings, objective_of
from linkpilot.policies.reported.silence import due_probe, note_advice, time_out_if_due
from linkpilot.policies.reported.sketch import MOST_ATOMS, unpack

_OPTIMISM = 0.2  # of the anytime threshold; forgetting insures against the rest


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
    scales, optimism = np.ones(arms.shape[1]), optimism_at(hold)
    for row in range(len(choices)):
        choice = choices[row]
        slot, choice["exploring"], choice["unreachable"] = choice["slot"], False, False
        link, known = links[slot], arms[slot]
        notice_settings(link, known, settings)
        age_if_due(link, known, atoms[slot], settings, optimism)
        key = plan_key(settings["key"], blocked, slot, hold)
        if key != link["plan_key"]:
            link["plan_key"], link["is_current"] = key, False
        if settings["power"] == 0:
            time_out_if_due(link, known[link["best"]])
        is_appraised = False
        for turn in range(chosen.shape[1]):
            if not link["is_current"]:
                if not is_appraised:
                    _appraise(link, known, atoms[slot], settings, scratch, scales)
                    is_appraised = True
                _rank(link, known, blocked[slot], settings, optimism, scales)
            probed = due_probe(link, known, blocked[slot], hold)
            played = link["best"] if probed < 0 else probed
            chosen[row, turn], choice["fallback"] = played, link["fallback"]
            choice["exploring"] |= played != link["fallback"] or not known[played]["size"]
            _issue(link, known, played)
        note_advice(link, known, chosen[row], hold)


@borrowing
def _appraise(
    link: Record, arms: Records, atoms: Records, settings: Record, scratch: Floats, scales: Floats
) -> None:
    """Solve the stale indices, and write the factor by which the forecast scales each arm."""
    if settings["power"] == 0 and link["ceiling"] == 0:
        renew_ceiling(link, arms, atoms)  # a link stored without one has it in its records
    decay_deviations(link, arms)
    weight = forecast_weight(link)
    for index, arm in enumerate(arms):
        if arm["staleness"] >= 1 and arm["size"] > 0:
            _solve(link, arm, atoms[index], settings, scratch)
        scales[index] = 1.0
        if weight > 0:
            scales[index] = forecast_ratio(arm, atoms[index], settings, nack_loss(link)) ** weight


@borrowing
def _solve(link: Record, arm: Record, sketch: Records, settings: Record, scratch: Floats) -> None:
    size, count, power = arm["size"], np.float64(arm["count"]), settings["power"]
    losses, weights, heights = scratch[0, :size], scratch[1, :size], scratch[2, :size]
    objective, unit, epoch = objective_of(settings), settings["unit"], link["epoch"]
    unpack(arm, sketch, unit, losses, weights)
    if power > 0:
        radius = published_radius(count, math.log(epoch) + 2 * math.log(math.log(epoch)))
        arm["contradicts"] = misses_class((losses, weights, radius, heights), power)
        if arm["contradicts"]:
            # The published index would be infinite, and the arm never tried again.
            unit *= _moment_unit(losses, weights, power)
            unpack(arm, sketch, unit, losses, weights)
    else:
        radius = _OPTIMISM * anytime_radius(count, 1 / epoch)
        limit_losses(link, arm, sketch, losses)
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
def _rank(
    link: Record, arms: Records, barred: Barred, settings: Record, optimism: float, scales: Floats
) -> None:
    """Set the arm with the least index, and as the fallback the one that looks best for sure."""
    lowest, fewest, safest = math.inf, math.inf, math.inf
    # If every arm is silent, it is the feedback that has stopped, or there is nothing to lose.
    all_silent = True
    for index, arm in enumerate(arms):
        all_silent = all_silent and (arm["is_silent"] or is_barred(barred, index))
    for index, arm in enumerate(arms):
        if is_barred(barred, index) or (arm["is_silent"] and not all_silent):
            continue
        hope, fear = (math.inf if _is_swamped(arm) else -math.inf), math.inf
        if arm["size"] > 0:
            doubt = arm["estimate"] - arm["index"]
            hope = arm["estimate"] if _is_swamped(arm) else _tempered(arm, settings, optimism)
            hope, fear = scales[index] * hope, scales[index] * (arm["estimate"] + doubt)
        tries = arm["count"] + arm["in_flight"]
        if fear < safest or fewest == math.inf:
            link["fallback"], safest = index, fear
        if hope < lowest or (hope == lowest and tries < fewest) or fewest == math.inf:
            link["best"], lowest, fewest = index, hope, tries
    link["is_current"] = lowest < math.inf


@borrowing
def _tempered(arm: Record, settings: Record, optimism: float) -> float:
    """A value this share of the way from the estimate to the index."""
    if settings["power"] > 0 or arm["estimate"] == 0:
        return float(arm["estimate"] - optimism * (arm["estimate"] - arm["index"]))
    if optimism == 1:
        return float(arm["index"])
    # By ratio, so that it still sinks to the floor as the record fades, and the arm is retried.
    return float(arm["estimate"] * (max(arm["index"], 0.0) / arm["estimate"]) ** optimism)


@inlined
def _is_swamped(arm: Record) -> bool:
    return bool(arm["in_flight"] >= max(1.0, arm["count"]))


@borrowing
def _issue(link: Record, arms: Records, played: int) -> None:
    arm = arms[played]
    arm["in_flight"] += 1
    link["since_expiry"] += 1
    if _is_swamped(arm):
        link["is_current"] = False
    if link["since_expiry"] >= IN_FLIGHT_HALF_LIFE:
        link["since_expiry"], link["is_current"] = 0, False
        for each in arms:
            each["in_flight"] //= 2
