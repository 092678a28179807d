"""How far a replay in segments lies from the same log played whole.

Usage: python benchmarks/replay_segments.py LOG...
"""

import sys
from pathlib import Path

from linkpilot.cli.output import print_table
from linkpilot.service import Engine
from linkpilot.sim_client.logs.log import read_log
from linkpilot.sim_client.replay.scenario import replay_scenario
from linkpilot.sim_client.report import RateResult
from linkpilot.sim_client.run import Run, Setting
from linkpilot.sim_client.scenario import Conditions


def goodputs(path: Path, one_link: bool) -> dict[str, float]:
    with read_log(path) as log:
        run = Run(replay_scenario(log, Conditions(), one_link=one_link), Setting())
        run.play(Engine())
    results = run.report().results
    return {each.name: each.goodput for each in results if isinstance(each, RateResult)}


def main() -> None:
    changes: dict[str, list[float]] = {}
    for path in map(Path, sys.argv[1:]):
        cut, whole = goodputs(path, one_link=False), goodputs(path, one_link=True)
        for name in whole:
            changes.setdefault(name, []).append(cut[name] / whole[name] - 1)
    print_table(
        ["", "logs", "least", "most"],
        (
            [name, str(len(each)), f"{min(each):+.1%}", f"{max(each):+.1%}"]
            for name, each in changes.items()
        ),
        title="Goodput in segments, against one link",
    )


if __name__ == "__main__":
    main()
