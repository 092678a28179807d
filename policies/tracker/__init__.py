"""The policy for moving channels: estimate the SNR that all rates share, and price outages.

`bank` holds the filters and `conditioning` feeds them. `learning` and `choosing` are the two
verbs for one link, `learnt` is the network's part in a decision, `price` steers to the target, and
`tuning` names every fitted constant.
"""

from typing import Any

from linkpilot.policies.interface import Policy, Problem
from linkpilot.policies.tracker.beams.policy import BeamTracker
from linkpilot.policies.tracker.policy import Tracker


def build(problem: Problem) -> Policy[Any]:
    return BeamTracker(problem) if problem.beams > 1 else Tracker(problem)
