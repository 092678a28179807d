"""The network's kernels against numpy, and the history that it reads."""

import numpy as np
import pytest

from linkpilot.policies.jit import kernel
from linkpilot.policies.tracker.extremes import (
    landmarks_db,
    start_extremes,
    stretch_to_outcome,
    stretch_to_report,
)
from linkpilot.policies.tracker.history import DB_STEP, FALL_S, PITCH_HZ, RISE_S, remember_snr
from linkpilot.policies.tracker.lanes import LANES, with_lanes
from linkpilot.policies.tracker.layers import INPUT_STEP
from linkpilot.policies.tracker.network import (
    CHARACTER_FIELD,
    FEATURES_AT,
    HIDDEN_AT,
    LAYERS,
    MOST_INPUT,
    OUTPUTS,
    SPACE,
    TRAITS_AT,
    characterise,
    evaluate,
    packed_network,
)
from linkpilot.policies.tracker.packing import store
from linkpilot.policies.tracker.state import LINK


@kernel
def outputs_of(networks, space, character):
    outputs = np.empty(OUTPUTS, np.float32)
    characterise(networks[0], space, character)
    for part, lanes in enumerate(evaluate(networks[0], space, character)):
        store(outputs, part * LANES, lanes)
    return outputs


@kernel
def live_through(links, snr_db, step_s):
    own = with_lanes(links[0])
    for each in snr_db:
        own.level = 0 * own.level + each
        remember_snr(own, step_s, own.weight * LANES)


def new_link():
    links = np.zeros(1, LINK)
    links["weight"] = 1 / LANES
    return links


def test_the_layers_in_whole_numbers_agree_with_floats():
    rng = np.random.default_rng(0)
    matrices = {name: rng.normal(0, n**-0.5, (n + 1, units)) for name, (n, units) in LAYERS.items()}
    networks = packed_network(matrices).reshape(1)

    def layer(name, inputs):
        return np.append(inputs, 1) @ matrices[name]

    for inputs in rng.normal(size=(20, SPACE)):
        traits = layer("characterising", layer("surveying", inputs[:TRAITS_AT]).clip(0))
        traits = traits.clip(-MOST_INPUT, MOST_INPUT)
        first = layer("first", [*traits, *inputs[FEATURES_AT:HIDDEN_AT]]) * layer("scaling", traits)
        expected = layer("last", layer("second", first.clip(0)).clip(0))
        space, character = (inputs / INPUT_STEP).astype(np.int16), np.zeros((), CHARACTER_FIELD)
        np.testing.assert_allclose(outputs_of(networks, space, character), expected, atol=0.05)
        assert expected.std() > 0.15


def test_averages_in_16_bits_follow_a_change_of_less_than_a_step_at_a_time():
    links, step_s, steps = new_link(), 0.0005, 4000
    links["moments"], links["trend"] = 30_000, 10 / DB_STEP
    live_through(links, np.full(steps, 12.0), step_s)
    expected_db = 12 - 2 * np.exp(-steps * step_s / RISE_S)
    assert 2 * step_s / RISE_S.max() < DB_STEP / 2
    assert links["trend"][0] * DB_STEP == pytest.approx(expected_db, abs=0.02)


def test_some_averages_stay_near_the_troughs_and_some_near_the_peaks():
    links = new_link()
    live_through(links, 10 + 5 * np.sin(np.arange(20_000) / 10), 0.0005)
    trend_db = links["trend"][0] * DB_STEP
    assert trend_db[RISE_S > 10 * FALL_S].max() < 8 < 12 < trend_db[10 * RISE_S < FALL_S].min()


@pytest.mark.parametrize("step_s", [0.00025, 0.001])
@pytest.mark.parametrize("pitch", [2, 7, 12])
def test_the_loudest_resonator_is_the_one_at_the_channels_pitch(pitch, step_s):
    links, time_s = new_link(), np.arange(20_000) * step_s
    live_through(links, 10 + 3 * np.sin(2 * np.pi * PITCH_HZ[pitch] * time_s), step_s)
    assert links["loudness"][0].argmax() == pitch


@kernel
def landmarks_after(links, thresholds_db, lost, reports_db):
    own, levels_db = with_lanes(links[0]), np.empty(LANES, np.float32)
    start_extremes(own, 10.0)
    for report_db in reports_db:
        stretch_to_report(own, report_db)
        own.reports += 1
    for index, threshold_db in enumerate(thresholds_db):
        stretch_to_outcome(own, threshold_db, lost[index])
    store(levels_db, 0, landmarks_db(own, 0.0))
    return levels_db[-6:]


def test_the_extremes_find_both_levels_of_a_channel_that_switches():
    rng, links = np.random.default_rng(0), new_link()
    links["bias"], snr_db = 2, np.where(rng.random(3000) < 0.2, 7.0, 18.0)
    tried_db = rng.uniform(0, 25, len(snr_db))
    levels_db = landmarks_after(links, tried_db, 1.0 * (tried_db > snr_db), snr_db + 2)
    _, lowest_loss, highest_ack, _, lowest_report, highest_report = levels_db
    assert [lowest_loss, lowest_report] == pytest.approx([7, 7], abs=1.5)
    assert [highest_ack, highest_report] == pytest.approx([18, 18], abs=1.5)
