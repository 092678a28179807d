"""The tracker on each of the papers' objectives, beside the paper's bandit and the goodput tracker.

    python benchmarks/objectives.py [--traces FOLDER] [--seed N] [--settings NAME ...]

Prints the tables of docs/objectives.md. Each link is scored on all that it delivered in its run.
"""

import argparse
from collections import deque
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from linkpilot.api import Measurements, Outcomes, Profile, get_preset
from linkpilot.policies.mean_cvar import MeanCvar
from linkpilot.policies.preference import Discrete, Distortion
from linkpilot.service.engine import Engine
from linkpilot.sim_client.arena.traces import TraceChannel
from linkpilot.sim_client.channels.beams import BeamChannel
from linkpilot.sim_client.channels.snr import SLOT_S, SNR_CHANNELS, sample
from linkpilot.sim_client.radio import STEEP_DB, Radio, curve

SLOTS, UNSCORED_SLOTS, DELAY_SLOTS = 20_000, 4_000, 4
LINKS, STILL_LINKS = 6, 32  # on each channel
DISTORTIONS = ("mean", "upper-tail", "lower-tail", "power", "dual-power", "quadratic")
RISKS = {"shortfall": MeanCvar(level=0.8), "delivery-time": MeanCvar(level=0.95)}
# The tracker was fitted on none of these.
TRACES = ("cell_dds_suburban", "cell_edgeric_car_20mph", "cell_edgeric_drone", "cell_ucc_driving_2")


@dataclass(frozen=True)
class Setting:
    preset: str = "nr-table2"
    beams: int = 1
    report_slots: int = 0
    schedule: int = 1
    collision_chance: float = 0.0
    gain_db: float = 0.0


SETTINGS = {
    "acks": Setting(),
    "schedules": Setting(report_slots=20, schedule=20),
    "wifi": Setting("802.11n-20mhz-2ss-gi800", collision_chance=0.03, gain_db=6),
    "beams": Setting(beams=8),
    "floor": Setting(collision_chance=0.1),
}


