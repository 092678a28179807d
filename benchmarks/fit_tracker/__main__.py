"""Refit the tracker's constants, starting from those in policies/tracker/tuning.json.

    python benchmarks/fit_tracker scheduled --traces FOLDER
    python benchmarks/fit_tracker contended

Of the folder, only the logs named in `FITTED_ON` are read. The file is rewritten at the end, and
only if fresh trials confirm a gain. Then run the tracker's tests and `linkpilot arena`.
"""

import argparse
import json
from functools import partial
from pathlib import Path

import numpy as np
from cellular import cellular_trial, training_traces
from search import improve, mean_cost
from wifi import wifi_trial

from linkpilot.cli.output import progress
from linkpilot.policies.tracker.tuning import Constants, fitted_constants

TUNING_FILE = Path(__file__).parents[2] / "policies/tracker/tuning.json"


def as_json(media: dict[str, Constants]) -> str:
    """One constant a line, to three figures."""
    blocks = []
    for medium, constants in media.items():
        rounded = {name: [float(f"{x:.3g}") for x in values] for name, values in constants.items()}
        lines = ",\n".join(
            f'    "{name}": {json.dumps(values)}' for name, values in rounded.items()
        )
        blocks.append(f'  "{medium}": {{\n{lines}\n  }}')
    return "{\n" + ",\n".join(blocks) + "\n}\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("medium", choices=["scheduled", "contended"])
    parser.add_argument("--traces", type=Path)
    parser.add_argument("--trials", type=int, default=1200, help="at least 256; 1 MB each")
    parser.add_argument("--steps", type=int, default=150)
    parser.add_argument("--pace", type=float, default=0.1)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    rng = np.random.default_rng([options.seed, 0, 0])  # no seed of the arena's
    traces = training_traces(options.traces) if options.traces else []
    draw = wifi_trial if options.medium == "contended" else partial(cellular_trial, traces=traces)
    training, checking = ([draw(rng) for _ in range(options.trials // part)] for part in (1, 2))
    media = {"scheduled": fitted_constants(False), "contended": fitted_constants(True)}
    start = fitted = media[options.medium]
    with progress("Fitting", options.steps) as advance:
        for fitted in improve(start, training, options.steps, options.pace, rng):  # noqa: B007
            advance(1)
    before, after = mean_cost(start, checking), mean_cost(fitted, checking)
    print(f"cost on fresh trials: {before:.4f} before, {after:.4f} after")
    if after < before:
        TUNING_FILE.write_text(as_json(media | {options.medium: fitted}))


if __name__ == "__main__":
    main()
