"""Prometheus metrics, built at scrape time from the Engine's arrays. None has a link label."""

from collections import defaultdict
from collections.abc import Iterator
from importlib.metadata import version
from itertools import accumulate

import numpy as np
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    InfoMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector

from linkpilot.api.profile import Profile
from linkpilot.service.call_stats import LATENCY_BOUNDS_S, CallStats
from linkpilot.service.engine import Engine
from linkpilot.service.ledger import LATE_AFTER_S, Total, count_troubled
from linkpilot.service.screening import FIRST_REJECTION, Verdict
from linkpilot.service.streams import Streams
from linkpilot.service.tallies import Tally

_LABELS = ("cell", "profile")
_Published = list[tuple[tuple[str, str], Tally, Profile]]

_COUNTERS = {
    Total.DECISIONS: ("decisions", "Decisions made. A schedule is one."),
    Total.EXPLORING: ("exploring_decisions", "Decisions made for what they teach."),
    Total.GOODPUT: ("goodput", "Sum of the rates of acknowledged transmissions, in their unit."),
    Total.LOSSES: ("losses", "Outcomes that came as a loss."),
    Total.MEASUREMENTS: ("measurements", "SNR and CQI measurements accepted."),
    Total.OVERRIDDEN: (
        "overridden_transmissions",
        "Transmissions on an arm that the link was not advised in the last second or two.",
    ),
    Total.LATE: ("late_transmissions", f"Transmissions reported over {LATE_AFTER_S} s late."),
    Total.DUPLICATES: ("duplicate_requests", "Repeated requests, whose feedback was skipped."),
    Total.CREATED: ("links_created", "Links created."),
    Total.EXPIRED: ("links_expired", "Links dropped for being idle."),
    Total.REBASES: ("clock_rebases", "Times that a step's time continued no known clock."),
}
# Sums that can fall, and so cannot be counters.
_SUMS = {
    Total.REGRET: (
        "estimated_regret",
        "An estimate of the total shortfall from the best mixture, in rate or loss times "
        "transmissions. The true channel is unknown, and later evidence can lower the estimate.",
    ),
    Total.LOSS_SUM: ("cumulative_loss", "Sum of the reported losses, in their unit."),
}
_LINK_GAUGES = {
    "links": "Links held.",
    "links_over_target": "Links whose recent outage is above a target that they could keep.",
    "links_target_unreachable": "Links on which no allowed arm can keep the target.",
    "links_moment_bound_violated": "Links whose losses contradict the profile's moment_bound.",
}


class EngineMetrics(Collector):
    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def collect(self) -> Iterator[Metric]:
        site = self._engine.site
        with self._engine.lock:
            published = [
                (labels, tally, site.catalog.setups[labels[1]].profile)
                for labels, tally in site.tallies.by_labels.items()
            ]
            profiles = self._engine.list_profiles()
        yield from _totals(published)
        yield from _outage(published)
        yield from _choices(published)
        yield from _unused_rows(published)
        yield from self._links(published)
        info = InfoMetricFamily("linkpilot_profile", "Each profile's policy and objective.")
        for profile in profiles:
            described = {"policy": str(profile.policy), "objective": str(profile.objective)}
            info.add_metric([], {"profile": profile.name, **described})
        yield info
        yield GaugeMetricFamily("linkpilot_cells", "Cells held.", len(site.cells))
        yield GaugeMetricFamily(
            "linkpilot_link_state_bytes", "Memory that holds links.", site.usage.bytes
        )

    def _links(self, published: _Published) -> Iterator[Metric]:
        counts = defaultdict(lambda: np.zeros(4), {labels: np.zeros(4) for labels, *_ in published})
        with self._engine.lock:
            tables = [t for cell in self._engine.site.cells.values() for t in cell.tables.values()]
        for table in tables:
            with self._engine.lock:
                profile = table.setup.profile
                troubled = count_troubled(table.ledger, profile.max_outage or 1.0)
                violated = 0
                if profile.moment_bound is not None:
                    slots = np.flatnonzero(table.ledger["live"])
                    violated = table.setup.policy.moment_bound_violations(table.state, slots)
            counts[table.tally.cell_label, profile.name] += (table.size, *troubled, violated)
        for column, (name, text) in enumerate(_LINK_GAUGES.items()):
            gauge = GaugeMetricFamily(f"linkpilot_{name}", text, labels=_LABELS)
            for labels, values in counts.items():
                gauge.add_metric(labels, values[column])
            yield gauge


