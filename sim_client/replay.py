"""A measured log as a scenario: what was measured sets the channel, and the rest is modelled.

One link would need a round trip for every transmission. So a long log is cut into segments that
run side by side as links of their own, each after an unscored warm-up on the slots before it.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from linkpilot.api import PRESET_NAMES, InvalidError, Profile, get_preset
from linkpilot.api.columns import Floats, Ints
from linkpilot.api.expansion import expand
from linkpilot.sim_client.contenders import Contender, latency_baselines, olla_baselines
from linkpilot.sim_client.episodes import (
    UNHEARD_DB,
    Episode,
    Frame,
    LatencyEpisode,
    SnrEpisode,
    TableEpisode,
)
from linkpilot.sim_client.logs.columns import unit_in
from linkpilot.sim_client.logs.log import PACKETS_PER_WINDOW, Log, LogFacts
from linkpilot.sim_client.logs.traces import WIDE_WINDOWS, PacketTrace, cqi_to_snr_db
from linkpilot.sim_client.scenario import (
    CVAR_LEVEL,
    Conditions,
    Scenario,
    check_between,
    duration_text,
    feedback_text,
    rate_unit,
)
from linkpilot.sim_client.segments import Segments
from linkpilot.sim_client.synthetic import drawn_radio

_LONGEST_USUAL_SLOT_S = 0.01
_USUAL_TRANSMISSIONS = 500_000  # past this a log with slow rows gets longer slots
_RATE_TOLERANCE = 0.01  # drivers round: 7.2 Mbit/s is 7.222
_MAX_RATES = 512


@dataclass(frozen=True, kw_only=True)
class _Model:
    arms: Profile
    unit: str
    values_per_slot: int
    episode: Callable[[Frame], Episode]
    baselines: Callable[[int], list[Contender]]  # given the number of links
    notes: list[str]


def replay_scenario(
    log: Log,
    conditions: Conditions,
    *,
    preset: str | None = None,
    slot_s: float | None = None,
    one_link: bool = False,
) -> Scenario:
    facts, rng = log.facts, np.random.default_rng(conditions.seed)
    if facts.signal == "latency":
        if preset or slot_s:
            raise InvalidError("--preset and --slot do not apply to latencies: a row is a packet")
        slot_s, slots = facts.period_s, facts.rows
        model = _latency_model(log)
    else:
        slot_s = _usual_slot_s(facts) if slot_s is None else slot_s
        check_between("--slot", slot_s, 1e-6, min(facts.duration_s, 60))
        slots = math.floor(round(facts.duration_s / slot_s, 6)) + 1
        build = _packet_model if facts.signal == "ack" else _snr_model
        model = build(log, preset, slot_s, conditions, rng)
    segments = Segments.plan(slots, model.values_per_slot, one_link)
    return Scenario(
        arms=model.arms,
        unit=model.unit,
        conditions=conditions,
        slot_s=slot_s,
        slots=slots,
        links=segments.links,
        links_are_segments=True,
        steps=segments.steps,
        episodes=map(model.episode, segments.frames()),
        baselines=model.baselines(segments.links),
        measured=list(_measured(facts)),
        modelled=[*model.notes, *segments.notes(slot_s if facts.timed else None)],
    )


def _usual_slot_s(facts: LogFacts) -> float:
    """One transmission a row, or several where the rows are slower than a scheduler."""
    return min(
        facts.period_s, max(_LONGEST_USUAL_SLOT_S, facts.duration_s / _USUAL_TRANSMISSIONS), 60
    )


def _snr_model(
    log: Log, preset: str | None, slot_s: float, conditions: Conditions, rng: Generator
) -> _Model:
    signal, beams = log.facts.signal, len(log.facts.columns)
    preset = preset or ("lte" if signal == "cqi" else "nr-table2")
    arms = Profile(name="replay", preset=preset, beams=beams)
    expanded = expand(arms)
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
    return _Model(
        arms=arms,
        unit=rate_unit(preset),
        values_per_slot=beams,
        episode=episode,
        baselines=lambda links: olla_baselines(expanded, conditions.max_outage, links),
        notes=notes,
    )


def _packet_model(
    log: Log, preset: str | None, slot_s: float, conditions: Conditions, rng: Generator
) -> _Model:
    tried = _tried_rates(log)
    arms, arm_of_rate = _arms_with(tried, preset)
    expanded = expand(arms)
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
        return TableEpisode(frame, success, rates, conditions.max_outage, block_slots, rng)

    notes = [
        f"Each rate's chance of an ACK is estimated from its packets within about"
        f" {duration_text(window_s)}. Only the {len(tried)} rates that the log tried are allowed"
        + (f", as arms of {arms.preset}." if arms.preset else "."),
        "Goodput is the PHY rate of acknowledged first tries: retries and overhead are left out.",
        feedback_text(conditions, slot_s, reports=False),
    ]

    def baselines(links: int) -> list[Contender]:
        return olla_baselines(expanded, conditions.max_outage, links) if arms.preset else []

    return _Model(
        arms=arms,
        unit="Mbit/s",
        values_per_slot=len(rates),
        episode=episode,
        baselines=baselines,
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


def _latency_model(log: Log) -> _Model:
    names = log.facts.columns
    arms = Profile(name="replay", labels=names, cvar_level=CVAR_LEVEL)

    def episode(frame: Frame) -> Episode:
        return LatencyEpisode(frame, log.values(frame.position), CVAR_LEVEL)

    return _Model(
        arms=arms,
        unit=next(filter(None, map(unit_in, names)), "the log's unit"),
        values_per_slot=len(names),
        episode=episode,
        baselines=lambda links: latency_baselines(arms, links),
        notes=["A row is one packet, which meets the latency in the chosen path's column."],
    )


def _measured(facts: LogFacts) -> Iterator[str]:
    what = {
        "snr": "SNR in dB",
        "cqi": "CQI",
        "beams": f"SNR in dB on {len(facts.columns)} beams",
        "ack": "Each packet's rate and ACK",
        "latency": f"Latency on {len(facts.columns)} paths",
    }[facts.signal]
    names = facts.columns if len(facts.columns) <= 8 else [facts.columns[0], "…", facts.columns[-1]]
    text = f"{what} ({', '.join(names)}): {facts.rows:,} rows"
    if facts.timed:
        text += f", usually {duration_text(facts.period_s)} apart"
        text += f", over {duration_text(facts.duration_s)}"
    yield f"{text}."
    skipped = [f"{count:,} {reason}" for reason, count in facts.skipped.items() if count]
    yield f"Rows skipped: {'; '.join(skipped) or 'none'}."
    if facts.gaps:
        yield (
            f"Gaps cut out: {facts.gaps:,}, of {duration_text(facts.gaps_s)} in all. Nothing is"
            " sent in a gap, and the rows on either side follow on."
        )
    if facts.jumps_back:
        yield f"Jumps back in time: {facts.jumps_back:,}. The rows are played in the file's order."
