"""From a log to a scenario, with an account of what was measured."""

import math
from collections.abc import Iterator

import numpy as np

from linkpilot.api import InvalidError
from linkpilot.api.limits import check_limit
from linkpilot.sim_client.logs.log import Log, LogFacts
from linkpilot.sim_client.notes import duration_text
from linkpilot.sim_client.replay.models import latency_model, packet_model, snr_model
from linkpilot.sim_client.replay.segments import Segments
from linkpilot.sim_client.scenario import Conditions, Scenario, check_between

_USUAL_SLOT_S, _LONGEST_SLOT_S = 0.01, 60.0
# Minstrel probes every 20 ms, which would be most of its frames on a link that is less busy.
_FRAME_S, _LONGEST_FRAME_S = 0.0005, 0.002
_USUAL_TRANSMISSIONS = 500_000  # past this a log with slow rows gets longer slots
_MAX_TRANSMISSIONS = 200_000_000
_MAX_PERIOD_S = 600.0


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
        model = latency_model(log, conditions)
    else:
        slot_s = _usual_slot_s(facts) if slot_s is None else slot_s
        check_between("--slot", slot_s, 1e-6, min(facts.duration_s, _LONGEST_SLOT_S))
        slots = math.floor(round(facts.duration_s / slot_s, 6)) + 1
        check_limit("transmissions to replay (see --slot)", slots, _MAX_TRANSMISSIONS)
        build = packet_model if facts.signal == "ack" else snr_model
        model = build(log, preset, slot_s, conditions, rng)
    segments = Segments.plan(slots, model.values_per_slot, one_link)
    return Scenario(
        arms=model.arms,
        unit=model.unit,
        conditions=model.conditions,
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
    if facts.period_s > _MAX_PERIOD_S:
        raise InvalidError(
            f"rows {duration_text(facts.period_s)} apart cannot describe a channel;"
            " check --time-column, --time-unit and --period"
        )
    if facts.signal == "ack":
        usual_s = max(_FRAME_S, facts.duration_s / _USUAL_TRANSMISSIONS)
        return min(facts.period_s, usual_s, _LONGEST_FRAME_S)
    usual_s = max(_USUAL_SLOT_S, facts.duration_s / _USUAL_TRANSMISSIONS)
    return min(facts.period_s, usual_s, _LONGEST_SLOT_S)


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
