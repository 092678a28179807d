import numpy as np
import pytest
from scipy.optimize import linprog

from linkpilot.sim_client.oracle import best_map, delayed, snr_bins
from linkpilot.sim_client.radio import Radio


@pytest.mark.parametrize("max_outage", [0.01, 0.1, 0.9])
@pytest.mark.parametrize("seed", range(5))
def test_it_matches_a_linear_program(seed, max_outage):
    rng = np.random.default_rng(seed)
    rates, context = np.array([3, 1, 2, 5.0]), np.arange(60) % 6
    success = (rng.random((6, 4)) ** (rates / 3))[context]
    program = linprog(
        -(success * rates).ravel(),
        A_ub=-success.reshape(1, -1),
        b_ub=[max_outage * 60 - success.max(axis=1).sum()],
        A_eq=np.kron(np.eye(60), np.ones(4)),
        b_eq=np.ones(60),
    )
    oracle = best_map(context, success, rates, max_outage)
    assert oracle.goodput.sum() == pytest.approx(-program.fun)
    assert oracle.excess_outage.mean() <= max_outage + 1e-9


def test_it_knows_only_the_snr_of_one_delay_ago():
    radio = Radio(thresholds_db=np.array([0.0, 10.0]))
    snr_db = np.random.default_rng(0).choice([5.0, 15.0], 20_000)
    now, late = (
        best_map(snr_bins(delayed(snr_db, delay)), radio.success(snr_db), [1, 3], 0.1)
        for delay in (0, 1)
    )
    assert now.goodput.mean() == pytest.approx(2, abs=0.02)
    # A fifth of the slots on the fast arm use up the target: 0.8 × 1 + 0.2 × 1.5.
    assert late.goodput.mean() == pytest.approx(1.1, abs=0.01)
