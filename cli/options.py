"""Options that several commands share."""

import inspect
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from linkpilot.sim_client.objective import Objective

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
GoodputMaxOutage = Annotated[
    float | None,
    typer.Option(
        metavar="SHARE",
        help="For goodput: the share of transmissions that may fail.",
        show_default="0.1",
    ),
]
ObjectiveParameter = Annotated[
    float | None,
    typer.Option(
        "--objective-parameter",
        "--parameter",
        metavar="NUMBER",
        help="For upper-tail, lower-tail, power, dual-power and quadratic.",
    ),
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


def _risk_option(metavar: str, text: str, default: str) -> Any:
    return typer.Option(metavar=metavar, help=f"For mean-cvar: {text}.", show_default=default)


@dataclass(frozen=True)
class ObjectiveOptions:
    objective: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="What to serve and to score by: goodput, mean-cvar, or mean, upper-tail,"
            " lower-tail, power, dual-power or quadratic.",
            show_default="goodput; mean-cvar for latency",
        ),
    ] = None
    objective_parameter: ObjectiveParameter = None
    loss: Annotated[
        str | None,
        _risk_option("NAME", "shortfall or delivery-time", "shortfall; reported for latency"),
    ] = None
    cvar_level: Annotated[
        float | None,
        _risk_option("SHARE", "the quantile at which the tail begins", "0.95; 0.8 for shortfall"),
    ] = None
    mean_weight: Annotated[float | None, _risk_option("NUMBER", "the mean's weight", "1")] = None
    cvar_weight: Annotated[float | None, _risk_option("NUMBER", "the CVaR's weight", "1")] = None

    def asked(self, *, has_max_outage: bool) -> "Objective | None":
        """None if no option was given. Refuses what no arms could make right."""
        from linkpilot.api import Profile
        from linkpilot.sim_client.entrants import USUAL_MAX_OUTAGE
        from linkpilot.sim_client.objective import Objective

        if self == ObjectiveOptions():
            return None
        objective = Objective(**asdict(self))
        any_arms = Profile(name="any", rates=[1])
        objective.filled(any_arms, USUAL_MAX_OUTAGE if has_max_outage else None)
        return objective


def with_objective(command: Callable[..., None]) -> Callable[..., None]:
    return with_option_group(command, ObjectiveOptions, "objective_options")


def with_option_group(
    command: Callable[..., None], group: type, parameter: str
) -> Callable[..., None]:
    """Show a dataclass's fields as options, and pass them to the command as one parameter."""
    shared = inspect.signature(group).parameters
    own = inspect.signature(command).parameters

    @wraps(command)
    def run(**arguments: Any) -> None:
        given = group(**{name: arguments.pop(name) for name in shared})
        command(**{parameter: given}, **arguments)

    parameters = [each for each in (*own.values(), *shared.values()) if each.name != parameter]
    run.__annotations__ = {each.name: each.annotation for each in parameters}
    vars(run)["__signature__"] = inspect.Signature(
        [each.replace(kind=inspect.Parameter.KEYWORD_ONLY) for each in parameters]
    )
    return run


def check_plot_path(path: Path | None) -> None:
    """Call it first, so that a mistake does not cost a whole run."""
    from linkpilot.api import InvalidError

    if path is None:
        return
    if path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InvalidError(f"--plot {path.name!r} must end in .png, .svg or .pdf")
    if not path.parent.is_dir():
        raise InvalidError(f"--plot: there is no folder {str(path.parent)!r}")
