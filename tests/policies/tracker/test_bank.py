"""The bank's closed forms against sampling and a matrix exponential."""

import numpy as np
import pytest
from scipy.linalg import expm
from scipy.stats import norm

from linkpilot.policies.interface import Problem
from linkpilot.policies.jit import kernel
from linkpilot.policies.tracker import build
from linkpilot.policies.tracker.bank import BANK_FIELDS, Evidence, age, forecast, update
from linkpilot.policies.tracker.lanes import with_lanes

STATES = ("level", "fade", "slope", "bias")
MEAN = np.array([10.0, -1.0, 0.5, 0.7])
ROOT = np.array([[1.5, 0, 0, 0], [-0.4, 1.1, 0, 0], [0.1, 0.3, 0.9, 0], [-0.8, 0.1, 0, 0.6]])
JUMP = np.array([9.0, 4.0, 0.0, 2.0])
NOISE = 0.3


@kernel
def condition(banks, tuning, low_db, high_db, below, inside, above, is_report):
    bank, filters = with_lanes(banks[0]), with_lanes(tuning[0])
    zero = 0 * bank.level
    edges = zero + low_db, zero + high_db
    evidence = Evidence(edges[0], *edges, zero + below, zero + inside, zero + above, zero + NOISE)
    bank.floor = update(
        bank, filters, forecast(bank, filters, 0.0), evidence, False, is_report, 1.0, 0.0
    )[0]


@kernel
def wait(banks, tuning, elapsed_s):
    age(with_lanes(banks[0]), with_lanes(tuning[0]), elapsed_s)


def covariance_field(row, column):
    return STATES[min(row, column)][0] + STATES[max(row, column)][0]


@pytest.fixture
def banks():
    bank = np.zeros(1, BANK_FIELDS)
    bank["weight"] = 1 / 16
    for row, name in enumerate(STATES):
        bank[name] = MEAN[row]
        for column in range(4):
            bank[covariance_field(row, column)] = (ROOT @ ROOT.T)[row, column]
    return bank


@pytest.fixture
def tuning():
    return build(Problem(rates=np.ones(1), thresholds_db=np.zeros(1))).tuning


def moments(bank, lane):
    mean = [bank[name][0, lane] for name in STATES]
    return mean, [[bank[covariance_field(i, j)][0, lane] for j in range(4)] for i in range(4)]


@pytest.mark.parametrize(
    ("low_db", "high_db", "levels", "is_report"),
    [
        (10.0, 10.0, (0.0, 0.9, 0.9), 0.0),  # an ACK
        (5.0, 5.0, (1.0, 0.02, 0.02), 0.0),  # a surprising NACK
        (13.0, 15.0, (0.001, 1.0, 0.001), 1.0),  # a report
    ],
)
def test_update_gives_the_posterior_moments(banks, tuning, low_db, high_db, levels, is_report):
    tuning["skew"], tuning["inverse_skew"], tuning["jump_hz"] = 1e-3, 1e3, 0.05
    tuning["level_jump"], tuning["fade_jump"], _, tuning["bias_jump"] = JUMP
    rng = np.random.default_rng(0)
    draws = MEAN + rng.standard_normal((1_000_000, 4)) @ ROOT.T
    room = 1 - np.diag(ROOT @ ROOT.T) / 100
    draws[:50_000] += rng.standard_normal((50_000, 4)) * np.sqrt(JUMP * room)
    seen_db = draws @ [1, 1, 0, is_report]
    past = [norm.cdf((seen_db - edge_db) / NOISE**0.5) for edge_db in (low_db, high_db)]
    likelihood = levels[0] + np.diff(levels) @ past

    condition(banks, tuning, low_db, high_db, *levels, is_report)

    mean, covariance = moments(banks, 0)
    assert banks["floor"][0, 0] == pytest.approx(likelihood.mean(), rel=0.02)
    np.testing.assert_allclose(mean, np.average(draws, 0, likelihood), atol=0.04)
    np.testing.assert_allclose(covariance, np.cov(draws.T, aweights=likelihood), 0.02, 0.06)


@pytest.mark.parametrize("elapsed_s", [0.0005, 0.01, 3.0])
def test_ageing_follows_the_oscillator(banks, tuning, elapsed_s):
    wait(banks, tuning, elapsed_s)
    for lane in range(16):
        own = {name: tuning[name][0, lane] for name in tuning.dtype.names if tuning[name].ndim == 2}
        lean, turn = own["smoothness"], np.hypot(own["smoothness"], own["ringing"])
        step = np.eye(4)
        step[1:3, 1:3] = expm(
            own["fade_hz"] * elapsed_s * np.array([[lean - 1, turn], [-turn, -lean - 1]])
        )
        settled = np.diag([0, 1, 1, 0]) * own["fade_db"] ** 2
        drift = np.diag([own["drift"], 0, 0, own["bias_drift"]]) * elapsed_s
        drift = np.minimum(drift, np.maximum(100 - ROOT @ ROOT.T, 0))
        mean, covariance = moments(banks, lane)
        np.testing.assert_allclose(mean, step @ MEAN, atol=1e-3)
        expected = step @ (ROOT @ ROOT.T - settled) @ step.T + settled + drift
        np.testing.assert_allclose(covariance, expected, 1e-3, 5e-3)
