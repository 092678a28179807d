"""`linkpilot solve`."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from linkpilot.cli import options

if TYPE_CHECKING:
    from linkpilot.sim_client.solving import Solution

_USAGE = "give --rates and --success, or --snr-db with a --preset"
_MOST_ROWS = 32  # beyond this, only the arms in use are listed
_MOST_K_FACTOR = 10_000


def register(app: typer.Typer) -> None:
    app.command()(solve)


def solve(
    rates: Annotated[
        str | None, typer.Option(metavar="LIST", help="What an ACK is worth, such as 1,2,3.")
    ] = None,
    success: Annotated[
        str | None, typer.Option(metavar="LIST", help="Each rate's chance of an ACK.")
    ] = None,
    preset: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Rates and error curves.", show_default="nr-table2"),
    ] = None,
    snr_db: Annotated[
        float | None, typer.Option(metavar="DB", help="The mean SNR, in place of --success.")
    ] = None,
    spread_db: Annotated[
        float, typer.Option(metavar="DB", help="The standard deviation of the SNR in dB.")
    ] = 0.0,
    rayleigh: Annotated[bool, typer.Option("--rayleigh", help="Add Rayleigh fading.")] = False,
    rician: Annotated[
        float | None, typer.Option(metavar="K", help="Add Rician fading of this linear K-factor.")
    ] = None,
    objective: Annotated[
        str,
        typer.Option(
            metavar="NAME",
            help="goodput, or mean, upper-tail, lower-tail, power, dual-power or quadratic.",
        ),
    ] = "goodput",
    max_outage: Annotated[
        float | None, typer.Option(metavar="SHARE", help="For goodput.", show_default="0.1")
    ] = None,
    parameter: options.ObjectiveParameter = None,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw goodput against outage.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Print the best mixture of rates for a known channel, and the best single rate."""
    import numpy as np

    from linkpilot.api import Profile
    from linkpilot.api.expansion import expand
    from linkpilot.api.limits import MAX_SNR_DB
    from linkpilot.cli.output import print_json
    from linkpilot.sim_client import solving

    _require((success is None) != (snr_db is None) and (rates is None or snr_db is None), _USAGE)
    _require(
        snr_db is not None or not (spread_db or rayleigh or rician is not None),
        "fading and --spread-db need --snr-db",
    )
    _require(not (rayleigh and rician is not None), "give --rayleigh or --rician, not both")
    _require(abs(snr_db or 0) <= MAX_SNR_DB, f"--snr-db must lie within ±{MAX_SNR_DB:g}")
    _require(0 <= spread_db <= 30, "--spread-db must lie from 0 to 30")
    _require(
        0 <= (rician or 0) <= _MOST_K_FACTOR, f"--rician must lie from 0 to {_MOST_K_FACTOR:,}"
    )
    _require(objective != "mean-cvar", "mean-cvar is never best served by a mixture")
    _require(bool(rates or preset) or snr_db is not None, _USAGE)
    options.check_plot_path(plot)
    asked = Profile(
        name="solve",
        preset=preset or (None if rates else "nr-table2"),
        rates=_numbers("--rates", rates),
        objective=objective,
        max_outage=max_outage,
        objective_parameter=parameter,
    )
    profile, chances = expand(asked), np.array(_numbers("--success", success))
    if snr_db is not None:
        thresholds_db, k_factor = np.array(profile.thresholds_db), 0.0 if rayleigh else rician
        chances = solving.success_chances(thresholds_db, snr_db, spread_db, k_factor)
    found = solving.solve(profile, chances)
    if plot:
        from linkpilot.sim_client.solution_plot import plot_solution

        plot_solution(found, plot)
    (print_json if as_json else _print_solution)(found)


def _require(condition: bool, message: str) -> None:
    from linkpilot.api import InvalidError

    if not condition:
        raise InvalidError(message)


def _numbers(option: str, text: str | None) -> list[float]:
    try:
        numbers = [float(word) for word in (text or "").replace(",", " ").split()]
    except ValueError:
        numbers = [math.nan]
    _require(all(map(math.isfinite, numbers)), f"{option} takes numbers with commas between them")
    return numbers


def _print_solution(found: "Solution") -> None:
    from linkpilot.cli.output import print_table

    shares, single = found.mixture.shares, int(found.best_arm.shares.argmax())
    rows = [
        (
            str(found.arms[row]),
            found.labels[row],
            f"{rate:.4g}",
            f"{rate * chance:.4g}" if chance >= 5e-5 else "0",
            f"{1 - chance:.2%}",
            f"{shares[row]:.1%}" if shares[row] else "",
        )
        for row, (rate, chance) in enumerate(zip(found.rates, found.success, strict=True))
        if len(shares) <= _MOST_ROWS or shares[row] or row == single
    ]
    is_goodput, notes = found.objective == "goodput", []
    answers = {
        "Best mixture": found.mixture,
        f"Best single arm ({found.labels[single]})": found.best_arm,
    }
    for name, best in answers.items():
        value = "" if is_goodput else f"preference {best.value:.5g}, "
        notes.append(f"{name}: {value}goodput {best.goodput:.5g}, outage {best.outage:.2%}")
    if not found.mixture.reachable:
        notes.append("No arm keeps the target, so it applies to outage above the safest arm's.")
    title = f"The {found.objective} preference" + (
        f" at {found.parameter:g}" if found.parameter else ""
    )
    if is_goodput:
        title = f"The most goodput with outage at most {100 * (found.parameter or 0):g}%"
    else:
        notes.append("A preference does not limit outage; --objective goodput does.")
    headers = "arm", "label", "rate", "goodput", "outage", "share"
    print_table(headers, rows, title=title, notes=notes, text_columns=2)
