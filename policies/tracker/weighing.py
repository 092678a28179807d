"""The objective's part in a decision: what an ACK is worth on each rung.

Under goodput that is the rate, for every link. Any other objective is given one link's forecast
and rewrites the ladder's worths, which then hold for that link until the next is weighed. Kernels
hold the GIL, so one call at a time does this.
"""

from linkpilot.policies.jit import vector_helper
from linkpilot.policies.objectives.history import note_outcome
from linkpilot.policies.objectives.worth import start_schedule, weigh
from linkpilot.policies.tracker.ladder import bound_worths
from linkpilot.policies.tracker.lanes import Row
from linkpilot.policies.tracker.outlook import Outlook, chance_of
from linkpilot.policies.tracker.state import Link, allows


@vector_helper
def weigh_rungs(link: Link, view: Outlook, is_probe: bool) -> None:
    for index, rung in enumerate(link.ladder):
        chance = chance_of(link, view, index) if allows(link, index) else 0.0
        # A NaN from damaged state must not reach the objective's history.
        rung.chance = min(chance, 1.0) if chance > 0 else 0.0
    weigh(link.tuning.objective, link.objective, link.ladder, link.own.steady_rung, is_probe)
    bound_worths(link.ladder)


@vector_helper
def weigh_sure_acks(link: Link) -> None:
    """Write each rung's `sure_worth`, which does not depend on the forecast.

    It is weighed as for a probe, since a better beam would let the link aim higher.
    """
    start_schedule(link.ladder)
    for rung in link.ladder:
        rung.chance = 1
    weigh(link.tuning.objective, link.objective, link.ladder, link.own.steady_rung, True)
    for rung in link.ladder:
        rung.sure_worth = rung.worth


@vector_helper
def note_delivery(link: Link, outcome: Row) -> None:
    """Add an outcome, on any beam, to the objective's history."""
    count = float(outcome.acks + outcome.nacks)
    rung = link.ladder[outcome.arm % len(link.ladder)].rung_of_arm
    note_outcome(link.objective, rung, 1.0 if outcome.aggregate else count, outcome.nacks / count)