class World:
    """Links on several channels, whose luck is the same for every policy."""

    def __init__(self, setting, traces, rng):
        preset, channels = get_preset(setting.preset), draw_channels(setting, traces, rng)
        self.setting, self.rates = setting, np.array(preset.rates)
        self.channel = np.repeat(list(channels), [each.shape[1] for each in channels.values()])
        self.snr_db = np.hstack(list(channels.values())) + setting.gain_db  # [slot, link, beam]
        self.links = np.arange(len(self.channel))
        radios = [Radio.draw(preset.thresholds_db, rng) for _ in self.links]
        self.thresholds_db = np.array([radio.thresholds_db for radio in radios])
        self.reports_db = np.transpose(
            [
                radio.reports_db(self.snr_db[:, link, 0], setting.report_slots, rng)
                for link, radio in enumerate(radios)
            ]
        )
        self.luck = rng.random((SLOTS, len(self.links)))

    def success(self, margin_db):
        return (1 - self.setting.collision_chance) * curve(margin_db, STEEP_DB)

    def play(self, profile):
        """Each scored transmission's rate and whether it got through, as [link, slot]."""
        setting, links, engine = self.setting, self.links, Engine()
        engine.put_profile(replace(profile, preset=setting.preset, beams=setting.beams, seed=0))
        arms, acked = np.empty(self.luck.shape, np.int64), np.empty(self.luck.shape, bool)
        waiting = deque([{}] * -(-DELAY_SLOTS // setting.schedule))
        for first in range(0, SLOTS, setting.schedule):
            slots = np.arange(first, first + setting.schedule)
            told = engine.step(
                profile.name, links, time_s=first * SLOT_S, schedule=len(slots), **waiting.popleft()
            )
            arms[slots] = told.schedule.T if len(slots) > 1 else told.arm
            beam, rate = np.divmod(arms[slots], len(self.rates))
            margin_db = self.snr_db[slots[:, None], links, beam] - self.thresholds_db[links, rate]
            acked[slots] = self.luck[slots] < self.success(margin_db)
            waiting.append(self.feedback(slots, arms[slots].ravel(), acked[slots].ravel()))
        return self.rates[arms[UNSCORED_SLOTS:].T % len(self.rates)], acked[UNSCORED_SLOTS:].T

    def feedback(self, slots, arms, acked):
        links, sent_s = np.tile(self.links, len(slots)), np.repeat(slots * SLOT_S, len(self.links))
        feedback = {"outcomes": Outcomes(links, arms, acks=acked, nacks=~acked, time_s=sent_s)}
        reports_db = self.reports_db[slots[0]]
        if not np.isnan(reports_db[0]):
            feedback["measurements"] = Measurements(self.links, snr_db=reports_db, time_s=sent_s[0])
        return feedback


def draw_channels(setting, traces, rng):
    if setting.beams > 1:
        users = {
            f"{speed} beams/s": BeamChannel(beams=setting.beams, beams_per_s=speed)
            for speed in (0.5, 2)
        }
        users["still"] = BeamChannel(beams=setting.beams, beams_per_s=0, blockage=None, fading=None)
        return {name: sample(user, SLOTS, 2 * LINKS, rng) for name, user in users.items()}
    channels = {
        name: sample(channel, SLOTS, STILL_LINKS if name == "still" else LINKS, rng)
        for name, channel in SNR_CHANNELS.items()
    }
    for name in TRACES if traces else ():
        trace = TraceChannel.read(traces / f"{name}.csv")
        channels[name] = np.transpose([trace.snr_db(SLOTS, rng) for _ in range(LINKS)])
    return {name: snr_db[..., None] for name, snr_db in channels.items()}


def score(objective, rates, acked):
    """Higher is better: the shortfall is taken from 0, and delivery time is inverted."""
    if objective == "delivery-time":
        return 1 / RISKS[objective].value(np.diff(np.cumsum(1 / rates)[acked]))
    delivered, counts = np.unique(rates * acked, return_counts=True)
    if objective == "shortfall":
        return -RISKS[objective].value(-delivered, counts)
    return Distortion(objective).value(Discrete(delivered, counts))


def optimum(objective, world, link):
    """The exact best score on a still channel."""
    success = world.success(world.snr_db[0, link, :, None] - world.thresholds_db[link]).max(axis=0)
    arms = list(zip(1 - success, world.rates, strict=True))
    if objective == "delivery-time":
        return 1 / min(RISKS[objective].delivery_time(nack, rate) for nack, rate in arms)
    if objective == "shortfall":
        return -min(RISKS[objective].two_point(nack, -rate, 0.0) for nack, rate in arms)
    return Distortion(objective).best_mixture(world.rates, success).value


def compare(world, objective, goodput_run):
    """One row of a table."""
    fields = {"objective": "mean-cvar", "loss": objective}
    bandit = Profile(name="p", **fields if objective in RISKS else {"objective": objective})
    runs = world.play(replace(bandit, policy="tracker")), world.play(bandit), goodput_run
    scores = np.array(
        [[score(objective, *link) for link in zip(*run, strict=True)] for run in runs]
    )
    cells = []
    moving = [name for name in dict.fromkeys(world.channel) if name != "still"]
    for names in ([each for each in moving if (each in TRACES) == kind] for kind in (False, True)):
        means = np.reshape(
            [scores[:, world.channel == name].mean(axis=1) for name in names], (-1, 3)
        )
        for gains in (means[:, 0] / means[:, peer] for peer in (1, 2)):
            typical = np.exp(np.log(gains).mean()) if names else None
            cells.append(f"{typical - 1:+.1%} ({gains.min() - 1:+.1%})" if names else "")
    still = np.flatnonzero(world.channel == "still")
    shares = scores[:2, still] / [optimum(objective, world, link) for link in still]
    cells += [f"{each.mean():.1%} ({each.min():.0%})" for each in shares]
    return f"| {objective} | {' | '.join(cells)} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--traces", type=Path, help=f"a folder with {', '.join(TRACES)} as CSV")
    parser.add_argument("--seed", type=int, default=100)
    parser.add_argument("--settings", nargs="+", choices=SETTINGS, default=list(SETTINGS))
    parser.add_argument("--objectives", nargs="+", default=[*DISTORTIONS, *RISKS])
    arguments = parser.parse_args()
    for name in arguments.settings:
        world = World(SETTINGS[name], arguments.traces, np.random.default_rng(arguments.seed))
        print(f"\n{name}: gains over channels (the worst channel); still links (the worst link)\n")
        print(
            "| Objective | Synthetic: over the bandit | over goodput | Measured: over the bandit "
            "| over goodput | Still: tracker | bandit |\n|---|" + "--:|" * 6
        )
        goodput_run = world.play(Profile(name="p"))
        for objective in arguments.objectives:
            print(compare(world, objective, goodput_run), flush=True)


if __name__ == "__main__":
    main()
