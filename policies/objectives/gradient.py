"""A concave distortion's gradient at a link's running distribution of delivered rates.

With S(x) the share of transmissions that delivered more than x, U = ∫ h(S(x)) dx, and one more
ACK at rate r adds in proportion to w(r) = ∫₀ʳ h'(S(x)) dx. Playing the largest w × chance is a
Frank–Wolfe step, so the running distribution approaches the best mixture. It is also the paper's
undersampling: an arm that has had less than its share is worth more.
"""

from linkpilot.policies.distortions import distort
from linkpilot.policies.interface import Records
from linkpilot.policies.jit import borrowing, inlined
from linkpilot.policies.objectives.history import Row

_LEAST_SLOPE = 0.02  # where h is flat, goodput decides
# Against the past. At 1, a schedule would repay all that the past owes an arm in one burst.
_SCHEDULE_WEIGHT = 10.0


@inlined
def note_planned(arm: Row, uses: float) -> None:
    arm.planned += _SCHEDULE_WEIGHT * uses
    arm.planned_acks += _SCHEDULE_WEIGHT * uses * arm.chance


@borrowing
def weigh_by_gradient(settings: Row, history: Records, arms: Records) -> None:
    """The schedule so far counts as sent, which interleaves a mixture's arms within it."""
    sent, above = 1e-9, 0.0
    for index in range(len(arms)):
        sent += history[index].sent + arms[index].planned
        above += history[index].acked + arms[index].planned_acks
    slope, worth, rate = _slope(settings, above / sent), 0.0, 0.0
    for place in range(len(arms) - 1, -1, -1):
        index = arms[place].by_rate
        arm = arms[index]
        worth += (arm.rate - rate) * slope
        arm.worth, rate = worth, arm.rate
        acked = history[index].acked + arm.planned_acks
        if acked > 0:
            above -= acked
            slope = _slope(settings, above / sent)


@inlined
def _slope(settings: Row, chance: float) -> float:
    """Over a chord, which rounds off upper-tail's kink and bounds power's slope at 0."""
    chance = min(max(chance, 0.0), 1.0)
    low, high = max(chance - settings.chord, 0.0), min(chance + settings.chord, 1.0)
    kind, parameter = settings.kind, settings.parameter
    rise = distort(kind, parameter, high) - distort(kind, parameter, low)
    return float(rise / (high - low) + _LEAST_SLOPE)
