"""The methods that an in-process Engine and a Client share."""

from collections.abc import Sequence
from typing import Protocol

from numpy.typing import ArrayLike

from linkpilot.api.limits import USUAL_PAGE
from linkpilot.api.links import LinkDetail, LinkPage
from linkpilot.api.profile import Profile
from linkpilot.api.rows import Decisions, Measurements, Outcomes


class Pilot(Protocol):
    def step(
        self,
        profile: str,
        links: ArrayLike = (),
        *,
        outcomes: Outcomes | None = None,
        measurements: Measurements | None = None,
        reset: ArrayLike | None = None,
        time_s: float | None = None,
        cell: str = "",
        schedule: int = 1,
        hold: int = 1,
        source: str = "",
        sequence: int | None = None,
    ) -> Decisions:
        """Reset links, learn from outcomes and measurements, then decide for `links`.

        `reset` lists links whose id now means another user. `schedule` asks for each link's next
        n arms, and `hold` says that each arm will be used for n transmissions. A repeat of a
        (`source`, `sequence`) skips the feedback; a Client numbers its own requests.
        """

    def put_profile(self, profile: Profile) -> Profile:
        """Create a profile, or change its targets and weights. Returns it expanded."""

    def get_profile(self, name: str) -> Profile: ...

    def list_profiles(self) -> list[Profile]:
        """Profiles that were put, and presets in use."""

    def delete_profile(self, name: str) -> None:
        """Delete a profile and all its links."""

    def get_link(self, profile: str, link: int, *, cell: str = "") -> LinkDetail: ...

    def list_links(
        self,
        profile: str | None = None,
        *,
        cell: str | None = None,
        page_size: int = USUAL_PAGE,
        page_token: str = "",
        worst_first: bool = False,
    ) -> LinkPage:
        """List links, of every profile or cell where that is None.

        `worst_first` gives one page only: the links with the highest recent outage.
        """

    def reset_link(self, profile: str, link: int, *, cell: str = "") -> None:
        """Forget what a link has learnt. Its allowed arms stay."""

    def delete_link(self, profile: str, link: int, *, cell: str = "") -> None: ...

    def set_allowed_arms(
        self, profile: str, link: int, arms: Sequence[int] | None, *, cell: str = ""
    ) -> None:
        """Hold a link to these arms, or to all with None. Creates the link if need be."""
