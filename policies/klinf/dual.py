"""The Lagrangian dual of the least, or greatest, E φ_z(X) over a KL ball.

With φ_z(y) = α₁y + α₂(z + (y − z)₊ / (1 − π)), mean + CVaR is the least E φ_z(X) over z. Every
value of a dual variable gives a valid bound, so stopping early is safe.
"""

import math

from linkpilot.policies.interface import Floats
from linkpilot.policies.jit import borrowing, inlined, kernel

Objective = tuple[float, float, float]
"""The mean's weight α₁, CVaR's weight α₂ and its level π."""

Ball = tuple[Floats, Floats, float, Floats]
"""Rising atoms, weights that sum to 1, a radius in nats, and scratch space as long as the atoms."""

Support = tuple[float, float]
"""(edge, 0): no loss lies beyond the edge. (0, P): E|X|^P <= 1."""

LEAST, GREATEST = 1.0, -1.0
_MOST_STEPS = 60
_PRICE_TOLERANCE = 1e-8


@inlined
def penalised(objective: Objective, z: float, loss: float) -> float:
    """φ_z(loss)."""
    mean_weight, cvar_weight, level = objective
    return mean_weight * loss + cvar_weight * (z + max(loss - z, 0.0) / (1 - level))


@borrowing
def least_mean(heights: Floats, weights: Floats, radius: float) -> tuple[float, float]:
    """The least mean of heights >= 0 over the ball, if mass may also move to height 0.

    It is the greatest exp(Σ w ln(height + t) − radius) − t over t >= 0. Returns it, and that t.
    """
    mean, lowest, variance = 0.0, math.inf, 0.0
    for index, height in enumerate(heights):
        mean, lowest = mean + weights[index] * height, min(lowest, height)
    if not mean > 0:
        return mean, 0.0
    if lowest > 0:
        value, divergence, _ = _tilt(heights, weights, radius, mean, 0.0)
        if divergence <= radius:
            return value, 0.0
    for index, height in enumerate(heights):
        variance += weights[index] * (height / mean - 1) ** 2
    shift = mean * max(math.sqrt(variance / (2 * radius)) - 1, 0.1)
    low, high, best, best_shift = 0.0, math.inf, -math.inf, shift
    for _ in range(_MOST_STEPS):
        value, divergence, slope = _tilt(heights, weights, radius, mean, shift)
        if value > best:
            best, best_shift = value, shift
        if abs(divergence - radius) < 1e-5 * min(radius, 1.0) or shift < 1e-14 * mean:
            break
        low, high = (shift, high) if divergence > radius else (low, shift)
        step = math.log(radius / divergence) * divergence / slope if divergence > 0 else -5.0
        shift *= math.exp(min(max(step, -5.0), 5.0))
        if not low < shift < high:
            if not (low > 0 and high < math.inf):
                break
            shift = math.sqrt(low) * math.sqrt(high)
    return max(best, 0.0), best_shift


@borrowing
def _tilt(
    heights: Floats, weights: Floats, radius: float, mean: float, shift: float
) -> tuple[float, float, float]:
    """The dual's value at a shift, the KL that it spends, and that KL's slope in ln(shift)."""
    unit, logs, first, second = mean + shift, 0.0, 0.0, 0.0
    for index, height in enumerate(heights):
        inverse = unit / (height + shift)
        logs -= weights[index] * math.log(inverse)
        first += weights[index] * inverse
        second += weights[index] * inverse * inverse
    value = mean + unit * math.expm1(logs - radius)
    return value, logs + math.log(first), (first - second / first) * shift / unit


@borrowing
def extreme_at(
    z: float, side: float, objective: Objective, ball: Ball, support: Support, enough: float
) -> float:
    """The LEAST or GREATEST E φ_z(X). A least value may be cut short once it reaches `enough`."""
    atoms, weights, radius, heights = ball
    edge, power = support
    if power > 0:
        return side * _best_price(z, side, objective, ball, power, enough)
    base = penalised(objective, z, edge)
    for index, atom in enumerate(atoms):
        heights[index] = max(side * (penalised(objective, z, atom) - base), 0.0)
    return base + side * least_mean(heights, weights, radius)[0]


@borrowing
def _best_price(
    z: float, side: float, objective: Objective, ball: Ball, power: float, enough: float
) -> float:
    """Maximise over the moment bound's price: bracket the root of the slope, then close in."""
    scale = objective[0] + objective[1]
    log_price, stride = math.log(scale / power), power - 1
    low, high, low_excess, high_excess, best = -math.inf, math.inf, 0.0, 0.0, -math.inf
    for step in range(_MOST_STEPS):
        value, moment = _priced(math.exp(log_price), z, side, objective, ball, power)
        best = value if value > best else best
        if not moment <= 1:  # NaN too: so low a price overflows
            low, low_excess = log_price, math.log(moment)
        else:
            high, high_excess = log_price, math.log(moment)
        gap = abs(moment - 1) * (math.exp(high) - math.exp(low))
        if best >= enough or gap < _PRICE_TOLERANCE * scale or abs(log_price) > 200:
            break
        if math.isinf(high - low):
            log_price += stride if math.isinf(high) else -stride
            stride *= 2
        else:
            blend = low_excess / (low_excess - high_excess)
            log_price = low + (high - low) * (blend if step % 3 < 2 and 0 < blend < 1 else 0.5)
    return best


@borrowing
def _priced(
    price: float, z: float, side: float, objective: Objective, ball: Ball, power: float
) -> tuple[float, float]:
    """The dual at one price, and E|X|^P under the distribution that attains it."""
    atoms, weights, radius, heights = ball
    haven = _haven(price, z, side, objective, power)
    haven_moment = math.pow(abs(haven), power)
    base = side * penalised(objective, z, haven) + price * haven_moment
    for index, atom in enumerate(atoms):
        cost = side * penalised(objective, z, atom) + price * _raised(atom, power)
        heights[index] = max(cost - base, 0.0)
    value, shift = least_mean(heights, weights, radius)
    kept, moment = 0.0, 0.0
    for index, atom in enumerate(atoms):
        if value + shift > 0:
            mass = (value + shift) * weights[index] / (heights[index] + shift)
            kept, moment = kept + mass, moment + mass * _raised(atom, power)
    moment = moment / kept if shift > 0 else moment + max(1 - kept, 0.0) * haven_moment
    return base - price + value, moment


@inlined
def _raised(loss: float, power: float) -> float:
    return loss * loss if power == 2 else math.pow(abs(loss), power)


@kernel
def _haven(price: float, z: float, side: float, objective: Objective, power: float) -> float:
    """The loss at which side × φ_z + price × |y|^P is least: where the ball sends spare mass."""
    mean_weight, cvar_weight, level = objective
    near = math.pow(mean_weight / (price * power), 1 / (power - 1))
    far = math.pow((mean_weight + cvar_weight / (1 - level)) / (price * power), 1 / (power - 1))
    if side == LEAST:
        return min(max(z, -far), -near)
    at_near = penalised(objective, z, near) - price * math.pow(near, power)
    at_far = penalised(objective, z, far) - price * math.pow(far, power)
    return near if at_near >= at_far else far
