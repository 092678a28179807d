"""Scenarios on synthetic channels."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from linkpilot.api import InvalidError, Profile
from linkpilot.api.columns import Floats
from linkpilot.api.errors import suggestion
from linkpilot.api.expansion import expand
from linkpilot.sim_client.baselines import latency_baselines, olla_baselines
from linkpilot.sim_client.channels.beams import BeamChannel
from linkpilot.sim_client.channels.latency import LATENCY_CHANNELS
from linkpilot.sim_client.channels.snr import (
    BLOCK_SLOTS,
    SNR_CHANNELS,
    Effect,
    SnrChannel,
    TwoStates,
    take,
)
from linkpilot.sim_client.episodes.base import Episode, Frame
from linkpilot.sim_client.episodes.latency import LatencyEpisode
from linkpilot.sim_client.episodes.rates import SnrEpisode
from linkpilot.sim_client.notes import feedback_text
from linkpilot.sim_client.radio import Radio
from linkpilot.sim_client.scenario import (
    CVAR_LEVEL,
    Conditions,
    Scenario,
    check_between,
    link_slots_that_fit,
    rate_unit,
    whole_slots,
)

# The Param-UCB-M paper's section 3.2: a capacity of 3 bit/s/Hz with chance 0.6, else of 2.
_TWO_STATE_RATES = (1.0, 1.5, 2.0, 2.5, 3.0, 3.5)
_TWO_STATE = SnrChannel(10 * math.log10(3), (TwoStates(10 * math.log10(7 / 3), 0.6),))

CHANNELS: dict[str, Effect] = {
    **SNR_CHANNELS,
    "two-state": _TWO_STATE,
    "beams": BeamChannel(),
    **LATENCY_CHANNELS,
}
# The oracle's hindsight spans one episode, and would memorise a very short one.
_EPISODE_SLOTS = (2 * BLOCK_SLOTS, 16 * BLOCK_SLOTS)
MAX_LINKS = 1_024


def synthetic_scenario(
    channels: Sequence[str],
    links_each: int,
    duration_s: float | None,
    slot_s: float,
    preset: str,
    conditions: Conditions,
) -> Scenario:
    """`links_each` links on each channel in turn. Several channels must all be in SNR_CHANNELS."""
    for name in channels:
        if name not in CHANNELS:
            raise InvalidError(f"unknown channel {name[:100]!r}{suggestion(name, CHANNELS)}")
    check_between("--slot", slot_s, 1e-6, 60)
    check_between("--duration", slot_s if duration_s is None else duration_s, slot_s, 1e9)
    arms, unit = _arms_and_unit(channels[0], preset)
    expanded, links = expand(arms), links_each * len(channels)
    conditions = conditions.for_arms(arms)
    check_between("--links, over all cells,", links, 1, MAX_LINKS // arms.beams)
    slots = None if duration_s is None else whole_slots(duration_s, slot_s)
    rng = np.random.default_rng(conditions.seed)
    streams = [CHANNELS[name].blocks(links_each, slot_s, rng.spawn(1)[0]) for name in channels]
    blocks = (np.atleast_3d(np.hstack(parts)) for parts in zip(*streams, strict=True))
    build: Callable[[Frame, Floats], Episode]
    if expanded.rates:
        radios = _radios(channels[0], expanded, links, rng)
        rates, rules = np.array(expanded.rates), conditions.rules(slot_s)
        baselines = olla_baselines(expanded, conditions, links)

        def build(frame: Frame, snr_db: Floats) -> Episode:
            return SnrEpisode(frame, snr_db, radios, rates, rules, rng)
    else:
        baselines = latency_baselines(expanded, links)

        def build(frame: Frame, latency_ms: Floats) -> Episode:
            return LatencyEpisode(frame, latency_ms, conditions.latency_risk)

    return Scenario(
        arms=arms,
        unit=unit,
        conditions=conditions,
        slot_s=slot_s,
        slots=slots,
        steps=slots,
        links=links,
        episodes=(
            build(each, take(blocks, len(each.position)))
            for each in _frames(slots, links, arms.beams)
        ),
        baselines=baselines,
        modelled=[feedback_text(conditions, slot_s, reports=bool(expanded.rates))],
    )


def _arms_and_unit(channel: str, preset: str) -> tuple[Profile, str]:
    chosen = CHANNELS[channel]
    if channel in LATENCY_CHANNELS:
        paths = tuple(LATENCY_CHANNELS[channel].paths)
        return Profile(name="sim", labels=paths, cvar_level=CVAR_LEVEL), "ms"
    if chosen is _TWO_STATE:
        # A rate equal to the capacity gets through, so each threshold sits just below Shannon's.
        limits_db = tuple(10 * math.log10(2**rate - 1) - 0.2 for rate in _TWO_STATE_RATES)
        return Profile(name="sim", rates=_TWO_STATE_RATES, thresholds_db=limits_db), "bit/s/Hz"
    beams = chosen.beams if isinstance(chosen, BeamChannel) else 1
    return Profile(name="sim", preset=preset, beams=beams), rate_unit(preset)


def _radios(channel: str, arms: Profile, links: int, rng: Generator) -> list[Radio]:
    if CHANNELS[channel] is _TWO_STATE:
        return [Radio(thresholds_db=np.array(arms.thresholds_db), width_db=0.01)] * links
    return [drawn_radio(arms, rng) for _ in range(links)]


def drawn_radio(arms: Profile, rng: Generator) -> Radio:
    """An excluded arm never gets through, so that the oracle cannot use it either."""
    radio = Radio.draw(arms.thresholds_db, rng)
    excluded = np.isin(range(len(arms.rates)), arms.excluded_arms)
    return replace(radio, thresholds_db=np.where(excluded, np.inf, radio.thresholds_db))


def _frames(slots: int | None, links: int, beams: int) -> Iterator[Frame]:
    fitting = link_slots_that_fit(beams) // links // BLOCK_SLOTS * BLOCK_SLOTS
    shortest, longest = _EPISODE_SLOTS
    length = min(max(fitting, shortest), longest)
    for start in itertools.count(0, length):
        is_last = slots is not None and slots - start < length + shortest
        end = slots if slots is not None and is_last else start + length
        position = np.broadcast_to(np.arange(start, end)[:, None], (end - start, links))
        yield Frame(position, np.broadcast_to(True, position.shape), continues=start > 0)
        if is_last:
            return
