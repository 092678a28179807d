"""The SNR series that the tracker is fitted on: a wide random family, and logs that are varied."""

from pathlib import Path

import numpy as np
from common import any_fading, between, pick
from numpy.random import Generator
from scipy.signal import lfilter

from linkpilot.sim_client.arena.traces import FITTED_ON, TraceChannel
from linkpilot.sim_client.channels.snr import SLOT_S, Bursts, Fading, Shadowing, Steps, sample
from linkpilot.sim_client.logs.traces import SnrTrace

SLOTS = 32_000


class Pool:
    """snr_db[series, slot]. Of the folder, only the logs in FITTED_ON are read."""

    def __init__(self, count: int, traces_folder: Path, rng: Generator) -> None:
        paths = (traces_folder / f"{name}.csv" for name in sorted(FITTED_ON))
        self._traces = [TraceChannel.read(path).trace for path in paths]
        self.snr_db, self._drawn = np.empty((count, SLOTS), np.float32), 0
        self.renew(count, rng)

    def renew(self, count: int, rng: Generator) -> None:
        """A link that is playing one of these series finds that its channel has changed."""
        for _ in range(count):
            series = _measured(rng, self._traces) if rng.random() < 0.5 else _synthetic(rng)
            self.snr_db[self._drawn % len(self.snr_db)] = series
            self._drawn += 1


def _synthetic(rng: Generator) -> np.ndarray:
    odds = {_still: 2, _shadowing: 2, _steps: 2, _bursts: 5, _fading: 6, _mixed: 3, _sweep: 1}
    snr_db = rng.uniform(8, 22) + pick(rng, odds | {_blackouts: 0.6, _beams: 2.5})(rng)
    if rng.random() < 0.25:
        snr_db += _series(Shadowing(between(rng, 0.2, 2), between(rng, 0.5, 4)), rng)
    return snr_db


def _measured(rng: Generator, traces: list[SnrTrace]) -> np.ndarray:
    """A log at another speed, level and depth, in straight lines or in steps."""
    shortest_s, longest_s = pick(rng, {(0.5, np.inf): 5, (0, 0.003): 3.5, (0.003, 0.5): 1})
    trace = rng.choice([each for each in traces if shortest_s <= each.period_s < longest_s])
    is_slow = trace.period_s >= 0.5
    time_s = trace.time_s * (between(rng, 0.5, 2) if is_slow or rng.random() < 0.5 else 1)
    median_db = np.median(trace.snr_db)
    snr_db = median_db + (trace.snr_db - median_db) * rng.uniform(0.7, 1.6)
    if rng.random() < (0.15 if is_slow else 0.4):
        time_s, snr_db = np.repeat(time_s, 2)[1:], np.repeat(snr_db, 2)[:-1]
    snr_db = TraceChannel(SnrTrace(time_s, snr_db), None).snr_db(SLOTS, rng) + rng.uniform(-3, 4)
    if rng.random() < (0.9 if is_slow else 0.08):
        rician = Fading(between(rng, 5, 50), between(rng, 1.5, 10))
        snr_db += _fading(rng) if rng.random() < 0.5 else _series(rician, rng)
    return snr_db


def _series(effect, rng: Generator) -> np.ndarray:
    return sample(effect, SLOTS, 1, rng)[:, 0]


def _still(rng: Generator) -> np.ndarray:
    return np.zeros(SLOTS)


def _shadowing(rng: Generator) -> np.ndarray:
    return _series(Shadowing(rng.uniform(1, 6), between(rng, 0.2, 8)), rng)


def _steps(rng: Generator) -> np.ndarray:
    return _series(Steps(rng.uniform(3, 12), between(rng, 0.2, 4)), rng)


def _fading(rng: Generator) -> np.ndarray:
    kind = pick(rng, {"Clarke": 8, "Gauss-Markov": 1.5, "in dB": 1})
    if kind == "Clarke":
        return _series(any_fading(rng, (3, 160) if rng.random() < 0.8 else (1, 400)), rng)
    if kind == "in dB":
        return _series(Shadowing(rng.uniform(0.5, 4), between(rng, 0.0003, 0.1)), rng)
    k_factor = 0 if rng.random() < 0.5 else between(rng, 1, 15)
    real, imaginary = sample(Shadowing(0.5**0.5, between(rng, 0.001, 0.3)), SLOTS, 2, rng).T
    return 10 * np.log10(((real + k_factor**0.5) ** 2 + imaginary**2) / (1 + k_factor))


def _bursts(rng: Generator) -> np.ndarray:
    """Regular or random, of one depth or many, with sharp or soft edges."""
    length_s, depth_db = between(rng, 0.004, 0.3), rng.uniform(4, 18)
    interval_s = max(length_s * between(rng, 2, 20), 0.06)
    if rng.random() < 0.15:
        return -depth_db * ((np.arange(SLOTS) * SLOT_S + rng.random()) % interval_s < length_s)
    snr_db = _series(Bursts(depth_db, length_s, interval_s), rng)
    if rng.random() < 0.3:
        snr_db *= rng.uniform(0.4, 1.4, SLOTS)[np.cumsum(np.diff(snr_db, prepend=0) < 0)]
    kept = np.exp(-1 / between(rng, 2, 40)) if rng.random() < 0.15 else 0
    return lfilter([1 - kept], [1, -kept], snr_db)


def _sweep(rng: Generator) -> np.ndarray:
    turns = np.arange(SLOTS) * SLOT_S / between(rng, 0.5, 16) + rng.random()
    shape = np.sin(2 * np.pi * turns) if rng.random() < 0.6 else 4 * abs(turns % 1 - 0.5) - 1
    return rng.uniform(3, 10) * shape


def _mixed(rng: Generator) -> np.ndarray:
    return _fading(rng) + pick(rng, {_shadowing: 2, _steps: 1, _bursts: 1, _sweep: 1})(rng)


def _beams(rng: Generator) -> np.ndarray:
    """The best beam of a moving user: a dip between beams, mild fading, and a weaker path."""
    off_centre = 2 * ((np.arange(SLOTS) * SLOT_S * between(rng, 0.1, 9) + rng.random()) % 1) - 1
    blockage = Bursts(rng.uniform(4, 14), between(rng, 0.1, 1), between(rng, 0.5, 8))
    fading = _series(Fading(between(rng, 5, 200), between(rng, 10, 200)), rng)
    return fading - rng.uniform(0, 4) * off_centre**2 + _series(blockage, rng) * rng.integers(2)


def _blackouts(rng: Generator) -> np.ndarray:
    """Or spells far above the ladder."""
    spells = Bursts(rng.uniform(20, 45), between(rng, 0.1, 1), between(rng, 0.5, 3))
    return _series(spells, rng) * (1 if rng.random() < 0.7 else -0.5)
