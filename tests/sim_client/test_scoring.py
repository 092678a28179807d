"""An objective's value and its oracle, against samples, the library and brute force."""

from itertools import product

import numpy as np
import pytest
from scipy.optimize import linprog

from linkpilot.api import Profile, get_preset
from linkpilot.policies.preference import Distortion
from linkpilot.sim_client.objective import Objective
from linkpilot.sim_client.objective_oracle import best_shares
from linkpilot.sim_client.scoring import gain, value_of
from linkpilot.sim_client.solving import success_chances

RATES = np.array([3, 1, 2, 5.0])
SENT, SUCCESS = np.array([300, 100, 500, 100.0]), np.array([0.8, 1, 0.95, 0.3])
PREFERENCES = ("mean", "upper-tail", "lower-tail", "power", "dual-power", "quadratic")


def filled(**fields):
    return Objective(**fields).filled(Profile(name="x", rates=[1]))


def random_success(seed, contexts):
    return np.random.default_rng(seed).uniform(0.3, 1, (contexts, 4)) ** ((RATES / 3) ** 2)


def value_of_shares(objective, shares, sent, success):
    played = shares * sent[:, None]
    return value_of(objective, RATES, played.sum(axis=0), (played * success).sum(axis=0))


def oracle_value(objective, sent, success):
    shares = best_shares(objective, RATES, sent, sent[:, None] * success)
    assert shares.sum(axis=1) == pytest.approx(1)
    return value_of_shares(objective, shares, sent, success)


def mean_of_worst(losses, share):
    return np.sort(losses)[-round(share * len(losses)) :].mean()


def test_tails_are_those_of_the_delivered_rates():
    acks = np.round(SENT * SUCCESS).astype(int)
    delivered = np.append(RATES.repeat(acks), np.zeros(1000 - acks.sum()))
    lower = filled(objective="lower-tail", objective_parameter=0.3)
    assert value_of(lower, RATES, SENT, acks) == pytest.approx(-mean_of_worst(-delivered, 0.3))
    shortfall = filled(loss="shortfall", cvar_level=0.7, mean_weight=2, cvar_weight=3)
    expected = 2 * np.mean(5 - delivered) + 3 * mean_of_worst(5 - delivered, 0.3)
    assert value_of(shortfall, RATES, SENT, acks) == pytest.approx(expected)


def test_delivery_time_is_that_of_packets_that_keep_to_their_rates():
    objective, rng = filled(loss="delivery-time", cvar_weight=2), np.random.default_rng(0)
    arms = np.arange(4).repeat(np.round(500 * SENT * SUCCESS).astype(int))
    times = rng.geometric(SUCCESS[arms]) / RATES[arms]
    expected = times.mean() + 2 * mean_of_worst(times, 0.05)
    assert value_of(objective, RATES, SENT, SENT * SUCCESS) == pytest.approx(expected, rel=0.005)


def test_a_try_of_a_dead_rate_costs_only_its_time():
    objective, sent = filled(loss="delivery-time", cvar_weight=0), np.array([0, 100, 0, 1.0])
    assert value_of(objective, RATES, sent, sent * [0, 1, 0, 0]) == pytest.approx(1.002)
    assert value_of(objective, RATES, sent, 0 * sent) == np.inf


def test_a_gain_is_above_zero_for_the_better_and_absent_against_nothing():
    assert (gain(1, 3.0, 2.0), gain(-1, 1.0, 2.0)) == (0.5, 0.5)
    assert np.isnan([gain(1, 3.0, 0.0), gain(-1, 3.0, np.inf)]).all()


@pytest.mark.parametrize("name", PREFERENCES)
def test_on_a_still_channel_the_oracle_is_the_exact_optimum_of_a_preference(name):
    for seed in range(10):
        success = random_success(seed, 1)
        exact = Distortion(name).best_mixture(RATES, success[0]).value
        found = oracle_value(filled(objective=name), np.ones(1), success)
        assert found == pytest.approx(exact, rel=2e-4)


@pytest.mark.parametrize("snr_db", [3, 12, 21])
def test_the_oracle_finds_the_rare_high_rates_that_power_rewards(snr_db):
    preset, objective = get_preset("nr-table2"), filled(objective="power", objective_parameter=0.3)
    rates = np.array(preset.rates)
    success = success_chances(np.array(preset.thresholds_db), snr_db, 2, None)
    (shares,) = best_shares(objective, rates, np.ones(1), success[None])
    exact = Distortion("power", 0.3).best_mixture(rates, success).value
    assert value_of(objective, rates, shares, shares * success) == pytest.approx(exact, rel=0.003)


def test_on_a_still_channel_the_oracle_has_the_least_delivery_time_of_any_rate():
    objective = filled(loss="delivery-time")
    for seed in range(20):
        success = random_success(seed, 1)
        exact = min(map(objective.risk.delivery_time, 1 - success[0], RATES))
        assert oracle_value(objective, np.ones(1), success) == pytest.approx(exact)


@pytest.mark.parametrize("seed", range(5))
def test_the_oracle_of_the_upper_tail_matches_a_linear_program(seed):
    sent, success = np.arange(1.0, 7), random_success(seed, 6)
    # The unknowns are the shares, and then h of the chance of reaching each rate.
    levels = np.sort(RATES)
    tails = [(sent[:, None] * success * (level <= RATES)).ravel() / sent.sum() for level in levels]
    program = linprog(
        np.append(np.zeros(24), -np.diff(levels, prepend=0)),
        A_ub=np.hstack([-np.array(tails) / 0.9, np.eye(4)]),
        b_ub=np.zeros(4),
        A_eq=np.hstack([np.kron(np.eye(6), np.ones(4)), np.zeros((6, 4))]),
        b_eq=np.ones(6),
        bounds=(0, 1),
    )
    found = oracle_value(filled(objective="upper-tail"), sent, success)
    assert found == pytest.approx(-program.fun, rel=2e-4)


@pytest.mark.parametrize(
    ("fields", "tolerance"),
    [
        ({"objective": "lower-tail", "objective_parameter": 0.4}, 1e-9),
        ({"loss": "shortfall"}, 1e-9),
        ({"loss": "shortfall", "mean_weight": 0}, 1e-9),
        ({"loss": "delivery-time"}, 0.01),
    ],
)
def test_no_map_beats_the_oracle_of_a_tail(fields, tolerance):
    objective, sent = filled(**fields), np.array([1.0, 2, 4])
    for seed in range(10):
        success = random_success(seed, 3)
        maps = (np.eye(4)[list(arms)] for arms in product(range(4), repeat=3))
        best = max(
            objective.sense * value_of_shares(objective, each, sent, success) for each in maps
        )
        assert oracle_value(objective, sent, success) == pytest.approx(abs(best), rel=tolerance)
