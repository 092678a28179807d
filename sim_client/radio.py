"""How a simulated radio really behaves, which is not what its profile's table says.

The curves are logistic where the tracker assumes a normal one, sit some dB from the nominal
thresholds, and each arm is a little off on its own. Reports are biased, noisy and coarse.
"""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from linkpilot.api.columns import Floats

# From 90% to 10% loss, on LDPC blocks of 500 and of 100 bits.
STEEP_DB = 1.1
SHALLOW_DB = 2.3


_LOGITS_PER_WIDTH = float(np.log(81))  # from 10% to 90%


def logistic_scale_db(width_db: float) -> float:
    """The scale of a logistic curve that goes from 10% to 90% within `width_db`."""
    return width_db / _LOGITS_PER_WIDTH


def curve(margin_db: Floats, width_db: Floats | float) -> Floats:
    """The chance of an ACK at this many dB above an arm's threshold."""
    return 0.5 + 0.5 * np.tanh(margin_db * (0.5 * _LOGITS_PER_WIDTH / width_db))


@dataclass(frozen=True, kw_only=True)
class Radio:
    """One link's truth."""

    thresholds_db: Floats  # [arm]: the SNR at which half is lost
    width_db: float = STEEP_DB
    collision_chance: float = 0.0  # loss that no rate avoids
    report_bias_db: float = 0.0
    report_noise_db: float = 0.5
    report_step_db: float = 2.0

    @classmethod
    def draw(cls, nominal_db: ArrayLike, rng: Generator, width_db: float = STEEP_DB) -> "Radio":
        """Curves −1 to +2.5 dB from nominal, each arm 0.15 dB off, reports up to 2 dB off."""
        offset_db = rng.uniform(-1, 2.5) + rng.normal(0, 0.15, np.shape(nominal_db))
        return cls(
            thresholds_db=np.asarray(nominal_db) + offset_db,
            width_db=width_db,
            report_bias_db=rng.uniform(-2, 2),
        )

    def success(self, snr_db: ArrayLike) -> Floats:
        """The chance of an ACK, as [..., arm]. A transmission succeeds if a uniform is below it."""
        margin_db = np.asarray(snr_db, np.float64)[..., None] - self.thresholds_db
        return (1 - self.collision_chance) * curve(margin_db, self.width_db)

    def reports_db(self, snr_db: Floats, period_slots: int, rng: Generator) -> Floats:
        """What the receiver reports of snr_db[slot, ...]: NaN but in every `period_slots`-th."""
        reports_db = np.full(snr_db.shape, np.nan)
        if period_slots:
            seen_db = rng.normal(snr_db[::period_slots] + self.report_bias_db, self.report_noise_db)
            step_db = self.report_step_db
            reports_db[::period_slots] = np.round(seen_db / step_db) * step_db
        return reports_db
