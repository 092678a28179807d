"""From a log's rows to the channel at any moment: SNR, or each rate's chance of an ACK."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from scipy.ndimage import gaussian_filter1d

from linkpilot.api import InvalidError, get_preset
from linkpilot.api.columns import Floats
from linkpilot.sim_client.logs.columns import Hints
from linkpilot.sim_client.logs.log import read_log

WIDE_WINDOWS = 10
_BINS_PER_WINDOW = 8


def cqi_to_snr_db(cqi: ArrayLike, edges_db: ArrayLike) -> Floats:
    """The middle of each CQI's interval; the open ones at either end get the usual width."""
    edges = np.asarray(edges_db, np.float64)
    step_db = np.diff(edges).mean()
    bounds_db = np.concatenate([[edges[0] - step_db], edges, [edges[-1] + step_db]])
    middles_db = (bounds_db[:-1] + bounds_db[1:]) / 2
    return np.asarray(np.interp(np.asarray(cqi, np.float64), range(len(middles_db)), middles_db))


@dataclass(frozen=True)
class SnrTrace:
    time_s: Floats
    snr_db: Floats

    @property
    def period_s(self) -> float:
        return float(np.median(np.diff(self.time_s)))


def read_snr_trace(path: Path) -> SnrTrace:
    """Read a whole log of SNR, or of CQI from LTE's table, with its gaps cut out."""
    with read_log(path) as log:
        time_s, values = log.between(0, np.inf)
        if log.facts.signal not in ("snr", "cqi"):
            raise InvalidError(f"{path.name} is a log of {log.facts.signal}, not of SNR or CQI")
        if log.facts.signal == "cqi":
            values = cqi_to_snr_db(values, get_preset("lte").cqi_edges_db)
        return SnrTrace(time_s.copy(), values[:, 0].copy())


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
        bin_s = window_s / _BINS_PER_WINDOW
        bins = np.rint((self.time_s - self.time_s[0]) / bin_s).astype(np.int64)
        grid_s = self.time_s[0] + bin_s * np.arange(bins[-1] + 1)
        columns = []
        for rate in self.rates:
            own = self.rate == rate
            tried = np.bincount(bins, own)
            acked = np.bincount(bins, own * self.acked)
            estimate = acked.sum() / tried.sum()
            for deviation in (WIDE_WINDOWS * _BINS_PER_WINDOW, _BINS_PER_WINDOW):
                estimate = (_near(acked, deviation) + estimate / 2) / (
                    _near(tried, deviation) + 0.5
                )
            columns.append(np.interp(time_s, grid_s, estimate))
        return np.stack(columns, axis=-1)


def _near(counts: ArrayLike, deviation: int) -> Floats:
    """Sums under a bell curve whose peak is 1."""
    smooth = gaussian_filter1d(np.asarray(counts, np.float64), deviation, mode="constant")
    return np.asarray(smooth * deviation * np.sqrt(2 * np.pi))


def read_packet_trace(path: Path) -> PacketTrace:
    with read_log(path, Hints(signal="ack")) as log:
        time_s, values = log.between(0, np.inf)
        return PacketTrace(time_s.copy(), *values.T.copy())
