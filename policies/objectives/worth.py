"""What an estimator asks of an objective, for each decision of one link.

It writes each arm's `chance` into the table, has the arms weighed, plays the largest worth ×
chance or a probe, and notes that decision. Outcomes go to `history.note_outcome`.
"""

from linkpilot.policies.interface import Records
from linkpilot.policies.jit import inlined
from linkpilot.policies.objectives.calibration import note_forecast
from linkpilot.policies.objectives.gradient import note_planned, weigh_by_gradient
from linkpilot.policies.objectives.history import Row
from linkpilot.policies.objectives.value_at_risk import credit_candidates, weigh_by_var


@inlined
def start_schedule(arms: Records) -> None:
    """Before a link's first decision in a call."""
    for arm in arms:
        arm.planned = arm.planned_acks = 0


@inlined
def weigh(settings: Row, history: Records, arms: Records, usual: int, probing: bool) -> None:
    """Write each arm's `worth`, in a unit that makes it comparable with the `usual` arm's rate."""
    if settings.has_tail:
        weigh_by_var(settings, history, arms, usual, probing)
    else:
        weigh_by_gradient(settings, history, arms)


@inlined
def note_decision(settings: Row, history: Records, arms: Records, arm: int, uses: float) -> None:
    if settings.has_tail:
        credit_candidates(settings, history, arms, uses)
        note_forecast(history, arms[arm].chance, uses)
    else:
        note_planned(arms[arm], uses)
