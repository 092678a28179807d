"""Every policy by name. A module is imported only when its policy is first used."""

from importlib import import_module
from typing import Any

from linkpilot.policies.interface import Policy, Problem

# Each module defines `build(problem) -> Policy`, which raises ValueError if it cannot serve it.
POLICIES = {
    "param-ucb-m": "linkpilot.policies.param_ucb_m",
    "ra-klinf-lcb": "linkpilot.policies.ra_klinf_lcb",
    "tracker": "linkpilot.policies.tracker",
}


def build_policy(name: str, problem: Problem) -> Policy[Any]:
    policy: Policy[Any] = import_module(POLICIES[name]).build(problem)
    return policy
