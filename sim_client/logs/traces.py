"""A whole log as arrays on a grid of slots."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from linkpilot.api import get_preset
from linkpilot.api.columns import Floats, Ints
from linkpilot.sim_client.channels.snr import SLOT_S


def cqi_to_snr_db(cqi: Ints, edges_db: Floats) -> Floats:
    """The middle of each CQI's interval; the open ones at either end get the usual width."""
    step_db = np.diff(edges_db).mean()
    bounds_db = np.concatenate([[edges_db[0] - step_db], edges_db, [edges_db[-1] + step_db]])
    return np.asarray((bounds_db[cqi] + bounds_db[cqi + 1]) / 2)


@dataclass(frozen=True)
class SnrTrace:
    time_s: Floats
    snr_db: Floats

    @property
    def period_s(self) -> float:
        return float(np.median(np.diff(self.time_s)))

    def on_slots(self, slot_s: float = SLOT_S) -> Floats:
        """snr_db[slot], in straight lines between the rows."""
        slots_s: Floats = np.arange(0, self.time_s[-1], slot_s)
        return np.interp(slots_s, self.time_s, self.snr_db)


def read_snr_trace(path: Path) -> SnrTrace:
    """Read a log of SNR, or of CQI from LTE's table."""
    table = pd.read_csv(path).dropna()
    if "cqi" in table:
        edges_db = np.array(get_preset("lte").cqi_edges_db)
        snr_db = cqi_to_snr_db(table["cqi"].to_numpy(np.int64), edges_db)
    else:
        snr_db = table["snr_db"].to_numpy(np.float64)
    return SnrTrace(table["time_s"].to_numpy(np.float64), snr_db)


@dataclass(frozen=True)
class PacketTrace:
    """First tries at whatever rate the sender picked."""

    time_s: Floats
    rate: Floats
    acked: Floats

    @property
    def rates(self) -> Floats:
        return np.unique(self.rate)

    def success(self, time_s: Floats, window_s: float = 1.0) -> Floats:
        """Model success[moment, rate] from each rate's packets around each moment.

        Packets count by a bell curve of deviation `window_s`. A rate that was not tried near a
        moment leans on a window ten times as wide, which counts for half a packet.
        """
        grid_s = np.arange(time_s.min(), time_s.max() + window_s / 4, window_s / 8)
        columns = []
        for rate in self.rates:
            own = self.rate == rate
            estimate = np.full(len(grid_s), self.acked[own].mean())
            for deviation_s in (10 * window_s, window_s):
                weight = np.exp(-0.5 * ((grid_s[:, None] - self.time_s[own]) / deviation_s) ** 2)
                estimate = (weight @ self.acked[own] + 0.5 * estimate) / (weight.sum(axis=1) + 0.5)
            columns.append(np.interp(time_s, grid_s, estimate))
        return np.stack(columns, axis=1)


def read_packet_trace(path: Path) -> PacketTrace:
    table = pd.read_csv(path).dropna()
    names = ("time_s", "rate_mbps", "first_try_ack")
    return PacketTrace(*(table[name].to_numpy(np.float64) for name in names))
