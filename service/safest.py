"""The safest arms of a step's links, which a Client holds when it has no fallback arm."""

import numpy as np
from numpy.typing import NDArray

from linkpilot.api.columns import NO_INTS, Ints
from linkpilot.api.request import Step
from linkpilot.api.safest import Safest
from linkpilot.policies.interface import is_barred
from linkpilot.policies.jit import kernel
from linkpilot.service.engine import Engine


def safest_arms(engine: Engine, step: Step) -> Safest:
    """Of a step that the Engine has just run."""
    with engine.lock:
        _, table = engine.site.draft(step.cell, step.profile)
        order, (slots, _) = table.setup.safest_first, table.look_up(step.links)
        arms = np.empty(len(slots), np.int64)
        any_limited = _find_first_allowed(order, table.blocked, slots, arms)
    return Safest(int(order[0]), arms if any_limited else NO_INTS)


@kernel
def _find_first_allowed(order: Ints, blocked: NDArray[np.uint64], slots: Ints, arms: Ints) -> bool:
    any_limited = False
    for row, slot in enumerate(slots):
        for arm in order:
            arms[row] = arm
            if slot < 0 or not is_barred(blocked[slot], arm):
                break
            any_limited = True
    return any_limited
