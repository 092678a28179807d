"""Counts and times the server's calls, in plain lists that a scrape reads."""

from bisect import bisect_left
from collections import Counter, defaultdict

LATENCY_BOUNDS_S = (25e-6, 5e-5, 1e-4, 25e-5, 5e-4, 1e-3, 25e-4, 5e-3, 0.01, 0.025, 0.1, 0.5, 2.5)


class Latencies:
    def __init__(self) -> None:
        self.counts = [0] * (len(LATENCY_BOUNDS_S) + 1)
        self.total_s = 0.0

    def add(self, elapsed_s: float) -> None:
        self.counts[bisect_left(LATENCY_BOUNDS_S, elapsed_s)] += 1
        self.total_s += elapsed_s


class CallStats:
    def __init__(self) -> None:
        self.latencies: defaultdict[str, Latencies] = defaultdict(Latencies)
        self.errors: Counter[tuple[str, str]] = Counter()  # by (rpc, status)
