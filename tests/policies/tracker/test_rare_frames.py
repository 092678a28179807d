"""Links whose frames are seconds or minutes apart."""

import numpy as np
import pytest
from scenario import GOOD, curves

from linkpilot.api import Measurements, Outcomes, Profile

LINKS = np.arange(12)
SIX_RATES = {
    "rates": [0.25, 0.44, 0.98, 1.76, 3.125, 5.47],
    "thresholds_db": [-20, -17.5, -15, -12.5, -10, -7.5],
}
FIVE_MODES = {"rates": [1, 2, 4, 8, 16], "thresholds_db": [-4, 0, 4, 9, 15]}
BETWEEN_SIX_DB = np.resize([-13.6, -11.1, -8.6, -6.0], len(LINKS))


class Frames:
    """Each frame's outcome and SNR come with the request for the next."""

    def __init__(self, engine, gap_s, **fields):
        self.engine, self.gap_s, self.time_s, self.feedback = engine, gap_s, 0.0, {}
        self.profile = engine.put_profile(Profile(name="p", **fields))
        self.random = np.random.default_rng(3)

    def success(self, snr_db):
        return 0.5 + 0.5 * np.tanh(2 * (snr_db[:, None] - self.profile.thresholds_db))

    def shares(self, success, snr_db, frames, reported=lambda acked: LINKS):
        """[frame, link], of the best arm's goodput."""
        goodput, shares = success * self.profile.rates, []
        for _ in range(frames):
            self.last = self.engine.step("p", LINKS, time_s=self.time_s, **self.feedback)
            arms = self.last.arm
            acked = self.random.random(len(LINKS)) < success[LINKS, arms]
            links, seen_db = LINKS[reported(acked)], self.random.normal(snr_db, 0.3)
            self.feedback = {
                "outcomes": Outcomes(LINKS, arms, acked, ~acked, time_s=self.time_s),
                "measurements": Measurements(links, seen_db[links], time_s=self.time_s),
            }
            self.time_s += self.gap_s
            shares.append(goodput[LINKS, arms] / goodput.max(axis=1))
        return np.array(shares)


@pytest.mark.parametrize("gap_s", [10, 60, 300])
def test_a_still_link_is_good_at_any_spacing_and_true_reports_do_not_hurt(engine, gap_s):
    snr_db, shares = np.linspace(4, 23, len(LINKS)), []
    for reported in (lambda acked: LINKS, lambda acked: []):
        frames = Frames(engine, gap_s, preset="nr-table2")
        shares.append(frames.shares(curves(snr_db), snr_db, 400, reported)[100:].mean(axis=0))
        engine.delete_profile("p")
    assert shares[0].min() >= GOOD
    assert shares[0].mean() >= shares[1].mean() >= GOOD


@pytest.mark.parametrize("slowest_delivers", [1, 0.2])
def test_six_rates_a_minute_apart_even_if_the_slowest_is_broken(engine, slowest_delivers):
    frames = Frames(engine, 60, **SIX_RATES)
    success = frames.success(BETWEEN_SIX_DB)
    success[:, 0] = slowest_delivers
    assert frames.shares(success, BETWEEN_SIX_DB, 400)[100:].mean(axis=0).min() >= GOOD
    assert not frames.last.target_unreachable.any()
    assert success[LINKS, frames.last.fallback].min() > 0.9


def test_a_modem_that_reports_only_with_an_ack_follows_a_fade_within_ten_frames(engine):
    frames = Frames(engine, 6, **FIVE_MODES)
    high_db, low_db = np.linspace(18, 23, len(LINKS)), np.linspace(1.3, 2.4, len(LINKS))
    for snr_db in (high_db, low_db, high_db):
        shares = frames.shares(frames.success(snr_db), snr_db, 100, lambda acked: acked)
        assert shares[10:].mean(axis=0).min() >= GOOD
