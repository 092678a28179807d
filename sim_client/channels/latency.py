"""Latency on each of several paths, with heavy tails or with changes over time."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from linkpilot.api.columns import Floats
from linkpilot.sim_client.channels.snr import BLOCK_SLOTS, Bursts, Effect, Shadowing, Steps


@dataclass(frozen=True)
class Pareto:
    """A floor plus a Lomax tail. At an `index` of 2 or less the variance is infinite."""

    floor_ms: float
    mean_ms: float
    index: float

    def draw(self, shape: tuple[int, int], rng: Generator) -> Floats:
        scale_ms = (self.mean_ms - self.floor_ms) * (self.index - 1)
        return self.floor_ms + scale_ms * rng.pareto(self.index, shape)


@dataclass(frozen=True)
class LogNormal:
    floor_ms: float
    mean_ms: float
    sigma: float

    def draw(self, shape: tuple[int, int], rng: Generator) -> Floats:
        mu = np.log(self.mean_ms - self.floor_ms) - self.sigma**2 / 2
        return self.floor_ms + rng.lognormal(mu, self.sigma, shape)


@dataclass(frozen=True)
class LatencyChannel:
    """Every packet's latency is drawn independently, and then scaled by the effects.

    Each path has its own run of each effect. A fall of 10 dB makes it ten times as slow.
    """

    paths: dict[str, Pareto | LogNormal]
    effects: tuple[Effect, ...] = ()

    def blocks(self, links: int, slot_s: float, rng: Generator) -> Iterator[Floats]:
        """Yield ms[BLOCK_SLOTS, link, path] without end."""
        streams = [each.blocks(links * len(self.paths), slot_s, rng) for each in self.effects]
        while True:
            block_ms = np.stack(
                [path.draw((BLOCK_SLOTS, links), rng) for path in self.paths.values()], -1
            )
            for stream in streams:
                block_ms *= 10 ** (-next(stream).reshape(block_ms.shape) / 10)
            yield block_ms


# In both, the path with the lowest mean has the worst tail.
STILL_CHANNELS = {
    "latency-pareto": LatencyChannel(
        {"spiky": Pareto(8, 18, 1.8), "steady": Pareto(18, 22, 4), "slow": Pareto(30, 40, 3)}
    ),
    "latency-lognormal": LatencyChannel(
        {
            "spiky": LogNormal(8, 18, 1.5),
            "steady": LogNormal(15, 22, 0.5),
            "slow": LogNormal(30, 40, 0.8),
        }
    ),
}

_CLOSE_PATHS: dict[str, Pareto | LogNormal] = {
    "near": LogNormal(12, 18, 0.6),
    "middle": LogNormal(14, 20, 0.6),
    "far": LogNormal(18, 24, 0.6),
}
CHANGING_CHANNELS = {
    "latency-steps": LatencyChannel(_CLOSE_PATHS, (Steps(3, 0.5),)),
    "latency-drift": LatencyChannel(_CLOSE_PATHS, (Shadowing(1.5, 0.1),)),
    "latency-bursts": LatencyChannel(_CLOSE_PATHS, (Bursts(8, 0.015, 0.25),)),
}
LATENCY_CHANNELS = STILL_CHANNELS | CHANGING_CHANNELS
