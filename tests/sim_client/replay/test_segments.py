import numpy as np
import pytest

from linkpilot.sim_client.replay.segments import Segments
from linkpilot.sim_client.scenario import link_slots_that_fit


@pytest.mark.parametrize("one_link", [False, True])
@pytest.mark.parametrize("values_per_slot", [1, 12, 400])
@pytest.mark.parametrize("slots", [2, 8_000, 8_001, 60_000, 1_700_003])
def test_every_slot_is_scored_once_in_bounded_memory(slots, values_per_slot, one_link):
    segments = Segments.plan(slots, values_per_slot, one_link)
    frames = list(segments.frames())
    scored = np.concatenate([each.position.T[each.counted.T] for each in frames])
    np.testing.assert_array_equal(scored, np.arange(slots))
    assert sum(len(each.position) for each in frames) == segments.steps
    assert frames[0].position.size <= link_slots_that_fit(values_per_slot)
    assert [each.continues for each in frames[1:]] == [segments.links == 1] * (len(frames) - 1)


def test_a_segment_warms_up_on_the_slots_before_it():
    (frame,) = Segments.plan(60_000, 1).frames()
    assert (np.diff(frame.position[:, 1]) == 1).all()
    assert frame.counted[:, 0].all()
    assert frame.counted[:, 1].argmax() == 1_000
