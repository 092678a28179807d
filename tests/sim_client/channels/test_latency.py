import numpy as np
import pytest

from linkpilot.sim_client.channels.latency import LATENCY_CHANNELS
from linkpilot.sim_client.channels.snr import sample


@pytest.mark.parametrize("channel", LATENCY_CHANNELS.values())
def test_the_path_with_the_lowest_mean_has_the_worst_tail(channel):
    latency_ms = sample(channel, 4000, 100, np.random.default_rng(0)).reshape(-1, 3)
    means_ms = [path.mean_ms for path in channel.paths.values()]
    np.testing.assert_allclose(latency_ms.mean(axis=0), means_ms, rtol=0.03)
    assert latency_ms.mean(axis=0).argmin() == np.quantile(latency_ms, 0.999, axis=0).argmax()
