"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

Policies = Annotated[
    list[str] | None,
    typer.Option(
        "--policy",
        metavar="NAME",
        help="tracker, param-ucb-m or ra-klinf-lcb. Repeat for several. [default: all that apply]",
    ),
]
MaxOutage = Annotated[
    float, typer.Option(metavar="SHARE", help="The share of transmissions that may fail.")
]
Delay = Annotated[
    float,
    typer.Option(metavar="SECONDS", help="From a transmission until its result can be used."),
]
FeedbackLoss = Annotated[
    float, typer.Option(metavar="SHARE", help="The share of results that never come back.")
]
ReportPeriod = Annotated[
    float, typer.Option(metavar="SECONDS", help="Between a link's SNR reports; 0 for none.")
]
OllaStep = Annotated[
    float | None, typer.Option(metavar="DB", help="Also show OLLA with this step on a NACK.")
]
Seed = Annotated[int, typer.Option(metavar="N", help="The same seed gives the same result.")]
Plot = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="Draw the run over time, as PNG, SVG or PDF."),
]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]


def check_plot_path(path: Path | None) -> None:
    """Call it first, so that a mistake does not cost a whole run."""
    from linkpilot.api import InvalidError

    if path is None:
        return
    if path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InvalidError(f"--plot {path.name!r} must end in .png, .svg or .pdf")
    if not path.parent.is_dir():
        raise InvalidError(f"--plot: there is no folder {str(path.parent)!r}")
