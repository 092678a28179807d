"""Wall time of each command, with warm kernels."""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from timing import show

from linkpilot.api import Client
from linkpilot.cli.server_process import ServerProcess


def _median_s(action, repeats):
    times_s = []
    for _ in range(repeats):
        started_s = time.perf_counter()
        finish = action()
        times_s.append(time.perf_counter() - started_s)
        if finish:
            finish()
    return statistics.median(times_s)


def _command(line):
    def run():
        command = [sys.executable, "-P", "-m", "linkpilot.cli", *line.split()]
        subprocess.run(command, check=True, capture_output=True)

    return run


def _write_hour_long_log(file):
    times_s = np.arange(0, 3600, 0.01)
    snr_db = 14 + 6 * np.sin(times_s / 7) + np.random.default_rng(0).normal(0, 1, len(times_s))
    np.savetxt(file, np.c_[times_s, snr_db], "%.2f", ",", header="time_s,snr_db", comments="")


def commands():
    rows = [("ready to serve", _median_s(lambda: ServerProcess().stop, 5))]
    with tempfile.TemporaryDirectory() as folder, ServerProcess() as server:
        _write_hour_long_log(Path(folder, "hour.csv"))
        with Client(server.address) as client:
            client.step("nr-table2", np.arange(100_000))
        reach = f"--server {server.address}"
        quick = ["--help", f"health {reach}", f"profiles {reach}", f"links list {reach}"]
        quick += [f"links explain nr-table2 1 {reach}", "solve --rates 1,2,3 --success 1,.9,.5"]
        for lines, repeats in ((quick, 5), (["demo", "sim", f"replay {folder}/hour.csv"], 1)):
            for line in lines:
                label = line.replace(f" {reach}", "").replace(f"{folder}/", "")
                rows.append((label, _median_s(_command(line), repeats)))
    show("Commands", ("command", "seconds"), rows)
