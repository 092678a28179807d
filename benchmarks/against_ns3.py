"""linkpilot against ns-3's own Wi-Fi rate managers, inside ns-3.

    python benchmarks/against_ns3.py

Builds adapters/ns3, starts a server, and runs its wifi-example once for each manager. The peers
keep their defaults. Ideal is a reference and no peer: ns-3 hands it the receiver's SNR.
"""

import argparse
import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path
from statistics import mean
from typing import NamedTuple

from linkpilot.cli.output import print_json, print_table, progress
from linkpilot.cli.server_process import ServerProcess

ROOT = Path(__file__).parents[1]

RADIOS = {
    "802.11n": "--standard=802.11n --width=20 --streams=1",  # 8 rates
    "802.11ac": "--standard=802.11ac --width=40 --streams=2",  # 38 rates
}
SCENARIOS = {
    "still 10 m": "--distance=10 --seconds=2",
    "still 25 m": "--distance=25 --seconds=3",
    "still 45 m": "--distance=45 --seconds=4",
    "still 70 m": "--distance=70 --seconds=4",
    "walk 20-50-20 m": "--distance=20 --speed=2 --seconds=30",
    "fading 3 Hz": "--distance=25 --doppler=3 --seconds=12",
    "fading 20 Hz": "--distance=25 --doppler=20 --seconds=8",
    "4 stations": "--distance=25 --stations=4 --seconds=4",
    "10 stations": "--distance=25 --stations=10 --seconds=4",
    "4 stations fading": "--distance=25 --stations=4 --doppler=3 --seconds=8",
}
PEERS = ("Minstrel-HT", "Thompson")
OURS = ("ACKs alone", "With SNR")
MANAGERS = {
    "Minstrel-HT": "--manager=MinstrelHt",
    "Thompson": "--manager=ThompsonSampling",
    "Ideal": "--manager=Ideal",
    "ACKs alone": "--manager=Linkpilot --ns3::LinkpilotWifiManager::UseSnr=false",
    "With SNR": "--manager=Linkpilot",
}


class Result(NamedTuple):
    radio: str
    scenario: str
    goodput_mbps: dict[str, float]  # by manager

    def gain(self, manager: str) -> float:
        return self.goodput_mbps[manager] / max(self.goodput_mbps[peer] for peer in PEERS) - 1


def build(folder: Path) -> Path:
    for command in (
        ["-S", ROOT / "adapters" / "ns3", "-B", folder],
        ["--build", folder, "--parallel", "2"],
    ):
        subprocess.run(["cmake", *command], check=True, stdout=subprocess.DEVNULL)
    return folder / "wifi-example"


def simulate(program: Path, *options: str) -> float:
    """The goodput in Mbit/s."""
    output = subprocess.check_output([program, *" ".join(options).split()])
    return json.loads(output)["goodput_mbps"]


def compare(
    program: Path, common: str, radios: list[str], scenarios: list[str], seeds: list[int]
) -> list[Result]:
    cases = list(product(radios, scenarios))
    runs = list(product(cases, MANAGERS, seeds))

    def run(case: tuple[str, str], manager: str, seed: int) -> float:
        options = RADIOS[case[0]], SCENARIOS[case[1]], MANAGERS[manager]
        goodput_mbps = simulate(program, *options, common, f"--RngRun={seed}")
        advance(1)
        return goodput_mbps

    with progress("Simulating", len(runs)) as advance, ThreadPoolExecutor(os.cpu_count()) as pool:
        found = dict(zip(runs, pool.map(lambda each: run(*each), runs), strict=True))
    return [
        Result(*case, {name: mean(found[case, name, seed] for seed in seeds) for name in MANAGERS})
        for case in cases
    ]


def show(results: list[Result]) -> None:
    print_table(
        ["Radio", "Scenario", *MANAGERS, *(f"Gain, {name}" for name in OURS)],
        [
            [
                each.radio,
                each.scenario,
                *(f"{each.goodput_mbps[name]:.1f}" for name in MANAGERS),
                *(f"{each.gain(name):+.1%}" for name in OURS),
            ]
            for each in results
        ],
        title="Goodput in Mbit/s, and linkpilot's gain over the better of Minstrel-HT and Thompson",
        text_columns=2,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--radios", choices=RADIOS, nargs="+", default=list(RADIOS))
    parser.add_argument("--scenarios", choices=SCENARIOS, nargs="+", default=list(SCENARIOS))
    parser.add_argument("--seeds", type=int, nargs="+", default=[1], help="ns-3's run numbers")
    parser.add_argument("--max-outage", type=float, help="in place of the manager's default")
    parser.add_argument("--build", type=Path, default=ROOT / "build" / "ns3", help="its folder")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    program = build(options.build)
    with ServerProcess() as server:
        common = f"--server={server.address}"
        if options.max_outage is not None:
            common += f" --ns3::LinkpilotWifiManager::MaxOutage={options.max_outage}"
        results = compare(program, common, options.radios, options.scenarios, options.seeds)
    if options.json:
        print_json([each._asdict() for each in results])
    else:
        show(results)


if __name__ == "__main__":
    main()
