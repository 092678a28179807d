import numpy as np

from linkpilot.api import get_preset
from linkpilot.sim_client.logs.traces import PacketTrace, cqi_to_snr_db, read_snr_trace


def test_each_cqi_becomes_an_snr_that_would_be_reported_as_that_cqi():
    edges_db = get_preset("lte").cqi_edges_db
    snr_db = cqi_to_snr_db(range(16), edges_db)
    assert np.searchsorted(edges_db, snr_db).tolist() == list(range(16))


def test_a_trace_starts_at_time_zero(tmp_path):
    (tmp_path / "log.csv").write_text("time_s,snr_db\n10,0\n11,4\n13,0\n")
    trace = read_snr_trace(tmp_path / "log.csv")
    assert (trace.time_s.tolist(), trace.snr_db.tolist()) == ([0, 1, 3], [0, 4, 0])


def test_the_packet_model_follows_each_rates_chance():
    rng = np.random.default_rng(0)
    time_s, rate = np.arange(0, 60, 0.002), rng.choice([6.0, 54.0], 30_000)
    chance = np.where(rate == 6, 0.9, np.where(time_s < 30, 0.7, 0.1))
    packets = PacketTrace(time_s, rate, 1.0 * (rng.random(30_000) < chance))
    modelled = packets.success(np.array([0, 25, 35, 60]))
    np.testing.assert_allclose(modelled.T, [[0.9] * 4, [0.7, 0.7, 0.1, 0.1]], atol=0.06)
