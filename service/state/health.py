"""How the store is doing, for logs and metrics."""

import math
import time
from collections import Counter
from collections.abc import Iterator

import structlog
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

log = structlog.get_logger()

_COMPLAIN_EVERY_S = 10.0


class Health(Collector):
    def __init__(self) -> None:
        self.failing: dict[str, str] = {}  # standing duties whose last attempt failed, and why
        self.stored_bytes = 0
        self.leases: int | None = None
        self.lease_changes: Counter[str] = Counter(acquired=0, handed_over=0, lost=0)
        self._failures = self._checkpoints = 0
        self._checkpoint_started_s = time.monotonic()
        self._checkpoint_took_s = 0.0
        self._complained_s = -math.inf

    def failed(self, error: Exception, duty: str | None = None) -> None:
        self._failures += 1
        if duty:
            self.failing[duty] = str(error)
        if time.monotonic() - self._complained_s > _COMPLAIN_EVERY_S:
            self._complained_s = time.monotonic()
            log.error("the store failed; decisions go on from memory", reason=str(error))

    def lost(self, store: str) -> None:
        self._failures += 1
        log.error("the stored state was deleted, and is being stored again", state=store)

    def succeeded(self, duty: str) -> None:
        if self.failing.keys() == {duty}:
            self._complained_s = -math.inf
            log.info("the store works again")
        self.failing.pop(duty, None)

    def checkpointed(self, started_s: float) -> None:
        self._checkpoints += 1
        self._checkpoint_started_s = started_s
        self._checkpoint_took_s = time.monotonic() - started_s

    def collect(self) -> Iterator[Metric]:
        yield GaugeMetricFamily(
            "linkpilot_store_up", "1 unless checkpoints or leases are failing.", not self.failing
        )
        yield CounterMetricFamily(
            "linkpilot_store_failures", "Attempts to use the store that failed.", self._failures
        )
        yield GaugeMetricFamily(
            "linkpilot_checkpoint_age_seconds",
            "How much learning a kill would lose now.",
            time.monotonic() - self._checkpoint_started_s,
        )
        yield GaugeMetricFamily(
            "linkpilot_checkpoint_duration_seconds",
            "How long the last checkpoint of all cells took.",
            self._checkpoint_took_s,
        )
        yield CounterMetricFamily(
            "linkpilot_checkpoints", "Checkpoints of all cells completed.", self._checkpoints
        )
        yield CounterMetricFamily(
            "linkpilot_checkpoint_bytes", "Bytes stored by checkpoints.", self.stored_bytes
        )
        if self.leases is not None:
            yield GaugeMetricFamily("linkpilot_leases", "Cells leased.", self.leases)
            changes = CounterMetricFamily(
                "linkpilot_lease_changes", "Leases that began or ended.", labels=["change"]
            )
            for change, count in self.lease_changes.items():
                changes.add_metric([change], count)
            yield changes
