"""Prints the dashboard.

python deploy/grafana/dashboard.py > deploy/grafana/dashboards/linkpilot.json
"""

from collections.abc import Iterator
from typing import Any

from grafana_foundation_sdk.builders import dashboard
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import dashboard as model
from panels import DATASOURCE, figure, graph, shares

CHOSEN = 'cell=~"$cell", profile=~"$profile"'
SERVERS = 'job="linkpilot"'
HOT_PATH = 'method=~"Step|StepStream|Decide|Report"'
# The simulator's baselines have no profile.
SIMULATED = 'cell=~"$cell", profile=~"$profile|"'


def rate(name: str, by: str = "profile", where: str = CHOSEN) -> str:
    return f"sum by ({by}) (rate(linkpilot_{name}{{{where}}}[$__rate_interval]))"


def total(name: str, by: str = "") -> str:
    return f"sum by ({by}) (linkpilot_{name}{{{CHOSEN}}})"


def ratio(part: str, whole: str) -> str:
    """Absent, and not NaN, while nothing happens."""
    return f"{part} / ({whole} > 0)"


def slope(name: str, counter: str) -> str:
    """The rate of a sum that can fall. A restart, which `counter` reveals, leaves a gap."""
    return (
        f"sum by (profile) (deriv(linkpilot_{name}{{{CHOSEN}}}[$__rate_interval])"
        f" unless resets(linkpilot_{counter}[$__rate_interval]) > 0)"
    )


def reply_time(quantile: float) -> str:
    buckets = rate("request_duration_seconds_bucket", "le", HOT_PATH)
    return f"histogram_quantile({quantile}, {buckets}) >= 0"


SENT = rate("transmissions_total")
REPORTED = f"({SENT} + {rate('losses_total')})"
OUTAGE = ratio(rate("transmissions_total", where=f'{CHOSEN}, result="nack"'), SENT)
TARGET = f"max by (profile) (linkpilot_outage_target_ratio{{{CHOSEN}}})"
BURN = f"cell_profile:linkpilot_outage_burn:ratio_rate5m{{{CHOSEN}}}"
GOODPUT = ratio(rate("goodput_total"), SENT)
REGRET = ratio(slope("estimated_regret", "decisions_total"), REPORTED)


def at_a_glance() -> Iterator[Any]:
    yield figure(
        "Outage ÷ target",
        "The worst cell's outage over five minutes, divided by max_outage. The promise is 1.1.",
        "none",
        {"{{profile}}": f"max by (profile) ({BURN})"},
        1.1,
        2,
    ).decimals(2)
    yield figure(
        "Goodput",
        "Acknowledged rate per transmission, in the unit of the profile's rates.",
        "none",
        {"{{profile}}": GOODPUT},
    )
    yield figure(
        "Estimated regret",
        "Shortfall from the best mixture, per transmission, as far as the server can tell.",
        "none",
        {"{{profile}}": REGRET},
    )
    yield figure(
        "Servers down",
        "Servers that Prometheus cannot reach.",
        "none",
        {"down": f"sum(1 - up{{{SERVERS}}})"},
        1,
    )
    yield figure(
        "Reply time",
        "Inside the server, for the hot path.",
        "s",
        {"99th percentile": reply_time(0.99)},
        0.001,
        0.005,
    )
    yield figure(
        "Alerts",
        "Prometheus's Alerts page says what to do about each.",
        "none",
        {"firing": 'count(ALERTS{alertname=~"Linkpilot.*", alertstate="firing"}) or vector(0)'},
        1,
    )


def links() -> Iterator[Any]:
    yield graph(
        "Outage",
        "The share of first transmissions that failed.",
        "percentunit",
        {"{{profile}}": OUTAGE, "{{profile}} target": TARGET},
    )
    yield graph(
        "Goodput",
        "Acknowledged rate per transmission, in the unit of the profile's rates.",
        "none",
        {"{{profile}}": GOODPUT},
    )
    yield graph(
        "Links over target",
        "`linkpilot top` names them. Unreachable means that no allowed arm can keep the target.",
        "short",
        {
            "over target": total("links_over_target"),
            "unreachable": total("links_target_unreachable"),
            "all links": total("links"),
        },
    )
    yield graph(
        "Exploration",
        "The share of decisions made for what they teach.",
        "percentunit",
        {"{{profile}}": ratio(rate("exploring_decisions_total"), rate("decisions_total"))},
    )
    yield graph(
        "Overridden advice",
        "Transmissions on an arm that the link was not advised in the last second or two.",
        "percentunit",
        {"{{profile}}": ratio(rate("overridden_transmissions_total"), REPORTED)},
    )
    yield graph(
        "Churn",
        "Links created, and links dropped for being idle, per second.",
        "short",
        {"created": rate("links_created_total", ""), "expired": rate("links_expired_total", "")},
    )


def arms() -> Iterator[Any]:
    by_arm, of_all = rate("arm_choices_total", "arm"), rate("arm_choices_total", "")
    yield (
        shares(
            "Arms chosen by $profile",
            "Each arm's share of choices, over all beams. For an MCS preset the arm is the MCS.",
            {"{{arm}}": f"{by_arm} / ignoring (arm) group_left () ({of_all} > 0)"},
        )
        .repeat("profile")
        .repeat_direction("h")
        .max_per_row(2)
    )


