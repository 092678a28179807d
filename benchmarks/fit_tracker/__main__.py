"""Refit the tracker: its networks, or its constants for one kind of medium.

    python benchmarks/fit_tracker network --traces FOLDER      # needs torch, 10 GB and hours
    python benchmarks/fit_tracker scheduled --traces FOLDER
    python benchmarks/fit_tracker contended --traces FOLDER

Of the folder, only the logs in FITTED_ON and FITTED_LOG are read. The network reads the bank as it
is, so `scheduled` fits only price and daring, and must follow a new network. Constants start from
policies/tracker/tuning.json, which is rewritten only if fresh trials confirm a gain. Then run the
tracker's tests and `linkpilot arena`.
"""

import argparse
import json
from collections.abc import Callable
from functools import partial
from itertools import islice, product
from pathlib import Path

import numpy as np
from cellular import FITTED_NAMES, cellular_trial
from channels import Pool
from numpy.random import Generator
from search import Trial, improve, mean_cost
from wifi import FITTED_LOG, wifi_trial

from linkpilot.cli.output import progress
from linkpilot.policies.tracker.network import FEEDBACKS, TARGETS
from linkpilot.policies.tracker.tuning import FITTED_TARGETS, Constants, fitted_constants
from linkpilot.sim_client.arena.wifi.channels import LoggedWifi

TRACKER = Path(__file__).parents[2] / "policies/tracker"
_POOL_SERIES = 10_000
_PACE = 0.15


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


def fit_networks(pool: Pool, rounds: int, rng: Generator, folder: Path) -> None:
    import torch
    from teaching import Teacher

    torch.set_num_threads(1)  # another core plays the links
    folder.mkdir(exist_ok=True)
    start = None  # each goes on from the one before
    for (target, max_outage), feedback in product(
        zip(TARGETS, FITTED_TARGETS, strict=True), FEEDBACKS
    ):
        teacher = Teacher(max_outage, feedback == "reports", pool, rng, start)
        with progress(f"{target}, {feedback}", rounds) as advance:
            for _ in teacher.teach(rounds):
                advance(1)
        start, layers = (teacher.network, teacher.critic), teacher.network.layers()
        np.savez(
            folder / f"{target}-{feedback}.npz",
            **{name: np.float16(layers[name]) for name in layers},
        )


def fit_constants(medium: str, draw: Callable[[], Trial], options, rng: Generator) -> None:
    training, checking = ([draw() for _ in range(options.trials // part)] for part in (1, 2))
    media = {"scheduled": fitted_constants(False), "contended": fitted_constants(True)}
    start = fitted = media[medium]
    names = FITTED_NAMES if medium == "scheduled" else list(start)
    with progress("Fitting", options.steps) as advance:
        for fitted in islice(improve(start, names, training, _PACE, rng), options.steps):  # noqa: B007
            advance(1)
    before, after = mean_cost(start, checking), mean_cost(fitted, checking)
    print(f"cost on fresh trials: {before:.4f} before, {after:.4f} after")
    if after < before:
        (options.into / "tuning.json").write_text(as_json(media | {medium: fitted}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("what", choices=["network", "scheduled", "contended"])
    parser.add_argument("--traces", type=Path, required=True)
    parser.add_argument("--rounds", type=int, default=6000, help="of each network; 3 a second")
    parser.add_argument("--steps", type=int, default=200, help="of the constants; 3 s each")
    parser.add_argument("--trials", type=int, default=1200, help="at least 128; 1 MB on Wi-Fi")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--into", type=Path, default=TRACKER, help="the folder to write to")
    options = parser.parse_args()

    rng = np.random.default_rng([options.seed, 0, 0])  # no seed of the arena's
    if options.what == "contended":
        log = LoggedWifi.read(options.traces / FITTED_LOG)
        return fit_constants("contended", partial(wifi_trial, rng, log), options, rng)
    pool = Pool(_POOL_SERIES, options.traces, rng)
    if options.what == "network":
        return fit_networks(pool, options.rounds, rng, options.into / "weights")
    return fit_constants("scheduled", partial(cellular_trial, rng, pool.snr_db), options, rng)


if __name__ == "__main__":
    main()
