"""What keeping state costs at 100,000 links: throughput, delay, loss at a kill, and restart.

Run `python benchmarks/state.py` on a quiet machine. It takes about two minutes.
"""

import gc
import itertools
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from linkpilot.api import Client, Outcomes
from linkpilot.cli.output import print_table
from linkpilot.cli.server_process import ServerProcess
from linkpilot.cli.soak.watching import totals
from linkpilot.sim_client.load import Load, run_load

LINKS = 100_000
PRESET = "nr-table2"
SHAPES = ((1, 4096), (100, 1000), (200, 100))  # cells, and links in a step
RUN_S = 10.0


def load_on(
    server,
    cells,
    batch,
):
    plan = Load(links=LINKS, batch=batch, cells=cells, duration_s=RUN_S)
    with Client(server.address, deadline_s=30) as client:
        return run_load([client], client.get_profile(PRESET), [*map(str, range(cells))], plan)


def throughput(state, cells, batch):
    """Decisions a second, the oldest that a checkpoint got, and the most memory in MB."""
    with ServerProcess("--state", state) as server, ThreadPoolExecutor(1) as pool:
        loading, seen = pool.submit(load_on, server, cells, batch), []
        while not loading.done():
            seen.append(totals(server))
            time.sleep(0.25)
    age_s = max(each.get("linkpilot_checkpoint_age_seconds", 0) for each in seen)
    memory_mb = max(each["process_resident_memory_bytes"] for each in seen) / 2**20
    return loading.result().decisions_per_s, age_s, memory_mb


def show_throughput(folder):
    rows = []
    for cells, batch in SHAPES:
        plain, _, plain_mb = throughput("off", cells, batch)
        kept, age_s, kept_mb = throughput(folder / f"{cells}.db", cells, batch)
        rates = (f"{plain:,.0f}", f"{kept:,.0f}", f"{1 - kept / plain:.1%}")
        rows.append(
            (f"{cells}", f"{batch}", *rates, f"{age_s:.1f}", f"{plain_mb:.0f}", f"{kept_mb:.0f}")
        )
    headers = ("cells", "batch", "state off", "on", "cost", "oldest s", "MB off", "MB on")
    print_table(headers, rows, title="Decisions a second, every link active", text_columns=0)


def round_trips_ms(state):
    """One link at a time, striding through the table so that every checkpoint copies all of it."""
    with ServerProcess("--state", state) as server, Client(server.address) as client:
        client.step(PRESET, np.arange(LINKS))
        gc.freeze()  # or a collection in this process, of 30 ms, would count as the server's
        links, taken_s = itertools.count(step=101), []
        ends_s = time.perf_counter() + RUN_S
        while (started_s := time.perf_counter()) < ends_s:
            client.step(PRESET, [next(links) % LINKS])
            taken_s.append(time.perf_counter() - started_s)
    figures = 1e3 * np.percentile(taken_s, [50, 99, 99.9, 100])
    return [
        *(f"{each:.2f}" for each in figures),
        f"{sum(each > 5e-3 for each in taken_s)} of {len(taken_s):,}",
    ]


def show_delay(folder):
    rows = [("off", *round_trips_ms("off")), ("on", *round_trips_ms(folder / "delay.db"))]
    headers = ("state", "median", "99%", "99.9%", "worst", "over 5 ms")
    print_table(headers, rows, title="Round trip of one link, in ms")


def restart(file):
    """Seconds from starting the process to a decision, and how many ACKs link 0 then holds."""
    started_s = time.perf_counter()
    with ServerProcess("--state", file) as server, Client(server.address) as client:
        client.step(PRESET, [0])
        took_s = time.perf_counter() - started_s
        assert totals(server)["linkpilot_links"] == LINKS
        return took_s, client.get_link(PRESET, 0).summary.acks


def show_restart(folder):
    rows = []
    for name, end in (("SIGTERM", ServerProcess.stop), ("kill -9", ServerProcess.kill)):
        file, rounds_s = folder / f"{name}.db", []
        with ServerProcess("--state", file) as server, Client(server.address) as client:
            ends_s = time.perf_counter() + 6.2  # early in the writing of the third checkpoint
            while time.perf_counter() < ends_s:
                rounds_s.append(time.perf_counter())
                for links in np.array_split(np.arange(LINKS), 25):
                    client.step(PRESET, links, outcomes=Outcomes(links, arm=0, acks=1))
            ended_s = time.perf_counter()
            end(server)
            stop_s = time.perf_counter() - ended_s
        start_s, rounds_kept = restart(file)
        lost_s = ended_s - [*rounds_s, ended_s][rounds_kept]
        figures = (stop_s, start_s, lost_s, file.stat().st_size / 2**20)
        rows.append((name, *(f"{each:.1f}" for each in figures)))
    headers = ("ended by", "to stop, s", "to a decision again, s", "learning lost, s", "file, MB")
    print_table(headers, rows, title="Restart under load")


if __name__ == "__main__":
    for show in (show_throughput, show_delay, show_restart):
        with tempfile.TemporaryDirectory() as scratch:
            show(Path(scratch))
