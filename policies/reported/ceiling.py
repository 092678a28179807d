"""What a NACK costs, and how far one loss alone is believed.

A loss is confirmed when its arm remembers more than one that is as large. No loss counts for more
than four times its arm's largest confirmed one (winsorising), so a second spike confirms the first.
The link's ceiling is the highest of these limits, and is what a NACK costs.
"""

import math

from linkpilot.policies.always_on.state import Record
from linkpilot.policies.interface import Floats, Records
from linkpilot.policies.jit import borrowing, inlined
from linkpilot.policies.reported.sketch import FAR_APART, NACK


@inlined
def nack_loss(link: Record) -> float:
    """On a link that has had only ACKs and NACKs, any positive loss ranks the arms alike."""
    return float(link["ceiling"]) if link["ceiling"] > 0 else 1.0


@borrowing
def limit_losses(link: Record, arm: Record, atoms: Records, losses: Floats) -> None:
    """Cut the arm's unpacked losses down to what they count for."""
    limit = own_limit(arm, atoms) or link["ceiling"] or math.inf
    for index, loss in enumerate(losses):
        losses[index] = nack_loss(link) if loss == NACK else min(loss, limit)


@borrowing
def raise_ceiling(link: Record, arms: Records, atoms: Records, index: int, loss: float) -> None:
    """Called when arm `index` has taken in this loss."""
    if FAR_APART * loss > link["ceiling"]:
        ceiling = max(link["ceiling"], own_limit(arms[index], atoms[index]))
        _set_ceiling(link, arms, atoms, ceiling or FAR_APART * loss)


@borrowing
def renew_ceiling(link: Record, arms: Records, atoms: Records) -> None:
    """Take it from the records as they are now, which may have faded."""
    ceiling = 0.0
    for index, arm in enumerate(arms):
        ceiling = max(ceiling, own_limit(arm, atoms[index]))
    _set_ceiling(link, arms, atoms, ceiling or link["ceiling"])


@borrowing
def own_limit(arm: Record, atoms: Records) -> float:
    """0 if no loss above the floor is confirmed."""
    above = 0.0
    for index in range(int(arm["size"]) - 1, -1, -1):
        if atoms[index]["loss"] < NACK:
            above += atoms[index]["weight"]
            if above > 1:
                return float(FAR_APART * atoms[index]["loss"])
    return 0.0


@borrowing
def _set_ceiling(link: Record, arms: Records, atoms: Records, ceiling: float) -> None:
    if ceiling == link["ceiling"]:
        return
    lower = min(ceiling, link["ceiling"])
    link["ceiling"], link["is_current"] = ceiling, False
    for index, arm in enumerate(arms):
        if arm["size"] > 0 and atoms[index, arm["size"] - 1]["loss"] > lower:
            arm["staleness"] = 1.0
