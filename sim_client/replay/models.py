"""For each kind of log: the arms, the truth that its rows imply, and the baselines."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from linkpilot.api import PRESET_NAMES, InvalidError, Profile, get_preset
from linkpilot.api.columns import Floats, Ints
from linkpilot.api.expansion import expand
from linkpilot.sim_client.baselines import latency_baselines, olla_baselines, wifi_baselines
from linkpilot.sim_client.contenders import Contender
from linkpilot.sim_client.episodes.base import Episode, Frame
from linkpilot.sim_client.episodes.latency import LatencyEpisode
from linkpilot.sim_client.episodes.rates import UNHEARD_DB, SnrEpisode, TableEpisode
from linkpilot.sim_client.logs.columns import unit_in
from linkpilot.sim_client.logs.log import PACKETS_PER_WINDOW, Log
from linkpilot.sim_client.logs.traces import WIDE_WINDOWS, PacketTrace, cqi_to_snr_db
from linkpilot.sim_client.notes import duration_text, feedback_text
from linkpilot.sim_client.scenario import CVAR_LEVEL, Conditions, rate_unit
from linkpilot.sim_client.synthetic import drawn_radio

_RATE_TOLERANCE = 0.01  # drivers round: 7.2 Mbit/s is 7.222
_MAX_RATES = 512


@dataclass(frozen=True, kw_only=True)
class Model:
    arms: Profile
    unit: str
    values_per_slot: int
    episode: Callable[[Frame], Episode]
    baselines: Callable[[int], list[Contender]]  # given the number of links
    notes: list[str]
    conditions: Conditions  # as they apply to these arms


def snr_model(
    log: Log, preset: str | None, slot_s: float, conditions: Conditions, rng: Generator
) -> Model:
    signal, beams = log.facts.signal, len(log.facts.columns)
    preset = preset or ("lte" if signal == "cqi" else "nr-table2")
    arms = Profile(name="replay", preset=preset, beams=beams)
    expanded, conditions = expand(arms), conditions.for_arms(arms)
    if signal == "cqi" and not expanded.cqi_edges_db:
        raise InvalidError(f"--preset {preset} has no CQI table; give lte or an NR table")
    radio, rates = drawn_radio(expanded, rng), np.array(expanded.rates)

    def episode(frame: Frame) -> Episode:
        at_s = frame.position * slot_s
        time_s, values = log.between(at_s.min(), at_s.max())
        snr_db = np.empty((*at_s.shape, beams))
        for beam, column in enumerate(values.T):
            snr_db[..., beam] = np.interp(at_s, time_s, np.nan_to_num(column, nan=UNHEARD_DB))
        if signal == "cqi":
            snr_db = cqi_to_snr_db(snr_db, expanded.cqi_edges_db)
        radios = [radio] * at_s.shape[1]
        return SnrEpisode(frame, snr_db, radios, rates, conditions.rules(slot_s), rng)

    offset_db = np.median(radio.thresholds_db - expanded.thresholds_db)
    source = {
        "cqi": f"SNR is the middle of each CQI's range in the table of {preset}, and runs",
        "beams": f"An empty cell is a beam at {UNHEARD_DB:g} dB. SNR runs",
    }.get(signal, "SNR runs")
    notes = [
        f"{source} straight from row to row (at most {duration_text(log.facts.longest_step_s)}),"
        " so faster fading is missing.",
        f"ACKs come from error curves {offset_db:+.1f} dB from those of --preset {preset}.",
        feedback_text(conditions, slot_s, reports=True),
    ]
    return Model(
        arms=arms,
        unit=rate_unit(preset),
        values_per_slot=beams,
        episode=episode,
        baselines=lambda links: olla_baselines(expanded, conditions, links),
        conditions=conditions,
        notes=notes,
    )


def packet_model(
    log: Log, preset: str | None, slot_s: float, conditions: Conditions, rng: Generator
) -> Model:
    tried = _tried_rates(log)
    arms, arm_of_rate = _arms_with(tried, preset)
    if not arms.preset and "mb" not in log.facts.columns[0].lower():
        raise InvalidError(
            f"{log.facts.columns[0]!r} holds no Wi-Fi preset's rates, so its unit is in doubt;"
            " if it is Mbit/s, name the column rate_mbps"
        )
    expanded, conditions = expand(arms), conditions.for_arms(arms)
    rates = np.array(expanded.rates)
    window_s = PACKETS_PER_WINDOW * max(log.facts.period_s, log.facts.duration_s / log.facts.rows)

    def episode(frame: Frame) -> Episode:
        at_s: Floats = np.multiply(frame.position, slot_s)
        reach_s = 4 * WIDE_WINDOWS * window_s
        time_s, values = log.between(at_s.min() - reach_s, at_s.max() + reach_s)
        packets = PacketTrace(time_s, *values.T)
        success = np.zeros((*at_s.shape, len(rates)))
        success[..., arm_of_rate[np.searchsorted(tried, packets.rates)]] = packets.success(
            at_s, window_s
        )
        block_slots = math.ceil(window_s / 4 / slot_s)
        return TableEpisode(frame, success, rates, conditions.rules(slot_s), block_slots, rng)

    notes = [
        f"Each rate's chance of an ACK is estimated from its packets within about"
        f" {duration_text(window_s)}. Only the {len(tried)} rates that the log tried are allowed"
        + (f", as arms of {arms.preset}." if arms.preset else "."),
        "Goodput is the PHY rate of acknowledged first tries: retries and overhead are left out.",
        feedback_text(conditions, slot_s, reports=False),
    ]

    return Model(
        arms=arms,
        unit="Mbit/s",
        values_per_slot=len(rates),
        episode=episode,
        baselines=lambda links: wifi_baselines(expanded, conditions, links),
        conditions=conditions,
        notes=notes,
    )


def _tried_rates(log: Log) -> Floats:
    rates = np.empty(0)
    for values in log.chunks():
        rates = np.union1d(rates, values[:, 0])
        if len(rates) > _MAX_RATES:
            raise InvalidError(
                f"{log.facts.columns[0]!r} has over {_MAX_RATES} different values, too many for"
                " PHY rates; check --column"
            )
    return rates


def _arms_with(tried: Floats, preset: str | None) -> tuple[Profile, Ints]:
    """The smallest Wi-Fi preset that has every rate tried, or else those rates alone."""
    wifi = (name for name in PRESET_NAMES if rate_unit(name) == "Mbit/s")
    for name in [preset] if preset else sorted(wifi, key=lambda each: len(get_preset(each).rates)):
        rates = np.array(get_preset(name).rates)
        error = np.abs(rates / tried[:, None] - 1)
        error[:, get_preset(name).excluded_arms] = np.inf
        if (error.min(axis=1) <= _RATE_TOLERANCE).all():
            arms = error.argmin(axis=1)
            untried = np.setdiff1d(range(len(rates)), arms).tolist()
            return Profile(name="replay", preset=name, excluded_arms=untried), arms
        if preset:
            strange = tried[error.min(axis=1).argmax()]
            raise InvalidError(f"--preset {preset} has no rate of {strange:g} Mbit/s")
    return Profile(name="replay", rates=tried.tolist(), contended=True), np.arange(len(tried))


def latency_model(log: Log, conditions: Conditions) -> Model:
    names = log.facts.columns
    arms = Profile(name="replay", labels=names, cvar_level=CVAR_LEVEL)
    conditions = conditions.for_arms(arms)

    def episode(frame: Frame) -> Episode:
        return LatencyEpisode(frame, log.values(frame.position), conditions.latency_risk)

    return Model(
        arms=arms,
        unit=next(filter(None, map(unit_in, names)), "the log's unit"),
        values_per_slot=len(names),
        episode=episode,
        baselines=lambda links: latency_baselines(arms, links),
        conditions=conditions,
        notes=[
            "A row is one packet, which meets the latency in the chosen path's column.",
            feedback_text(conditions, log.facts.period_s, reports=False)
            if log.facts.timed
            else "Its result is known before the next is sent.",
        ],
    )
