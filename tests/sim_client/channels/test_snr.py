import numpy as np
import pytest
from scipy import special, stats

from linkpilot.sim_client.channels.snr import (
    BLOCK_SLOTS,
    SLOT_S,
    SNR_CHANNELS,
    Bursts,
    Fading,
    Shadowing,
    Steps,
    sample,
)


def draw(effect, slots=4000, links=200, seed=0):
    return sample(effect, slots, links, np.random.default_rng(seed))


def correlation(series, lag):
    return np.corrcoef(series[:-lag].ravel(), series[lag:].ravel())[0, 1]


@pytest.mark.parametrize("name", SNR_CHANNELS)
def test_a_longer_run_begins_like_a_shorter_one(name):
    short, long = (draw(SNR_CHANNELS[name], slots, links=3) for slots in (1500, 3000))
    np.testing.assert_array_equal(short, long[:1500])
    assert not np.array_equal(short, draw(SNR_CHANNELS[name], 1500, links=3, seed=1))


@pytest.mark.parametrize("effect", [Shadowing(4, 1), Steps(9, 1), Bursts(8, 0.3, 1), Fading(2)])
def test_blocks_join_without_a_seam(effect):
    moves_db = np.abs(np.diff(draw(effect, 2 * BLOCK_SLOTS), axis=0))
    assert moves_db[BLOCK_SLOTS - 1].mean() < 0.2


def test_shadowing_has_its_deviation_and_memory():
    level_db = draw(Shadowing(4, memory_s=100 * SLOT_S))
    assert level_db.std() == pytest.approx(4, rel=0.03)
    assert correlation(level_db, 100) == pytest.approx(np.exp(-1), abs=0.03)


def test_steps_come_at_their_interval():
    level_db = draw(Steps(9, mean_interval_s=200 * SLOT_S))
    assert (np.diff(level_db, axis=0) != 0).mean() == pytest.approx(1 / 200, rel=0.06)
    assert 8.9 < np.abs(level_db).max() <= 9


def test_bursts_have_their_length_and_duty():
    hit = draw(Bursts(8, mean_length_s=40 * SLOT_S, mean_interval_s=160 * SLOT_S)) == -8
    assert hit.mean() == pytest.approx(0.2, rel=0.06)
    assert hit.sum() / (hit[:-1] & ~hit[1:]).sum() == pytest.approx(40, rel=0.06)


@pytest.mark.parametrize("k_factor", [0, 6])
def test_fades_are_as_deep_as_rices_distribution_says(k_factor):
    power = 10 ** (draw(Fading(200, k_factor)) / 10)
    rice = stats.rice(np.sqrt(2 * k_factor), scale=np.sqrt(0.5 / (1 + k_factor)))
    for share in (0.001, 0.01, 0.1, 0.5):
        assert (power < rice.ppf(share) ** 2).mean() == pytest.approx(share, rel=0.15)


@pytest.mark.parametrize("lag", [4, 10, 15, 25])
def test_rayleigh_power_decorrelates_as_clarke_says(lag):
    power = 10 ** (draw(Fading(50)) / 10)
    clarke = special.j0(2 * np.pi * 50 * lag * SLOT_S) ** 2
    assert correlation(power, lag) == pytest.approx(clarke, abs=0.07)
