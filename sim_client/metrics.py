"""The simulator's truth for Prometheus, to set beside what the server can only estimate."""

from collections.abc import Sequence

from prometheus_client import CollectorRegistry, Counter, Gauge

from linkpilot.sim_client.controller import link_groups
from linkpilot.sim_client.loop import Window

_LABELS = ("cell", "policy", "profile")


class SimMetrics:
    """`policy` is a contender or the oracle. `profile` is empty for those not on the server."""

    def __init__(self, cells: Sequence[str], links: int, profiles: dict[str, str]) -> None:
        self.registry = CollectorRegistry()
        self._cells = dict(zip(cells, link_groups(links, len(cells)), strict=True))
        self._profiles = profiles
        self._transmissions = self._counter("transmissions", "Transmissions simulated.")
        self._missed = self._counter("missed_steps", "Steps that the server did not answer.")
        self._sums: dict[str, Counter | Gauge] = {
            "goodput": self._counter("goodput", "Sum of rate times the true chance of an ACK."),
            "outage": self._counter("failures", "Sum of the true chance of a NACK."),
            "excess_outage": self._counter(
                "excess_failures", "Failures beyond those of the most reliable arm."
            ),
            "latency": self._counter("loss", "Sum of the latencies met, in the channel's unit."),
            "regret": Gauge(
                "linkpilot_sim_regret",
                "True total shortfall from the oracle, in rate or loss times transmissions.",
                _LABELS,
                registry=self.registry,
            ),
        }
        for policy, profile in profiles.items():
            for cell in cells:
                self._missed.labels(cell, policy, profile)

    def _counter(self, name: str, meaning: str) -> Counter:
        return Counter(f"linkpilot_sim_{name}", meaning, _LABELS, registry=self.registry)

    def add(self, window: Window) -> None:
        for policy, score in window.scores(window.slots):
            for cell, links in self._cells.items():
                labels = (cell, policy, self._profiles.get(policy, ""))
                self._transmissions.labels(*labels).inc(score["regret"][:, links].size)
                for quantity in self._sums.keys() & score.keys():
                    total = float(score[quantity][:, links].sum())
                    # Rounding can leave a sum of chances a hair below zero.
                    amount = total if quantity == "regret" else max(total, 0)
                    self._sums[quantity].labels(*labels).inc(amount)

    def miss(self, policy: str, cell: str) -> None:
        self._missed.labels(cell, policy, self._profiles[policy]).inc()
