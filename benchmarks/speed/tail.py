"""How long a decision can be held up by what else a server with 100,000 links does."""

import itertools
import multiprocessing
import os
import tempfile
import time
import urllib.request

import numpy as np
from timing import show

from linkpilot.api import Client
from linkpilot.cli.server_process import ServerProcess

_LINKS = 100_000
_PROBE_S = 4.0


def _nothing(client, server, turn):
    pass


def _scrape(client, server, turn):
    urllib.request.urlopen(f"http://{server['metrics']}/metrics").read()


def _list(client, server, turn):
    server["token"] = client.list_links(page_size=256, page_token=server["token"]).next_page_token


def _list_worst(client, server, turn):
    client.list_links(worst_first=True)


def _grow(client, server, turn):
    client.step("nr-table2", _LINKS + 128 * turn + np.arange(128), time_s=0)


def _touch_all(client, server, turn):
    client.step("nr-table2", (512 * turn + np.arange(512)) % _LINKS, time_s=0)


def _expire(client, server, turn):
    client.step("nr-table2", time_s=1000)


_DISTURBANCES = {
    "nothing": _nothing,
    "scrapes": _scrape,
    "a long listing": _list,
    "listing the worst links": _list_worst,
    "a table growing": _grow,
    "checkpoints of every link": _touch_all,
    "all links expiring": _expire,
}


def _disturb(disturbance, server, ready, stop):
    # Its own work must not take a core from the other two: only the server's is in question.
    os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))
    with Client(server["address"]) as client:
        ready.set()
        for turn in itertools.count():
            disturbance(client, server, turn)
            if stop.wait(0.01):
                return


def _probe(client):
    ends_s, round_trips_s = time.perf_counter() + _PROBE_S, []
    while (started_s := time.perf_counter()) < ends_s:
        client.step("lte", [1], cell="probe")
        round_trips_s.append(time.perf_counter() - started_s)
        time.sleep(0.0002)
    return 1e3 * np.percentile(round_trips_s, [50, 99, 99.9, 100])


def tail():
    processes, rows = multiprocessing.get_context("spawn"), []
    with (
        tempfile.TemporaryDirectory() as folder,
        ServerProcess("--state", f"{folder}/state.db") as server,
        Client(server.address) as client,
    ):
        client.step("nr-table2", np.arange(_LINKS), time_s=0)
        _probe(client)  # while the first checkpoint is written
        facts = {"address": server.address, "metrics": server.metrics_address, "token": ""}
        for name, disturbance in _DISTURBANCES.items():
            ready, stop = processes.Event(), processes.Event()
            other = processes.Process(target=_disturb, args=(disturbance, facts, ready, stop))
            other.start()
            ready.wait()
            rows.append((name, *_probe(client)))
            stop.set()
            other.join()
    show("Round trip of one link, in ms", ("during", "median", "99%", "99.9%", "worst"), rows)
