"""The profiles that linkpilot enters in a simulation, a replay or an arena."""

from collections.abc import Sequence

from linkpilot.api import InvalidError, Profile
from linkpilot.api.errors import suggestion
from linkpilot.sim_client.guest import profile_for
from linkpilot.sim_client.objective import Objective

POLICIES = ("tracker", "param-ucb-m", "ra-klinf-lcb")
GOODPUT_TRACKER = "goodput-tracker"  # a baseline, which shows what another objective buys
ENTRANTS = (*POLICIES, GOODPUT_TRACKER)
USUAL_MAX_OUTAGE = 0.1


def serving_policies(arms: Profile, objective: Objective | None) -> tuple[str, ...]:
    """Those that a server would accept. With no objective, each has its own default."""
    asked = objective.applied_to(arms) if objective else arms

    def serves(policy: str) -> bool:
        try:
            profile_for(asked, arms.name, policy, None, 0)
        except InvalidError:
            return False
        return True

    return tuple(filter(serves, POLICIES))


def entered_profiles(
    arms: Profile, objective: Objective | None, wanted: Sequence[str], max_outage: float, seed: int
) -> dict[str, Profile]:
    """By entrant, and named after `arms`. If no policy is wanted, all that serve are entered."""
    able = serving_policies(arms, objective)
    for policy in wanted:
        if policy not in POLICIES:
            raise InvalidError(f"unknown policy {policy[:100]!r}{suggestion(policy, POLICIES)}")
        if policy not in able:
            purpose = f" for the {objective.objective} objective" if objective else ""
            raise InvalidError(
                f"{policy} cannot choose among these arms{purpose};"
                f" give --policy {' or '.join(able)}"
            )
    asked, target = (objective.applied_to(arms), None) if objective else (arms, max_outage)
    profiles = {each: profile_for(asked, arms.name, each, target, seed) for each in wanted or able}
    if objective and "tracker" in serving_policies(arms, None):
        name = f"{arms.name}-goodput"
        profiles[GOODPUT_TRACKER] = profile_for(arms, name, "tracker", max_outage, seed)
    return profiles
