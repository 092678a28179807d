"""`linkpilot links`."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import TYPE_CHECKING, Annotated

import typer

from linkpilot.cli.connection import Target, with_target
from linkpilot.cli.options import Json

if TYPE_CHECKING:
    from linkpilot.api import ArmDetail, LinkSummary, Pilot

_MOST_ARMS_SHOWN = 32
_MOST_LINKS_SEARCHED = 2_048  # for a hint, which is worth only a few pages of the server's time
_MOST_CELLS_NAMED = 8


def link_id(text: str) -> int:
    """The bridges use an RNTI or a MAC address as the id, and people write those in hex."""
    try:
        return int(text.replace(":", ""), 16 if ":" in text or "x" in text.lower() else 10)
    except ValueError:
        raise typer.BadParameter(f"{text!r} is not decimal, 0x hex or a MAC address") from None


ProfileName = Annotated[str, typer.Argument(metavar="PROFILE", show_default=False)]
Link = Annotated[
    int, typer.Argument(metavar="LINK", parser=link_id, help="Decimal, 0x hex or a MAC address.")
]
Cell = Annotated[str, typer.Option(metavar="NAME", help="The link's cell.")]


def register(app: typer.Typer) -> None:
    links = typer.Typer(help="List, explain, reset or delete links.", no_args_is_help=True)
    links.command("list")(with_target(list_links))
    for command in (explain, reset, delete):
        links.command()(with_target(command))
    app.add_typer(links, name="links")


def list_links(
    target: Target,
    profile: Annotated[str | None, typer.Option(metavar="NAME", help="Only this one's.")] = None,
    cell: Annotated[str | None, typer.Option(metavar="NAME", help="Only this one's.")] = None,
    worst: Annotated[
        bool, typer.Option("--worst", help="Highest recent outage first; at most 255.")
    ] = False,
    limit: Annotated[int, typer.Option(metavar="N", min=1, help="Stop after this many.")] = 100,
    as_json: Json = False,
) -> None:
    """List links, with their outage and goodput."""
    from linkpilot.api.limits import MAX_PAGE
    from linkpilot.api.paging import all_links
    from linkpilot.cli.link_views import LINK_HEADERS, LINK_TEXT_COLUMNS, link_row
    from linkpilot.cli.output import print_json, print_table

    if worst:
        limit = min(limit, MAX_PAGE - 1)  # one page, whose last link tells that there are more
    with target.connect() as pilot:
        links = list(islice(all_links(pilot, profile, cell=cell, worst_first=worst), limit + 1))
        profiles = {each.name: each for each in pilot.list_profiles()}
    more, links = len(links) > limit, links[:limit]
    if as_json:
        print_json({"links": links, "more": more})
    elif not links:
        print("No links. A link is created by its first decision or report.")
    else:
        print_table(
            LINK_HEADERS,
            (link_row(link, profiles.get(link.profile)) for link in links),
            notes=[f"There are more than these {limit:,}; see --limit."] * more,
            text_columns=LINK_TEXT_COLUMNS,
        )


def explain(
    target: Target,
    profile: ProfileName,
    link: Link,
    cell: Cell = "",
    all_arms: Annotated[
        bool, typer.Option("--all-arms", help=f"Not only the {_MOST_ARMS_SHOWN} most used.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Show what a link believes of each arm, and how it has fared."""
    from linkpilot.cli.output import print_json, print_table

    with target.connect() as pilot, _hinting_at_cell(pilot, profile, link):
        detail = pilot.get_link(profile, link, cell=cell)
    if as_json:
        print_json(detail)
        return
    by_use = sorted(detail.arms, key=lambda arm: (-arm.share, -arm.count, not arm.allowed))
    shown = sorted(by_use[: None if all_arms else _MOST_ARMS_SHOWN], key=lambda arm: arm.arm)
    extras = list(dict.fromkeys(name for arm in shown for name in arm.details))
    notes = [*_history(detail.summary), *detail.notes]
    notes += [f"{name}: {value:.4g}" for name, value in detail.details.items()]
    if hidden := len(detail.arms) - len(shown):
        notes.append(f"{hidden:,} less used arms are not shown; see --all-arms.")
    print_table(
        ("arm", "label", "share", "count", "estimate", "lower", "upper", *extras),
        (_arm_row(arm, extras) for arm in shown),
        title=f"Arms of {_name(profile, link, cell)}",
        notes=notes,
        text_columns=2,
    )


def _arm_row(arm: "ArmDetail", extras: list[str]) -> list[str]:
    from linkpilot.cli.output import number

    share = f"{arm.share:.1%}" if arm.share >= 0.001 else ""
    return [
        str(arm.arm),
        arm.label,
        share if arm.allowed else "barred",
        f"{arm.count:,.0f}",
        *(number(value, ".3f") for value in (arm.estimate, arm.lower, arm.upper)),
        *(number(arm.details.get(name), ".4g") for name in extras),
    ]


def _history(link: "LinkSummary") -> Iterator[str]:
    from linkpilot.cli.link_views import link_state

    yield f"State: {link_state(link)}. {link.decisions:,} decisions; idle for {link.idle_s:.0f} s."
    if link.outage is not None:
        yield (
            f"{link.acks:,} ACKs and {link.nacks:,} NACKs: outage {link.outage:.1%}"
            f" ({link.recent_outage:.1%} lately), goodput {link.goodput:.4g}."
        )
    if link.losses:
        yield f"{link.losses:,} losses reported."


def reset(target: Target, profile: ProfileName, link: Link, cell: Cell = "") -> None:
    """Forget what a link has learnt. Its allowed arms stay."""
    with target.connect() as pilot, _hinting_at_cell(pilot, profile, link):
        pilot.reset_link(profile, link, cell=cell)
    print(f"Reset {_name(profile, link, cell)}.")


def delete(target: Target, profile: ProfileName, link: Link, cell: Cell = "") -> None:
    """Delete a link. If it is still in use, it comes back with all arms allowed."""
    with target.connect() as pilot, _hinting_at_cell(pilot, profile, link):
        pilot.delete_link(profile, link, cell=cell)
    print(f"Deleted {_name(profile, link, cell)}.")


@contextmanager
def _hinting_at_cell(pilot: "Pilot", profile: str, link: int) -> Iterator[None]:
    from shlex import quote

    from linkpilot.api import NotFoundError
    from linkpilot.api.paging import all_links

    try:
        yield
    except NotFoundError as error:
        pilot.get_profile(profile)  # if it is the profile that is unknown, no cell would help
        searched = islice(all_links(pilot, profile), _MOST_LINKS_SEARCHED)
        options = [f"--cell {quote(each.cell)}" for each in searched if each.link == link]
        hint = "if it is in another cell, give --cell; `linkpilot links list` shows each link's"
        if options:
            hint = f"it is found with {' or '.join(options[:_MOST_CELLS_NAMED])}"
        raise NotFoundError(f"{error}; {hint}") from None


def _name(profile: str, link: int, cell: str) -> str:
    return f"link {link} of profile {profile}" + (f" in cell {cell}" if cell else "")
