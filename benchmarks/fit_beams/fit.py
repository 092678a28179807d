"""Fit the beam tracker's constants by an evolution strategy, and write them into its tuning.py.

python benchmarks/fit_beams/fit.py --traces FOLDER --seconds 600
"""

import argparse
import re
import time
from pathlib import Path

import numpy as np
from closed_loop import play
from numpy.random import Generator
from users import Trial, draw_users

from linkpilot.policies.tracker.beams import tuning

_USERS = 160
_REPORTING_SHARES = (0.34, 0.22, 0.22, 0.22)
_PAIRS = 128
_SPREAD = 0.3  # of a perturbation, in logarithms
_LARGEST_GAIN = 0.05  # one wild run must not steer a whole step
_OUTAGE_PENALTY = 0.1  # loss that each multiple of the target beyond it counts as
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


def fit(users: list[list[Trial]], seconds: float, pace: float, rng: Generator) -> dict[str, float]:
    """Follow the gradient that pairs of mirrored perturbations show, each pair on one trial.

    Steps are not normalised, so constants that matter little stay put. The last are averaged.
    """
    points, end_s = [np.zeros(len(tuning.FITTED))], time.process_time() + seconds
    while time.process_time() < end_s:
        point, noise = points[-1], rng.standard_normal((_PAIRS, len(tuning.FITTED)))
        gains = np.empty(_PAIRS)
        for pair, nudge in enumerate(_SPREAD * noise):
            user = users[rng.integers(len(users))]
            trial = user[rng.choice(len(user), p=_REPORTING_SHARES)]
            less, more = (cost(trial, constants_at(point + sign * nudge)) for sign in (-1, 1))
            gains[pair] = np.clip(less - more, -_LARGEST_GAIN, _LARGEST_GAIN)
        points.append(point + pace * gains @ noise / (2 * _SPREAD * _PAIRS))
    return constants_at(np.mean(points[len(points) * 2 // 3 :], axis=0))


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
    parser.add_argument("--pace", type=float, default=12, help="step size")
    parser.add_argument("--seed", type=int, default=1000, help="above those of the arena")
    options = parser.parse_args()
    rng = np.random.default_rng(options.seed)
    users = draw_users(_USERS, options.traces, rng)
    fitted = fit(users, options.seconds, options.pace, rng)
    before, after = (
        np.mean([cost(trial, constants) for user in users for trial in user])
        for constants in (tuning.FITTED, fitted)
    )
    print(f"mean cost {before:.4f} -> {after:.4f}")
    if after < before:
        write(fitted)


if __name__ == "__main__":
    main()
