"""Discounts an estimator's fear of NACKs that do not come.

An objective that weighs the worst outcomes gives up much rate to avoid a few NACKs. A forecast that
keeps expecting them in vain would hold a link far below its best rate, with nothing to correct it.
"""

from linkpilot.policies.interface import Records
from linkpilot.policies.jit import inlined

_PRIOR_NACKS = 10.0  # that are taken to have come as forecast
_LEAST_ODDS = 0.1


@inlined
def note_forecast(history: Records, chance: float, uses: float) -> None:
    """Of the arm that a decision chose."""
    history[-1].sent += uses
    history[-1].acked += uses * chance


@inlined
def nack_odds_factor(history: Records) -> float:
    """Recent NACKs over those that were forecast, and at most 1."""
    sent = acked = 0.0
    for index in range(len(history) - 1):
        sent += history[index].sent
        acked += history[index].acked
    forecast = history[-1]
    due = sent * max(forecast.sent - forecast.acked, 0.0) / (forecast.sent + 1e-9)
    return float(min(max((sent - acked + _PRIOR_NACKS) / (due + _PRIOR_NACKS), _LEAST_ODDS), 1.0))
