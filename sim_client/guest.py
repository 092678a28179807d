"""Profiles and cells of our own, on a server that may be carrying someone's real links."""

import secrets
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace

from linkpilot.api import ConflictError, LinkpilotError, NotFoundError, Pilot, Profile
from linkpilot.api.expansion import expand
from linkpilot.api.paging import all_links


def unique_name(purpose: str) -> str:
    return f"{purpose}-{secrets.token_hex(4)}"


def profile_for(
    arms: Profile, name: str, policy: str, max_outage: float | None, seed: int
) -> Profile:
    """Mean + CVaR caps nothing, so its policy is not given the target."""
    target = None if policy == "ra-klinf-lcb" else max_outage
    return expand(
        replace(arms, name=f"{name}-{policy}", policy=policy, max_outage=target, seed=seed)
    )


@contextmanager
def own_profiles(
    pilot: Pilot, profiles: Sequence[Profile], *, keep: bool = False
) -> Iterator[None]:
    """Change no profile that exists. Unless kept, these and their links go at the end."""
    with ExitStack() as cleanup:
        for profile in profiles:
            with suppress(NotFoundError):
                if pilot.get_profile(profile.name) != profile:
                    raise ConflictError(
                        f"profile {profile.name!r} exists with other settings; give another --name"
                    )
            pilot.put_profile(profile)
            if not keep:
                cleanup.callback(_delete, pilot, profile.name)
        yield


def _delete(pilot: Pilot, profile: str) -> None:
    with suppress(LinkpilotError):  # so as not to hide whatever ended the run
        pilot.delete_profile(profile)


def check_cell_is_free(pilot: Pilot, cell: str, ours: Sequence[str]) -> None:
    """Simulated links would pass for real ones in a real cell's metrics."""
    for link in all_links(pilot, cell=cell):
        if link.profile not in ours:
            raise ConflictError(
                f"cell {cell!r} has links of profile {link.profile!r}, which simulated ones"
                " would be mixed with; give another --cell"
            )
