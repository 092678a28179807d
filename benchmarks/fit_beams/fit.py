"""Fit the beam tracker's constants with CMA-ES, and write them into its tuning.py.

python benchmarks/fit_beams/fit.py --traces FOLDER --seconds 600
"""

import argparse
import re
import time
from pathlib import Path

import cma
import numpy as np
from closed_loop import play
from users import Trial, draw_users

from linkpilot.policies.tracker.beams import tuning

_USERS = 96
_USERS_PER_GENERATION = 14
_POPULATION = 14
_OUTAGE_PENALTY = 0.1  # loss that each multiple of the target beyond it counts as
_PULL = 0.0002  # towards the start, so that constants that matter little do not wander
_MOST = {"hush": 0.9, "stray_loss": 0.2, "count_sharing": 0.5, "turning": 1.0}


def cost(trial: Trial, constants: dict[str, float]) -> float:
    result = trial.case.score(play(trial, constants))
    overshoot = max(result.outage / trial.problem.max_outage - 1.05, 0)
    return 1 - result.goodput / trial.oracle + _OUTAGE_PENALTY * min(overshoot, 2)


def constants_at(logarithms: np.ndarray) -> dict[str, float]:
    return {
        name: min(float(f"{start * factor:.3g}"), _MOST.get(name, np.inf))
        for (name, start), factor in zip(tuning.FITTED.items(), np.exp(logarithms), strict=True)
    }


def fit(users: list[list[Trial]], seconds: float, step: float, seed: int) -> dict[str, float]:
    """Each generation meets a few users, with ACKs alone and with one kind of reports."""
    rng = np.random.default_rng(seed)
    options = {"popsize": _POPULATION, "seed": seed, "verbose": -9, "CMA_diagonal": True}
    search = cma.CMAEvolutionStrategy(np.zeros(len(tuning.FITTED)), step, options)
    means, end_s = [], time.process_time() + seconds
    while time.process_time() < end_s:
        met = [users[each] for each in rng.choice(len(users), _USERS_PER_GENERATION, False)]
        trials = [each for user in met for each in (user[0], user[rng.integers(1, len(user))])]
        points = search.ask()
        costs = [
            np.mean([cost(trial, constants_at(point)) for trial in trials]) + _PULL * point @ point
            for point in points
        ]
        search.tell(points, costs)
        means.append(search.mean.copy())
    return constants_at(np.mean(means[-(len(means) // 4 + 1) :], axis=0))


def write(constants: dict[str, float]) -> None:
    path = Path(tuning.__file__)
    source = path.read_text(encoding="utf-8")
    for name, value in constants.items():
        source = re.sub(rf'(?m)^    "{name}": [^,]+,', f'    "{name}": {value},', source)
    path.write_text(source, encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--traces", type=Path, help="the folder of measured traces")
    parser.add_argument("--seconds", type=float, default=600, help="of processor time")
    parser.add_argument("--step", type=float, default=0.3, help="first step, in logarithms")
    parser.add_argument("--seed", type=int, default=1000, help="above those of the arena")
    options = parser.parse_args()
    users = draw_users(_USERS, options.traces, np.random.default_rng(options.seed))
    fitted = fit(users, options.seconds, options.step, options.seed)
    before, after = (
        np.mean([cost(trial, constants) for user in users for trial in user])
        for constants in (tuning.FITTED, fitted)
    )
    print(f"mean cost {before:.4f} -> {after:.4f}")
    if after < before:
        write(fitted)


if __name__ == "__main__":
    main()
