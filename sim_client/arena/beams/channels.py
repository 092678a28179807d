"""Channels of many beams, and what a controller is told about which beams adjoin."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.random import Generator
from scipy.interpolate import make_interp_spline

from linkpilot.api import InvalidError
from linkpilot.api.columns import Floats
from linkpilot.sim_client.channels.beams import BeamChannel
from linkpilot.sim_client.channels.snr import SLOT_S, Bursts, Fading, sample
from linkpilot.sim_client.logs.log import read_log

Pairs = Sequence[tuple[int, int]]

FITTED_ON = ("beam_uav_alt6m",)  # so the arena leaves it out
STRONGEST = 64

_UNHEARD_DB = -10.0
_ADDED_FADING = Fading(20, k_factor=30)


class Beams(Protocol):
    @property
    def count(self) -> int: ...

    @property
    def declared(self) -> bool:
        """Whether the contestants are told that beams with adjacent numbers are neighbours."""

    def snr_db(self, slots: int, rng: Generator) -> Floats:
        """As [slot, beam]."""


def neighbours(beams: Beams) -> Pairs:
    return list(pairwise(range(beams.count))) if beams.declared else []


@dataclass(frozen=True)
class SyntheticBeams:
    channel: BeamChannel
    declared: bool = True
    shuffled: bool = False  # a beam's number says nothing of its direction

    @property
    def count(self) -> int:
        return self.channel.beams

    def snr_db(self, slots: int, rng: Generator) -> Floats:
        snr_db = sample(self.channel, slots, 1, rng)[:, 0]
        return snr_db[:, rng.permutation(self.count)] if self.shuffled else snr_db


_WALKING = BeamChannel(beams=64)
BEAM_CHANNELS = {
    "still": SyntheticBeams(replace(_WALKING, beams_per_s=0, blockage=None)),
    "walking": SyntheticBeams(replace(_WALKING, blockage=None)),
    "blocked": SyntheticBeams(_WALKING),
    "driving": SyntheticBeams(replace(_WALKING, beams_per_s=8, fading=Fading(150, k_factor=30))),
    "crowd": SyntheticBeams(BeamChannel(beams=32, beams_per_s=1, blockage=Bursts(18, 0.15, 0.5))),
    "few-beams": SyntheticBeams(BeamChannel(beams=8, beams_per_s=0.5, peak_db=17)),
    "overlapping": SyntheticBeams(replace(_WALKING, oversampling=3, beams_per_s=4)),
    "scattered": SyntheticBeams(
        BeamChannel(beams=16, fading=Fading(15, k_factor=2), blockage=None)
    ),
    "cell-edge": SyntheticBeams(BeamChannel(beams=16, peak_db=9, reflections=1)),
    "undeclared": SyntheticBeams(BeamChannel(beams=32), declared=False, shuffled=True),
}


@dataclass(frozen=True)
class LoggedBeams:
    """A log of each beam's SNR, played from a random row, back and forth, under added fading."""

    time_s: Floats
    levels_db: Floats  # [row, beam]
    declared: bool = True

    @classmethod
    def read(cls, path: Path) -> "LoggedBeams":
        with read_log(path) as log:
            if log.facts.signal != "beams":
                raise InvalidError(f"{path.name} is a log of {log.facts.signal}, not of beams")
            time_s, levels_db = log.between(0, np.inf)
            return cls(time_s - time_s[0], np.nan_to_num(levels_db, nan=_UNHEARD_DB))

    @property
    def count(self) -> int:
        return int(self.levels_db.shape[1])

    def strongest(self) -> "LoggedBeams":
        """The beams that are best on average, which no longer lie in a row."""
        kept = np.sort(np.argsort(self.levels_db.mean(axis=0))[-STRONGEST:])
        return LoggedBeams(self.time_s, self.levels_db[:, kept], declared=False)

    def snr_db(self, slots: int, rng: Generator) -> Floats:
        length_s = self.time_s[-1]
        travelled_s = rng.uniform(0, 2 * length_s) + SLOT_S * np.arange(slots)
        played_s = np.abs(travelled_s % (2 * length_s) - length_s)
        levels_db = make_interp_spline(self.time_s, self.levels_db, k=1)(played_s)
        return np.asarray(levels_db + sample(_ADDED_FADING, slots, 1, rng))
