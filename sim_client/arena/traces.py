"""Measured logs as channels."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np
from numpy.random import Generator

from linkpilot.api import InvalidError
from linkpilot.api.columns import Floats
from linkpilot.sim_client.channels.snr import SLOT_S, Fading, sample
from linkpilot.sim_client.logs.traces import SnrTrace, read_snr_trace

# The tracker's constants were fitted on these, so the arena leaves them out.
FITTED_ON = frozenset(
    {
        "cell_dds_campus",
        "cell_dds_highway_1",
        "cell_dds_urban",
        "cell_edgeric_car_10mph",
        "cell_edgeric_robot_1",
        "cell_edgeric_turntable_1",
        "cell_ucc_driving_1",
        "cell_ucc_static",
        "wifi_csiread_ap",
        "wifi_wsr_robot_los",
    }
)

_SLOW_LOG_S = 0.5  # rows this far apart show no fading
_SPEED_UP = 20
_ADDED_FADING = Fading(20, k_factor=4)
_MEDIAN_RANGE_DB = (5.0, 20.0)  # beyond it, one end of the ladder would always be right

AnyLog = TypeVar("AnyLog")


def read_folder(
    folder: Path, read: Callable[[Path], AnyLog], fitted_on: Collection[str], signal: str
) -> tuple[dict[str, AnyLog], dict[str, str]]:
    """The logs that `read` accepts, and for each other CSV file why it was left out."""
    logs, left_out = {}, {}
    for path in sorted(each for each in folder.iterdir() if each.suffix.lower() == ".csv"):
        if path.stem in fitted_on:
            left_out[path.name] = "the tracker was fitted on it"
            continue
        try:
            logs[path.stem] = read(path)
        except InvalidError as error:
            left_out[path.name] = str(error)
    if not logs:
        raise InvalidError(f"{folder} holds no CSV log of {signal} that the arena can use")
    return logs, left_out


@dataclass(frozen=True)
class TraceChannel:
    """A log played from a random moment, and back again when it ends."""

    trace: SnrTrace
    added_fading: Fading | None = _ADDED_FADING

    @classmethod
    def read(cls, path: Path) -> "TraceChannel":
        return cls(read_snr_trace(path))

    def snr_db(self, slots: int, rng: Generator) -> Floats:
        """A slow log is played faster, under modelled fading."""
        slow = self.trace.period_s >= _SLOW_LOG_S
        played_s = np.arange(slots) * SLOT_S * (_SPEED_UP if slow else 1)
        first_s, length_s = self.trace.time_s[0], np.ptp(self.trace.time_s)
        played_s += rng.uniform(0, max(length_s - played_s[-1], 0))
        moments_s = first_s + length_s - abs(played_s % (2 * length_s) - length_s)
        snr_db: Floats = np.interp(moments_s, self.trace.time_s, self.trace.snr_db)
        median_db = np.median(self.trace.snr_db)
        snr_db += np.clip(median_db, *_MEDIAN_RANGE_DB) - median_db
        if slow and self.added_fading:
            snr_db += sample(self.added_fading, slots, 1, rng)[:, 0]
        return snr_db
