import numpy as np
import pytest

from linkpilot.sim_client.radio import SHALLOW_DB, STEEP_DB, Radio


@pytest.mark.parametrize("width_db", [STEEP_DB, SHALLOW_DB])
def test_a_curve_falls_from_nine_tenths_to_one_within_its_width(width_db):
    radio = Radio(thresholds_db=np.array([5.0]), width_db=width_db)
    chances = radio.success([5 - width_db / 2, 5, 5 + width_db / 2])
    np.testing.assert_allclose(chances[:, 0], [0.1, 0.5, 0.9])


def test_no_rate_avoids_collisions():
    radio = Radio(thresholds_db=np.array([0.0, 10.0]), collision_chance=0.25)
    np.testing.assert_allclose(radio.success(60), 0.75)


def test_reports_are_periodic_coarse_and_biased():
    radio = Radio(thresholds_db=np.zeros(1), report_bias_db=1.5)
    snr_db = np.linspace(0, 20, 20_000)
    reports_db = radio.reports_db(snr_db, 20, np.random.default_rng(0))
    assert np.flatnonzero(~np.isnan(reports_db)).tolist() == list(range(0, 20_000, 20))
    assert not (reports_db[::20] % 2).any()
    assert np.nanmean(reports_db - snr_db) == pytest.approx(1.5, abs=0.1)
