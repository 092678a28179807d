"""Mean + CVaR of the losses that ACK/NACK alone can give, in terms of the chance of a NACK.

Both rise with that chance, so their value at its lower bound is a lower bound.
"""

import math

from linkpilot.policies.jit import kernel


@kernel
def two_point(nack: float, ack_loss: float, nack_loss: float, level: float) -> tuple[float, float]:
    """The mean and CVaR of a loss that takes two values."""
    spread = nack_loss - ack_loss
    return ack_loss + spread * nack, ack_loss + spread * min(1.0, nack / (1 - level))


@kernel
def delivery_time(nack: float, rate: float, level: float) -> tuple[float, float]:
    """The mean and CVaR of the attempts until the first ACK, divided by the rate."""
    if nack >= 1:
        return math.inf, math.inf
    attempts, unfinished = 1.0, nack
    if nack > 1 - level:
        attempts = -((math.log1p(-level) / -math.log(nack)) // 1)
        unfinished = math.pow(nack, attempts)
    return 1 / ((1 - nack) * rate), (attempts + unfinished / ((1 - nack) * (1 - level))) / rate
