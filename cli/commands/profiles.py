"""`linkpilot profiles` and `linkpilot presets`."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated

import typer

from linkpilot.cli.connection import Target, with_target
from linkpilot.cli.options import Json

if TYPE_CHECKING:
    from linkpilot.api import Preset, Profile

_SHOWN_AS_ARMS = {"name", "rates", "labels", "thresholds_db", "groups", "excluded_arms"}
_TOO_LONG_TO_SHOW = {"neighbours", "cqi_edges_db"}


def register(app: typer.Typer) -> None:
    app.command()(with_target(profiles))
    app.command()(presets)


def profiles(
    target: Target,
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", show_default=False)] = None,
    as_json: Json = False,
) -> None:
    """List a server's profiles, or show one."""
    from linkpilot.cli.output import print_json

    with target.connect() as pilot:
        found = pilot.list_profiles() if name is None else pilot.get_profile(name)
    if as_json:
        print_json(found)
    elif isinstance(found, list):
        _print_profiles(found)
    else:
        settings = [
            f"{key}: {value}"
            for key, value in vars(found).items()
            if value is not None and key not in _SHOWN_AS_ARMS | _TOO_LONG_TO_SHOW
        ]
        _print_arms(found.name, found, settings)


def _print_profiles(found: list["Profile"]) -> None:
    from linkpilot.cli.output import ABSENT, number, print_table

    if not found:
        print("No profiles yet. Any of `linkpilot presets` can be used as one.")
        return
    print_table(
        ("name", "preset", "policy", "objective", "arms", "max outage"),
        (
            (
                each.name,
                each.preset or ABSENT,
                str(each.policy),
                str(each.objective),
                f"{each.arm_count:,}",
                number(each.max_outage, ".3g"),
            )
            for each in found
        ),
        text_columns=4,
    )


def presets(
    name: Annotated[str, typer.Argument(metavar="[NAME]", show_default=False)] = "",
    as_json: Json = False,
) -> None:
    """List the ready-made arms, or show one preset's.

    Part of a name, such as 802.11ax-80, lists the presets that match.
    """
    from linkpilot.api import PRESET_NAMES, get_preset
    from linkpilot.cli.output import print_json

    matching = [each for each in PRESET_NAMES if name.lower() in each]
    if name in PRESET_NAMES or not matching:
        preset = get_preset(name)
        if as_json:
            print_json(preset)
        else:
            _print_arms(name, preset)
    elif as_json:
        print_json(matching)
    else:
        _print_presets(matching, fold_wifi=not name)


def _print_presets(names: list[str], fold_wifi: bool) -> None:
    from linkpilot.api import get_preset
    from linkpilot.cli.output import print_table

    shown = {name: get_preset(name) for name in names if not (fold_wifi and "mhz" in name)}
    folded = [
        f"{len(names) - len(shown)} more are 802.11n, ac or ax with a width, stream count and guard"
        " interval,",
        "such as 802.11ac-80mhz-2ss-gi400. 802.11ac-upto-80mhz-2ss-gi400 adds the narrower",
        "widths and fewer streams. `linkpilot presets 802.11ac` lists them.",
    ]
    print_table(
        ("name", "unit", "arms", "lowest rate", "highest rate"),
        (
            (
                name,
                "Mbit/s" if name.startswith("802.11") else "bit/element",
                str(len(each.rates)),
                f"{min(each.rates):.4g}",
                f"{max(each.rates):.4g}",
            )
            for name, each in shown.items()
        ),
        notes=folded * fold_wifi,
        text_columns=2,
    )


def _print_arms(title: str, arms: "Profile | Preset", notes: Iterable[str] = ()) -> None:
    from linkpilot.cli.output import ABSENT, print_table

    print_table(
        ("arm", "label", "rate", "half lost at dB"),
        (
            (
                str(arm),
                label + " (excluded)" * (arm in arms.excluded_arms),
                f"{arms.rates[arm]:.4g}" if arms.rates else ABSENT,
                f"{arms.thresholds_db[arm]:.1f}" if arms.thresholds_db else ABSENT,
            )
            for arm, label in enumerate(arms.labels)
        ),
        title=title,
        notes=notes,
        text_columns=2,
    )
