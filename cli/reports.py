"""A simulated run's report as a table."""

from collections.abc import Iterator, Sequence

from rich.text import Text

from linkpilot.cli.output import number, print_table
from linkpilot.sim_client.report import (
    LatencyObjectiveResult,
    LatencyResult,
    ObjectiveReport,
    RateObjectiveResult,
    RateResult,
    Report,
    goodput_shares,
)
from linkpilot.sim_client.scenario import CVAR_LEVEL

_ASIDES = {
    "ra-klinf-lcb": " ra-klinf-lcb has no target: it weighs the mean against the worst case.",
    "minstrel-ht": " Minstrel has no target; --max-outage 0.99 frees the others of theirs.",
}


def print_report(title: str, report: Report) -> None:
    rates = [each for each in report.results if isinstance(each, RateResult)]
    latencies = [each for each in report.results if isinstance(each, LatencyResult)]
    if latencies:
        headers, rows, key = _latency_table(latencies, report)
    elif isinstance(report, ObjectiveReport):
        headers, rows, key = _objective_table(report)
    else:
        headers, rows, key = _rate_table(rates, report)
    print_table(headers, rows, title=title, notes=[key, *_provenance(report)])


def print_comparison(title: str, reports: dict[str, Report]) -> None:
    """Several channels' reports, a row each."""
    any_report = next(iter(reports.values()))
    rows = []
    for channel, report in reports.items():
        shares = goodput_shares(report)
        best = max(share for _, share in shares)
        cells = [
            Text(f"{share:.0%} {each.excess_outage:z6.1%}", "bold green" if share == best else "")
            for each, share in shares
        ]
        rows.append([Text(channel), *cells])
    labels = [each.label.replace(", ", ",\n") for each in any_report.results[:-1]]
    key = (
        "Each pair is goodput, as a share of an oracle's, and then outage, less what the safest"
        f" rate would lose too. The target is {any_report.max_outage:.0%}, for all but"
        " ra-klinf-lcb, which has none, and srsRAN's rule, which aims at 1%."
    )
    print_table(["channel", *labels], rows, title=title, notes=[key, *_provenance(any_report)])


def _rate_table(
    results: Sequence[RateResult], report: Report
) -> tuple[list[str], list[list[str]], str]:
    headers = [
        "",
        f"goodput\n{report.unit}",
        "gain",
        "outage",
        "excess\noutage",
        f"regret\n{report.unit}",
    ]
    rows = [
        [
            each.label,
            f"{each.goodput:.3f}",
            _gain(each, report),
            f"{each.outage:.2%}",
            f"{each.excess_outage:z.2%}",
            f"{each.regret:z.3f}",
        ]
        for each in results
    ]
    key = (
        f"Means over {report.transmissions:,} transmissions. The outage target is"
        f" {100 * (report.max_outage or 0):g}%; excess outage leaves out what the safest arm would"
        " lose too. Regret is goodput short of the oracle's."
    )
    key += "".join(_ASIDES.get(each.name, "") for each in results)
    return headers, rows, key


def _objective_table(report: ObjectiveReport) -> tuple[list[str], list[list[str]], str]:
    objective, unit = report.objective, report.objective.unit(report.unit)
    headers = ["", f"value\n{unit}", "gain", f"regret\n{unit}", f"goodput\n{report.unit}", "outage"]
    rows = [
        [
            each.label,
            f"{each.value:#.4g}",
            _gain(each, report),
            number(each.regret, "z.3g"),
            f"{each.goodput:.3f}",
            f"{each.outage:.2%}",
        ]
        for each in report.results
        if isinstance(each, RateObjectiveResult)
    ]
    key = (
        f"The value is {objective}, for each link and then averaged, over"
        f" {report.transmissions:,} transmissions; {'less' if objective.loss else 'more'} is"
        " better. Gain and regret are in that value. It does not limit outage; the baselines'"
        f" target is {100 * (report.max_outage or 0):g}%."
    )
    return headers, rows, key


def _gain(result: RateResult, report: Report) -> str:
    return "reference" if result.name == report.reference else number(result.gain, "+.1%")


def _latency_table(
    results: Sequence[LatencyResult], report: Report
) -> tuple[list[str], list[list[str]], str]:
    rows = []
    for each in results:
        path, share = max(each.path_shares, key=lambda pair: pair[1])
        total = each.value if isinstance(each, LatencyObjectiveResult) else each.latency + each.cvar
        figures = (f"{value:.4g}" for value in (each.latency, each.cvar, total, each.regret))
        rows.append([each.label, *figures, f"{path} ({share:.0%})"])
    level, weights = CVAR_LEVEL, ""
    if isinstance(report, ObjectiveReport):
        level, weights = report.objective.risk.level, f" The sum is {report.objective}."
    key = (
        f"Latency in {report.unit}, over {report.transmissions:,} packets. CVaR is the mean of the"
        f" slowest {100 * (1 - level):g}%.{weights} Regret is how far the sum for each packet's"
        " path, taken over all of that path's latencies, lies above the best path's."
    )
    return ["", "mean", "CVaR", "sum", "regret", "most used path"], rows, key


def _provenance(report: Report) -> Iterator[str]:
    for heading, sentences in (("Measured", report.measured), ("Modelled", report.modelled)):
        if sentences:
            yield f"\n{heading}: {' '.join(sentences)}"
