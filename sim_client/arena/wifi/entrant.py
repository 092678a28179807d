"""Play a medium through a pilot's public interface, one attempt to a step."""

import numpy as np

from linkpilot.api import Kind, Outcomes, Pilot, Preset, Profile
from linkpilot.sim_client.arena.wifi.medium import (
    Attempts,
    Medium,
    is_running,
    lossless_mbps,
    new_attempts,
    send,
)


def arms_of(medium: Medium, preset: Preset) -> Profile:
    return Profile(name="arena", **vars(preset) | {"rates": lossless_mbps(medium).tolist()})


def play_pilot(pilot: Pilot, medium: Medium, profile: Profile) -> Attempts:
    name = pilot.put_profile(profile).name
    attempts, turn, outcomes, link = new_attempts(medium), 0, None, np.zeros(1, np.uint64)
    try:
        while is_running(medium, attempts, turn):
            time_s = attempts.time_s[turn]
            arm = int(pilot.step(name, link, outcomes=outcomes, time_s=time_s, cell=name).arm[0])
            frames = int(medium.frames[arm])
            acks = send(medium, attempts, turn, arm, frames)
            kind = Kind.AGGREGATE if frames > 1 else Kind.FIRST
            outcomes = Outcomes(link, arm, acks, frames - acks, time_s=time_s, kind=kind)
            turn += 1
    finally:
        pilot.delete_profile(name)
    return attempts
