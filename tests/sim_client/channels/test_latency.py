import numpy as np
import pytest

from linkpilot.sim_client.channels.latency import CHANGING_CHANNELS, STILL_CHANNELS
from linkpilot.sim_client.channels.snr import sample


@pytest.mark.parametrize("channel", STILL_CHANNELS.values())
def test_the_path_with_the_lowest_mean_has_the_worst_tail(channel):
    latency_ms = sample(channel, 4000, 100, np.random.default_rng(0)).reshape(-1, 3)
    means_ms = [path.mean_ms for path in channel.paths.values()]
    np.testing.assert_allclose(latency_ms.mean(axis=0), means_ms, rtol=0.03)
    assert latency_ms.mean(axis=0).argmin() == np.quantile(latency_ms, 0.999, axis=0).argmax()


@pytest.mark.parametrize("channel", CHANGING_CHANNELS.values())
def test_changes_persist_and_each_path_has_its_own(channel):
    logs = np.log(sample(channel, 4000, 100, np.random.default_rng(0)))
    assert np.corrcoef(logs[1:, :, 0].ravel(), logs[:-1, :, 0].ravel())[0, 1] > 0.6
    assert abs(np.corrcoef(logs[..., 0].ravel(), logs[..., 1].ravel())[0, 1]) < 0.1
