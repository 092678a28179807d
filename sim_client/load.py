"""A load generator. Every step reports the outcomes of a batch's last decisions and asks anew."""

import itertools
import math
import threading
import time
from array import array
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from dataclasses import dataclass, field

import numpy as np
from numpy.random import Generator

from linkpilot.api import InvalidError, Outcomes, Pilot, Profile
from linkpilot.api.columns import Floats, Ids, Ints
from linkpilot.api.limits import MAX_ROWS
from linkpilot.sim_client.radio import STEEP_DB, logistic_scale_db
from linkpilot.sim_client.scenario import check_between

PERCENTILES = (50, 90, 99, 99.9, 100)


@dataclass(frozen=True, kw_only=True)
class Load:
    links: int
    batch: int  # links in a step
    streams: int = 1  # connections, each with one step in flight
    cells: int = 1
    duration_s: float = 5.0
    steps_per_s: float | None = None  # of all streams; None is as fast as replies come

    def __post_init__(self) -> None:
        check_between("--batch", self.batch, 1, MAX_ROWS)
        check_between("--streams", self.streams, 1, 256)
        check_between("--cells", self.cells, 1, 4_096)
        check_between("--links", self.links, 1, 10_000_000)
        check_between("--duration", self.duration_s, 0.01, 3_600)
        if self.steps_per_s is not None:
            check_between("--rate", self.steps_per_s, self.streams / self.duration_s, 1e6)
        if self.batches < max(self.streams, self.cells):
            raise InvalidError(
                f"--links {self.links} in batches of {self.batch} leave a stream or a cell with"
                " none; give more --links or a smaller --batch"
            )

    @property
    def batches(self) -> int:
        return math.ceil(self.links / self.batch)


@dataclass(frozen=True, kw_only=True)
class LoadReport:
    load: Load
    elapsed_s: float
    steps: int
    decisions: int
    decisions_per_s: float
    outage: float  # of the outcomes that were sent
    latency_s: dict[str, float]  # by percentile: p50 to p100


@dataclass(slots=True)
class _Batch:
    cell: str
    links: Ids
    snr_db: Floats
    arms: Ints


@dataclass
class _Stream:
    pilot: Pilot
    profile: Profile
    first_links: range  # of its batches
    rng: Generator
    batches: list[_Batch] = field(default_factory=list)
    latencies_s: "array[float]" = field(default_factory=lambda: array("f"))
    decisions: int = 0
    acks: int = 0

    def __post_init__(self) -> None:
        self._thresholds_db = np.array(self.profile.thresholds_db)

    def warm_up(self, load: Load, cells: Sequence[str], stop: threading.Event) -> None:
        """Create the links, each on a still channel somewhere along the ladder."""
        low_db, high_db = self._thresholds_db.min() + 3, self._thresholds_db.max() + 3
        for first in self.first_links:
            links = np.arange(first, min(first + load.batch, load.links), dtype=np.uint64)
            cell = cells[first // load.batch % len(cells)]
            snr_db = self.rng.uniform(low_db, high_db, len(links))
            arms = self.pilot.step(self.profile.name, links, cell=cell).arm
            self.batches.append(_Batch(cell, links, snr_db, arms))
            if stop.is_set():
                return

    def run(self, interval_s: float, due_s: float, stop: threading.Event) -> None:
        for batch in itertools.cycle(self.batches):
            noise_db = self.rng.logistic(0, logistic_scale_db(STEEP_DB), len(batch.links))
            acked = batch.snr_db + noise_db > self._thresholds_db[batch.arms]
            outcomes = Outcomes(batch.links, batch.arms, acked, ~acked)
            # A paced step that starts late counts from when it was due, or a stall would hide
            # all the steps that queued behind it.
            began_s = due_s if interval_s else time.perf_counter()
            if interval_s and (early_s := due_s - time.perf_counter()) > 0:
                if stop.wait(early_s):
                    return
                began_s = time.perf_counter()
            batch.arms = self.pilot.step(
                self.profile.name, batch.links, outcomes=outcomes, cell=batch.cell
            ).arm
            self.latencies_s.append(time.perf_counter() - began_s)
            self.decisions += len(acked)
            self.acks += int(np.count_nonzero(acked))
            due_s += interval_s
            if stop.is_set():
                return


def run_load(
    pilots: Sequence[Pilot],
    profile: Profile,
    cells: Sequence[str],
    load: Load,
    advance: Callable[[float], None] = lambda seconds: None,
) -> LoadReport:
    """One pilot per stream. Creating the links is not measured, and gets `duration_s` too."""
    rngs = np.random.default_rng(profile.seed).spawn(load.streams)
    streams = [
        _Stream(pilot, profile, range(at * load.batch, load.links, load.streams * load.batch), rng)
        for at, (pilot, rng) in enumerate(zip(pilots, rngs, strict=True))
    ]
    _side_by_side(lambda at, stop: streams[at].warm_up(load, cells, stop), load, lambda _: None)
    if (made := sum(len(batch.links) for each in streams for batch in each.batches)) < load.links:
        raise InvalidError(
            f"only {made:,} of {load.links:,} links were created within --duration;"
            " give a longer one, or a larger --batch"
        )
    gap_s, start_s = 1 / (load.steps_per_s or math.inf), time.perf_counter()
    _side_by_side(
        lambda at, stop: streams[at].run(gap_s * load.streams, start_s + at * gap_s, stop),
        load,
        advance,
    )
    elapsed_s = time.perf_counter() - start_s
    latencies_s = np.concatenate([each.latencies_s for each in streams])
    decisions = sum(each.decisions for each in streams)
    percentiles_s = np.percentile(latencies_s, PERCENTILES, method="higher").tolist()
    return LoadReport(
        load=load,
        elapsed_s=elapsed_s,
        steps=len(latencies_s),
        decisions=decisions,
        decisions_per_s=decisions / elapsed_s,
        outage=1 - sum(each.acks for each in streams) / decisions,
        latency_s={f"p{at:g}": each for at, each in zip(PERCENTILES, percentiles_s, strict=True)},
    )


def _side_by_side(
    work: Callable[[int, threading.Event], None], load: Load, advance: Callable[[float], None]
) -> None:
    """Run `work` for each stream until all return, one fails, or the time is up."""
    stop, end_s = threading.Event(), time.monotonic() + load.duration_s
    with ThreadPoolExecutor(load.streams) as pool:
        try:
            futures = [pool.submit(work, at, stop) for at in range(load.streams)]
            while (tick_s := min(end_s - time.monotonic(), 0.25)) > 0:
                done, running = wait(futures, tick_s, FIRST_EXCEPTION)
                if not running or any(each.exception() for each in done):
                    break
                advance(tick_s)
        finally:
            stop.set()
    for each in futures:
        each.result()
