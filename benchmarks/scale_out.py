"""Two servers against one, behind HAProxy and on Valkey; failover; and figures for sizing.

Run `python benchmarks/scale_out.py` on a quiet Linux machine with haproxy and valkey-server.
It takes about two minutes. Everything shares the machine, so read the CPU columns too.
"""

import os
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np

from linkpilot.api import Client
from linkpilot.cli.output import print_table
from linkpilot.cli.server_process import ServerProcess
from linkpilot.cli.soak.watching import await_checkpoint, totals
from linkpilot.sim_client.load import Load, run_load

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from programs import Haproxy, Valkey

PRESET = "nr-table2"
RUN_S = 10.0
CELLS, LINKS_PER_CELL, STREAMS = 96, 1_024, 8
SIZES = ((16, 1_024), (256, 16_384), (1_024, 98_304))  # links in a cell's step, and in all


@contextmanager
def fleet(count):
    with tempfile.TemporaryDirectory() as folder, ExitStack() as running:
        valkey = running.enter_context(Valkey(folder))
        servers = [
            running.enter_context(ServerProcess("--state", valkey.url)) for _ in range(count)
        ]
        yield servers, running.enter_context(Haproxy([each.address for each in servers])), valkey


def cpu_s(pid):
    """Of a process and the children that it has waited for, such as Valkey's log rewriters."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")


def peak_memory_mb(pid):
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024


def measure(address, links, batch, pids):
    """Decisions a second, and the cores that each process kept busy."""
    cells = [f"cell-{number}" for number in range(links // batch)]
    with ExitStack() as running:
        clients = [running.enter_context(Client(address, deadline_s=30)) for _ in range(STREAMS)]
        for number, cell in enumerate(cells):
            clients[0].step(PRESET, number * batch + np.arange(batch), cell=cell)
        plan = Load(links=links, batch=batch, streams=STREAMS, cells=len(cells), duration_s=RUN_S)
        before_s, started_s = np.array([*map(cpu_s, pids)]), time.perf_counter()
        report = run_load(clients, clients[0].get_profile(PRESET), cells, plan)
        cores = ([*map(cpu_s, pids)] - before_s) / (time.perf_counter() - started_s)
    return report.decisions_per_s, cores


def show_scaling():
    rates, rows = [], []
    for count in (1, 2):
        with fleet(count) as (servers, proxy, valkey):
            pids = [os.getpid(), *(each.process.pid for each in (proxy, valkey, *servers))]
            rate, cores = measure(proxy.address, CELLS * LINKS_PER_CELL, LINKS_PER_CELL, pids)
            shares = " + ".join(f"{totals(each)['linkpilot_leases']:.0f}" for each in servers)
        rates.append(rate)
        figures = (f"{rate:,.0f}", f"{rate / rates[0]:.2f}", f"{rate / cores[3:].sum():,.0f}")
        busy = (f"{each:.2f}" for each in (cores[3:].sum(), *cores[:3]))
        rows.append((str(count), shares, *figures, *busy))
    headers = ("servers", "cells", "decisions/s", "×", "per server core")
    headers += ("cores: servers", "load", "HAProxy", "Valkey")
    print_table(headers, rows, title=f"Scaling out on {os.cpu_count()} cores", text_columns=0)


def show_failover():
    links, cells = np.arange(LINKS_PER_CELL), [f"cell-{number}" for number in range(CELLS)]
    with fleet(3) as (servers, proxy, _), Client(proxy.address, deadline_s=30) as client:

        def step(cell):
            decisions = client.step(PRESET, links, cell=cell)
            return decisions.instance_id, time.perf_counter(), decisions.created.any()

        owners = {cell: step(cell)[0] for cell in cells}
        await_checkpoint(servers[0])
        killed_s = time.perf_counter()
        servers[0].kill()
        with ThreadPoolExecutor(CELLS) as pool:
            answers = dict(zip(cells, pool.map(step, cells), strict=True))
    assert not any(created for *_, created in answers.values())
    moved_s = [
        at_s - killed_s for cell, (owner, at_s, _) in answers.items() if owner != owners[cell]
    ]
    print(
        f"Kill one of three servers: its {len(moved_s)} cells resumed within {max(moved_s):.2f} s\n"
    )


def show_sizing():
    rows = []
    for batch, links in SIZES:
        with (
            tempfile.TemporaryDirectory() as folder,
            ServerProcess("--state", f"{folder}/s.db") as server,
        ):
            rate, [cores] = measure(server.address, links, batch, [server.process.pid])
            memory_mb = peak_memory_mb(server.process.pid)
        rows.append((f"{links:,}", str(batch), f"{rate:,.0f}", f"{cores:.2f}", f"{memory_mb:.0f}"))
    headers = ("links", "in a step", "decisions/s", "cores", "peak MB")
    print_table(headers, rows, title="One server on SQLite, saturated", text_columns=0)


if __name__ == "__main__":
    show_scaling()
    show_failover()
    show_sizing()
