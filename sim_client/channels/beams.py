"""SNR on each beam of a linear array, towards a moving user whose direct path gets blocked."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from linkpilot.api.columns import Floats
from linkpilot.sim_client.channels.snr import BLOCK_SLOTS, Bursts, Fading, SnrChannel

_SECTOR = np.sin(np.radians(60))  # beams are evenly spaced in sine over ±60°
_FLOOR = 10 ** (-30 / 10)  # diffuse scattering fills the pattern's nulls


@dataclass(frozen=True, kw_only=True)
class BeamChannel:
    """A direct path and weaker reflections, each crossing the sector and turning at its edges."""

    beams: int = 16
    oversampling: float = 1.0  # beams within the width of one
    peak_db: float = 22.0  # on the direct path, in the middle of a beam
    spread_db: float = 3.0
    beams_per_s: float = 2.0  # how fast the direct path moves; reflections move up to half as fast
    reflections: int = 2
    reflection_loss_db: tuple[float, float] = (6.0, 12.0)
    blockage: Bursts | None = Bursts(25, 0.4, 2.0)  # noqa: RUF009  (frozen)
    fading: Fading | None = Fading(20, k_factor=30)  # noqa: RUF009

    def blocks(self, links: int, slot_s: float, rng: Generator) -> Iterator[Floats]:
        """Yield dB[BLOCK_SLOTS, link, beam] without end."""
        shape = (1 + self.reflections, links)
        start = rng.uniform(0, 2 * self.beams, shape)
        speed = self.beams_per_s * rng.uniform(-0.5, 0.5, shape)
        speed[0] = self.beams_per_s
        strength_db = -rng.uniform(*self.reflection_loss_db, shape)
        strength_db[0] = 0
        strength_db += self.peak_db + rng.uniform(-self.spread_db, self.spread_db, links)
        changes = [
            self._path(direct=path == 0).blocks(links, slot_s, own_rng)
            for path, own_rng in enumerate(rng.spawn(shape[0]))
        ]
        time_s = np.arange(BLOCK_SLOTS)[:, None] * slot_s
        while True:
            power = np.zeros((BLOCK_SLOTS, links, self.beams))
            for path, change in enumerate(changes):
                path_power = 10 ** ((strength_db[path] + next(change)) / 10)
                power += path_power[..., None] * self._gain(start[path] + speed[path] * time_s)
            yield 10 * np.log10(power)
            time_s = time_s + BLOCK_SLOTS * slot_s

    def _path(self, direct: bool) -> SnrChannel:
        effects = (self.fading, self.blockage if direct else None)
        return SnrChannel(0, tuple(effect for effect in effects if effect))

    def _gain(self, travelled: Floats) -> Floats:
        """Each beam's power gain. Without oversampling, adjacent beams cross 3 dB down."""
        position = np.abs(travelled % (2 * self.beams) - self.beams) - 0.5
        elements = 0.886 * self.beams / (_SECTOR * self.oversampling)
        off_axis = (position[..., None] - np.arange(self.beams)) * _SECTOR / self.beams
        pattern = np.sinc(elements * off_axis) / np.sinc(off_axis)
        return np.asarray(np.maximum(pattern**2, _FLOOR))