def feedback() -> Iterator[Any]:
    yield graph(
        "Traffic",
        "Per second. A schedule counts as one decision.",
        "short",
        {
            "decisions": rate("decisions_total", ""),
            "transmissions": rate("transmissions_total", ""),
            "losses": rate("losses_total", ""),
            "measurements": rate("measurements_total", ""),
        },
    )
    yield graph(
        "Late feedback",
        "Transmissions reported over 0.1 s after they were sent. They still count.",
        "percentunit",
        {"{{profile}}": ratio(rate("late_transmissions_total"), REPORTED)},
    )
    yield graph(
        "Duplicate, rejected and skipped feedback",
        "Per second. Skipped rows are valid but do not train: retransmissions, DTX, zero counts.",
        "short",
        {
            "duplicate requests": rate("duplicate_requests_total", ""),
            "rejected rows": rate("rejected_rows_total", ""),
            "skipped rows": rate("skipped_rows_total", ""),
        },
    )


def servers() -> Iterator[Any]:
    yield graph(
        "Reply time",
        "From reading a request on the hot path to having its reply ready.",
        "s",
        {"median": reply_time(0.5), "99%": reply_time(0.99), "99.9%": reply_time(0.999)},
    )
    yield graph(
        "Requests",
        "Per second.",
        "reqps",
        {
            "all": rate("request_duration_seconds_count", "", SERVERS),
            "failed": f"{rate('request_errors_total', '', SERVERS)} or vector(0)",
        },
    )
    yield graph(
        "Checkpoint age",
        "The learning that a crash would lose. Absent with --state off.",
        "s",
        {"{{instance}}": "linkpilot_checkpoint_age_seconds"},
    )
    yield graph(
        "CPU",
        "A server decides on one core, and stays awake for prompt callers. It is full when the "
        "time spent on requests nears the time on the CPU, and that nears 100%.",
        "percentunit",
        {
            "{{instance}}": f"rate(process_cpu_seconds_total{{{SERVERS}}}[$__rate_interval])",
            "{{instance}}, on requests": "sum by (instance) (rate("
            f"linkpilot_request_duration_seconds_sum{{{SERVERS}}}[$__rate_interval]))",
        },
        span=12,
    )
    yield graph(
        "Memory",
        "The whole process, and the part that holds links.",
        "bytes",
        {
            "{{instance}}": f"process_resident_memory_bytes{{{SERVERS}}}",
            "{{instance}} links": "linkpilot_link_state_bytes",
        },
        span=12,
    )


def simulator() -> Iterator[Any]:
    sent = rate("sim_transmissions_total", "policy", SIMULATED)
    true_regret = ratio(
        slope("sim_regret", "sim_transmissions_total"), rate("sim_transmissions_total")
    )
    yield graph(
        "True and estimated regret",
        "Per transmission. The truth is measured from an oracle that sees the channel, so on a"
        " moving channel it includes what no policy could know. On a still one the two compare.",
        "none",
        {"{{profile}} true": true_regret, "{{profile}} estimated": REGRET},
    )
    yield graph(
        "Goodput beside OLLA and the oracle",
        "All on the same simulated channel.",
        "none",
        {"{{policy}}": ratio(rate("sim_goodput_total", "policy", SIMULATED), sent)},
    )
    yield graph(
        "Outage beside OLLA and the oracle",
        "All on the same simulated channel.",
        "percentunit",
        {"{{policy}}": ratio(rate("sim_failures_total", "policy", SIMULATED), sent)},
    )


def label_filter(label: str) -> dashboard.QueryVariable:
    return (
        dashboard.QueryVariable(label)
        .label(label.capitalize())
        .datasource(DATASOURCE)
        .query(f"label_values(linkpilot_links, {label})")
        .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(model.VariableSort.ALPHABETICAL_ASC)
        .multi(True)
        .include_all(True)
        .all_value(".*")  # also matches the default cell, whose label is empty
        .current(model.VariableOption(selected=True, text="All", value="$__all"))
    )


def build() -> model.Dashboard:
    board = (
        dashboard.Dashboard("linkpilot")
        .uid("linkpilot")
        .refresh("5s")
        .time("now-15m", "now")
        .tooltip(model.DashboardCursorSync.CROSSHAIR)
        .with_variable(dashboard.DatasourceVariable("datasource").label("Data").type("prometheus"))
        .with_variable(label_filter("cell"))
        .with_variable(label_filter("profile"))
    )
    rows = {
        "At a glance": at_a_glance,
        "Links": links,
        "Arms": arms,
        "Feedback": feedback,
        "Servers (not filtered by cell or profile)": servers,
        "Simulator (empty without `linkpilot sim --metrics`)": simulator,
    }
    for row, (title, panels) in enumerate(rows.items(), start=1):
        board.with_row(dashboard.Row(title).id(100 * row))
        for place, panel in enumerate(panels(), start=1):
            board.with_panel(panel.id(100 * row + place))
    return board.build()


if __name__ == "__main__":
    print(JSONEncoder(sort_keys=True, indent=2).encode(build()))