class ServerMetrics(Collector):
    def __init__(self, stats: CallStats, streams: Streams) -> None:
        self._stats, self._streams = stats, streams
        self._version = version("linkpilot")

    def collect(self) -> Iterator[Metric]:
        durations = HistogramMetricFamily(
            "linkpilot_request_duration_seconds",
            "Time from reading a request to having its reply ready.",
            labels=["method"],
        )
        bounds = [*map(str, LATENCY_BOUNDS_S), "+Inf"]
        for rpc, latencies in self._stats.latencies.copy().items():
            buckets = list(zip(bounds, accumulate(latencies.counts.copy()), strict=True))
            durations.add_metric([rpc], buckets, latencies.total_s)
        yield durations
        errors = CounterMetricFamily(
            "linkpilot_request_errors", "Requests that failed.", labels=["method", "code"]
        )
        for labels, count in self._stats.errors.copy().items():
            errors.add_metric(labels, count)
        yield errors
        yield GaugeMetricFamily("linkpilot_open_streams", "Open streams.", len(self._streams.open))
        yield InfoMetricFamily("linkpilot_build", "The release.", {"version": self._version})


def _totals(published: _Published) -> Iterator[Metric]:
    for kind, described in ((CounterMetricFamily, _COUNTERS), (GaugeMetricFamily, _SUMS)):
        for total, (name, text) in described.items():
            family = kind(f"linkpilot_{name}", text, labels=_LABELS)
            for labels, tally, _ in published:
                family.add_metric(labels, tally.totals[total])
            yield family


def _outage(published: _Published) -> Iterator[Metric]:
    transmissions = CounterMetricFamily(
        "linkpilot_transmissions", "First transmissions reported.", labels=[*_LABELS, "result"]
    )
    outage = GaugeMetricFamily(
        "linkpilot_outage_ratio", "Share of them that failed, since start-up.", labels=_LABELS
    )
    target = GaugeMetricFamily(
        "linkpilot_outage_target_ratio", "The profile's max_outage.", labels=_LABELS
    )
    for labels, tally, profile in published:
        acks, nacks = tally.totals[[Total.ACKS, Total.NACKS]]
        transmissions.add_metric([*labels, "ack"], acks)
        transmissions.add_metric([*labels, "nack"], nacks)
        if acks + nacks:
            outage.add_metric(labels, nacks / (acks + nacks))
        if profile.max_outage is not None:
            target.add_metric(labels, profile.max_outage)
    yield from (transmissions, outage, target)


def _choices(published: _Published) -> Iterator[Metric]:
    """Beams and rates are counted apart, since their product would be thousands of series."""
    arms = CounterMetricFamily(
        "linkpilot_arm_choices", "Times chosen, over all beams.", labels=[*_LABELS, "arm"]
    )
    beams = CounterMetricFamily(
        "linkpilot_beam_choices", "Times chosen, over all rates.", labels=[*_LABELS, "beam"]
    )
    for labels, tally, profile in published:
        grid = tally.arm_choices.reshape(profile.beams, -1)
        for family, counts in ((arms, grid.sum(axis=0)), (beams, grid.sum(axis=1))):
            if family is arms or profile.beams > 1:
                # In a long ladder most arms are never chosen.
                for index in range(len(counts)) if len(counts) <= 32 else np.flatnonzero(counts):
                    family.add_metric([*labels, str(index)], counts[index])
    yield from (arms, beams)


def _unused_rows(published: _Published) -> Iterator[Metric]:
    labels = [*_LABELS, "reason"]
    skipped = CounterMetricFamily(
        "linkpilot_skipped_rows", "Valid rows that do not train.", labels=labels
    )
    rejected = CounterMetricFamily("linkpilot_rejected_rows", "Bad rows.", labels=labels)
    for values, tally, _ in published:
        for verdict in list(Verdict)[1:]:
            family = rejected if verdict >= FIRST_REJECTION else skipped
            family.add_metric([*values, verdict.name.lower()], tally.verdicts[verdict])
    yield from (skipped, rejected)
