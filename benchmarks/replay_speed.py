"""Time and memory of `linkpilot replay` on long synthetic logs, with all three policies.

Usage: python benchmarks/replay_speed.py
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from linkpilot.cli.output import print_table

# Rows, and seconds between them. The first run only warms the kernels' cache.
_LOGS = ((10, 1.0), (60_000, 0.002), (3_600, 1.0), (1_800_000, 0.002), (10_000_000, 0.001))
_CHUNK_ROWS = 100_000


def write_log(path: Path, rows: int, period_s: float) -> None:
    with path.open("w") as file:
        file.write("time_s,snr_db\n")
        for start in range(0, rows, _CHUNK_ROWS):
            time_s = period_s * np.arange(start, min(start + _CHUNK_ROWS, rows))
            snr_db = 12 + 6 * np.sin(time_s / 3) + 2 * np.sin(7 * time_s)
            np.savetxt(file, np.column_stack([time_s, snr_db]), "%.3f,%.1f")


def measure(rows: int, period_s: float) -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "log.csv"
        write_log(path, rows, period_s)
        command = [sys.executable, "-P", "-m", "linkpilot.cli", "replay", str(path)]
        began_s = time.monotonic()
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
        elapsed_s = time.monotonic() - began_s
    if status:
        sys.exit("the replay failed")
    return [
        f"{rows:,}",
        f"{rows * period_s:,.0f}",
        f"{elapsed_s:.1f}",
        f"{usage.ru_maxrss / 1024:.0f}",
    ]


def main() -> None:
    print_table(
        ["rows", "log s", "replay s", "peak MB"],
        [measure(*log) for log in _LOGS][1:],
        notes=["Times include starting the server. Memory is the larger process's, on Linux."],
        text_columns=0,
    )


if __name__ == "__main__":
    main()
