"""How a link reads in a table, for `top` and `links`."""

from rich.text import Text

from linkpilot.api import LinkSummary, Profile
from linkpilot.cli.output import ABSENT, number

LINK_HEADERS = ("cell", "profile", "link", "state", "recent outage", "goodput", "arm", "idle s")
LINK_TEXT_COLUMNS = 4


def link_row(link: LinkSummary, profile: Profile | None) -> list[str | Text]:
    """`profile` is None if it was deleted since the link was listed."""
    return [
        link.cell or ABSENT,
        link.profile,
        str(link.link),
        link_state(link),
        number(link.recent_outage, ".1%"),
        number(link.goodput, ".4g"),
        _last_arm(link, profile),
        f"{link.idle_s:.0f}",
    ]


def link_state(link: LinkSummary) -> Text:
    if link.target_unreachable:
        return Text("unreachable", style="yellow")
    if link.over_target:
        return Text("over target", style="bold red")
    if link.acks or link.nacks or link.losses:
        return Text("ok", style="green")
    return Text("no feedback", style="dim")


def _last_arm(link: LinkSummary, profile: Profile | None) -> str:
    if link.last_arm is None or profile is None or link.last_arm >= profile.arm_count:
        return ABSENT
    return profile.arm_label(link.last_arm)
