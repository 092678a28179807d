"""A link's SNR over time: a mean, plus any number of effects that add in dB.

Every effect is an endless stream of blocks, so a run of any length takes bounded memory and its
start does not depend on how long it is.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from linkpilot.api.columns import Floats
from linkpilot.policies.jit import kernel

SLOT_S = 0.0005  # NR at 30 kHz subcarrier spacing
BLOCK_SLOTS = 1_000
_PATHS = 16  # enough sinusoids for Rayleigh's distribution to hold down to its 0.1% tail


class Effect(Protocol):
    def blocks(self, links: int, slot_s: float, rng: Generator) -> Iterator[Floats]:
        """Yield dB[BLOCK_SLOTS, link] without end. Links are independent."""


@dataclass(frozen=True)
class Shadowing:
    """Log-normal, with Gudmundson's exponential correlation."""

    deviation_db: float
    memory_s: float

    def blocks(self, links: int, slot_s: float, rng: Generator) -> Iterator[Floats]:
        kept = np.exp(-slot_s / self.memory_s)
        level_db = rng.normal(0, self.deviation_db, links)
        while True:
            fresh_db = rng.normal(0, self.deviation_db * np.sqrt(1 - kept**2), (BLOCK_SLOTS, links))
            yield _autoregress(level_db, kept, fresh_db)


@dataclass(frozen=True)
class Steps:
    """At random moments the level moves to a new one, drawn evenly from ±`reach_db`."""

    reach_db: float
    mean_interval_s: float

    def blocks(self, links: int, slot_s: float, rng: Generator) -> Iterator[Floats]:
        level_db = rng.uniform(-self.reach_db, self.reach_db, links)
        while True:
            moves = rng.random((BLOCK_SLOTS, links)) < slot_s / self.mean_interval_s
            drawn_db = rng.uniform(-self.reach_db, self.reach_db, moves.shape)
            yield _hold(level_db, moves, drawn_db)


@dataclass(frozen=True)
class Bursts:
    """Interference or blockage that comes and goes, for exponentially distributed times."""

    depth_db: float
    mean_length_s: float
    mean_interval_s: float

    def blocks(self, links: int, slot_s: float, rng: Generator) -> Iterator[Floats]:
        # Redrawing the state at the sum of both rates gives the two-state Markov chain.
        redraw = -np.expm1(-slot_s / self.mean_length_s - slot_s / self.mean_interval_s)
        duty = self.mean_length_s / (self.mean_length_s + self.mean_interval_s)
        level_db = np.where(rng.random(links) < duty, -self.depth_db, 0.0)
        while True:
            moves = rng.random((BLOCK_SLOTS, links)) < redraw
            drawn_db = np.where(rng.random(moves.shape) < duty, -self.depth_db, 0.0)
            yield _hold(level_db, moves, drawn_db)


@dataclass(frozen=True)
class Fading:
    """Clarke's model as a sum of sinusoids, with a mean power of 0 dB.

    `k_factor` is the direct path's power over the scattered paths': 0 is Rayleigh, more is
    Rician. `branches` averages that many independent fades, as antennas or a wide band do.
    """

    doppler_hz: float
    k_factor: float = 0.0
    branches: int = 1

    def blocks(self, links: int, slot_s: float, rng: Generator) -> Iterator[Floats]:
        shape = (links, self.branches, _PATHS + 1)
        # One scattered path per sector of the half circle, so that no two share a Doppler shift.
        angle = np.pi * (np.arange(_PATHS + 1) + rng.random(shape)) / _PATHS
        angle[..., -1] = rng.uniform(0, np.pi, shape[:2])
        power = np.append(np.full(_PATHS, 1 / _PATHS), self.k_factor) / (1 + self.k_factor)
        paths = np.sqrt(power / self.branches) * np.exp(2j * np.pi * rng.random(shape))
        turn = np.exp(2j * np.pi * self.doppler_hz * slot_s * np.cos(angle))
        while True:
            yield 10 * np.log10(_rotate(paths, turn, np.zeros((BLOCK_SLOTS, links))))


@dataclass(frozen=True)
class TwoStates:
    """Each slot is, independently, `gain_db` better with this chance."""

    gain_db: float
    chance: float

    def blocks(self, links: int, slot_s: float, rng: Generator) -> Iterator[Floats]:
        while True:
            yield np.where(rng.random((BLOCK_SLOTS, links)) < self.chance, self.gain_db, 0.0)


@dataclass(frozen=True)
class SnrChannel:
    """Each link's mean is drawn evenly from `mean_db` ± `spread_db`."""

    mean_db: float
    effects: tuple[Effect, ...] = ()
    spread_db: float = 0.0

    def blocks(self, links: int, slot_s: float, rng: Generator) -> Iterator[Floats]:
        means_db = self.mean_db + rng.uniform(-self.spread_db, self.spread_db, links)
        streams = [
            effect.blocks(links, slot_s, own_rng)
            for effect, own_rng in zip(self.effects, rng.spawn(len(self.effects)), strict=True)
        ]
        while True:
            yield sum(map(next, streams), np.tile(means_db, (BLOCK_SLOTS, 1)))


def take(blocks: Iterator[Floats], slots: int) -> Floats:
    """Join the next blocks of a stream. What is left of the last one is dropped."""
    return np.concatenate(list(itertools.islice(blocks, -(-slots // BLOCK_SLOTS))))[:slots]


def sample(
    channel: Effect, slots: int, links: int, rng: Generator, slot_s: float = SLOT_S
) -> Floats:
    """The first slots of a channel or of one effect, as [slot, link]."""
    return take(channel.blocks(links, slot_s, rng), slots)


SNR_CHANNELS = {
    "still": SnrChannel(14, (), 8),
    "shadowing": SnrChannel(14, (Shadowing(4, 1.0),), 5),
    "steps": SnrChannel(14, (Steps(9, 1.0),), 2),
    "rayleigh": SnrChannel(17, (Fading(10),), 5),  # walking pace at 3.5 GHz
    "rayleigh-fast": SnrChannel(17, (Fading(100),), 5),  # 30 km/h
    "rician": SnrChannel(15, (Fading(30, k_factor=6), Shadowing(2, 2.0)), 5),
    "bursts": SnrChannel(17, (Bursts(8, 0.03, 0.15), Shadowing(1, 2.0)), 5),
}


@kernel
def _autoregress(level: Floats, kept: float, block: Floats) -> Floats:
    for slot in range(block.shape[0]):
        for link in range(block.shape[1]):
            level[link] = block[slot, link] = kept * level[link] + block[slot, link]
    return block


def _hold(level: Floats, moves: NDArray[np.bool_], drawn: Floats) -> Floats:
    """Keep each link's level until it moves to the drawn one. Leaves the last in `level`."""
    last_move = np.maximum.accumulate(moves * np.arange(1, len(moves) + 1)[:, None])
    block = np.take_along_axis(np.vstack([level, drawn]), last_move, axis=0)
    level[:] = block[-1]
    return block


@kernel
def _rotate(paths: NDArray[np.complex128], turn: NDArray[np.complex128], power: Floats) -> Floats:
    for link in range(paths.shape[0]):
        for slot in range(power.shape[0]):
            for branch in range(paths.shape[1]):
                gain = 0j
                for path in range(paths.shape[2]):
                    paths[link, branch, path] *= turn[link, branch, path]
                    gain += paths[link, branch, path]
                power[slot, link] += gain.real**2 + gain.imag**2
    return power
