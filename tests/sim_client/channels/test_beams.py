import numpy as np
import pytest

from linkpilot.sim_client.channels.beams import BeamChannel
from linkpilot.sim_client.channels.snr import Bursts, sample


def draw(**settings):
    channel = BeamChannel(spread_db=0, fading=None, **settings)
    return sample(channel, 4000, 8, np.random.default_rng(0))


def test_the_best_beam_moves_to_its_neighbour_where_they_cross_3_db_down():
    snr_db = draw(reflections=0, blockage=None, beams_per_s=4)
    moves = np.abs(np.diff(snr_db.argmax(axis=2), axis=0))
    assert moves.max() == 1
    assert 6 <= moves.sum(axis=0).mean() <= 8
    assert snr_db.max(axis=2).max() == pytest.approx(22, abs=0.01)
    assert snr_db.max(axis=2).min() == pytest.approx(19, abs=0.1)


def test_a_reflection_on_another_beam_outlasts_a_blockage():
    clear, blocked = draw(blockage=None), draw(blockage=Bursts(25, 1e9, 1e-3))
    assert (clear.argmax(axis=2) != blocked.argmax(axis=2)).mean() > 0.7
    assert 4 < np.median(clear.max(axis=2) - blocked.max(axis=2)) < 12
