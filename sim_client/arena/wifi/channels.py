"""Wi-Fi channels: synthetic ones, and models of logs of packets."""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.random import Generator

from linkpilot.api import InvalidError, get_preset
from linkpilot.api.columns import Floats, Ints
from linkpilot.sim_client.arena.wifi.medium import (
    DSSS_OVERHEAD_S,
    OFDM_OVERHEAD_S,
    TICK_S,
    Medium,
    build_medium,
)
from linkpilot.sim_client.channels.snr import Bursts, Effect, Fading, Shadowing, Steps, sample
from linkpilot.sim_client.logs.traces import PacketTrace, read_packet_trace
from linkpilot.sim_client.radio import curve

_LEGACY = "802.11g"
_DSSS_MBPS = (1, 2, 5.5, 11)
_LEGACY_TICKS, _AGGREGATED_TICKS = 8_000, 20_000
_TRACE_TICKS = 15_000
_WIDTH_DB = (1.5, 4.0)  # from 90% to 10% loss: frequency-selective fading flattens the curves
_JAMMED = 0.05  # of frames get through
_BUSY_COLLISIONS = 0.5


class WifiChannel(Protocol):
    @property
    def preset(self) -> str: ...

    def draw(self, rng: Generator) -> Medium: ...


def _overhead_s(rates_mbps: Floats, preset: str) -> Floats:
    is_dsss = np.isin(rates_mbps, _DSSS_MBPS) & (preset == _LEGACY)
    return np.where(is_dsss, DSSS_OVERHEAD_S, OFDM_OVERHEAD_S)


@dataclass(frozen=True)
class SyntheticWifi:
    """The true curves are up to 3 dB off the table's, and each group and each rate further off."""

    preset: str
    mean_db: float
    effects: tuple[Effect, ...] = ()
    collision_chance: float = 0.03
    busy: Bursts | None = None  # spells in which half of all attempts collide
    hidden_hz: float = 0.0  # hidden stations' frames, which hit slow rates most
    broken_share: float = 0.0  # of rates that lose 30% to 90% whatever the SNR
    jammed: Bursts | None = None  # spells in which the faster half of the groups fail
    group_effects: tuple[Effect, ...] = ()  # each group's own fading

    def draw(self, rng: Generator) -> Medium:
        preset = get_preset(self.preset)
        rates, groups = np.array(preset.rates), np.array(preset.groups)
        aggregates = self.preset not in (_LEGACY, "802.11a")
        ticks = _AGGREGATED_TICKS if aggregates else _LEGACY_TICKS
        snr_db = np.full((ticks, groups.max() + 1), self.mean_db + rng.uniform(-4, 4))
        snr_db += rng.normal(0, 1.5, snr_db.shape[1])
        for effects, links in ((self.effects, 1), (self.group_effects, snr_db.shape[1])):
            for effect in effects:
                snr_db += sample(effect, ticks, links, rng, TICK_S)
        thresholds_db = preset.thresholds_db + rng.normal(rng.uniform(-1, 3), 0.5, len(rates))
        success = curve(snr_db[:, groups] - thresholds_db, rng.uniform(*_WIDTH_DB))

        overhead_s = _overhead_s(rates, self.preset)
        medium = build_medium(success, self.collision_chance, rates, overhead_s, aggregates, rng)
        broken = rng.random(len(rates)) < self.broken_share
        medium.success[:] *= np.where(broken, rng.uniform(0.1, 0.7, len(rates)), 1)
        medium.success[:] *= np.exp(-self.hidden_hz * medium.frame_s)
        medium.success[:, list(preset.excluded_arms)] = 0
        if self.jammed:
            wide = groups > groups.max() / 2
            medium.success[np.ix_(_spells(self.jammed, ticks, rng), wide)] *= _JAMMED
        if self.busy:
            medium.collision_chance[_spells(self.busy, ticks, rng)] = _BUSY_COLLISIONS
        return medium


def _spells(bursts: Bursts, ticks: int, rng: Generator) -> Ints:
    return np.flatnonzero(sample(bursts, ticks, 1, rng, TICK_S))


_WALKING = (Fading(4, k_factor=2, branches=2), Shadowing(4, 3.0))
_ONE_WIDTH = "802.11n-40mhz-2ss-gi800"
_MANY_WIDTHS = "802.11ac-upto-80mhz-2ss-gi400"

WIFI_CHANNELS = {
    "g-still": SyntheticWifi(_LEGACY, 14),
    "g-walking": SyntheticWifi(_LEGACY, 15, _WALKING),
    "g-collisions": SyntheticWifi(_LEGACY, 14, (Shadowing(2, 2.0),), collision_chance=0.25),
    "g-hidden": SyntheticWifi(_LEGACY, 12, (Shadowing(2, 2.0),), hidden_hz=250),
    "g-unordered": SyntheticWifi(_LEGACY, 17, (Shadowing(1, 2.0),), 0.1, broken_share=0.35),
    "n-steps": SyntheticWifi(_ONE_WIDTH, 16, (Steps(9, 3.0),)),
    "n-busy": SyntheticWifi(_ONE_WIDTH, 17, (Shadowing(3, 2.0),), busy=Bursts(1, 0.5, 1.0)),
    "ac-still": SyntheticWifi(_MANY_WIDTHS, 22),
    "ac-walking": SyntheticWifi(_MANY_WIDTHS, 22, _WALKING, group_effects=(Shadowing(1.5, 1.0),)),
    "ac-jammed": SyntheticWifi(_MANY_WIDTHS, 26, (Shadowing(2, 2.0),), jammed=Bursts(1, 2.0, 3.0)),
    "ac-unordered": SyntheticWifi(_MANY_WIDTHS, 24, (Shadowing(1, 2.0),), 0.15, broken_share=0.25),
    "ax-shadowing": SyntheticWifi("802.11ax-upto-160mhz-4ss-gi800", 30, (Shadowing(4, 1.0),), 0.1),
}


@dataclass(frozen=True)
class LoggedWifi:
    """A stretch of a log of 802.11b/g packets, with each rate's success taken from a window."""

    trace: PacketTrace
    preset: str = _LEGACY

    @classmethod
    def read(cls, path: Path) -> "LoggedWifi":
        trace = read_packet_trace(path)
        if not np.isin(trace.rates, get_preset(_LEGACY).rates).all():
            raise InvalidError(f"{path.name} has rates that {_LEGACY} does not")
        return cls(trace)

    def draw(self, rng: Generator) -> Medium:
        first_s, last_s = self.trace.time_s[[0, -1]]
        start_s = rng.uniform(first_s, max(last_s - _TRACE_TICKS * TICK_S, first_s))
        logged = self.trace.success(start_s + TICK_S * np.arange(_TRACE_TICKS))
        rates = np.array(get_preset(_LEGACY).rates)
        success = logged @ (self.trace.rates[:, None] == rates)
        return build_medium(success, 0.0, rates, _overhead_s(rates, _LEGACY), False, rng)
