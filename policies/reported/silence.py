"""Leaving an arm whose outcomes have stopped coming, as a retransmission timer would.

A wait runs from the first advice after an arm's last outcome to its next outcome. Waits are long
when feedback is late, sampled or sent in batches, so each link learns its own timeout from them.
Silence teaches the record nothing, and any outcome ends it. The clock counts transmissions advised.
"""

from linkpilot.policies.always_on.state import Record
from linkpilot.policies.interface import Barred, Ints, Records, is_barred
from linkpilot.policies.jit import borrowing, inlined

_JITTERS, _LEAST_TIMEOUT = 6.0, 8.0
_LONGEST_MEMORY, _JITTER_MEMORY = 1024.0, 16.0  # waits
_PROBE_PERIOD = 128  # transmissions
_MOST_HOLD_COUNTED = 2  # so that probes take one decision in 64 at most
_BACKOFF = 8  # a silence of all arms grows by one part in this many between probes
_CLOCK_MASK, _MOST_UNANSWERED = 2**32 - 1, 2**16 - 1


@inlined
def _timeout(link: Record) -> float:
    return float(link["longest_wait"] + _JITTERS * link["wait_jitter"] + _LEAST_TIMEOUT)


@inlined
def _idle(link: Record, arm: Record) -> int:
    return (int(link["clock"]) - int(arm["advised_at"])) & _CLOCK_MASK


@inlined
def _are_all_silent(link: Record, arms: Records) -> bool:
    return bool(arms[link["best"]]["is_silent"])  # no other silent arm is ever ranked best


@borrowing
def note_advice(link: Record, arms: Records, chosen: Ints, hold: int) -> None:
    for index in chosen:
        arm = arms[index]
        arm["is_probed"] = arm["is_silent"]
        arm["unanswered"] = min(int(arm["unanswered"]) + hold, _MOST_UNANSWERED)
        link["clock"] = arm["advised_at"] = (int(link["clock"]) + hold) & _CLOCK_MASK


@borrowing
def note_outcome(link: Record, arms: Records, index: int) -> None:
    arm = arms[index]
    if arm["unanswered"] > 0:
        wait = float(arm["unanswered"])
        if arm["is_probed"]:
            # An outage is no wait: the outcome is taken for the probe's. But if every arm is
            # silent, the feedback may just be slower than the timeout.
            wait = min(wait, 2 * _timeout(link)) if _are_all_silent(link, arms) else 0.0
        wait += _idle(link, arm)
        change, link["last_wait"] = abs(wait - link["last_wait"]), wait
        link["wait_jitter"] += (change - link["wait_jitter"]) / _JITTER_MEMORY
        link["longest_wait"] = max(wait, link["longest_wait"] * (1 - 1 / _LONGEST_MEMORY))
    if arm["is_silent"]:
        _end_silence(link, arm)
    arm["unanswered"] = 0


@borrowing
def time_out_if_due(link: Record, arm: Record) -> None:
    """Called before a schedule, never within one, since no outcome can arrive there."""
    if arm["unanswered"] > _timeout(link) and not arm["is_silent"]:
        arm["is_silent"], link["is_current"] = True, False
        # A late outcome that comes before the first probe shows that the timeout is too short.
        link["until_probe"] = max(link["until_probe"], min(2 * _timeout(link), _MOST_UNANSWERED))


@borrowing
def due_probe(link: Record, arms: Records, barred: Barred, hold: int) -> int:
    """Now and then, the silent arm that was advised longest ago; else -1."""
    link["until_probe"] -= min(hold, _MOST_HOLD_COUNTED)
    probed, longest = -1, -1
    if link["until_probe"] <= 0:
        link["until_probe"] = _PROBE_PERIOD
        if _are_all_silent(link, arms):  # some may be healthy, so back off gradually
            link["until_probe"] = min(arms[link["best"]]["unanswered"] // _BACKOFF, _PROBE_PERIOD)
        for index, arm in enumerate(arms):
            if arm["is_silent"] and arm["unanswered"] <= _timeout(link):
                _end_silence(link, arm)  # the timeout has grown since
            if arm["is_silent"] and _idle(link, arm) > longest and not is_barred(barred, index):
                probed, longest = index, _idle(link, arm)
    return probed


@inlined
def _end_silence(link: Record, arm: Record) -> None:
    link["is_current"] = arm["is_silent"] = arm["is_probed"] = False
