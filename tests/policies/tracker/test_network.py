"""The network's kernel against numpy, and the history that it reads."""

import numpy as np
import pytest

from linkpilot.policies.jit import kernel
from linkpilot.policies.tracker.history import DB_STEP, FALL_S, RISE_S, remember_snr
from linkpilot.policies.tracker.lanes import LANES, with_lanes
from linkpilot.policies.tracker.network import HIDDEN, INPUTS, OUTPUTS, evaluate, packed
from linkpilot.policies.tracker.packing import store
from linkpilot.policies.tracker.state import LINK


@kernel
def outputs_of(weights, inputs):
    outputs = np.empty(OUTPUTS, np.float32)
    for part, lanes in enumerate(evaluate(weights, inputs)):
        store(outputs, part * LANES, lanes)
    return outputs


@kernel
def live_through(links, snr_db, step_s):
    own = with_lanes(links[0])
    for each in snr_db:
        own.level = 0 * own.level + each
        remember_snr(own, step_s)


def test_the_kernel_is_two_layers_with_weights_of_16_bits():
    rng = np.random.default_rng(0)
    hidden = rng.normal(0, 0.1, (INPUTS + 1, HIDDEN)).astype(np.float32)
    output = rng.normal(0, 0.1, (HIDDEN + 1, OUTPUTS)).astype(np.float32)
    for inputs in rng.normal(size=(20, INPUTS)).astype(np.float32):
        expected = np.maximum(inputs @ hidden[:-1] + hidden[-1], 0) @ output[:-1] + output[-1]
        np.testing.assert_allclose(outputs_of(packed(hidden, output), inputs), expected, atol=0.01)


def test_averages_in_16_bits_follow_a_change_of_less_than_a_step_at_a_time():
    links, step_s, steps = np.zeros(1, LINK), 0.0005, 4000
    links["weight"], links["moments"], links["trend"] = 1 / LANES, 30_000, 10 / DB_STEP
    live_through(links, np.full(steps, 12.0), step_s)
    expected_db = 12 - 2 * np.exp(-steps * step_s / RISE_S)
    assert 2 * step_s / RISE_S.max() < DB_STEP / 2
    assert links["trend"][0] * DB_STEP == pytest.approx(expected_db, abs=0.02)


def test_some_averages_stay_near_the_troughs_and_some_near_the_peaks():
    links = np.zeros(1, LINK)
    links["weight"] = 1 / LANES
    live_through(links, 10 + 5 * np.sin(np.arange(20_000) / 10), 0.0005)
    trend_db = links["trend"][0] * DB_STEP
    assert trend_db[RISE_S > FALL_S].max() < 8 < 12 < trend_db[RISE_S < FALL_S].min()
