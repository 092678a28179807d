"""Other Wi-Fi rate controllers. Each rule plays one whole run, and hears outcomes at once."""

import math

import numpy as np
from numpy.random import Generator

from linkpilot.api.columns import Floats
from linkpilot.policies.jit import kernel
from linkpilot.sim_client.arena.wifi.medium import Attempts, Medium, is_running, new_attempts, send
from linkpilot.sim_client.minstrel import Minstrel, minstrel_choose, minstrel_observe


@kernel
def play_minstrel(medium: Medium, link: Minstrel, lone_probes: bool, rng: Generator) -> Attempts:
    """With `lone_probes` a probe is a single frame, which costs little airtime."""
    attempts, turn = new_attempts(medium), 0
    while is_running(medium, attempts, turn):
        arm, is_probe = minstrel_choose(link, attempts.time_s[turn], rng)
        frames = 1 if is_probe and lone_probes else medium.frames[arm]
        acks = send(medium, attempts, turn, arm, frames)
        minstrel_observe(link, arm, acks, frames - acks)
        turn += 1
    return attempts


@kernel
def play_thompson(medium: Medium, rates: Floats, decay_hz: float, rng: Generator) -> Attempts:
    """ns-3's: the largest rate × a draw from Beta(1 + ACKs, 1 + NACKs), as counts decay."""
    attempts, turn = new_attempts(medium), 0
    acked, lost = np.zeros(len(rates)), np.zeros(len(rates))
    while is_running(medium, attempts, turn):
        best, best_draw = 0, -1.0
        for arm in range(len(rates) - 1, -1, -1):
            if rates[arm] > max(best_draw, 0.0):
                draw = rates[arm] * rng.beta(1 + acked[arm], 1 + lost[arm])
                if draw > best_draw:
                    best, best_draw = arm, draw
        acks = send(medium, attempts, turn, best, medium.frames[best])
        acked[best] += acks
        lost[best] += medium.frames[best] - acks
        kept = math.exp(-decay_hz * (attempts.time_s[turn + 1] - attempts.time_s[turn]))
        for arm in range(len(rates)):
            acked[arm], lost[arm] = acked[arm] * kept, lost[arm] * kept
        turn += 1
    return attempts
