"""Mean + CVaR in the form of Rockafellar and Uryasev, with a running value at risk (VaR).

    α₁ mean + α₂ CVaR = min over z of E[α₁ L + α₂ z + β (L − z)₊]

Once z is fixed this is a plain mean, and each decision can minimise it alone. But z must not be
read off what the link has delivered: a link that aims at z delivers z, so any z would confirm
itself. Instead each candidate is credited with the best that every recent decision could have
expected under it, and the one with the most credit is the VaR.

A VaR is held as a rate. For delivery time it is the rate at which one attempt takes that long.
"""

from linkpilot.policies.interface import Records
from linkpilot.policies.jit import borrowing, inlined
from linkpilot.policies.objectives.calibration import nack_odds_factor
from linkpilot.policies.objectives.history import Row, kept_after
from linkpilot.policies.objectives.settings import DELIVERY_TIME

# With no reason to go faster than its VaR, a link would never learn that it could.
_LEAST_MEAN_WEIGHT = 0.15
_PROBE_RISE = 1.2  # a probe asks whether the delivered rate could be this many times higher
_LEAST_CHANCE = 0.05  # of an arm that counts towards a candidate's credit
_MORE_RELIABLE = 0.0005  # than every faster arm, for the same
_ROUNDING = 1e-9


@inlined
def _running_var(settings: Row, history: Records) -> float:
    best = 0
    for index in range(settings.candidate_count):
        best = index if history[index].value > history[best].value else best
    return float(settings.candidates[best])


@borrowing
def weigh_by_var(settings: Row, history: Records, arms: Records, usual: int, probing: bool) -> None:
    """Worths are scaled so that a sure ACK on the `usual` arm is worth its rate plus the price."""
    var, rate = _running_var(settings, history), arms[usual].rate
    if probing and settings.kind != DELIVERY_TIME:
        var *= _PROBE_RISE
    scale = rate * (1 + settings.price) / _worth(settings, var, rate, 1.0)
    odds = nack_odds_factor(history)
    for arm in arms:
        correction = 1 / (arm.chance + (1 - arm.chance) * odds)
        arm.calibrated = min(arm.chance * correction, 1.0)
        arm.worth = scale * correction * _worth(settings, var, arm.rate, arm.calibrated)


@borrowing
def credit_candidates(settings: Row, history: Records, arms: Records, uses: float) -> None:
    """Add a decision that was made on the arms as last weighed, for this many uses."""
    count, most_chance = 0, 0.0
    for place in range(len(arms)):
        chance = arms[arms[place].by_rate].calibrated
        if chance > max(most_chance + _MORE_RELIABLE, _LEAST_CHANCE):
            arms[count].by_chance, most_chance = arms[place].by_rate, chance
            count += 1
    kept = kept_after(uses)
    for index in range(settings.candidate_count):
        row, var = history[index], settings.candidates[index]
        if settings.kind == DELIVERY_TIME:
            # The loss is that of a packet, and packets end as often as attempts succeed.
            value = -most_chance * _least_time(settings, var, arms, count) * settings.top_rate
        else:
            value = _most_delivered(settings, var, arms, count) / settings.top_rate
        before = row.value if row.key == settings.key else 0.0
        row.value, row.key = kept * (before + uses * value / (1 + settings.price)), settings.key


@inlined
def _worth(settings: Row, var: float, rate: float, chance: float) -> float:
    """Delivery time is not linear in the chance: worth × chance is one over it."""
    if settings.kind == DELIVERY_TIME:
        return 1 / _time_per_attempt(settings, var, rate, chance)
    mean_weight = max(settings.mean_weight, _LEAST_MEAN_WEIGHT)
    return float(mean_weight * rate + settings.tail_weight * min(rate, var))


@inlined
def _most_delivered(settings: Row, var: float, arms: Records, count: int) -> float:
    """The best arm's objective under this VaR, negated, for the loss −(the rate delivered)."""
    most = 0.0
    for place in range(count):
        arm = arms[arms[place].by_chance]
        worth = settings.mean_weight * arm.rate + settings.tail_weight * min(arm.rate, var)
        most = max(most, worth * arm.calibrated)
    return float(most - settings.price * var)


@inlined
def _least_time(settings: Row, var: float, arms: Records, count: int) -> float:
    least = 0.0
    for place in range(count):
        arm = arms[arms[place].by_chance]
        fixed, attempt = settings.cvar_weight / var, 1 / arm.rate
        surest = settings.mean_weight * attempt + settings.tail_weight * max(attempt - 1 / var, 0.0)
        if place > 0 and fixed + surest >= least:
            break  # neither this arm nor a slower one could do better with no NACK at all
        time = _time_per_attempt(settings, var, arm.rate, arm.calibrated) / arm.calibrated
        least = time if place == 0 else min(least, time)
    return least


@inlined
def _time_per_attempt(settings: Row, var: float, rate: float, chance: float) -> float:
    """A packet's objective under this VaR, times the chance, so that it is finite at 0."""
    attempts = min(rate / var, 1e9)  # that fit within the VaR
    whole = int(attempts + _ROUNDING)
    beyond = (1 - chance) ** whole * (1 - (attempts - whole) * chance)
    within = settings.mean_weight + settings.cvar_weight * attempts * chance
    return float((within + settings.tail_weight * beyond) / rate)
