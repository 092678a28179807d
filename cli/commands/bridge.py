"""`linkpilot bridge`."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated

import typer

from linkpilot.cli.connection import Target, with_target
from linkpilot.cli.options import Json, MaxOutage
from linkpilot.cli.signals import set_on_signals

if TYPE_CHECKING:
    from linkpilot.adapters.bridging import Account
    from linkpilot.api import Client

Shadow = Annotated[
    bool, typer.Option("--shadow", help="Only watch, and report how the advice differs.")
]
Cell = Annotated[
    str, typer.Option(metavar="NAME", help="Give each radio its own on a shared server.")
]
Duration = Annotated[
    float | None, typer.Option(metavar="SECONDS", help="Stop after this long, or else at Ctrl-C.")
]
_SWITCH_INTERVAL_S = 1e-4  # a slot's reply must not wait long for the thread that calls the server


def register(app: typer.Typer) -> None:
    bridge = typer.Typer(help="Close the loop on a real radio.", no_args_is_help=True)
    for command in (edgeric, orca):
        bridge.command()(with_target(command))
    app.add_typer(bridge, name="bridge")


def edgeric(
    target: Target,
    metrics: Annotated[
        str,
        typer.Option(
            metavar="ENDPOINT", help="Where the gNB reports; usually ipc:///tmp/metrics_data."
        ),
    ],
    control: Annotated[
        str | None,
        typer.Option(metavar="ENDPOINT", help="Where it listens; usually ipc:///tmp/control_mcs."),
    ] = None,
    profile: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="A profile of yours, or else the preset of each UE's MCS table."
        ),
    ] = None,
    max_mcs: Annotated[
        int | None,
        typer.Option(
            min=0, max=28, metavar="MCS", help="The gNB's max_ue_mcs, which is otherwise inferred."
        ),
    ] = None,
    cell: Cell = "",
    shadow: Shadow = False,
    duration: Duration = None,
    as_json: Json = False,
) -> None:
    """Set the downlink MCS of an srsRAN 25.10 gNB that runs EdgeRIC.

    Without --server it starts a server of its own.
    """
    from importlib.util import find_spec

    from linkpilot.api import InvalidError

    if not (control or shadow):
        raise InvalidError("give --control, usually ipc:///tmp/control_mcs, or --shadow to watch")
    if not find_spec("zmq"):
        raise InvalidError("this needs pyzmq, which is in linkpilot's edgeric extra")
    from linkpilot.adapters.edgeric.bridge import Settings
    from linkpilot.adapters.edgeric.sockets import Runner

    settings = Settings(profile=profile, cell=cell, max_mcs=max_mcs, shadow=shadow)
    sys.setswitchinterval(_SWITCH_INTERVAL_S)
    with _session(target, duration) as (pilot, stop):
        account = Runner(pilot, settings, stop, _notify).run(metrics, None if shadow else control)
    _show(account, shadow, as_json)


def orca(
    target: Target,
    access_point: Annotated[
        str, typer.Argument(metavar="HOST:PORT", help="orca-rcd; its usual port is 21059.")
    ],
    stations: Annotated[
        list[str] | None,
        typer.Option("--station", metavar="MAC", help="Only this one. Repeat for several."),
    ] = None,
    profile: Annotated[
        str, typer.Option(metavar="NAME", help="For the profile made of the announced rates.")
    ] = "orca",
    max_outage: MaxOutage = 0.1,
    cell: Cell = "",
    shadow: Shadow = False,
    duration: Duration = None,
    as_json: Json = False,
) -> None:
    """Set the rates of a Linux Wi-Fi access point that runs ORCA.

    Without --server it starts a server of its own.
    """
    from linkpilot.adapters.orca import sockets, wire
    from linkpilot.adapters.orca.bridge import Bridge, Settings

    try:
        only = {wire.checked_mac(mac.lower().replace("-", ":")) for mac in stations or ()}
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint="--station") from None
    settings = Settings(profile=profile, cell=cell, max_outage=max_outage, shadow=shadow, only=only)
    with _session(target, duration) as (pilot, stop):
        bridge = Bridge(pilot, settings, _notify)
        sockets.run(bridge, access_point, stop)
    _show(bridge.account, shadow, as_json)


@contextmanager
def _session(
    target: Target, duration_s: float | None
) -> Iterator[tuple["Client", threading.Event]]:
    """Signals only set the event, so that a bridge always gets to hand the radio back."""
    from linkpilot.adapters.bridging import DEADLINE_S
    from linkpilot.api import InvalidError

    if duration_s is not None and not 0 < duration_s <= 1e8:
        raise InvalidError(f"--duration must lie between 0 and 1e8 seconds, not {duration_s:g}")
    stop = threading.Event()
    with (
        target.or_private_server() as server,
        server.connect(deadline_s=DEADLINE_S, admin_deadline_s=2 * DEADLINE_S) as pilot,
    ):
        set_on_signals(stop, signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGALRM)
        signal.setitimer(signal.ITIMER_REAL, duration_s or 0)
        _notify(f"watch with: linkpilot top --server {server.address}")
        yield pilot, stop


def _notify(line: str) -> None:
    print(line, file=sys.stderr)


def _show(account: "Account", shadow: bool, as_json: bool) -> None:
    from linkpilot.cli.output import number, print_json, print_table

    if as_json:
        print_json(account)
        return
    sent = account.acks + account.nacks or float("nan")
    compared = account.advised_faster + account.advised_same + account.advised_slower
    shares = {
        "advice was faster": account.advised_faster,
        "advice was the same": account.advised_same,
        "advice was slower": account.advised_slower,
    }
    counts = {
        "reports": account.reports,
        "lost reports": account.lost_reports,
        "malformed reports": account.malformed_reports,
        "outcomes learnt from": account.acks + account.nacks,
        "outcomes of unknown rate": account.unattributed,
        "steps that the server missed": account.missed_steps,
        "hand-backs for want of outcomes": account.hand_backs,
        "advice above the highest rate allowed": account.capped,
    }
    rows = [(name, f"{count:,}") for name, count in counts.items()]
    rows.append(("outage", number(account.nacks / sent, ".1%")))
    rows += [
        (name, number(count / (compared or float("nan")), ".1%")) for name, count in shares.items()
    ]
    print_table(
        ("In shadow" if shadow else "In control", ""),
        rows,
        notes=["Advice is compared with the rate that the radio used."],
    )
