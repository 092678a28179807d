"""The critic, which says how a link will fare from a decision on, as rollouts call it.

It is told what the channel is about to do. No decision can change that, so it takes much of the
luck out of an advantage and leaves what the decision did.
"""

import math

import numpy as np
from closed_loop import snr_db_at

from linkpilot.policies.jit import inlined
from linkpilot.policies.tracker.history import DB_STEP
from linkpilot.policies.tracker.lanes import LANES, if_positive, sqrt
from linkpilot.policies.tracker.layers import activate, feed, layer_field, weighed
from linkpilot.policies.tracker.network import MOST_INPUT, SPACE, TRAITS_AT
from linkpilot.policies.tracker.normal import log
from linkpilot.policies.tracker.packing import gathered, load, scratch, store

# It sees all that the network's fast part does, its last hidden layer, and 16 secrets.
CRITIC_LAYERS = {"first": (SPACE + LANES - TRAITS_AT, 64), "second": (64, 32), "last": (32, LANES)}
CRITIC = np.dtype([(name, layer_field(*shape)) for name, shape in CRITIC_LAYERS.items()])
HORIZON_SECRET, USUAL_VALUE = 2, 30.0

_HORIZON = 100.0  # decisions, when each is used once
_TRACE = 1.3  # as a power of the discount
_USUAL_SWING_DB = 1.2
_FORESIGHT = 250  # decisions beyond the last turn
_LADDER_DB = (-9.0, 28.0)
# The secrets after the first three: levels, then how much they change and how much they fall.
_MEMORIES = np.array([1, 1, 1, 1, 1, 4, 10, 22, 45, 100, 4, 12, 35, 100, 12, 40], np.float32)
_IS_LEVEL = np.array([0] * 3 + [1] * 7 + [0] * 6, np.float32)


@inlined
def foretell(run, series_db, futures):
    """Fill futures[turn] with averages over what follows that turn, the first being now."""
    stride, averages = run.hold / run.duty, 0 * load(_MEMORIES, 0)
    for turn in range(len(futures) // LANES + _FORESIGHT, -1, -1):
        slot = run.slot + int((turn + 0.5) * stride)
        now = _on_ladder(snr_db_at(run, series_db, slot))
        known = _on_ladder(snr_db_at(run, series_db, max(slot - run.delay_slots - int(stride), 0)))
        change, fall = abs(now - known), max(known - now, 0.0)
        levels = (known, now, now, now, now, now, now)
        values = gathered((0, 0, 0, *levels, change, change, change, change, fall, fall))
        averages += (values - averages) / load(_MEMORIES, 0) + 1e-6
        if turn < len(futures) // LANES:
            store(futures, turn * LANES, averages)


@inlined
def _on_ladder(snr_db):
    return min(max(snr_db, _LADDER_DB[0]), _LADDER_DB[1])


@inlined
def criticise(link, run, player, critic, plan, future):
    """The discounted sum of the rewards to come, and the discount."""
    # News lasts longer on a calm link, where the rewards to come are also less noisy.
    calm = min(max(_USUAL_SWING_DB / (link.own.swing * DB_STEP + 0.1), 0.8), 5.0)
    horizon = _HORIZON * calm / run.hold**0.35 / (1 if run.duty == 1 else 1.5)
    rate, price = link.ladder[link.own.steady_rung].rate, plan.price / player.usual_rate
    scales = gathered((player.usual_rate / rate, (price + 0.02) ** 0.5, horizon / _HORIZON))
    apart = (future - _on_ladder(plan.counsel.origin_db)) / (plan.counsel.unit_db + 1)
    told = if_positive(load(_IS_LEVEL, 0), apart, 1.5 * sqrt(future) - 1)
    feed(player.space, SPACE, if_positive(scales, log(scales), told), -MOST_INPUT, MOST_INPUT)
    hidden, outputs = scratch(64, np.int16), scratch(LANES, np.float32)
    activate(hidden, 0, weighed(critic.first, player.space, TRAITS_AT))
    activate(hidden, 0, weighed(critic.second, hidden, 0))
    store(outputs, 0, weighed(critic.last, hidden, 0)[0])
    lasting = USUAL_VALUE * horizon / _HORIZON * math.exp(min(max(outputs[1], -5.0), 3.0))
    return outputs[0] - lasting, horizon / (horizon + 1)


@inlined
def find_advantages(rewards, values, discounts):
    """Generalised advantage estimation. The advantages take the rewards' place."""
    advantage = rewards[-1] = 0.0
    for turn in range(len(rewards) - 2, -1, -1):
        discount = discounts[turn]
        ahead = discount * (values[turn + 1] + discount**_TRACE * advantage)
        advantage = rewards[turn] = rewards[turn] + ahead - values[turn] if discount else 0.0
